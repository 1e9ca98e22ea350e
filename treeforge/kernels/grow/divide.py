"""Carry out the best split: enter it in the draft and hand the node's samples to its children."""

import math
from typing import Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I32s, I64s, U32s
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
    store_compressed,
    total,
    where,
)
from treeforge.kernels.grow.state import DEPTH, NODE, START, Branches, Grower, rows_at
from treeforge.kernels.split.categories import RANK, category_row
from treeforge.kernels.split.data import Samples
from treeforge.kernels.split.state import ANY_BRANCH, Splitter, draw_fraction
from treeforge.kernels.trees import LIST_HEADER, MISSING_RIGHT, MULTIWAY, SUBSET, THRESHOLD

_NO_RANK_ABOVE = (1 << 32) - 1


@inline
def _ranks_around(samples: Samples, cut: int) -> tuple[int, int, int]:
    """The highest rank up to the cut, the lowest above it, and the samples up to it."""
    ranks, count, n_left = samples.rank, samples.count, 0
    below, above = splat(np.uint32(0), 16), splat(np.uint32(_NO_RANK_ABOVE), 16)
    for first in range(0, count, 16):
        rank, is_sample = load(ranks, first, 16), lane_numbers(np.uint32, 16) < count - first
        below = where(is_sample & (rank <= cut), maximum(rank, below), below)
        above = where(is_sample & (rank > cut), minimum(rank, above), above)
        n_left += count_bits(mask_bits(is_sample & (rank <= cut)))
    return largest(below), smallest(above), n_left


@inline
def enter_cut(grower: Grower, node: int, below: int, above: int, missing_branch: int) -> None:
    """Write a split between these ranks into the draft."""
    draft = grower.draft
    draft.threshold[node] = grower.splitter.best.threshold
    draft.low_rank[node], draft.high_rank[node] = below, above
    draft.flags[node] |= THRESHOLD | missing_branch * MISSING_RIGHT


@inline
def enter_categories(grower: Grower, node: int, missing_branch: int) -> None:
    """Write the best split's list of categories into the draft."""
    draft, best, columns = grower.draft, grower.splitter.best, grower.splitter.columns
    entered = draft.codes[draft.n_codes :]
    codes = columns.values[columns.value_start[best.feature] :]
    entered[0], entered[1] = best.n_categories, missing_branch
    for index in range(best.n_categories):
        entered[LIST_HEADER + index] = int(codes[best.categories[index]])
    draft.threshold[node] = draft.n_codes
    draft.flags[node] |= best.kind
    draft.n_codes += LIST_HEADER + best.n_categories


@inline
def _assign_range(grower: Grower, low: int, high: int, missing_rank: int) -> None:
    """Put samples with ranks from `low` to `high` into branch 0, others into 1."""
    samples, branch = grower.splitter.samples, grower.branches.of_sample
    ranks, count, missing_branch = samples.rank, samples.count, grower.splitter.best.missing_branch
    for first in range(0, count, 16):
        rank = load(ranks, first, 16)
        side = where(rank - low <= high - low, splat(np.int32(0), 16), 1)  # lower ranks wrap round
        side = where(rank == missing_rank, missing_branch, side)
        store(branch, first, side)


def _hander(keys_type: Any) -> Any:
    @inline
    def hand_to_two(grower: Grower, task: I64s, n_left: int, keys: keys_type, cut: int) -> None:
        """Samples whose key is above the cut go right."""
        samples = grower.splitter.samples
        child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
        rows, weights, count, left, right = samples.row, samples.weight, samples.count, 0, n_left
        for first in range(0, count, 8):
            key, is_sample = load(keys, first, 8), lane_numbers(np.int32, 8) < count - first
            goes_left, goes_right = is_sample & (key <= cut), is_sample & (key > cut)
            row, weight = load(rows, first, 8), load(weights, first, 8)
            store_chosen(child_rows, left, row, goes_left)
            store_chosen(child_weights, left, weight, goes_left)
            store_chosen(child_rows, right, row, goes_right)
            store_chosen(child_weights, right, weight, goes_right)
            left += count_bits(mask_bits(goes_left))
            right += count_bits(mask_bits(goes_right))
        grower.branches.stop[0], grower.branches.stop[1] = n_left, count

    return hand_to_two


