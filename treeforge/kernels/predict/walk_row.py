"""Walk one row through all lowered trees, with less to keep track of than `descent` has."""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import F32s, F64s, I32s, I64s
from treeforge._jit.scalars import on_stack
from treeforge._jit.simd import (
    load,
    splat,
    store,
)
from treeforge.kernels.predict.descent import NODE_WORDS, PLACES, WINDOW
from treeforge.kernels.predict.lowered import FLAG_BITS, Cells, Lowered
from treeforge.kernels.predict.outputs import Outputs, add_outputs
from treeforge.kernels.predict.rounding import LANES
from treeforge.kernels.predict.step import next_nodes

_LEVELS_PER_SIFTING = 4


@inline
def _fetch(lowered: Lowered, singles: F32s, nodes: I32s, fetched: I32s, values: F32s) -> None:
    words, mask, features = lowered.words, lowered.feature_mask, lowered.features
    for first in range(0, len(nodes), LANES):
        for lane in range(LANES):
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
    for tree in range(count):
        nodes[tree], trees[tree] = roots[tree], tree  # a ticket for row 0 is a plain number
    while count:
        store(nodes, count, splat(np.int32(0), LANES))
        store(trees, count, splat(np.int32(0), LANES))
        padded = nodes[: count + LANES - 1 & -LANES]
        for _ in range(_LEVELS_PER_SIFTING):
            _fetch(lowered, cells[0], padded, fetched, values)
            if lowered.has_categories:
                lowered.follow_categories(lowered, cells, padded, trees, fetched, values)
            for first in range(0, count, LANES):
                store(
                    nodes, first, next_nodes(lowered, cells, nodes, trees, fetched, values, first)
                )
        kept, words = 0, lowered.words
        for index in range(count):
            node, tree = nodes[index], trees[index]
            nodes[kept], trees[kept] = node, tree
            found[tree] = words[2 * node]  # the last one written is a leaf's
            kept += words[2 * node + 1] != 0
        count = kept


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
