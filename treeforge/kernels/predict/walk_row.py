"""Walk one row through all lowered trees, with less to keep track of than `descent` has."""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import F32s, F64s, I32s, I64s
from treeforge._jit.scalars import count_bits, on_stack
from treeforge._jit.simd import (
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    splat,
    store,
    store_compressed,
)
from treeforge.kernels.predict.descent import NODE_WORDS, PLACES, WINDOW
from treeforge.kernels.predict.lowered import FLAG_BITS, Cells, Lowered
from treeforge.kernels.predict.outputs import Outputs, add_outputs
from treeforge.kernels.predict.rounding import LANES
from treeforge.kernels.predict.step import next_nodes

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
            limit, link = load_groups(fetched, 2 * first, 2)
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
