"""Carry out the best split: enter it in the draft and hand the node's rows to its children."""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import count_bits, pick
from treeforge._jit.simd import (
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    store_chosen,
    total,
    where,
)
from treeforge.kernels.grow.state import DEPTH, NODE, START, Grower, rows_at
from treeforge.kernels.search.levels import KEY, level_row
from treeforge.kernels.search.state import ANY_BRANCH, NO_KEY, draw_fraction
from treeforge.kernels.trees import LEVEL_HEADER, MISSING_RIGHT, MULTIWAY, SUBSET, THRESHOLD

_NO_KEY_ABOVE = (1 << 32) - 1


@inline
def _keys_around_cut(grower: Grower) -> tuple[int, int]:
    """The highest key up to the best split's, and the lowest above it."""
    keys, count, cut = grower.search.items.key, grower.search.items.count, grower.search.best.key
    below, above = splat(np.uint32(0), 16), splat(np.uint32(_NO_KEY_ABOVE), 16)
    for first in range(0, count, 16):
        key, is_item = load(keys, first, 16), lane_numbers(np.uint32, 16) < count - first
        below = where(is_item & (key <= cut), maximum(key, below), below)
        above = where(is_item & (key > cut), minimum(key, above), above)
    return largest(below), smallest(above)


@inline
def _enter_cut(grower: Grower, node: int, below: int, above: int, missing_branch: int) -> None:
    draft, threshold = grower.draft, grower.search.best.threshold
    draft.threshold[node], draft.high_key[node] = threshold, above
    draft.low_key[node] = pick(threshold == math.inf, 0, below)
    draft.flags[node] |= THRESHOLD | missing_branch * MISSING_RIGHT


@inline
def _assign_range(grower: Grower, low: int, high: int, gap_key: int) -> int:
    """Put items with keys from `low` to `high` into branch 0, others into 1; count the first."""
    keys, count, branch = grower.search.items.key, grower.search.items.count, grower.branch
    missing_branch, n_left = grower.search.best.missing_branch, 0
    for first in range(0, count, 16):
        key = load(keys, first, 16)
        side = where(key - low <= high - low, splat(np.int32(0), 16), 1)  # lower keys wrap round
        side = where(key == gap_key, missing_branch, side)
        store(branch, first, side)
        n_left += count_bits(mask_bits((side == 0) & (lane_numbers(np.int32, 16) < count - first)))
    return n_left


@inline
def _hand_to_two(grower: Grower, task: I64s, n_left: int) -> None:
    items, branch = grower.search.items, grower.branch
    child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
    rows, weights, count, left, right = items.row, items.weight, items.count, 0, n_left
    for first in range(0, count, 8):
        side, is_item = load(branch, first, 8), lane_numbers(np.int32, 8) < count - first
        goes_left, goes_right = is_item & (side == 0), is_item & (side > 0)
        row, weight = load(rows, first, 8), load(weights, first, 8)
        store_chosen(child_rows, left, row, goes_left)
        store_chosen(child_weights, left, weight, goes_left)
        store_chosen(child_rows, right, row, goes_right)
        store_chosen(child_weights, right, weight, goes_right)
        left += count_bits(mask_bits(goes_left))
        right += count_bits(mask_bits(goes_right))
    grower.branch_stop[0], grower.branch_stop[1] = n_left, count


@inline
def divide_by_cut(grower: Grower, task: I64s) -> int:
    """The common case: a threshold, and no gaps in the node. Returns the number of children."""
    best = grower.search.best
    below, above = _keys_around_cut(grower)
    _enter_cut(grower, task[NODE], below, above, 2 * best.left_weight < best.known_weight)
    _hand_to_two(grower, task, _assign_range(grower, 0, best.key, NO_KEY))
    return 2


@inline
def _weigh_branch(grower: Grower, index: int) -> None:
    weights, count, branch = grower.search.items.weight, grower.search.items.count, grower.branch
    sums, n_items = splat(0.0, 8), 0
    for first in range(0, count, 8):
        is_in = (load(branch, first, 8) == index) & (lane_numbers(np.int32, 8) < count - first)
        sums += where(is_in, load(weights, first, 8), 0.0)
        n_items += count_bits(mask_bits(is_in))
    grower.branch_weight[index], grower.branch_stop[index] = total(sums), n_items


