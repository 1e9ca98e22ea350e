"""Search a small node with one feature in each lane of a vector.

A sample's *keys* are one vector: in each lane its rank, above its number. A network sorts all lanes
together. One scan down the sorted keys then adds up the left sides and scores every cut.
"""

import functools
import math
from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.memory import F32s, F64s
from treeforge._jit.scalars import bits_float, float_bits, lowest_bit, on_stack, pick, prefetch
from treeforge._jit.simd import (
    bits_mask,
    convert,
    lane,
    lane_numbers,
    largest,
    load,
    look_up,
    look_up_pairs,
    mask_bits,
    maximum,
    minimum,
    read_words,
    reinterpret,
    splat,
    store,
    store_pairs,
    vector_type,
    where,
)
from treeforge.kernels.split.data import AHEAD, SAMPLE_BITS, Totals
from treeforge.kernels.split.left import LEAST_SHARE
from treeforge.kernels.split.network import LAST_KEY, Keys
from treeforge.kernels.split.state import (
    ANY_BRANCH,
    LANES,
    LEFT,
    NO_GAIN,
    Lanes,
    Splitter,
    keep,
    turn_to_lane,
)
from treeforge.kernels.trees import SUBSET, THRESHOLD
from treeforge.kernels.whole_numbers import rounded

Offsets = Annotated[Any, vector_type(np.int64, LANES)]

MAX_CLASSES = 16  # a scan takes time for each; with more, it is quicker to sweep lane by lane
CLASS_ROOM = 3 * LANES * MAX_CLASSES  # each class's running sums, starting sums and totals
SINGLE_TIE = 2.0**-21
MISSING_WEIGHT, MISSING_ROWS, MISSING_SUMS = range(0, 3 * LANES, LANES)
NO_SUM = 1e-12  # the share of a total that is only rounding


@inline
def _singles(lanes: Lanes) -> F32s:
    return lanes.singles


@inline
def _doubles(lanes: Lanes) -> F64s:
    return lanes.doubles


@inline
def _fixed_point_unit(totals: Totals) -> float:
    """A power of two that brings sums of residuals near the range of int32, and no further."""
    return bits_float(1565 - (float_bits(totals.weight * totals.cost) >> 53) << 52)