_hand_by_rank, _hand_by_branch = _hander(U32s), _hander(I32s)


@inline
def default_branch(grower: Grower, n_left: int, is_right_heavier: bool) -> int:
    """Where a two-way split sends missing values that it learnt nothing of: to the heavier side.

    scikit-learn counts rows instead, and gives a tie to the right.
    """
    if grower.limits.sends_missing_by_rows:
        return 2 * n_left <= grower.splitter.samples.count
    return is_right_heavier


@inline
def divide_by_cut(grower: Grower, task: I64s) -> int:
    """The common case: a threshold, and no missing values. Returns the number of children."""
    best = grower.splitter.best
    below, above, n_left = _ranks_around(grower.splitter.samples, best.rank)
    missing_branch = default_branch(grower, n_left, 2 * best.left_weight < best.known_weight)
    enter_cut(grower, task[NODE], below, above, missing_branch)
    _hand_by_rank(grower, task, n_left, grower.splitter.samples.rank, best.rank)
    return 2


@inline
def _weigh_branch(samples: Samples, branches: Branches, index: int) -> None:
    weights, count, branch = samples.weight, samples.count, branches.of_sample
    sums, n_samples = splat(0.0, 8), 0
    for first in range(0, count, 8):
        is_in = (load(branch, first, 8) == index) & (lane_numbers(np.int32, 8) < count - first)
        sums += where(is_in, load(weights, first, 8), 0.0)
        n_samples += count_bits(mask_bits(is_in))
    branches.weight[index], branches.stop[index] = total(sums), n_samples


@inline
def _is_group(splitter: Splitter) -> bool:
    is_grouped = splitter.options.groups_categories or splitter.best.n_categories > 1
    return splitter.best.kind == SUBSET and is_grouped


@inline
def assign_known(grower: Grower) -> int:
    """Set each sample's branch, ANY_BRANCH if it is yet to be placed; count the branches.

    `branches.weight` and `branches.stop` get the weight and the number of each one's samples.
    """
    splitter, best, branches = grower.splitter, grower.splitter.best, grower.branches
    ranks, count, branch = splitter.samples.rank, splitter.samples.count, branches.of_sample
    missing_rank = splitter.columns.missing_rank[best.feature]
    n_branches = best.n_categories if best.kind == MULTIWAY else 2
    if best.kind == SUBSET and best.n_categories == 0:
        best.categories[0], best.n_categories = best.rank, 1
    if best.kind == THRESHOLD:
        _assign_range(grower, 0, best.rank, missing_rank)
    elif best.kind == SUBSET and not _is_group(splitter):
        _assign_range(grower, best.categories[0], best.categories[0], missing_rank)
    else:
        of_rank = branches.of_rank
        for sample in range(count):
            of_rank[ranks[sample]] = pick(ranks[sample] == missing_rank, best.missing_branch, 1)
        for index in range(best.n_categories):
            of_rank[best.categories[index]] = index if best.kind == MULTIWAY else 0
        for sample in range(count):
            branch[sample] = of_rank[ranks[sample]]
    if n_branches == 2:
        for index in range(2):
            _weigh_branch(splitter.samples, branches, index)
        return 2
    weights, sums, counts = splitter.samples.weight, branches.weight, branches.stop
    for index in range(n_branches):
        sums[index], counts[index] = 0.0, 0
    for sample in range(count):
        if branch[sample] != ANY_BRANCH:
            sums[branch[sample]] += weights[sample]
            counts[branch[sample]] += 1
    return n_branches


@inline
def list_missing(samples: Samples, branches: Branches) -> int:
    """Fill `missing_samples` with those that have no branch yet, and count them."""
    n_missing = 0
    for first in range(0, samples.count, 8):
        sample = lane_numbers(np.uint32, 8) + first
        is_missing = (load(branches.of_sample, first, 8) == ANY_BRANCH) & (sample < samples.count)
        store_compressed(branches.missing_samples, n_missing, sample, is_missing)
        n_missing += count_bits(mask_bits(is_missing))
    return n_missing


