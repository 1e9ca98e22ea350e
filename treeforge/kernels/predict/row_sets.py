"""Sort a block of rows into the sets from which the crowns' tests are made. A set is a bit a row.

A value becomes its rank among the crowns' own thresholds, so the comparison stays exact. The rank
is written as two digits, and each set holds the rows with one digit in some range. So a feature
with n thresholds needs only about 3 √n sets.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import count_bits, on_stack
from treeforge._jit.simd import convert, load, mask_bits, splat, store, where
from treeforge.kernels.predict.lowered import BLOCK, round_to_odd

SET_WORDS = BLOCK // 64
FAN = 16  # of the search tree over a feature's thresholds, below its top tier
HIGH, LOW = range(2)
MISSING_DIGIT = 255  # the high digit of a missing value
_DIGITS = 2 * BLOCK


class RowBlock(Struct):
    """Up to `BLOCK` rows: as `walk` takes them, and in the forms that crowns and descents read."""

    n_rows: int
    singles: F32s
    doubles: F64s
    row_step: int
    column_step: int
    words: I64s
    rounded: F32s  # `BLOCK` for each column; empty if no walk goes below its crown


class RowSets(Struct):
    """Which sets there are."""

    # By feature that some node tests:
    feature: I64s
    low_bits: I64s
    search_start: I64s  # in `tier_start`
    set_start: I64s
    tier_start: I64s
    search_trees: F64s  # a feature's tiers end to end; each entry is the last threshold below it
    # By set:
    digit: U8s  # HIGH or LOW
    lowest: U8s
    highest: U8s


@inline
def _rank_values(sets: RowSets, index: int, values: F64s, n_rows: int, ranks: I32s) -> None:
    """How many of the feature's thresholds lie below each value."""
    first_tier = sets.search_start[index]
    top = sets.search_trees[sets.tier_start[first_tier] : sets.tier_start[first_tier + 1]]
    for row in range(0, n_rows, 64):
        value, rank = load(values, row, 64), splat(np.int32(0), 64)
        for threshold in range(len(top)):
            rank = where(value > top[threshold], threshold + 1, rank)
        store(ranks, row, rank)
    for tier in range(first_tier + 1, sets.search_start[index + 1]):
        thresholds = sets.search_trees[sets.tier_start[tier] :]
        for group in range(0, n_rows, 8):
            for lane in range(8):
                row = group + lane
                first = ranks[row] * FAN
                is_below = load(thresholds, first, FAN) < values[row]
                ranks[row] = first + count_bits(mask_bits(is_below))


@inline
def _fill_sets(
    sets: RowSets, index: int, values: F64s, ranks: I32s, n_rows: int, words: I64s
) -> None:
    digits, low_bits = on_stack(np.uint8, _DIGITS), sets.low_bits[index]
    for row in range(0, n_rows, 16):
        rank, value = load(ranks, row, 16), load(values, row, 16)
        high = where(value == value, rank >> low_bits, MISSING_DIGIT)
        store(digits, HIGH * BLOCK + row, convert(high, np.uint8))
        store(digits, LOW * BLOCK + row, convert(rank & (1 << low_bits) - 1, np.uint8))
    for number in range(sets.set_start[index], sets.set_start[index + 1]):
        digit, lowest = digits[sets.digit[number] * BLOCK :], sets.lowest[number]
        span, filled = sets.highest[number] - lowest, words[number * SET_WORDS :]
        for word in range(SET_WORDS):  # lower digits wrap round
            filled[word] = mask_bits(load(digit, 64 * word, 64) - lowest <= span)


@inline
def _read_column(block: RowBlock, feature: int, room: F64s) -> F64s:
    n_rows, row_step, first = block.n_rows, block.row_step, feature * block.column_step
    if len(block.singles):
        singles = block.singles[first:]
        for group in range(0, n_rows & -8, 8):
            for lane in range(8):
                room[group + lane] = singles[(group + lane) * row_step]
        for row in range(n_rows & -8, n_rows):
            room[row] = singles[row * row_step]
        return room
    doubles = block.doubles[first:]
    if row_step == 1 and n_rows == BLOCK:
        return doubles
    for group in range(0, n_rows & -8, 8):
        for lane in range(8):
            room[group + lane] = doubles[(group + lane) * row_step]
    for row in range(n_rows & -8, n_rows):
        room[row] = doubles[row * row_step]
    return room


@kernel
def sort_into_sets(sets: RowSets, block: RowBlock) -> None:
    """Fill the block's words and rounded values."""
    ranks, room, n_rows = on_stack(np.int32, BLOCK), on_stack(np.float64, BLOCK), block.n_rows
    for index in range(len(sets.feature)):
        column = _read_column(block, sets.feature[index], room)
        if len(block.rounded):
            round_to_odd(column, n_rows, block.rounded[sets.feature[index] * BLOCK :])
        if sets.set_start[index] < sets.set_start[index + 1]:
            _rank_values(sets, index, column, n_rows, ranks)
            _fill_sets(sets, index, column, ranks, n_rows, block.words)
