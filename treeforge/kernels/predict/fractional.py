"""C4.5's descent: a row with a missing value goes down every branch, in their proportions."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.predict.paths import count_children
from treeforge.kernels.trees import KIND, LEAF, TreeArrays, route


class FractionalTrees(Struct):
    """Trees with a record for every node, so that records are indexed as nodes are."""

    trees: TreeArrays
    outputs: Outputs
    row_of_node: I32s


@inline
def _descend(trees: TreeArrays, tree: int, row: F64s, column_step: int, stack: F64s) -> int:
    """Stack pairs of a node where the row ends and its share, from the far end to the result.

    The nodes that wait are stacked from the near end. No node is in both, so the two never meet.
    """
    base, last = trees.node_start[tree], len(stack)
    stack[0], stack[1], top = 0.0, 1.0, 2
    while top:
        top -= 2
        node, share = int(stack[top]), stack[top + 1]
        if trees.flags[base + node] & KIND != LEAF:
            value = row[trees.feature[base + node] * column_step]
            if value != value:
                first = trees.left[base + node]
                for child in range(first, first + count_children(trees, tree, node)):
                    part = trees.weight[base + child] / trees.weight[base + node]
                    stack[top], stack[top + 1] = child, share * part
                    top += 2 * (part > 0)
                continue
            child = route(trees, tree, node, value)
            if child != node:
                stack[top], top = child, top + 2
                continue
        last -= 2
        stack[last], stack[last + 1] = node, share
    return last


@kernel
def add_fractional_values(
    model: FractionalTrees, cells: F64s, row_step: int, column_step: int, totals: F64s, stack: F64s
) -> None:
    """Add every tree's value to each row of `totals`. `stack` has two places for each node."""
    trees, outputs = model.trees, model.outputs
    for row in range(len(totals) // outputs.stride):
        total = totals[row * outputs.stride :]
        for tree in range(len(outputs.first_row)):
            last = _descend(trees, tree, cells[row * row_step :], column_step, stack)
            for end in range(len(stack) - 2, last - 2, -2):
                node = trees.node_start[tree] + int(stack[end])
                value = outputs.first_row[tree] + model.row_of_node[node]
                for entry in range(outputs.row_start[value], outputs.row_start[value + 1]):
                    total[outputs.column[entry]] += stack[end + 1] * outputs.value[entry]


@kernel
def list_fractional_ends(
    trees: TreeArrays, cells: F64s, counts: I64s, nodes: I64s, shares: F64s, stack: F64s
) -> None:
    """Count the nodes of the first tree at which each row ends, and list as many as fit."""
    width, filled = len(cells) // len(counts), 0
    for row in range(len(counts)):
        last = _descend(trees, 0, cells[row * width :], 1, stack)
        counts[row] = (len(stack) - last) // 2
        for end in range(last, len(stack), 2):
            if filled < len(nodes):
                nodes[filled], shares[filled] = int(stack[end]), stack[end + 1]
                filled += 1
