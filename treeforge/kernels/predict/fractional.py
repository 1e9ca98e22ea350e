"""C4.5's prediction: a row with a gap goes down every branch, in the branches' proportions."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, Struct
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.predict.paths import count_children
from treeforge.kernels.trees import KIND, LEAF, TreeArrays, route


class FractionalTrees(Struct):
    """Trees with a record for every node, so that records are indexed as nodes are."""

    trees: TreeArrays
    outputs: Outputs
    answer_of_node: I32s


@inline
def _add_tree(
    model: FractionalTrees, tree: int, row: F64s, column_step: int, stack: F64s, total: F64s
) -> None:
    trees, outputs, base = model.trees, model.outputs, model.trees.node_start[tree]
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
        answer = outputs.first_row[tree] + model.answer_of_node[base + node]
        for entry in range(outputs.row_start[answer], outputs.row_start[answer + 1]):
            total[outputs.column[entry]] += share * outputs.value[entry]


@kernel
def add_fractional_answers(
    model: FractionalTrees, cells: F64s, row_step: int, column_step: int, totals: F64s, stack: F64s
) -> None:
    """Add every tree's answer to each row of `totals`. `stack` has two places for each node."""
    stride = model.outputs.stride
    for row in range(len(totals) // stride):
        for tree in range(len(model.outputs.first_row)):
            _add_tree(
                model, tree, cells[row * row_step :], column_step, stack, totals[row * stride :]
            )
