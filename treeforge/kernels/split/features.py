"""Which features a node tries, and fetching their ranks."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import pick, prefetch
from treeforge._jit.simd import (
    gather,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from treeforge.kernels.split.data import NO_RANK, Columns, Samples
from treeforge.kernels.split.scratch import Sparse
from treeforge.kernels.split.state import (
    ANY_BRANCH,
    NO_GAIN,
    Options,
    Splitter,
    attempt_leads,
    begin_attempt,
    draw_below,
)
from treeforge.kernels.trees import THRESHOLD

REMEMBERED_FEATURES = 63
TIE = 1e-12  # as a share of the node's cost
_CACHED_BYTES = 300_000
_AHEAD = 64
_CHECK_EVERY = 8


@inline
def _gather_dense(columns: Columns, samples: Samples, feature: int) -> tuple[int, int]:
    rows, ranks, count = samples.row, samples.rank, samples.count
    column, shift = columns.ranks[columns.rank_start[feature] :], columns.rank_shift[feature]
    mask = (1 << (8 << shift)) - 1
    low, high = splat(np.uint32(mask), 16), splat(np.uint32(0), 16)
    is_large = columns.n_rows << shift > _CACHED_BYTES
    for sample in range(min(count, _AHEAD) * is_large):  # a gather alone overlaps few misses
        prefetch(column, rows[sample] << shift)
    for first in range(0, count, 16):
        if is_large and first + _AHEAD + 16 <= count:
            for sample in range(16):
                prefetch(column, rows[first + _AHEAD + sample] << shift)
        row = where(lane_numbers(np.uint32, 16) < count - first, load(rows, first, 16), rows[0])
        found = gather(column, row << shift, np.uint32) & mask
        store(ranks, first, found)
        low, high = minimum(found, low), maximum(found, high)
    return smallest(low), largest(high)


@kernel
def gather_dense(columns: Columns, samples: Samples, _: Sparse, feature: int) -> tuple[int, int]:
    """A `Gather` for dense columns."""
    return _gather_dense(columns, samples, feature)


@inline
def gather_feature(splitter: Splitter, feature: int) -> tuple[int, int]:
    """Give the samples their ranks; return the lowest and the highest."""
    return splitter.methods.gather(splitter.columns, splitter.samples, splitter.sparse, feature)


@inline
def search_ranks(splitter: Splitter, low: int, high: int) -> None:
    """Make one attempt on the samples' ranks, by the kind of the feature."""
    begin_attempt(splitter)
    if splitter.columns.is_categorical[splitter.attempt.feature]:
        splitter.methods.search_categories(splitter, low, high)
    else:
        splitter.methods.search_numbers(splitter, low, high)


@inline
def search_gathered(splitter: Splitter, feature: int, low: int, high: int) -> bool:
    """Search a feature whose ranks the samples have; say whether it varies."""
    if low == high:
        return False
    attempt, directions = splitter.attempt, splitter.options.directions
    attempt.feature, attempt.missing_rank, attempt.missing_branch = feature, NO_RANK, ANY_BRANCH
    attempt.direction = directions[feature] if len(directions) else 0
    if high == splitter.columns.missing_rank[feature]:
        splitter.methods.search_missing(splitter, low, high)
    else:
        search_ranks(splitter, low, high)
    return True


@kernel
def try_feature(splitter: Splitter, feature: int) -> bool:
    """Offer the best split of a dense column; say whether it varies."""
    best, samples = splitter.best, splitter.samples
    low, high = _gather_dense(splitter.columns, samples, feature)
    if not search_gathered(splitter, feature, low, high):
        return False
    is_plain_cut = best.kind == THRESHOLD and high != splitter.columns.missing_rank[feature]
    if attempt_leads(splitter) and is_plain_cut:
        samples.rank, best.kept_ranks = best.kept_ranks, samples.rank
        best.kept_attempt = best.attempt
    return True


@inline
def forget_best(splitter: Splitter) -> None:
    """Start the search for the node's best split afresh."""
    splitter.best.gain, splitter.best.tolerance = NO_GAIN, splitter.totals.cost * TIE


@inline
def is_checkpoint(options: Options, n_drawn: int) -> bool:
    """Whether to stop after this feature if a split is perfect. With few, looking costs more."""
    return (n_drawn & _CHECK_EVERY - 1 == 0) & (options.max_features >= _CHECK_EVERY)


@inline
def is_perfect(splitter: Splitter) -> bool:
    """Whether the best split leaves no cost."""
    return splitter.best.gain >= splitter.totals.cost - splitter.best.tolerance


@inline
def draw_feature(splitter: Splitter, n_drawn: int) -> int:
    """The next feature to try, or -1 if it is known to be constant in this node."""
    features = splitter.options.features
    if splitter.options.shuffles_features:
        other = n_drawn + draw_below(splitter, len(features) - n_drawn)
        features[n_drawn], features[other] = features[other], features[n_drawn]
    feature, constant = features[n_drawn], splitter.node.constant_features
    return pick(constant >> min(feature, REMEMBERED_FEATURES) & 1, -1, feature)


@inline
def note_constant(splitter: Splitter, feature: int, is_constant: bool) -> None:
    """Remember for the node's descendants that a feature no longer varies."""
    is_noted = is_constant & (feature < REMEMBERED_FEATURES)
    splitter.node.constant_features |= int(is_noted) << (feature & 63)


@kernel
def choose_by_gain(splitter: Splitter) -> None:
    """Find the split of highest gain among `max_features` features; draw on until one varies."""
    forget_best(splitter)
    options, any_varies = splitter.options, False
    for n_drawn in range(len(options.features)):
        feature = draw_feature(splitter, n_drawn)
        if feature >= 0:
            varies = splitter.methods.try_feature(splitter, feature)
            any_varies |= varies
            note_constant(splitter, feature, not varies)
        if any_varies and n_drawn + 1 >= options.max_features:
            return
        if is_checkpoint(options, n_drawn) and is_perfect(splitter):
            return
