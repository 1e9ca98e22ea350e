"""Search the nodes of a small subtree, whose samples stay in the lanes of a few vectors.

A node is a mask of its lanes, so nothing is moved, and a feature's ranks are fetched once for many
nodes. A node that fits in fewer vectors opens a narrower block. The search is that of `pairs`, on
sums that the criterion packs into integers. It finds the very splits that the general search does,
and leaves to that a feature with missing values, or one whose categories are grouped.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import U32s
from treeforge._jit.scalars import count_bits, pick
from treeforge._jit.simd import (
    bits_mask,
    gather,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    store_compressed,
    vector_type,
    where,
)
from treeforge.kernels.split.features import draw_feature, forget_best, note_constant, perfect_gain
from treeforge.kernels.split.scratch import Block
from treeforge.kernels.split.state import ANY_BRANCH, NO_GAIN, Splitter
from treeforge.kernels.trees import SUBSET, THRESHOLD

LANES = 16
MAX_WIDTH = 4  # in vectors; there is one block of each width
MAX_SAMPLES = MAX_WIDTH * LANES
ALL_LANES = LANES * MAX_WIDTH * (MAX_WIDTH + 1) // 2
MAX_SCORES = 64 * LANES
WEIGHT_BITS = 10  # a block weighs less than 2 to this power
_NO_RANK = 1 << 31

Ranks = Annotated[Any, vector_type(np.uint32, LANES)]
Counts = Annotated[Any, vector_type(np.int32, LANES)]
Sums = Annotated[Any, vector_type(np.float64, LANES)]
Mask = Annotated[Any, vector_type(np.bool, LANES)]


class BlockSums(NamedTuple):
    """The inline functions with which a criterion serves a block. Weights are whole."""

    open: Callable[[Splitter], None]
    """Prepare the lanes of a new block."""
    add_up: Callable[[Splitter], None]
    """Set `totals` for the node, and prepare to score it."""
    score: Callable[[Splitter, U32s, Ranks, int], tuple[Sums, Counts, Sums]]
    """For each of the cuts: the left weight, the left rows, and gain × left × right weight."""


@inline
def goes_left(rank: int, cuts: Ranks, reach: int) -> Mask:
    """`reach` is 0 for a category. Unsigned, so that a higher rank wraps round."""
    return cuts - rank <= reach


@inline
def members_at(members: int, first: int) -> Mask:
    """One vector's part of a mask."""
    return bits_mask(members >> first, LANES)


@inline
def enter_block(block: Block, width: int, members: int) -> None:
    """Make the node of these lanes the present one."""
    block.width, block.start, block.members = width, LANES * (width * (width - 1) >> 1), members
    block.is_summarised = False


@inline
def extract_samples(splitter: Splitter) -> None:
    """Make the node's lanes the splitter's samples."""
    block, rows, weights = splitter.block, splitter.samples.row, splitter.samples.weight
    lane_rows, lane_weights, count = block.row[block.start :], block.weight[block.start :], 0
    for first in range(0, LANES * block.width, 8):
        members = block.members >> first & 0xFF
        store_compressed(rows, count, load(lane_rows, first, 8), bits_mask(members, 8))
        store_compressed(weights, count, load(lane_weights, first, 8), bits_mask(members, 8))
        count += count_bits(members)


@inline
def summarise_in_general(splitter: Splitter) -> None:
    """Get the node ready for the general search."""
    if not splitter.block.is_summarised:
        extract_samples(splitter)
        splitter.criterion.summarise(splitter)
        splitter.block.is_summarised = True


