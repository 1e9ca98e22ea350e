"""Choose each tree's crown: the nodes that so many rows pass that testing all rows is quicker.

The crown's exits are numbered from left to right, so each node has a run of them below it. Its
tests are listed parent first. A test has one *term*, its threshold, or one for each category.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import on_stack, pick
from treeforge.kernels.heap import heap_pop, heap_push
from treeforge.kernels.trees import (
    KIND,
    MISSING_RIGHT,
    RECORDED,
    SUBSET,
    THRESHOLD,
    TreeArrays,
    category_list,
)

EXIT_BITS = 10
MAX_EXITS = 1 << EXIT_BITS
_HEAP_SIZE = 2 * MAX_EXITS
# The cost of a test of several categories, for the walking it saves, relative to a threshold's.
_LIST_COST, _TERM_COST = 0.4, 0.02


class CrownLayout(Struct):
    """Tests end to end; and exits, of which each tree has one more."""

    max_tests: int  # in one tree
    min_share: float  # of a large tree's weight, for a node to be tested
    test_start: I64s  # by tree
    depth: I32s
    first_exit: I32s
    right_exit: I32s  # the first below the right child
    stop_exit: I32s
    is_category: U8s
    feature: I32s
    missing_goes_right: U8s
    term_start: I64s
    value: F64s  # by term: the threshold, or a code that goes left
    exit_node: I32s
    # Scratch, by node of one tree:
    weight: F64s
    node_depth: I32s
    first_below: I32s
    n_below: I32s  # exits


@inline
def _weigh_nodes(trees: TreeArrays, tree: int, weights: F64s) -> None:
    """Without a branch: every node reads a record and two children, and keeps what applies."""
    base, record = trees.node_start[tree], trees.record_start[tree + 1]
    flags, lefts, recorded = trees.flags[base:], trees.left[base:], trees.weight
    for node in range(trees.node_start[tree + 1] - base - 1, -1, -1):
        has_record = flags[node] & RECORDED != 0
        record -= has_record
        left = pick(has_record, 0, lefts[node])
        weights[node] = pick(has_record, abs(recorded[record]), weights[left] + weights[left + 1])


@inline
def _count_terms(trees: TreeArrays, tree: int, node: int) -> int:
    """0 for a node that a crown cannot test."""
    kind = trees.flags[trees.node_start[tree] + node] & KIND
    return len(category_list(trees, tree, node)[0]) if kind == SUBSET else int(kind == THRESHOLD)


@inline
def _choose_nodes(trees: TreeArrays, tree: int, layout: CrownLayout, chosen: I32s) -> int:
    """List the heaviest nodes, parents first, and count them. A small tree is taken whole."""
    base, weights, heap = trees.node_start[tree], layout.weight, on_stack(np.float64, _HEAP_SIZE)
    is_small = trees.node_start[tree + 1] - base <= 2 * layout.max_tests + 1
    least, size, count = 0.0 if is_small else weights[0] * layout.min_share, 1, 0
    heap_push(heap, 0, weights[0], 0)
    layout.n_below[0] = 1
    while size:
        node, size = heap_pop(heap, size), size - 1
        n_terms = _count_terms(trees, tree, node)
        cost = 1.0 if n_terms == 1 else _LIST_COST + n_terms * _TERM_COST
        is_busy = weights[node] >= least * cost
        if n_terms and is_busy and count < layout.max_tests:
            chosen[count], count = node, count + 1
            for child in range(trees.left[base + node], trees.left[base + node] + 2):
                heap_push(heap, size, weights[child], child)
                layout.n_below[child], size = 1, size + 1
    return count


@inline
def _number_exits(left: I32s, chosen: I32s, layout: CrownLayout) -> None:
    first, count = layout.first_below, layout.n_below
    for index in range(len(chosen) - 1, -1, -1):
        count[chosen[index]] = count[left[chosen[index]]] + count[left[chosen[index]] + 1]
    first[0] = layout.node_depth[0] = 0
    for index in range(len(chosen)):
        node, child = chosen[index], left[chosen[index]]
        first[child], first[child + 1] = first[node], first[node] + count[child]
        layout.node_depth[child] = layout.node_depth[child + 1] = layout.node_depth[node] + 1


@inline
def _enter_test(trees: TreeArrays, tree: int, node: int, layout: CrownLayout, test: int) -> None:
    at = trees.node_start[tree] + node
    layout.depth[test], layout.first_exit[test] = layout.node_depth[node], layout.first_below[node]
    layout.right_exit[test] = layout.first_below[trees.left[at] + 1]
    layout.stop_exit[test] = layout.first_below[node] + layout.n_below[node]
    layout.feature[test], term = trees.feature[at], layout.term_start[test]
    layout.value[term], layout.term_start[test + 1] = trees.threshold[at], term + 1
    layout.is_category[test] = trees.flags[at] & KIND == SUBSET
    layout.missing_goes_right[test] = trees.flags[at] & MISSING_RIGHT != 0
    if layout.is_category[test]:
        codes, layout.missing_goes_right[test] = category_list(trees, tree, node)
        for index in range(len(codes)):
            layout.value[term + index] = codes[index]
        layout.term_start[test + 1] = term + len(codes)


@kernel
def lay_out_crowns(trees: TreeArrays, layout: CrownLayout) -> None:
    """Fill `layout`."""
    chosen, layout.test_start[0], layout.term_start[0] = on_stack(np.int32, MAX_EXITS), 0, 0
    for tree in range(len(layout.test_start) - 1):
        base, first_test = trees.node_start[tree], layout.test_start[tree]
        _weigh_nodes(trees, tree, layout.weight)
        n_tests = _choose_nodes(trees, tree, layout, chosen)
        _number_exits(trees.left[base:], chosen[:n_tests], layout)
        layout.test_start[tree + 1] = first_test + n_tests
        exit_node = layout.exit_node[first_test + tree :]
        exit_node[0] = 0
        for index in range(n_tests):
            _enter_test(trees, tree, chosen[index], layout, first_test + index)
            left = trees.left[base + chosen[index]]
            for child in range(left, left + 2):  # its own children overwrite it later
                exit_node[layout.first_below[child]] = child
