"""Error-based pruning with subtree raising, as one walk that carries the training rows along.

A node is entered with its rows, its children are walked in turn, and it is then judged. Judging
may need a trial: a walk of the heaviest child with all the node's rows, which changes nothing.
Children form a linked list, since raising brings levels to a node that it had no branch for.
"""

from treeforge.kernels.c45.errors import estimated_errors
from treeforge.kernels.c45.state import TIE
from treeforge.kernels.grow.state import DONE, FULL, PAUSED
from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import F64s, I32s, I64s, Struct, U8s, U32s
from treeforge.kernels.search.state import PADDING, Search
from treeforge.kernels.trees import LEAF, MULTIWAY

NONE = 0  # the root is nobody's child
_SLACK = 0.1 + TIE  # the errors by which a smaller tree may be worse
_WORK_BETWEEN_PAUSES = 1 << 23


class Pruner(Struct):
    """A tree under pruning. Arrays start as zeros."""

    search: Search  # for fetching keys
    classes: I32s  # by row
    n_classes: int
    confidence: float  # 0 leaves the tree as it is
    z: float
    raises_subtrees: bool

    n_nodes: int
    kind: U8s
    feature: I32s
    threshold: F64s
    label: I32s  # which branch of its parent a node is: the category code, or the side
    first_child: I32s
    sibling: I32s
    n_rows: I32s
    class_weight: F64s  # `n_classes` places for each node

    # The walk
    node: int
    is_entering: bool
    trial: int  # the child on trial, or NONE
    parent: I32s
    start: I64s  # a node's range of `row` and `weight`; once divided, gaps come last
    stop: I64s
    gap_start: I64s
    free: I64s  # no node above it has rows from here on
    known_start: I64s  # the range that it has among its parent's rows
    known_stop: I64s
    share: F64s
    heaviest: I32s
    leaf_errors: F64s
    errors: F64s  # of the subtree

    row: U32s
    weight: F64s
    spare_row: U32s
    spare_weight: F64s
    child_of_item: I32s
    child_of_label: I32s  # NONE between uses
    trial_weight: F64s


@inline
def _count_classes(pruner: Pruner, node: int) -> float:
    """Describe the node as a leaf, and return its weight."""
    width, totals = pruner.n_classes, pruner.trial_weight
    if pruner.trial == NONE:
        totals = pruner.class_weight[node * width :]
        pruner.n_rows[node] = pruner.stop[node] - pruner.start[node]
    for column in range(width):
        totals[column] = 0.0
    rows, weights, classes = pruner.row, pruner.weight, pruner.classes
    for place in range(pruner.start[node], pruner.stop[node]):
        totals[classes[rows[place]]] += weights[place]
    whole = most = 0.0
    for column in range(width):
        whole, most = whole + totals[column], max(most, totals[column])
    pruner.leaf_errors[node] = estimated_errors(whole, whole - most, pruner.confidence, pruner.z)
    return whole


@inline
def _find_children(pruner: Pruner, node: int) -> None:
    """Fill `child_of_item`, with NONE for gaps, adding a leaf for each new level."""
    search, feature, child_of_label = pruner.search, pruner.feature[node], pruner.child_of_label
    items, count = search.items, pruner.stop[node] - pruner.start[node]
    items.row, items.count = pruner.row[pruner.start[node] :], count
    for item in range(count if len(search.place_of_row) else 0):
        search.place_of_row[items.row[item]] = item
    search.gather(search, feature)
    child = pruner.first_child[node]
    while child != NONE:
        child_of_label[pruner.label[child]], pruner.parent[child] = child, node
        pruner.share[child], pruner.known_stop[child] = 0.0, 0
        child = pruner.sibling[child]
    values, keys = search.columns.values[search.columns.value_start[feature] :], items.key
    is_multiway, threshold = pruner.kind[node] == MULTIWAY, pruner.threshold[node]
    weights, children = pruner.weight[pruner.start[node] :], pruner.child_of_item
    shares, counts = pruner.share, pruner.known_stop
    for item in range(count):
        value, child = values[keys[item]], NONE
        if value == value:
            label = int(value) if is_multiway else int(value > threshold)
            child = child_of_label[label]
            if child == NONE:
                child = child_of_label[label] = pruner.n_nodes
                pruner.n_nodes += 1
                pruner.label[child], pruner.parent[child] = label, node
                pruner.sibling[child], pruner.first_child[node] = pruner.first_child[node], child
            shares[child] += weights[item]
            counts[child] += 1
        children[item] = child


@inline
def _divide(pruner: Pruner, node: int, whole: float) -> None:
    """Order the node's rows by child, and work out each child's share."""
    _find_children(pruner, node)
    start, shares, places = pruner.start[node], pruner.share, pruner.known_stop
    child, place, known = pruner.first_child[node], start, 0.0
    while child != NONE:
        pruner.child_of_label[pruner.label[child]] = NONE
        pruner.known_start[child] = place
        places[child], place, known = place, place + places[child], known + shares[child]
        child = pruner.sibling[child]
    pruner.gap_start[node] = places[NONE] = place
    child, heaviest = pruner.first_child[node], NONE
    while child != NONE:
        shares[child] /= known
        lead = (shares[child] - shares[heaviest]) * whole
        is_later = pruner.label[child] > pruner.label[heaviest]
        if heaviest == NONE or lead > TIE or (lead > -TIE and is_later):
            heaviest = child
        child = pruner.sibling[child]
    pruner.heaviest[node] = heaviest
    rows, weights, children = pruner.row, pruner.weight, pruner.child_of_item
    spare_rows, spare_weights = pruner.spare_row, pruner.spare_weight
    for item in range(pruner.stop[node] - start):
        spare_rows[item], spare_weights[item] = rows[start + item], weights[start + item]
    for item in range(pruner.stop[node] - start):
        place = places[children[item]]
        rows[place], weights[place] = spare_rows[item], spare_weights[item]
        places[children[item]] = place + 1


