"""Predict batches: test a whole block of rows at each node of a tree's crown, a bit a row.

For each exit there is the set of rows that leave by it or by a later one. Of the rows between a
node's first exit and its end, those that go right make the set of its right child's first exit: one
selection for the whole block. Rows that leave the crown above a leaf go on through `descent`.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, F64s, I32s, I64s, Struct, U16s, U32s
from treeforge._jit.scalars import bit_length, on_stack, prefetch
from treeforge._jit.simd import bits_mask, load, splat, store, vector_type, where
from treeforge.kernels.predict.crown_layout import EXIT_BITS, MAX_EXITS
from treeforge.kernels.predict.descent import WALK_PLACES, number_walks
from treeforge.kernels.predict.lowered import BLOCK, MAX_WALKS, Lowered
from treeforge.kernels.predict.outputs import Outputs, add_outputs, average_totals
from treeforge.kernels.predict.row_sets import SET_WORDS, RowBlock, RowSets

GROUP = MAX_WALKS // BLOCK  # of trees that descend together
TEST_WORDS = 6
ROUND = 8  # tests that read before any writes, since a read may wait for the write before it
_PREFETCHED_COLUMNS = 32  # in a table this narrow, the trees read most values
_ONWARD_WORDS = (MAX_EXITS + 1) * SET_WORDS
_ROUND_WORDS = ROUND * SET_WORDS
_PLANE_WORDS = EXIT_BITS * SET_WORDS

RowSet = Annotated[Any, vector_type(np.int64, SET_WORDS)]


class Crown(Struct):
    """The crowns' tests in terms of row sets."""

    sets: RowSets
    # A test is six offsets. Three are of row sets: a row passes if it is in the first, or in both
    # others. Three are of exits' sets: the one that passing rows copy, the one that others copy,
    # and the copy.
    tests: U32s
    test_start: I64s  # by tree, in `tests`
    # A test of several categories reads a set that is first made for it. Such a union is: where it
    # goes, where it ends in `unions`, a set to begin with, and pairs of sets to add the overlap of.
    unions: U32s
    union_start: I64s  # by tree
    n_sets: int  # with the most unions that a tree has
    exit_start: I64s  # by tree
    exit_target: I32s  # the exit's node; or, if every exit is a leaf, its row of values
    lowered: Lowered
    n_rounded_columns: int  # 0 if every exit is a leaf
    sort_into_sets: Callable[[RowSets, RowBlock], None]


class Pass(Struct):
    """One thread's room for the sets, rounded values and totals of some blocks of rows."""

    n_blocks: int
    block: RowBlock
    singles: F32s
    doubles: F64s
    words: I64s
    rounded: F32s
    totals: F64s


@inline
def _run_test(test: U32s, words: I64s, onward: I64s) -> RowSet:
    in_both = load(words, test[1], SET_WORDS) & load(words, test[2], SET_WORDS)
    passes = load(words, test[0], SET_WORDS) | in_both
    passing, failing = load(onward, test[3], SET_WORDS), load(onward, test[4], SET_WORDS)
    return failing ^ passes & (passing ^ failing)


@inline
def _make_unions(unions: U32s, at: int, stop: int, words: I64s) -> None:
    while at < stop:
        united = load(words, unions[at + 2], SET_WORDS)
        for pair in range(at + 3, unions[at + 1], 2):
            overlap = load(words, unions[pair], SET_WORDS) & load(
                words, unions[pair + 1], SET_WORDS
            )
            united = united | overlap
        store(words, unions[at], united)
        at = unions[at + 1]


@inline
def _find_exits(crown: Crown, tree: int, block: RowBlock, exits: U16s) -> None:
    onward, tests, words = on_stack(np.int64, _ONWARD_WORDS), crown.tests, block.words
    n_exits = crown.exit_start[tree + 1] - crown.exit_start[tree]
    _make_unions(crown.unions, crown.union_start[tree], crown.union_start[tree + 1], words)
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
    for word in range((block.n_rows + 63) >> 6):
        number = splat(np.uint16(0), 64)
        for bit in range(n_bits):
            is_set = bits_mask(planes[bit * SET_WORDS + word], 64)
            number = where(is_set, number + (1 << bit), number)
        store(exits, 64 * word, number)


@inline
def _add_group(
    crown: Crown, outputs: Outputs, first_tree: int, block: RowBlock, totals: F64s
) -> None:
    targets, found = on_stack(np.int32, WALK_PLACES), on_stack(np.int32, WALK_PLACES)
    exits, n_rows = on_stack(np.uint16, BLOCK), block.n_rows
    n_trees = min(GROUP, len(outputs.first_row) - first_tree)
    for tree in range(first_tree, first_tree + n_trees):
        _find_exits(crown, tree, block, exits)
        exit_target = crown.exit_target[crown.exit_start[tree] :]
        own = targets[(tree - first_tree) * n_rows :]
        for first in range(0, n_rows, 8):
            for lane in range(8):
                own[first + lane] = exit_target[exits[first + lane]]
    if crown.n_rounded_columns:
        walk_ids, n_walks = on_stack(np.int32, WALK_PLACES), n_trees * n_rows
        number_walks(walk_ids, n_walks, n_rows)
        cells = block.rounded, 1, BLOCK, block.doubles, block.row_step, block.column_step
        crown.lowered.descend(crown.lowered, cells, targets, walk_ids, False, found[:n_walks])
        targets = found
    add_outputs(outputs, first_tree, n_trees, targets, totals)


@inline
def _run_pass(crown: Crown, outputs: Outputs, room: Pass, start: int, totals: F64s) -> None:
    block, stride, n_rows = room.block, outputs.stride, len(totals) // outputs.stride
    n_words, n_rounded = len(room.words) // room.n_blocks, len(room.rounded) // room.n_blocks
    for first_tree in range(0, len(outputs.first_row), GROUP):
        for number in range((n_rows + BLOCK - 1) // BLOCK):
            first = number * BLOCK
            at, block.n_rows = (start + first) * block.row_step, min(BLOCK, n_rows - first)
            block.singles = room.singles[min(at, len(room.singles)) :]
            block.doubles = room.doubles[min(at, len(room.doubles)) :]
            block.words = room.words[number * n_words :][:n_words]
            block.rounded = room.rounded[number * n_rounded :][:n_rounded]
            own_totals = totals[first * stride :][: block.n_rows * stride]
            if first_tree == 0:
                crown.sort_into_sets(crown.sets, block)
                for place in range(0, len(own_totals), 8):
                    store(room.totals, first * stride + place, splat(0.0, 8))
            elif n_rows > BLOCK and crown.n_rounded_columns <= _PREFETCHED_COLUMNS:
                for place in range(0, n_rounded, 16):
                    prefetch(block.rounded, place)
            _add_group(crown, outputs, first_tree, block, own_totals)


@kernel
def average_through_crown(
    crown: Crown,
    outputs: Outputs,
    room: Pass,
    singles: F32s,
    doubles: F64s,
    row_step: int,
    column_step: int,
    means: F64s,
    winners: I32s,
) -> None:
    """As `outputs.average`, for a tile as `walk` takes it."""
    room.singles, room.doubles = singles, doubles
    room.block.row_step, room.block.column_step = row_step, column_step
    n_rows = len(means) // outputs.width
    for start in range(0, n_rows, room.n_blocks * BLOCK):
        totals = room.totals[: min(room.n_blocks * BLOCK, n_rows - start) * outputs.stride]
        _run_pass(crown, outputs, room, start, totals)
        own_winners = winners[start:] if len(winners) else winners
        average_totals(outputs, totals, means[start * outputs.width :], own_winners)
