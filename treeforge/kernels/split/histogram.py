"""Search a large node through its features' bins, and still exactly.

Cuts at the buckets' edges are scored from running sums. Inside a bucket the left sum of residuals
can stray from the mean of its two ends by at most half the bucket's summed magnitudes, which bounds
the gain there. Only the samples of buckets whose bound beats the best gain are sorted and swept.
"""

import functools
import math
from typing import Any

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.memory import U8s, U32s
from treeforge._jit.scalars import lowest_bit, on_stack, pick, prefetch, read_four_bytes
from treeforge._jit.simd import (
    absolute,
    convert,
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)
from treeforge.kernels.split.buckets import (
    EDGE_SCORE,
    INNER_SCORE,
    MAGNITUDE,
    MAX_COUNT,
    RESIDUAL,
    ROWS,
    WEIGHT,
    column,
    has_many_categories,
    sample_bins,
    turn_to_table,
)
from treeforge.kernels.split.data import AHEAD, MAX_BINS, SAMPLE_BITS, SAMPLE_MASK, Sums, padded
from treeforge.kernels.split.left import LEAST_SHARE, clear_left, clear_sums, offer_left
from treeforge.kernels.split.state import LANES, NO_GAIN, Splitter, begin_attempt, turn_to_lane
from treeforge.kernels.split.sweep import sort_and_search, sweep
from treeforge.kernels.trees import SUBSET, THRESHOLD
from treeforge.kernels.whole_numbers import Floats


@inline
def _has_inner_cuts(splitter: Splitter) -> bool:
    """Whether a bin of the feature under search may hold several values."""
    columns, feature = splitter.columns, splitter.attempt.feature
    return columns.n_bins[feature] < columns.n_values[feature]


@inline
def _edges(splitter: Splitter) -> U32s:
    return splitter.columns.edges[splitter.attempt.feature * splitter.columns.n_edges :]


@functools.cache
def bucket_scorer(gain_of: Any, is_quadratic: bool) -> Kernel:
    """The kernel that scores edges and bounds insides, by `gain_of(deviation, left, right, mean)`.

    It starts from the left sums, and returns the best edge's score. A gain is convex in the
    deviation and falls with either weight, so a bucket's bound lies at a corner.
    """

    @inline
    def score(splitter: Splitter, deviation: Floats, left: Floats, right: Floats) -> Floats:
        """The gain; or its bound, the spread, where that is quicker and too low to matter."""
        totals = splitter.totals
        if not is_quadratic:
            spread = deviation * deviation * totals.scale * (left + right) / (left * right)
            if mask_bits(spread > splitter.attempt.to_beat) == 0:
                return spread
        return gain_of(deviation, left, right, splat(totals.origin + totals.offset, 8))

    @inline
    def corner(splitter: Splitter, deviation: Floats, left: Floats, right: Floats) -> Floats:
        """Residuals are bounded, so a deviation takes some weight on each side."""
        totals = splitter.totals
        per_rise = 1 / (totals.highest - totals.offset)
        per_fall = 1 / (totals.offset - totals.lowest)
        if is_quadratic:  # one corner then stands for both
            per_rise = per_fall = min(per_rise, per_fall)
        left = maximum(maximum(deviation * per_rise, deviation * -per_fall), left)
        right = maximum(maximum(deviation * per_fall, deviation * -per_rise), right)
        return score(splitter, deviation, left, right)

    @kernel
    def score_buckets(splitter: Splitter) -> float:
        totals, histogram, start_sums = splitter.totals, splitter.histogram, splitter.left
        weights, residuals = column(histogram, WEIGHT), column(histogram, RESIDUAL)
        magnitudes, rows = column(histogram, MAGNITUDE), column(histogram, ROWS)
        least, drift = totals.weight * LEAST_SHARE, splitter.missing.drift
        top_edge = top_bound = splat(NO_GAIN, 8)
        has_inner_cuts = _has_inner_cuts(splitter)
        for at in range(0, histogram.n_buckets, 8):
            is_bucket = lane_numbers(np.float64, 8) < histogram.n_buckets - at
            left = load(weights, at + 1, 8) + start_sums.weight
            right = maximum(totals.weight - left, least)
            deviation = load(residuals, at + 1, 8) + start_sums.residual - left * drift
            is_cut = is_bucket & (load(rows, at + 1, 8) < totals.rows - start_sums.rows)
            edge = where(is_cut, score(splitter, deviation, left, right), NO_GAIN)
            store(column(histogram, EDGE_SCORE), at, edge)
            top_edge = maximum(edge, top_edge)
            if has_inner_cuts:
                start = maximum(load(weights, at, 8) + start_sums.weight, least)
                middle = load(residuals, at, 8) + start_sums.residual - start * drift + deviation
                swing = load(magnitudes, at + 1, 8) - load(magnitudes, at, 8)
                middle, swing = 0.5 * middle, 0.5 * (swing + (left - start) * abs(drift))
                if is_quadratic:
                    bound = corner(splitter, absolute(middle) + swing, start, right)
                else:
                    bound = corner(splitter, maximum(middle + swing, 0.0), start, right)
                    below = corner(splitter, minimum(middle - swing, 0.0), start, right)
                    bound = maximum(below, bound)
                has_several = load(rows, at + 1, 8) > load(rows, at, 8) + 1.0
                bound = where(is_bucket & has_several, maximum(bound, 0.0), NO_GAIN)
                store(column(histogram, INNER_SCORE), at, bound)
                top_bound = maximum(bound, top_bound)
        histogram.top_bound = largest(top_bound)
        return largest(top_edge)

    return score_buckets