@inline
def open_block(splitter: Splitter) -> None:
    """Copy the splitter's samples into the narrowest block that holds them."""
    block, samples = splitter.block, splitter.samples
    enter_block(block, (samples.count + LANES - 1) // LANES, ~(-2 << samples.count - 1))
    block.serial[block.width] += 1
    for first in range(0, samples.count, LANES):
        is_member = members_at(block.members, first)
        rows = where(is_member, load(samples.row, first, LANES), samples.row[0])
        store(block.row, block.start + first, rows)
        store(
            block.weight,
            block.start + first,
            where(is_member, load(samples.weight, first, LANES), 0.0),
        )


@inline
def ranks_of(block: Block, feature: int) -> U32s:
    """A fetched feature's ranks, by lane."""
    return block.ranks[feature * ALL_LANES + block.start :]


@inline
def _fetch(splitter: Splitter, feature: int) -> int:
    """See that the block has the feature's ranks. Return the lanes that it cannot search."""
    block, columns = splitter.block, splitter.columns
    note = block.notes[2 * (feature * MAX_WIDTH + block.width - 1) :]
    if note[0] != block.serial[block.width]:
        column, shift = columns.ranks[columns.rank_start[feature] :], columns.rank_shift[feature]
        rows, ranks = block.row[block.start :], ranks_of(block, feature)
        special = -(splitter.options.groups_categories & columns.is_categorical[feature])
        for first in range(0, LANES * block.width, LANES):
            found = gather(column, load(rows, first, LANES) << shift, np.uint32)
            found &= (1 << (8 << shift)) - 1
            store(ranks, first, found)
            special |= mask_bits(found == columns.missing_rank[feature]) << first
        note[0], note[1] = block.serial[block.width], special
    return note[1]


@inline
def _offer_scored(splitter: Splitter, n_scores: int, top: float) -> None:
    """Of the cuts that tie for the top, offer the first feature's lowest."""
    block, best, size = splitter.block, splitter.best, LANES * splitter.block.width
    if not top > best.gain + best.tolerance:
        return
    gains, floor, winner = block.gains, top - best.tolerance, 0
    for at in range(n_scores - LANES, -1, -LANES):
        winner = pick(mask_bits(load(gains, at, LANES) >= floor) != 0, at, winner)
    feature, start = block.scored[winner >> 3], block.scored[(winner >> 3) + 1]
    ranks, lowest = ranks_of(block, feature), splat(np.uint32(_NO_RANK), LANES)
    for first in range(0, size, LANES):
        is_top = load(gains, start + first, LANES) >= floor
        lowest = where(is_top, minimum(load(ranks, first, LANES), lowest), lowest)
    best.gain, best.feature, best.rank, best.attempt = top, feature, smallest(lowest), -1
    best.kind = pick(splitter.columns.is_categorical[feature] != 0, SUBSET, THRESHOLD)
    best.threshold, best.n_categories, best.missing_branch = np.nan, 0, ANY_BRANCH


@functools.cache
def block_chooser(score: Any) -> Any:
    """`choose_by_gain` for a node of a block. A split that the block found has the attempt -1."""

    @inline
    def choose_in_block(splitter: Splitter) -> None:
        forget_best(splitter)
        block, options, whole = splitter.block, splitter.options, splitter.totals.weight
        members, size, perfect = block.members, LANES * block.width, perfect_gain(splitter)
        is_limited = options.min_rows > 1 or options.min_weight > 0
        gains, top, n_scores, any_varies = block.gains, splat(NO_GAIN, LANES), 0, False
        for n_drawn in range(len(options.features)):
            feature, is_special = draw_feature(splitter, n_drawn), False
            if feature >= 0:
                is_special = _fetch(splitter, feature) & members != 0
            if feature >= 0 and not is_special:
                ranks, cutting, start = ranks_of(block, feature), 0, n_scores
                reach = pick(splitter.columns.is_categorical[feature] != 0, 0, _NO_RANK)
                for first in range(0, size, LANES):
                    left, rows, product = score(splitter, ranks, load(ranks, first, LANES), reach)
                    right = whole - left
                    allowed = members_at(members, first) & (rows < splitter.samples.count)
                    cutting |= mask_bits(allowed)
                    if is_limited:
                        most = splitter.samples.count - int(options.min_rows)
                        allowed &= (rows >= int(options.min_rows)) & (rows <= most)
                        allowed &= (left >= options.min_weight) & (right >= options.min_weight)
                    found = where(allowed, product / (left * right), NO_GAIN)
                    store(gains, n_scores, found)
                    block.scored[n_scores >> 3], block.scored[(n_scores >> 3) + 1] = feature, start
                    top, n_scores = maximum(found, top), n_scores + LANES
                any_varies |= cutting != 0
                note_constant(splitter, pick(cutting == 0, feature, 63))
            is_last = n_drawn + 1 >= min(
                pick(any_varies, options.max_features, 1 << 62), len(options.features)
            )
            if perfect < np.inf:
                is_last |= mask_bits(top >= perfect) != 0
            if is_last or is_special or n_scores + size > MAX_SCORES:
                _offer_scored(splitter, n_scores, largest(top))
                top, n_scores = splat(NO_GAIN, LANES), 0
                if is_special:
                    summarise_in_general(splitter)
                    if splitter.methods.try_feature(splitter, feature):
                        is_last |= n_drawn + 1 >= options.max_features
                        any_varies = True
                    else:
                        note_constant(splitter, feature)
                if is_last or splitter.best.gain >= perfect:
                    return

    return choose_in_block
