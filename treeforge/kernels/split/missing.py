"""Search features that have missing values in the node. Those have the highest rank.

Their sums are set apart. A search of the known values then runs with them on the right and on the
left, which learns their direction, or without them, which leaves their branches to chance.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import lowest_bit, pick
from treeforge._jit.simd import bits_mask, lane_numbers, load, maximum, splat, store, total, where
from treeforge.kernels.split.features import put_in_lane, search_lanes
from treeforge.kernels.split.lanes import (
    MISSING_ROWS,
    MISSING_SUMS,
    MISSING_WEIGHT,
    offer_lanes,
    scan_lanes,
)
from treeforge.kernels.split.left import (
    LEAST_SHARE,
    add_samples,
    admissible_gain,
    clear_left,
    clear_sums,
    follow_missing,
    right_weight,
    spread_may_win,
)
from treeforge.kernels.split.state import (
    ANY_BRANCH,
    AUTO,
    LEARN,
    LEFT,
    NO_GAIN,
    RIGHT,
    Splitter,
    begin_attempt,
    offer,
    turn_to_lane,
)
from treeforge.kernels.trees import THRESHOLD

# The two tests of `missing="auto"`, chosen by measurement (docs/choices.md).
SIGNIFICANCE = 5.0  # a chi-squared with one degree of freedom exceeds it once in forty times
MAX_FORFEIT = 2.0  # of the gain, by drawing branches; in units of a sample's cost
_FLAG_RANK = 2  # of the missing values in a column that has one other value


@inline
def _variance(splitter: Splitter) -> float:
    """The sum of the squares of the samples' own deviations."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    if totals.n_components == 0:
        squares = splat(0.0, 8)
        for first in range(0, samples.count, 8):
            residual = load(samples.response, first, 8) - totals.origin - totals.offset
            residual *= load(samples.weight, first, 8)
            is_sample = lane_numbers(np.float64, 8) < samples.count - first
            squares += where(is_sample, residual * residual, 0.0)
        return total(squares)
    means, variance, squared_weights = totals.component_mean, 0.0, 0.0
    for sample in range(samples.count):
        weight = samples.weight[sample]
        squared_weights += weight * weight
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            amount = samples.amount[place]
            variance += amount * (amount - 2 * weight * means[samples.component[place]])
    for component in range(totals.n_components):
        variance += squared_weights * means[component] * means[component]
    return variance


@inline
def _learns_direction(splitter: Splitter) -> bool:
    """Under "auto": where their targets differ by more than chance, or the column is a flag."""
    missing, sums, totals = splitter.missing, splitter.missing.sums, splitter.totals
    if splitter.options.missing_rule != AUTO:
        return splitter.options.missing_rule == LEARN
    if missing.variance < 0:
        missing.variance = _variance(splitter)
    squares, share = sums.residual * sums.residual, sums.weight / totals.weight
    for component in range(totals.n_components):
        deviation = sums.components[component] - totals.component_mean[component] * sums.weight
        squares += deviation * deviation
    is_flag = splitter.columns.missing_rank[splitter.attempt.feature] <= _FLAG_RANK
    return is_flag | (squares >= SIGNIFICANCE * missing.variance * share * (1 - share))


@inline
def _kept_share(splitter: Splitter, missing_weight: float) -> float:
    """Drawn branches blur a split, so "auto" counts only the known share of its gain."""
    if splitter.options.missing_rule != AUTO:
        return 1.0
    return max(1 - missing_weight / splitter.totals.weight, LEAST_SHARE)


@kernel
def learn_if_blurred(splitter: Splitter) -> None:
    """Under "auto", learn a direction for a winning split that loses much to drawn branches."""
    best, totals = splitter.best, splitter.totals
    forfeited = best.gain * (totals.weight / best.known_weight - 1)
    if forfeited * splitter.samples.count >= MAX_FORFEIT * totals.cost:
        put_in_lane(splitter, best.feature)
        splitter.lanes.first_place, splitter.options.missing_rule = best.place, LEARN
        search_lanes(splitter)
        splitter.options.missing_rule = AUTO


@inline
def _offer_is_missing(splitter: Splitter) -> None:
    """Offer the split of the known values from the missing ones, as a cut below the latter."""
    attempt, sums = splitter.attempt, splitter.missing.sums
    begin_attempt(splitter)
    if splitter.totals.n_components or spread_may_win(
        splitter, sums.residual * sums.residual, sums.weight
    ):
        attempt.missing_branch, attempt.direction = LEFT, -attempt.direction
        clear_left(splitter)  # the mirror image has the same gain
        gain, rank = admissible_gain(splitter), splitter.columns.missing_rank[attempt.feature] - 1
        attempt.missing_branch, attempt.direction = RIGHT, -attempt.direction
        offer(splitter, gain, THRESHOLD, rank, right_weight(splitter))


