"""Choose each tree's crown: the nodes that so many rows pass that testing all rows is quicker.

The crown's exits are numbered from left to right. Its tests are listed parent first, each with the
first exit below it and the first exit below its right child.
"""

import numpy as np

from treeforge.kernels.heap import heap_pop, heap_push
from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import F64s, I32s, I64s, Struct, U8s
from treeforge.kernels.scalars import on_stack
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MISSING_RIGHT,
    RECORDED,
    SUBSET,
    THRESHOLD,
    TreeArrays,
    level_list,
)

EXITS = 256  # they are counted in a byte
_HEAP_SIZE = 2 * EXITS
_MIN_SHARE = 0.003  # a test on all rows costs as much as walking this share of them a level
_IN_CROWN = -1.0


class CrownLayout(Struct):
    """Tests end to end, and `EXITS` places for each tree's exits."""

    test_start: I64s  # by tree
    first_exit: U8s
    right_exit: U8s
    feature: I32s
    value: F64s  # the threshold, or the one code that goes left
    is_level: U8s
    gaps_go_right: U8s
    exit_node: I32s
    exit_answer: I32s
    is_whole: U8s  # by tree: whether every exit is a leaf


@inline
def _weigh_nodes(trees: TreeArrays, tree: int, weights: F64s) -> None:
    base, record = trees.node_start[tree], trees.record_start[tree + 1]
    for node in range(trees.node_start[tree + 1] - base - 1, -1, -1):
        if trees.flags[base + node] & RECORDED:
            record -= 1
            weights[node] = abs(trees.weight[record])
        else:
            weights[node] = weights[trees.left[base + node]] + weights[trees.left[base + node] + 1]


@inline
def _is_simple_test(trees: TreeArrays, tree: int, node: int) -> bool:
    kind = trees.flags[trees.node_start[tree] + node] & KIND
    return kind == THRESHOLD or (kind == SUBSET and len(level_list(trees, tree, node)[0]) == 1)


@inline
def _mark_crown(trees: TreeArrays, tree: int, weights: F64s) -> None:
    """Replace the heaviest nodes' weights by `_IN_CROWN`. A small tree is taken whole."""
    base, heap, size = trees.node_start[tree], on_stack(np.float64, _HEAP_SIZE), 1
    least = weights[0] * _MIN_SHARE if trees.node_start[tree + 1] - base >= 2 * EXITS else 0.0
    heap_push(heap, 0, weights[0], 0)
    n_tests = 0
    while size and n_tests < EXITS - 1:
        node, size = heap_pop(heap, size), size - 1
        if weights[node] >= least and _is_simple_test(trees, tree, node):
            weights[node], n_tests = _IN_CROWN, n_tests + 1
            for child in range(trees.left[base + node], trees.left[base + node] + 2):
                heap_push(heap, size, weights[child], child)
                size += 1


@inline
def _enter_test(trees: TreeArrays, tree: int, node: int, layout: CrownLayout, test: int) -> None:
    at = trees.node_start[tree] + node
    layout.feature[test], layout.is_level[test] = (
        trees.feature[at],
        trees.flags[at] & KIND == SUBSET,
    )
    layout.value[test] = trees.threshold[at]
    layout.gaps_go_right[test] = trees.flags[at] & MISSING_RIGHT != 0
    if layout.is_level[test]:
        codes, layout.gaps_go_right[test] = level_list(trees, tree, node)
        layout.value[test] = codes[0]


@kernel
def lay_out_crowns(
    trees: TreeArrays, answer_of_node: I32s, layout: CrownLayout, weights: F64s
) -> None:
    """Fill `layout`. `weights` is scratch for the largest tree's nodes."""
    waiting, waiting_test = on_stack(np.int64, EXITS), on_stack(np.int64, EXITS)
    test = layout.test_start[0] = 0
    for tree in range(len(layout.is_whole)):
        _weigh_nodes(trees, tree, weights)
        _mark_crown(trees, tree, weights)
        base, node, n_exits, top = trees.node_start[tree], 0, 0, 0
        layout.is_whole[tree] = True
        while True:
            if weights[node] == _IN_CROWN:
                _enter_test(trees, tree, node, layout, test)
                layout.first_exit[test], node = n_exits, trees.left[base + node]
                waiting[top], waiting_test[top], top, test = node + 1, test, top + 1, test + 1
                continue
            is_leaf = trees.flags[base + node] & KIND == LEAF
            layout.exit_node[tree * EXITS + n_exits] = node
            layout.exit_answer[tree * EXITS + n_exits] = (
                answer_of_node[base + node] if is_leaf else 0
            )
            layout.is_whole[tree] &= is_leaf
            n_exits += 1
            if top == 0:
                break
            top -= 1
            node, layout.right_exit[waiting_test[top]] = waiting[top], n_exits
        layout.test_start[tree + 1] = test
