"""Search a large node through a histogram of its ranks' high bits, and still exactly.

Cuts at the buckets' edges are scored from running sums. Inside a bucket the left sum of residuals
can stray from the mean of its two ends by at most half the bucket's summed magnitudes, which bounds
the gain there. Only the samples of buckets whose bound beats the best gain are sorted and swept.

With `one_category` each bucket holds one rank, and is tried alone against the rest. If such buckets
outnumber the samples, only those of the samples are looked at.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, pick
from treeforge._jit.simd import (
    absolute,
    largest,
    load,
    load_groups,
    mask_bits,
    maximum,
    splat,
    square_root,
    store,
    total,
    where,
)
from treeforge.kernels.split.data import WEIGHT
from treeforge.kernels.split.left import LEAST_SHARE, load_left, offer_left, padded
from treeforge.kernels.split.scratch import SAMPLE_BITS
from treeforge.kernels.split.state import NO_GAIN, Splitter
from treeforge.kernels.split.sweep import sweep
from treeforge.kernels.trees import SUBSET, THRESHOLD

# Adding to the bucket just added to waits for the store, so few buckets are kept in copies.
COPIES = 4
MAX_COPIED_BUCKETS = 256
_SAMPLES_PER_COPIED_BUCKET = 4


@inline
def _fill(splitter: Splitter, low: int, shift: int, n_buckets: int) -> None:
    ranks, moments, count = splitter.samples.rank, splitter.samples.moments, splitter.samples.count
    buckets, done, size = splitter.histogram.buckets, 0, 4 * n_buckets
    if n_buckets <= MAX_COPIED_BUCKETS and count >= _SAMPLES_PER_COPIED_BUCKET * n_buckets:
        done = count & -COPIES
        for first in range(0, done, COPIES):
            for copy in range(COPIES):
                at = copy * size + 4 * ((ranks[first + copy] - low) >> shift)
                store(buckets, at, load(buckets, at, 4) + load(moments, 4 * (first + copy), 4))
        for at in range(0, size, 4):
            sums = load(buckets, at, 4)
            for copy in range(1, COPIES):
                sums += load(buckets, copy * size + at, 4)
                store(buckets, copy * size + at, splat(0.0, 4))
            store(buckets, at, sums)
    for sample in range(done, count):
        at = 4 * ((ranks[sample] - low) >> shift)
        store(buckets, at, load(buckets, at, 4) + load(moments, 4 * sample, 4))


@inline
def _drain(splitter: Splitter, n_buckets: int, one_category: bool) -> None:
    """Make row b + 1 of `prefix` the moments on the left of bucket b's upper edge."""
    buckets, prefix, running = splitter.histogram.buckets, splitter.histogram.prefix, splat(0.0, 4)
    for at in range(0, 4 * padded(n_buckets), 4):
        sums = running + load(buckets, at, 4)
        store(prefix, at + 4, sums)
        store(buckets, at, splat(0.0, 4))
        if not one_category:
            running = sums


@inline
def _drain_by_sample(splitter: Splitter, low: int) -> None:
    """Make row i + 1 of `prefix` the moments of sample i's category, unless already listed."""
    buckets, prefix = splitter.histogram.buckets, splitter.histogram.prefix
    ranks, count = splitter.samples.rank, splitter.samples.count
    for spare in range(8):
        store(prefix, 4 * (count + spare) + 4, splat(0.0, 4))
    for sample in range(count):
        store(prefix, 4 * sample + 4, load(buckets, 4 * (ranks[sample] - low), 4))
        store(buckets, 4 * (ranks[sample] - low), splat(0.0, 4))


@kernel
def fill_component_buckets(
    splitter: Splitter, low: int, shift: int, n_buckets: int, one_category: bool
) -> None:
    """Fill `component_prefix` like `prefix`, and the scores with squared deviations."""
    histogram = splitter.histogram
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    width, buckets = padded(totals.n_components), histogram.component_buckets
    prefix = histogram.component_prefix
    ranks, components, amounts = samples.rank, samples.component, samples.amount
    for output in range(n_outputs):
        for sample in range(samples.count):
            place = sample * n_outputs + output
            buckets[((ranks[sample] - low) >> shift) * width + components[place]] += amounts[place]
    for component in range(0, width, 8):
        store(prefix, component, splat(0.0, 8))
    means, factors = totals.component_mean, totals.component_factor
    for bucket in range(n_buckets):
        row_before = pick(one_category, 0, bucket)
        start, end = (
            histogram.prefix[4 * row_before + WEIGHT],
            histogram.prefix[4 * bucket + 4 + WEIGHT],
        )
        at_edge = inside = splat(0.0, 8)
        for component in range(0, width, 8):
            mean, added = load(means, component, 8), load(buckets, bucket * width + component, 8)
            before = load(prefix, row_before * width + component, 8)
            store(prefix, (bucket + 1) * width + component, before + added)
            store(buckets, bucket * width + component, splat(0.0, 8))
            deviation = before + added - mean * end
            magnitude = added + mean * (end - start - 2.0 * added)
            reach = 0.5 * (absolute(before - mean * start + deviation) + magnitude)
            at_edge += load(factors, component, 8) * deviation * deviation
            inside += load(factors, component, 8) * reach * reach
        histogram.edge_scores[bucket], histogram.inner_scores[bucket] = (
            total(at_edge),
            total(inside),
        )