@inline
def _assign_missing_at_random(splitter: Splitter, branches: Branches, n_branches: int) -> None:
    running, known = branches.running_weight, 0.0
    for index in range(n_branches):
        known = running[index] = known + branches.weight[index]
    for index in range(list_missing(splitter.samples, branches)):
        point, chosen, size = draw_fraction(splitter) * known, 0, n_branches
        while size > 1:
            chosen += pick(running[chosen + (size >> 1) - 1] <= point, size >> 1, 0)
            size -= size >> 1
        sample = branches.missing_samples[index]
        branches.of_sample[sample] = chosen
        branches.weight[chosen] += splitter.samples.weight[sample]
        branches.stop[chosen] += 1


@inline
def _put_heavier_group_right(splitter: Splitter, branches: Branches, low: int, high: int) -> None:
    """Mirror a subset split. Unlisted categories go right, so unseen ones join the heavier side."""
    best, count = splitter.best, 0
    if best.missing_branch != ANY_BRANCH:
        best.missing_branch = 1 - best.missing_branch
    for category in range(splitter.methods.list_categories(splitter, low, high)):
        rank = int(category_row(splitter, category)[RANK])
        if rank != splitter.columns.missing_rank[best.feature] and branches.of_rank[rank] == 1:
            best.categories[count], count = rank, count + 1
    best.n_categories = count
    for sample in range(splitter.samples.count):
        branches.of_sample[sample] = 1 - branches.of_sample[sample]
    weights, counts = branches.weight, branches.stop
    weights[0], weights[1], counts[0], counts[1] = weights[1], weights[0], counts[1], counts[0]


@inline
def enter_split(grower: Grower, node: int, n_branches: int) -> None:
    """Write the split into the draft. Missing values follow the learnt branch, or the heaviest."""
    best, columns = grower.splitter.best, grower.splitter.columns
    missing_branch = best.missing_branch
    if missing_branch == ANY_BRANCH:
        missing_branch = 0
        for index in range(1, n_branches):
            if grower.branches.weight[index] > grower.branches.weight[missing_branch]:
                missing_branch = index
        if n_branches == 2:
            missing_branch = default_branch(grower, grower.branches.stop[0], missing_branch == 1)
    if best.kind == THRESHOLD:
        below, above, _ = _ranks_around(grower.splitter.samples, best.rank)
        if above == columns.missing_rank[best.feature]:
            best.threshold = math.inf
        enter_cut(grower, node, below, above, missing_branch)
    else:
        enter_categories(grower, node, missing_branch)


@inline
def hand_to_known(grower: Grower, task: I64s, n_branches: int, room: int) -> None:
    """Copy the samples that have a branch, and leave `room` after each child's."""
    samples, places, place = grower.splitter.samples, grower.branches.stop, 0
    for index in range(n_branches):
        places[index], place = place, place + places[index] + room
    child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
    branch, rows, weights = grower.branches.of_sample, samples.row, samples.weight
    for sample in range(samples.count):
        if branch[sample] != ANY_BRANCH:
            place = places[branch[sample]]
            child_rows[place], child_weights[place] = rows[sample], weights[sample]
            places[branch[sample]] = place + 1


@kernel
def divide_any(grower: Grower, task: I64s, low: int, high: int) -> int:
    """Any kind of split, with any missing values. Returns the number of children."""
    splitter, branches, n_branches = grower.splitter, grower.branches, assign_known(grower)
    if high == splitter.columns.missing_rank[splitter.best.feature]:
        _assign_missing_at_random(splitter, branches, n_branches)
    if _is_group(splitter) and branches.weight[0] > branches.weight[1]:
        _put_heavier_group_right(splitter, branches, low, high)
    enter_split(grower, task[NODE], n_branches)
    if n_branches == 2:
        _hand_by_branch(grower, task, branches.stop[0], branches.of_sample, 0)
    else:
        hand_to_known(grower, task, n_branches, 0)
    return n_branches
