"""Search a large node through a histogram of its keys' high bits, and still exactly.

Cuts at the buckets' edges are scored from running sums. Inside a bucket the left sum of residuals
can stray from the mean of its two ends by at most half the bucket's summed magnitudes, which bounds
the gain there. Only the items of buckets whose bound beats the best gain are sorted and swept.

With `one_level` each bucket holds one key, and is tried alone against the rest. If such buckets
outnumber the items, only those of the items are looked at.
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
from treeforge.kernels.search.state import ITEM_BITS, NO_GAIN, WEIGHT, Search
from treeforge.kernels.search.sweep import sweep
from treeforge.kernels.search.tally import LEAST_SHARE, load_tally, offer_tally, padded
from treeforge.kernels.trees import SUBSET, THRESHOLD

# Adding to the bucket just added to waits for the store, so few buckets are kept in copies.
COPIES = 4
MAX_COPIED_BUCKETS = 256
_ITEMS_PER_COPIED_BUCKET = 4


@inline
def _fill(search: Search, low: int, shift: int, n_buckets: int) -> None:
    keys, moments, count = search.items.key, search.items.moments, search.items.count
    buckets, done, size = search.buckets, 0, 4 * n_buckets
    if n_buckets <= MAX_COPIED_BUCKETS and count >= _ITEMS_PER_COPIED_BUCKET * n_buckets:
        done = count & -COPIES
        for first in range(0, done, COPIES):
            for copy in range(COPIES):
                at = copy * size + 4 * ((keys[first + copy] - low) >> shift)
                store(buckets, at, load(buckets, at, 4) + load(moments, 4 * (first + copy), 4))
        for at in range(0, size, 4):
            sums = load(buckets, at, 4)
            for copy in range(1, COPIES):
                sums += load(buckets, copy * size + at, 4)
                store(buckets, copy * size + at, splat(0.0, 4))
            store(buckets, at, sums)
    for item in range(done, count):
        at = 4 * ((keys[item] - low) >> shift)
        store(buckets, at, load(buckets, at, 4) + load(moments, 4 * item, 4))


@inline
def _drain(search: Search, n_buckets: int, one_level: bool) -> None:
    """Make row b + 1 of `prefix` the moments on the left of bucket b's upper edge."""
    buckets, prefix, running = search.buckets, search.prefix, splat(0.0, 4)
    for at in range(0, 4 * padded(n_buckets), 4):
        sums = running + load(buckets, at, 4)
        store(prefix, at + 4, sums)
        store(buckets, at, splat(0.0, 4))
        if not one_level:
            running = sums


@inline
def _drain_by_item(search: Search, low: int) -> None:
    """Make row i + 1 of `prefix` the moments of item i's level; none if an earlier item had it."""
    buckets, prefix = search.buckets, search.prefix
    keys, count = search.items.key, search.items.count
    for spare in range(8):
        store(prefix, 4 * (count + spare) + 4, splat(0.0, 4))
    for item in range(count):
        store(prefix, 4 * item + 4, load(buckets, 4 * (keys[item] - low), 4))
        store(buckets, 4 * (keys[item] - low), splat(0.0, 4))


@kernel
def fill_channel_buckets(
    search: Search, low: int, shift: int, n_buckets: int, one_level: bool
) -> None:
    """Fill `channel_prefix` like `prefix`, and the scores with squared deviations. For classes."""
    items, summary, n_outputs = search.items, search.summary, search.targets.n_outputs
    width, buckets = padded(summary.n_channels), search.channel_buckets
    prefix = search.channel_prefix
    keys, channels, amounts = items.key, items.channel, items.amount
    for output in range(n_outputs):
        for item in range(items.count):
            place = item * n_outputs + output
            buckets[((keys[item] - low) >> shift) * width + channels[place]] += amounts[place]
    for channel in range(0, width, 8):
        store(prefix, channel, splat(0.0, 8))
    means, factors = summary.channel_mean, summary.channel_factor
    for bucket in range(n_buckets):
        row_before = pick(one_level, 0, bucket)
        start, end = search.prefix[4 * row_before + WEIGHT], search.prefix[4 * bucket + 4 + WEIGHT]
        at_edge = inside = splat(0.0, 8)
        for channel in range(0, width, 8):
            mean, added = load(means, channel, 8), load(buckets, bucket * width + channel, 8)
            before = load(prefix, row_before * width + channel, 8)
            store(prefix, (bucket + 1) * width + channel, before + added)
            store(buckets, bucket * width + channel, splat(0.0, 8))
            deviation = before + added - mean * end
            magnitude = added + mean * (end - start - 2.0 * added)
            reach = 0.5 * (absolute(before - mean * start + deviation) + magnitude)
            at_edge += load(factors, channel, 8) * deviation * deviation
            inside += load(factors, channel, 8) * reach * reach
        search.edge_scores[bucket], search.inner_scores[bucket] = total(at_edge), total(inside)


