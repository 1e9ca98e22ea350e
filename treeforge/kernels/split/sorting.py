"""Fetch one feature's ranks, and sort the samples by them."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s, U32s
from treeforge._jit.scalars import bit_length, on_stack, read_four_bytes
from treeforge._jit.simd import load, splat, store, where
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK, Columns, Samples
from treeforge.kernels.split.state import Sorter, Splitter

MAX_DIGIT_BITS = 11
_FEW_BITS = 7
_FEW = 1 << _FEW_BITS


@inline
def _sort_few(order: I64s, spare: I64s, low: int) -> None:
    """Each entry's place is the number of smaller ones, which is counted without a branch."""
    short, places = on_stack(np.uint32, _FEW), on_stack(np.uint32, _FEW)
    for index in range(len(order)):
        spare[index] = order[index]
        short[index] = ((order[index] >> SAMPLE_BITS) - low) << _FEW_BITS | index
    for first in range(0, len(order), 16):
        mine, smaller = load(short, first, 16), splat(np.uint32(0), 16)
        for other in range(len(order)):
            smaller = where(mine > short[other], smaller + 1, smaller)
        store(places, first, smaller)
    for index in range(len(order)):
        order[places[index]] = spare[index]


@inline
def _radix_pass(source: I64s, target: I64s, counts: U32s, origin: int, shift: int) -> None:
    mask = len(counts) - 1
    for digit in range(0, len(counts), 16):
        store(counts, digit, splat(np.uint32(0), 16))
    for index in range(len(source)):
        counts[(source[index] - origin) >> shift & mask] += 1
    place = 0
    for digit in range(len(counts)):
        counts[digit], place = place, place + counts[digit]
    for index in range(len(source)):
        digit = (source[index] - origin) >> shift & mask
        target[counts[digit]] = source[index]
        counts[digit] += 1


@kernel
def sort_order(sorter: Sorter, count: int) -> None:
    """Sort the first `count` of `sorter.order` by their ranks. Equal ranks keep their order."""
    source, target, low, high = sorter.order[:count], sorter.spare_order[:count], SAMPLE_MASK, 0
    for index in range(count):
        low, high = min(low, source[index] >> SAMPLE_BITS), max(high, source[index] >> SAMPLE_BITS)
    if low >= high:
        return
    rank_bits = bit_length(high - low)
    if count <= _FEW and rank_bits + _FEW_BITS <= 32:
        _sort_few(source, target, low)
        return
    widest = max(4, min(MAX_DIGIT_BITS, bit_length(count)))
    n_passes = (rank_bits + widest - 1) // widest
    digit_bits = max(4, (rank_bits + n_passes - 1) // n_passes)
    counts = sorter.digit_counts[: 1 << digit_bits]
    for digit in range(n_passes):
        _radix_pass(source, target, counts, low << SAMPLE_BITS, SAMPLE_BITS + digit * digit_bits)
        source, target = target, source
    if n_passes & 1:
        for index in range(count):
            target[index] = source[index]


@kernel
def gather_dense(columns: Columns, samples: Samples, _: Sorter, feature: int) -> None:
    """Give the samples their ranks in a feature."""
    column = columns.ranks[columns.rank_start[feature] :]
    mask = SAMPLE_MASK >> columns.spare_bits[feature]
    rows, ranks, row_bytes = samples.row, samples.rank, columns.row_bytes
    for sample in range(samples.count):
        ranks[sample] = read_four_bytes(column, rows[sample] * row_bytes) & mask


@kernel
def list_all_samples(splitter: Splitter, feature: int) -> bool:
    """Put them into the sorter by their ranks in a feature; say whether that varies."""
    samples, sorter = splitter.samples, splitter.sorter
    ranks, order, count = samples.rank, sorter.order, samples.count
    splitter.methods.gather(splitter.columns, samples, sorter, feature)
    for sample in range(count):
        order[sample] = ranks[sample] << SAMPLE_BITS | sample
    sorter.n_listed = count
    splitter.methods.sort(sorter, count)
    return order[0] >> SAMPLE_BITS != order[count - 1] >> SAMPLE_BITS
