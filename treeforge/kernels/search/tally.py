"""The left side of a candidate split: moving items into it, and its exact gain."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log
from treeforge._jit.memory import F64s
from treeforge._jit.simd import load, splat, store, total
from treeforge.kernels.search.state import NO_GAIN, RESIDUAL, ROWS, WEIGHT, Search, offer
from treeforge.kernels.search.summaries import BITS_PER_NAT, weighted_log
from treeforge.kernels.trees import THRESHOLD

# The right side is found by subtraction, which cannot resolve a smaller share of the whole.
LEAST_SHARE = 2.0**-52
_NO_COUNTS = 1e-12  # the share of a Poisson total that is only rounding


@inline
def padded(n_channels: int) -> int:
    """Rounded up to whole vectors."""
    return (n_channels + 7) & -8


@inline
def clear_tally(search: Search) -> None:
    """Put every item on the right."""
    search.left_weight = search.left_residual = search.left_rows = 0.0
    for channel in range(0, search.summary.n_channels, 8):
        store(search.left_channels, channel, splat(0.0, 8))
    if search.is_median:
        search.track(search, -1, 0.0)


@inline
def load_tally(search: Search, moments: F64s, channels: F64s) -> None:
    """Set the left side from sums made elsewhere."""
    search.left_weight, search.left_residual = moments[WEIGHT], moments[RESIDUAL]
    search.left_rows = moments[ROWS]
    for channel in range(0, search.summary.n_channels, 8):
        store(search.left_channels, channel, load(channels, channel, 8))


@inline
def move_item(search: Search, item: int, sign: float) -> None:
    """Move an item to the left (+1) or back (-1)."""
    items, n_outputs = search.items, search.targets.n_outputs
    search.left_weight += sign * items.moments[4 * item + WEIGHT]
    search.left_residual += sign * items.moments[4 * item + RESIDUAL]
    search.left_rows += sign * items.moments[4 * item + ROWS]
    if search.summary.n_channels:
        for place in range(item * n_outputs, (item + 1) * n_outputs):
            search.left_channels[items.channel[place]] += sign * items.amount[place]
    if search.is_median:
        search.track(search, item, sign)


@inline
def right_weight(search: Search) -> float:
    """The weight that is not in the tally."""
    return max(search.summary.weight - search.left_weight, search.summary.weight * LEAST_SHARE)


@kernel
def quadratic_gain(search: Search, sides: int) -> float:
    """Gini impurity or squared error."""
    summary, squares = search.summary, search.left_residual * search.left_residual
    if summary.n_channels:
        sums = splat(0.0, 8)
        for channel in range(0, summary.n_channels, 8):
            expected = load(summary.channel_mean, channel, 8) * search.left_weight
            deviation = load(search.left_channels, channel, 8) - expected
            sums += deviation * deviation
        squares = total(sums)
    return summary.scale * squares * (1 / search.left_weight + (sides - 1) / right_weight(search))


@inline
def x_log_x(table: F64s, amount: float) -> float:
    """Looked up if the table has it. Subtracting large weights can leave an amount below zero."""
    is_listed = (amount >= 0) & (amount + 1 < len(table))
    return table[int(amount + 0.5)] if is_listed else weighted_log(amount, amount)


@kernel
def entropy_gain(search: Search, sides: int) -> float:
    """Entropy, in bits."""
    summary, table, left = search.summary, search.targets.x_log_x, search.left_weight
    n_outputs, right, both = search.targets.n_outputs, right_weight(search), sides - 1.0
    if summary.n_channels:
        left_cost = n_outputs * x_log_x(table, left)
        right_cost = n_outputs * x_log_x(table, right)
        for channel in range(summary.n_channels):
            amount = search.left_channels[channel]
            left_cost -= x_log_x(table, amount)
            right_cost -= x_log_x(table, summary.channel_total[channel] - amount)
    else:
        second = search.left_residual + summary.mean * left
        others = summary.mean * summary.weight - second
        left_cost = x_log_x(table, left) - x_log_x(table, second) - x_log_x(table, left - second)
        right_cost = x_log_x(table, right) - x_log_x(table, others)
        right_cost -= x_log_x(table, right - others)
    cost = (left_cost + both * right_cost) * BITS_PER_NAT / n_outputs
    return summary.cost * (left + both * right) / summary.weight - cost


@inline
def _poisson_gain(search: Search, sides: int, left: float, mean: float) -> float:
    whole = mean * search.summary.weight
    if min(left, whole - left) <= whole * _NO_COUNTS:
        return NO_GAIN  # a side would predict zero, whose deviance is infinite
    gain = left * log(left / (mean * search.left_weight))
    return gain + (sides - 1) * (whole - left) * log((whole - left) / mean / right_weight(search))


@kernel
def poisson_gain(search: Search, sides: int) -> float:
    """Half the Poisson deviance."""
    summary, gain = search.summary, 0.0
    if summary.n_channels == 0:
        left = search.left_residual + summary.mean * search.left_weight
        return _poisson_gain(search, sides, left, summary.mean)
    for output in range(summary.n_channels):
        left, mean = search.left_channels[output], summary.channel_mean[output]
        gain += _poisson_gain(search, sides, left, mean)
    return gain / summary.n_channels


@inline
def spread_may_win(search: Search, squares: float, left_weight: float) -> bool:
    """Whether a left side with these squared deviations could have a gain that matters."""
    whole = search.summary.weight
    needed = search.bar * (left_weight * (whole - left_weight))
    return not squares * (search.summary.scale * whole) < needed


@inline
def is_large_enough(search: Search, rows: float, weight: float) -> bool:
    """Whether a branch may be this small."""
    return (rows >= search.min_rows) & (weight >= search.min_weight)


@inline
def admissible_gain(search: Search) -> float:
    """The gain of splitting the tally from the rest, or NO_GAIN where a rule forbids that."""
    summary, right = search.summary, right_weight(search)
    if not (
        is_large_enough(search, search.left_rows, search.left_weight)
        and is_large_enough(search, summary.rows - search.left_rows, right)
    ):
        return NO_GAIN
    if search.direction:
        left_mean = summary.mean + search.left_residual / search.left_weight
        right_mean = summary.mean - search.left_residual / right
        slack = summary.max_residual * 1e-12
        if (
            search.left_residual * search.direction > slack * search.left_weight
            or min(left_mean, right_mean) < search.lower_bound - slack
            or max(left_mean, right_mean) > search.upper_bound + slack
        ):
            return NO_GAIN
    return search.gain(search, 2)


@inline
def offer_tally(search: Search, kind: int, key: int) -> None:
    """Offer the split of the tally from the rest."""
    # "Only gaps go left" has no threshold; the same split is tried with the gaps on the right.
    if kind != THRESHOLD or key != search.gap_key:
        offer(search, admissible_gain(search), kind, key, search.left_weight)
