"""The impurity that each feature's splits remove, from the forest's own arrays.

A node's cost is its weight times its impurity. Where a node has no record, that follows from its
children as a sum over the columns of values. So columns are taken a slab at a time, and the memory
does not grow with the number of classes.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log2
from treeforge._jit.memory import F64s, I32s, Struct
from treeforge._jit.scalars import pick
from treeforge.kernels.predict.paths import count_children
from treeforge.kernels.trees import KIND, LEAF, RECORDED, TreeArrays

_WEIGHT, _COST = range(2)
HEADER = 2
NARROW_SLAB = 2


class Importances(Struct):
    """A forest, and room for one tree."""

    trees: TreeArrays
    width: int
    slab: int
    n_outputs: int
    is_entropy: bool  # or else a sum of squares, as Gini's impurity also is
    sums: F64s  # by node: its weight, its cost, and the slab's values times its weight
    recorded: I32s
    inner: I32s
    removed: F64s  # by feature


@inline
def _list_nodes(work: Importances, tree: int) -> int:
    """List the recorded and the inner nodes; count the latter."""
    start, recorded, inner = work.trees.node_start, work.recorded, work.inner
    flags, n_recorded, n_inner = work.trees.flags[start[tree] : start[tree + 1]], 0, 0
    for node in range(len(flags)):
        recorded[n_recorded] = inner[n_inner] = node
        n_recorded += flags[node] & RECORDED != 0
        n_inner += flags[node] & KIND != LEAF
    return n_inner


@inline
def _read_records(work: Importances, tree: int, first_column: int, slab: int) -> None:
    trees, sums, recorded = work.trees, work.sums, work.recorded
    first, entry = trees.record_start[tree], trees.entry_start[tree]
    counts, columns, values = trees.entry_count[first:], trees.entry_column, trees.entry_value
    weights, impurities = trees.weight[first:], trees.impurity[first:]
    for record in range(trees.record_start[tree + 1] - first):
        own, weight = sums[recorded[record] * (HEADER + slab) :], weights[record]
        own[_WEIGHT], own[_COST] = weight, weight * impurities[record] * (first_column == 0)
        for at in range(HEADER, HEADER + slab):
            own[at] = 0.0
        for at in range(entry, entry + counts[record]):
            if 0 <= columns[at] - first_column < slab:
                own[HEADER + columns[at] - first_column] = weight * values[at]
        entry += counts[record]


@inline
def _sum_children(own: F64s, left: F64s, right: F64s, slab: int, is_entropy: bool) -> float:
    """Fill a node's weight and values; return its cost for entropy, or else the split's gain."""
    weight = own[_WEIGHT] = left[_WEIGHT] + right[_WEIGHT]
    total, per_left, per_right = 0.0, 1 / left[_WEIGHT], 1 / right[_WEIGHT]
    for at in range(HEADER, HEADER + slab):
        both = own[at] = left[at] + right[at]
        if is_entropy:
            total -= both * log2(both / weight) if both > 0 else 0.0
        else:
            total += (left[at] * per_left - right[at] * per_right) ** 2
    if is_entropy:
        return total
    return pick(total > 0, total / (per_left + per_right), 0.0)  # NaN where a child weighs nothing


@inline
def _credit_splits(work: Importances, tree: int, n_inner: int, slab: int) -> None:
    trees, sums, root = work.trees, work.sums, work.trees.node_start[tree]
    flags, lefts, features = trees.flags[root:], trees.left[root:], trees.feature[root:]
    size = HEADER + slab
    share = 1 / work.n_outputs
    is_entropy = work.is_entropy
    removed = work.removed
    for index in range(n_inner - 1, -1, -1):
        node = work.inner[index]
        own, left = sums[node * size :], sums[lefts[node] * size :]
        if flags[node] & RECORDED:
            gain = own[_COST]
            for child in range(count_children(trees, tree, node)):
                gain -= left[child * size + _COST]
        else:
            below = left[_COST] + left[size + _COST]
            gain = _sum_children(own, left, left[size:], slab, is_entropy) * share
            gain -= below if is_entropy else 0.0
            own[_COST] = below + gain
        removed[features[node]] += gain


@kernel
def add_importances(work: Importances, first_tree: int, stop_tree: int, totals: F64s) -> None:
    """Add to `totals` each feature's share of what one tree's splits remove, for these trees."""
    removed = work.removed
    for tree in range(first_tree, stop_tree):
        n_inner = _list_nodes(work, tree)
        for feature in range(len(removed)):
            removed[feature] = 0.0
        for first_column in range(0, work.width, work.slab):
            if work.slab == NARROW_SLAB:  # a constant unrolls the loops
                _read_records(work, tree, first_column, NARROW_SLAB)
                _credit_splits(work, tree, n_inner, NARROW_SLAB)
            else:
                _read_records(work, tree, first_column, work.slab)
                _credit_splits(work, tree, n_inner, work.slab)
        total = 0.0
        for feature in range(len(removed)):
            total += max(removed[feature], 0.0)
        for feature in range(len(removed) if total > 0 else 0):
            totals[feature] += max(removed[feature], 0.0) / total
