"""Splits of a categorical feature: one category against the rest, or a branch for each.

Where missing values take part, they come first as a category of their own, and then, with
`missing_branch` 0 and the lowest rank, as an addition to each category in turn.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge.kernels.split.cuts import search_single_categories
from treeforge.kernels.split.data import NO_RANK
from treeforge.kernels.split.left import admissible_gain, clear_left, is_large_enough, move_sample
from treeforge.kernels.split.ratio import weight_bits
from treeforge.kernels.split.scratch import SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.sorting import sort_samples
from treeforge.kernels.split.state import NO_GAIN, Splitter, attempt_leads, offer
from treeforge.kernels.trees import MULTIWAY, SUBSET, THRESHOLD

# The columns of the category table. START and STOP are positions in the sorter's `order`.
RANK, START, STOP, LEFT_WEIGHT, LEFT_ROWS, GAIN = range(6)
TABLE_WIDTH = 6


@inline
def category_row(splitter: Splitter, category: int) -> F64s:
    """One row of the category table."""
    return splitter.categories.table[category * TABLE_WIDTH : (category + 1) * TABLE_WIDTH]


@kernel
def list_categories(splitter: Splitter, low: int, high: int) -> int:
    """Sort the samples, enter each rank and its place in the table, and count the ranks."""
    sort_samples(splitter, low, high)
    order, count, n_categories, start = splitter.sorter.order, splitter.samples.count, 0, 0
    for stop in range(1, count + 1):
        if stop == count or order[stop] >> SAMPLE_BITS != order[start] >> SAMPLE_BITS:
            row = category_row(splitter, n_categories)
            row[RANK], row[START], row[STOP] = order[start] >> SAMPLE_BITS, start, stop
            n_categories, start = n_categories + 1, stop
    return n_categories


@inline
def move_category(splitter: Splitter, category: int, sign: float) -> None:
    """Move a category's samples to the left (+1) or back (-1)."""
    row = category_row(splitter, category)
    for position in range(int(row[START]), int(row[STOP])):
        move_sample(splitter, splitter.sorter.order[position] & SAMPLE_MASK, sign)


@kernel
def score_categories(splitter: Splitter, first: int, stop: int, sides: int) -> None:
    """Enter the weight, rows and gain of each category from `first` on, with those before added."""
    clear_left(splitter)
    for category in range(first):
        move_category(splitter, category, 1.0)
    for category in range(first, stop):
        move_category(splitter, category, 1.0)
        row = category_row(splitter, category)
        row[LEFT_WEIGHT], row[LEFT_ROWS] = splitter.left.weight, splitter.left.rows
        row[GAIN] = (
            admissible_gain(splitter) if sides == 2 else splitter.criterion.gain(splitter, 1)
        )
        if first or splitter.criterion.follows_samples:
            move_category(splitter, category, -1.0)
        else:
            clear_left(splitter)


@inline
def mark_as_is_missing(splitter: Splitter) -> None:
    """Restate the best split, which parts missing values from all else, as a cut below them."""
    best = splitter.best
    best.kind, best.rank = THRESHOLD, splitter.attempt.missing_rank - 1
    best.n_categories, best.missing_branch = 0, 1


@kernel
def search_one_vs_rest(splitter: Splitter, low: int, high: int) -> None:
    """Offer each category against the rest."""
    first = int(splitter.attempt.missing_branch == 0)
    if first or not search_single_categories(splitter, low, high):
        n_categories = splitter.methods.list_categories(splitter, low, high)
        splitter.methods.score_categories(splitter, first, n_categories, 2)
        for category in range(first, n_categories):
            row = category_row(splitter, category)
            offer(splitter, row[GAIN], SUBSET, int(row[RANK]), row[LEFT_WEIGHT])
    if attempt_leads(splitter) and splitter.best.rank == splitter.attempt.missing_rank:
        mark_as_is_missing(splitter)


@inline
def _offer_branches(splitter: Splitter, first: int, stop: int, host: int, hosted: F64s) -> None:
    """Offer a branch for each category; `hosted` replaces the row of `host`, if there is one."""
    gain, information, n_large = 0.0, 0.0, 0
    for category in range(first, stop):
        row = hosted if category == host else category_row(splitter, category)
        gain += row[GAIN]
        information += weight_bits(row[LEFT_WEIGHT])
        n_large += is_large_enough(splitter, row[LEFT_ROWS], row[LEFT_WEIGHT])
    if n_large < (2 if splitter.options.allows_small_branches else stop - first):
        return
    offer(splitter, gain, MULTIWAY, 0, 0.0)
    if attempt_leads(splitter):
        best = splitter.best
        best.n_categories, best.branch_information = stop - first, information
        best.missing_branch = host - first if host >= 0 else best.missing_branch
        for category in range(first, stop):
            best.categories[category - first] = int(category_row(splitter, category)[RANK])


@inline
def _best_host(splitter: Splitter, n_categories: int) -> int:
    """The category whose branch gains most from the missing values, which are category 0."""
    alone, host, best_change = splitter.categories.gain_alone, 1, NO_GAIN
    splitter.methods.score_categories(splitter, 0, n_categories, 1)
    for category in range(1, n_categories):
        row = category_row(splitter, category)
        is_small = not is_large_enough(splitter, row[LEFT_ROWS], row[LEFT_WEIGHT])
        alone[category] = NO_GAIN if is_small else row[GAIN]  # a small branch needs them
    splitter.methods.score_categories(splitter, 1, n_categories, 1)
    for category in range(1, n_categories):
        change = category_row(splitter, category)[GAIN] - alone[category]
        if change > best_change + splitter.best.tolerance:
            host, best_change = category, change
    return host


@kernel
def search_multiway(splitter: Splitter, low: int, high: int) -> None:
    """Offer a branch for each category. Missing values that take part join the best for them."""
    methods = splitter.methods
    n_categories = methods.list_categories(splitter, low, high)
    if splitter.attempt.missing_rank == NO_RANK:
        methods.score_categories(splitter, 0, n_categories, 1)
        _offer_branches(splitter, 0, n_categories, -1, category_row(splitter, 0))
    elif splitter.attempt.missing_branch == 1:
        clear_left(splitter)
        move_category(splitter, n_categories - 1, 1.0)
        offer(splitter, admissible_gain(splitter), SUBSET, high, splitter.left.weight)
        if attempt_leads(splitter):
            mark_as_is_missing(splitter)
    else:
        host, hosted = _best_host(splitter, n_categories), category_row(splitter, n_categories)
        for column in range(TABLE_WIDTH):
            hosted[column] = category_row(splitter, host)[column]
        methods.score_categories(splitter, 0, n_categories, 1)
        _offer_branches(splitter, 1, n_categories, host, hosted)
