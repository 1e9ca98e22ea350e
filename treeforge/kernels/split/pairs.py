"""Search a small node without sorting: for 16 cuts at once, add up the samples on their left.

Only for Gini impurity and squared error, whose gain is the scaled spread. With `one_category`, the
left side is the samples of equal rank instead.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, pick
from treeforge._jit.simd import (
    lane,
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    smallest,
    splat,
    store,
    vector_type,
    where,
)
from treeforge.kernels.split.data import RESIDUAL, ROWS, WEIGHT
from treeforge.kernels.split.left import LEAST_SHARE
from treeforge.kernels.split.moments import need_moments
from treeforge.kernels.split.state import NO_GAIN, Splitter, offer
from treeforge.kernels.trees import SUBSET, THRESHOLD

LANES = 16
NO_REACH = 1 << 31  # more than any rank
Sums = Annotated[Any, vector_type(np.float64, LANES)]
Ranks = Annotated[Any, vector_type(np.uint32, LANES)]
Mask = Annotated[Any, vector_type(np.bool, LANES)]


@inline
def goes_left(rank: int, cuts: Ranks, reach: int) -> Mask:
    """`reach` is 0 for categories, else NO_REACH. Unsigned, so that a higher rank wraps round."""
    return cuts - rank <= reach


@inline
def _offer_best(
    splitter: Splitter, first: int, high: int, one_category: bool, weight: Sums, squares: Sums
) -> None:
    totals = splitter.totals
    options = splitter.options
    samples, whole = splitter.samples, totals.weight
    cuts, right = load(samples.rank, first, LANES), maximum(whole - weight, whole * LEAST_SHARE)
    allowed = (lane_numbers(np.uint32, LANES) < samples.count - first) & (
        cuts < high + one_category
    )
    if splitter.attempt.missing_branch == 0:
        allowed &= cuts > splitter.attempt.missing_rank  # no threshold sends only them left
    if options.min_rows > 1 or options.min_weight > 0:
        rows = splat(0.0, LANES)
        for sample in range(samples.count):
            is_left = goes_left(samples.rank[sample], cuts, pick(one_category, 0, NO_REACH))
            rows = where(is_left, rows + samples.moments[4 * sample + ROWS], rows)
        allowed &= (rows >= options.min_rows) & (totals.rows - rows >= options.min_rows)
        allowed &= (weight >= options.min_weight) & (right >= options.min_weight)
    spread, product = squares * (totals.scale * whole), weight * right
    if mask_bits(allowed & (spread > product * splitter.attempt.to_beat)):
        gains = where(allowed, spread / product, NO_GAIN)
        is_best = gains >= largest(gains) - splitter.best.tolerance
        rank = smallest(where(is_best, cuts, NO_REACH))
        winner = lowest_bit(mask_bits(is_best & (cuts == rank)))
        kind = pick(one_category, SUBSET, THRESHOLD)
        offer(splitter, lane(gains, winner), kind, rank, lane(weight, winner))


@kernel
def search_pairs(splitter: Splitter, low: int, high: int, one_category: bool) -> None:
    """For totals without components."""
    need_moments(splitter)
    ranks, moments, count = splitter.samples.rank, splitter.samples.moments, splitter.samples.count
    for first in range(0, count, LANES):
        cuts, weight, residual = load(ranks, first, LANES), splat(0.0, LANES), splat(0.0, LANES)
        for sample in range(count):
            is_left = goes_left(ranks[sample], cuts, pick(one_category, 0, NO_REACH))
            weight = where(is_left, weight + moments[4 * sample + WEIGHT], weight)
            residual = where(is_left, residual + moments[4 * sample + RESIDUAL], residual)
        _offer_best(splitter, first, high, one_category, weight, residual * residual)


@kernel
def search_component_pairs(splitter: Splitter, low: int, high: int, one_category: bool) -> None:
    """For totals with components."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    ranks = samples.rank
    moments = samples.moments
    components = samples.component
    amounts = samples.amount
    sums = splitter.pairs.component_sums
    for first in range(0, samples.count, LANES):
        cuts, weight, squares = load(ranks, first, LANES), splat(0.0, LANES), splat(0.0, LANES)
        for sample in range(samples.count):
            is_left = goes_left(ranks[sample], cuts, pick(one_category, 0, NO_REACH))
            weight = where(is_left, weight + moments[4 * sample + WEIGHT], weight)
            for place in range(sample * n_outputs, (sample + 1) * n_outputs):
                before = load(sums, components[place] * LANES, LANES)
                store(
                    sums, components[place] * LANES, where(is_left, before + amounts[place], before)
                )
        for component in range(totals.n_components):
            deviation = (
                load(sums, component * LANES, LANES) - weight * totals.component_mean[component]
            )
            store(sums, component * LANES, splat(0.0, LANES))
            squares += deviation * deviation
        _offer_best(splitter, first, high, one_category, weight, squares)
