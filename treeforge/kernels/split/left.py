"""The left statistics of a candidate split: moving samples into them, and the candidate's gain."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.simd import load, splat, store, total
from treeforge.kernels.split.data import RESIDUAL, ROWS, WEIGHT
from treeforge.kernels.split.state import NO_GAIN, Splitter, offer
from treeforge.kernels.trees import THRESHOLD

# The right side is found by subtraction, which cannot resolve a smaller share of the whole.
LEAST_SHARE = 2.0**-52


@inline
def padded(count: int) -> int:
    """Rounded up to whole vectors."""
    return (count + 7) & -8


@inline
def clear_left(splitter: Splitter) -> None:
    """Put every sample on the right."""
    left = splitter.left
    left.weight = left.residual = left.rows = 0.0
    for component in range(0, splitter.totals.n_components, 8):
        store(left.components, component, splat(0.0, 8))
    if splitter.criterion.follows_samples:
        splitter.criterion.follow(splitter, -1, 0.0)


@inline
def move_sample(splitter: Splitter, sample: int, sign: float) -> None:
    """Move a sample to the left (+1) or back (-1)."""
    samples, left, n_outputs = splitter.samples, splitter.left, splitter.targets.n_outputs
    left.weight += sign * samples.moments[4 * sample + WEIGHT]
    left.residual += sign * samples.moments[4 * sample + RESIDUAL]
    left.rows += sign * samples.moments[4 * sample + ROWS]
    if splitter.totals.n_components:
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            left.components[samples.component[place]] += sign * samples.amount[place]
    if splitter.criterion.follows_samples:
        splitter.criterion.follow(splitter, sample, sign)


@inline
def right_weight(splitter: Splitter) -> float:
    """The weight that is not on the left."""
    whole = splitter.totals.weight
    return max(whole - splitter.left.weight, whole * LEAST_SHARE)


@inline
def left_total(splitter: Splitter, index: int) -> float:
    """The left side's part of `totals.component_total[index]`, with two classes too."""
    left, totals = splitter.left, splitter.totals
    if totals.n_components:
        return left.components[index]
    second = left.residual + totals.mean * left.weight
    return second if index else left.weight - second


@kernel
def spread_gain(splitter: Splitter, sides: int) -> float:
    """The gain of a criterion for which that is the scaled spread."""
    totals, left = splitter.totals, splitter.left
    squares = left.residual * left.residual
    if totals.n_components:
        sums = splat(0.0, 8)
        for component in range(0, totals.n_components, 8):
            expected = load(totals.component_mean, component, 8) * left.weight
            deviation = load(left.components, component, 8) - expected
            sums += deviation * deviation
        squares = total(sums)
    return totals.scale * squares * (1 / left.weight + (sides - 1) / right_weight(splitter))


@inline
def spread_may_win(splitter: Splitter, squares: float, left_weight: float) -> bool:
    """Whether a left side with these squared deviations could have a gain that matters."""
    whole = splitter.totals.weight
    needed = splitter.attempt.to_beat * (left_weight * (whole - left_weight))
    return not squares * (splitter.totals.scale * whole) < needed


@inline
def is_large_enough(splitter: Splitter, rows: float, weight: float) -> bool:
    """Whether a branch may be this small."""
    return (rows >= splitter.options.min_rows) & (weight >= splitter.options.min_weight)


@inline
def admissible_gain(splitter: Splitter) -> float:
    """The gain of splitting the left side from the rest, or NO_GAIN where a rule forbids that."""
    totals, left, right = splitter.totals, splitter.left, right_weight(splitter)
    if not (
        is_large_enough(splitter, left.rows, left.weight)
        and is_large_enough(splitter, totals.rows - left.rows, right)
    ):
        return NO_GAIN
    if splitter.attempt.direction:
        left_mean = totals.mean + left.residual / left.weight
        right_mean = totals.mean - left.residual / right
        slack = totals.max_residual * 1e-12
        if (
            left.residual * splitter.attempt.direction > slack * left.weight
            or min(left_mean, right_mean) < splitter.node.lower_bound - slack
            or max(left_mean, right_mean) > splitter.node.upper_bound + slack
        ):
            return NO_GAIN
    return splitter.criterion.gain(splitter, 2)


@inline
def offer_left(splitter: Splitter, kind: int, rank: int) -> None:
    """Offer the split of the left side from the rest."""
    # "Only missing values go left" has no threshold; it is tried with them on the right.
    if kind != THRESHOLD or rank != splitter.attempt.missing_rank:
        offer(splitter, admissible_gain(splitter), kind, rank, splitter.left.weight)
