"""Move many walks down lowered trees, a level at a time.

A level is done in passes: fetch all nodes, work out all addresses, fetch all values, compare. The
fetching loops have nothing to wait for, so their cache misses overlap, and the rest is SIMD. Walks
that wait take the places of those that end, so that a few long paths do not leave the CPU idle.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, I32s
from treeforge._jit.scalars import count_bits, on_stack, prefetch
from treeforge._jit.simd import (
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    splat,
    store,
    store_compressed,
)
from treeforge.kernels.predict.lowered import FLAG_BITS, MAX_WALKS, WALK_BITS, Cells, Lowered
from treeforge.kernels.predict.rounding import LANES, round_to_odd
from treeforge.kernels.predict.step import next_nodes

WALK_PLACES = MAX_WALKS + 64
WINDOW = 384  # walks under way at a time
PLACES = WINDOW + 2 * LANES
_NARROW_ROW = 32  # columns; a walk reads only a part of a wider row
_CACHED_WORDS = 1 << 18  # in larger trees, children are prefetched
NODE_WORDS = 2 * PLACES


@inline
def number_walks(walk_ids: I32s, n_walks: int, n_rows: int) -> None:
    """Tickets for all rows in one tree after another."""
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
            limit, link = load_groups(fetched, 2 * first, 2)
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
            goes_on = is_walk ^ is_walk & (load_groups(fetched, 2 * first, 2)[1] == 0)
            child = next_nodes(lowered, cells, nodes, walk_ids, fetched, values, first)
            store_compressed(walk_ids, kept, load(walk_ids, first, LANES), goes_on)
            store_compressed(nodes, kept, child, goes_on)
            kept += count_bits(mask_bits(goes_on))
        count = kept
    for index in range(n_ended):
        results[ended[index] & MAX_WALKS - 1] = found[index]
