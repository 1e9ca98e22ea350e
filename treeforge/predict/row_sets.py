"""Express the terms of the crowns' tests in the sets of `treeforge.kernels.predict.row_sets`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.row_sets import FAN, HIGH, LOW, MISSING_DIGIT, RowSets

_TOP_THRESHOLDS = 24  # comparing with each of so few is quicker than another tier of search
_NO_DIGIT = MISSING_DIGIT - 1  # no row has this high digit
MAX_RANK = (_NO_DIGIT << 8) - 1

Numbers = NDArray[np.int64]


class Terms(NamedTuple):
    """Questions about a row: whether a feature exceeds a value, or is that category."""

    feature: NDArray[np.int32]
    value: NDArray[np.float64]
    is_category: NDArray[np.bool_]
    missing_goes_right: NDArray[np.bool_]


def _search_tiers(thresholds: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """A search tree over sorted thresholds, top first. Each lower tier ends in +inf."""
    tiers = [thresholds]
    while len(tiers[0]) > _TOP_THRESHOLDS:
        padding = np.full(FAN - len(tiers[0]) % FAN, np.inf)
        tiers[0] = np.concatenate([tiers[0], padding])
        tiers.insert(0, tiers[0][FAN - 1 : -1 : FAN])
    return tiers


def _rank_terms(
    terms: Terms, index: Numbers, n_features: int
) -> tuple[Numbers, list[NDArray[np.float64]]]:
    """The rank of each term's value among its feature's thresholds; and those."""
    rank, by_feature = np.empty(len(index), np.int64), []
    for own in np.split(index.argsort(), np.bincount(index, minlength=n_features).cumsum())[:-1]:
        # A category is the one code above the threshold before it and up to its own.
        value = terms.value[own]
        by_feature.append(np.union1d(value, value[terms.is_category[own]] - 1))
        rank[own] = by_feature[-1].searchsorted(value)
    return rank, by_feature


def _digit_ranges(terms: Terms, rank: Numbers, low_bits: Numbers) -> Numbers:
    """Each term's three sets, as digit << 16 | lowest << 8 | highest.

    A threshold passes the ranks above its own, to the right; a category its own, to the left.
    """
    is_category = terms.is_category
    high, low = np.divmod(rank + ~is_category, 1 << low_bits)
    top = np.where(terms.missing_goes_right != is_category, MISSING_DIGIT, _NO_DIGIT)
    ranges: list[tuple[int, Any, Any]] = [
        (HIGH, np.where(is_category, _NO_DIGIT, high + 1), top),
        (HIGH, high, np.where(is_category, high, top)),
        (LOW, low, np.where(is_category, low, 255)),
    ]
    return np.stack([digit << 16 | lowest << 8 | highest for digit, lowest, highest in ranges], 1)


def as_row_sets(terms: Terms, features: Numbers) -> tuple[RowSets, Numbers] | None:
    """The sets, and the three that each term reads; None if two digits cannot hold the ranks.

    A row passes a term if it is in the first set, or in both others.
    """
    index = features.searchsorted(terms.feature)
    rank, thresholds = _rank_terms(terms, index, len(features))
    if max(map(len, thresholds), default=0) > MAX_RANK:
        return None
    # There are two sets for each high digit, and one for each low one.
    low_bits = np.array([min(8, len(part).bit_length() // 2 + 1) for part in thresholds], np.int64)
    ranges = index[:, None] << 24 | _digit_ranges(terms, rank, low_bits[index])
    distinct, numbers = np.unique(ranges.ravel(), return_inverse=True)
    searches = list(map(_search_tiers, thresholds))
    tiers = [tier for search in searches for tier in search]
    sets = RowSets(
        feature=features,
        low_bits=low_bits,
        search_start=np.cumsum([0, *map(len, searches)]),
        set_start=(distinct >> 24).searchsorted(np.arange(len(features) + 1)),
        tier_start=np.cumsum([0, *map(len, tiers)]),
        search_trees=np.concatenate([np.empty(0), *tiers]),
        digit=(distinct >> 16).astype(np.uint8),
        lowest=(distinct >> 8).astype(np.uint8),
        highest=distinct.astype(np.uint8),
    )
    return sets, numbers.reshape(-1, 3)
