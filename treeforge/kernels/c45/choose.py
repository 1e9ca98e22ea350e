"""C4.5's choice: the highest gain ratio among the features of at least average gain."""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log2
from treeforge._jit.memory import F64s, U8s, downcast
from treeforge.kernels.c45.tolerances import TIE
from treeforge.kernels.split.features import (
    draw_feature,
    forget_best,
    gather_feature,
    note_constant,
    search_gathered,
)
from treeforge.kernels.split.ratio import split_information
from treeforge.kernels.split.scratch import SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.sorting import sort_samples
from treeforge.kernels.split.state import NO_GAIN, Chooser, FeatureMethods, Splitter
from treeforge.kernels.split.sweep import sort_and_sweep

SIDE_SHARE = 0.1  # each side of a cut needs this share of the weight for each class,
MAX_SIDE_WEIGHT = 25.0  # but no more than this
AVERAGE_SLACK = 1e-3


class C45Chooser(Chooser):
    """The rules by which features compete, and one thread's room for that."""

    min_weight: float  # of two branches
    has_extra_rules: bool
    n_classes: int
    is_averaged: U8s  # by feature: whether its gain counts towards the average
    in_order: FeatureMethods  # the splitter's, but with `search_cuts_in_order`
    crowded_feature: int  # one whose fractional rows found no room, or -1

    gain: F64s  # by feature, for each unit of weight; NO_GAIN where it has no usable split
    ratio: F64s
    rank_weight: F64s  # the weight of each rank that the node has, in ascending order
    histogram: F64s  # zero between uses


as_c45_chooser = downcast(C45Chooser)


@inline
def _weigh_ranks(splitter: Splitter, low: int, high: int) -> int:
    """Fill `rank_weight`, the missing values' included; return the number of ranks."""
    chooser, samples = as_c45_chooser(splitter.chooser), splitter.samples
    sums, count = chooser.rank_weight, 0
    ranks, weights = samples.rank, samples.weight
    if high - low < 8 * samples.count:
        histogram = chooser.histogram
        for sample in range(samples.count):
            histogram[ranks[sample] - low] += weights[sample]
        for place in range(high - low + 1):
            sums[count] = histogram[place]
            count += histogram[place] > 0
            histogram[place] = 0.0
        return count
    sort_samples(splitter, low, high)
    order, previous = splitter.sorter.order, -1
    for position in range(samples.count):
        rank = order[position] >> SAMPLE_BITS
        sums[count] = 0.0
        count += rank != previous
        sums[count - 1] += weights[order[position] & SAMPLE_MASK]
        previous = rank
    return count


@inline
def _count_candidates(splitter: Splitter, feature: int, n_ranks: int) -> int:
    """Set the least weight of a branch, and count the splits that it allows."""
    chooser, options = as_c45_chooser(splitter.chooser), splitter.options
    sums, count = chooser.rank_weight, 0
    options.min_weight = chooser.min_weight - TIE
    if splitter.columns.is_categorical[feature]:
        for index in range(n_ranks):
            count += sums[index] >= options.min_weight
        return int(count >= 2)
    known = left = 0.0
    for index in range(n_ranks):
        known += sums[index]
    if chooser.has_extra_rules:
        side = min(SIDE_SHARE * known / chooser.n_classes, MAX_SIDE_WEIGHT)
        options.min_weight = max(side, chooser.min_weight) - TIE
    for index in range(n_ranks - 1):
        left += sums[index]
        count += (left >= options.min_weight) & (known - left >= options.min_weight)
    return count


@kernel
def search_cuts_in_order(splitter: Splitter, low: int, high: int) -> None:
    """Offer the cuts from the lowest on, so that the first of nearly equal ones is kept."""
    sort_and_sweep(splitter, low, high)


@inline
def _score_feature(splitter: Splitter, feature: int, tolerance: float) -> None:
    """Make the feature's split the best one, and enter its gain and ratio."""
    chooser, whole = as_c45_chooser(splitter.chooser), splitter.totals.weight
    forget_best(splitter)
    splitter.best.tolerance = max(splitter.best.tolerance, tolerance)
    low, high = gather_feature(splitter, feature)
    if low == high:
        note_constant(splitter, feature, True)
        return
    n_ranks = _weigh_ranks(splitter, low, high) - (high == splitter.columns.missing_rank[feature])
    n_candidates = _count_candidates(splitter, feature, n_ranks)
    if not n_candidates:
        return
    search_gathered(splitter, feature, low, high)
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
    """Score every feature with the quickest search, then find the winner's split in order."""
    chooser, whole = as_c45_chooser(splitter.chooser), splitter.totals.weight
    for feature in range(len(chooser.gain)):
        chooser.gain[feature], chooser.ratio[feature] = NO_GAIN, 0.0
        if whole >= 2 * chooser.min_weight - TIE and draw_feature(splitter, feature) >= 0:
            _score_feature(splitter, feature, 0.0)
    winner = _winner(splitter)
    forget_best(splitter)
    if winner >= 0:
        methods, splitter.methods = splitter.methods, chooser.in_order
        _score_feature(splitter, winner, TIE * whole)
        splitter.methods = methods
    splitter.options.min_weight = 0.0
