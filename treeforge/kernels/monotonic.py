"""Fit a tree's leaves to their rows under monotonic constraints: isotonic regression.

Two leaves are *in order* if a row passes from one to the other as a constrained feature changes.
"""

from math import inf

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MISSING_RIGHT,
    SUBSET,
    THRESHOLD,
    TreeArrays,
    category_list,
)

# A feature's possible values have a bit for each low code, one for missing and one for all others.
_N_CODES = 61
_OTHERS, _MISSING = 1 << _N_CODES, 2 << _N_CODES
ANY_VALUE = (4 << _N_CODES) - 1
_NOWHERE = -1
_SWEEPS_PER_SCAN = 8


class Order(Struct):
    """One tree, the box that a walk down it is in, and the pairs of leaves that it has found."""

    tree: TreeArrays
    directions: I32s  # by feature, as are the box's three arrays
    lower: F64s
    upper: F64s
    possible: I64s
    parent: I32s
    # A step sets one feature of the box, and visits a node. `step_words` holds the node, whether
    # rows end there, the leaf that they came from, the feature and its possible values.
    n_steps: int
    step_words: I64s
    step_ends: F64s
    n_pairs: int
    pairs_per_leaf: int  # on average, so that a tree with far too many is given up early
    pairs: I32s  # the leaf that must not be the higher, and the other; in topological order


@inline
def _push(order: Order, node: int, ends: bool, origin: int, feature: int, possible: int) -> F64s:
    """Add a step, unless no value is possible. Returns its ends, which begin as the box's."""
    words, own = order.step_words[5 * order.n_steps :], order.step_ends[2 * order.n_steps :]
    words[0], words[1], words[2], words[3], words[4] = node, ends, origin, feature, possible
    own[0], own[1] = order.lower[feature], order.upper[feature]
    order.n_steps += possible != 0
    return own


@inline
def _pass_sure_cuts(order: Order, node: int) -> int:
    """Go down for as long as the whole box lies on one side."""
    tree = order.tree
    while tree.flags[node] & KIND == THRESHOLD:
        feature, cut = tree.feature[node], tree.threshold[node]
        is_right = order.lower[feature] > cut
        if order.possible[feature] != _OTHERS or not (is_right | (order.upper[feature] < cut)):
            break
        node = tree.left[node] + is_right
    return node


@inline
def _push_sides(order: Order, node: int, origin: int) -> None:
    """The side that must be the lower comes last, and so is visited first."""
    feature, cut = order.tree.feature[node], order.tree.threshold[node]
    lower, upper, possible = order.lower[feature], order.upper[feature], order.possible[feature]
    for turn in range(2):
        side = turn ^ (order.directions[feature] >= 0)
        if side:
            has_numbers = upper > cut or lower >= cut
        else:
            has_numbers = lower < cut or upper <= cut or lower == -inf
        takes_missing = side == (order.tree.flags[node] & MISSING_RIGHT != 0)
        taken = possible & (_OTHERS * has_numbers | _MISSING * takes_missing)
        ends = _push(order, order.tree.left[node] + side, False, origin, feature, taken)
        ends[1 - side] = max(lower, cut) if side else min(upper, cut)


@inline
def _push_branches(order: Order, node: int, origin: int) -> None:
    """High codes share a bit, which goes down every branch that may take one of them."""
    feature, left = order.tree.feature[node], order.tree.left[node]
    codes, missing_branch = category_list(order.tree, 0, node)
    possible, is_subset, listed = (
        order.possible[feature],
        order.tree.flags[node] & KIND == SUBSET,
        0,
    )
    for branch in range(len(codes)):
        bit = 1 << min(codes[branch], _N_CODES)
        listed |= bit
        if not is_subset:
            taken = bit | _MISSING * (branch == missing_branch)
            _push(order, left + branch, False, origin, feature, possible & taken)
    unlisted = ~listed & ~_MISSING | _OTHERS
    if is_subset:
        listed |= _MISSING * (missing_branch == 0)
        unlisted |= _MISSING * (missing_branch == 1)
        _push(order, left, False, origin, feature, possible & listed)
        _push(order, left + 1, False, origin, feature, possible & unlisted)
    else:  # a category without a branch ends at the split
        _push(order, node, True, origin, feature, possible & unlisted)


