"""The state of a split search.

A node's rows become `Samples`, which are summed up in `Totals`. Features are drawn eight at a time,
and a method offers their candidates to the best `Split`. A candidate's gain is the fall in cost.
Kernels call each other through `CriterionKernels` and `Methods`, which `treeforge.learn.wiring`
fills, so that a fit compiles only what it uses.
"""

import math
from collections.abc import Callable

from treeforge._jit.compile import inline
from treeforge._jit.memory import F32s, F64s, I32s, I64s, Struct, U8s, U32s
from treeforge._jit.scalars import below, random_bits
from treeforge.kernels.split.data import Columns, Samples, Sums, Targets, Totals

NO_GAIN = -math.inf
LANES = 8

# Where a candidate sends missing values. With ANY_BRANCH they take no part in its score.
ANY_BRANCH, LEFT, RIGHT = -1, 0, 1
MISSING_RULES = ("random", "learn", "auto")
RANDOM, LEARN, AUTO = range(3)


class Sorter(Struct):
    """Samples in the order of their ranks in one feature."""

    order: I64s
    n_listed: int  # in a sparse column, samples whose value is zero may be left out
    n_known: int  # missing values come last
    spare_order: I64s
    digit_counts: U32s
    place_of_row: I64s  # for sparse tables: `first_place` plus the row's sample, or less
    first_place: int


class Lanes(Struct):
    """The features that are searched together, and the working memory of `lanes`."""

    count: int
    feature: I32s
    first_place: int  # of lane 0, among the features that the node has drawn
    max_samples: int  # of a small node
    max_components: int  # of a node that is scanned in lanes; -1 if none is
    parts_pairs: bool  # whether any feature that varies may part two samples
    index_mask: int  # the low bits of a key, which number its sample
    keys: U32s
    singles: F32s  # the scan's tables, in the one of these that has its type
    doubles: F64s
    has_pairs: bool  # whether those hold the node's samples
    scanned: int  # a bit for each lane
    categorical: int
    has_missing: bool  # and if so, by lane:
    missing_branch: I32s
    missing_sums: F64s  # weights, rows, then residuals or each component
    gain: F64s  # the scan's result, by lane
    left_weight: F64s
    rank: U32s
    tie: float  # the share of its gains that may be rounding


class Histogram(Struct):
    """The working memory of `histogram`. Buckets are zero between uses."""

    can_count: bool  # whether there are two classes with whole weights
    max_components: int
    moment_buckets: F64s
    count_buckets: I64s
    component_buckets: F64s
    moment_prefix: F64s
    count_prefix: I64s
    component_prefix: F64s
    size: int  # of each column of a table
    tables: F64s  # one for each lane
    bins: I32s
    bucket_counts: I32s
    table: F64s  # those of the present lane
    bin: I32s
    n_buckets: int  # that hold a sample
    slot: int
    top_bound: float
    sample_bins: U8s  # for each table
    kept_attempt: int  # while the best split is from it, `kept_ranks` serve to divide the node
    kept_ranks: U32s  # exact around the cut


class CategoryTable(Struct):
    """The working memory of `categories` and `subsets`."""

    table: F64s
    gain_alone: F64s
    by_mean: Sorter  # rows of the table, in the order in which they go left
    sums: F64s


class Missing(Struct):
    """The samples that have no value in the feature under search."""

    sums: Sums
    known: Totals  # of the others
    drift: float  # while those stand for the node's: their mean less the node's
    variance: float  # of a sum of all the node's samples; negative until it is needed


class ClassTable(Struct):
    """By class, for finding those that a node has."""

    weight: F64s  # zero between uses
    is_present: I64s  # a bit each; zero between uses
    component: I32s


class Extension(Struct):
    """The state of a criterion, a response or a way to choose features, in a subclass."""


class CriterionKernels(Struct):
    """What the search asks of a criterion. See `treeforge.kernels.criteria`."""

    summarise: Callable[["Splitter"], None]
    bound_gain: Callable[["Splitter"], None]  # sets the totals' scale and factors
    gain: Callable[["Splitter", int], float]  # of the left side alone (1), or of both sides (2)
    scan_responses: Callable[["Splitter"], None]
    scan_classes: Callable[["Splitter"], None]
    score_buckets: Callable[["Splitter"], float]
    sweep_responses: Callable[["Splitter", int, int], None]
    sweep_components: Callable[["Splitter", int, int], None]
    orders_categories: bool  # whether the best subset is a cut of the categories by their mean
    # A gain that needs more than sums hears of each sample that joins (1) or leaves (-1) the left
    # side (True) or the node (False). Sample -1 clears the left side.
    follows_samples: bool
    follow: Callable[["Splitter", int, float, bool], None]
    state: Extension


