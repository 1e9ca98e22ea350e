"""Walk lowered trees on the values themselves.

A block of (tree, row) pairs advances a level at a time, so that their cache misses overlap: many
rows of one tree in a batch, many trees for one row. `cells[row * row_step + column * column_step]`
is a row's value.
"""

import numpy as np

from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.lowering import LOW_HALF, NAN_BITS, Lowered
from treeforge.kernels.memory import F64s, I32s, I64s, U32s
from treeforge.kernels.outputs import Outputs, add_outputs
from treeforge.kernels.scalars import bits_float, on_stack

BLOCK = 256
_LEVELS_PER_ROUND = 4  # between two sweeps for pairs that have reached a leaf


@inline
def _step(words: I64s, node: int, row: F64s, column_step: int) -> int:
    link = words[2 * node + 1]
    value = row[((link & LOW_HALF) >> 1) * column_step]
    goes_right = (value > bits_float(words[2 * node])) | ((value != value) & link)
    return ((link >> 32) & LOW_HALF) + goes_right


@inline
def _descend(words: I64s, cells: F64s, column_step: int, offsets: I64s, reached: U32s) -> None:
    """Move each of at most `BLOCK` nodes in `reached` down to a leaf. Uses up `offsets`."""
    nodes, pairs, count = on_stack(np.uint32, BLOCK), on_stack(np.uint32, BLOCK), len(reached)
    for pair in range(count):
        nodes[pair] = _step(words, reached[pair], cells[offsets[pair] :], column_step)
        pairs[pair] = pair
    while count:
        for _ in range(_LEVELS_PER_ROUND - 1):
            for index in range(count):
                nodes[index] = _step(words, nodes[index], cells[offsets[index] :], column_step)
        kept = 0
        for index in range(count):
            node, pair, offset = nodes[index], pairs[index], offsets[index]
            child = _step(words, node, cells[offset:], column_step)
            reached[pair] = nodes[kept] = child
            pairs[kept], offsets[kept] = pair, offset
            kept += words[2 * node] < NAN_BITS
        count = kept


@inline
def descend(
    lowered: Lowered,
    first_tree: int,
    n_trees: int,
    cells: F64s,
    n_rows: int,
    row_step: int,
    column_step: int,
    reached: U32s,
) -> None:
    """Set `reached[tree * n_rows + row]` to a lowered leaf, for at most `BLOCK` pairs."""
    offsets, count = on_stack(np.int64, BLOCK), 0
    for tree in range(first_tree, first_tree + n_trees):
        for row in range(n_rows):
            reached[count], offsets[count] = lowered.start[tree], row * row_step
            count += 1
    _descend(lowered.words, cells, column_step, offsets, reached[:count])


@inline
def add_trees(
    lowered: Lowered, outputs: Outputs, cells: F64s, row_step: int, column_step: int, totals: F64s
) -> None:
    """Add every tree's answer, in tree order, to each row of `totals`."""
    reached, answers = on_stack(np.uint32, BLOCK), on_stack(np.int32, BLOCK)
    n_trees, n_rows = len(outputs.first_row), len(totals) // outputs.stride
    group = max(1, BLOCK // n_rows)
    for first_tree in range(0, n_trees, group):
        trees = min(group, n_trees - first_tree)
        for first_row in range(0, n_rows, BLOCK):
            rows, block = min(BLOCK, n_rows - first_row), cells[first_row * row_step :]
            descend(lowered, first_tree, trees, block, rows, row_step, column_step, reached)
            for pair in range(trees * rows):
                answers[pair] = lowered.words[2 * reached[pair]] & LOW_HALF
            for tree in range(trees):
                answered = answers[tree * rows : (tree + 1) * rows]
                add_outputs(
                    outputs, first_tree + tree, answered, totals[first_row * outputs.stride :]
                )


@kernel
def add_answers(
    lowered: Lowered, outputs: Outputs, cells: F64s, row_step: int, column_step: int, totals: F64s
) -> None:
    """`add_trees` for a tile of rows."""
    add_trees(lowered, outputs, cells, row_step, column_step, totals)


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
    reached, base = on_stack(np.uint32, BLOCK), lowered.start[tree]
    for first_row in range(0, len(leaves), BLOCK):
        rows = min(BLOCK, len(leaves) - first_row)
        descend(
            lowered, tree, 1, cells[first_row * row_step :], rows, row_step, column_step, reached
        )
        for row in range(rows):
            node = reached[row] - base
            leaves[first_row + row] = node if node < tree_size else lowered.origin[base + node]


@kernel
def find_chosen_answers(
    lowered: Lowered,
    tree: int,
    cells: F64s,
    row_step: int,
    column_step: int,
    rows: I64s,
    answers: I32s,
) -> None:
    """For each of `rows`, find its place in one tree's table of answers."""
    reached, offsets = on_stack(np.uint32, BLOCK), on_stack(np.int64, BLOCK)
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        for pair in range(count):
            reached[pair], offsets[pair] = lowered.start[tree], rows[first + pair] * row_step
        _descend(lowered.words, cells, column_step, offsets, reached[:count])
        for pair in range(count):
            answers[first + pair] = lowered.words[2 * reached[pair]] & LOW_HALF