@inline
def _push_crossings(order: Order, leaf: int) -> None:
    """Walk on from each constrained cut that `leaf` touches from the side that must be lower."""
    child = leaf
    while child:
        node = order.parent[child]
        feature, cut = order.tree.feature[node], order.tree.threshold[node]
        direction, side = order.directions[feature], child - order.tree.left[node]
        edge = order.lower[feature] if side else order.upper[feature]
        if direction == 1 - 2 * side and edge == cut < inf and order.possible[feature] & _OTHERS:
            _push(order, _NOWHERE, False, leaf, feature, order.possible[feature])
            ends = _push(order, child + direction, False, leaf, feature, _OTHERS)
            ends[0] = ends[1] = cut
        child = node


@kernel
def list_pairs(order: Order) -> bool:
    """Find the neighbouring leaves that are in order. False if `pairs` has no room for them."""
    tree, allowed = order.tree, len(order.pairs) // 64
    _push(order, 0, False, _NOWHERE, 0, ANY_VALUE)
    while order.n_steps:
        order.n_steps -= 1
        words, ends = order.step_words[5 * order.n_steps :], order.step_ends[2 * order.n_steps :]
        node, origin, feature = words[0], words[2], words[3]
        order.lower[feature], order.upper[feature] = ends[0], ends[1]
        order.possible[feature] = words[4]
        if node == _NOWHERE:
            continue
        node = _pass_sure_cuts(order, node)
        if not words[1] and tree.flags[node] & KIND != LEAF:
            feature = tree.feature[node]
            _push(order, _NOWHERE, False, origin, feature, order.possible[feature])  # the way back
            if tree.flags[node] & KIND == THRESHOLD:
                _push_sides(order, node, origin)
            else:
                _push_branches(order, node, origin)
        elif origin == _NOWHERE:
            _push_crossings(order, node)
            allowed += order.pairs_per_leaf
        elif order.n_pairs == min(allowed, len(order.pairs) // 2):
            return False
        else:
            order.pairs[2 * order.n_pairs], order.pairs[2 * order.n_pairs + 1] = origin, node
            order.n_pairs += 1
    return True


@kernel
def fit_to_pairs(
    pairs: I32s, ease: F64s, values: F64s, flows: F64s, active: I32s, n_scans: int, tolerance: float
) -> None:
    """Move `values` towards the nearest that keep the pairs in order (Hildreth's method).

    `ease` is one over each node's weight. `flows` begin as zeros, and hold the weighted value that
    each pair has passed upwards. Between scans of all pairs, only those that need any are swept.
    """
    for _ in range(n_scans):
        n_active, largest = 0, 0.0
        for pair in range(len(flows)):
            active[n_active] = pair
            n_active += (flows[pair] > 0.0) | (
                values[pairs[2 * pair]] > values[pairs[2 * pair + 1]]
            )
        for _ in range(_SWEEPS_PER_SCAN):
            n_kept = 0
            for index in range(n_active):
                pair = active[index]
                low, high = pairs[2 * pair], pairs[2 * pair + 1]
                flow = max((values[low] - values[high]) / (ease[low] + ease[high]), -flows[pair])
                flows[pair] += flow
                values[low] -= flow * ease[low]
                values[high] += flow * ease[high]
                largest = max(largest, abs(flow) * (ease[low] + ease[high]))
                active[n_kept] = pair
                n_kept += flows[pair] > 0.0
            n_active = n_kept
        if largest <= tolerance:
            return


@kernel
def enforce_pairs(pairs: I32s, raised: F64s, lowered: F64s) -> None:
    """Put two copies of the values exactly in order: one by raising them, one by lowering them."""
    for at in range(0, len(pairs), 2):
        raised[pairs[at + 1]] = max(raised[pairs[at + 1]], raised[pairs[at]])
    for at in range(len(pairs) - 2, -1, -2):
        lowered[pairs[at]] = min(lowered[pairs[at]], lowered[pairs[at + 1]])


@kernel
def bound_values(order: Order, values: F64s, lower: F64s, upper: F64s) -> None:
    """Part each constrained split's range midway between its sides, and clip all nodes to theirs.

    `lower` and `upper`, by node, begin as infinite.
    """
    tree = order.tree
    for node in range(1, len(values)):
        parent = order.parent[node]
        left, direction = tree.left[parent], order.directions[tree.feature[parent]]
        lower[node], upper[node] = lower[parent], upper[parent]
        if direction:
            middle = min(max((values[left] + values[left + 1]) / 2, lower[node]), upper[node])
            if (node == left) == (direction > 0):
                upper[node] = middle
            else:
                lower[node] = middle
    for node in range(len(values)):
        values[node] = min(max(values[node], lower[node]), upper[node])
