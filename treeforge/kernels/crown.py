"""Predict large batches: test a whole block of rows at each node of a tree's crown, in bytes.

A value becomes its rank among the crown's own thresholds, so the comparison stays exact. A byte
column holds 255 of those ranks, or whether a category is a given one, with gaps at 0 or 255. Rows
that leave the crown above a leaf go on through `compact`.
"""

import numpy as np

from treeforge.kernels.compact import PADDED_BLOCK, Compact, descend_compact, shorten_values
from treeforge.kernels.crown_layout import EXITS, CrownLayout
from treeforge.kernels.descent import BLOCK
from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import F64s, I32s, I64s, Struct, U8s
from treeforge.kernels.outputs import Outputs, add_outputs
from treeforge.kernels.scalars import count_bits, on_stack, prefetch
from treeforge.kernels.vectors import (
    convert,
    load,
    mask_bits,
    maximum,
    minimum,
    splat,
    store,
    where,
)

# Fetching all of a tree or a block ahead pays where most of it will be needed anyway.
_NODES_PER_ROW = 16
_PREFETCHED_COLUMNS = 32
FAN = 16  # of the search tree over a feature's thresholds


class Crown(Struct):
    """The crowns' tests in terms of byte columns, and how to make those."""

    layout: CrownLayout
    test_column: I32s
    test_byte: U8s  # greater bytes go right
    compact: Compact
    n_key_columns: int  # none, if all trees are whole
    # By feature that some node tests:
    feature: I64s
    search_start: I64s  # in `level_start`
    column_start: I64s
    search_trees: F64s  # a feature's levels end to end; each entry is the last threshold below it
    level_start: I64s
    # By byte column:
    first_rank: I64s
    is_level: U8s
    gaps_go_right: U8s


@inline
def _rank_values(crown: Crown, index: int, values: F64s, ranks: I32s) -> None:
    """How many of the feature's thresholds lie below each value."""
    first_level = crown.search_start[index]
    top = load(crown.search_trees, crown.level_start[first_level], FAN)
    for row in range(len(values)):
        ranks[row] = count_bits(mask_bits(top < values[row]))
    for level in range(first_level + 1, crown.search_start[index + 1]):
        thresholds = crown.search_trees[crown.level_start[level] :]
        for row in range(len(values)):
            first = ranks[row] * FAN
            ranks[row] = first + count_bits(mask_bits(load(thresholds, first, FAN) < values[row]))


@inline
def _fill_byte_columns(crown: Crown, index: int, values: F64s, ranks: I32s, block: U8s) -> None:
    for column in range(crown.column_start[index], crown.column_start[index + 1]):
        first_rank, gap = crown.first_rank[column], 255 * crown.gaps_go_right[column]
        is_level = crown.is_level[column]
        for row in range(0, BLOCK, 16):
            rank, value = load(ranks, row, 16) - first_rank, load(values, row, 16)
            if is_level:
                byte = where(rank == 0, splat(np.int32(0), 16), 1)
            else:
                byte = minimum(maximum(rank, 0), 255)
            store(block, column * BLOCK + row, convert(where(value == value, byte, gap), np.uint8))


@kernel
def encode_tile(
    crown: Crown, cells: F64s, row_step: int, column_step: int, n_rows: int, blocks: U8s, keys: I32s
) -> None:
    """For each `BLOCK` of rows: its byte columns in `blocks`, and its short keys in `keys`."""
    ranks, values = on_stack(np.int32, BLOCK), on_stack(np.float64, BLOCK)
    for first_row in range(0, n_rows, BLOCK):
        rows, block = min(BLOCK, n_rows - first_row), blocks[first_row * len(crown.first_rank) :]
        for index in range(len(crown.feature)):
            source = cells[first_row * row_step + crown.feature[index] * column_step :]
            for row in range(rows):
                values[row] = source[row * row_step]
            if crown.n_key_columns:
                shorten_values(
                    values, keys[first_row * crown.n_key_columns + crown.feature[index] * BLOCK :]
                )
            if crown.column_start[index] < crown.column_start[index + 1]:
                _rank_values(crown, index, values[:rows], ranks)
                _fill_byte_columns(crown, index, values, ranks, block)


@inline
def _find_exits(crown: Crown, tree: int, block: U8s, exits: U8s) -> None:
    """A row holds the first exit below the node that it has reached, and moves on at each test."""
    layout, reached = crown.layout, splat(np.uint8(0), BLOCK)
    columns, limits, here, right = (
        crown.test_column,
        crown.test_byte,
        layout.first_exit,
        layout.right_exit,
    )
    for test in range(layout.test_start[tree], layout.test_start[tree + 1]):
        goes_right = (load(block, columns[test] * BLOCK, BLOCK) > limits[test]) & (
            reached == here[test]
        )
        reached = where(goes_right, right[test], reached)
    store(exits, 0, reached)


@inline
def _prefetch_words(words: I32s) -> None:
    for word in range(0, len(words), 16):
        prefetch(words, word)


@kernel
def add_crowned_answers(
    crown: Crown,
    outputs: Outputs,
    first_tree: int,
    stop_tree: int,
    blocks: U8s,
    keys: I32s,
    cells: F64s,
    row_step: int,
    column_step: int,
    totals: F64s,
) -> None:
    """Add these trees' answers to each row of `totals`. A tree stays in the cache for all rows."""
    nodes, exits = on_stack(np.int32, PADDED_BLOCK), on_stack(np.uint8, BLOCK)
    n_rows, layout, answers = len(totals) // outputs.stride, crown.layout, on_stack(np.int32, BLOCK)
    compact, start, block_keys = (
        crown.compact,
        crown.compact.lowered.start,
        crown.n_key_columns * BLOCK,
    )
    for tree in range(first_tree, stop_tree):
        exit_node, exit_answer = (
            layout.exit_node[tree * EXITS :],
            layout.exit_answer[tree * EXITS :],
        )
        if not layout.is_whole[tree] and start[tree + 1] - start[tree] < _NODES_PER_ROW * n_rows:
            _prefetch_words(compact.words[2 * start[tree] : 2 * start[tree + 1]])
        for first_row in range(0, n_rows, BLOCK):
            found = answers[: min(BLOCK, n_rows - first_row)]
            own_keys = keys[first_row * crown.n_key_columns :][:block_keys]
            if not layout.is_whole[tree] and crown.n_key_columns <= _PREFETCHED_COLUMNS:
                _prefetch_words(own_keys)
            _find_exits(crown, tree, blocks[first_row * len(crown.first_rank) :], exits)
            if layout.is_whole[tree]:
                for row in range(len(found)):
                    found[row] = exit_answer[exits[row]]
            else:
                for row in range(len(found)):
                    nodes[row] = exit_node[exits[row]]
                block = cells[first_row * row_step :]
                descend_compact(compact, tree, own_keys, block, row_step, column_step, nodes, found)
            add_outputs(outputs, tree, found, totals[first_row * outputs.stride :])
