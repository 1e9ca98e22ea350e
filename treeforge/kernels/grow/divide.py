"""Carry out the best split: enter it in the draft and hand the node's samples to its children."""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s, U32s
from treeforge._jit.scalars import count_bits, pick, random_bits
from treeforge._jit.simd import (
    convert,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    partition,
    smallest,
    splat,
    store,
)
from treeforge.kernels.grow.state import DEPTH, NODE, START, Branches, Grower, rows_at
from treeforge.kernels.split.state import ANY_BRANCH, Splitter, draw_fraction
from treeforge.kernels.trees import LIST_HEADER, MISSING_RIGHT, MULTIWAY, SUBSET, THRESHOLD

_WRAP = (1 << 32) - 1


@inline
def enter_cut(grower: Grower, node: int, below: int, above: int, missing_branch: int) -> None:
    """Write a split between these ranks into the draft."""
    draft, best = grower.draft, grower.splitter.best
    parts_missing = above == grower.splitter.columns.missing_rank[best.feature]
    draft.threshold[node] = pick(parts_missing, math.inf, best.threshold)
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
def _default_branch(grower: Grower, n_left: int, left_weight: float) -> int:
    """Where a two-way split sends missing values that it learnt nothing of: to the heavier side.

    scikit-learn counts rows instead, and gives a tie to the right.
    """
    if grower.limits.sends_missing_by_rows:
        return 2 * n_left <= grower.splitter.samples.count
    return 2 * left_weight < grower.splitter.totals.weight


@inline
def _draw_missing(splitter: Splitter, ranks: U32s) -> None:
    """Give rank 0 to missing values that go left: by the best split's branch, or by chance."""
    best, samples = splitter.best, splitter.samples
    missing_rank, weight = splitter.columns.missing_rank[best.feature], 0.0
    is_drawn = best.missing_branch == ANY_BRANCH
    chance = best.left_weight / best.known_weight if is_drawn else 1.0 - best.missing_branch
    for sample in range(samples.count):
        drawn = random_bits(splitter.seed, splitter.n_draws + sample + 1) >> 10
        goes_left = (ranks[sample] == missing_rank) & (drawn < chance * 2.0**53)
        ranks[sample] = ranks[sample] * (not goes_left)
        weight = weight + samples.weight[sample] * goes_left
    splitter.n_draws += samples.count * is_drawn
    best.left_weight += weight * is_drawn


@inline
def _hand_to_two(grower: Grower, task: I64s, ranks: U32s, span: int) -> tuple[int, int, int]:
    """Rank 0 and those from `span` below the best one up to it go left.

    Return their number, and the ranks around the cut. The left child's range fills from its start
    and the right one's from its end. Counted from just above the cut, the ranks on the left wrap
    round to the highest distances.
    """
    samples, above = grower.splitter.samples, grower.splitter.best.rank + 1
    rows, weights, targets, count = samples.row, samples.weight, samples.target, samples.count
    child_rows, child_weights, child_targets = rows_at(grower, task[DEPTH] + 1, task[START])
    nearest, farthest, left, right = splat(np.uint32(_WRAP), 4), splat(np.uint32(0), 4), 0, count
    for sample in range(count & 3):
        distance = splat(np.uint32(ranks[sample] - above & _WRAP), 4)
        nearest, farthest = minimum(distance, nearest), maximum(distance, farthest)
        goes_left = (ranks[sample] - above & _WRAP >= _WRAP - span) | (ranks[sample] == 0)
        place = pick(goes_left, left, right - 1)
        child_rows[place], child_weights[place] = rows[sample], weights[sample]
        child_targets[place], left, right = targets[sample], left + goes_left, right + goes_left - 1
    # Both ends get all four lanes. The gap between them is a multiple of four, so nothing is lost.
    for first in range(count & 3, count, 4):
        distance = load(ranks, first, 4) - above
        nearest, farthest = minimum(distance, nearest), maximum(distance, farthest)
        are_left = (distance >= _WRAP - span) | (load(ranks, first, 4) == 0)
        row = convert(partition(convert(load(rows, first, 4), np.int64), are_left), np.uint32)
        weight = partition(load(weights, first, 4), are_left)
        target = partition(load(targets, first, 4), are_left)
        for end in range(2):
            place = right - 4 if end else left
            store(child_rows, place, row)
            store(child_weights, place, weight)
            store(child_targets, place, target)
        n_left = count_bits(mask_bits(are_left))
        left, right = left + n_left, right + n_left - 4
    return left, above + largest(farthest) & _WRAP, above + smallest(nearest)


