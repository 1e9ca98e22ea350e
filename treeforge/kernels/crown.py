"""Predict batches: test a whole block of rows at each node of a tree's crown, a bit a row.

For each exit there is the set of rows that leave by it or by a later one. Of the rows between a
node's first exit and its end, those that go right make the set of its right child's first exit: one
selection for the whole block. Rows that leave the crown above a leaf go on through `compact`.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numba import types

from treeforge.kernels.compact import PADDED_BLOCK, Compact
from treeforge.kernels.crown_layout import EXIT_BITS, MAX_EXITS, CrownLayout
from treeforge.kernels.descent import BLOCK
from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import F64s, I32s, I64s, Struct, U16s, U32s
from treeforge.kernels.outputs import Outputs, add_outputs, average_totals
from treeforge.kernels.row_sets import SET_WORDS, RowSets
from treeforge.kernels.scalars import bit_length, from_cache_line, on_stack, prefetch
from treeforge.kernels.vectors import VectorType, bits_mask, load, splat, store, where

MAX_GROUP = 8
TEST_WORDS = 6
ROUND = 8  # tests that read before any writes, since a read may wait for the write before it
# Fetching all of a tree or a block ahead pays where most of it will be needed anyway.
_NODES_PER_ROW = 16
_PREFETCHED_COLUMNS = 32
_ONWARD_WORDS = (MAX_EXITS + 1) * SET_WORDS
_ROUND_WORDS = ROUND * SET_WORDS
_PLANE_WORDS = EXIT_BITS * SET_WORDS
_GROUP_ANSWERS = MAX_GROUP * BLOCK + 8

RowSet = Annotated[Any, VectorType(types.int64, SET_WORDS)]


class Crown(Struct):
    """The crowns' tests in terms of row sets."""

    layout: CrownLayout
    sets: RowSets
    # A test is six offsets. Three are of row sets: a row passes if it is in the first, or in both
    # others. Three are of exits' sets: the one that passing rows copy, the one that others copy,
    # and the copy.
    tests: U32s
    test_start: I64s  # by tree, in `tests`
    sort_into_sets: Callable[[RowSets, F64s, int, int, int, I64s, I32s], None]
    compact: Compact
    descend: Callable[[Compact, int, I32s, F64s, int, int, I32s, I32s], None]
    n_key_columns: int  # none, if all trees are whole
    group: int  # trees that the cache holds together
    pass_rows: int  # rows that go through a group before the next group starts


@inline
def _run_test(test: U32s, words: I64s, onward: I64s) -> RowSet:
    in_both = load(words, test[1], SET_WORDS) & load(words, test[2], SET_WORDS)
    passes = load(words, test[0], SET_WORDS) | in_both
    passing, failing = load(onward, test[3], SET_WORDS), load(onward, test[4], SET_WORDS)
    return failing ^ passes & (passing ^ failing)


@inline
def _find_exits(crown: Crown, tree: int, words: I64s, n_rows: int, exits: U16s) -> None:
    onward, tests = on_stack(np.int64, _ONWARD_WORDS), crown.tests
    n_exits = crown.layout.test_start[tree + 1] - crown.layout.test_start[tree] + 1
    store(onward, 0, splat(-1, SET_WORDS))
    store(onward, n_exits * SET_WORDS, splat(0, SET_WORDS))
    for at in range(crown.test_start[tree], crown.test_start[tree + 1], ROUND * TEST_WORDS):
        found = on_stack(np.int64, _ROUND_WORDS)  # in registers
        for test in range(ROUND):
            store(
                found, test * SET_WORDS, _run_test(tests[at + test * TEST_WORDS :], words, onward)
            )
        for test in range(ROUND):
            store(
                onward, tests[at + test * TEST_WORDS + 5], load(found, test * SET_WORDS, SET_WORDS)
            )

    # Bit k of an exit's number flips at each multiple of 2 ** k.
    planes, flipped = on_stack(np.int64, _PLANE_WORDS), splat(0, SET_WORDS)
    n_bits = bit_length(n_exits - 1)
    for bit in range(n_bits - 1, -1, -1):
        at, step = SET_WORDS << bit, 2 * SET_WORDS << bit
        while at < n_exits * SET_WORDS:
            flipped, at = flipped ^ load(onward, at, SET_WORDS), at + step
        store(planes, bit * SET_WORDS, flipped)
    for word in range((n_rows + 63) >> 6):
        number = splat(np.uint16(0), 64)
        for bit in range(n_bits - 1, -1, -1):
            number += number
            number = where(bits_mask(planes[bit * SET_WORDS + word], 64), number + 1, number)
        store(exits, 64 * word, number)


