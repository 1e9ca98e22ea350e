"""The descent below the crowns, on nodes and values of half the size, since memory limits it.

A float becomes a *short key*: the top 32 bits of its signed magnitude, made odd if any lower bit is
set. Short keys order a value and a threshold rightly unless they are equal and odd. That is rare,
and is settled on the full floats.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge._jit.scalars import bits_float, count_bits, lowest_bit, on_stack, pick, prefetch
from treeforge._jit.simd import (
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
from treeforge.kernels.predict.descent import BLOCK, LOW_HALF, NAN_BITS
from treeforge.kernels.predict.lowering import Lowered

GROUP = 8  # of trees that descend together
PAIR_PLACES = GROUP * BLOCK + 64
_ROW_BITS = BLOCK.bit_length() - 1
_WINDOW = 384  # pairs under way at a time
_PLACES = _WINDOW + 32
_NODE_WORDS = 2 * _PLACES
_GAP = -(1 << 31)
_MAGNITUDE = (1 << 63) - 1


class Block(Struct):
    """Up to `BLOCK` rows, in the forms that crowns and the descent read."""

    n_rows: int
    cells: F64s
    row_step: int
    column_step: int
    words: I64s  # see `row_sets`
    keys: I32s  # short keys, `BLOCK` for each column; empty if no walk goes below its crown


class Compact(Struct):
    """Lowered trees in two 32-bit words a node. Copies of its crown's exits follow each tree.

    Inner nodes hold a short key, and step << `link_bits` | feature << 1 | gaps go right, where the
    first child lies `lowest_step` + step places on. Leaves hold their answer, and zero.
    """

    lowered: Lowered
    exit_start: I64s  # by tree
    exit_node: I32s
    link_bits: int
    lowest_step: int
    words: I32s


@inline
def first_exit_copy(compact: Compact, tree: int) -> int:
    """Where the tree's copies begin."""
    return compact.lowered.start[tree + 1] + compact.exit_start[tree]


@inline
def _lowered_node(compact: Compact, tree: int, node: int) -> int:
    exit_number = node - first_exit_copy(compact, tree)
    if exit_number < 0:
        return node - compact.exit_start[tree]
    return compact.lowered.start[tree] + compact.exit_node[compact.exit_start[tree] + exit_number]


@kernel
def shorten_nodes(compact: Compact) -> None:
    """Fill `compact.words`."""
    wide, words, start = compact.lowered.words, compact.words, compact.lowered.start
    for tree in range(len(start) - 1):
        shift = compact.exit_start[tree]
        for node in range(start[tree] + shift, start[tree + 1] + compact.exit_start[tree + 1]):
            source = _lowered_node(compact, tree, node)
            bits, link = wide[2 * source], wide[2 * source + 1]
            key = pick(bits < 0, -(bits & _MAGNITUDE), bits)
            step = (link >> 32 & LOW_HALF) + shift - node - compact.lowest_step
            words[2 * node] = pick(bits < NAN_BITS, key >> 32 | (key & LOW_HALF != 0), bits)
            words[2 * node + 1] = pick(bits < NAN_BITS, step << compact.link_bits | link, 0)


@inline
def shorten_values(values: F64s, n_rows: int, keys: I32s) -> None:
    """The short keys of the first `n_rows` of a `BLOCK` of values."""
    for row in range(0, n_rows, 8):
        value = load(values, row, 8)
        bits = as_integers(value)
        key = where(bits < 0, 0 - (bits & _MAGNITUDE), bits)
        short = where(key & LOW_HALF == 0, key >> 32, key >> 32 | 1)
        store(keys, row, convert(where(value == value, short, _GAP), np.int32))


@inline
def _exceeds_in_full(compact: Compact, tree: int, node: int, block: Block, place: int) -> int:
    row, column = place & BLOCK - 1, place >> _ROW_BITS
    threshold = bits_float(compact.lowered.words[2 * _lowered_node(compact, tree, node)])
    return block.cells[row * block.row_step + column * block.column_step] > threshold


@inline
def _issue_tickets(tickets: I32s, n_pairs: int, n_rows: int) -> None:
    """A ticket is a pair's number << `_ROW_BITS` | its row."""
    for first_pair in range(0, n_pairs, n_rows):
        for first in range(0, n_rows, 16):
            row = lane_numbers(np.int32, 16) + first
            store(tickets, first_pair + first, (row + first_pair) << _ROW_BITS | row)


