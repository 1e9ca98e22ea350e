"""The state of a split search.

A node's rows become `Items`, described by a `Summary`. For each feature the items get keys, and a
strategy offers candidates to the best `Split`. A candidate's gain is the fall in cost, where cost
is weight times impurity. Strategies are kernels held in `Search`, chosen by `treeforge.learn`.
"""

import math
from collections.abc import Callable

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U32s
from treeforge._jit.scalars import below, random_bits
from treeforge.kernels.c45.state import Contest

NO_GAIN = -math.inf
NO_KEY = -1
ANY_BRANCH = -1
PADDING = 64  # spare places after each array, for whole vectors
ITEM_BITS = 32  # sorting works on `key << ITEM_BITS | item`
ITEM_MASK = (1 << ITEM_BITS) - 1

# An item's four moments, which are added up as one vector.
WEIGHT, RESIDUAL, MAGNITUDE, ROWS = range(4)


class Columns(Struct):
    """The training features as keys (see `treeforge.kernels.ranks`), shared by all trees."""

    is_categorical: U8s
    is_number: U8s  # whether its values may also arrive as float32
    gap_key: I64s  # NO_KEY for a column without gaps
    value_start: I64s
    values: F64s  # values[value_start[feature] + key]
    key_start: I64s  # dense: in bytes of `keys`; sparse: in stored entries
    key_shift: I64s
    keys: U8s
    stored_row: U32s
    stored_key: U32s
    zero_key: I64s


class Targets(Struct):
    """What is to be predicted."""

    n_rows: int
    n_outputs: int
    is_logarithmic: bool  # entropy or Poisson deviance, as against Gini or squared error
    labels: U8s  # for two classes of one output, with three spare bytes
    numbers: F64s  # output after output
    classes: I32s  # as answer columns, row after row
    ranks: I64s  # of `numbers`, for absolute error
    x_log_x: F64s  # a table for whole weights; empty where weights are not whole


class Items(Struct):
    """The rows under search."""

    count: int
    row: U32s
    weight: F64s
    key: U32s
    moments: F64s  # weight, weight * residual, its magnitude, rows
    channel: I32s  # for each output: which of the summary's channels the item adds to
    amount: F64s  # and how much


class Summary(Struct):
    """Totals over some items.

    With one number or two classes to predict, the moments say everything and there are no channels.
    Otherwise each class that is present, or each numeric output, is a channel.
    """

    weight: float
    rows: float
    mean: float  # of the number, or of "is the second class"; residuals count from it
    cost: float
    is_pure: bool
    n_channels: int
    channel_total: F64s
    channel_mean: F64s  # total / weight
    # A split's gain is at most (exactly, for Gini and squared error) `scale` times its spread:
    # the sum over both sides of (sum of factor * deviation² over the channels) / weight.
    channel_factor: F64s
    scale: float
    max_residual: float
    n_answers: int
    answer_column: I32s
    answer_value: F64s
    median_place: I32s  # see `medians`
    median_value: F64s
    median_sums: F64s


class Split(Struct):
    """The best candidate so far."""

    gain: float
    feature: int
    kind: int
    key: int  # THRESHOLD: keys up to it go left. SUBSET: the key that does, unless `n_levels`
    threshold: float  # NaN stands for the midpoint
    n_levels: int
    levels: I64s  # keys in ascending order
    missing_branch: int  # ANY_BRANCH where gaps took no part in the choice
    left_weight: float
    known_weight: float
    branch_information: float  # MULTIWAY: the sum of w log2 w over the branches' weights
    attempt: int


