"""Search a small node without sorting: for 16 candidates at once, add up the items on their left.

Only for Gini impurity and squared error, whose gain is the scaled spread. With `one_level`, the
left side is the items of equal key instead.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, pick
from treeforge._jit.simd import (
    lane,
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    smallest,
    splat,
    store,
    vector_type,
    where,
)
from treeforge.kernels.search.state import NO_GAIN, RESIDUAL, ROWS, WEIGHT, Search, offer
from treeforge.kernels.search.tally import LEAST_SHARE
from treeforge.kernels.trees import SUBSET, THRESHOLD

LANES = 16
Sums = Annotated[Any, vector_type(np.float64, LANES)]
Keys = Annotated[Any, vector_type(np.uint32, LANES)]
Mask = Annotated[Any, vector_type(np.bool, LANES)]


@inline
def _goes_left(key: int, cuts: Keys, one_level: bool) -> Mask:
    return cuts - key <= pick(one_level, 0, 1 << 31)  # unsigned: a higher key wraps round


@inline
def _offer_best(
    search: Search, first: int, high: int, one_level: bool, weight: Sums, squares: Sums
) -> None:
    items, whole = search.items, search.summary.weight
    cuts, right = load(items.key, first, LANES), maximum(whole - weight, whole * LEAST_SHARE)
    allowed = (lane_numbers(np.uint32, LANES) < items.count - first) & (cuts < high + one_level)
    if search.missing_branch == 0:
        allowed &= cuts > search.gap_key  # "only gaps go left" has no threshold
    if search.min_rows > 1 or search.min_weight > 0:
        rows = splat(0.0, LANES)
        for item in range(items.count):
            is_left = _goes_left(items.key[item], cuts, one_level)
            rows = where(is_left, rows + items.moments[4 * item + ROWS], rows)
        allowed &= (rows >= search.min_rows) & (search.summary.rows - rows >= search.min_rows)
        allowed &= (weight >= search.min_weight) & (right >= search.min_weight)
    spread, product = squares * (search.summary.scale * whole), weight * right
    if mask_bits(allowed & (spread > product * search.bar)):
        gains = where(allowed, spread / product, NO_GAIN)
        is_best = gains >= largest(gains) - search.tolerance
        key = smallest(where(is_best, cuts, 1 << 31))
        winner = lowest_bit(mask_bits(is_best & (cuts == key)))
        kind = pick(one_level, SUBSET, THRESHOLD)
        offer(search, lane(gains, winner), kind, key, lane(weight, winner))


@kernel
def search_pairs(search: Search, low: int, high: int, one_level: bool) -> None:
    """For a summary without channels."""
    keys, moments, count = search.items.key, search.items.moments, search.items.count
    for first in range(0, count, LANES):
        cuts, weight, residual = load(keys, first, LANES), splat(0.0, LANES), splat(0.0, LANES)
        for item in range(count):
            is_left = _goes_left(keys[item], cuts, one_level)
            weight = where(is_left, weight + moments[4 * item + WEIGHT], weight)
            residual = where(is_left, residual + moments[4 * item + RESIDUAL], residual)
        _offer_best(search, first, high, one_level, weight, residual * residual)


@kernel
def search_channel_pairs(search: Search, low: int, high: int, one_level: bool) -> None:
    """For a summary with channels."""
    items, summary, n_outputs = search.items, search.summary, search.targets.n_outputs
    keys, moments, channels, amounts = items.key, items.moments, items.channel, items.amount
    sums = search.channel_buckets
    for first in range(0, items.count, LANES):
        cuts, weight, squares = load(keys, first, LANES), splat(0.0, LANES), splat(0.0, LANES)
        for item in range(items.count):
            is_left = _goes_left(keys[item], cuts, one_level)
            weight = where(is_left, weight + moments[4 * item + WEIGHT], weight)
            for place in range(item * n_outputs, (item + 1) * n_outputs):
                before = load(sums, channels[place] * LANES, LANES)
                store(
                    sums, channels[place] * LANES, where(is_left, before + amounts[place], before)
                )
        for channel in range(summary.n_channels):
            deviation = load(sums, channel * LANES, LANES) - weight * summary.channel_mean[channel]
            store(sums, channel * LANES, splat(0.0, LANES))
            squares += deviation * deviation
        _offer_best(search, first, high, one_level, weight, squares)
