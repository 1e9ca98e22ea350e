"""Search sparse columns in time that follows their stored entries.

The node's rows without an entry are merged into one item for each channel.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import bit_length, pick
from treeforge._jit.simd import load, store, vector_of
from treeforge.kernels.search.features import search_gathered
from treeforge.kernels.search.gaps import swap_items
from treeforge.kernels.search.state import ITEM_BITS, ITEM_MASK, Search
from treeforge.kernels.search.tally import clear_tally, move_item


@kernel
def choose_sparse(search: Search) -> None:
    """Note where the node's rows are, then choose as for dense columns."""
    for item in range(search.items.count):
        search.place_of_row[search.items.row[item]] = item
    search.choose_located(search)


@inline
def _find_entries(search: Search, feature: int) -> tuple[int, int, int]:
    """List the items with an entry in `search.order`; return their number and the keys' range."""
    columns, rows = search.columns, search.items.row
    n_items, order = search.items.count, search.order
    first, stop = columns.key_start[feature], columns.key_start[feature + 1]
    stored_rows, stored_keys, count = columns.stored_row, columns.stored_key, 0
    if 2 * n_items * bit_length(stop - first) < stop - first:
        for item in range(n_items):
            entry, size = first, stop - first
            while size > 1:
                entry += pick(stored_rows[entry + (size >> 1)] <= rows[item], size >> 1, 0)
                size -= size >> 1
            order[count] = stored_keys[entry] << ITEM_BITS | item
            count += stored_rows[entry] == rows[item]
    else:
        places = search.place_of_row
        for entry in range(first, stop):
            item = min(places[stored_rows[entry]], n_items - 1)  # other nodes' places are stale
            order[count] = stored_keys[entry] << ITEM_BITS | item
            count += rows[item] == stored_rows[entry]
    low = high = columns.zero_key[feature] if count < n_items else order[0] >> ITEM_BITS
    for index in range(count):
        low, high = min(low, order[index] >> ITEM_BITS), max(high, order[index] >> ITEM_BITS)
    return count, low, high


@inline
def _spread_keys(search: Search, feature: int, n_entries: int) -> None:
    keys, zero_key = search.items.key, search.columns.zero_key[feature]
    for item in range(search.items.count):
        keys[item] = zero_key
    for index in range(n_entries):
        keys[search.order[index] & ITEM_MASK] = search.order[index] >> ITEM_BITS


@kernel
def gather_sparse_keys(search: Search, feature: int) -> tuple[int, int]:
    """Give the items their keys in a sparse column; return the lowest and the highest."""
    n_entries, low, high = _find_entries(search, feature)
    _spread_keys(search, feature, n_entries)
    return low, high


@inline
def _condense(search: Search, feature: int, n_entries: int) -> None:
    """Fill the spare items with those that have an entry, and the merged others."""
    items, few, summary = search.items, search.spare_items, search.summary
    clear_tally(search)
    for index in range(n_entries):
        item = search.order[index] & ITEM_MASK
        move_item(search, item, 1.0)
        few.key[index] = search.order[index] >> ITEM_BITS
        store(few.moments, 4 * index, load(items.moments, 4 * item, 4))
        few.channel[index], few.amount[index] = items.channel[item], items.amount[item]
    rows, residual = summary.rows - search.left_rows, -search.left_residual
    few.count = n_entries + max(1, summary.n_channels)
    for index in range(n_entries, few.count):
        channel, weight = index - n_entries, summary.weight - search.left_weight
        if summary.n_channels:
            weight = summary.channel_total[channel] - search.left_channels[channel]
        weight = max(weight, summary.weight * 1e-100)
        few.key[index] = search.columns.zero_key[feature]
        few.channel[index], few.amount[index] = channel, weight
        store(few.moments, 4 * index, vector_of(weight, residual, abs(residual), rows))
        rows = 0.0


@kernel
def try_sparse_feature(search: Search, feature: int) -> bool:
    """Offer the best split of a sparse column; say whether it varies."""
    n_entries, low, high = _find_entries(search, feature)
    if low == high:
        return False
    is_mergeable = search.targets.n_outputs == 1 and not search.is_median
    is_mostly_zero = 2 * (n_entries + search.summary.n_channels) < search.items.count
    if not (is_mergeable and is_mostly_zero) or high == search.columns.gap_key[feature]:
        _spread_keys(search, feature, n_entries)
        return search_gathered(search, feature, low, high)
    _condense(search, feature, n_entries)
    swap_items(search)
    search_gathered(search, feature, low, high)
    swap_items(search)
    return True
