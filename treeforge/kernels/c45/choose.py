"""C4.5's choice: the highest gain ratio among the features of at least average gain."""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log2
from treeforge.kernels.c45.state import TIE
from treeforge.kernels.search.features import (
    draw_feature,
    forget_best,
    note_constant,
    search_gathered,
)
from treeforge.kernels.search.ratio import split_information
from treeforge.kernels.search.sorting import sort_items
from treeforge.kernels.search.state import ITEM_BITS, ITEM_MASK, NO_GAIN, Search
from treeforge.kernels.search.sweep import sweep
from treeforge.kernels.search.tally import clear_tally

SIDE_SHARE = 0.1  # each side of a cut needs this share of the weight for each class,
MAX_SIDE_WEIGHT = 25.0  # but no more than this
AVERAGE_SLACK = 1e-3


@inline
def _weigh_keys(search: Search, low: int, high: int) -> int:
    """Fill `key_weight`, gaps included; return the number of keys."""
    items, totals, count = search.items, search.contest.key_weight, 0
    keys, weights = items.key, items.weight
    if high - low < 8 * items.count:
        histogram = search.contest.histogram
        for item in range(items.count):
            histogram[keys[item] - low] += weights[item]
        for place in range(high - low + 1):
            totals[count] = histogram[place]
            count += histogram[place] > 0
            histogram[place] = 0.0
        return count
    sort_items(search, low, high)
    order, previous = search.order, -1
    for position in range(items.count):
        key = order[position] >> ITEM_BITS
        totals[count] = 0.0
        count += key != previous
        totals[count - 1] += weights[order[position] & ITEM_MASK]
        previous = key
    return count


@inline
def _count_candidates(search: Search, feature: int, n_keys: int) -> int:
    """Set the least weight of a branch, and count the splits that it allows."""
    contest, totals, count = search.contest, search.contest.key_weight, 0
    search.min_weight = contest.min_weight - TIE
    if search.columns.is_categorical[feature]:
        for index in range(n_keys):
            count += totals[index] >= search.min_weight
        return int(count >= 2)
    known = left = 0.0
    for index in range(n_keys):
        known += totals[index]
    if contest.has_extra_rules:
        side = min(SIDE_SHARE * known / contest.n_classes, MAX_SIDE_WEIGHT)
        search.min_weight = max(side, contest.min_weight) - TIE
    for index in range(n_keys - 1):
        left += totals[index]
        count += (left >= search.min_weight) & (known - left >= search.min_weight)
    return count


@kernel
def search_cuts_in_order(search: Search, low: int, high: int) -> None:
    """Offer the cuts from the lowest on, so that the first of nearly equal ones is kept."""
    sort_items(search, low, high)
    clear_tally(search)
    sweep(search, 0, search.items.count)


@inline
def _score_feature(search: Search, feature: int, tolerance: float) -> None:
    """Make the feature's split the best one, and enter its gain and ratio."""
    contest, whole = search.contest, search.summary.weight
    forget_best(search)
    search.tolerance = max(search.tolerance, tolerance)
    low, high = search.gather(search, feature)
    if low == high:
        note_constant(search, feature)
        return
    n_keys = _weigh_keys(search, low, high) - (high == search.columns.gap_key[feature])
    n_candidates = _count_candidates(search, feature, n_keys)
    if not n_candidates:
        return
    search_gathered(search, feature, low, high)
    gain = max(search.best.gain, 0.0)
    if contest.has_extra_rules and not search.columns.is_categorical[feature]:
        gain -= log2(n_candidates)
        if gain < TIE * whole:
            return
    contest.gain[feature] = gain / whole
    if gain > TIE * TIE * whole and split_information(search) > TIE:
        contest.ratio[feature] = gain / split_information(search)


@inline
def _winner(search: Search) -> int:
    contest, least, winner, top = search.contest, 0.0, -1, 0.0
    if contest.has_extra_rules:
        total, count = 0.0, 0
        for feature in range(len(contest.gain)):
            if contest.gain[feature] > NO_GAIN and contest.is_averaged[feature]:
                total, count = total + contest.gain[feature], count + 1
        least = total / count - AVERAGE_SLACK if count else math.inf
    for feature in range(len(contest.gain)):
        if contest.gain[feature] >= least and contest.ratio[feature] > top + TIE:
            winner, top = feature, contest.ratio[feature]
    return winner


@kernel
def choose_by_contest(search: Search) -> None:
    """Score every feature with the quickest search, then find the winner's split in order."""
    contest, whole = search.contest, search.summary.weight
    for feature in range(len(contest.gain)):
        contest.gain[feature], contest.ratio[feature] = NO_GAIN, 0.0
        if whole >= 2 * contest.min_weight - TIE and draw_feature(search, feature) >= 0:
            _score_feature(search, feature, 0.0)
    winner = _winner(search)
    forget_best(search)
    if winner >= 0:
        search.search_numbers = search.search_in_order
        _score_feature(search, winner, TIE * whole)
        search.search_numbers = search.search_cuts
    search.min_weight = 0.0
