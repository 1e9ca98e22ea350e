"""The descent below the crowns, on nodes and values of half the size, since memory limits it.

A float becomes a *short key*: the top 32 bits of its signed magnitude, made odd if any lower bit is
set. Short keys order a value and a threshold rightly unless they are equal and odd. That is rare,
and is settled on the full floats.
"""

import numpy as np

from treeforge.kernels.descent import BLOCK, LOW_HALF, NAN_BITS
from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.lowering import Lowered
from treeforge.kernels.memory import F64s, I32s, Struct
from treeforge.kernels.scalars import bits_float, count_bits, lowest_bit, on_stack, pick
from treeforge.kernels.vectors import (
    as_integers,
    compress,
    convert,
    lane_numbers,
    load,
    load_groups,
    mask_bits,
    splat,
    store,
    where,
)

PADDED_BLOCK = BLOCK + 16
_NODE_WORDS = 2 * PADDED_BLOCK
_GAP = -(1 << 31)
_MAGNITUDE = (1 << 63) - 1
_ROW_BITS = BLOCK.bit_length() - 1


class Compact(Struct):
    """Lowered trees in two 32-bit words a node. Children count from their tree's root.

    Inner nodes hold a short key, and child << `link_bits` | feature << 1 | gaps go right.
    Leaves hold their answer, and zero.
    """

    lowered: Lowered
    link_bits: int
    words: I32s


@kernel
def shorten_nodes(compact: Compact) -> None:
    """Fill `compact.words`."""
    wide, words, start = compact.lowered.words, compact.words, compact.lowered.start
    for tree in range(len(start) - 1):
        for node in range(start[tree], start[tree + 1]):
            bits, link = wide[2 * node], wide[2 * node + 1]
            key, child = (
                pick(bits < 0, -(bits & _MAGNITUDE), bits),
                (link >> 32 & LOW_HALF) - start[tree],
            )
            words[2 * node] = pick(bits < NAN_BITS, key >> 32 | (key & LOW_HALF != 0), bits)
            words[2 * node + 1] = pick(bits < NAN_BITS, child << compact.link_bits | link, 0)


@inline
def shorten_values(values: F64s, n_rows: int, keys: I32s) -> None:
    """The short keys of the first `n_rows` of a `BLOCK` of values."""
    for row in range(0, n_rows, 8):
        value = load(values, row, 8)
        bits = as_integers(value)
        key = where(bits < 0, 0 - (bits & _MAGNITUDE), bits)
        short = where(key & LOW_HALF == 0, key >> 32, key >> 32 | 1)
        store(keys, row, convert(where(value == value, short, _GAP), np.int32))


@kernel
def descend_compact(
    compact: Compact,
    tree: int,
    keys: I32s,
    cells: F64s,
    row_step: int,
    column_step: int,
    nodes: I32s,
    answers: I32s,
) -> None:
    """As `descent.descend`, for one tree and a block of rows whose `keys` are column by column."""
    root, count, n_finished = compact.lowered.start[tree], len(answers), 0
    words, link_bits = compact.words[2 * root :], compact.link_bits
    fetched, values = on_stack(np.int32, _NODE_WORDS), on_stack(np.int32, PADDED_BLOCK)
    places, limits = on_stack(np.int32, PADDED_BLOCK), on_stack(np.int32, PADDED_BLOCK)
    links, lanes = on_stack(np.int32, PADDED_BLOCK), lane_numbers(np.int32, 16)
    finished_row, finished = on_stack(np.int32, PADDED_BLOCK), on_stack(np.int32, PADDED_BLOCK)
    for first in range(0, count, 16):
        store(places, first, lanes + first)
    store(nodes, count, splat(np.int32(0), 16))
    while count:
        for first in range(0, count, 8):
            for pair in range(8):
                store(fetched, 2 * (first + pair), load(words, 2 * nodes[first + pair], 2))
        kept = 0
        for first in range(0, count, 16):
            limit, link = load_groups(fetched, 2 * first, 2)
            row, is_row = load(places, first, 16) & BLOCK - 1, lanes < count - first
            is_leaf, is_inner = is_row & (link == 0), is_row & (link > 0)
            store(finished_row, n_finished, compress(row, is_leaf))
            store(finished, n_finished, compress(limit, is_leaf))
            n_finished += count_bits(mask_bits(is_leaf))
            feature = (link & (1 << link_bits) - 1) >> 1
            store(places, kept, compress(feature << _ROW_BITS | row, is_inner))
            store(nodes, kept, compress(load(nodes, first, 16), is_inner))
            store(links, kept, compress(link, is_inner))
            store(limits, kept, compress(limit, is_inner))
            kept += count_bits(mask_bits(is_inner))
        count = kept
        store(places, count, splat(np.int32(0), 16))
        for first in range(0, count, 8):
            for pair in range(8):
                values[first + pair] = keys[places[first + pair]]
        for first in range(0, count, 16):
            value, limit, link = (
                load(values, first, 16),
                load(limits, first, 16),
                load(links, first, 16),
            )
            goes_right = where(
                value == _GAP, link & 1, where(value > limit, splat(np.int32(1), 16), 0)
            )
            is_row = lanes < count - first
            child = where(is_row, (link >> link_bits) + goes_right, 0)
            unsettled = mask_bits(is_row & (value == limit) & (limit & 1 == 1))
            while unsettled:
                pair = lowest_bit(unsettled)
                unsettled &= unsettled - 1
                place = places[first + pair]
                full = cells[(place & BLOCK - 1) * row_step + (place >> _ROW_BITS) * column_step]
                threshold = bits_float(compact.lowered.words[2 * (root + nodes[first + pair])])
                child = where(lanes == pair, child + (full > threshold), child)
            store(nodes, first, child)
    for index in range(n_finished):
        answers[finished_row[index]] = finished[index]