@functools.cache
def scanner(traits: tuple[bool, ...], gain_of: Any, dtype: Any, has_components: bool) -> Kernel:
    """The kernel that finds each lane's best cut, by `gain_of(deviation, left, right, mean)`.

    Float32 and components are for the squared error. With float32, residuals become integers, so
    that their sums are the same in any order: those of classes exactly so.
    """
    Vector = Annotated[Any, vector_type(dtype, LANES)]
    (for_classes, is_quadratic, needs_positive_sums), is_single = traits, dtype is np.float32
    room, tie = (_singles, SINGLE_TIE) if is_single else (_doubles, 0.0)
    is_fixed = is_single and not has_components
    sum_type = np.int32 if is_fixed else dtype

    @inline
    def list_samples(splitter: Splitter, unit: float) -> None:
        """Give each sample its pair: its weight, and its class or its weighted residual."""
        samples, totals = splitter.samples, splitter.totals
        pairs = room(splitter.lanes)[CLASS_ROOM:]
        weights, responses, origin = samples.weight, samples.response, totals.origin
        for first in range(0, samples.count, 8):
            weight = load(weights, first, 8)
            if has_components:
                second = convert(load(samples.component, first, 8), dtype)
            else:
                own = (load(responses, first, 8) - origin - totals.offset) * unit * weight
                second = reinterpret(convert(rounded(own) if is_fixed else own, sum_type), dtype)
            store_pairs(pairs, first, convert(weight, dtype), second)

    @inline
    def missing_sums(lanes: Lanes, at: int, unit: float, branch: int) -> Vector:
        """Those of the lanes whose missing values take this branch."""
        if not lanes.has_missing:
            return splat(dtype(0), 8)
        sums = convert(load(lanes.missing_sums, at, 8) * unit, dtype)
        return where(load(lanes.missing_branch, 0, 8) == branch, sums, 0.0)

    @inline
    def gains_of(wanted: int, sums: Vector, left: Vector, right: Vector, mean: Vector) -> Vector:
        """A costly gain, for each half of the lanes in which one is wanted."""
        parts = on_stack(dtype, 40)
        store(parts, 0, splat(dtype(NO_GAIN), 8))
        store(parts, 8, sums)
        store(parts, 16, left)
        store(parts, 24, right)
        store(parts, 32, mean)
        for half in range(0, LANES, 4):
            if wanted >> half & 15:
                at = parts[half:]
                gain = gain_of(load(at, 8, 4), load(at, 16, 4), load(at, 24, 4), load(at, 32, 4))
                store(at, 0, gain)
        return load(parts, 0, 8)

    @inline
    def scan(splitter: Splitter, unit: float, per_gain: float, is_plain: bool) -> None:
        lanes, totals, options = splitter.lanes, splitter.totals, splitter.options
        keys, mask, n_components = lanes.keys, lanes.index_mask, totals.n_components
        table, pairs, zero = room(lanes), room(lanes)[CLASS_ROOM:], splat(dtype(0), 8)
        # Missing values that go left start the sums. Those that go nowhere leave the totals.
        left = first_left = missing_sums(lanes, MISSING_WEIGHT, 1.0, LEFT)
        rows = first_rows = missing_sums(lanes, MISSING_ROWS, 1.0, LEFT)
        running = first_sum = convert(missing_sums(lanes, MISSING_SUMS, unit, LEFT), sum_type)
        least = dtype(totals.weight * LEAST_SHARE)
        whole = maximum(totals.weight - missing_sums(lanes, MISSING_WEIGHT, 1.0, ANY_BRANCH), least)
        drift, most_rows, restarts, last_known = zero, zero, zero, splat(np.uint32(LAST_KEY), 8)
        if has_components:
            for component in range(n_components):
                at, sums = MISSING_SUMS + 8 * component, table[24 * component :]
                store(sums, 0, missing_sums(lanes, at, 1.0, LEFT) * whole)
                store(sums, 8, load(sums, 0, 8))
                left_out = missing_sums(lanes, at, 1.0, ANY_BRANCH)
                store(sums, 16, totals.component_total[component] - left_out)
        if not is_plain:
            drift = missing_sums(lanes, MISSING_SUMS, unit, ANY_BRANCH) / whole
            left_out = missing_sums(lanes, MISSING_ROWS, 1.0, ANY_BRANCH)
            most_rows = totals.rows - options.min_rows - left_out
            restarts = where(bits_mask(lanes.categorical, 8), zero + 1.0, zero)
            if lanes.has_missing:
                has_missing = load(lanes.missing_sums, MISSING_ROWS, 8) > 0.0
                missing_key = load(keys, 8 * splitter.samples.count - 8, 8) & ~mask
                last_known = where(has_missing, missing_key - 1, last_known)
        mean = totals.origin + totals.offset - drift
        min_rows, min_weight = dtype(options.min_rows), dtype(options.min_weight)
        tolerance = dtype(splitter.best.tolerance / per_gain)
        bar = splat(dtype(NO_GAIN), 8)
        top_left, top_key = zero, last_known
        # A costly gain is worked out only where some lane's spread, which bounds it, is this high.
        needed = where(bits_mask(lanes.scanned, 8), zero + max(splitter.best.gain, -1.0), math.inf)
        for at in range(0, 8 * (splitter.samples.count - is_plain), 8):
            key = load(keys, at, 8)
            if lanes.count <= 4:
                weight, second = look_up_pairs(pairs, keys, at, mask, 4)
            else:
                weight, second = look_up_pairs(pairs, keys, at, mask, 8)
            left += weight
            right = maximum(whole - left, least)
            is_tied = key | mask == load(keys, at + 8, 8) | mask
            goes_on = is_tied | (restarts == 0.0)  # each category is summed alone
            if has_components:
                squares, label, amount = zero, zero, weight * whole
                for place in range(0, 24 * n_components, 24):
                    own = load(table, place, 8) + where(second == label, amount, 0.0)
                    deviation = own - left * load(table, place + 16, 8)
                    squares, label = squares + deviation * deviation, label + 1.0
                    again = load(table, place + 8, 8)
                    store(table, place, own if is_plain else where(goes_on, own, again))
                gain, deviation = squares / (left * right * whole), zero
            else:
                running += reinterpret(second, sum_type)
                deviation = convert(running, dtype)
                deviation = deviation if is_plain else deviation + left * drift
                if is_quadratic:
                    gain = gain_of(deviation, left, right, mean)
                else:
                    spread = where(is_tied, 0.0, deviation * deviation * whole * totals.scale)
                    wanted = mask_bits(spread > needed * left * right)
                    gain = gains_of(wanted, deviation, left, right, mean)
            if needs_positive_sums:
                smaller = minimum(left * mean + deviation, right * mean - deviation)
                gain = where(smaller > whole * mean * NO_SUM, gain, NO_GAIN)
            if not is_plain:
                rows += 1.0
                is_allowed = (rows >= min_rows) & (rows <= most_rows) & (key <= last_known)
                gain = where(is_allowed & (minimum(left, right) >= min_weight), gain, NO_GAIN)
            gain = where(is_tied, NO_GAIN, gain)
            is_top = gain > bar
            top_left, top_key = where(is_top, left, top_left), where(is_top, key, top_key)
            bar = where(is_top, gain * (1 + tie) if is_single else gain + tolerance, bar)
            if not (is_quadratic or lanes.has_missing) and mask_bits(gain > needed):
                highest = largest(where(needed < math.inf, gain, NO_GAIN))
                needed = maximum(needed, highest - 2 * tolerance)
            if not is_plain:
                left, rows = where(goes_on, left, first_left), where(goes_on, rows, first_rows)
                running = where(goes_on, running, first_sum)
        top = bar * (1 - tie) if is_single else bar - tolerance
        store(lanes.gain, 0, convert(top, np.float64) * per_gain)
        store(lanes.left_weight, 0, convert(top_left, np.float64))
        store(lanes.rank, 0, top_key)
        lanes.tie = tie

    @kernel
    def scan_lanes(splitter: Splitter) -> None:
        lanes, totals, options = splitter.lanes, splitter.totals, splitter.options
        unit, per_gain = 1.0, 1.0
        if is_fixed:
            unit = totals.weight if for_classes else _fixed_point_unit(totals)
            per_gain = 1 / (unit * unit)
        if not lanes.has_pairs:
            list_samples(splitter, unit)
            lanes.has_pairs = True
        is_limited = (options.min_rows > 1) | (options.min_weight > 0)
        if is_limited | lanes.has_missing | (lanes.categorical != 0):
            scan(splitter, unit, per_gain, False)
        else:
            scan(splitter, unit, per_gain, True)

    return scan_lanes