@kernel
def divide_in_two(grower: Grower, task: I64s) -> None:
    """By a threshold, or by one category against the rest."""
    splitter, best, branches = grower.splitter, grower.splitter.best, grower.branches
    if best.kind == SUBSET:
        best.rank = best.categories[0] = best.categories[0] if best.n_categories else best.rank
        best.n_categories = 1
    ranks = splitter.histogram.kept_ranks
    if best.attempt != splitter.histogram.kept_attempt:
        ranks = splitter.samples.rank
        splitter.methods.gather(splitter.columns, splitter.samples, splitter.sorter, best.feature)
    if best.has_missing:
        _draw_missing(splitter, ranks)
    span = pick(best.kind == SUBSET, 0, best.rank)
    n_left, below, above = _hand_to_two(grower, task, ranks, span)
    branches.stop[0], branches.stop[1] = n_left, grower.splitter.samples.count
    missing_branch = best.missing_branch
    if missing_branch == ANY_BRANCH:
        missing_branch = _default_branch(grower, n_left, best.left_weight)
    if best.kind == SUBSET:
        enter_categories(grower, task[NODE], missing_branch)
    else:
        enter_cut(grower, task[NODE], below, above, missing_branch)


@inline
def assign_known(grower: Grower) -> tuple[int, int]:
    """Set each sample's branch, ANY_BRANCH if it is yet to be placed. Count branches, and those.

    `branches.weight` and `branches.stop` get the weight and the number of each one's samples.
    """
    splitter, best, branches = grower.splitter, grower.splitter.best, grower.branches
    samples, ranks, of_rank = splitter.samples, splitter.samples.rank, branches.of_rank
    splitter.methods.gather(splitter.columns, samples, splitter.sorter, best.feature)
    missing_rank, n_missing = splitter.columns.missing_rank[best.feature], 0
    n_branches = best.n_categories if best.kind == MULTIWAY else 2
    for sample in range(samples.count * (best.kind == SUBSET)):
        of_rank[ranks[sample]] = 1
    for index in range(best.n_categories):
        of_rank[best.categories[index]] = index if best.kind == MULTIWAY else 0
    for index in range(n_branches):
        branches.weight[index], branches.stop[index] = 0.0, 0
    for sample in range(samples.count):
        rank = ranks[sample]
        branch = int(rank > best.rank) if best.kind == THRESHOLD else of_rank[rank]
        branch = pick(rank == missing_rank, best.missing_branch, branch)
        branches.of_sample[sample], n_missing = branch, n_missing + (branch == ANY_BRANCH)
        if branch != ANY_BRANCH:
            branches.weight[branch] += samples.weight[sample]
            branches.stop[branch] += 1
    return n_branches, n_missing


@inline
def _assign_missing_at_random(splitter: Splitter, branches: Branches, n_branches: int) -> None:
    running, known = branches.running_weight, 0.0
    for index in range(n_branches):
        known = running[index] = known + branches.weight[index]
    for sample in range(splitter.samples.count):
        if branches.of_sample[sample] == ANY_BRANCH:
            point, chosen, size = draw_fraction(splitter) * known, 0, n_branches
            while size > 1:
                chosen += pick(running[chosen + (size >> 1) - 1] <= point, size >> 1, 0)
                size -= size >> 1
            branches.of_sample[sample] = chosen
            branches.weight[chosen] += splitter.samples.weight[sample]
            branches.stop[chosen] += 1


@inline
def missing_branch_of(grower: Grower, n_branches: int) -> int:
    """Once they are weighed: the branch that missing values have learnt, or the heaviest."""
    weights, heaviest = grower.branches.weight, 0
    if grower.splitter.best.missing_branch != ANY_BRANCH:
        return grower.splitter.best.missing_branch
    if n_branches == 2 and grower.limits.sends_missing_by_rows:
        return _default_branch(grower, grower.branches.stop[0], weights[0])
    for index in range(1, n_branches):
        heaviest = pick(weights[index] > weights[heaviest], index, heaviest)
    return heaviest


@inline
def hand_to_known(grower: Grower, task: I64s, n_branches: int, room: int) -> None:
    """Copy the samples that have a branch, and leave `room` after each child's."""
    samples, places, place = grower.splitter.samples, grower.branches.stop, 0
    for index in range(n_branches):
        places[index], place = place, place + places[index] + room
    rows, weights, targets = rows_at(grower, task[DEPTH] + 1, task[START])
    for sample in range(samples.count):
        branch = grower.branches.of_sample[sample]
        if branch != ANY_BRANCH:
            place, places[branch] = places[branch], places[branch] + 1
            rows[place], weights[place] = samples.row[sample], samples.weight[sample]
            targets[place] = samples.target[sample]


@kernel
def divide_any(grower: Grower, task: I64s) -> int:
    """By any list of categories. Returns the number of children."""
    n_branches, n_missing = assign_known(grower)
    if n_missing:
        _assign_missing_at_random(grower.splitter, grower.branches, n_branches)
    enter_categories(grower, task[NODE], missing_branch_of(grower, n_branches))
    hand_to_known(grower, task, n_branches, 0)
    return n_branches
