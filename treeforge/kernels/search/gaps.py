"""Search a feature that has gaps in the node. Gaps have the highest key."""

from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.scalars import pick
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


@kernel
def search_known_rows(search: Search, low: int, gap_key: int) -> None:
    """Search the rows that have a value. Gain is a total, so it is scaled by their share."""
    items, known, count, high = search.items, search.spare_items, 0, low
    keys, rows, weights = items.key, items.row, items.weight
    known_keys, known_rows, known_weights = known.key, known.row, known.weight
    for item in range(items.count):
        key = keys[item]
        known_keys[count], known_rows[count], known_weights[count] = key, rows[item], weights[item]
        count += key != gap_key
        high = pick((key > high) & (key != gap_key), key, high)
    if low < high:
        known.count = count
        _swap_all(search)
        search.summarise(search)
        if not search.summary.is_pure:
            search_keys(search, low, high)
        _swap_all(search)


@inline
def _rekey_gaps(search: Search, gap_key: int, new_key: int) -> None:
    keys = search.items.key
    for item in range(search.items.count):
        keys[item] = pick(keys[item] == gap_key, new_key, keys[item])
    search.gap_key = new_key


@kernel
def search_both_directions(search: Search, low: int, gap_key: int) -> None:
    """Try the gaps after the last value, which includes "is missing", and before the first."""
    keys, high = search.items.key, low
    for item in range(search.items.count):
        high = pick((keys[item] > high) & (keys[item] != gap_key), keys[item], high)
    _rekey_gaps(search, gap_key, high + 1)
    search.missing_branch = 1
    search_keys(search, low, high + 1)
    if low < high:
        search.gather(search, search.feature)  # some strategies overwrite the keys
        _rekey_gaps(search, gap_key, low - 1)
        search.missing_branch = 0
        search_keys(search, low - 1, high)