@kernel
def descend_compact(
    compact: Compact, first_tree: int, block: Block, starts: I32s, answers: I32s
) -> None:
    """As `descent.descend`, for a block's rows in each tree of a group in turn.

    Pairs that wait take the places of those that finish, so that the few long paths of one tree do
    not leave the CPU idle. `starts` has `PAIR_PLACES` places.
    """
    words, link_bits, keys = compact.words, compact.link_bits, block.keys
    nodes, tickets = on_stack(np.int32, _PLACES), on_stack(np.int32, _PLACES)
    fetched, values = on_stack(np.int32, _NODE_WORDS), on_stack(np.int32, _PLACES)
    places, limits = on_stack(np.int32, _PLACES), on_stack(np.int32, _PLACES)
    links, waiting = on_stack(np.int32, _PLACES), on_stack(np.int32, PAIR_PLACES)
    finished_pairs, finished = on_stack(np.int32, PAIR_PLACES), on_stack(np.int32, PAIR_PLACES)
    count, n_started, n_finished, lanes = 0, 0, 0, lane_numbers(np.int32, 16)
    _issue_tickets(waiting, len(answers), block.n_rows)
    while n_finished < len(answers):
        n_new = min(_WINDOW - count, len(answers) - n_started)
        for first in range(0, n_new, 16):
            store(nodes, count + first, load(starts, n_started + first, 16))
            store(tickets, count + first, load(waiting, n_started + first, 16))
        count, n_started = count + n_new, n_started + n_new
        store(nodes, count, splat(np.int32(0), 16))
        for first in range(0, count, 8):
            for pair in range(8):
                store(fetched, 2 * (first + pair), load(words, 2 * nodes[first + pair], 2))

        kept = 0  # sift out the leaves; move the others to their first child
        for first in range(0, count, 16):
            limit, link = load_groups(fetched, 2 * first, 2)
            ticket, is_pair = load(tickets, first, 16), lanes < count - first
            is_leaf = is_pair & (link == 0)
            is_inner = is_pair ^ is_leaf
            store(finished_pairs, n_finished, compress(ticket, is_leaf) >> _ROW_BITS)
            store(finished, n_finished, compress(limit, is_leaf))
            n_finished += count_bits(mask_bits(is_leaf))
            ticket, link = compress(ticket, is_inner), compress(link, is_inner)
            feature = (link & (1 << link_bits) - 1) >> 1
            store(places, kept, feature << _ROW_BITS | ticket & BLOCK - 1)
            store(tickets, kept, ticket)
            store(links, kept, link)
            parent = compress(load(nodes, first, 16), is_inner)
            store(nodes, kept, parent + compact.lowest_step + (link >> link_bits))
            store(limits, kept, compress(limit, is_inner))
            kept += count_bits(mask_bits(is_inner))
        count = kept

        store(places, count, splat(np.int32(0), 32))  # compare, with values fetched a vector ahead
        for pair in range(16):
            values[pair] = keys[places[pair]]
        for first in range(0, count, 16):
            for pair in range(16):  # work for the time that the children take to arrive
                prefetch(words, 2 * nodes[first + pair])
                values[first + 16 + pair] = keys[places[first + 16 + pair]]
            value, limit = load(values, first, 16), load(limits, first, 16)
            link, exceeds = load(links, first, 16), where(value > limit, splat(np.int32(1), 16), 0)
            child = load(nodes, first, 16) + where(value == _GAP, link & 1, exceeds)
            unsettled = mask_bits((lanes < count - first) & (value == limit) & (limit & 1 == 1))
            while unsettled:
                pair = first + lowest_bit(unsettled)
                unsettled &= unsettled - 1
                tree = first_tree + (tickets[pair] >> _ROW_BITS) // block.n_rows
                node = nodes[pair] - compact.lowest_step - ((links[pair] & LOW_HALF) >> link_bits)
                goes_right = _exceeds_in_full(compact, tree, node, block, places[pair])
                child = where(lanes == pair - first, child + goes_right, child)
            store(nodes, first, child)
    for index in range(n_finished):
        answers[finished_pairs[index]] = finished[index]
