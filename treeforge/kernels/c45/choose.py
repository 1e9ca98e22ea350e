"""C4.5's choice: the highest gain ratio among the features of at least average gain."""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log2
from treeforge._jit.memory import F64s, U8s, downcast
from treeforge.kernels.c45.tolerances import TIE
from treeforge.kernels.split.buckets import WEIGHT, column
from treeforge.kernels.split.data import NO_RANK, SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.features import (
    REMEMBERED_FEATURES,
    forget_best,
    note_constant,
    put_in_lane,
)
from treeforge.kernels.split.ratio import split_information
from treeforge.kernels.split.state import NO_GAIN, Extension, Splitter
from treeforge.kernels.split.sweep import count_known

SIDE_SHARE = 0.1  # each side of a cut needs this share of the weight for each class,
MAX_SIDE_WEIGHT = 25.0  # but no more than this
AVERAGE_SLACK = 1e-3
_FEW_SAMPLES = 32


class C45Chooser(Extension):
    """The rules by which features compete, and one thread's room for that."""

    min_weight: float  # of two branches
    has_extra_rules: bool
    n_classes: int
    is_averaged: U8s  # by feature: whether its gain counts towards the average
    crowded_feature: int  # one whose fractional rows found no room, or -1

    gain: F64s  # by feature, for each unit of weight; NO_GAIN where it has no usable split
    ratio: F64s
    rank_weight: F64s  # for each rank that the node has, the weight up to it


as_c45_chooser = downcast(C45Chooser)


@inline
def _weigh_ranks(splitter: Splitter, feature: int) -> int:
    """Fill `rank_weight` from the listed samples that have a value; count their ranks."""
    sums, weights = as_c45_chooser(splitter.chooser).rank_weight, splitter.samples.weight
    order, count, previous, running = splitter.sorter.order, 0, -1, 0.0
    for position in range(count_known(splitter, feature)):
        rank = order[position] >> SAMPLE_BITS
        running = running + weights[order[position] & SAMPLE_MASK]
        count, previous = count + (rank != previous), rank
        sums[count - 1] = running
    return count


@inline
def _limit_branches(splitter: Splitter, feature: int, known: float) -> None:
    """Set the least weight of a branch, given that of the samples with a value."""
    chooser, side = as_c45_chooser(splitter.chooser), 0.0
    if chooser.has_extra_rules and not splitter.columns.is_categorical[feature]:
        side = min(SIDE_SHARE * known / chooser.n_classes, MAX_SIDE_WEIGHT)
    splitter.options.min_weight = max(side, chooser.min_weight) - TIE


@inline
def _count_candidates(splitter: Splitter, feature: int, sums: F64s) -> int:
    """Count the splits with heavy enough branches. `sums` has the weight up to each rank."""
    least, count = splitter.options.min_weight, 0
    if splitter.columns.is_categorical[feature]:
        for index in range(len(sums)):
            count += sums[index] - (sums[index - 1] if index else 0.0) >= least
        return int(count >= 2)
    for index in range(len(sums) - 1):
        count += min(sums[index], sums[len(sums) - 1] - sums[index]) >= least
    return count


@inline
def _search_sorted(splitter: Splitter, feature: int) -> int:
    """Offer the feature's best split, and count its candidates; -1 if it is constant."""
    if not splitter.methods.list_samples(splitter, feature):
        return -1
    sums = as_c45_chooser(splitter.chooser).rank_weight[: _weigh_ranks(splitter, feature)]
    _limit_branches(splitter, feature, sums[len(sums) - 1] if len(sums) else 0.0)
    n_candidates = _count_candidates(splitter, feature, sums)
    if n_candidates:
        splitter.methods.search_listed(splitter, 0)
    return n_candidates


@inline
def _suits_bins(splitter: Splitter, feature: int) -> bool:
    """Whether the feature's bins show all its candidates, and are quicker than sorting it."""
    columns, histogram = splitter.columns, splitter.histogram
    return (
        (len(histogram.tables) > 0)
        & (splitter.totals.n_components <= histogram.max_components)
        & (columns.is_categorical[feature] == 0)
        & (columns.missing_rank[feature] == NO_RANK)
        & (columns.n_bins[feature] == columns.n_values[feature])
        & (splitter.samples.count > _FEW_SAMPLES + columns.n_bins[feature])
    )


@inline
def _search_binned(splitter: Splitter, feature: int) -> int:
    """As `_search_sorted`."""
    _limit_branches(splitter, feature, splitter.totals.weight)
    if not splitter.methods.search_together(splitter, 1):
        return -1
    sums = column(splitter.histogram, WEIGHT)[1 : splitter.histogram.n_buckets + 1]
    return _count_candidates(splitter, feature, sums)


@inline
def _score_feature(splitter: Splitter, feature: int, tolerance: float) -> None:
    """Make the feature's split the best one, and enter its gain and ratio."""
    chooser, whole = as_c45_chooser(splitter.chooser), splitter.totals.weight
    forget_best(splitter)
    splitter.best.tolerance = max(splitter.best.tolerance, tolerance)
    put_in_lane(splitter, feature)
    # Only the sweep tries the cuts in order, which decides among nearly equal ones.
    if tolerance == 0 and _suits_bins(splitter, feature):
        n_candidates = _search_binned(splitter, feature)
    else:
        n_candidates = _search_sorted(splitter, feature)
    if n_candidates < 0:
        note_constant(splitter, feature)
    if n_candidates <= 0:
        return
    gain = max(splitter.best.gain, 0.0)
    if chooser.has_extra_rules and not splitter.columns.is_categorical[feature]:
        gain -= log2(n_candidates)
        if gain < TIE * whole:
            return
    chooser.gain[feature] = gain / whole
    if gain > TIE * TIE * whole and split_information(splitter) > TIE:
        chooser.ratio[feature] = gain / split_information(splitter)


@inline
def _winner(splitter: Splitter) -> int:
    chooser, least, winner, top = as_c45_chooser(splitter.chooser), 0.0, -1, 0.0
    if chooser.has_extra_rules:
        total, count = 0.0, 0
        for feature in range(len(chooser.gain)):
            if chooser.gain[feature] > NO_GAIN and chooser.is_averaged[feature]:
                total, count = total + chooser.gain[feature], count + 1
        least = total / count - AVERAGE_SLACK if count else math.inf
    for feature in range(len(chooser.gain)):
        if chooser.gain[feature] >= least and chooser.ratio[feature] > top + TIE:
            winner, top = feature, chooser.ratio[feature]
    return winner


@kernel
def choose_as_c45(splitter: Splitter) -> None:
    """Score every feature, then find the winner's split again: the first of nearly equal cuts."""
    chooser, whole = as_c45_chooser(splitter.chooser), splitter.totals.weight
    for feature in range(len(chooser.gain)):
        chooser.gain[feature], chooser.ratio[feature] = NO_GAIN, 0.0
        is_constant = splitter.node.constant_features >> min(feature, REMEMBERED_FEATURES) & 1
        if whole >= 2 * chooser.min_weight - TIE and not is_constant:
            _score_feature(splitter, feature, 0.0)
    winner = _winner(splitter)
    forget_best(splitter)
    if winner >= 0:
        _score_feature(splitter, winner, TIE * whole)
    splitter.options.min_weight = 0.0
