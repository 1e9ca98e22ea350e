"""Sort samples by rank."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s, U32s
from treeforge._jit.scalars import bit_length, on_stack
from treeforge._jit.simd import load, splat, store, where
from treeforge.kernels.split.moments import need_moments
from treeforge.kernels.split.scratch import SAMPLE_BITS, Sorter
from treeforge.kernels.split.state import Splitter

MAX_DIGIT_BITS = 11
_FEW_BITS = 7
_FEW = 128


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
def sort_order(sorter: Sorter, count: int, low: int, high: int) -> None:
    """Sort the first `count` of `sorter.order`, whose ranks lie from `low` to `high`. Stable."""
    source, target = sorter.order[:count], sorter.spare_order[:count]
    rank_bits = bit_length(high - low)
    if count <= _FEW and rank_bits + _FEW_BITS <= 32:
        _sort_few(source, target, low)
        return
    widest = max(4, min(MAX_DIGIT_BITS, bit_length(count)))
    n_passes = max(1, (rank_bits + widest - 1) // widest)
    digit_bits = max(4, (rank_bits + n_passes - 1) // n_passes)
    counts = sorter.digit_counts[: 1 << digit_bits]
    for digit in range(n_passes):
        _radix_pass(source, target, counts, low << SAMPLE_BITS, SAMPLE_BITS + digit * digit_bits)
        source, target = target, source
    if n_passes & 1:
        for index in range(count):
            target[index] = source[index]


@inline
def sort_samples(splitter: Splitter, low: int, high: int) -> None:
    """Put all samples into the sorter's `order`, by rank, with their moments."""
    need_moments(splitter)
    ranks, count, order = splitter.samples.rank, splitter.samples.count, splitter.sorter.order
    for sample in range(count):
        order[sample] = ranks[sample] << SAMPLE_BITS | sample
    splitter.cut_methods.sort(splitter.sorter, count, low, high)
