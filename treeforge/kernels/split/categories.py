"""Splits of a categorical feature whose samples are listed: one against the rest, or multiway."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge.kernels.split.data import SAMPLE_BITS
from treeforge.kernels.split.left import admissible_gain, clear_left, is_large_enough, move_samples
from treeforge.kernels.split.ratio import weight_bits
from treeforge.kernels.split.state import (
    ANY_BRANCH,
    LEFT,
    NO_GAIN,
    RIGHT,
    Splitter,
    attempt_leads,
    offer,
)
from treeforge.kernels.trees import MULTIWAY, SUBSET

# The columns of the category table. START and STOP are positions in the sorter's `order`.
RANK, START, STOP, LEFT_WEIGHT, LEFT_ROWS, GAIN = range(6)
TABLE_WIDTH = 6


@inline
def category_row(splitter: Splitter, category: int) -> F64s:
    """One row of the category table."""
    return splitter.categories.table[category * TABLE_WIDTH : (category + 1) * TABLE_WIDTH]


@inline
def list_categories(splitter: Splitter) -> int:
    """Enter each known rank and its place in the table, and count the ranks."""
    order, count, n_categories, stop = splitter.sorter.order, splitter.sorter.n_known, 0, 0
    while stop < count:
        row, rank = category_row(splitter, n_categories), order[stop] >> SAMPLE_BITS
        row[RANK], row[START], n_categories = rank, stop, n_categories + 1
        while stop < count and order[stop] >> SAMPLE_BITS == rank:
            stop += 1
        row[STOP] = stop
    return n_categories


@inline
def move_category(splitter: Splitter, category: int, sign: float) -> None:
    """Move a category's samples to the left (1) or back (-1)."""
    row = category_row(splitter, category)
    move_samples(splitter, int(row[START]), int(row[STOP]), sign)


@kernel
def score_categories(splitter: Splitter, n_categories: int, sides: int) -> None:
    """Enter the weight, rows and gain of each category, with missing values that go left."""
    clear_left(splitter)
    for category in range(n_categories):
        move_category(splitter, category, 1.0)
        row = category_row(splitter, category)
        row[LEFT_WEIGHT], row[LEFT_ROWS] = splitter.left.weight, splitter.left.rows
        gain = admissible_gain(splitter) if sides == 2 else splitter.criterion.gain(splitter, 1)
        row[GAIN] = gain
        if splitter.criterion.follows_samples:
            move_category(splitter, category, -1.0)
        else:
            clear_left(splitter)


@kernel
def search_one_vs_rest(splitter: Splitter) -> None:
    """Offer each category against the rest."""
    n_categories = list_categories(splitter)
    splitter.methods.score_categories(splitter, n_categories, 2)
    for category in range(n_categories):
        row = category_row(splitter, category)
        offer(splitter, row[GAIN], SUBSET, int(row[RANK]), row[LEFT_WEIGHT])


@inline
def _score_alone(splitter: Splitter, n_categories: int) -> None:
    splitter.attempt.missing_branch = ANY_BRANCH
    splitter.methods.score_categories(splitter, n_categories, 1)
    splitter.attempt.missing_branch = LEFT


@inline
def _host_missing(splitter: Splitter, n_categories: int) -> int:
    """Score the branches, with missing values in the one that gains most by them; return that."""
    alone, host, best_change = splitter.categories.gain_alone, 0, NO_GAIN
    _score_alone(splitter, n_categories)
    for category in range(n_categories):
        row = category_row(splitter, category)
        is_small = not is_large_enough(splitter, row[LEFT_ROWS], row[LEFT_WEIGHT])
        alone[category] = NO_GAIN if is_small else row[GAIN]  # a small branch needs them
    splitter.methods.score_categories(splitter, n_categories, 1)
    for category in range(n_categories):
        change = category_row(splitter, category)[GAIN] - alone[category]
        if change > best_change + splitter.best.tolerance:
            host, best_change = category, change
    row = category_row(splitter, host)
    weight, rows, gain = row[LEFT_WEIGHT], row[LEFT_ROWS], row[GAIN]
    _score_alone(splitter, n_categories)
    row[LEFT_WEIGHT], row[LEFT_ROWS], row[GAIN] = weight, rows, gain
    return host


@kernel
def search_multiway(splitter: Splitter) -> None:
    """Offer a branch for each category. Missing values that take part join the best for them."""
    n_categories, branch = list_categories(splitter), splitter.attempt.missing_branch
    if branch == RIGHT or n_categories < 2:
        return
    if branch == LEFT:
        branch = _host_missing(splitter, n_categories)
    else:
        splitter.methods.score_categories(splitter, n_categories, 1)
    gain, information, n_large, best = 0.0, 0.0, 0, splitter.best
    for category in range(n_categories):
        row = category_row(splitter, category)
        gain += row[GAIN]
        information += weight_bits(row[LEFT_WEIGHT])
        n_large += is_large_enough(splitter, row[LEFT_ROWS], row[LEFT_WEIGHT])
    if n_large >= (2 if splitter.options.allows_small_branches else n_categories):
        offer(splitter, gain, MULTIWAY, 0, 0.0)
    if attempt_leads(splitter):
        best.n_categories, best.branch_information = n_categories, information
        best.missing_branch = branch
        for category in range(n_categories):
            best.categories[category] = int(category_row(splitter, category)[RANK])
