"""Split a categorical feature whose samples are listed into any two groups of categories.

With one number or two classes, the best grouping is a cut of the categories ordered by their mean
(Fisher 1958, Breiman et al. 1984). Where that does not hold, few categories are grouped in every
way, and many are ordered once by each of the heaviest components.

Grouping many categories gains much even from noise. So a grouping of more than `FREE_CATEGORIES`
is charged what chance would gain, and single categories compete with it.
"""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, on_stack
from treeforge._jit.simd import load, store
from treeforge.kernels.split.categories import (
    GAIN,
    LEFT_ROWS,
    LEFT_WEIGHT,
    RANK,
    START,
    STOP,
    category_row,
    list_categories,
    move_category,
)
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK, padded
from treeforge.kernels.split.left import (
    admissible_gain,
    clear_left,
    clear_sums,
    offer_left,
    spread_may_win,
)
from treeforge.kernels.split.state import (
    ANY_BRANCH,
    LEFT,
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
_GOES_LEFT, _AMOUNT = GAIN, LEFT_ROWS  # the columns of the category table that are free here
_STEPS = (1 << 25) - 1  # means that are closer than such a part of their range count as equal


@inline
def _keep_group(splitter: Splitter, n_categories: int) -> None:
    """Make the best split list the categories that are marked as going left, or the others.

    Unlisted categories go right, so that is the heavier side: unseen ones are to join it.
    """
    best, n_marked = splitter.best, 0
    for category in range(n_categories):
        n_marked += int(category_row(splitter, category)[_GOES_LEFT])
    is_group = splitter.options.groups_categories or n_marked > 1
    is_mirrored = is_group and 2 * best.left_weight > best.known_weight
    for category in range(n_categories):
        row = category_row(splitter, category)
        best.categories[best.n_categories] = int(row[RANK])
        best.n_categories += int(row[_GOES_LEFT]) ^ is_mirrored
    if is_mirrored:
        best.left_weight = best.known_weight - best.left_weight
        best.missing_branch ^= best.missing_branch != ANY_BRANCH


@inline
def _order_by_mean(splitter: Splitter, n_categories: int, component: int) -> None:
    """By that of a component, or of the response if that is -1. The table gets their sums."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    order, by_mean, low = splitter.sorter.order, splitter.categories.by_mean, math.inf
    high = -math.inf
    for category in range(n_categories):
        row, weight, amount = category_row(splitter, category), 0.0, 0.0
        for position in range(int(row[START]), int(row[STOP])):
            sample = order[position] & SAMPLE_MASK
            weight += samples.weight[sample]
            if component < 0:
                residual = samples.response[sample] - totals.origin - totals.offset
                amount += samples.weight[sample] * residual
            for place in range(sample * n_outputs, (sample + (component >= 0)) * n_outputs):
                amount += samples.amount[place] * (samples.component[place] == component)
        row[LEFT_WEIGHT], row[_AMOUNT] = weight, amount
        low, high = min(low, amount / weight), max(high, amount / weight)
    for category in range(n_categories):
        row = category_row(splitter, category)
        share = (row[_AMOUNT] / row[LEFT_WEIGHT] - low) / (high - low) if high > low else 0.0
        by_mean.order[category] = int(share * _STEPS) << SAMPLE_BITS | category
    splitter.methods.sort(by_mean, n_categories)


@inline
def _search_ordered(splitter: Splitter, n_categories: int, charge: float) -> None:
    """Offer the cuts of the ordered categories; with a `group_share`, those near either end."""
    by_mean, share = splitter.categories.by_mean.order, splitter.options.group_share
    left = splitter.left
    most = int(share * n_categories) + 1 if share else n_categories
    is_summed = splitter.totals.n_components == 0 and not splitter.criterion.follows_samples
    begin_attempt(splitter)
    clear_left(splitter)
    for place in range(n_categories - 1):
        row = category_row(splitter, by_mean[place] & SAMPLE_MASK)
        if is_summed:
            left.weight = left.weight + row[LEFT_WEIGHT]
            left.residual = left.residual + row[_AMOUNT]
            left.rows += row[STOP] - row[START]
        else:
            move_category(splitter, by_mean[place] & SAMPLE_MASK, 1.0)
        squares = left.residual * left.residual
        may_win = not is_summed or spread_may_win(splitter, squares, left.weight)
        if may_win and min(place + 1, n_categories - place - 1) <= most:
            offer(splitter, admissible_gain(splitter) - charge, SUBSET, place, left.weight)
    if attempt_leads(splitter):
        for place in range(n_categories):
            row = category_row(splitter, by_mean[place] & SAMPLE_MASK)
            row[_GOES_LEFT] = place <= splitter.best.rank
        _keep_group(splitter, n_categories)


@inline
def _gain_by_chance(splitter: Splitter, n_categories: int) -> float:
    if n_categories <= FREE_CATEGORIES or splitter.options.group_share:
        return 0.0
    totals, whole, squares = splitter.totals, 0.0, 0.0
    for position in range(splitter.sorter.n_known):
        weight = splitter.samples.weight[splitter.sorter.order[position] & SAMPLE_MASK]
        whole, squares = whole + weight, squares + weight * weight
    by_category = totals.cost * squares / (whole * totals.weight) / max(1, totals.n_components - 1)
    return _CHARGE * (n_categories - FREE_CATEGORIES) * by_category


@inline
def _search_orderings(splitter: Splitter, n_categories: int) -> None:
    n_components, sums = splitter.totals.n_components, splitter.totals.component_total
    used, charge = on_stack(np.int64, MAX_ORDERINGS), _gain_by_chance(splitter, n_categories)
    for ordering in range(max(1, min(n_components, MAX_ORDERINGS))):
        heaviest = -1
        for component in range(n_components):
            is_used = False
            for earlier in range(ordering):
                is_used |= used[earlier] == component
            if not is_used and (heaviest < 0 or sums[component] > sums[heaviest]):
                heaviest = component
        used[ordering] = heaviest
        _order_by_mean(splitter, n_categories, heaviest)
        _search_ordered(splitter, n_categories, charge)


@inline
def _search_all_subsets(splitter: Splitter, n_categories: int) -> None:
    """In Gray-code order, so that each subset differs from the last by one category."""
    width, sums = padded(splitter.totals.n_components), splitter.categories.sums
    left = splitter.left
    for category in range(n_categories - 1):
        clear_sums(left, width)
        move_category(splitter, category, 1.0)
        row = sums[category * (width + 4) :]
        row[0], row[1], row[2] = left.weight, left.residual, left.rows
        for component in range(0, width, 8):
            store(row, 4 + component, load(left.components, component, 8))
    begin_attempt(splitter)
    clear_left(splitter)
    subset = 0
    for step in range(1, 1 << (n_categories - 1)):
        category = lowest_bit(step)
        subset ^= 1 << category
        row, sign = sums[category * (width + 4) :], 2.0 * (subset >> category & 1) - 1
        left.weight += sign * row[0]
        left.residual += sign * row[1]
        left.rows += sign * row[2]
        for component in range(0, width, 8):
            moved = load(row, 4 + component, 8) * sign
            store(left.components, component, load(left.components, component, 8) + moved)
        offer_left(splitter, SUBSET, subset)
    if attempt_leads(splitter):
        for category in range(n_categories):
            category_row(splitter, category)[_GOES_LEFT] = splitter.best.rank >> category & 1
        _keep_group(splitter, n_categories)


@kernel
def search_subsets(splitter: Splitter) -> None:
    """Offer the best grouping; or the best single category, unless they are grouped or widened."""
    options, criterion = splitter.options, splitter.criterion
    n_categories = list_categories(splitter)
    is_widened = options.group_share > 0
    if not is_widened and (n_categories > FREE_CATEGORIES or not options.groups_categories):
        splitter.methods.search_one_vs_rest(splitter)
        if options.groups_categories and attempt_leads(splitter) and n_categories > 1:
            for category in range(n_categories):
                row = category_row(splitter, category)
                row[_GOES_LEFT] = row[RANK] == splitter.best.rank
            _keep_group(splitter, n_categories)
    if n_categories < 2 or not (is_widened or options.groups_categories):
        return
    is_restricted = options.min_rows > 1 or options.min_weight > 0
    is_orderable = criterion.orders_categories and splitter.totals.n_components == 0
    is_few = n_categories <= MAX_EXHAUSTED_CATEGORIES and not is_widened
    if is_few and (is_restricted or not is_orderable) and not criterion.follows_samples:
        _search_all_subsets(splitter, n_categories)
    else:
        _search_orderings(splitter, n_categories)


@kernel
def search_drawn_subset(splitter: Splitter) -> None:
    """For extra trees: offer a drawn category against the rest, or a drawn group of them."""
    options, n_categories = splitter.options, list_categories(splitter)
    if n_categories < 2 or splitter.attempt.missing_branch == LEFT:
        return
    share = options.group_share or 0.5 * options.groups_categories
    chosen = draw_below(splitter, n_categories)
    other = (chosen + 1 + draw_below(splitter, n_categories - 1)) % n_categories
    clear_left(splitter)
    for category in range(n_categories):
        goes_left = category == chosen or (share > 0 and draw_fraction(splitter) < share)
        category_row(splitter, category)[_GOES_LEFT] = goes_left and category != other
        if goes_left and category != other:
            move_category(splitter, category, 1.0)
    offer_left(splitter, SUBSET, 0)
    if attempt_leads(splitter):
        _keep_group(splitter, n_categories)
