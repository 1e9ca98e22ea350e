"""The sums on the left of a candidate split: moving samples into them, and the candidate's gain."""

from treeforge._jit.compile import inline
from treeforge._jit.memory import I64s
from treeforge._jit.simd import load, splat, store
from treeforge.kernels.split.data import SAMPLE_MASK, Sums
from treeforge.kernels.split.state import LEFT, NO_GAIN, Splitter, offer

# The right side is found by subtraction, which cannot resolve a smaller share of the whole.
LEAST_SHARE = 2.0**-52
_BOUND_SLACK = 1e-12  # of the range of the responses, for rounding in monotonic constraints


@inline
def clear_sums(sums: Sums, n_components: int) -> None:
    """Make them the sums of no samples."""
    sums.weight = sums.residual = sums.rows = 0.0
    for component in range(0, n_components, 8):
        store(sums.components, component, splat(0.0, 8))


@inline
def add_sums(sums: Sums, added: Sums, sign: float, n_components: int) -> None:
    """Add (1) or subtract (-1)."""
    sums.weight += sign * added.weight
    sums.residual += sign * added.residual
    sums.rows += sign * added.rows
    for at in range(0, n_components, 8):
        change = load(added.components, at, 8) * sign
        store(sums.components, at, load(sums.components, at, 8) + change)


@inline
def add_samples(splitter: Splitter, sums: Sums, listed: I64s, sign: float) -> None:
    """Add (1) or subtract (-1)."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    weights, responses, weight, residual = samples.weight, samples.response, 0.0, 0.0
    for position in range(len(listed)):
        sample = listed[position] & SAMPLE_MASK
        weight += weights[sample]
        if totals.n_components:
            for place in range(sample * n_outputs, (sample + 1) * n_outputs):
                sums.components[samples.component[place]] += sign * samples.amount[place]
        else:
            residual += weights[sample] * (responses[sample] - totals.origin - totals.offset)
    sums.weight, sums.residual = sums.weight + sign * weight, sums.residual + sign * residual
    sums.rows += sign * len(listed)


@inline
def follow_missing(splitter: Splitter, sign: float, is_left: bool) -> None:
    """Tell a criterion that follows samples of those without a value."""
    sorter = splitter.sorter
    if splitter.criterion.follows_samples:
        for position in range(sorter.n_known, sorter.n_listed):
            splitter.criterion.follow(splitter, sorter.order[position] & SAMPLE_MASK, sign, is_left)


@inline
def clear_left(splitter: Splitter) -> None:
    """Put every sample on the right, but for missing values that the attempt sends left."""
    clear_sums(splitter.left, splitter.totals.n_components)
    if splitter.criterion.follows_samples:
        splitter.criterion.follow(splitter, -1, 0.0, True)
    if splitter.attempt.missing_branch == LEFT:
        add_sums(splitter.left, splitter.missing.sums, 1.0, splitter.totals.n_components)
        follow_missing(splitter, 1.0, True)


@inline
def move_samples(splitter: Splitter, start: int, stop: int, sign: float) -> None:
    """Move those at these positions of the sorter's `order` to the left (1) or back (-1)."""
    order = splitter.sorter.order[start:stop]
    add_samples(splitter, splitter.left, order, sign)
    for position in range(len(order) * splitter.criterion.follows_samples):
        splitter.criterion.follow(splitter, order[position] & SAMPLE_MASK, sign, True)


@inline
def right_weight(splitter: Splitter) -> float:
    """The weight that is not on the left."""
    whole = splitter.totals.weight
    return max(whole - splitter.left.weight, whole * LEAST_SHARE)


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
        & is_large_enough(splitter, totals.rows - left.rows, right)
    ):
        return NO_GAIN
    if splitter.attempt.direction:
        left_mean = totals.origin + totals.offset + left.residual / left.weight
        right_mean = totals.origin + totals.offset - left.residual / right
        slack = (totals.highest - totals.lowest) * _BOUND_SLACK
        if (
            (left.residual * splitter.attempt.direction > slack * left.weight)
            | (min(left_mean, right_mean) < splitter.node.lower_bound - slack)
            | (max(left_mean, right_mean) > splitter.node.upper_bound + slack)
        ):
            return NO_GAIN
    return splitter.criterion.gain(splitter, 2)


@inline
def offer_left(splitter: Splitter, kind: int, rank: int) -> None:
    """Offer the split of the left side from the rest."""
    offer(splitter, admissible_gain(splitter), kind, rank, splitter.left.weight)