class Methods(Struct):
    """The searches. Those of the features in the lanes return a bit for each that varies."""

    has_response: bool
    respond: Callable[[Samples, Extension], None]  # fills `response`
    response_state: Extension
    choose: Callable[["Splitter"], None]
    search_small: Callable[["Splitter"], int]
    search_large: Callable[["Splitter"], int]
    sort_lanes: Callable[[U32s, int], None]
    scan_with_missing: Callable[["Splitter", int, int], None]
    gather: Callable[[Columns, Samples, Sorter, int], None]
    list_samples: Callable[["Splitter", int], bool]  # whether the feature varies
    sort: Callable[[Sorter, int], None]
    search_listed: Callable[["Splitter", int], None]
    search_cuts: Callable[["Splitter"], None]
    search_categories: Callable[["Splitter"], None]
    search_one_vs_rest: Callable[["Splitter"], None]
    score_categories: Callable[["Splitter", int, int], None]
    search_missing: Callable[["Splitter"], None]
    learn_if_blurred: Callable[["Splitter"], None]
    search_together: Callable[["Splitter", int], int]
    add_up_counts: Callable[["Splitter", I32s], None]
    add_up_moments: Callable[["Splitter", I32s], None]
    add_up_classes: Callable[["Splitter", I32s], None]
    score_class_buckets: Callable[["Splitter"], float]
    search_summed: Callable[["Splitter"], None]  # a feature whose samples are added up, not listed
    search_inside: Callable[["Splitter"], None]


class SplitRules(Struct):
    """Which splits are allowed."""

    min_rows: float  # on each side
    min_weight: float
    allows_small_branches: bool  # multiway: only two branches need be that large
    lists_categories: bool  # whether their splits are other than the best one against the rest
    groups_categories: bool  # any subset of categories may go left, as against a single one
    group_share: float  # while a one-vs-rest split is widened: the most that it may take
    missing_rule: int
    features: I32s
    max_features: int
    shuffles_features: bool
    directions: I32s  # monotonic constraints by feature, or empty
    interactions: I32s  # empty, or a row for each state: by feature, where the next starts, or -1


class Node(Struct):
    """What is known of the node, apart from its samples."""

    constant_features: int  # a bit for each of the first 63 features
    lower_bound: float  # on its value, from monotonic constraints
    upper_bound: float
    interaction_row: int  # where its state starts in `SplitRules.interactions`


class Attempt(Struct):
    """The search of one feature, with one way of treating its missing values."""

    number: int
    feature: int
    place: int  # of the feature, among those that the node has drawn
    direction: int
    has_missing: bool
    missing_branch: int
    to_beat: float  # a gain must exceed it to matter
    search: Callable[["Splitter"], None]


class Split(Struct):
    """The best candidate so far."""

    gain: float
    tolerance: float  # gains this close are tied, whatever the order of their sums
    feature: int
    place: int
    attempt: int
    kind: int
    rank: int  # THRESHOLD: ranks up to it go left. SUBSET: the one that does, unless it lists them
    threshold: float  # NaN stands for the midpoint
    n_categories: int
    categories: I64s  # ranks in ascending order
    has_missing: bool
    missing_branch: int
    left_weight: float
    known_weight: float
    branch_information: float  # MULTIWAY: the sum of w log2 w over the branches' weights


class Splitter(Struct):
    """One thread's split search."""

    # For the whole fit
    columns: Columns
    targets: Targets
    criterion: CriterionKernels
    methods: Methods
    options: SplitRules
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
    left: Sums
    missing: Missing
    # Working memory
    chooser: Extension
    lanes: Lanes
    histogram: Histogram
    sorter: Sorter
    class_table: ClassTable
    categories: CategoryTable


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
def turn_to_lane(splitter: Splitter, lane: int) -> None:
    """Make the lane's feature the one under search, so far without missing values."""
    attempt, directions = splitter.attempt, splitter.options.directions
    attempt.feature, attempt.place = splitter.lanes.feature[lane], splitter.lanes.first_place + lane
    attempt.direction = directions[attempt.feature] if len(directions) else 0
    attempt.has_missing, attempt.missing_branch = False, ANY_BRANCH


@inline
def begin_attempt(splitter: Splitter) -> None:
    """From now on a tie with the best split wins only for a feature that was drawn earlier."""
    attempt, best = splitter.attempt, splitter.best
    attempt.number += 1
    attempt.to_beat = best.gain + best.tolerance * (1 if attempt.place >= best.place else -1)


@inline
def attempt_leads(splitter: Splitter) -> bool:
    """Whether the best split comes from the present attempt."""
    return splitter.best.attempt == splitter.attempt.number


@inline
def keep(splitter: Splitter, gain: float, kind: int, rank: int, left_weight: float) -> None:
    """Make this candidate of the present attempt the best split."""
    attempt, best = splitter.attempt, splitter.best
    best.gain, best.feature, best.place = gain, attempt.feature, attempt.place
    best.kind, best.rank, best.threshold, best.n_categories = kind, rank, math.nan, 0
    best.left_weight, best.known_weight = left_weight, splitter.totals.weight
    best.has_missing, best.missing_branch = attempt.has_missing, attempt.missing_branch
    best.attempt, attempt.to_beat = attempt.number, gain - best.tolerance


@inline
def offer(splitter: Splitter, gain: float, kind: int, rank: int, left_weight: float) -> None:
    """Keep a candidate if it is the best. Within an attempt, ties go to the lower rank."""
    best = splitter.best
    if gain > splitter.attempt.to_beat and (
        gain > best.gain + best.tolerance or rank < best.rank or not attempt_leads(splitter)
    ):
        keep(splitter, gain, kind, rank, left_weight)
