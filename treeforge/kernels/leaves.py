"""Fill a tree's leaves with the means of other rows' values, and prune the leaves that get none."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s
from treeforge.kernels.nodes import Nodes, merge, merge_nodes
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MULTIWAY,
    NO_CHILD,
    NO_FEATURE,
    RECORDED,
    TreeArrays,
    category_list,
)


@inline
def _add_rows(nodes: Nodes, root: int, ends: I32s, weights: F64s, values: F64s, rows: I32s) -> None:
    n_filling, width = 0, nodes.width
    for row in range(len(weights)):  # listing them first saves a branch
        rows[n_filling] = row
        n_filling += weights[row] > 0.0
    for index in range(n_filling):
        row = rows[index]
        at = root + ends[row]
        merge(nodes, at, at, weights[row], values[row * width :], width)
        nodes.rows[at] += 1


@inline
def _prune(nodes: Nodes, tree: int, source: I32s, place: I32s) -> None:
    """Set `place` to 1 for the children of the splits that stay, and `source` to what fills them.

    A binary split with an empty side gives way to its other side. A multiway split stays if any
    branch has rows, and its empty branches take its mean. A leaf's `source` is `~node`.
    """
    trees, root, width = nodes.trees, nodes.trees.node_start[tree], nodes.width
    for node in range(trees.node_start[tree + 1] - root - 1, -1, -1):
        at, left, n_filled = root + node, trees.left[root + node], 0
        kind, source[node], place[node] = trees.flags[at] & KIND, ~node, node == 0
        if kind == LEAF:
            continue
        end = left + (len(category_list(trees, tree, node)[0]) if kind == MULTIWAY else 2)
        for child in range(left, end):
            if nodes.rows[root + child]:
                merge_nodes(nodes, at, at, root + child, width)
                n_filled, source[node] = n_filled + 1, source[child]
        if n_filled > (kind != MULTIWAY):
            source[node] = node
            for child in range(left, end):
                place[child] = 1
                for column in range(0 if nodes.rows[root + child] else width):
                    nodes.value[(root + child) * width + column] = nodes.value[at * width + column]


@inline
def _append_record(nodes: Nodes, at: int, filled: TreeArrays, tree: int) -> None:
    record, entry = filled.record_start[tree + 1], filled.entry_start[tree + 1]
    weight, first = nodes.weight[at], entry
    filled.rows[record], filled.weight[record] = nodes.rows[at], weight
    filled.impurity[record] = nodes.cost[at] / weight if weight > 0.0 else 0.0
    for column in range(nodes.width):
        value = nodes.value[at * nodes.width + column]
        filled.entry_column[entry], filled.entry_value[entry] = column, value
        entry += value != 0.0
    filled.entry_count[record] = entry - first
    filled.record_start[tree + 1], filled.entry_start[tree + 1] = record + 1, entry


@inline
def _write_tree(nodes: Nodes, tree: int, source: I32s, place: I32s, filled: TreeArrays) -> None:
    """Append the nodes that stay, in their old order."""
    trees, root, size = nodes.trees, nodes.trees.node_start[tree], 0
    for node in range(trees.node_start[tree + 1] - root):
        if place[node]:
            source[size], place[node], size = source[node], size, size + 1
    filled.node_start[tree + 1] = filled.node_start[tree] + size
    filled.record_start[tree + 1] = filled.record_start[tree]
    filled.entry_start[tree + 1] = filled.entry_start[tree]
    for node in range(size):
        to, at = filled.node_start[tree] + node, root + max(source[node], ~source[node])
        if source[node] < 0:
            filled.feature[to], filled.threshold[to] = NO_FEATURE, NO_FEATURE
            filled.left[to], filled.flags[to] = NO_CHILD, RECORDED
        else:
            filled.feature[to], filled.threshold[to] = trees.feature[at], trees.threshold[at]
            filled.left[to], filled.flags[to] = place[trees.left[at]], trees.flags[at]
            if trees.flags[at] & KIND != MULTIWAY:
                filled.flags[to] &= ~RECORDED
        if filled.flags[to] & RECORDED:
            _append_record(nodes, at, filled, tree)


@kernel
def fill_tree(
    nodes: Nodes,
    tree: int,
    ends: I32s,
    weights: F64s,
    values: F64s,
    scratch: I32s,
    filled: TreeArrays,
) -> None:
    """Append a tree to `filled`, with the means of `values[row, :]` at the nodes `ends[row]`.

    The statistics in `nodes` begin as zeros. `scratch` has a place for each row and for each node.
    """
    _add_rows(nodes, nodes.trees.node_start[tree], ends, weights, values, scratch)
    _prune(nodes, tree, nodes.order, scratch)
    _write_tree(nodes, tree, nodes.order, scratch, filled)
