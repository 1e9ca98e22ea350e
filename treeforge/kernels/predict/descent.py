"""Move many walks down lowered trees, a level at a time.

A level is done in passes: fetch all nodes, work out all addresses, fetch all values, compare. The
fetching loops have nothing to wait for, so their cache misses overlap, and the rest is SIMD. Walks
that wait take the places of those that end, so that a few long paths do not leave the CPU idle.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, F64s, I32s, I64s
from treeforge._jit.scalars import count_bits, lowest_bit, on_stack, prefetch
from treeforge._jit.simd import (
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    reinterpret,
    splat,
    store,
    store_compressed,
    vector_type,
    where,
)
from treeforge.kernels.predict.lowered import (
    COMPARES,
    FLAG_BITS,
    LANES,
    MAX_WALKS,
    MISSING_GOES_RIGHT,
    WALK_BITS,
    Cells,
    Lowered,
    cell_in_full,
    feature_of,
    round_to_odd,
    step_of,
)
from treeforge.kernels.predict.outputs import Outputs, add_outputs

Nodes = Annotated[Any, vector_type(np.int32, LANES)]


@inline
def _exceeds_in_full(lowered: Lowered, cells: Cells, node: int, walk_id: int) -> int:
    link = lowered.words[2 * node + 1]
    value = cell_in_full(cells, walk_id, feature_of(lowered, node, link))
    return value > lowered.thresholds[node + step_of(lowered, link) >> 1]


@inline
def next_nodes(
    lowered: Lowered,
    cells: Cells,
    nodes: I32s,
    walk_ids: I32s,
    fetched: I32s,
    values: F32s,
    first: int,
) -> Nodes:
    """Where the walks from number `first` on go, given their nodes' words and their values.

    A leaf stays. At a categorical node, `follow_categories` must have added the branch to `nodes`.
    """
    limit, link = load_groups(fetched, 2 * first, 2, LANES)
    value, threshold = load(values, first, LANES), reinterpret(limit, np.float32)
    if_missing = where(value == value, 0, splat(np.int32(MISSING_GOES_RIGHT), LANES))
    goes_left = link & where(value > threshold, COMPARES, if_missing) == 0
    left = load(nodes, first, LANES) + (link >> lowered.step_shift)
    child = where(goes_left, left, left + 1)
    unsettled = mask_bits((value == threshold) & (limit << 1 & link & COMPARES == COMPARES))
    while unsettled:
        lane = lowest_bit(unsettled)
        unsettled &= unsettled - 1
        goes_right = _exceeds_in_full(lowered, cells, nodes[first + lane], walk_ids[first + lane])
        child = where(lane_numbers(np.int32, LANES) == lane, child + goes_right, child)
    return child


WALK_PLACES = MAX_WALKS + 64
WINDOW = 384  # walks under way at a time
PLACES = WINDOW + 2 * LANES
_NARROW_ROW = 32  # columns; a walk reads only a part of a wider row
_CACHED_WORDS = 1 << 18  # in larger trees, children are prefetched
NODE_WORDS = 2 * PLACES


@inline
def number_walks(walk_ids: I32s, n_walks: int, n_rows: int) -> None:
    """The ids of the walks of all rows, in one tree after another."""
    for first_walk in range(0, n_walks, n_rows):
        for first in range(0, n_rows, LANES):
            row = lane_numbers(np.int32, LANES) + first
            store(walk_ids, first_walk + first, row << WALK_BITS | row + first_walk)


@inline
def _fetch_values(cells: Cells, places: I32s, values: F32s, words: I32s, children: I32s) -> None:
    count = len(places)
    singles, doubles = cells[0], cells[3]
    if len(singles) and len(words) < _CACHED_WORDS:
        for first in range(0, count, LANES):
            for lane in range(LANES):
                values[first + lane] = singles[places[first + lane]]
    elif len(singles):
        for first in range(0, count, LANES):
            for lane in range(LANES):
                prefetch(words, 2 * children[first + lane])
                values[first + lane] = singles[places[first + lane]]
    else:
        unrounded = on_stack(np.float64, PLACES)
        for first in range(0, count, LANES):
            for lane in range(LANES):
                unrounded[first + lane] = doubles[places[first + lane]]
        round_to_odd(unrounded, count, values)


@kernel
def descend(
    lowered: Lowered, cells: Cells, starts: I32s, waiting: I32s, wants_nodes: bool, results: I32s
) -> None:
    """Give each walk its leaf's row of values, or with `wants_nodes` its position, in `results`.

    A walk has a node in `starts` and a walk id in `waiting`; both have `WALK_PLACES` places.
    """
    words, features, feature_mask = lowered.words, lowered.features, lowered.feature_mask
    row_step, column_step = (cells[1], cells[2]) if len(cells[0]) else (cells[4], cells[5])
    nodes, walk_ids = on_stack(np.int32, PLACES), on_stack(np.int32, PLACES)
    fetched, values = on_stack(np.int32, NODE_WORDS), on_stack(np.float32, PLACES)
    places, lanes = on_stack(np.int32, PLACES), lane_numbers(np.int32, LANES)
    ended, found = on_stack(np.int32, WALK_PLACES), on_stack(np.int32, WALK_PLACES)
    children = on_stack(np.int32, PLACES)
    count = n_started = n_ended = 0
    while n_ended < len(results):
        n_new = min(WINDOW - count, len(results) - n_started)
        for first in range(0, n_new, LANES):
            store(nodes, count + first, load(starts, n_started + first, LANES))
            store(walk_ids, count + first, load(waiting, n_started + first, LANES))
        if len(lowered.start) == 2 and row_step <= _NARROW_ROW:
            # One tree reads each row once, out of order, so the CPU does not fetch them ahead.
            ahead = (n_started + WINDOW) * row_step
            for place in range(ahead, ahead + n_new * row_step, 8):
                prefetch(cells[0], place) if len(cells[0]) else prefetch(cells[3], place)
        count, n_started = count + n_new, n_started + n_new
        padded = count + LANES - 1 & -LANES
        store(nodes, count, splat(np.int32(0), LANES))  # spare lanes read the first node and row
        store(walk_ids, count, splat(np.int32(0), LANES))
        for first in range(0, count, LANES):
            for lane in range(LANES):
                store(fetched, 2 * (first + lane), load(words, 2 * nodes[first + lane], 2))
        for walk in range(padded if len(features) else 0):
            places[walk] = features[nodes[walk]]

        for first in range(0, count, LANES):
            limit, link = load_groups(fetched, 2 * first, 2, LANES)
            walk_id, is_leaf = load(walk_ids, first, LANES), (lanes < count - first) & (link == 0)
            result = load(nodes, first, LANES) if wants_nodes else limit
            store_compressed(ended, n_ended, walk_id, is_leaf)
            store_compressed(found, n_ended, result, is_leaf)
            store(children, first, load(nodes, first, LANES) + (link >> lowered.step_shift))
            n_ended += count_bits(mask_bits(is_leaf))
            feature = (
                load(places, first, LANES) if len(features) else link >> FLAG_BITS & feature_mask
            )
            store(places, first, (walk_id >> WALK_BITS) * row_step + feature * column_step)
        _fetch_values(cells, places[:padded], values, words, children)
        if lowered.has_categories:
            lowered.follow_categories(lowered, cells, nodes[:padded], walk_ids, fetched, values)

        kept = 0
        for first in range(0, count, LANES):
            is_walk = lanes < count - first
            goes_on = is_walk ^ is_walk & (load_groups(fetched, 2 * first, 2, LANES)[1] == 0)
            child = next_nodes(lowered, cells, nodes, walk_ids, fetched, values, first)
            store_compressed(walk_ids, kept, load(walk_ids, first, LANES), goes_on)
            store_compressed(nodes, kept, child, goes_on)
            kept += count_bits(mask_bits(goes_on))
        count = kept
    for index in range(n_ended):
        results[ended[index] & MAX_WALKS - 1] = found[index]


# One row goes through all trees with less to keep track of than a batch has.
_LEVELS_PER_SIFTING = 3


@inline
def _fetch(lowered: Lowered, singles: F32s, nodes: I32s, fetched: I32s, values: F32s) -> None:
    words, mask, features = lowered.words, lowered.feature_mask, lowered.features
    for first in range(0, len(nodes), 8):
        for lane in range(8):
            at = 2 * nodes[first + lane]
            store(fetched, 2 * (first + lane), load(words, at, 2))
            values[first + lane] = singles[words[at + 1] >> FLAG_BITS & mask]
    for walk in range(len(nodes) if len(features) else 0):
        values[walk] = singles[features[nodes[walk]]]


@inline
def _find_values(lowered: Lowered, cells: Cells, roots: I64s, found: I32s) -> None:
    """All trees advance a level at a time, so that their cache misses overlap."""
    nodes, trees, count = on_stack(np.int32, PLACES), on_stack(np.int32, PLACES), len(roots)
    fetched, values = on_stack(np.int32, NODE_WORDS), on_stack(np.float32, PLACES)
    ended, results = on_stack(np.int32, PLACES), on_stack(np.int32, PLACES)
    lanes, level, n_ended = lane_numbers(np.int32, LANES), 0, 0
    for tree in range(count):
        nodes[tree], trees[tree] = roots[tree], tree  # in row 0, a walk's id is its number
    while count:
        store(nodes, count, splat(np.int32(0), LANES))
        store(trees, count, splat(np.int32(0), LANES))
        padded, level, kept = nodes[: count + LANES - 1 & -LANES], level + 1, 0
        _fetch(lowered, cells[0], padded, fetched, values)
        if lowered.has_categories:
            lowered.follow_categories(lowered, cells, padded, trees, fetched, values)
        for first in range(0, count, LANES):
            child = next_nodes(lowered, cells, nodes, trees, fetched, values, first)
            if level % _LEVELS_PER_SIFTING:
                store(nodes, first, child)
                continue
            limit, link = load_groups(fetched, 2 * first, 2, LANES)
            tree_of, is_walk = load(trees, first, LANES), lanes < count - first
            is_leaf = is_walk & (link == 0)
            store_compressed(ended, n_ended, tree_of, is_leaf)
            store_compressed(results, n_ended, limit, is_leaf)
            store_compressed(trees, kept, tree_of, is_walk ^ is_leaf)
            store_compressed(nodes, kept, child, is_walk ^ is_leaf)
            n_ended += count_bits(mask_bits(is_leaf))
            kept += count_bits(mask_bits(is_walk ^ is_leaf))
        count = len(roots) - n_ended
    for index in range(n_ended):
        found[ended[index]] = results[index]


@inline
def add_row(lowered: Lowered, outputs: Outputs, cells: Cells, totals: F64s) -> None:
    """Add every tree's values to `totals`, in tree order. Narrow sums stay in a register."""
    found, table = on_stack(np.int32, WINDOW), outputs.dense
    for first in range(0, len(outputs.first_row), WINDOW):
        count, first_row = min(WINDOW, len(outputs.first_row) - first), outputs.first_row[first:]
        _find_values(lowered, cells, lowered.start[first : first + count], found)
        if outputs.stride == 1:
            total = totals[0]
            for tree in range(count):
                total += table[first_row[tree] + found[tree]]
            totals[0] = total
        elif outputs.stride == 2:
            both = load(totals, 0, 2)
            for tree in range(count):
                both += load(table, 2 * (first_row[tree] + found[tree]), 2)
            store(totals, 0, both)
        else:
            add_outputs(outputs, first, count, found, totals)