@kernel
def score_class_buckets(splitter: Splitter) -> float:
    """As `bucket_scorer`'s kernels, for components. Its scores are spreads, which bound gains."""
    totals, histogram, start_sums = splitter.totals, splitter.histogram, splitter.left
    width, prefix = padded(totals.n_components), histogram.component_prefix
    factors = totals.component_factor
    weight, rows = column(histogram, WEIGHT), column(histogram, ROWS)
    has_inner_cuts = _has_inner_cuts(splitter)
    top_edge, top_bound, top_factor = NO_GAIN, NO_GAIN, splat(1.0, 8)
    for component in range(0, width, 8):
        top_factor = maximum(load(factors, component, 8), top_factor)
    per_residual = 1 / math.sqrt(splitter.targets.n_outputs * (largest(top_factor) + 1))
    for bucket in range(histogram.n_buckets):
        start, left = weight[bucket] + start_sums.weight, weight[bucket + 1] + start_sums.weight
        at_edge = inside = splat(0.0, 8)
        for at in range(0, width, 8):
            mean = load(totals.component_mean, at, 8)
            sums = load(prefix, (bucket + 1) * width + at, 8)
            deviation = sums + load(start_sums.components, at, 8) - mean * left
            at_edge += load(factors, at, 8) * deviation * deviation
            if has_inner_cuts:
                added = sums - load(prefix, bucket * width + at, 8)
                highest = deviation + mean * (left - start - added)
                far = maximum(absolute(highest), absolute(deviation - added + mean * added))
                inside += load(factors, at, 8) * far * far
        right = max(totals.weight - left, totals.weight * LEAST_SHARE)
        edge, bound = total(at_edge) * totals.scale * totals.weight / (left * right), NO_GAIN
        edge = pick(rows[bucket + 1] < totals.rows - start_sums.rows, edge, NO_GAIN)
        if has_inner_cuts and rows[bucket + 1] > rows[bucket] + 1:
            needed = max(math.sqrt(total(inside)) * per_residual, totals.weight * LEAST_SHARE)
            bound = total(inside) * totals.scale * (1 / max(start, needed) + 1 / max(right, needed))
        column(histogram, EDGE_SCORE)[bucket], column(histogram, INNER_SCORE)[bucket] = edge, bound
        top_edge, top_bound = max(top_edge, edge), max(top_bound, bound)
    store(column(histogram, EDGE_SCORE), histogram.n_buckets, splat(NO_GAIN, 8))
    histogram.top_bound = top_bound
    return top_edge


@inline
def _add_row(splitter: Splitter, sums: Sums, row: int) -> None:
    histogram, width = splitter.histogram, padded(splitter.totals.n_components)
    weight = column(histogram, WEIGHT)[row]
    sums.weight, sums.rows = sums.weight + weight, sums.rows + column(histogram, ROWS)[row]
    if width == 0:
        sums.residual += column(histogram, RESIDUAL)[row] - weight * splitter.missing.drift
    for at in range(0, width, 8):
        added = load(histogram.component_prefix, row * width + at, 8)
        store(sums.components, at, load(sums.components, at, 8) + added)


