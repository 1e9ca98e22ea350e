"""Move a block of (node, row) pairs down lowered trees, a level at a time.

A level is done in passes: fetch all nodes, work out all addresses, fetch all values, compare. The
fetching loops have nothing to wait for, so their cache misses overlap, and the rest is SIMD.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s
from treeforge._jit.scalars import count_bits, on_stack
from treeforge._jit.simd import (
    as_floats,
    compress,
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    splat,
    store,
    vector_type,
    where,
)

BLOCK = 512
PADDED_BLOCK = BLOCK + 8
PAIR_BITS = 16
NAN_BITS = 0x7FF8 << 48
LOW_HALF = 0xFFFFFFFF
_NODE_WORDS = 2 * PADDED_BLOCK
_PAIR_MASK = (1 << PAIR_BITS) - 1
_LEVELS_PER_SIFTING = 3  # taking out the finished pairs costs a third of a step

Words = Annotated[Any, vector_type(np.int64, 8)]


@inline
def _cell_offsets(ticket: Words, link: Words, column_step: int) -> Words:
    return (ticket >> PAIR_BITS) + ((link & LOW_HALF) >> 1) * (column_step & LOW_HALF)


@kernel
def descend(
    words: I64s,
    cells: F64s,
    column_step: int,
    nodes: I64s,
    tickets: I64s,
    wants_nodes: bool,
    results: I32s,
) -> None:
    """Give each pair its leaf's answer, or with `wants_nodes` the leaf's position, in `results`.

    A pair has a starting node and a ticket: its row's offset in `cells` << PAIR_BITS | its number.
    Both spans are used up, and need `PADDED_BLOCK` places.
    """
    fetched, values = on_stack(np.int64, _NODE_WORDS), on_stack(np.float64, PADDED_BLOCK)
    finished, count, n_finished = on_stack(np.int64, PADDED_BLOCK), len(results), 0
    thresholds, links = on_stack(np.int64, PADDED_BLOCK), on_stack(np.int64, PADDED_BLOCK)
    store(nodes, count, splat(0, 8))  # spare lanes fetch the first node and the first cell
    level = -1
    while count:
        for first in range(0, count, 8):
            for pair in range(8):
                store(fetched, 2 * (first + pair), load(words, 2 * nodes[first + pair], 2))
        level += 1
        if level % _LEVELS_PER_SIFTING or level == 0:  # leaves step to themselves
            for first in range(0, count, 8):
                threshold, link = load_groups(fetched, 2 * first, 2)
                store(thresholds, first, threshold)
                store(links, first, link)
                store(nodes, first, _cell_offsets(load(tickets, first, 8), link, column_step))
        else:
            kept = 0
            for first in range(0, count, 8):
                threshold, link = load_groups(fetched, 2 * first, 2)
                ticket, is_pair = load(tickets, first, 8), lane_numbers(np.int64, 8) < count - first
                is_leaf = is_pair & (threshold >= NAN_BITS)
                is_inner = is_pair ^ is_leaf
                result = link >> 32 if wants_nodes else threshold & LOW_HALF
                result = result << PAIR_BITS | ticket & _PAIR_MASK
                store(finished, n_finished, compress(result, is_leaf))
                n_finished += count_bits(mask_bits(is_leaf))
                ticket, link = compress(ticket, is_inner), compress(link, is_inner)
                store(tickets, kept, ticket)
                store(links, kept, link)
                store(thresholds, kept, compress(threshold, is_inner))
                store(nodes, kept, _cell_offsets(ticket, link, column_step))
                kept += count_bits(mask_bits(is_inner))
            count = kept
        store(nodes, count, splat(0, 8))
        for first in range(0, count, 8):
            for pair in range(8):
                values[first + pair] = cells[nodes[first + pair]]
        for first in range(0, count, 8):
            value, link = load(values, first, 8), load(links, first, 8)
            goes_right = where(value > as_floats(load(thresholds, first, 8)), splat(1, 8), 0)
            child = (link >> 32) + where(value == value, goes_right, link & 1)
            store(nodes, first, where(lane_numbers(np.int64, 8) < count - first, child, 0))
    for index in range(n_finished):
        results[finished[index] & _PAIR_MASK] = finished[index] >> PAIR_BITS
