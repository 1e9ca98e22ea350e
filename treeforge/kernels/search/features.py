"""Which features a node tries, and fetching their keys."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import pick, prefetch
from treeforge._jit.simd import (
    gather,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from treeforge.kernels.search.state import (
    ANY_BRANCH,
    NO_GAIN,
    NO_KEY,
    Search,
    begin_attempt,
    draw_below,
)
from treeforge.kernels.trees import THRESHOLD

REMEMBERED_FEATURES = 63
_CACHED_BYTES = 300_000
_AHEAD = 64
_TIE = 1e-12  # as a share of the node's cost


@inline
def _gather_keys(search: Search, feature: int) -> tuple[int, int]:
    columns, rows, keys = search.columns, search.items.row, search.items.key
    column, shift = columns.keys[columns.key_start[feature] :], columns.key_shift[feature]
    mask, count = (1 << (8 << shift)) - 1, search.items.count
    low, high = splat(np.uint32(mask), 16), splat(np.uint32(0), 16)
    is_large = columns.key_start[feature + 1] - columns.key_start[feature] > _CACHED_BYTES
    for item in range(min(count, _AHEAD) * is_large):  # a gather alone overlaps few misses
        prefetch(column, rows[item] << shift)
    for first in range(0, count, 16):
        if is_large and first + _AHEAD + 16 <= count:
            for item in range(16):
                prefetch(column, rows[first + _AHEAD + item] << shift)
        is_item = lane_numbers(np.uint32, 16) < count - first
        found = (
            gather(column, where(is_item, load(rows, first, 16), rows[0]) << shift, np.uint32)
            & mask
        )
        store(keys, first, found)
        low, high = minimum(found, low), maximum(found, high)
    return smallest(low), largest(high)


@kernel
def gather_keys(search: Search, feature: int) -> tuple[int, int]:
    """Give the items their keys in a dense column; return the lowest and the highest."""
    return _gather_keys(search, feature)


@inline
def search_keys(search: Search, low: int, high: int) -> None:
    """Make one attempt on the items' keys, by the kind of the feature."""
    begin_attempt(search)
    if search.columns.is_categorical[search.feature]:
        search.search_levels(search, low, high)
    else:
        search.search_numbers(search, low, high)


@inline
def search_gathered(search: Search, feature: int, low: int, high: int) -> bool:
    """Search a feature whose keys the items have; say whether it varies."""
    if low == high:
        return False
    search.feature, search.gap_key, search.missing_branch = feature, NO_KEY, ANY_BRANCH
    search.direction = search.directions[feature] if len(search.directions) else 0
    if high == search.columns.gap_key[feature]:
        search.search_gaps(search, low, high)
    else:
        search_keys(search, low, high)
    return True


@kernel
def try_feature(search: Search, feature: int) -> bool:
    """Offer the best split of a dense column; say whether it varies."""
    low, high = _gather_keys(search, feature)
    if not search_gathered(search, feature, low, high):
        return False
    best, items = search.best, search.items
    if (
        best.attempt == search.attempt
        and best.kind == THRESHOLD
        and high != search.columns.gap_key[feature]
    ):
        items.key, search.kept_keys = search.kept_keys, items.key  # so as not to fetch them again
        search.kept_attempt = search.attempt
    return True


@inline
def forget_best(search: Search) -> None:
    """Start a contest among this node's splits."""
    search.best.gain, search.tolerance = NO_GAIN, search.summary.cost * _TIE


@inline
def draw_feature(search: Search, n_drawn: int) -> int:
    """The next feature to try, or -1 if it is known to be constant in this node."""
    features = search.features
    if search.shuffles_features:
        other = n_drawn + draw_below(search, len(features) - n_drawn)
        features[n_drawn], features[other] = features[other], features[n_drawn]
    feature = features[n_drawn]
    return pick(search.constant_features >> min(feature, REMEMBERED_FEATURES) & 1, -1, feature)


@inline
def note_constant(search: Search, feature: int) -> None:
    """Remember for the node's descendants that a feature no longer varies."""
    search.constant_features |= pick(feature < REMEMBERED_FEATURES, 1 << (feature & 63), 0)


@kernel
def choose_by_gain(search: Search) -> None:
    """Find the split of highest gain among `max_features` features; draw on until one varies."""
    forget_best(search)
    perfect, any_varies = search.summary.cost - search.tolerance, False
    for n_drawn in range(len(search.features)):
        feature = draw_feature(search, n_drawn)
        if feature >= 0:
            if search.try_feature(search, feature):
                any_varies = True
            else:
                note_constant(search, feature)
        if search.best.gain >= perfect or (any_varies and n_drawn + 1 >= search.max_features):
            return