@inline
def _search_known(splitter: Splitter) -> None:
    """Search with the totals of the known values. A gain is a sum, so it follows their share."""
    totals, known, sums = splitter.totals, splitter.missing.known, splitter.missing.sums
    known.weight = max(totals.weight - sums.weight, totals.weight * LEAST_SHARE)
    known.rows, known.cost = totals.rows - sums.rows, totals.cost * known.weight / totals.weight
    known.origin, known.offset = totals.origin, totals.offset - sums.residual / known.weight
    known.lowest, known.highest = totals.lowest, totals.highest
    known.n_components, known.n_values = totals.n_components, totals.n_values
    for at in range(0, totals.n_components, 8):
        own = load(totals.component_total, at, 8) - load(sums.components, at, 8)
        store(known.component_total, at, own)
        store(known.component_mean, at, own / known.weight)
        change = own / known.weight - load(totals.component_mean, at, 8)
        store(known.value, at, maximum(load(totals.value, at, 8) + change, 0.0))
    follow_missing(splitter, -1.0, False)
    splitter.totals, splitter.missing.drift = known, known.offset - totals.offset
    splitter.criterion.bound_gain(splitter)
    begin_attempt(splitter)
    splitter.attempt.search(splitter)
    splitter.totals, splitter.missing.drift = totals, 0.0
    follow_missing(splitter, 1.0, False)


@kernel
def search_missing(splitter: Splitter) -> None:
    """Run the attempt's search as the rule for missing values says, given their sums."""
    attempt, best = splitter.attempt, splitter.best
    attempt.has_missing = True
    if not _learns_direction(splitter):
        kept_share, earlier = _kept_share(splitter, splitter.missing.sums.weight), best.gain
        # Without a gain on the known values, a split would only shuffle the missing ones.
        number, best.gain = attempt.number, max(earlier / kept_share, 2 * best.tolerance)
        _search_known(splitter)
        best.gain = best.gain * kept_share if best.attempt > number else earlier
        return
    _offer_is_missing(splitter)
    for branch in range(RIGHT, ANY_BRANCH, -1):
        attempt.missing_branch = branch
        begin_attempt(splitter)
        attempt.search(splitter)


@inline
def _set_apart(splitter: Splitter, lane: int) -> None:
    """Sum the lane's missing values up, and turn to its feature."""
    lanes, sums, n_components = splitter.lanes, splitter.missing.sums, splitter.totals.n_components
    keys, mask, at = lanes.keys, lanes.index_mask, 8 * splitter.samples.count - 8 + lane
    first_missing_key, listed, count = keys[at] & ~mask, splitter.sorter.order, 0
    while keys[at] >= first_missing_key:
        listed[count], count, at = keys[at] & mask, count + 1, at - 8
    clear_sums(sums, n_components)
    add_samples(splitter, sums, listed[:count], 1.0)
    table = lanes.missing_sums[lane:]
    table[MISSING_WEIGHT], table[MISSING_ROWS] = sums.weight, sums.rows
    table[MISSING_SUMS] = sums.residual
    for component in range(n_components):
        table[MISSING_SUMS + 8 * component] = sums.components[component]
    turn_to_lane(splitter, lane)
    splitter.attempt.has_missing = True


@kernel
def scan_with_missing(splitter: Splitter, scanned: int, missing: int) -> None:
    """`search_missing` for all lanes at once. Both arguments have a bit for each lane."""
    lanes, best, learning, waiting = splitter.lanes, splitter.best, 0, missing
    for at in range(0, MISSING_SUMS + 8 * max(1, splitter.totals.n_components), 8):
        store(lanes.missing_sums, at, splat(0.0, 8))
    while waiting:
        lane, waiting = lowest_bit(waiting), waiting & waiting - 1
        _set_apart(splitter, lane)
        if _learns_direction(splitter):
            learning |= 1 << lane
            _offer_is_missing(splitter)
    lanes.has_missing, drawing = True, missing & ~learning
    rounding = best.tolerance + lanes.tie * splitter.totals.cost
    for branch in range(RIGHT, ANY_BRANCH if learning else LEFT, -1):
        branches = where(bits_mask(learning, 8), splat(np.int32(branch), 8), ANY_BRANCH)
        store(lanes.missing_branch, 0, branches)
        scan_lanes(splitter)
        waiting = drawing
        while waiting:
            lane, waiting = lowest_bit(waiting), waiting & waiting - 1
            gain = lanes.gain[lane] * _kept_share(splitter, lanes.missing_sums[lane])
            lanes.gain[lane] = pick(lanes.gain[lane] > rounding, gain, NO_GAIN)
        lane = offer_lanes(splitter, scanned if branch == RIGHT else learning)
        if lane >= 0 and missing >> lane & 1:
            best.has_missing, best.missing_branch = True, lanes.missing_branch[lane]
            best.known_weight -= lanes.missing_sums[lane] * (drawing >> lane & 1)
