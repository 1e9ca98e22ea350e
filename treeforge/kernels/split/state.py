"""The state of a split search.

A node's rows become `Samples`, which the criterion sums up in `Totals`. For each feature the
samples get their ranks, and a method offers candidates to the best `Split`. A candidate's gain is
the fall in cost. Kernels call each other through `CriterionKernels`, `FeatureMethods` and
`CutMethods`, which `treeforge.learn.strategies` fills, so that a fit compiles only what it uses.
"""

import math
from collections.abc import Callable

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U32s
from treeforge._jit.scalars import below, random_bits
from treeforge.kernels.split import scratch
from treeforge.kernels.split.data import Columns, Samples, Targets, Totals

NO_GAIN = -math.inf
ANY_BRANCH = -1

Gather = Callable[[Columns, Samples, scratch.Sparse, int], tuple[int, int]]
"""Gives the samples their ranks in a feature, and returns the lowest and the highest."""


class CriterionKernels(Struct):
    """What the search asks of a criterion. See `treeforge.kernels.criteria`."""

    summarise: Callable[["Splitter"], None]
    gain: Callable[["Splitter", int], float]  # of the left side alone (1), or of both sides (2)
    is_bounded: bool  # whether the gain is at most the scaled spread
    follows_samples: bool  # whether the gain needs more than sums, and so hears of each sample:
    follow: Callable[["Splitter", int, float], None]  # as in `move_sample`; sample -1 clears
    orders_categories: bool  # whether the best subset is a cut of the categories by their mean


class FeatureMethods(Struct):
    """How features are chosen and searched. Searches are given the lowest and the highest rank."""

    choose: Callable[["Splitter"], None]
    choose_located: Callable[["Splitter"], None]  # the second step of choosing in sparse columns
    try_feature: Callable[["Splitter", int], bool]  # whether the feature varies in the node
    gather: Gather
    search_numbers: Callable[["Splitter", int, int], None]
    search_categories: Callable[["Splitter", int, int], None]
    search_one_vs_rest: Callable[["Splitter", int, int], None]
    search_subsets: Callable[["Splitter", int, int], None]
    list_categories: Callable[["Splitter", int, int], int]
    score_categories: Callable[["Splitter", int, int, int], None]
    search_missing: Callable[["Splitter", int, int], None]
    search_known: Callable[["Splitter", int, int], None]
    search_both_directions: Callable[["Splitter", int, int], None]


class CutMethods(Struct):
    """The exact searches among ranks, from which `cuts` picks the quickest."""

    search_cuts: Callable[["Splitter", int, int], None]
    search_pairs: Callable[["Splitter", int, int, bool], None]
    search_component_pairs: Callable[["Splitter", int, int, bool], None]
    search_histogram: Callable[["Splitter", int, int, int, bool], None]
    fill_component_buckets: Callable[["Splitter", int, int, int, bool], None]
    sweep_moments: Callable[["Splitter", int, int], None]
    sweep_components: Callable[["Splitter", int, int], None]
    sort: Callable[[scratch.Sorter, int, int, int], None]


class Options(Struct):
    """Which splits are allowed."""

    min_rows: float  # on each side
    min_weight: float
    allows_small_branches: bool  # multiway: only two branches need be that large
    groups_categories: bool  # any subset of categories may go left, as against a single one
    group_share: float  # while a one-vs-rest split is widened: the most that it may take
    features: I32s
    max_features: int
    shuffles_features: bool
    directions: I32s  # monotonic constraints by feature, or empty


class Node(Struct):
    """What is known of the node, apart from its samples."""

    constant_features: int  # a bit for each of the first 63 features
    lower_bound: float  # on its value, from monotonic constraints
    upper_bound: float


class Attempt(Struct):
    """The search of one feature, with one way of treating its missing values."""

    number: int
    feature: int
    direction: int
    missing_rank: int  # the rank that missing values have in this attempt, or NO_RANK
    missing_branch: int
    to_beat: float  # a gain must exceed it to matter


class Left(Struct):
    """The left statistics of a candidate: the sums of the samples that go left."""

    weight: float
    residual: float
    rows: float
    components: F64s


class Split(Struct):
    """The best candidate so far."""

    gain: float
    tolerance: float  # gains this close are tied, whatever the order of their sums
    feature: int
    kind: int
    rank: int  # THRESHOLD: ranks up to it go left. SUBSET: the one that does, unless it lists them
    threshold: float  # NaN stands for the midpoint
    n_categories: int
    categories: I64s  # ranks in ascending order
    missing_branch: int  # ANY_BRANCH where missing values took no part in the choice
    left_weight: float
    known_weight: float
    branch_information: float  # MULTIWAY: the sum of w log2 w over the branches' weights
    attempt: int
    kept_attempt: int  # if it is `attempt`, the samples' ranks need not be fetched again:
    kept_ranks: U32s


class Chooser(Struct):
    """The state of a way to choose among features, in a subclass. Most need none."""


class Splitter(Struct):
    """One thread's split search."""

    # For the whole fit
    columns: Columns
    targets: Targets
    criterion: CriterionKernels
    methods: FeatureMethods
    cut_methods: CutMethods
    options: Options
    # For a tree
    seed: int
    n_draws: int
    # For a node
    node: Node
    samples: Samples
    totals: Totals
    best: Split
    # For a feature
    attempt: Attempt
    left: Left
    # Working memory
    chooser: Chooser
    sorter: scratch.Sorter
    class_table: scratch.ClassTable
    pairs: scratch.Pairs
    block: scratch.Block
    histogram: scratch.Histogram
    categories: scratch.Categories
    subsets: scratch.Subsets
    drawn: scratch.Drawn
    missing: scratch.Missing
    sparse: scratch.Sparse


@inline
def draw_below(splitter: Splitter, limit: int) -> int:
    """A random integer in [0, limit)."""
    splitter.n_draws += 1
    return below(random_bits(splitter.seed, splitter.n_draws), limit)


@inline
def draw_fraction(splitter: Splitter) -> float:
    """A random number in [0, 1)."""
    return draw_below(splitter, 1 << 53) * 2.0**-53


@inline
def begin_attempt(splitter: Splitter) -> None:
    """From now on a candidate must be better than the best, not just as good."""
    attempt, best = splitter.attempt, splitter.best
    attempt.number += 1
    attempt.to_beat = best.gain + best.tolerance


@inline
def attempt_leads(splitter: Splitter) -> bool:
    """Whether the best split comes from the present attempt."""
    return splitter.best.attempt == splitter.attempt.number


@inline
def offer(splitter: Splitter, gain: float, kind: int, rank: int, left_weight: float) -> None:
    """Keep a candidate if it is the best. Ties go to the earlier attempt, then the lower rank."""
    attempt, best = splitter.attempt, splitter.best
    if gain > attempt.to_beat and (gain > best.gain + best.tolerance or rank < best.rank):
        best.gain, best.feature, best.attempt = gain, attempt.feature, attempt.number
        best.kind, best.rank, best.threshold, best.n_categories = kind, rank, math.nan, 0
        best.left_weight, best.known_weight = left_weight, splitter.totals.weight
        best.missing_branch = attempt.missing_branch
        attempt.to_beat = gain - best.tolerance
