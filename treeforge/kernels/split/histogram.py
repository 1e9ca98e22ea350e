"""Search a large node through a histogram of its ranks' high bits, and still exactly.

Cuts at the buckets' edges are scored from running sums. Inside a bucket the left sum of residuals
can stray from the mean of its two ends by at most half the bucket's summed magnitudes, which bounds
the gain there. Only the samples of buckets whose bound beats the best gain are sorted and swept.

With `one_category` each bucket holds one rank, and is tried alone against the rest. If such buckets
outnumber the samples, only those of the samples are looked at.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import count_bits, lowest_bit, pick
from treeforge._jit.simd import (
    absolute,
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    smallest,
    splat,
    square_root,
    store,
    store_compressed,
    total,
    where,
)
from treeforge.kernels.split.buckets import (
    ALONE,
    BY_SAMPLE,
    RUNNING,
    add_up,
    load_left,
    prefix_rows,
)
from treeforge.kernels.split.data import WEIGHT
from treeforge.kernels.split.left import LEAST_SHARE, offer_left, padded
from treeforge.kernels.split.scratch import SAMPLE_BITS
from treeforge.kernels.split.state import NO_GAIN, Splitter
from treeforge.kernels.split.sweep import sweep
from treeforge.kernels.trees import SUBSET, THRESHOLD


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
        start = histogram.prefix[4 * row_before + WEIGHT]
        end = histogram.prefix[4 * bucket + 4 + WEIGHT]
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
        histogram.edge_scores[bucket] = total(at_edge)
        histogram.inner_scores[bucket] = total(inside)


@inline
def _score(splitter: Splitter, shift: int, n_buckets: int, mode: int) -> tuple[float, float]:
    """Bound the gain at each bucket's upper edge and inside it; return the two highest bounds."""
    totals, histogram = splitter.totals, splitter.histogram
    whole, scale, has_components = totals.weight, totals.scale, totals.n_components > 0
    min_rows, min_weight = splitter.options.min_rows, splitter.options.min_weight
    max_rows, per_residual = totals.rows - min_rows, 1 / totals.max_residual
    edge_scores, inner_scores = histogram.edge_scores, histogram.inner_scores
    top_edge = top_inner = splat(NO_GAIN, 8)
    for first in range(0, n_buckets, 8):
        left, residual, magnitude, rows = prefix_rows(splitter, first + 1)
        start, start_residual, start_magnitude, start_rows = prefix_rows(splitter, first)
        right = maximum(whole - left, whole * LEAST_SHARE)
        squares = load(edge_scores, first, 8) if has_components else residual * residual
        allowed = (rows >= min_rows) & (rows <= max_rows) & (minimum(left, right) >= min_weight)
        if mode == RUNNING:
            allowed &= rows > start_rows
        edge = where(allowed, squares * (scale * whole) / (left * right), NO_GAIN)
        store(edge_scores, first, edge)
        top_edge = maximum(edge, top_edge)
        if shift:
            if has_components:
                reach = square_root(load(inner_scores, first, 8))
            else:
                reach = 0.5 * (absolute(start_residual + residual) + magnitude - start_magnitude)
            least = reach * per_residual  # the weight that such a sum takes
            left_least, right_least = maximum(start, least), maximum(right, least)
            inner = reach * reach * scale * (left_least + right_least) / (left_least * right_least)
            allowed = (rows > start_rows + 1.0) & (rows > min_rows) & (start_rows < max_rows)
            inner = where(allowed, maximum(inner, 0.0), NO_GAIN)
            store(inner_scores, first, inner)
            top_inner = maximum(inner, top_inner)
    return largest(top_edge), largest(top_inner)


