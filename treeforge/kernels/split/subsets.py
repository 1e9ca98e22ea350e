"""Split a categorical feature into any two groups of categories.

With one number or two classes, the best grouping is a cut of the categories ordered by their mean
(Fisher 1958, Breiman et al. 1984). Where that does not hold, few categories are grouped in every
way, and many are ordered once by each of the heaviest components.

Grouping many categories gains much even from noise. So a grouping of more than `FREE_CATEGORIES`
is charged what chance would gain, and single categories compete with it.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, on_stack, pick
from treeforge._jit.simd import load, store
from treeforge.kernels.heap import heap_pop, heap_push
from treeforge.kernels.split.categories import (
    RANK,
    START,
    STOP,
    category_row,
    mark_as_is_missing,
    move_category,
)
from treeforge.kernels.split.data import NO_RANK, RESIDUAL, ROWS, WEIGHT
from treeforge.kernels.split.left import admissible_gain, clear_left, padded
from treeforge.kernels.split.scratch import SAMPLE_MASK
from treeforge.kernels.split.state import (
    Splitter,
    attempt_leads,
    begin_attempt,
    draw_below,
    draw_fraction,
    offer,
)
from treeforge.kernels.trees import SUBSET

MAX_EXHAUSTED_CATEGORIES = 10
MAX_ORDERINGS = 8
FREE_CATEGORIES = 12
# Noise gains 2/π of a sample's cost for each category, and held-out rows lose as much again.
_CHARGE = 1.25


@inline
def _keep_subset(splitter: Splitter, n_categories: int, last_left: int) -> None:
    """Make the best split the subset of the categories whose place is at most `last_left`."""
    best, places = splitter.best, splitter.subsets.place
    best.kind, best.n_categories = SUBSET, 0
    n_known = n_categories - (splitter.attempt.missing_rank != NO_RANK)
    for category in range(n_known):
        if places[category] <= last_left:
            best.categories[best.n_categories] = int(category_row(splitter, category)[RANK])
            best.n_categories += 1
    if n_known < n_categories:
        best.missing_branch = int(places[n_known] > last_left)
        if best.n_categories == 0 or best.n_categories == n_known:
            mark_as_is_missing(splitter)


@inline
def _search_placed(splitter: Splitter, n_categories: int, last_place: int, charge: float) -> None:
    """Offer the best cut of the categories, arranged by their places."""
    ranks, order, attempt = splitter.samples.rank, splitter.sorter.order, splitter.attempt
    for category in range(n_categories):
        row = category_row(splitter, category)
        for position in range(int(row[START]), int(row[STOP])):
            ranks[order[position] & SAMPLE_MASK] = splitter.subsets.place[category]
    begin_attempt(splitter)
    missing_rank, attempt.missing_rank = attempt.missing_rank, NO_RANK
    attempt.to_beat += charge
    splitter.cut_methods.search_cuts(splitter, 0, last_place)
    attempt.missing_rank = missing_rank
    if attempt_leads(splitter):
        splitter.best.gain -= charge
        _keep_subset(splitter, n_categories, splitter.best.rank)


@inline
def _place_by_mean(splitter: Splitter, n_categories: int, component: int) -> None:
    """With a `group_share`, all but that share at either end get one place."""
    samples, heap, n_outputs = splitter.samples, splitter.subsets.heap, splitter.targets.n_outputs
    for category in range(n_categories):
        row, weight, amount = category_row(splitter, category), 0.0, 0.0
        for position in range(int(row[START]), int(row[STOP])):
            sample = splitter.sorter.order[position] & SAMPLE_MASK
            weight += samples.moments[4 * sample + WEIGHT]
            amount += samples.moments[4 * sample + RESIDUAL]
            for place in range(sample * n_outputs, (sample + (component >= 0)) * n_outputs):
                amount += samples.amount[place] * (samples.component[place] == component)
        heap_push(heap, category, -amount / weight, category)
    share = splitter.options.group_share
    most = int(share * n_categories) + 1 if share else n_categories
    for place in range(n_categories):
        is_inner = most <= place < n_categories - most
        splitter.subsets.place[heap_pop(heap, n_categories - place)] = pick(is_inner, most, place)


@inline
def _gain_by_chance(splitter: Splitter, n_categories: int) -> float:
    if n_categories <= FREE_CATEGORIES or splitter.options.group_share:
        return 0.0
    totals, squares = splitter.totals, 0.0
    for sample in range(splitter.samples.count):
        share = splitter.samples.weight[sample] / totals.weight
        squares += share * share
    by_category = totals.cost * squares / max(1, totals.n_components - 1)
    return _CHARGE * (n_categories - FREE_CATEGORIES) * by_category


@inline
def _search_orderings(splitter: Splitter, n_categories: int) -> None:
    n_components, sums = splitter.totals.n_components, splitter.totals.component_total
    order, by_category = splitter.sorter.order, splitter.subsets.order
    used, charge = on_stack(np.int64, MAX_ORDERINGS), _gain_by_chance(splitter, n_categories)
    for position in range(splitter.samples.count if n_components else 0):
        by_category[position] = order[position]  # searching cuts overwrites the order
    for ordering in range(max(1, min(n_components, MAX_ORDERINGS))):
        heaviest = -1
        for component in range(n_components):
            is_used = False
            for earlier in range(ordering):
                is_used |= used[earlier] == component
            if not is_used and (heaviest < 0 or sums[component] > sums[heaviest]):
                heaviest = component
        used[ordering] = heaviest
        for position in range(splitter.samples.count if ordering else 0):
            order[position] = by_category[position]
        _place_by_mean(splitter, n_categories, heaviest)
        _search_placed(splitter, n_categories, n_categories - 1, charge)


@inline
def _search_all_subsets(splitter: Splitter, n_categories: int) -> None:
    """In Gray-code order, so that each subset differs from the last by one category."""
    width, sums, left = padded(splitter.totals.n_components), splitter.subsets.sums, splitter.left
    for category in range(n_categories):
        clear_left(splitter)
        move_category(splitter, category, 1.0)
        row = sums[category * (width + 4) :]
        row[WEIGHT], row[RESIDUAL], row[ROWS] = left.weight, left.residual, left.rows
        for component in range(0, width, 8):
            store(row, 4 + component, load(left.components, component, 8))
    clear_left(splitter)
    subset = 0
    for step in range(1, 1 << (n_categories - 1)):
        category = lowest_bit(step)
        subset ^= 1 << category
        row, sign = sums[category * (width + 4) :], 2.0 * (subset >> category & 1) - 1
        left.weight += sign * row[WEIGHT]
        left.residual += sign * row[RESIDUAL]
        left.rows += sign * row[ROWS]
        for component in range(0, width, 8):
            moved = load(row, 4 + component, 8) * sign
            store(left.components, component, load(left.components, component, 8) + moved)
        offer(splitter, admissible_gain(splitter), SUBSET, subset, left.weight)
    if attempt_leads(splitter):
        for category in range(n_categories):
            splitter.subsets.place[category] = 1 - (splitter.best.rank >> category & 1)
        _keep_subset(splitter, n_categories, 0)


@kernel
def search_subsets(splitter: Splitter, low: int, high: int) -> None:
    """Offer the best grouping. Missing values that take part are one more category."""
    options, criterion = splitter.options, splitter.criterion
    if high - low >= FREE_CATEGORIES and not options.group_share:
        splitter.methods.search_one_vs_rest(splitter, low, high)
        begin_attempt(splitter)
    if splitter.attempt.missing_branch == 0:
        return  # the first attempt has tried them on both sides
    n_categories = splitter.methods.list_categories(splitter, low, high)
    is_restricted = options.min_rows > 1 or options.min_weight > 0
    is_orderable = criterion.orders_categories and splitter.totals.n_components == 0
    is_few = n_categories <= MAX_EXHAUSTED_CATEGORIES and not options.group_share
    if is_few and (is_restricted or not is_orderable) and not criterion.follows_samples:
        _search_all_subsets(splitter, n_categories)
    else:
        _search_orderings(splitter, n_categories)


@kernel
def search_drawn_subset(splitter: Splitter, low: int, high: int) -> None:
    """For extra trees: offer a drawn category against the rest, or a drawn group of them."""
    if splitter.attempt.missing_branch == 0:
        return
    options, places = splitter.options, splitter.subsets.place
    n_categories = splitter.methods.list_categories(splitter, low, high)
    share = options.group_share or 0.5 * options.groups_categories
    for category in range(n_categories):
        places[category] = draw_fraction(splitter) >= share if share else 1
    chosen = draw_below(splitter, n_categories)
    other = (chosen + 1 + draw_below(splitter, n_categories - 1)) % n_categories
    places[chosen], places[other] = 0, 1
    _search_placed(splitter, n_categories, 1, 0.0)


@kernel
def search_one_or_group(splitter: Splitter, low: int, high: int) -> None:
    """One category against the rest, unless that split is being widened."""
    if splitter.options.group_share:
        splitter.methods.search_subsets(splitter, low, high)
    else:
        splitter.methods.search_one_vs_rest(splitter, low, high)
