"""Search a feature that has missing values in the node. They have the highest rank."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import count_bits
from treeforge._jit.simd import (
    lane_numbers,
    largest,
    load,
    load_groups,
    mask_bits,
    maximum,
    splat,
    store,
    store_compressed,
    total,
    where,
)
from treeforge.kernels.split.features import gather_feature, search_ranks
from treeforge.kernels.split.left import clear_left, move_sample
from treeforge.kernels.split.moments import need_moments
from treeforge.kernels.split.state import Splitter

# The two tests of `missing="auto"`, chosen by measurement (docs/choices.md).
SIGNIFICANCE = 5.0  # a chi-squared with one degree of freedom exceeds it once in forty times
MAX_FORFEIT = 2.0  # of the gain, by drawing branches; in units of a sample's cost
_FLAG_RANK = 2  # of the missing values in a column that has one other value


@inline
def _swap_with_known(splitter: Splitter) -> None:
    known = splitter.missing
    splitter.samples, known.samples = known.samples, splitter.samples
    splitter.totals, known.totals = known.totals, splitter.totals


@inline
def _highest_known(splitter: Splitter, missing_rank: int) -> int:
    ranks, count, high = splitter.samples.rank, splitter.samples.count, splat(np.uint32(0), 16)
    for first in range(0, count, 16):
        rank = load(ranks, first, 16)
        is_known = (rank < missing_rank) & (lane_numbers(np.uint32, 16) < count - first)
        high = where(is_known, maximum(rank, high), high)
    return largest(high)


@kernel
def search_known(splitter: Splitter, low: int, missing_rank: int) -> None:
    """Search the samples that have a value. Gain is a total, so it is scaled by their share."""
    samples, known = splitter.samples, splitter.missing.samples
    high = _highest_known(splitter, missing_rank)
    if low < high:
        count = 0
        for first in range(0, samples.count, 8):
            rank = load(samples.rank, first, 8)
            is_known = (rank < missing_rank) & (lane_numbers(np.uint32, 8) < samples.count - first)
            store_compressed(known.rank, count, rank, is_known)
            store_compressed(known.row, count, load(samples.row, first, 8), is_known)
            store_compressed(known.weight, count, load(samples.weight, first, 8), is_known)
            count += count_bits(mask_bits(is_known))
        known.count = count
        _swap_with_known(splitter)
        splitter.criterion.summarise(splitter)
        if not splitter.totals.is_pure:
            search_ranks(splitter, low, high)
        _swap_with_known(splitter)


@inline
def _rank_missing_as(splitter: Splitter, missing_rank: int, new_rank: int) -> None:
    ranks = splitter.samples.rank
    for first in range(0, splitter.samples.count, 16):
        rank = load(ranks, first, 16)
        store(ranks, first, where(rank == missing_rank, new_rank, rank))
    splitter.attempt.missing_rank = new_rank


@kernel
def search_both_directions(splitter: Splitter, low: int, missing_rank: int) -> None:
    """Rank missing values last, which also tries "is missing", and then first."""
    high = _highest_known(splitter, missing_rank)
    _rank_missing_as(splitter, missing_rank, high + 1)
    splitter.attempt.missing_branch = 1
    search_ranks(splitter, low, high + 1)
    if low < high:
        gather_feature(splitter, splitter.attempt.feature)  # some methods overwrite the ranks
        _rank_missing_as(splitter, missing_rank, low - 1)
        splitter.attempt.missing_branch = 0
        search_ranks(splitter, low - 1, high)


@inline
def _deviation_of_moments(splitter: Splitter, missing_rank: int) -> tuple[float, float, float]:
    """The weight of the missing samples, their squared deviation, and the sum of each sample's."""
    need_moments(splitter)
    ranks, moments, count = splitter.samples.rank, splitter.samples.moments, splitter.samples.count
    weights = residuals = squares = splat(0.0, 8)
    for first in range(0, count, 8):
        is_sample = lane_numbers(np.uint32, 8) < count - first
        is_missing = is_sample & (load(ranks, first, 8) == missing_rank)
        weight, residual, _, _ = load_groups(moments, 4 * first, 4)
        weights += where(is_missing, weight, 0.0)
        residuals += where(is_missing, residual, 0.0)
        squares += where(is_sample, residual * residual, 0.0)
    return total(weights), total(residuals) * total(residuals), total(squares)


@inline
def _deviation_of_components(splitter: Splitter, missing_rank: int) -> tuple[float, float, float]:
    samples, left, means = splitter.samples, splitter.left, splitter.totals.component_mean
    clear_left(splitter)
    n_outputs, variance, squared_weights = splitter.targets.n_outputs, 0.0, 0.0
    for sample in range(samples.count):
        if samples.rank[sample] == missing_rank:
            move_sample(splitter, sample, 1.0)
        weight = samples.weight[sample]
        squared_weights += weight * weight
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            amount = samples.amount[place]
            variance += amount * (amount - 2 * weight * means[samples.component[place]])
    squares = 0.0
    for component in range(splitter.totals.n_components):
        deviation = left.components[component] - means[component] * left.weight
        squares += deviation * deviation
        variance += squared_weights * means[component] * means[component]
    return left.weight, squares, variance


@kernel
def search_as_needed(splitter: Splitter, low: int, missing_rank: int) -> None:
    """Leave missing values to chance, unless they tell something. Then learn their direction.

    They do where their targets differ from the others' by more than chance, where drawing their
    branch would forfeit much of the gain, and in a column that is only ever filled or blank.
    """
    if splitter.totals.n_components:
        weight, squares, variance = _deviation_of_components(splitter, missing_rank)
    else:
        weight, squares, variance = _deviation_of_moments(splitter, missing_rank)
    share = weight / splitter.totals.weight
    differ = squares >= SIGNIFICANCE * variance * share * (1 - share)
    if not differ and missing_rank > _FLAG_RANK:
        # Drawn branches blur a split, which then keeps only the known share of its gain.
        best, attempt, earlier = splitter.best, splitter.attempt.number, splitter.best.gain
        best.gain /= 1 - share
        splitter.methods.search_known(splitter, low, missing_rank)
        if best.attempt <= attempt:
            best.gain = earlier
            return
        forfeited, best.gain = best.gain * share, best.gain * (1 - share)
        if forfeited * splitter.samples.count < MAX_FORFEIT * splitter.totals.cost:
            return
    splitter.methods.search_both_directions(splitter, low, missing_rank)