@inline
def scan_lanes(splitter: Splitter) -> None:
    """Find each lane's best cut, by the scan that suits the node."""
    if splitter.totals.n_components:
        splitter.criterion.scan_classes(splitter)
    else:
        splitter.criterion.scan_responses(splitter)


@inline
def offer_lanes(splitter: Splitter, offered: int) -> int:
    """Keep the best cut of these lanes if it beats the best split. Return its lane, or -1."""
    lanes, best = splitter.lanes, splitter.best
    gains = where(bits_mask(offered, 8), load(lanes.gain, 0, 8), NO_GAIN)
    top = largest(gains)
    slack = abs(top) * lanes.tie + best.tolerance
    number = lowest_bit(mask_bits(gains >= top - slack))
    if not top + pick(lanes.first_place + number < best.place, slack, -slack) > best.gain:
        return -1
    turn_to_lane(splitter, number)
    splitter.attempt.number += 1
    rank = lanes.rank[number] >> splitter.columns.spare_bits[lanes.feature[number]]
    kind = pick(lanes.categorical >> number & 1, SUBSET, THRESHOLD)
    keep(splitter, lanes.gain[number], kind, rank, lanes.left_weight[number])
    return number


@inline
def _search_alone(splitter: Splitter, number: int) -> None:
    """Hand a lane's sorted samples to the search of one feature."""
    lanes, order, count = splitter.lanes, splitter.sorter.order, splitter.samples.count
    keys, mask = lanes.keys, lanes.index_mask
    shift = splitter.columns.spare_bits[lanes.feature[number]]
    for position in range(count):
        key = keys[8 * position + number]
        order[position] = key >> shift << SAMPLE_BITS | key & mask
    splitter.sorter.n_listed = count
    splitter.methods.search_listed(splitter, number)


