"""Walk a tile of rows through lowered trees, from their roots.

`cells[row * row_step + column * column_step]` is a row's value.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s
from treeforge._jit.scalars import on_stack
from treeforge._jit.simd import lane_numbers, splat, store
from treeforge.kernels.predict.descent import BLOCK, PADDED_BLOCK, PAIR_BITS
from treeforge.kernels.predict.lowering import Lowered
from treeforge.kernels.predict.outputs import Outputs, add_outputs


@inline
def issue_tickets(tickets: I64s, first_pair: int, n_rows: int, row_step: int) -> None:
    """Pair the first `n_rows` rows with the numbers from `first_pair` on."""
    ticket = lane_numbers(np.int64, 8) * (row_step << PAIR_BITS | 1) + first_pair
    for row in range(0, n_rows, 8):
        store(tickets, first_pair + row, ticket)
        ticket += 8 * (row_step << PAIR_BITS | 1)


@inline
def _start_at(nodes: I64s, first_pair: int, n_rows: int, root: int) -> None:
    for row in range(0, n_rows, 8):
        store(nodes, first_pair + row, splat(root, 8))


@kernel
def add_answers(
    lowered: Lowered, outputs: Outputs, cells: F64s, row_step: int, column_step: int, totals: F64s
) -> None:
    """Add every tree's answer, in tree order, to each row of `totals`.

    Few rows go down several trees at once, so that a block is still full.
    """
    nodes, tickets = on_stack(np.int64, PADDED_BLOCK), on_stack(np.int64, PADDED_BLOCK)
    answers, stride = on_stack(np.int32, BLOCK), outputs.stride
    n_trees, n_rows = len(outputs.first_row), len(totals) // stride
    group = max(1, BLOCK // n_rows)
    for first_tree in range(0, n_trees, group):
        trees = min(group, n_trees - first_tree)
        for first_row in range(0, n_rows, BLOCK):
            rows, block = min(BLOCK, n_rows - first_row), cells[first_row * row_step :]
            for tree in range(trees):
                _start_at(nodes, tree * rows, rows, lowered.start[first_tree + tree])
                issue_tickets(tickets, tree * rows, rows, row_step)
            found = answers[: trees * rows]
            lowered.descend(lowered.words, block, column_step, nodes, tickets, False, found)
            own_totals = totals[first_row * stride : (first_row + rows) * stride]
            add_outputs(outputs, first_tree, trees, found, own_totals)


@kernel
def find_leaves(
    lowered: Lowered,
    tree: int,
    tree_size: int,
    cells: F64s,
    row_step: int,
    column_step: int,
    leaves: I32s,
) -> None:
    """Fill `leaves` with the node of one tree at which each row ends."""
    nodes, tickets = on_stack(np.int64, PADDED_BLOCK), on_stack(np.int64, PADDED_BLOCK)
    root = lowered.start[tree]
    for first in range(0, len(leaves), BLOCK):
        found, block = leaves[first : min(first + BLOCK, len(leaves))], cells[first * row_step :]
        _start_at(nodes, 0, len(found), root)
        issue_tickets(tickets, 0, len(found), row_step)
        lowered.descend(lowered.words, block, column_step, nodes, tickets, True, found)
        for row in range(len(found)):
            node = (found[row] - root) & 0xFFFFFFFF
            found[row] = node if node < tree_size else lowered.origin[root + node]


@kernel
def find_chosen_values(
    lowered: Lowered,
    tree: int,
    cells: F64s,
    row_step: int,
    column_step: int,
    rows: I64s,
    answers: I32s,
) -> None:
    """For each of `rows`, find its place in one tree's table of answers."""
    nodes, tickets = on_stack(np.int64, PADDED_BLOCK), on_stack(np.int64, PADDED_BLOCK)
    for first in range(0, len(rows), BLOCK):
        found = answers[first : min(first + BLOCK, len(rows))]
        _start_at(nodes, 0, len(found), lowered.start[tree])
        for pair in range(len(found)):
            tickets[pair] = rows[first + pair] * row_step << PAIR_BITS | pair
        lowered.descend(lowered.words, cells, column_step, nodes, tickets, False, found)


find_chosen_answers = find_chosen_values  # until its callers have moved
