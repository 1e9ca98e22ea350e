"""Add a large node's samples up by bin, and keep each feature's running sums in a table.

A *bucket* is a bin that holds a sample. Row b + 1 of a table has the sums on the left of bucket b's
upper edge; for a categorical feature, those of bucket b alone. The row after the last has the
missing values. Two classes with whole weights are counted in one integer, and other responses in
four floats.
"""

from typing import Any

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, U8s
from treeforge._jit.scalars import on_stack, pick, prefetch
from treeforge._jit.simd import (
    absolute,
    convert,
    lane,
    load,
    load_groups,
    minimum,
    splat,
    store,
    store_groups,
    total,
)
from treeforge.kernels.split.data import MAX_BINS, NO_RANK, Columns, Totals, padded
from treeforge.kernels.split.state import Histogram, Splitter
from treeforge.kernels.whole_numbers import Floats, nearest_integers, whole_floats

Row = tuple[Floats, Floats, Floats, Floats]

# The columns of a table. MAGNITUDE sums the absolute residuals; the scores are by bucket.
WEIGHT, RESIDUAL, MAGNITUDE, ROWS, EDGE_SCORE, INNER_SCORE = range(6)
N_COLUMNS = 6
# Adding to the bucket just added to must wait, so few buckets are kept in several copies.
_COPIES = 4
SLOT_BINS = _COPIES * MAX_BINS + 9  # a power of two apart, features would share cache sets
_BLOCK = 128  # samples whose rows stay in the cache while each feature reads them

# A count holds, from the low bits up: the weight, the weight in the second class, and the rows.
_COUNT_BITS = 21
MAX_COUNT = (1 << _COUNT_BITS) - 1


@inline
def column(histogram: Histogram, number: int) -> F64s:
    """One column of the present table."""
    return histogram.table[number * histogram.size :]


@inline
def turn_to_table(histogram: Histogram, slot: int) -> None:
    """Make this one of the tables the present one."""
    histogram.table = histogram.tables[slot * N_COLUMNS * histogram.size :]
    histogram.bin = histogram.bins[slot * histogram.size :]
    histogram.slot, histogram.n_buckets = slot, histogram.bucket_counts[slot]


@inline
def has_many_categories(columns: Columns, feature: int) -> bool:
    """Whether they outnumber the bins, so that samples are added up by their ranks."""
    return (columns.is_categorical[feature] > 0) & (columns.n_values[feature] > MAX_BINS)


@inline
def _known_bins(columns: Columns, feature: int) -> int:
    """Their number, which is also the bin of the missing values."""
    return columns.n_bins[feature] - (columns.missing_rank[feature] != NO_RANK)


@inline
def sample_bins(splitter: Splitter, slot: int) -> U8s:
    """Each sample's bin in the feature of a table."""
    return splitter.histogram.sample_bins[slot * (splitter.samples.count + 64 & -32) :]


@inline
def _store_counts(sums: I64s, at: int, weight: Floats, label: Floats, _: Totals) -> None:
    both = nearest_integers(weight + weight * label * (1 << _COUNT_BITS))
    store(sums, at, both + (1 << 2 * _COUNT_BITS))


@inline
def _count_spans(histogram: Histogram) -> tuple[I64s, I64s]:
    return histogram.count_buckets, histogram.count_prefix


@inline
def _count_row(prefix: I64s, first: int, mean: float) -> Row:
    counts = load(prefix, first, 8)
    weight, rows = whole_floats(counts & MAX_COUNT), whole_floats(counts >> 2 * _COUNT_BITS)
    second, expected = whole_floats(counts >> _COUNT_BITS & MAX_COUNT), weight * mean
    return weight, second - expected, second * (1 - 2 * mean) + expected, rows


@inline
def _store_moments(sums: F64s, at: int, weight: Floats, response: Floats, totals: Totals) -> None:
    residual = weight * (response - totals.origin - totals.offset)
    store_groups(sums, 4 * at, weight, residual, absolute(residual), splat(1.0, 8))


@inline
def _moment_spans(histogram: Histogram) -> tuple[F64s, F64s]:
    return histogram.moment_buckets, histogram.moment_prefix


@inline
def _moment_row(prefix: F64s, first: int, mean: float) -> Row:
    weight, residual, magnitude, rows = load_groups(prefix, 4 * first, 4, 8)
    return weight, residual, magnitude, rows