@inline
def assign_known(grower: Grower) -> int:
    """Set each item's `branch`, ANY_BRANCH for gaps that are yet to be placed; count the branches.

    `branch_weight` and `branch_stop` get the weight and the number of each branch's items.
    """
    search, best, branch = grower.search, grower.search.best, grower.branch
    keys, count = search.items.key, search.items.count
    gap_key = search.columns.gap_key[best.feature]
    n_branches = best.n_levels if best.kind == MULTIWAY else 2
    if best.kind == SUBSET and best.n_levels == 0:
        best.levels[0], best.n_levels = best.key, 1
    if best.kind == THRESHOLD:
        _assign_range(grower, 0, best.key, gap_key)
    elif best.kind == SUBSET and best.n_levels == 1 and not search.groups_levels:
        _assign_range(grower, best.levels[0], best.levels[0], gap_key)
    else:
        branch_of_key = search.key_table
        for item in range(count):
            branch_of_key[keys[item]] = pick(keys[item] == gap_key, best.missing_branch, 1)
        for index in range(best.n_levels):
            branch_of_key[best.levels[index]] = index if best.kind == MULTIWAY else 0
        for item in range(count):
            branch[item] = branch_of_key[keys[item]]
    weights, totals, counts = search.items.weight, grower.branch_weight, grower.branch_stop
    if n_branches == 2:
        for index in range(2):
            _weigh_branch(grower, index)
        return 2
    for index in range(n_branches):
        totals[index], counts[index] = 0.0, 0
    for item in range(count):
        if branch[item] != ANY_BRANCH:
            totals[branch[item]] += weights[item]
            counts[branch[item]] += 1
    return n_branches


@inline
def _assign_gaps_at_random(grower: Grower, n_branches: int) -> None:
    search, running = grower.search, grower.search.level_heap
    known, gaps, n_gaps = 0.0, search.order, 0
    for index in range(n_branches):
        known = running[index] = known + grower.branch_weight[index]
    for first in range(0, search.items.count, 8):
        item = lane_numbers(np.int64, 8) + first
        is_gap = (load(grower.branch, first, 8) == ANY_BRANCH) & (item < search.items.count)
        store_chosen(gaps, n_gaps, item, is_gap)
        n_gaps += count_bits(mask_bits(is_gap))
    for gap in range(n_gaps):
        point, chosen, size = draw_fraction(search) * known, 0, n_branches
        while size > 1:
            chosen += pick(running[chosen + (size >> 1) - 1] <= point, size >> 1, 0)
            size -= size >> 1
        grower.branch[gaps[gap]] = chosen
        grower.branch_weight[chosen] += search.items.weight[gaps[gap]]
        grower.branch_stop[chosen] += 1


@inline
def _put_heavier_group_right(grower: Grower, low: int, high: int) -> None:
    """Mirror a subset split. Unlisted levels go right, so unseen ones join the heavier side."""
    search, best = grower.search, grower.search.best
    if best.missing_branch != ANY_BRANCH:
        best.missing_branch = 1 - best.missing_branch
    n_levels, count = search.list_levels(search, low, high), 0
    for level in range(n_levels):
        key = int(level_row(search, level)[KEY])
        if key != search.columns.gap_key[best.feature] and search.key_table[key] == 1:
            best.levels[count], count = key, count + 1
    best.n_levels = count
    for item in range(search.items.count):
        grower.branch[item] = 1 - grower.branch[item]
    weights, counts = grower.branch_weight, grower.branch_stop
    weights[0], weights[1], counts[0], counts[1] = weights[1], weights[0], counts[1], counts[0]


@inline
def enter_split(grower: Grower, node: int, n_branches: int) -> None:
    """Write the best split into the draft. Gaps follow the learnt branch, or else the heaviest."""
    draft, best, columns = grower.draft, grower.search.best, grower.search.columns
    missing_branch = best.missing_branch
    if missing_branch == ANY_BRANCH:
        missing_branch = 0
        for index in range(1, n_branches):
            if grower.branch_weight[index] > grower.branch_weight[missing_branch]:
                missing_branch = index
    if best.kind == THRESHOLD:
        below, above = _keys_around_cut(grower)
        if above == columns.gap_key[best.feature]:
            best.threshold = math.inf
        _enter_cut(grower, node, below, above, missing_branch)
        return
    entered = draft.levels[draft.n_levels :]
    codes = columns.values[columns.value_start[best.feature] :]
    entered[0], entered[1] = best.n_levels, missing_branch
    for index in range(best.n_levels):
        entered[LEVEL_HEADER + index] = int(codes[best.levels[index]])
    draft.threshold[node] = draft.n_levels
    draft.flags[node] |= best.kind
    draft.n_levels += LEVEL_HEADER + best.n_levels


@kernel
def divide_any(grower: Grower, task: I64s, low: int, high: int) -> int:
    """Any kind of split, with any gaps. Returns the number of children."""
    search, items, places = grower.search, grower.search.items, grower.branch_stop
    n_branches = assign_known(grower)
    if high == search.columns.gap_key[search.best.feature]:
        _assign_gaps_at_random(grower, n_branches)
    is_group = search.best.kind == SUBSET and (search.groups_levels or search.best.n_levels > 1)
    if is_group and grower.branch_weight[0] > grower.branch_weight[1]:
        _put_heavier_group_right(grower, low, high)
    enter_split(grower, task[NODE], n_branches)
    if n_branches == 2:
        _hand_to_two(grower, task, places[0])
        return 2

    place = 0
    for index in range(n_branches):
        places[index], place = place, place + places[index]
    child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
    branch, rows, weights = grower.branch, items.row, items.weight
    for item in range(items.count):
        place = places[branch[item]]
        child_rows[place], child_weights[place] = rows[item], weights[item]
        places[branch[item]] = place + 1
    return n_branches
