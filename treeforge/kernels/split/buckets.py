"""Add samples up in buckets of ranks, and read the sums on the left of each bucket's edges.

Row b + 1 of the prefix holds the sums on the left of bucket b's upper edge. With `one_category` it
holds bucket b alone. Where the samples have counts, a row is one integer, and otherwise moments.
"""

from typing import Any

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I64s
from treeforge._jit.simd import load, load_groups, store
from treeforge.kernels.split.data import COUNT_BITS, COUNT_MASK, RESIDUAL, ROWS, WEIGHT
from treeforge.kernels.split.left import padded
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.whole_numbers import Floats, whole_floats

# Adding to the bucket just added to waits for the store, so few buckets are kept in copies.
COPIES = 4
MAX_COPIED_BUCKETS = 256
_SAMPLES_PER_COPIED_BUCKET = 4


def _adder(lanes: int, spans: Any) -> Any:
    """`add_up` for sums of so many lanes. `spans` gives the samples' sums, buckets and prefix."""

    @inline
    def add_up(splitter: Splitter, low: int, shift: int, n_buckets: int, mode: int) -> None:
        sums, buckets, prefix = spans(splitter)
        ranks = splitter.samples.rank
        count = splitter.samples.count
        done = 0
        size = lanes * n_buckets
        zero = load(prefix, 0, lanes)
        if n_buckets <= MAX_COPIED_BUCKETS and count >= _SAMPLES_PER_COPIED_BUCKET * n_buckets:
            done = count & -COPIES
            for first in range(0, done, COPIES):
                for copy in range(COPIES):
                    at = copy * size + lanes * ((ranks[first + copy] - low) >> shift)
                    added = load(buckets, at, lanes) + load(sums, lanes * (first + copy), lanes)
                    store(buckets, at, added)
            for copy in range(1, COPIES):
                for at in range(0, size, lanes):
                    added = load(buckets, at, lanes) + load(buckets, copy * size + at, lanes)
                    store(buckets, at, added)
                    store(buckets, copy * size + at, zero)
        for sample in range(done, count):
            at = lanes * ((ranks[sample] - low) >> shift)
            store(buckets, at, load(buckets, at, lanes) + load(sums, lanes * sample, lanes))
        if mode == BY_SAMPLE:
            for sample in range(count):
                at = lanes * (ranks[sample] - low)
                store(prefix, lanes * (sample + 1), load(buckets, at, lanes))
                store(buckets, at, zero)
            for spare in range(8):
                store(prefix, lanes * (count + spare + 1), zero)
            return
        running = zero
        for first in range(0, lanes * padded(n_buckets), 8 * lanes):
            for bucket in range(8):
                at = first + lanes * bucket
                running = (running if mode == RUNNING else zero) + load(buckets, at, lanes)
                store(prefix, at + lanes, running)
                store(buckets, at, zero)

    return add_up


# What a row of the prefix holds: all buckets up to one, one alone, or the bucket of one sample
# unless an earlier sample had it.
RUNNING, ALONE, BY_SAMPLE = range(3)


@inline
def _moment_spans(splitter: Splitter) -> tuple[F64s, F64s, F64s]:
    return splitter.samples.moments, splitter.histogram.buckets, splitter.histogram.prefix


@inline
def _count_spans(splitter: Splitter) -> tuple[I64s, I64s, I64s]:
    histogram = splitter.histogram
    return splitter.samples.counts, histogram.count_buckets, histogram.count_prefix


_add_up_moments, _add_up_counts = _adder(4, _moment_spans), _adder(1, _count_spans)


@inline
def add_up(splitter: Splitter, low: int, shift: int, n_buckets: int, mode: int) -> None:
    """Fill the prefix. A bucket holds `2 ** shift` ranks, counted from `low`."""
    if splitter.totals.is_counted:
        _add_up_counts(splitter, low, shift, n_buckets, mode)
    else:
        _add_up_moments(splitter, low, shift, n_buckets, mode)


@inline
def prefix_rows(splitter: Splitter, first: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The moments of eight rows."""
    if not splitter.totals.is_counted:
        weight, residual, magnitude, rows = load_groups(splitter.histogram.prefix, 4 * first, 4)
        return weight, residual, magnitude, rows
    counts, mean = load(splitter.histogram.count_prefix, first, 8), splitter.totals.mean
    weight = whole_floats(counts & COUNT_MASK)
    second = whole_floats(counts >> COUNT_BITS & COUNT_MASK)
    rows, expected = whole_floats(counts >> 2 * COUNT_BITS & COUNT_MASK), weight * mean
    return weight, second - expected, second * (1 - 2 * mean) + expected, rows


@inline
def load_left(splitter: Splitter, row: int) -> None:
    """Make a row of the prefix the left statistics."""
    histogram, left, width = splitter.histogram, splitter.left, padded(splitter.totals.n_components)
    if splitter.totals.is_counted:
        counts = histogram.count_prefix[row]
        left.weight, left.rows = counts & COUNT_MASK, counts >> 2 * COUNT_BITS & COUNT_MASK
        left.residual = (counts >> COUNT_BITS & COUNT_MASK) - left.weight * splitter.totals.mean
        return
    moments = histogram.prefix[4 * row :]
    left.weight, left.residual, left.rows = moments[WEIGHT], moments[RESIDUAL], moments[ROWS]
    for component in range(0, width, 8):
        store(
            left.components, component, load(histogram.component_prefix, row * width + component, 8)
        )