@inline
def _offer_edges(
    splitter: Splitter, low: int, shift: int, n_buckets: int, mode: int, top: float
) -> None:
    """The most promising edges go first, so that they rule out most others."""
    scores, kind = splitter.histogram.edge_scores, pick(mode == RUNNING, THRESHOLD, SUBSET)
    for floor in (top, NO_GAIN):
        for first in range(0, n_buckets, 8):
            edges = load(scores, first, 8)
            waiting = mask_bits((edges > splitter.attempt.to_beat) & (edges >= floor))
            while waiting:
                bucket = first + lowest_bit(waiting)
                waiting &= waiting - 1
                scores[bucket] = NO_GAIN
                load_left(splitter, bucket + 1)
                rank = low + ((bucket + 1) << shift) - 1
                offer_left(
                    splitter, kind, splitter.samples.rank[bucket] if mode == BY_SAMPLE else rank
                )


@inline
def _list_promising(splitter: Splitter, low: int, shift: int, n_buckets: int) -> int:
    """Put the samples of the buckets that could still win into the sorter, and count them."""
    scores, to_beat = splitter.histogram.inner_scores, splitter.attempt.to_beat
    lowest, highest = splat(np.int64(n_buckets), 8), splat(np.int64(0), 8)
    for first in range(0, n_buckets, 8):
        is_promising, bucket = load(scores, first, 8) > to_beat, lane_numbers(np.int64, 8) + first
        lowest = where(is_promising, minimum(bucket, lowest), lowest)
        highest = where(is_promising, bucket, highest)
    # They mostly lie together, so a test of the range leaves few samples to look up.
    first_rank = low + (smallest(lowest) << shift)
    n_ranks = low + (largest(highest) + 1 << shift) - first_rank
    ranks, near, n_near = splitter.samples.rank, splitter.histogram.near_samples, 0
    n_samples, order, count = splitter.samples.count, splitter.sorter.order, 0
    for first in range(0, n_samples, 16):
        sample = lane_numbers(np.uint32, 16) + first
        is_near = (load(ranks, first, 16) - first_rank < n_ranks) & (sample < n_samples)
        store_compressed(near, n_near, sample, is_near)
        n_near += count_bits(mask_bits(is_near))
    for index in range(n_near):
        rank = ranks[near[index]]
        order[count] = rank << SAMPLE_BITS | near[index]
        count += scores[(rank - low) >> shift] > to_beat
    return count


@inline
def _search_inside(splitter: Splitter, low: int, high: int, shift: int, n_buckets: int) -> None:
    order, count = splitter.sorter.order, _list_promising(splitter, low, shift, n_buckets)
    splitter.cut_methods.sort(splitter.sorter, count, low, high)
    start = 0
    while start < count:
        bucket = ((order[start] >> SAMPLE_BITS) - low) >> shift
        stop, limit = start + 1, (low + ((bucket + 1) << shift)) << SAMPLE_BITS
        while stop < count and order[stop] < limit:
            stop += 1
        if splitter.histogram.inner_scores[bucket] > splitter.attempt.to_beat:
            load_left(splitter, bucket)
            sweep(splitter, start, stop)
        start = stop


@kernel
def search_histogram(
    splitter: Splitter, low: int, high: int, shift: int, one_category: bool
) -> None:
    """A bucket holds `2 ** shift` ranks."""
    n_buckets, mode = ((high - low) >> shift) + 1, pick(one_category, ALONE, RUNNING)
    if one_category and splitter.totals.n_components == 0 and splitter.samples.count < n_buckets:
        n_buckets, mode = splitter.samples.count, BY_SAMPLE
    add_up(splitter, low, shift, n_buckets, mode)
    if splitter.totals.n_components:
        splitter.cut_methods.fill_component_buckets(splitter, low, shift, n_buckets, one_category)
    top_edge, top_inner = _score(splitter, shift, n_buckets, mode)
    if top_edge > splitter.attempt.to_beat:
        _offer_edges(splitter, low, shift, n_buckets, mode, top_edge)
    if top_inner > splitter.attempt.to_beat:
        _search_inside(splitter, low, high, shift, n_buckets)