@inline
def _score(
    splitter: Splitter, shift: int, n_buckets: int, one_category: bool
) -> tuple[float, float]:
    """Bound the gain at each bucket's upper edge and inside it; return the two highest bounds."""
    options = splitter.options
    histogram = splitter.histogram
    totals, prefix = splitter.totals, histogram.prefix
    whole, scale, has_components = totals.weight, totals.scale, totals.n_components > 0
    top_edge = top_inner = splat(NO_GAIN, 8)
    for first in range(0, n_buckets, 8):
        left, residual, magnitude, rows = load_groups(prefix, 4 * first + 4, 4)
        right = maximum(whole - left, whole * LEAST_SHARE)
        squares = load(histogram.edge_scores, first, 8) if has_components else residual * residual
        allowed = (rows >= options.min_rows) & (totals.rows - rows >= options.min_rows)
        allowed &= (left >= options.min_weight) & (right >= options.min_weight)
        start, start_residual, start_magnitude, start_rows = load_groups(prefix, 4 * first, 4)
        if not one_category:
            allowed &= rows > start_rows
        edge = where(allowed, squares * (scale * whole) / (left * right), NO_GAIN)
        store(histogram.edge_scores, first, edge)
        top_edge = maximum(edge, top_edge)
        if shift:
            if has_components:
                reach = square_root(load(histogram.inner_scores, first, 8))
            else:
                reach = 0.5 * (absolute(start_residual + residual) + magnitude - start_magnitude)
            least = reach * (1 / totals.max_residual)  # the weight that such a sum takes
            left_least, right_least = maximum(start, least), maximum(right, least)
            inner = reach * reach * scale * (left_least + right_least) / (left_least * right_least)
            allowed = (rows > start_rows + 1.0) & (rows > options.min_rows)
            allowed &= totals.rows - start_rows > options.min_rows
            inner = where(allowed, maximum(inner, 0.0), NO_GAIN)
            store(histogram.inner_scores, first, inner)
            top_inner = maximum(inner, top_inner)
    return largest(top_edge), largest(top_inner)


@inline
def _load_prefix(splitter: Splitter, row: int) -> None:
    components = splitter.histogram.component_prefix[row * padded(splitter.totals.n_components) :]
    load_left(splitter, splitter.histogram.prefix[4 * row :], components)


@inline
def _offer_edges(
    splitter: Splitter, low: int, shift: int, n_buckets: int, kind: int, top: float, by_sample: bool
) -> None:
    """The most promising edges go first, so that they rule out most others."""
    scores = splitter.histogram.edge_scores
    for floor in (top, NO_GAIN):
        for first in range(0, n_buckets, 8):
            edges = load(scores, first, 8)
            waiting = mask_bits((edges > splitter.attempt.to_beat) & (edges >= floor))
            while waiting:
                bucket = first + lowest_bit(waiting)
                waiting &= waiting - 1
                scores[bucket] = NO_GAIN
                _load_prefix(splitter, bucket + 1)
                rank = (
                    splitter.samples.rank[bucket]
                    if by_sample
                    else low + ((bucket + 1) << shift) - 1
                )
                offer_left(splitter, kind, rank)


@inline
def _search_inside(splitter: Splitter, low: int, high: int, shift: int, n_buckets: int) -> None:
    scores, is_open = splitter.histogram.inner_scores, splitter.histogram.is_open
    order, ranks = splitter.sorter.order, splitter.samples.rank
    for first in range(0, n_buckets, 8):
        is_promising = load(scores, first, 8) > splitter.attempt.to_beat
        store(is_open, first, where(is_promising, splat(np.uint8(1), 8), 0))
    count = 0
    for sample in range(splitter.samples.count):
        order[count] = ranks[sample] << SAMPLE_BITS | sample
        count += is_open[(ranks[sample] - low) >> shift]
    splitter.cut_methods.sort(splitter.sorter, count, low, high)
    start = 0
    while start < count:
        bucket = ((order[start] >> SAMPLE_BITS) - low) >> shift
        stop, limit = start + 1, (low + ((bucket + 1) << shift)) << SAMPLE_BITS
        while stop < count and order[stop] < limit:
            stop += 1
        if scores[bucket] > splitter.attempt.to_beat:
            _load_prefix(splitter, bucket)
            sweep(splitter, start, stop)
        start = stop


@kernel
def search_histogram(
    splitter: Splitter, low: int, high: int, shift: int, one_category: bool
) -> None:
    """A bucket holds `2 ** shift` ranks."""
    n_buckets = ((high - low) >> shift) + 1
    _fill(splitter, low, shift, n_buckets)
    by_sample = (
        one_category and splitter.totals.n_components == 0 and splitter.samples.count < n_buckets
    )
    if by_sample:
        n_buckets = splitter.samples.count
        _drain_by_sample(splitter, low)
    else:
        _drain(splitter, n_buckets, one_category)
    if splitter.totals.n_components:
        splitter.cut_methods.fill_component_buckets(splitter, low, shift, n_buckets, one_category)
    top_edge, top_inner = _score(splitter, shift, n_buckets, one_category)
    if top_edge > splitter.attempt.to_beat:
        kind = pick(one_category, SUBSET, THRESHOLD)
        _offer_edges(splitter, low, shift, n_buckets, kind, top_edge, by_sample)
    if top_inner > splitter.attempt.to_beat:
        _search_inside(splitter, low, high, shift, n_buckets)
