"""Sort a block of rows into the sets from which the crowns' tests are made. A set is a bit a row.

A value becomes its rank among the crowns' own thresholds, so the comparison stays exact. The rank
is written as two digits, and each set holds the rows with one digit in some range. So a feature
with n thresholds needs only about 3 √n sets.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import count_bits, on_stack
from treeforge._jit.simd import convert, load, mask_bits, splat, store, where
from treeforge.kernels.predict.compact import Block, shorten_values
from treeforge.kernels.predict.descent import BLOCK

SET_WORDS = BLOCK // 64
FAN = 16  # of the search tree over a feature's thresholds, below its top level
HIGH, LOW = range(2)
GAP_DIGIT = 255  # the high digit of a gap
_DIGITS = 2 * BLOCK


class RowSets(Struct):
    """Which sets there are."""

    # By feature that some node tests:
    feature: I64s
    low_bits: I64s
    search_start: I64s  # in `level_start`
    set_start: I64s
    level_start: I64s
    search_trees: F64s  # a feature's levels end to end; each entry is the last threshold below it
    # By set:
    digit: U8s  # HIGH or LOW
    lowest: U8s
    highest: U8s


@inline
def _rank_values(sets: RowSets, index: int, values: F64s, n_rows: int, ranks: I32s) -> None:
    """How many of the feature's thresholds lie below each value."""
    first_level = sets.search_start[index]
    top = sets.search_trees[sets.level_start[first_level] : sets.level_start[first_level + 1]]
    for row in range(0, n_rows, 64):
        value, rank = load(values, row, 64), splat(np.int32(0), 64)
        for threshold in range(len(top)):
            rank = where(value > top[threshold], threshold + 1, rank)
        store(ranks, row, rank)
    for level in range(first_level + 1, sets.search_start[index + 1]):
        thresholds = sets.search_trees[sets.level_start[level] :]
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
        high = where(value == value, rank >> low_bits, GAP_DIGIT)
        store(digits, HIGH * BLOCK + row, convert(high, np.uint8))
        store(digits, LOW * BLOCK + row, convert(rank & (1 << low_bits) - 1, np.uint8))
    for number in range(sets.set_start[index], sets.set_start[index + 1]):
        digit, lowest = digits[sets.digit[number] * BLOCK :], sets.lowest[number]
        span, filled = sets.highest[number] - lowest, words[number * SET_WORDS :]
        for word in range(SET_WORDS):  # lower digits wrap round
            filled[word] = mask_bits(load(digit, 64 * word, 64) - lowest <= span)


@kernel
def sort_into_sets(sets: RowSets, block: Block) -> None:
    """Fill the block's words and keys."""
    n_rows, row_step = block.n_rows, block.row_step
    ranks, values = on_stack(np.int32, BLOCK), on_stack(np.float64, BLOCK)
    for index in range(len(sets.feature)):
        source = block.cells[sets.feature[index] * block.column_step :]
        if row_step == 1 and n_rows == BLOCK:
            column = source
        else:
            column = values
            for group in range(0, n_rows & -8, 8):
                for lane in range(8):
                    values[group + lane] = source[(group + lane) * row_step]
            for row in range(n_rows & -8, n_rows):
                values[row] = source[row * row_step]
        if len(block.keys):
            shorten_values(column, n_rows, block.keys[sets.feature[index] * BLOCK :])
        if sets.set_start[index] < sets.set_start[index + 1]:
            _rank_values(sets, index, column, n_rows, ranks)
            _fill_sets(sets, index, column, ranks, n_rows, block.words)
