"""Extremely randomised trees: each numeric feature offers one threshold, drawn at random."""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge._jit.scalars import pick
from treeforge._jit.simd import (
    gather,
    lane_numbers,
    largest,
    load,
    load_groups,
    maximum,
    splat,
    total,
    where,
)
from treeforge.kernels.split.data import NO_RANK, Samples
from treeforge.kernels.split.left import admissible_gain, clear_left, move_sample, spread_may_win
from treeforge.kernels.split.moments import need_moments
from treeforge.kernels.split.state import Splitter, attempt_leads, draw_below, draw_fraction, offer
from treeforge.kernels.trees import THRESHOLD

_FEW_SAMPLES = 256  # looking up each of so few values beats a binary search


@inline
def _last_rank_within(samples: Samples, values: F64s, threshold: float, low: int, high: int) -> int:
    if samples.count <= _FEW_SAMPLES:
        ranks, count, last = samples.rank, samples.count, splat(np.uint32(low), 8)
        for first in range(0, count, 8):
            rank = load(ranks, first, 8)
            rank = where((lane_numbers(np.uint32, 8) < count - first) & (rank < high), rank, low)
            last = where(gather(values, rank, np.float64) <= threshold, maximum(rank, last), last)
        return largest(last)
    while high - low > 1:
        middle = (low + high) >> 1
        is_within = values[middle] <= threshold
        low, high = pick(is_within, middle, low), pick(is_within, high, middle)
    return low


@inline
def _move_up_to(splitter: Splitter, cut: int) -> None:
    ranks, chosen, count = splitter.samples.rank, splitter.drawn.left_samples, 0
    clear_left(splitter)
    for sample in range(splitter.samples.count):
        chosen[count] = sample
        count += ranks[sample] <= cut
    for position in range(count):
        move_sample(splitter, chosen[position], 1.0)


@inline
def _add_moments_up_to(splitter: Splitter, cut: int) -> None:
    ranks, moments, count = splitter.samples.rank, splitter.samples.moments, splitter.samples.count
    weights = residuals = rows = splat(0.0, 8)
    for first in range(0, count, 8):
        is_left = (load(ranks, first, 8) <= cut) & (lane_numbers(np.uint32, 8) < count - first)
        weight, residual, _, row = load_groups(moments, 4 * first, 4)
        weights += where(is_left, weight, 0.0)
        residuals += where(is_left, residual, 0.0)
        rows += where(is_left, row, 0.0)
    left = splitter.left
    left.weight, left.residual, left.rows = total(weights), total(residuals), total(rows)


@kernel
def search_drawn_cut(splitter: Splitter, low: int, high: int) -> None:
    """Offer a threshold drawn evenly between the node's lowest and highest value."""
    attempt, columns, left = splitter.attempt, splitter.columns, splitter.left
    if attempt.missing_rank != NO_RANK:
        low, high = low + (low == attempt.missing_rank), high - (high == attempt.missing_rank)
    values = columns.values[columns.value_start[attempt.feature] :]
    fraction = draw_fraction(splitter)
    threshold = (1 - fraction) * values[low] + fraction * values[high]
    if values[low] <= threshold < values[high]:
        cut = _last_rank_within(splitter.samples, values, threshold, low, high)
    else:  # infinities, neighbouring floats, or one value and missing ones
        cut, threshold = low + draw_below(splitter, high - low), math.nan
    need_moments(splitter)
    if splitter.criterion.follows_samples or splitter.totals.n_components:
        _move_up_to(splitter, cut)
    else:
        _add_moments_up_to(splitter, cut)
        is_bounded = splitter.criterion.is_bounded
        if is_bounded and not spread_may_win(splitter, left.residual * left.residual, left.weight):
            return
    offer(splitter, admissible_gain(splitter), THRESHOLD, cut, left.weight)
    if attempt_leads(splitter):
        splitter.best.threshold = threshold
