"""Carry out the best split: enter it in the draft and hand the node's rows to its children."""

import math

import numpy as np

from treeforge.kernels.grow.state import DEPTH, NODE, START, Grower, rows_at
from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import I64s
from treeforge.kernels.scalars import count_bits, pick
from treeforge.kernels.search.levels import KEY, level_row
from treeforge.kernels.search.state import ANY_BRANCH, draw_fraction
from treeforge.kernels.trees import LEVEL_HEADER, MISSING_RIGHT, MULTIWAY, SUBSET, THRESHOLD
from treeforge.kernels.vectors import (
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    smallest,
    splat,
    store_chosen,
    where,
)

_NO_KEY_ABOVE = (1 << 32) - 1


@inline
def _keys_around_cut(grower: Grower) -> tuple[int, int, int]:
    """The number of items up to the best split's key, their highest key, and the others' lowest."""
    items, cut, n_left = grower.search.items, grower.search.best.key, 0
    below, above = splat(np.uint32(0), 16), splat(np.uint32(_NO_KEY_ABOVE), 16)
    for first in range(0, items.count, 16):
        keys, is_item = (
            load(items.key, first, 16),
            lane_numbers(np.uint32, 16) < items.count - first,
        )
        n_left += count_bits(mask_bits(is_item & (keys <= cut)))
        below = where(is_item & (keys <= cut), maximum(keys, below), below)
        above = where(is_item & (keys > cut), minimum(keys, above), above)
    return n_left, largest(below), smallest(above)


@inline
def _enter_cut(grower: Grower, node: int, below: int, above: int, missing_branch: int) -> None:
    draft, threshold = grower.draft, grower.search.best.threshold
    draft.threshold[node], draft.high_key[node] = threshold, above
    draft.low_key[node] = pick(math.isnan(threshold), below, 0)
    draft.flags[node] |= THRESHOLD | missing_branch * MISSING_RIGHT


@inline
def divide_by_cut(grower: Grower, task: I64s) -> int:
    """The common case: a threshold, and no gaps in the node. Returns the number of children."""
    items, best = grower.search.items, grower.search.best
    n_left, below, above = _keys_around_cut(grower)
    _enter_cut(grower, task[NODE], below, above, 2 * best.left_weight < best.known_weight)
    child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
    keys, rows, weights, left, right = items.key, items.row, items.weight, 0, n_left
    for first in range(0, items.count, 8):
        key, is_item = load(keys, first, 8), lane_numbers(np.uint32, 8) < items.count - first
        goes_left, goes_right = is_item & (key <= below), is_item & (key > below)
        row, weight = load(rows, first, 8), load(weights, first, 8)
        store_chosen(child_rows, left, row, goes_left)
        store_chosen(child_weights, left, weight, goes_left)
        store_chosen(child_rows, right, row, goes_right)
        store_chosen(child_weights, right, weight, goes_right)
        left += count_bits(mask_bits(goes_left))
        right += count_bits(mask_bits(goes_right))
    grower.branch_stop[0], grower.branch_stop[1] = n_left, items.count
    return 2


@inline
def assign_known(grower: Grower) -> int:
    """Set each item's `branch`, ANY_BRANCH for gaps that are yet to be placed; count the branches.

    `branch_weight` and `branch_stop` get the weight and the number of each branch's items.
    """
    search, best, branch = grower.search, grower.search.best, grower.branch
    keys, count, gap_key = (
        search.items.key,
        search.items.count,
        search.columns.gap_key[best.feature],
    )
    n_branches = best.n_levels if best.kind == MULTIWAY else 2
    if best.kind == THRESHOLD:
        for item in range(count):
            branch[item] = pick(keys[item] == gap_key, best.missing_branch, keys[item] > best.key)
    else:
        if best.n_levels == 0:
            best.levels[0], best.n_levels = best.key, 1
        branch_of_key = search.key_table
        for item in range(count):
            branch_of_key[keys[item]] = pick(keys[item] == gap_key, best.missing_branch, 1)
        for index in range(best.n_levels):
            branch_of_key[best.levels[index]] = index if best.kind == MULTIWAY else 0
        for item in range(count):
            branch[item] = branch_of_key[keys[item]]
    weights, totals, counts = search.items.weight, grower.branch_weight, grower.branch_stop
    if n_branches == 2:  # sums in registers, where each need not wait for a store
        left = right = 0.0
        n_left = n_right = 0
        for item in range(count):
            left += weights[item] * (branch[item] == 0)
            right += weights[item] * (branch[item] == 1)
            n_left, n_right = n_left + (branch[item] == 0), n_right + (branch[item] == 1)
        totals[0], totals[1], counts[0], counts[1] = left, right, n_left, n_right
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
    for item in range(search.items.count):
        gaps[n_gaps] = item
        n_gaps += grower.branch[item] == ANY_BRANCH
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
        _, below, above = _keys_around_cut(grower)
        if above == columns.gap_key[best.feature]:
            best.threshold = math.inf
        _enter_cut(grower, node, below, above, missing_branch)
        return
    entered, codes = (
        draft.levels[draft.n_levels :],
        columns.values[columns.value_start[best.feature] :],
    )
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
    is_group = search.best.kind == SUBSET and search.groups_levels
    if is_group and grower.branch_weight[0] > grower.branch_weight[1]:
        _put_heavier_group_right(grower, low, high)
    enter_split(grower, task[NODE], n_branches)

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
