"""Search a feature that has gaps in the node. Gaps have the highest key."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import count_bits
from treeforge._jit.simd import (
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    splat,
    store,
    store_chosen,
    where,
)
from treeforge.kernels.search.features import search_keys
from treeforge.kernels.search.state import Search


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
