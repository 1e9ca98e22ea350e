"""Replace each value by its rank among its column's distinct values.

Ranks start at 1, and missing values rank last. A column of many values also gets a byte for each
row: one of a few bins of about equal size. Columns are ranked one by one, then stored by row.
"""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I64s, Struct, U8s, U32s
from treeforge._jit.scalars import (
    bit_length,
    bits_float,
    float_bits,
    pick,
    read_four_bytes,
    write_four_bytes,
)
from treeforge._jit.simd import (
    as_integers,
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from treeforge.kernels.split.data import MAX_BINS, Columns
from treeforge.kernels.whole_numbers import rounded

_LARGEST = (1 << 63) - 1
_MOVES_PER_ROW = 16
_SAMPLE_BITS = 14  # the sizes of bins are judged from a sample of the rows
_TILE_ROWS = 128


class RankedBlock(Struct):
    """Some columns end to end, and the room for ranking them."""

    n_rows: int
    n_columns: int
    cells: F64s
    lowest: F64s  # by column: its minimum if it can be ranked by counting, else NaN
    # For each other column in turn: sort keys, whose lowest bits give way to the row's number
    # because a plain sort is several times faster than an indirect one; and then those, sorted.
    order: I64s
    row_mask: int
    lost_bits: I64s  # by column: any that gave way and were not zero. A float32 has none
    sorted_keys: I64s
    ranks: U32s
    rank_of_number: U32s
    packed_ranks: U8s  # by column: its ranks, and then its bins if they differ
    rank_bytes: I64s  # by column
    max_bins: int  # for the known values
    n_bins: I64s  # by column
    edges: U32s  # by column, `max_bins + 2` apart
    bin_of_run: U8s
    values: F64s  # by column: a spare place, the distinct values, and NaN if it has missing ones
    n_values: I64s


@inline
def _lowest_if_countable(cells: F64s, limit: int) -> float:
    """The minimum, if all values are whole numbers less than `limit` apart. Otherwise NaN."""
    if len(cells) < 8:
        return math.nan
    low, high = splat(math.inf, 8), splat(-math.inf, 8)
    for row in range(0, len(cells), 8):
        values = load(cells, min(row, len(cells) - 8), 8)
        whole = rounded(values)
        if mask_bits((whole < values) | (whole > values)):
            return math.nan
        low, high = minimum(values, low), maximum(values, high)  # these pass over NaN
    return smallest(low) if 0 <= largest(high) - smallest(low) < limit else math.nan


@inline
def _sort_key(value: float) -> int:
    """An integer that sorts as the value does, missing ones last."""
    bits = float_bits(value + 0.0)  # -0.0 becomes 0.0
    return pick(value == value, bits ^ (bits >> 63 & _LARGEST), _LARGEST)


@inline
def _fill_keys(cells: F64s, keys: I64s, row_mask: int) -> int:
    """`_sort_key` with the row in its lowest bits. Return the bits of the values that gave way."""
    lost, done = splat(np.int64(0), 8), len(cells) & -8
    for first in range(0, done, 8):
        values = load(cells, first, 8) + 0.0
        bits, rows = as_integers(values), lane_numbers(np.int64, 8) + first
        key = where(values == values, where(bits < 0, bits ^ _LARGEST, bits), _LARGEST)
        store(keys, first, key & ~row_mask | rows & row_mask)
        lost = where(values == values, maximum(bits & row_mask, lost), lost)
    any_lost = largest(lost)
    for row in range(done, len(cells)):
        keys[row] = _sort_key(cells[row]) & ~row_mask | row & row_mask
        any_lost |= float_bits(cells[row]) & row_mask
    return any_lost


@kernel
def prepare_ranking(block: RankedBlock) -> int:
    """Fill `lowest` and the sort keys; return how many columns need sorting."""
    n_rows, n_sorted, row_mask = block.n_rows, 0, block.row_mask
    for column in range(block.n_columns):
        cells = block.cells[column * n_rows : (column + 1) * n_rows]
        block.lowest[column] = _lowest_if_countable(cells, len(block.rank_of_number) - 1)
        if math.isnan(block.lowest[column]):
            block.lost_bits[column] = _fill_keys(cells, block.order[n_sorted * n_rows :], row_mask)
            n_sorted += 1
    return n_sorted


@inline
def _rank_by_counting(block: RankedBlock, cells: F64s, lowest: float, values: F64s) -> int:
    ranks, rank_of_number = block.ranks, block.rank_of_number
    missing, highest = len(rank_of_number) - 1, 0
    for row in range(len(cells)):
        number = int(pick(cells[row] == cells[row], cells[row] - lowest, -1.0))
        ranks[row], highest = pick(number < 0, missing, number), max(highest, number)
        rank_of_number[ranks[row]] = 1
    count = 1
    for number in range(highest + 1):
        values[count], is_present = lowest + number, rank_of_number[number]
        rank_of_number[number] = count
        count += is_present
    values[count], has_missing = math.nan, rank_of_number[missing]
    rank_of_number[missing] = count
    for row in range(len(cells)):
        ranks[row] = rank_of_number[ranks[row]]
    for number in range(highest + 1):
        rank_of_number[number] = 0
    rank_of_number[missing] = 0
    return count + has_missing


@inline
def _complete_sort(block: RankedBlock, cells: F64s, order: I64s) -> bool:
    """Mend the order of values that differ only in the bits that gave way, unless they are many."""
    keys, row_mask, budget = block.sorted_keys, block.row_mask or -1, _MOVES_PER_ROW * len(cells)
    for position in range(len(cells)):
        order[position] &= row_mask
        keys[position] = _sort_key(cells[order[position]])
    for position in range(1, len(cells)):
        if keys[position] < keys[position - 1]:
            key, row, place = keys[position], order[position], position
            while place and keys[place - 1] > key:
                keys[place], order[place], place = keys[place - 1], order[place - 1], place - 1
            keys[place], order[place], budget = key, row, budget - (position - place)
            if budget < 0:
                return False
    return True


@inline
def _rank_by_order(block: RankedBlock, order: I64s, keys: I64s, mask: int, values: F64s) -> int:
    """`mask` marks the bits of `keys` that hold a row in place of the value's zeros."""
    ranks, rank, previous, row_mask = block.ranks, 0, -_LARGEST, block.row_mask or -1
    for position in range(block.n_rows):
        key = keys[position] & ~mask
        rank, previous = rank + (key != previous), key
        values[rank] = bits_float((key ^ (key >> 63 & _LARGEST)) & ~mask)
        ranks[order[position] & row_mask] = rank
    return rank + 1


@inline
def _fill_bins(block: RankedBlock, values: F64s, edges: U32s, bins: U8s) -> int:
    """Give each row a bin, and count the bins. A common value gets its own, as do missing ones."""
    ranks, counts, bin_of_run = block.ranks, block.rank_of_number, block.bin_of_run
    n_rows = block.n_rows
    missing = len(values) - math.isnan(values[len(values) - 1])
    # Where no value is common, runs of ranks stay together, and these tables stay in the cache.
    shift = bit_length(missing // (8 * block.max_bins)) * (16 * missing > 15 * n_rows)
    n_runs, n_sampled, n_bins, before = (missing - 1 >> shift) + 1, 0, 0, 0
    for row in range(0, n_rows, 1 + (n_rows >> _SAMPLE_BITS)):
        counts[ranks[row] >> shift] += ranks[row] != missing
        n_sampled += ranks[row] != missing
    per_half, previous = (block.max_bins << 31) // (n_sampled + 1), -1
    for run in range(n_runs):
        share = (2 * before + counts[run]) * per_half >> 32
        edges[n_bins], n_bins, previous = run << shift, n_bins + (share != previous), share
        bin_of_run[run], before, counts[run] = n_bins - 1, before + counts[run], 0
    edges[n_bins] = missing
    for row in range(n_rows):
        bins[row] = pick(ranks[row] == missing, n_bins, bin_of_run[ranks[row] >> shift])
    return n_bins + (missing < len(values))


@kernel
def finish_ranking(block: RankedBlock) -> bool:
    """Fill the ranks and values. False means that `order` must come from an indirect sort."""
    n_rows, n_sorted, packed, values = block.n_rows, 0, block.packed_ranks, block.values
    for column in range(block.n_columns):
        cells = block.cells[column * n_rows : (column + 1) * n_rows]
        values[0] = math.nan
        if math.isnan(block.lowest[column]):
            order, n_sorted = block.order[n_sorted * n_rows :], n_sorted + 1
            keys, mask = order, block.row_mask
            if block.lost_bits[column] or not mask:
                if not _complete_sort(block, cells, order):
                    return False
                keys, mask = block.sorted_keys, 0
            count = _rank_by_order(block, order, keys, mask, values)
        else:
            count = _rank_by_counting(block, cells, block.lowest[column], values)
        size, ranks = bit_length(count - 1) + 7 >> 3, block.ranks
        for row in range(n_rows):
            write_four_bytes(packed, row * size, ranks[row])  # the next overwrites the excess
        block.rank_bytes[column], block.n_values[column], block.n_bins[column] = size, count, count
        packed = packed[n_rows * size :]
        if count > MAX_BINS:
            edges = block.edges[column * (block.max_bins + 2) :]
            block.n_bins[column] = _fill_bins(block, values[:count], edges, packed)
            packed = packed[n_rows:]
        values = values[count:]
    return True


@kernel
def store_by_row(
    columns: Columns, packed: U8s, starts: I64s, first_row: int, stop_row: int
) -> None:
    """Fill these rows of `ranks` and `bins`. Each column's part of `packed` is at its start."""
    row_bytes, bin_bytes = columns.row_bytes, columns.bin_bytes
    for first in range(first_row, stop_row, _TILE_ROWS):
        stop = min(first + _TILE_ROWS, stop_row)
        for feature in range(len(starts)):
            own, size = packed[starts[feature] :], 39 - columns.spare_bits[feature] >> 3
            ranks, bins = columns.ranks[columns.rank_start[feature] :], columns.bins[feature:]
            own_bins = own[columns.n_rows * size * (size > 1) :]
            is_own_bin = size == 1 and row_bytes == bin_bytes
            for row in range(first, stop * (not is_own_bin)):  # the next overwrites the excess
                write_four_bytes(ranks, row * row_bytes, read_four_bytes(own, row * size))
            for row in range(first, stop):
                bins[row * bin_bytes] = own_bins[row]