def _adder(width: int, dtype: Any, store_sums: Any, spans: Any, row_of: Any) -> Kernel:
    """The kernel that fills a table for each of some features, by sums of `width` lanes."""
    block_size = width * _BLOCK + 16

    @inline
    def between_copies(splitter: Splitter, feature: int) -> int:
        size = width * splitter.columns.n_bins[feature]
        return pick((size <= MAX_BINS) & (splitter.samples.count > 16 * size), size, 0)

    @inline
    def tabulate(splitter: Splitter, feature: int, slot: int) -> None:
        histogram, columns, samples = splitter.histogram, splitter.columns, splitter.samples
        buckets, prefix = spans(histogram)
        buckets, count = buckets[width * slot * SLOT_BINS :], 0
        n_bins, apart = _known_bins(columns, feature), between_copies(splitter, feature)
        for at in range(_COPIES * apart - width, apart - 1, -width):
            store(buckets, at - apart, load(buckets, at - apart, width) + load(buckets, at, width))
            store(buckets, at, load(prefix, 0, width))
        turn_to_table(histogram, slot)
        running = zero = load(prefix, 0, width)
        missing = load(buckets, width * n_bins, width)
        is_categorical = columns.is_categorical[feature]
        store(buckets, width * n_bins, zero)
        by_sample = has_many_categories(columns, feature) & (samples.count < n_bins)
        bins = histogram.bin
        for step in range(samples.count if by_sample else n_bins):
            bins[count] = at = samples.rank[step] if by_sample else step
            added = load(buckets, width * at, width)
            running = added if is_categorical else running + added
            store(buckets, width * at, zero)
            store(prefix, width * (count + 1), running)
            count += lane(added, width - 1) > 0
        store(prefix, width * (count + 1), missing)
        table, size, histogram.bucket_counts[slot] = histogram.table, histogram.size, count
        for first in range(0, count + 2, 8):
            weight, residual, magnitude, rows = row_of(prefix, first, splitter.totals.offset)
            store(table, WEIGHT * size + first, weight)
            store(table, RESIDUAL * size + first, residual)
            store(table, MAGNITUDE * size + first, magnitude)
            store(table, ROWS * size + first, rows)

    @kernel
    def add_up(splitter: Splitter, features: I32s) -> None:
        samples, columns, buckets = splitter.samples, splitter.columns, spans(splitter.histogram)[0]
        sums, row_starts = on_stack(dtype, block_size), on_stack(np.int64, _BLOCK)
        by_rank = has_many_categories(columns, features[0])
        for first in range(0, samples.count, _BLOCK):
            size = min(_BLOCK, samples.count - first)
            rows, weights = samples.row[first:], samples.weight[first:]
            for at in range(0, size, 8):
                row = convert(minimum(load(rows, at, 8), columns.n_rows - 1), np.int64)
                store(row_starts, at, row * (columns.bin_bytes & 0xFFFFFFFF))
                response = load(samples.response, first + at, 8)
                store_sums(sums, at, load(weights, at, 8), response, splitter.totals)
            store(sums, width * size, splat(dtype(0), 16))  # spare lanes add nothing
            for sample in range(size * by_rank):
                at = width * samples.rank[first + sample]
                store(buckets, at, load(buckets, at, width) + load(sums, width * sample, width))
            for slot in range(len(features) * (not by_rank)):
                bins, kept = columns.bins[features[slot] :], sample_bins(splitter, slot)[first:]
                own = buckets[width * slot * SLOT_BINS :]
                apart = between_copies(splitter, features[slot])
                for start in range(0, size, _COPIES):
                    for copy in range(_COPIES):
                        kept[start + copy] = bins[row_starts[start + copy]]
                later = rows[min(_BLOCK, samples.count - first - size) + (slot & 3) :]
                for start in range(0, size, _COPIES):
                    prefetch(bins, later[start] * columns.bin_bytes)  # for the next block
                    for copy in range(_COPIES):
                        at = width * kept[start + copy]
                        added = load(sums, width * (start + copy), width)
                        store(own[copy * apart :], at, load(own[copy * apart :], at, width) + added)
        for slot in range(len(features)):
            tabulate(splitter, features[slot], slot)

    return add_up


add_up_counts = _adder(1, np.int64, _store_counts, _count_spans, _count_row)
add_up_moments = _adder(4, np.float64, _store_moments, _moment_spans, _moment_row)


@kernel
def add_up_classes(splitter: Splitter, features: I32s) -> None:
    """For one feature. `component_prefix` gets the classes' weights, in rows like the table's."""
    samples, columns, histogram = splitter.samples, splitter.columns, splitter.histogram
    width, n_outputs = padded(splitter.totals.n_components), splitter.targets.n_outputs
    buckets, prefix = histogram.component_buckets, histogram.component_prefix
    counts = histogram.count_buckets
    bins, bin_bytes, rows = columns.bins[features[0] :], columns.bin_bytes, samples.row
    weights, components, kept = samples.weight, samples.component, sample_bins(splitter, 0)
    for sample in range(samples.count):
        kept[sample] = at = bins[rows[sample] * bin_bytes]
        counts[at] += 1
        buckets[at * width + components[sample * n_outputs]] += weights[sample]
    for output in range(1, n_outputs):
        for sample in range(samples.count):
            component = components[sample * n_outputs + output]
            buckets[kept[sample] * width + component] += weights[sample]
    turn_to_table(histogram, 0)
    n_bins, count = _known_bins(columns, features[0]), 0
    weight, n_rows = column(histogram, WEIGHT), column(histogram, ROWS)
    weight[0] = n_rows[0] = 0.0
    for component in range(0, width, 8):
        store(prefix, component, splat(0.0, 8))
    for at in range(n_bins + 1):
        if counts[at] or at == n_bins:
            before = count * (at < n_bins and not columns.is_categorical[features[0]])
            whole = splat(0.0, 8)
            for component in range(0, width, 8):
                sums = load(prefix, before * width + component, 8)
                sums += load(buckets, at * width + component, 8)
                store(prefix, (count + 1) * width + component, sums)
                store(buckets, at * width + component, splat(0.0, 8))
                whole += sums
            weight[count + 1] = total(whole) / n_outputs
            n_rows[count + 1] = n_rows[before] + counts[at]
            histogram.bin[count], counts[at], count = at, 0, count + 1
    histogram.bucket_counts[0] = count - 1
