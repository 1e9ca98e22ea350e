"""Extremely randomised trees: each numeric feature offers one threshold, drawn at random.

`search_drawn_lanes` needs no sorting. `search_drawn_cut` serves the features that it cannot.
"""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.scalars import bit_length, lowest_bit, on_stack, pick
from treeforge._jit.simd import (
    convert,
    largest,
    load,
    look_up,
    mask_bits,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from treeforge.kernels.split.data import SAMPLE_BITS
from treeforge.kernels.split.lanes import fetch_keys
from treeforge.kernels.split.left import add_sums, clear_sums, offer_left, spread_may_win
from treeforge.kernels.split.network import LAST_KEY, Keys
from treeforge.kernels.split.state import (
    LANES,
    LEFT,
    Splitter,
    attempt_leads,
    begin_attempt,
    draw_below,
    draw_fraction,
    turn_to_lane,
)
from treeforge.kernels.split.sweep import move_up_to, sort_and_search
from treeforge.kernels.trees import THRESHOLD
from treeforge.kernels.whole_numbers import Floats

_WEIGHT, _ROWS, _RESIDUAL, COMPONENTS = range(0, 4 * LANES, LANES)  # rows of a table of sums
_FEW_SAMPLES = 12  # looking up each of so few values beats a binary search


@inline
def _draw_threshold(splitter: Splitter, feature: int, low: int, high: int) -> tuple[float, int]:
    """One between the values of these ranks. Where floats allow none: NaN, and a rank to cut at."""
    values = splitter.columns.values[splitter.columns.value_start[feature] :]
    fraction = draw_fraction(splitter)
    threshold = (1 - fraction) * values[low] + fraction * values[high]
    if values[low] <= threshold < values[high]:
        return threshold, low
    return math.nan, low + draw_below(splitter, high - low)


@kernel
def search_drawn_cut(splitter: Splitter) -> None:
    """Offer a threshold drawn evenly between the lowest and the highest of the listed values."""
    sorter, columns, feature = splitter.sorter, splitter.columns, splitter.attempt.feature
    if sorter.n_known == 0:
        return
    low, high = sorter.order[0] >> SAMPLE_BITS, sorter.order[sorter.n_known - 1] >> SAMPLE_BITS
    if sorter.n_listed < splitter.samples.count:
        low, high = min(low, columns.zero_rank[feature]), max(high, columns.zero_rank[feature])
    if low < high:
        values, lanes = columns.values[columns.value_start[feature] :], splitter.lanes
        if splitter.attempt.missing_branch != LEFT:  # both directions try the same threshold
            lanes.gain[0], lanes.rank[0] = _draw_threshold(splitter, feature, low, high)
        threshold, cut = lanes.gain[0], lanes.rank[0]
        while high - cut > 1:
            middle = (cut + high) >> 1
            is_within = values[middle] <= threshold
            cut, high = pick(is_within, middle, cut), pick(is_within, high, middle)
        move_up_to(splitter, cut)
        offer_left(splitter, THRESHOLD, cut)
        if attempt_leads(splitter):
            splitter.best.threshold = threshold


@inline
def _values_of(splitter: Splitter, ranks: Keys) -> Floats:
    columns, places = splitter.columns, on_stack(np.int64, LANES)
    starts = look_up(columns.value_start, splitter.lanes.feature)
    store(places, 0, starts + convert(ranks, np.int64))
    return look_up(columns.values, places)


@inline
def _add_up(splitter: Splitter, at: int, low: Keys, span: Keys) -> None:
    """Fill a table of sums, over the samples whose key is from `low` to `low + span`."""
    samples, totals, table = splitter.samples, splitter.totals, splitter.lanes.doubles[at:]
    keys, weights, responses = splitter.lanes.keys, samples.weight, samples.response
    n_outputs = splitter.targets.n_outputs
    weight, residual, rows = splat(0.0, 8), splat(0.0, 8), splat(np.int32(0), 8)
    for component in range(totals.n_components):
        store(table, COMPONENTS + 8 * component, weight)
    for sample in range(samples.count):
        is_in = load(keys, 8 * sample, 8) - low <= span
        own, rows = where(is_in, splat(weights[sample], 8), 0.0), where(is_in, rows + 1, rows)
        weight += own
        residual += own * (responses[sample] - totals.origin - totals.offset)
    for sample in range(samples.count * (totals.n_components > 0)):
        share = where(load(keys, 8 * sample, 8) - low <= span, splat(1.0, 8), 0.0)
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            sums = table[COMPONENTS + 8 * samples.component[place] :]
            store(sums, 0, load(sums, 0, 8) + share * samples.amount[place])
    store(table, _WEIGHT, weight)
    store(table, _ROWS, convert(rows, np.float64))
    store(table, _RESIDUAL, residual * (totals.n_components == 0))


@inline
def _load_left(splitter: Splitter, at: int) -> None:
    left, table = splitter.left, splitter.lanes.doubles[at:]
    n_components = splitter.totals.n_components
    clear_sums(left, n_components)
    left.weight, left.rows, left.residual = table[_WEIGHT], table[_ROWS], table[_RESIDUAL]
    for component in range(n_components):
        left.components[component] = table[COMPONENTS + 8 * component]


@kernel
def offer_drawn_lane(splitter: Splitter) -> None:
    """Offer the cut that was drawn for the lane under search."""
    lanes, left, missing = splitter.lanes, splitter.left, splitter.missing
    lane = splitter.attempt.place - lanes.first_place
    _load_left(splitter, lane)
    if left.rows:
        left.residual -= left.weight * missing.drift
        if splitter.attempt.missing_branch == LEFT:
            add_sums(left, missing.sums, 1.0, splitter.totals.n_components)
        offer_left(splitter, THRESHOLD, lanes.rank[lane])
        if attempt_leads(splitter):
            splitter.best.threshold = lanes.gain[lane]


@inline
def _draw_cuts(splitter: Splitter, drawn: int, shifts: Keys, high: Keys) -> None:
    """Raise these lanes' `rank` from their lowest to a drawn cut; its threshold goes in `gain`."""
    lanes, highs = splitter.lanes, on_stack(np.uint32, LANES)
    store(highs, 0, high)
    store(lanes.gain, 0, splat(math.nan, 8))
    while drawn:
        lane, drawn = lowest_bit(drawn), drawn & drawn - 1
        feature, low = lanes.feature[lane], lanes.rank[lane]
        lanes.gain[lane], lanes.rank[lane] = _draw_threshold(splitter, feature, low, highs[lane])
    cut, threshold = load(lanes.rank, 0, 8), load(lanes.gain, 0, 8)
    is_few = splitter.samples.count <= _FEW_SAMPLES
    for step in range(splitter.samples.count if is_few else bit_length(largest(high - cut))):
        rank = load(lanes.keys, 8 * step, 8) >> shifts if is_few else (cut + high) >> 1
        is_within = _values_of(splitter, rank) <= threshold
        cut, high = where(is_within, maximum(rank, cut), cut), where(is_within, high, rank)
    store(lanes.rank, 0, cut)


@kernel
def search_drawn_lanes(splitter: Splitter) -> int:
    """Offer a drawn threshold for each feature in the lanes; say which vary."""
    lanes, columns, totals = splitter.lanes, splitter.columns, splitter.totals
    shifts, zero = look_up(columns.spare_bits, lanes.feature), splat(np.uint32(0), 8)
    keys = lanes.keys
    fetch_keys(splitter, look_up(columns.rank_start, lanes.feature), shifts, False)
    missing_rank = convert(look_up(columns.missing_rank, lanes.feature), np.uint32)
    low, high, top = zero + LAST_KEY, zero, zero
    for sample in range(splitter.samples.count):
        rank = load(keys, 8 * sample, 8) >> shifts
        low, top = minimum(rank, low), maximum(rank, top)
        high = maximum(where(rank == missing_rank, 0, rank), high)
    varying = mask_bits(low < top) & (1 << lanes.count) - 1
    numeric = varying & mask_bits(look_up(columns.is_categorical, lanes.feature) == 0)
    missing, missing_at = mask_bits(top == missing_rank) & numeric, len(lanes.doubles) >> 1
    store(lanes.rank, 0, low)
    _draw_cuts(splitter, numeric & mask_bits(low < high), shifts, maximum(high, low))
    _add_up(splitter, 0, zero, where(low < high, load(lanes.rank, 0, 8), 0) << shifts)
    if missing:
        _add_up(splitter, missing_at, missing_rank << shifts, zero)
    waiting = varying
    while waiting:
        lane, waiting = lowest_bit(waiting), waiting & waiting - 1
        if not numeric >> lane & 1:
            sort_and_search(splitter, lane)
            continue
        turn_to_lane(splitter, lane)
        splitter.attempt.search = splitter.methods.search_summed
        if missing >> lane & 1:
            _load_left(splitter, missing_at + lane)
            splitter.left, splitter.missing.sums = splitter.missing.sums, splitter.left
            splitter.methods.search_missing(splitter)
            continue
        begin_attempt(splitter)
        residual, weight = lanes.doubles[_RESIDUAL + lane], lanes.doubles[_WEIGHT + lane]
        if totals.n_components or spread_may_win(splitter, residual * residual, weight):
            splitter.attempt.search(splitter)
    return varying
