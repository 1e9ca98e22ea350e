"""Splits of a categorical feature: one level against the rest, or a branch for each level.

Where gaps take part (`missing="learn"`), they come first as a level of their own, and then, with
`missing_branch` 0 and the lowest key, as an addition to each level in turn.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge.kernels.search.cuts import search_single_levels
from treeforge.kernels.search.ratio import weight_bits
from treeforge.kernels.search.sorting import sort_items
from treeforge.kernels.search.state import ITEM_BITS, ITEM_MASK, NO_GAIN, NO_KEY, Search, offer
from treeforge.kernels.search.tally import (
    admissible_gain,
    clear_tally,
    is_large_enough,
    move_item,
)
from treeforge.kernels.trees import MULTIWAY, SUBSET, THRESHOLD

# The columns of `search.level_table`. START and STOP are positions in `search.order`.
KEY, START, STOP, LEVEL_WEIGHT, LEVEL_ROWS, GAIN = range(6)
LEVEL_COLUMNS = 6


@inline
def level_row(search: Search, level: int) -> F64s:
    """One row of the level table."""
    return search.level_table[level * LEVEL_COLUMNS : (level + 1) * LEVEL_COLUMNS]


@kernel
def list_levels(search: Search, low: int, high: int) -> int:
    """Sort the items, enter each key and its place in the level table, and count the keys."""
    sort_items(search, low, high)
    order, n_levels, start = search.order, 0, 0
    for stop in range(1, search.items.count + 1):
        if stop == search.items.count or order[stop] >> ITEM_BITS != order[start] >> ITEM_BITS:
            row = level_row(search, n_levels)
            row[KEY], row[START], row[STOP] = order[start] >> ITEM_BITS, start, stop
            n_levels, start = n_levels + 1, stop
    return n_levels


@inline
def move_level(search: Search, level: int, sign: float) -> None:
    """Move a level's items into the tally (+1) or out of it (-1)."""
    row = level_row(search, level)
    for position in range(int(row[START]), int(row[STOP])):
        move_item(search, search.order[position] & ITEM_MASK, sign)


@kernel
def score_levels(search: Search, first: int, stop: int, sides: int) -> None:
    """Enter the weight, rows and gain of each level from `first` on, with those before it added."""
    clear_tally(search)
    for level in range(first):
        move_level(search, level, 1.0)
    for level in range(first, stop):
        move_level(search, level, 1.0)
        row = level_row(search, level)
        row[LEVEL_WEIGHT], row[LEVEL_ROWS] = search.left_weight, search.left_rows
        row[GAIN] = admissible_gain(search) if sides == 2 else search.gain(search, 1)
        if first or search.is_median:
            move_level(search, level, -1.0)
        else:
            clear_tally(search)


@kernel
def search_one_vs_rest(search: Search, low: int, high: int) -> None:
    """Offer each level against the rest."""
    first = int(search.missing_branch == 0)
    if first or not search_single_levels(search, low, high):
        n_levels = search.list_levels(search, low, high)
        search.score_levels(search, first, n_levels, 2)
        for level in range(first, n_levels):
            row = level_row(search, level)
            offer(search, row[GAIN], SUBSET, int(row[KEY]), row[LEVEL_WEIGHT])
    if search.best.attempt == search.attempt and search.best.key == search.gap_key:
        mark_as_is_missing(search)


@inline
def mark_as_is_missing(search: Search) -> None:
    """Restate the best split, which parts the gaps from all else, as a cut below the gaps."""
    best = search.best
    best.kind, best.key, best.n_levels, best.missing_branch = THRESHOLD, search.gap_key - 1, 0, 1


@inline
def _offer_branches(search: Search, first: int, stop: int, host: int, hosted: F64s) -> None:
    """Offer a branch for each level; `hosted` replaces the row of level `host`, if there is one."""
    gain, information, n_large = 0.0, 0.0, 0
    for level in range(first, stop):
        row = hosted if level == host else level_row(search, level)
        gain += row[GAIN]
        information += weight_bits(row[LEVEL_WEIGHT])
        n_large += is_large_enough(search, row[LEVEL_ROWS], row[LEVEL_WEIGHT])
    if n_large < (2 if search.allows_small_branches else stop - first):
        return
    offer(search, gain, MULTIWAY, 0, 0.0)
    best = search.best
    if best.attempt == search.attempt:
        best.n_levels, best.branch_information = stop - first, information
        best.missing_branch = host - first if host >= 0 else best.missing_branch
        for level in range(first, stop):
            best.levels[level - first] = int(level_row(search, level)[KEY])


@kernel
def search_multiway(search: Search, low: int, high: int) -> None:
    """Offer a branch for each level. Gaps that take part join the branch that suits them best."""
    n_levels = search.list_levels(search, low, high)
    if search.gap_key == NO_KEY:
        search.score_levels(search, 0, n_levels, 1)
        _offer_branches(search, 0, n_levels, -1, level_row(search, 0))
    elif search.missing_branch == 1:
        clear_tally(search)
        move_level(search, n_levels - 1, 1.0)
        offer(search, admissible_gain(search), SUBSET, high, search.left_weight)
        if search.best.attempt == search.attempt:
            mark_as_is_missing(search)
    else:
        alone = search.level_heap
        search.score_levels(search, 0, n_levels, 1)
        host, best_change = 1, NO_GAIN
        for level in range(1, n_levels):
            row = level_row(search, level)
            is_small = not is_large_enough(search, row[LEVEL_ROWS], row[LEVEL_WEIGHT])
            alone[level] = NO_GAIN if is_small else row[GAIN]  # a small branch needs the gaps
        search.score_levels(search, 1, n_levels, 1)
        for level in range(1, n_levels):
            change = level_row(search, level)[GAIN] - alone[level]
            if change > best_change + search.tolerance:
                host, best_change = level, change
        hosted = level_row(search, n_levels)
        for column in range(LEVEL_COLUMNS):
            hosted[column] = level_row(search, host)[column]
        search.score_levels(search, 0, n_levels, 1)
        _offer_branches(search, 1, n_levels, host, hosted)