@kernel
def search_buckets(splitter: Splitter) -> None:
    """Offer the edges of the present table. The best goes first, so that it rules out most."""
    histogram, attempt = splitter.histogram, splitter.attempt
    clear_left(splitter)
    if splitter.totals.n_components:
        top = splitter.methods.score_class_buckets(splitter)
    else:
        top = splitter.criterion.score_buckets(splitter)
    scores = column(histogram, EDGE_SCORE)
    is_categorical = splitter.columns.is_categorical[attempt.feature]
    for sweeps in range(2 * (top > attempt.to_beat)):
        for first in range(0, histogram.n_buckets, 8):
            edges = load(scores, first, 8)
            waiting = mask_bits((edges > attempt.to_beat) & (edges >= pick(sweeps, NO_GAIN, top)))
            while waiting:
                bucket, waiting = first + lowest_bit(waiting), waiting & waiting - 1
                scores[bucket], rank = NO_GAIN, histogram.bin[bucket]
                if _has_inner_cuts(splitter):
                    rank = _edges(splitter)[rank + 1] - 1
                clear_left(splitter)
                _add_row(splitter, splitter.left, bucket + 1)
                offer_left(splitter, pick(is_categorical, SUBSET, THRESHOLD), rank)
    if attempt.has_missing and histogram.top_bound > attempt.to_beat:
        splitter.methods.search_inside(splitter)


@inline
def _list_samples(splitter: Splitter, low: int, high: int, is_wanted: U8s) -> int:
    """Put those of the wanted bins from `low` to `high` into the sorter, and count them."""
    columns, feature, n_samples = splitter.columns, splitter.attempt.feature, splitter.samples.count
    bins, order, count = sample_bins(splitter, splitter.histogram.slot), splitter.sorter.order, 0
    ranks, row_bytes = columns.ranks[columns.rank_start[feature] :], columns.row_bytes
    rows, mask = splitter.samples.row, SAMPLE_MASK >> columns.spare_bits[feature]
    for first in range(0, n_samples, 64):
        near = mask_bits(load(bins, first, 64) - low <= high - low)  # lower bins wrap round
        near &= ~(-2 << min(n_samples - first - 1, 63))
        while near:
            order[count], near = first + lowest_bit(near), near & near - 1
            count += is_wanted[bins[order[count]]]
    for index in range(count):
        prefetch(ranks, rows[order[min(index + AHEAD, count - 1)]] * row_bytes)
        rank = read_four_bytes(ranks, rows[order[index]] * row_bytes) & mask
        order[index] |= rank << SAMPLE_BITS
    return count


@inline
def _list_promising(splitter: Splitter) -> int:
    """List the samples of the buckets that could still win."""
    histogram, is_promising = splitter.histogram, on_stack(np.uint8, MAX_BINS)
    edges = _edges(splitter)
    bounds, to_beat = column(histogram, INNER_SCORE), splitter.attempt.to_beat
    low, high = MAX_BINS, -1
    for bucket in range(histogram.n_buckets):
        at = histogram.bin[bucket]
        is_promising[at] = (bounds[bucket] > to_beat) & (edges[at + 1] > edges[at] + 1)
        low, high = min(low, pick(is_promising[at], at, MAX_BINS)), pick(is_promising[at], at, high)
    return _list_samples(splitter, low, high, is_promising) if high >= 0 else 0


@inline
def _keep_ranks(splitter: Splitter) -> None:
    """For the best split, from the present table. Far from the cut, a sample's bin is enough."""
    histogram, ranks, bucket = splitter.histogram, splitter.histogram.kept_ranks, 0
    bins, is_coarse = sample_bins(splitter, histogram.slot), _has_inner_cuts(splitter)
    while is_coarse and _edges(splitter)[histogram.bin[bucket] + 1] <= splitter.best.rank:
        bucket += 1
    low, high = histogram.bin[bucket], histogram.bin[min(bucket + 1, histogram.n_buckets - 1)]
    for first in range(0, splitter.samples.count, 16):
        own = convert(load(bins, first, 16), np.uint32)
        far = where(own > low, splat(np.uint32(1 << 31), 16), 0)
        store(ranks, first, far if is_coarse else own)
    if is_coarse:
        is_near, order = on_stack(np.uint8, MAX_BINS), splitter.sorter.order
        is_near[low] = is_near[high] = 1
        for index in range(_list_samples(splitter, low, high, is_near)):
            ranks[order[index] & SAMPLE_MASK] = order[index] >> SAMPLE_BITS
    histogram.kept_attempt = splitter.best.attempt


