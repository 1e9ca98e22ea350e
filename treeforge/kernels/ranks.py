"""Turn columns into keys: each value's rank among the column's distinct values.

Keys start at 1, which leaves 0 free for gaps that are to sort first. A gap has the key after the
last value. Keys take one, two or four bytes, so that more of a column stays in the cache.
"""

import math

from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import F64s, I64s, Struct, U8s, U32s
from treeforge.kernels.scalars import float_bits, pick, write_four_bytes
from treeforge.kernels.vectors import largest, load, mask_bits, maximum, minimum, smallest, splat

_LARGEST = (1 << 63) - 1
_ROUNDER = 1.5 * 2.0**52  # adding and subtracting it rounds to a whole number


class RankedBlock(Struct):
    """Some columns end to end, and the room for ranking them."""

    n_rows: int
    cells: F64s
    lowest: F64s  # by column: its minimum if it can be ranked by counting, else NaN
    order: I64s  # for each other column in turn: sort keys, and then the order that sorts them
    ranks: U32s
    key_of_number: U32s
    keys: U8s
    key_shift: I64s  # by column: log2 of the bytes in a key
    values: F64s  # by column: a spare place, the distinct values, and NaN if it has gaps
    n_values: I64s


@inline
def _lowest_if_countable(cells: F64s, limit: int) -> float:
    """The minimum, if all values are whole numbers less than `limit` apart. Otherwise NaN."""
    if len(cells) < 8:
        return math.nan
    low, high = splat(math.inf, 8), splat(-math.inf, 8)
    for row in range(0, len(cells), 8):
        values = load(cells, min(row, len(cells) - 8), 8)
        whole = values + _ROUNDER - _ROUNDER
        if mask_bits((whole < values) | (whole > values)):
            return math.nan
        low, high = minimum(values, low), maximum(values, high)  # these pass over NaN
    return smallest(low) if 0 <= largest(high) - smallest(low) < limit else math.nan


@kernel
def prepare_ranking(block: RankedBlock) -> int:
    """Fill `lowest` and the sort keys; return how many columns need sorting."""
    n_rows, n_sorted = block.n_rows, 0
    for column in range(len(block.lowest)):
        cells = block.cells[column * n_rows : (column + 1) * n_rows]
        block.lowest[column] = _lowest_if_countable(cells, len(block.key_of_number) - 1)
        if math.isnan(block.lowest[column]):
            order = block.order[n_sorted * n_rows :]
            for row in range(n_rows):
                bits = float_bits(cells[row] + 0.0)  # -0.0 becomes 0.0
                order[row] = pick(
                    cells[row] == cells[row], bits ^ (bits >> 63 & _LARGEST), _LARGEST
                )
            n_sorted += 1
    return n_sorted


@inline
def _rank_by_counting(block: RankedBlock, cells: F64s, lowest: float, values: F64s) -> int:
    ranks, key_of_number = block.ranks, block.key_of_number
    gap, highest = len(key_of_number) - 1, 0
    for row in range(len(cells)):
        number = int(pick(cells[row] == cells[row], cells[row] - lowest, -1.0))
        ranks[row], highest = pick(number < 0, gap, number), max(highest, number)
        key_of_number[ranks[row]] = 1
    count = 1
    for number in range(highest + 1):
        values[count], is_present = lowest + number, key_of_number[number]
        key_of_number[number] = count
        count += is_present
    values[count], has_gaps = math.nan, key_of_number[gap]
    key_of_number[gap] = count
    for row in range(len(cells)):
        ranks[row] = key_of_number[ranks[row]]
    for number in range(highest + 1):
        key_of_number[number] = 0
    key_of_number[gap] = 0
    return count + has_gaps


@inline
def _rank_by_order(block: RankedBlock, cells: F64s, order: I64s, values: F64s) -> int:
    ranks, key, previous = block.ranks, 0, 0
    for position in range(len(cells)):
        value = cells[order[position]] + 0.0
        bits = pick(value == value, float_bits(value), _LARGEST)
        key, previous = key + ((bits != previous) | (position == 0)), bits
        values[key], ranks[order[position]] = value, key
    return key + 1


@kernel
def finish_ranking(block: RankedBlock) -> None:
    """Fill the keys and values, given the sorting `order`."""
    n_rows, n_sorted, keys, values = block.n_rows, 0, block.keys, block.values
    for column in range(len(block.lowest)):
        cells = block.cells[column * n_rows : (column + 1) * n_rows]
        values[0] = math.nan
        if math.isnan(block.lowest[column]):
            count = _rank_by_order(block, cells, block.order[n_sorted * n_rows :], values)
            n_sorted += 1
        else:
            count = _rank_by_counting(block, cells, block.lowest[column], values)
        shift, ranks = (count > 1 << 8) + (count > 1 << 16), block.ranks
        for row in range(n_rows):
            write_four_bytes(keys, row << shift, ranks[row])  # the next key overwrites the excess
        block.key_shift[column], block.n_values[column] = shift, count
        keys, values = keys[n_rows << shift :], values[count:]