@inline
def _go_to(pruner: Pruner, node: int, start: int, stop: int) -> None:
    pruner.start[node], pruner.stop[node] = start, stop
    pruner.free[node] = max(stop, pruner.free[pruner.parent[node]])
    pruner.node, pruner.is_entering = node, True


@inline
def _descend(pruner: Pruner, child: int) -> None:
    """Hand a child its rows. If it has a share of gaps, they are copied to free places."""
    node, start, stop = pruner.parent[child], pruner.known_start[child], pruner.known_stop[child]
    if start < stop and pruner.gap_start[node] < pruner.stop[node]:
        rows, weights, end = pruner.row, pruner.weight, pruner.free[node]
        for place in range(start, stop):
            rows[end], weights[end], end = rows[place], weights[place], end + 1
        for place in range(pruner.gap_start[node], pruner.stop[node]):
            rows[end], weights[end] = rows[place], weights[place] * pruner.share[child]
            end += 1
        start, stop = pruner.free[node], end
    _go_to(pruner, child, start, stop)


@inline
def _enter(pruner: Pruner, node: int) -> int:
    """Return the child to go on with, or NONE if the node is done."""
    is_leaf, whole = pruner.kind[node] == LEAF, 0.0
    if is_leaf or pruner.trial == NONE:
        whole = _count_classes(pruner, node)
    if is_leaf:
        pruner.errors[node] = pruner.leaf_errors[node]
        return NONE
    pruner.errors[node] = 0.0
    _divide(pruner, node, whole)
    return pruner.first_child[node]


@inline
def _judge(pruner: Pruner, node: int, raised_errors: float) -> None:
    """Make the node a leaf, replace it by its heaviest child and start it again, or keep it."""
    as_leaf, as_tree, child = pruner.leaf_errors[node], pruner.errors[node], pruner.heaviest[node]
    pruner.node, pruner.is_entering, pruner.trial = node, False, NONE
    if as_leaf <= min(as_tree, raised_errors) + _SLACK:
        pruner.kind[node], pruner.errors[node] = LEAF, as_leaf
    elif raised_errors <= as_tree + _SLACK:
        pruner.kind[node], pruner.feature[node] = pruner.kind[child], pruner.feature[child]
        pruner.threshold[node] = pruner.threshold[child]
        pruner.first_child[node], pruner.is_entering = pruner.first_child[child], True


@inline
def _leave(pruner: Pruner, child: int) -> int:
    """Report a finished child to its parent. Return the next child, or NONE."""
    node = pruner.parent[child]
    if child == pruner.trial:
        _judge(pruner, node, pruner.errors[child])
        return NONE
    pruner.errors[node] += pruner.errors[child]
    if pruner.sibling[child] != NONE:
        return pruner.sibling[child]
    pruner.node = node
    if pruner.trial == NONE and pruner.confidence > 0:
        if pruner.raises_subtrees and pruner.kind[pruner.heaviest[node]] != LEAF:
            pruner.trial = pruner.heaviest[node]
            _go_to(pruner, pruner.trial, pruner.start[node], pruner.stop[node])
        else:
            _judge(pruner, node, pruner.leaf_errors[node] + 2 * _SLACK)
    return NONE


@kernel
def prune_by_errors(pruner: Pruner) -> int:
    """Walk on. FULL asks for room for one more node's children and rows."""
    work = 0
    while pruner.is_entering or pruner.node != 0:
        node = pruner.node
        if pruner.n_nodes + len(pruner.child_of_label) > len(pruner.kind):
            return FULL
        if pruner.free[node] + len(pruner.classes) + PADDING > len(pruner.row):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        work += pruner.stop[node] - pruner.start[node]
        is_entering, pruner.is_entering = pruner.is_entering, False
        child = _enter(pruner, node) if is_entering else _leave(pruner, node)
        if child != NONE:
            _descend(pruner, child)
    return DONE


@kernel
def lay_out(pruner: Pruner, n_levels: I64s, keeps_empty: bool, table: I32s, stack: I32s) -> int:
    """Number the remaining nodes, siblings together; return how many, or 0 if they do not fit.

    Each has three places in `table`: its old number (-1 for an empty branch), parent and label.
    """
    table[0], table[1], table[2], stack[0] = 0, -1, 0, 0
    count, top = 1, int(pruner.kind[0] != LEAF)
    while top:
        top -= 1
        number, first = stack[top], count
        node = table[3 * number]
        child = pruner.first_child[node]
        while child != NONE:
            pruner.child_of_label[pruner.label[child]], child = child, pruner.sibling[child]
        n_branches = n_levels[pruner.feature[node]] if pruner.kind[node] == MULTIWAY else 2
        for label in range(n_branches):
            child, pruner.child_of_label[label] = pruner.child_of_label[label], NONE
            is_empty = child == NONE or pruner.n_rows[child] == 0
            if (keeps_empty or not is_empty) and 3 * count < len(table):
                table[3 * count] = -1 if is_empty else child
                table[3 * count + 1], table[3 * count + 2] = number, label
                count += 1
        if 3 * count == len(table):
            return 0
        for number in range(count - 1, first - 1, -1):
            if table[3 * number] >= 0 and pruner.kind[table[3 * number]] != LEAF:
                stack[top], top = number, top + 1
    return count