@inline
def _leave_crown(crown: Crown, tree: int, words: I64s, n_rows: int, targets: I32s) -> None:
    """Fill `targets`, up to a multiple of 8, with those of the rows' exits."""
    exits = on_stack(np.uint16, BLOCK)
    _find_exits(crown, tree, words, n_rows, exits)
    exit_target = crown.layout.exit_target[crown.layout.test_start[tree] + tree :]
    for first in range(0, n_rows, 8):
        for lane in range(8):
            targets[first + lane] = exit_target[exits[first + lane]]


@inline
def _prefetch_words(words: I32s) -> None:
    for word in range(0, len(words), 16):
        prefetch(words, word)


@inline
def _add_group(
    crown: Crown,
    outputs: Outputs,
    first_tree: int,
    words: I64s,
    keys: I32s,
    cells: F64s,
    row_step: int,
    column_step: int,
    totals: F64s,
) -> None:
    """Add a group's answers to the totals of one block."""
    answers, nodes = on_stack(np.int32, _GROUP_ANSWERS), on_stack(np.int32, PADDED_BLOCK)
    n_rows = len(totals) // outputs.stride
    n_trees = min(crown.group, len(outputs.first_row) - first_tree)
    if crown.n_key_columns <= _PREFETCHED_COLUMNS and crown.pass_rows > BLOCK:
        _prefetch_words(keys)
    for tree in range(first_tree, first_tree + n_trees):
        found, is_whole = answers[(tree - first_tree) * n_rows :], crown.layout.is_whole[tree]
        _leave_crown(crown, tree, words, n_rows, found if is_whole else nodes)
        if not is_whole:
            found = found[:n_rows]
            crown.descend(crown.compact, tree, keys, cells, row_step, column_step, nodes, found)
    add_outputs(outputs, first_tree, n_trees, answers, totals)


@inline
def _prefetch_group(crown: Crown, first_tree: int, n_rows: int) -> None:
    start = crown.compact.lowered.start
    first, stop = start[first_tree], start[min(first_tree + crown.group, len(start) - 1)]
    if crown.n_key_columns and stop - first < _NODES_PER_ROW * n_rows and n_rows > BLOCK:
        _prefetch_words(crown.compact.words[2 * first : 2 * stop])


@kernel
def average_through_crown(
    crown: Crown,
    outputs: Outputs,
    cells: F64s,
    row_step: int,
    column_step: int,
    means: F64s,
    winners: I32s,
    scratch: I64s,
) -> None:
    """Fill `means` and `winners` as `outputs.average` does. See `model.crowns` for the scratch."""
    n_rows, stride = len(means) // outputs.width, outputs.stride
    n_words, n_keys = len(crown.sets.digit) * SET_WORDS, crown.n_key_columns * BLOCK
    n_blocks = (min(n_rows, crown.pass_rows) + BLOCK - 1) // BLOCK
    words = from_cache_line(scratch, np.int64)
    keys = from_cache_line(words[n_blocks * n_words :], np.int32)
    sums = from_cache_line(keys[n_blocks * n_keys :], np.float64)
    for start in range(0, n_rows, crown.pass_rows):
        count = min(crown.pass_rows, n_rows - start)
        for at in range(0, count * stride, 8):
            store(sums, at, splat(0.0, 8))
        for first_tree in range(0, len(outputs.first_row), crown.group):
            _prefetch_group(crown, first_tree, count)
            for block in range((count + BLOCK - 1) // BLOCK):
                first, stop = block * BLOCK, min((block + 1) * BLOCK, count)
                own_words, own_keys = words[block * n_words :], keys[block * n_keys :][:n_keys]
                own, totals = (
                    cells[(start + first) * row_step :],
                    sums[first * stride : stop * stride],
                )
                if first_tree == 0:
                    crown.sort_into_sets(
                        crown.sets, own, row_step, column_step, stop - first, own_words, own_keys
                    )
                _add_group(
                    crown,
                    outputs,
                    first_tree,
                    own_words,
                    own_keys,
                    own,
                    row_step,
                    column_step,
                    totals,
                )
        own_winners = winners[start:] if len(winners) else winners
        average_totals(outputs, sums[: count * stride], means[start * outputs.width :], own_winners)