@kernel
def search_inside(splitter: Splitter) -> None:
    """Offer the cuts inside those buckets of the present table that could still win."""
    histogram, order, count = splitter.histogram, splitter.sorter.order, _list_promising(splitter)
    splitter.methods.sort(splitter.sorter, count)
    start, bucket, edges = 0, 0, _edges(splitter)
    while start < count:
        while order[start] >> SAMPLE_BITS >= edges[histogram.bin[bucket] + 1]:
            bucket += 1
        stop = start + int(column(histogram, ROWS)[bucket + 1] - column(histogram, ROWS)[bucket])
        if column(histogram, INNER_SCORE)[bucket] > splitter.attempt.to_beat:
            clear_left(splitter)
            _add_row(splitter, splitter.left, bucket)
            sweep(splitter, start, stop)
        start = stop


@inline
def _varies(splitter: Splitter) -> bool:
    """Whether the feature under search does, given its table."""
    histogram, samples = splitter.histogram, splitter.samples
    if histogram.n_buckets != 1 or column(histogram, ROWS)[2] > 0:
        return histogram.n_buckets > 0
    if not _has_inner_cuts(splitter):
        return False
    splitter.methods.gather(splitter.columns, samples, splitter.sorter, splitter.attempt.feature)
    differences = 0
    for sample in range(samples.count):
        differences |= samples.rank[sample] ^ samples.rank[0]
    return differences != 0


@kernel
def search_together(splitter: Splitter, waiting: int) -> int:
    """Search these lanes after one pass over the samples; say which vary.

    All edges go first, since the better the best split, the fewer buckets must be sorted.
    """
    histogram, totals, attempt = splitter.histogram, splitter.totals, splitter.attempt
    best = splitter.best
    lanes, features = on_stack(np.int32, LANES), on_stack(np.int32, LANES)
    bounds = on_stack(np.float64, LANES)
    count = varying = 0
    while waiting:
        lanes[count] = lowest_bit(waiting)
        features[count] = splitter.lanes.feature[lowest_bit(waiting)]
        count, waiting = count + 1, waiting & waiting - 1
    by_rank = has_many_categories(splitter.columns, features[0])
    if by_rank:
        splitter.methods.gather(splitter.columns, splitter.samples, splitter.sorter, features[0])
    if totals.n_components:
        splitter.methods.add_up_classes(splitter, features[:count])
    elif histogram.can_count and totals.weight <= MAX_COUNT:
        splitter.methods.add_up_counts(splitter, features[:count])
    else:
        splitter.methods.add_up_moments(splitter, features[:count])
    for slot in range(count):
        turn_to_table(histogram, slot)
        turn_to_lane(splitter, lanes[slot])
        attempt.search, bounds[slot] = splitter.methods.search_summed, NO_GAIN
        if not _varies(splitter):
            continue
        varying |= 1 << lanes[slot]
        if column(histogram, ROWS)[histogram.n_buckets + 1]:
            clear_sums(splitter.missing.sums, totals.n_components)
            _add_row(splitter, splitter.missing.sums, histogram.n_buckets + 1)
            splitter.methods.search_missing(splitter)
        else:
            begin_attempt(splitter)
            attempt.search(splitter)
            bounds[slot] = histogram.top_bound
    for slot in range(count):
        if bounds[slot] > best.gain - best.tolerance:
            turn_to_table(histogram, slot)
            turn_to_lane(splitter, lanes[slot])
            begin_attempt(splitter)
            if best.gain > NO_GAIN and best.place == attempt.place:  # its edges' attempt goes on
                best.attempt, attempt.to_beat = attempt.number, best.gain - best.tolerance
            splitter.methods.search_inside(splitter)
    if best.gain == NO_GAIN or best.has_missing or by_rank:
        return varying
    for slot in range(count):
        if features[slot] == best.feature:
            turn_to_table(histogram, slot)
            turn_to_lane(splitter, lanes[slot])
            _keep_ranks(splitter)
    return varying


@kernel
def search_binned_lanes(splitter: Splitter) -> int:
    """Offer the best splits of the features in the lanes; say which vary."""
    lanes, columns, n_components = splitter.lanes, splitter.columns, splitter.totals.n_components
    varying = together = 0
    for lane in range(lanes.count):
        feature = lanes.feature[lane]
        is_many = has_many_categories(columns, feature)
        is_listed = columns.is_categorical[feature] and splitter.options.lists_categories
        if is_listed or n_components > pick(is_many, 0, splitter.histogram.max_components):
            varying |= int(sort_and_search(splitter, lane)) << lane
        elif is_many or n_components:
            varying |= splitter.methods.search_together(splitter, 1 << lane)
        else:
            together |= 1 << lane
    return varying | (splitter.methods.search_together(splitter, together) if together else 0)
