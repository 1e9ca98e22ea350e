"""Carry out the best split: enter it in the draft and hand the node's samples to its children."""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import pick, prefetch, random_bits, read_four_bytes
from treeforge.kernels.grow.state import DEPTH, NODE, START, Branches, Grower, rows_at
from treeforge.kernels.split.buckets import AHEAD
from treeforge.kernels.split.sorting import rank_mask
from treeforge.kernels.split.state import ANY_BRANCH, LEFT, Splitter, draw_fraction
from treeforge.kernels.trees import LIST_HEADER, MISSING_RIGHT, MULTIWAY, SUBSET, THRESHOLD

_WRAP = (1 << 32) - 1


@inline
def _enter_cut(grower: Grower, node: int, below: int, above: int, missing_branch: int) -> None:
    """Write a split between these ranks into the draft."""
    draft, best = grower.draft, grower.splitter.best
    parts_missing = above == grower.splitter.columns.missing_rank[best.feature]
    draft.threshold[node] = pick(parts_missing, math.inf, best.threshold)
    draft.low_rank[node], draft.high_rank[node] = below, above
    draft.flags[node] |= THRESHOLD | missing_branch * MISSING_RIGHT


@inline
def _enter_categories(grower: Grower, node: int, missing_branch: int) -> None:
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
def _hand_to_two(grower: Grower, task: I64s, span: int, is_plain: bool) -> tuple[int, int, int]:
    """Ranks from `span` below the best one up to it go left. Return their number, and the ranks
    around the cut. The left child's range fills from its start, and the right's from its end."""
    splitter, best, columns = grower.splitter, grower.splitter.best, grower.splitter.columns
    samples, is_sparse = splitter.samples, len(columns.ranks) == 0
    rows, weights, targets = samples.row, samples.weight, samples.target
    child_rows, child_weights, child_targets = rows_at(grower, task[DEPTH] + 1, task[START])
    column, mask, row_bytes = columns.ranks, 0, columns.row_bytes
    if is_sparse:
        splitter.methods.gather(columns, samples, splitter.sorter, best.feature)
    else:
        column, mask = column[columns.rank_start[best.feature] :], rank_mask(columns, best.feature)
    # Counted from just above the cut, the ranks on the left wrap round to the highest distances.
    above, nearest, farthest, left, last = best.rank + 1, _WRAP, 0, 0, samples.count - 1
    missing_rank, chance, drawn_weight = columns.missing_rank[best.feature], 0.0, 0.0
    if not is_plain:
        is_drawn = best.missing_branch == ANY_BRANCH
        chance = best.left_weight / best.known_weight if is_drawn else best.missing_branch == LEFT
    for sample in range(samples.count):
        if is_plain or not is_sparse:
            prefetch(column, rows[sample + AHEAD] * row_bytes)
            rank = read_four_bytes(column, rows[sample] * row_bytes) & mask
        else:
            rank = samples.rank[sample]
        distance = rank - above & _WRAP
        nearest, farthest = min(nearest, distance), max(farthest, distance)
        goes_left = int(distance >= _WRAP - span)
        if not is_plain:
            drawn = random_bits(splitter.seed, splitter.n_draws + sample + 1) >> 10
            is_drawn_left = (rank == missing_rank) & (drawn < chance * 2.0**53)
            goes_left = goes_left & (rank != missing_rank) | is_drawn_left
            drawn_weight += weights[sample] * is_drawn_left
        place = left + (last & goes_left - 1)
        child_rows[place], child_weights[place] = rows[sample], weights[sample]
        child_targets[place], left, last = targets[sample], left + goes_left, last - 1
    if not is_plain and best.has_missing and best.missing_branch == ANY_BRANCH:
        splitter.n_draws += samples.count
        best.left_weight += drawn_weight
    return left, above + farthest & _WRAP, above + nearest


@kernel
def divide_in_two(grower: Grower, task: I64s) -> None:
    """By a threshold, or by one category against the rest."""
    best, branches = grower.splitter.best, grower.branches
    if best.kind == SUBSET:
        best.rank = best.categories[0] = best.categories[0] if best.n_categories else best.rank
        best.n_categories = 1
    span = pick(best.kind == SUBSET, 0, best.rank)
    if best.has_missing or len(grower.splitter.columns.ranks) == 0:
        n_left, below, above = _hand_to_two(grower, task, span, False)
    else:
        n_left, below, above = _hand_to_two(grower, task, span, True)
    branches.stop[0], branches.stop[1] = n_left, grower.splitter.samples.count
    missing_branch = best.missing_branch
    if missing_branch == ANY_BRANCH:
        missing_branch = _default_branch(grower, n_left, best.left_weight)
    if best.kind == SUBSET:
        _enter_categories(grower, task[NODE], missing_branch)
    else:
        _enter_cut(grower, task[NODE], below, above, missing_branch)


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
        branch = (
            int(ranks[sample] > best.rank) if best.kind == THRESHOLD else of_rank[ranks[sample]]
        )
        branch = pick(ranks[sample] == missing_rank, best.missing_branch, branch)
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
def enter_split(grower: Grower, node: int, n_branches: int) -> None:
    """Write the split into the draft. Missing values follow the learnt branch, or the heaviest."""
    best, samples, weights = grower.splitter.best, grower.splitter.samples, grower.branches.weight
    missing_branch, below, above = best.missing_branch, 0, _WRAP
    if missing_branch == ANY_BRANCH:
        missing_branch = 0
        for index in range(1, n_branches):
            missing_branch = pick(weights[index] > weights[missing_branch], index, missing_branch)
        if n_branches == 2 and grower.limits.sends_missing_by_rows:
            missing_branch = _default_branch(grower, grower.branches.stop[0], weights[0])
    if best.kind != THRESHOLD:
        _enter_categories(grower, node, missing_branch)
        return
    for sample in range(samples.count):
        rank = samples.rank[sample]
        below = max(below, pick(rank <= best.rank, rank, 0))
        above = min(above, pick(rank <= best.rank, _WRAP, rank))
    _enter_cut(grower, node, below, above, missing_branch)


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
    enter_split(grower, task[NODE], n_branches)
    hand_to_known(grower, task, n_branches, 0)
    return n_branches
