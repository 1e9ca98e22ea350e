"""Split a categorical feature into any two groups of levels.

With one number or two classes, the best grouping is a cut of the levels ordered by their mean
(Fisher 1958, Breiman et al. 1984). Where that does not hold, few levels are grouped in every way,
and many are ordered once by each of the heaviest channels.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, on_stack, pick
from treeforge._jit.simd import load, store
from treeforge.kernels.heap import heap_pop, heap_push
from treeforge.kernels.search.levels import (
    KEY,
    START,
    STOP,
    level_row,
    mark_as_is_missing,
    move_level,
)
from treeforge.kernels.search.state import (
    ITEM_MASK,
    NO_KEY,
    RESIDUAL,
    ROWS,
    WEIGHT,
    Search,
    begin_attempt,
    offer,
)
from treeforge.kernels.search.tally import admissible_gain, clear_tally, padded
from treeforge.kernels.trees import SUBSET

MAX_EXHAUSTED_LEVELS = 10
MAX_ORDERINGS = 8
FREE_LEVELS = 12


@inline
def keep_subset(search: Search, n_levels: int, last_left: int) -> None:
    """Make the best split the subset of levels whose `key_table` place is at most `last_left`."""
    best, places = search.best, search.key_table
    best.kind, best.n_levels, n_known = SUBSET, 0, n_levels - (search.gap_key != NO_KEY)
    for level in range(n_known):
        if places[level] <= last_left:
            best.levels[best.n_levels] = int(level_row(search, level)[KEY])
            best.n_levels += 1
    if n_known < n_levels:
        best.missing_branch = int(places[n_known] > last_left)
        if best.n_levels == 0 or best.n_levels == n_known:
            mark_as_is_missing(search)


@inline
def search_placed_levels(search: Search, n_levels: int, last_place: int, handicap: float) -> None:
    """Offer the best cut of the levels, arranged by their places in `key_table`."""
    keys, order, gap_key = search.items.key, search.order, search.gap_key
    for level in range(n_levels):
        row = level_row(search, level)
        for position in range(int(row[START]), int(row[STOP])):
            keys[order[position] & ITEM_MASK] = search.key_table[level]
    begin_attempt(search)
    search.gap_key, search.bar = NO_KEY, search.bar + handicap
    search.search_cuts(search, 0, last_place)
    search.gap_key = gap_key
    if search.best.attempt == search.attempt:
        search.best.gain -= handicap
        keep_subset(search, n_levels, search.best.key)


@inline
def _place_by_mean(search: Search, n_levels: int, channel: int) -> None:
    items, n_outputs = search.items, search.targets.n_outputs
    for level in range(n_levels):
        row, weight, amount = level_row(search, level), 0.0, 0.0
        for position in range(int(row[START]), int(row[STOP])):
            item = search.order[position] & ITEM_MASK
            weight += items.moments[4 * item + WEIGHT]
            amount += items.moments[4 * item + RESIDUAL]
            for place in range(item * n_outputs, (item + (channel >= 0)) * n_outputs):
                amount += items.amount[place] * (items.channel[place] == channel)
        heap_push(search.level_heap, level, -amount / weight, level)
    most = int(search.group_share * n_levels) + 1 if search.group_share else n_levels
    for place in range(n_levels):
        is_inner = most <= place < n_levels - most
        search.key_table[heap_pop(search.level_heap, n_levels - place)] = pick(
            is_inner, most, place
        )


@inline
def _gain_by_chance(search: Search, n_levels: int) -> float:
    if n_levels <= FREE_LEVELS or search.group_share:
        return 0.0
    summary, squares = search.summary, 0.0
    for item in range(search.items.count):
        share = search.items.weight[item] / summary.weight
        squares += share * share
    by_level = summary.cost * squares / max(1, summary.n_channels - 1)
    return 1.25 * (n_levels - FREE_LEVELS) * by_level


@inline
def _search_orderings(search: Search, n_levels: int) -> None:
    summary, used = search.summary, on_stack(np.int64, MAX_ORDERINGS)
    count, by_level = search.items.count, search.level_order
    for position in range(count):
        by_level[position] = search.order[position]  # searching cuts overwrites the order
    for ordering in range(max(1, min(summary.n_channels, MAX_ORDERINGS))):
        heaviest = -1
        for channel in range(summary.n_channels):
            is_used = False
            for earlier in range(ordering):
                is_used |= used[earlier] == channel
            totals = summary.channel_total
            if not is_used and (heaviest < 0 or totals[channel] > totals[heaviest]):
                heaviest = channel
        used[ordering] = heaviest
        for position in range(count if ordering else 0):
            search.order[position] = by_level[position]
        _place_by_mean(search, n_levels, heaviest)
        search_placed_levels(search, n_levels, n_levels - 1, _gain_by_chance(search, n_levels))


@inline
def _search_all_subsets(search: Search, n_levels: int) -> None:
    """In Gray-code order, so that each subset differs from the last by one level."""
    width, sums, left = padded(search.summary.n_channels), search.level_sums, search.left_channels
    for level in range(n_levels):
        clear_tally(search)
        move_level(search, level, 1.0)
        row = sums[level * (width + 4) :]
        row[WEIGHT], row[RESIDUAL] = search.left_weight, search.left_residual
        row[ROWS] = search.left_rows
        for channel in range(0, width, 8):
            store(row, 4 + channel, load(left, channel, 8))
    clear_tally(search)
    subset = 0
    for step in range(1, 1 << (n_levels - 1)):
        level = lowest_bit(step)
        subset ^= 1 << level
        row, sign = sums[level * (width + 4) :], 2.0 * (subset >> level & 1) - 1
        search.left_weight += sign * row[WEIGHT]
        search.left_residual += sign * row[RESIDUAL]
        search.left_rows += sign * row[ROWS]
        for channel in range(0, width, 8):
            store(left, channel, load(left, channel, 8) + load(row, 4 + channel, 8) * sign)
        offer(search, admissible_gain(search), SUBSET, subset, search.left_weight)
    if search.best.attempt == search.attempt:
        for level in range(n_levels):
            search.key_table[level] = 1 - (search.best.key >> level & 1)
        keep_subset(search, n_levels, 0)


@kernel
def search_subsets(search: Search, low: int, high: int) -> None:
    """Offer the best grouping. Gaps that take part are one more level, so one attempt is enough."""
    if high - low >= FREE_LEVELS and not search.group_share:
        search.search_singles(search, low, high)
        begin_attempt(search)
    if search.missing_branch == 0:
        return
    n_levels = search.list_levels(search, low, high)
    is_restricted = search.min_rows > 1 or search.min_weight > 0 or search.is_poisson
    is_orderable = search.summary.n_channels == 0 and not is_restricted
    if n_levels <= MAX_EXHAUSTED_LEVELS and not (
        is_orderable or search.is_median or search.group_share
    ):
        _search_all_subsets(search, n_levels)
    else:
        _search_orderings(search, n_levels)


@kernel
def search_singles_or_groups(search: Search, low: int, high: int) -> None:
    """For a tree in which `groups_levels` differs from node to node."""
    if search.groups_levels or search.group_share:
        search.search_groups(search, low, high)
    else:
        search.search_singles(search, low, high)