@inline
def fetch_keys(splitter: Splitter, offsets: Offsets, shifts: Keys, is_numbered: bool) -> None:
    """Give each sample its keys. With up to four features, the other lanes are not read."""
    keys, rows, count = splitter.lanes.keys, splitter.samples.row, splitter.samples.count
    ranks, row_bytes = splitter.columns.ranks, splitter.columns.row_bytes
    number = splat(np.uint32(0), 8)
    if splitter.lanes.count <= 4:
        for sample in range(count):
            words = read_words(ranks, rows[sample] * row_bytes, offsets) << shifts
            store(keys, 8 * sample, where(lane_numbers(np.int32, 8) < 4, words, 0) | number)
            number += is_numbered
    else:
        for sample in range(count):
            prefetch(ranks, rows[sample + AHEAD] * row_bytes)
            prefetch(ranks, rows[sample + AHEAD] * row_bytes + row_bytes - 1)
            words = read_words(ranks, rows[sample] * row_bytes, offsets) << shifts
            store(keys, 8 * sample, words | number)
            number += is_numbered


@inline
def _part_pair(splitter: Splitter, offsets: Offsets, shifts: Keys) -> int:
    """Every split of two samples is perfect, so the first feature that varies wins."""
    columns, samples = splitter.columns, splitter.samples
    first = read_words(columns.ranks, samples.row[0] * columns.row_bytes, offsets) << shifts
    second = read_words(columns.ranks, samples.row[1] * columns.row_bytes, offsets) << shifts
    varying = ~mask_bits(first == second) & (1 << splitter.lanes.count) - 1
    if varying:
        winner = lowest_bit(varying)
        turn_to_lane(splitter, winner)
        splitter.attempt.number += 1
        kind = pick(columns.is_categorical[splitter.attempt.feature], SUBSET, THRESHOLD)
        left_weight = samples.weight[mask_bits(second < first) >> winner & 1]
        rank = lane(minimum(first, second) >> shifts, winner)
        keep(splitter, splitter.totals.cost, kind, rank, left_weight)
    return varying


@kernel
def search_sorted_lanes(splitter: Splitter) -> int:
    """Offer the best splits of the features in the lanes; say which vary."""
    lanes, columns, count = splitter.lanes, splitter.columns, splitter.samples.count
    keys, mask = lanes.keys, lanes.index_mask
    offsets = look_up(columns.rank_start, lanes.feature)
    shifts = look_up(columns.spare_bits, lanes.feature)
    if count == 2 and lanes.parts_pairs:
        return _part_pair(splitter, offsets, shifts)
    fetch_keys(splitter, offsets, shifts, True)
    splitter.methods.sort_lanes(keys, count)
    last = load(keys, 8 * count - 8, 8)
    store(keys, 8 * count, last ^ LAST_KEY)  # so that the last category ends
    varying = ~mask_bits(load(keys, 0, 8) | mask == last | mask) & (1 << lanes.count) - 1
    scanned, missing = pick(splitter.totals.n_components <= lanes.max_components, varying, 0), 0
    lanes.categorical, lanes.has_missing = 0, False
    if len(splitter.options.directions):  # monotonic constraints are left to the sweep
        scanned &= mask_bits(look_up(splitter.options.directions, lanes.feature) == 0)
    if columns.max_category_rank:
        categorical = mask_bits(look_up(columns.is_categorical, lanes.feature) > 0)
        scanned &= ~pick(splitter.options.lists_categories, categorical, 0)
        lanes.categorical = categorical & scanned
    if columns.has_missing:
        missing_rank = look_up(columns.missing_rank, lanes.feature)
        missing = mask_bits(convert(last >> shifts, np.int64) == missing_rank) & scanned
    lanes.scanned = scanned
    if missing:
        splitter.methods.scan_with_missing(splitter, scanned, missing)
    elif scanned:
        scan_lanes(splitter)
        offer_lanes(splitter, scanned)
    waiting = varying & ~scanned
    while waiting:
        _search_alone(splitter, lowest_bit(waiting))
        waiting &= waiting - 1
    return varying