class Search(Struct):
    """One thread's split search."""

    columns: Columns
    targets: Targets
    min_rows: float  # on each side
    min_weight: float
    allows_small_branches: bool  # multiway: only two branches need be that large
    groups_levels: bool  # any subset of levels may go left, as against a single one
    group_share: float  # while a one-vs-rest split is widened: the most that it may take
    features: I32s
    max_features: int
    shuffles_features: bool
    directions: I32s  # monotonic constraints by feature, or empty
    seed: int
    draws: int

    summarise: Callable[["Search"], None]
    summarise_means: Callable[["Search"], None]  # the first step of summarising medians
    gain: Callable[["Search", int], float]  # of the tally's side alone (1), or of both sides (2)
    is_quadratic: bool  # whether gain is the scaled spread
    has_buckets: bool  # whether `buckets` can bound it
    is_poisson: bool
    is_median: bool
    track: Callable[["Search", int, float], None]  # tells `medians` of a moved item; -1 clears
    choose: Callable[["Search"], None]
    choose_located: Callable[["Search"], None]  # the second step of choosing in sparse columns
    try_feature: Callable[["Search", int], bool]  # whether the feature varies in the node
    gather: Callable[["Search", int], tuple[int, int]]
    # These are given the lowest and the highest key.
    search_numbers: Callable[["Search", int, int], None]
    search_levels: Callable[["Search", int, int], None]
    search_singles: Callable[["Search", int, int], None]  # see `search_singles_or_groups`
    search_groups: Callable[["Search", int, int], None]
    search_gaps: Callable[["Search", int, int], None]
    search_known: Callable[["Search", int, int], None]
    search_learnt: Callable[["Search", int, int], None]
    search_cuts: Callable[["Search", int, int], None]
    search_pairs: Callable[["Search", int, int, bool], None]
    search_channel_pairs: Callable[["Search", int, int, bool], None]
    search_buckets: Callable[["Search", int, int, int, bool], None]
    fill_channel_buckets: Callable[["Search", int, int, int, bool], None]
    sweep_moments: Callable[["Search", int, int], None]
    sweep_channels: Callable[["Search", int, int], None]
    sort: Callable[["Search", int, int, int], None]
    list_levels: Callable[["Search", int, int], int]
    score_levels: Callable[["Search", int, int, int], None]

    # C4.5 only
    contest: Contest
    search_in_order: Callable[["Search", int, int], None]

    # The node
    items: Items
    summary: Summary
    spare_items: Items  # for searching some of the node's rows
    spare_summary: Summary
    constant_features: int  # a bit for each of the first 63 features
    lower_bound: float  # on its answer, from monotonic constraints
    upper_bound: float
    tolerance: float  # gains this close are tied, whatever the order of their sums
    best: Split
    kept_attempt: int  # a threshold split without gaps, whose items' keys are `kept_keys`
    kept_keys: U32s

    # The attempt: one feature, with one way of treating its gaps
    feature: int
    attempt: int
    direction: int
    gap_key: int  # the key that gaps have in this attempt, or NO_KEY
    missing_branch: int
    bar: float  # a gain must exceed it to matter

    # The tally: the left side of a candidate
    left_weight: float
    left_residual: float
    left_rows: float
    left_channels: F64s

    # Scratch
    order: I64s
    spare_order: I64s
    digit_counts: U32s
    buckets: F64s  # zero between uses
    prefix: F64s
    channel_buckets: F64s  # zero between uses
    channel_prefix: F64s
    edge_scores: F64s
    inner_scores: F64s
    is_open: U8s
    class_weight: F64s  # zero between uses
    class_bits: I64s  # zero between uses
    class_channel: I32s
    level_table: F64s
    level_order: I64s
    level_heap: F64s
    level_sums: F64s
    key_table: I32s
    place_of_row: U32s


@inline
def draw_below(search: Search, limit: int) -> int:
    """A random integer in [0, limit)."""
    search.draws += 1
    return below(random_bits(search.seed, search.draws), limit)


@inline
def draw_fraction(search: Search) -> float:
    """A random number in [0, 1)."""
    return draw_below(search, 1 << 53) * 2.0**-53


@inline
def begin_attempt(search: Search) -> None:
    """From now on a candidate must be better than the best, not just as good."""
    search.attempt += 1
    search.bar = search.best.gain + search.tolerance


@inline
def offer(search: Search, gain: float, kind: int, key: int, left_weight: float) -> None:
    """Keep a candidate if it is the best. Ties go to the earlier attempt, then the lower key."""
    best = search.best
    if gain > search.bar and (gain > best.gain + search.tolerance or key < best.key):
        best.gain, best.feature, best.attempt = gain, search.feature, search.attempt
        best.kind, best.key, best.threshold, best.n_levels = kind, key, math.nan, 0
        best.left_weight, best.known_weight = left_weight, search.summary.weight
        best.missing_branch = search.missing_branch
        search.bar = gain - search.tolerance
