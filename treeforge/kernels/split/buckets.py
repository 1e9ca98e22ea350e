"""Add a large node's samples up by bin, and keep each feature's running sums in a table.

A *bucket* is a bin that holds a sample. Row b + 1 of a table has the sums on the left of bucket b's
upper edge; for a categorical feature, those of bucket b alone. The row after the last has the
missing values. Two classes with whole weights are counted in one integer, and other responses in
four floats.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s
from treeforge._jit.scalars import prefetch
from treeforge._jit.simd import (
    lane,
    load,
    load_groups,
    splat,
    store,
    total,
    vector_of,
    vector_type,
)
from treeforge.kernels.split.data import MAX_BINS, NO_RANK, Columns, padded
from treeforge.kernels.split.state import LANES, Histogram, Splitter
from treeforge.kernels.whole_numbers import Floats, whole_floats

Count = Annotated[Any, vector_type(np.int64, 1)]
Moments = Annotated[Any, vector_type(np.float64, 4)]
Row = tuple[Floats, Floats, Floats, Floats]

# The columns of a table. MAGNITUDE sums the absolute residuals; the scores are by bucket.
WEIGHT, RESIDUAL, MAGNITUDE, ROWS, EDGE_SCORE, INNER_SCORE = range(6)
N_COLUMNS = 6
SLOT_BINS = MAX_BINS + 9  # a power of two apart, the features' buckets would share cache sets
AHEAD = 24  # samples, for fetching their rows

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
    histogram.n_buckets = histogram.bucket_counts[slot]


@inline
def has_many_categories(columns: Columns, feature: int) -> bool:
    """Whether they outnumber the bins, so that samples are added up by their ranks."""
    return (columns.is_categorical[feature] > 0) & (columns.n_values[feature] > MAX_BINS)


@inline
def _known_bins(columns: Columns, feature: int) -> int:
    """Their number, which is also the bin of the missing values."""
    return columns.n_bins[feature] - (columns.missing_rank[feature] != NO_RANK)


@inline
def _count_of(weight: float, label: float) -> Count:
    return splat(int(weight * (1 + label * (1 << _COUNT_BITS))) + (1 << 2 * _COUNT_BITS), 1)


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
def _moments_of(weight: float, residual: float) -> Moments:
    return vector_of(weight, weight * residual, weight * abs(residual), 1.0)


@inline
def _moment_spans(histogram: Histogram) -> tuple[F64s, F64s]:
    return histogram.moment_buckets, histogram.moment_prefix


@inline
def _moment_row(prefix: F64s, first: int, mean: float) -> Row:
    weight, residual, magnitude, rows = load_groups(prefix, 4 * first, 4)
    return weight, residual, magnitude, rows


def _adder(width: int, sums_of: Any, spans: Any, row_of: Any) -> Kernel:
    """The kernel that fills a table for each of some features, by sums of `width` lanes."""

    @inline
    def tabulate(splitter: Splitter, feature: int, slot: int) -> None:
        histogram, columns, samples = splitter.histogram, splitter.columns, splitter.samples
        buckets, prefix = spans(histogram)
        buckets, n_bins, count = (
            buckets[width * slot * SLOT_BINS :],
            _known_bins(columns, feature),
            0,
        )
        turn_to_table(histogram, slot)
        running = zero = load(prefix, 0, width)
        missing, is_categorical = (
            load(buckets, width * n_bins, width),
            columns.is_categorical[feature],
        )
        store(buckets, width * n_bins, zero)
        by_sample, bins = (
            has_many_categories(columns, feature) & (samples.count < n_bins),
            histogram.bin,
        )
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
        rows, weights, responses = samples.row, samples.weight, samples.response
        origin, offset = splitter.totals.origin, splitter.totals.offset
        bins, bin_bytes = columns.bins, columns.bin_bytes
        by_rank = has_many_categories(columns, features[0])
        for sample in range(samples.count):
            response = responses[sample] if width == 1 else responses[sample] - origin - offset
            added = sums_of(weights[sample], response)
            if by_rank:
                at = width * samples.rank[sample]
                store(buckets, at, load(buckets, at, width) + added)
                continue
            prefetch(bins, rows[sample + AHEAD] * bin_bytes)
            row = bins[rows[sample] * bin_bytes :]
            for slot in range(LANES):
                if slot < len(features):
                    at = width * (slot * SLOT_BINS + row[features[slot]])
                    store(buckets, at, load(buckets, at, width) + added)
        for slot in range(len(features)):
            tabulate(splitter, features[slot], slot)

    return add_up


add_up_counts = _adder(1, _count_of, _count_spans, _count_row)
add_up_moments = _adder(4, _moments_of, _moment_spans, _moment_row)


@kernel
def add_up_classes(splitter: Splitter, features: I32s) -> None:
    """For one feature. `component_prefix` gets the classes' weights, in rows like the table's."""
    samples, columns, histogram = splitter.samples, splitter.columns, splitter.histogram
    width, n_outputs = padded(splitter.totals.n_components), splitter.targets.n_outputs
    buckets, prefix, counts = (
        histogram.component_buckets,
        histogram.component_prefix,
        histogram.count_buckets,
    )
    bins, bin_bytes, rows = columns.bins[features[0] :], columns.bin_bytes, samples.row
    weights, components = samples.weight, samples.component
    for sample in range(samples.count):
        prefetch(bins, rows[sample + AHEAD] * bin_bytes)
        at = bins[rows[sample] * bin_bytes]
        counts[at] += 1
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            buckets[at * width + components[place]] += weights[sample]
    turn_to_table(histogram, 0)
    n_bins, count = _known_bins(columns, features[0]), 0
    weight, n_rows = column(histogram, WEIGHT), column(histogram, ROWS)
    weight[0] = n_rows[0] = 0.0
    for component in range(0, width, 8):
        store(prefix, component, splat(0.0, 8))
    for at in range(n_bins + 1):
        if counts[at] or at == n_bins:
            before, whole = (
                count * (at < n_bins and not columns.is_categorical[features[0]]),
                splat(0.0, 8),
            )
            for component in range(0, width, 8):
                sums = load(prefix, before * width + component, 8) + load(
                    buckets, at * width + component, 8
                )
                store(prefix, (count + 1) * width + component, sums)
                store(buckets, at * width + component, splat(0.0, 8))
                whole += sums
            weight[count + 1], n_rows[count + 1] = (
                total(whole) / n_outputs,
                n_rows[before] + counts[at],
            )
            histogram.bin[count], counts[at], count = at, 0, count + 1
    histogram.bucket_counts[0] = count - 1