@inline
def _score(search: Search, shift: int, n_buckets: int, one_level: bool) -> tuple[float, float]:
    """Bound the gain at each bucket's upper edge and inside it; return the two highest bounds."""
    summary, prefix = search.summary, search.prefix
    whole, scale, has_channels = summary.weight, summary.scale, summary.n_channels > 0
    top_edge = top_inner = splat(NO_GAIN, 8)
    for first in range(0, n_buckets, 8):
        left, residual, magnitude, rows = load_groups(prefix, 4 * first + 4, 4)
        right = maximum(whole - left, whole * LEAST_SHARE)
        squares = load(search.edge_scores, first, 8) if has_channels else residual * residual
        allowed = (rows >= search.min_rows) & (summary.rows - rows >= search.min_rows)
        allowed &= (left >= search.min_weight) & (right >= search.min_weight)
        start, start_residual, start_magnitude, start_rows = load_groups(prefix, 4 * first, 4)
        if not one_level:
            allowed &= rows > start_rows
        edge = where(allowed, squares * (scale * whole) / (left * right), NO_GAIN)
        store(search.edge_scores, first, edge)
        top_edge = maximum(edge, top_edge)
        if shift:
            if has_channels:
                reach = square_root(load(search.inner_scores, first, 8))
            else:
                reach = 0.5 * (absolute(start_residual + residual) + magnitude - start_magnitude)
            least = reach * (1 / summary.max_residual)  # the weight that such a sum takes
            left_least, right_least = maximum(start, least), maximum(right, least)
            inner = reach * reach * scale * (left_least + right_least) / (left_least * right_least)
            allowed = (rows > start_rows + 1.0) & (rows > search.min_rows)
            allowed &= summary.rows - start_rows > search.min_rows
            inner = where(allowed, maximum(inner, 0.0), NO_GAIN)
            store(search.inner_scores, first, inner)
            top_inner = maximum(inner, top_inner)
    return largest(top_edge), largest(top_inner)


@inline
def _load_prefix(search: Search, row: int) -> None:
    channels = search.channel_prefix[row * padded(search.summary.n_channels) :]
    load_tally(search, search.prefix[4 * row :], channels)


@inline
def _offer_edges(
    search: Search, low: int, shift: int, n_buckets: int, kind: int, top: float, by_item: bool
) -> None:
    """The most promising edges go first, so that they rule out most others."""
    scores = search.edge_scores
    for floor in (top, NO_GAIN):
        for first in range(0, n_buckets, 8):
            edges = load(scores, first, 8)
            waiting = mask_bits((edges > search.bar) & (edges >= floor))
            while waiting:
                bucket = first + lowest_bit(waiting)
                waiting &= waiting - 1
                scores[bucket] = NO_GAIN
                _load_prefix(search, bucket + 1)
                key = search.items.key[bucket] if by_item else low + ((bucket + 1) << shift) - 1
                offer_tally(search, kind, key)


@inline
def _search_inside(search: Search, low: int, high: int, shift: int, n_buckets: int) -> None:
    scores, is_open = search.inner_scores, search.is_open
    order, keys = search.order, search.items.key
    for first in range(0, n_buckets, 8):
        is_promising = load(scores, first, 8) > search.bar
        store(is_open, first, where(is_promising, splat(np.uint8(1), 8), 0))
    count = 0
    for item in range(search.items.count):
        order[count] = keys[item] << ITEM_BITS | item
        count += is_open[(keys[item] - low) >> shift]
    search.sort(search, count, low, high)
    start = 0
    while start < count:
        bucket = ((order[start] >> ITEM_BITS) - low) >> shift
        stop, limit = start + 1, (low + ((bucket + 1) << shift)) << ITEM_BITS
        while stop < count and order[stop] < limit:
            stop += 1
        if scores[bucket] > search.bar:
            _load_prefix(search, bucket)
            sweep(search, start, stop)
        start = stop


@kernel
def search_buckets(search: Search, low: int, high: int, shift: int, one_level: bool) -> None:
    """A bucket holds `2 ** shift` keys."""
    n_buckets = ((high - low) >> shift) + 1
    _fill(search, low, shift, n_buckets)
    by_item = one_level and search.summary.n_channels == 0 and search.items.count < n_buckets
    if by_item:
        n_buckets = search.items.count
        _drain_by_item(search, low)
    else:
        _drain(search, n_buckets, one_level)
    if search.summary.n_channels:
        search.fill_channel_buckets(search, low, shift, n_buckets, one_level)
    top_edge, top_inner = _score(search, shift, n_buckets, one_level)
    if top_edge > search.bar:
        kind = pick(one_level, SUBSET, THRESHOLD)
        _offer_edges(search, low, shift, n_buckets, kind, top_edge, by_item)
    if top_inner > search.bar:
        _search_inside(search, low, high, shift, n_buckets)
