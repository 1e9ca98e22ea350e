"""C4.5's choice: the highest gain ratio among the features of at least average gain."""

import math

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log2
from treeforge._jit.memory import F64s, U8s, downcast
from treeforge.kernels.c45.tolerances import TIE
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK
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
def _count_candidates(splitter: Splitter, feature: int, n_ranks: int) -> int:
    """Set the least weight of a branch, and count the splits that it allows."""
    chooser, options = as_c45_chooser(splitter.chooser), splitter.options
    sums, count = chooser.rank_weight, 0
    options.min_weight = chooser.min_weight - TIE
    if splitter.columns.is_categorical[feature]:
        for index in range(n_ranks):
            count += sums[index] - (sums[index - 1] if index else 0.0) >= options.min_weight
        return int(count >= 2)
    known = sums[n_ranks - 1] if n_ranks else 0.0
    if chooser.has_extra_rules:
        side = min(SIDE_SHARE * known / chooser.n_classes, MAX_SIDE_WEIGHT)
        options.min_weight = max(side, chooser.min_weight) - TIE
    for index in range(n_ranks - 1):
        count += min(sums[index], known - sums[index]) >= options.min_weight
    return count


@inline
def _score_feature(splitter: Splitter, feature: int, tolerance: float) -> None:
    """Make the feature's split the best one, and enter its gain and ratio."""
    chooser, whole = as_c45_chooser(splitter.chooser), splitter.totals.weight
    forget_best(splitter)
    splitter.best.tolerance = max(splitter.best.tolerance, tolerance)
    if not splitter.methods.list_samples(splitter, feature):
        note_constant(splitter, feature)
        return
    n_candidates = _count_candidates(splitter, feature, _weigh_ranks(splitter, feature))
    if not n_candidates:
        return
    put_in_lane(splitter, feature)
    splitter.methods.search_listed(splitter, 0)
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
