"""Search a feature that has gaps in the node. Gaps have the highest key."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import count_bits
from treeforge._jit.simd import (
    lane_numbers,
    largest,
    load,
    load_groups,
    mask_bits,
    maximum,
    splat,
    store,
    store_chosen,
    total,
    where,
)
from treeforge.kernels.search.features import search_keys
from treeforge.kernels.search.state import Search
from treeforge.kernels.search.tally import clear_tally, move_item


@inline
def swap_items(search: Search) -> None:
    """Exchange the node's items and the spare ones."""
    search.items, search.spare_items = search.spare_items, search.items


@inline
def _swap_all(search: Search) -> None:
    swap_items(search)
    search.summary, search.spare_summary = search.spare_summary, search.summary


@inline
def _highest_known(search: Search, gap_key: int) -> int:
    keys, count, high = search.items.key, search.items.count, splat(np.uint32(0), 16)
    for first in range(0, count, 16):
        key = load(keys, first, 16)
        is_known = (key < gap_key) & (lane_numbers(np.uint32, 16) < count - first)
        high = where(is_known, maximum(key, high), high)
    return largest(high)


@kernel
def search_known_rows(search: Search, low: int, gap_key: int) -> None:
    """Search the rows that have a value. Gain is a total, so it is scaled by their share."""
    items, known, high = search.items, search.spare_items, _highest_known(search, gap_key)
    if low < high:
        count = 0
        for first in range(0, items.count, 8):
            key = load(items.key, first, 8)
            is_known = (key < gap_key) & (lane_numbers(np.uint32, 8) < items.count - first)
            store_chosen(known.key, count, key, is_known)
            store_chosen(known.row, count, load(items.row, first, 8), is_known)
            store_chosen(known.weight, count, load(items.weight, first, 8), is_known)
            count += count_bits(mask_bits(is_known))
        known.count = count
        _swap_all(search)
        search.summarise(search)
        if not search.summary.is_pure:
            search_keys(search, low, high)
        _swap_all(search)


@inline
def _rekey_gaps(search: Search, gap_key: int, new_key: int) -> None:
    keys = search.items.key
    for first in range(0, search.items.count, 16):
        store(keys, first, where(load(keys, first, 16) == gap_key, new_key, load(keys, first, 16)))
    search.gap_key = new_key


@kernel
def search_both_directions(search: Search, low: int, gap_key: int) -> None:
    """Try the gaps after the last value, which includes "is missing", and before the first."""
    high = _highest_known(search, gap_key)
    _rekey_gaps(search, gap_key, high + 1)
    search.missing_branch = 1
    search_keys(search, low, high + 1)
    if low < high:
        search.gather(search, search.feature)  # some strategies overwrite the keys
        _rekey_gaps(search, gap_key, low - 1)
        search.missing_branch = 0
        search_keys(search, low - 1, high)


@inline
def _score_of_one_target(search: Search, gap_key: int) -> tuple[float, float, float]:
    keys, moments, count = search.items.key, search.items.moments, search.items.count
    weights = residuals = squares = splat(0.0, 8)
    for first in range(0, count, 8):
        is_item = lane_numbers(np.uint32, 8) < count - first
        is_gap = is_item & (load(keys, first, 8) == gap_key)
        weight, residual, _, _ = load_groups(moments, 4 * first, 4)
        weights += where(is_gap, weight, 0.0)
        residuals += where(is_gap, residual, 0.0)
        squares += where(is_item, residual * residual, 0.0)
    return total(weights), total(residuals) * total(residuals), total(squares)


@inline
def _score_of_channels(search: Search, gap_key: int) -> tuple[float, float, float]:
    items, means, n_outputs = search.items, search.summary.channel_mean, search.targets.n_outputs
    clear_tally(search)
    variance = squared_weights = 0.0
    for item in range(items.count):
        if items.key[item] == gap_key:
            move_item(search, item, 1.0)
        weight = items.weight[item]
        squared_weights += weight * weight
        for place in range(item * n_outputs, (item + 1) * n_outputs):
            amount = items.amount[place]
            variance += amount * (amount - 2 * weight * means[items.channel[place]])
    squares = 0.0
    for channel in range(search.summary.n_channels):
        deviation = search.left_channels[channel] - means[channel] * search.left_weight
        squares += deviation * deviation
        variance += squared_weights * means[channel] * means[channel]
    return search.left_weight, squares, variance


@kernel
def search_as_needed(search: Search, low: int, gap_key: int) -> None:
    """Learn a direction for gaps whose targets differ from the others' by more than chance."""
    if search.summary.n_channels:
        weight, squares, variance = _score_of_channels(search, gap_key)
    else:
        weight, squares, variance = _score_of_one_target(search, gap_key)
    share = weight / search.summary.weight
    is_telling = squares >= 5.0 * variance * share * (1 - share)
    if not is_telling and low < _highest_known(search, gap_key):
        best, attempt, earlier = search.best, search.attempt, search.best.gain
        best.gain /= 1 - share
        search.search_known(search, low, gap_key)
        if best.attempt <= attempt:
            best.gain = earlier
            return
        forfeited, best.gain = best.gain * share, best.gain * (1 - share)
        if forfeited * search.items.count < 1.5 * search.summary.cost:
            return
    search.search_learnt(search, low, gap_key)
