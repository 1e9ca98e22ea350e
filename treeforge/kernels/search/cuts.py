"""Choose the quickest exact way to search one feature's keys."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import bit_length
from treeforge.kernels.search.sorting import sort_items
from treeforge.kernels.search.state import Search
from treeforge.kernels.search.sweep import sweep
from treeforge.kernels.search.tally import clear_tally, padded

MAX_PAIRED_ITEMS = 48
MAX_BUCKETS = 4096
MAX_CHANNEL_CELLS = 1 << 15
_ALWAYS_PAIRED = 16
_MIN_BUCKET_BITS = 3


@inline
def _search_pairs(search: Search, low: int, high: int, one_level: bool) -> bool:
    """Search pairwise if that is possible and quickest; say whether it was."""
    count = search.items.count
    if count > MAX_PAIRED_ITEMS or not search.is_quadratic or search.direction:
        return False
    if count > _ALWAYS_PAIRED and high - low < count // 2:
        return False
    if search.summary.n_channels:
        search.search_channel_pairs(search, low, high, one_level)
    else:
        search.search_pairs(search, low, high, one_level)
    return True


@inline
def _affordable_buckets(search: Search) -> int:
    """How many buckets cost about as much as the items do."""
    count, width = search.items.count, padded(search.summary.n_channels)
    if not search.has_buckets:
        return 0
    if width:
        return min(16 * count // (width + 16), MAX_CHANNEL_CELLS // width, MAX_BUCKETS)
    return min(2 * count, MAX_BUCKETS)


@kernel
def search_cuts(search: Search, low: int, high: int) -> None:
    """Offer the best cut of the keys."""
    if _search_pairs(search, low, high, False):
        return
    count, affordable = search.items.count, _affordable_buckets(search)
    # About 8 √n buckets: then a bucket's bound is close to the gains at its edges.
    bucket_bits = min((bit_length(count) >> 1) + 3, bit_length(affordable) - 1)
    if high - low < min(affordable, max(count >> 1, 2 << max(bucket_bits, 0))):
        search.search_buckets(search, low, high, 0, False)
    elif bucket_bits >= _MIN_BUCKET_BITS and count > MAX_PAIRED_ITEMS:
        search.search_buckets(search, low, high, bit_length(high - low) - bucket_bits, False)
    else:
        sort_items(search, low, high)
        clear_tally(search)
        sweep(search, 0, count)


@inline
def search_single_levels(search: Search, low: int, high: int) -> bool:
    """Offer each key against the rest, if that can be done without sorting; say whether it was."""
    if _search_pairs(search, low, high, True):
        return True
    goes_by_item = search.has_buckets and search.summary.n_channels == 0
    if not goes_by_item and high - low >= _affordable_buckets(search):
        return False
    search.search_buckets(search, low, high, 0, True)
    return True
