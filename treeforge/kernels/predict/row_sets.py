"""Sort a block of rows into the sets from which the crowns' tests are made. A set is a bit a row.

A value becomes its rank among the crowns' own thresholds, so the comparison stays exact. The rank
is written as two digits, and each set holds the rows with one digit in some range. So a feature
with n thresholds needs only about 3 √n sets.
"""

from typing import Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.generic import generic
from treeforge._jit.memory import F32s, F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import count_bits, on_stack
from treeforge._jit.simd import convert, load, mask_bits, splat, store, where
from treeforge.kernels.predict.lowered import BLOCK, LANES, round_to_odd

SET_WORDS = BLOCK // 64
FAN = 16  # of the search tree over a feature's thresholds, below its top tier
HIGH, LOW = range(2)
MISSING_DIGIT = 255  # the high digit of a missing value
_DIGITS = 2 * BLOCK
_AT_ONCE = 4 * LANES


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
    rounded_down: F32s  # the same for float32 values, which exceed these just where they do those
    # By set:
    digit: U8s  # HIGH or LOW
    lowest: U8s
    highest: U8s


@generic
def _rank_values(
    ranks: I32s, sets: RowSets, index: int, tiers: Any, values: Any, n_rows: int
) -> I32s:
    """How many of the feature's thresholds lie below each value; all ones for a missing one."""
    first_tier = sets.search_start[index]
    top = tiers[sets.tier_start[first_tier] : sets.tier_start[first_tier + 1]]
    for row in range(0, n_rows, _AT_ONCE):
        value, rank = load(values, row, _AT_ONCE), splat(np.int32(0), _AT_ONCE)
        for threshold in range(len(top)):
            rank = where(value > top[threshold], rank + 1, rank)
        store(ranks, row, rank)
    for tier in range(first_tier + 1, sets.search_start[index + 1]):
        thresholds = tiers[sets.tier_start[tier] :]
        for group in range(0, n_rows, 8):
            for lane in range(8):
                row = group + lane
                first = ranks[row] * FAN
                is_below = load(thresholds, first, FAN) < values[row]
                ranks[row] = first + count_bits(mask_bits(is_below))
    for row in range(0, n_rows, LANES):
        value = load(values, row, LANES)
        store(ranks, row, where(value == value, load(ranks, row, LANES), -1))
    return ranks


@inline
def _fill_sets(sets: RowSets, index: int, ranks: I32s, n_rows: int, words: I64s) -> None:
    digits, low_bits = on_stack(np.uint8, _DIGITS), sets.low_bits[index]
    for row in range(0, n_rows, 16):
        rank = load(ranks, row, 16)
        store(digits, HIGH * BLOCK + row, convert(rank >> low_bits, np.uint8))
        store(digits, LOW * BLOCK + row, convert(rank & (1 << low_bits) - 1, np.uint8))
    for number in range(sets.set_start[index], sets.set_start[index + 1]):
        digit, lowest = digits[sets.digit[number] * BLOCK :], sets.lowest[number]
        span, filled = sets.highest[number] - lowest, words[number * SET_WORDS :]
        for word in range(SET_WORDS):  # lower digits wrap round
            filled[word] = mask_bits(load(digit, 64 * word, 64) - lowest <= span)


@generic
def _read_column(room: Any, cells: Any, step: int, n_rows: int) -> Any:
    for group in range(0, n_rows & -8, 8):
        for lane in range(8):
            room[group + lane] = cells[(group + lane) * step]
    for row in range(n_rows & -8, n_rows):
        room[row] = cells[row * step]
    return room


@kernel
def sort_into_sets(sets: RowSets, block: RowBlock) -> None:
    """Fill the block's words and rounded values."""
    ranks, n_rows, step = on_stack(np.int32, BLOCK), block.n_rows, block.row_step
    for index in range(len(sets.feature)):
        first, singles = sets.feature[index] * block.column_step, on_stack(np.float32, BLOCK)
        if len(block.rounded):
            singles = block.rounded[sets.feature[index] * BLOCK :]
        n_ranked = n_rows * (sets.set_start[index] < sets.set_start[index + 1])
        if len(block.singles):
            _read_column(singles, block.singles[first:], step, n_rows)
            _rank_values(ranks, sets, index, sets.rounded_down, singles, n_ranked)
        else:
            doubles = block.doubles[first:]
            if step != 1 or n_rows < BLOCK:
                doubles = _read_column(on_stack(np.float64, BLOCK), doubles, step, n_rows)
            round_to_odd(doubles, n_rows * (len(block.rounded) > 0), singles)
            _rank_values(ranks, sets, index, sets.search_trees, doubles, n_ranked)
        _fill_sets(sets, index, ranks, n_ranked, block.words)
