"""Search the nodes of a small subtree, whose samples stay in the slots of one block.

A feature's ranks are fetched once for the whole subtree, into a table of four vectors, and a node
is a list of slots. The search is that of `pairs`, on sums that the criterion packs into integers,
and with one reduction for all features. It finds the very splits that the general search does, and
leaves to that a feature with missing values, or one whose categories are grouped.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import U32s
from treeforge._jit.scalars import lowest_bit, pick
from treeforge._jit.simd import (
    TABLE_SIZE,
    convert,
    gather,
    lane_numbers,
    largest,
    load,
    look_up,
    mask_bits,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    vector_type,
    where,
)
from treeforge.kernels.split.features import (
    draw_feature,
    forget_best,
    is_checkpoint,
    is_perfect,
    note_constant,
)
from treeforge.kernels.split.pairs import LANES, NO_REACH, Mask, Ranks, Sums
from treeforge.kernels.split.scratch import Block
from treeforge.kernels.split.state import ANY_BRANCH, NO_GAIN, Splitter
from treeforge.kernels.trees import SUBSET, THRESHOLD

N_SLOTS = TABLE_SIZE
MAX_SCORES = 32 * LANES
WEIGHT_BITS = 10  # a block weighs less than 2 to this power
IN_BLOCK = -1  # the attempt of a split that was found here

Counts = Annotated[Any, vector_type(np.int32, LANES)]


class BlockSums(NamedTuple):
    """The inline functions with which a criterion serves a block. Weights are whole."""

    open: Callable[[Splitter], None]
    """Prepare a new block. It may put the root's slots in another order, which nodes then keep."""
    add_up: Callable[[Splitter], None]
    """Set `totals` for the node, and prepare to score it."""
    sum_left: Callable[[Splitter, U32s, Ranks, int, int], None]
    """Given ranks, cuts, reach and a place in `left_sums`: put there what lies left of each cut."""
    score: Callable[[Splitter, int], tuple[Sums, Counts, Sums]]
    """From that place: each cut's left weight, left rows, and gain × the weights of both sides."""


@inline
def are_samples(first: int, count: int) -> Mask:
    """Which lanes from `first` on lie below `count`."""
    return lane_numbers(np.int32, LANES) < count - first


@inline
def open_block(splitter: Splitter) -> bool:
    """Copy the splitter's samples into the block, and say whether they are light enough."""
    block, samples, weights = splitter.block, splitter.samples, splat(0.0, LANES)
    for first in range(0, samples.count, LANES):
        is_sample = are_samples(first, samples.count)
        weight = where(is_sample, load(samples.weight, first, LANES), 0.0)
        weights += weight
        store(block.row, first, where(is_sample, load(samples.row, first, LANES), samples.row[0]))
        store(block.weight, first, convert(minimum(weight, 1 << WEIGHT_BITS), np.int32))
        store(block.lists, first, lane_numbers(np.uint32, LANES) + first)
    block.serial, block.size, block.slots = block.serial + 1, samples.count, block.lists
    samples.row, samples.weight = block.node_rows, block.node_weights
    return total(weights) < 1 << WEIGHT_BITS


@inline
def slot_bits(splitter: Splitter) -> int:
    """The node's slots, a bit each. From the lowest on, they are in the general search's order."""
    bits = 0
    for sample in range(splitter.samples.count):
        bits |= 1 << splitter.block.slots[sample]
    return bits


@inline
def summarise_in_general(splitter: Splitter) -> None:
    """Get the node ready for the general search."""
    block, samples = splitter.block, splitter.samples
    if not block.is_summarised:
        bits = slot_bits(splitter)
        for sample in range(samples.count):
            slot, bits = lowest_bit(bits), bits & bits - 1
            samples.row[sample], samples.weight[sample] = block.row[slot], block.weight[slot]
        splitter.criterion.summarise(splitter)
        block.is_summarised = True


@inline
def ranks_of(block: Block, feature: int) -> U32s:
    """A fetched feature's ranks, by slot."""
    return block.ranks[feature * N_SLOTS :]


@inline
def _fetch(splitter: Splitter, feature: int) -> None:
    """Give the block a feature's ranks."""
    block, columns = splitter.block, splitter.columns
    column, shift = columns.ranks[columns.rank_start[feature] :], columns.rank_shift[feature]
    rows, ranks, missing_rank = block.row, ranks_of(block, feature), columns.missing_rank[feature]
    special = int(splitter.options.groups_categories) & columns.is_categorical[feature]
    for first in range(0, block.size, LANES):
        found = (
            gather(column, load(rows, first, LANES) << shift, np.uint32) & (1 << (8 << shift)) - 1
        )
        store(ranks, first, found)
        if missing_rank > 0:
            special |= mask_bits(found == missing_rank) != 0
    block.notes[feature] = 2 * block.serial + special


@inline
def needs_general_search(splitter: Splitter, feature: int) -> bool:
    """Whether the node has missing values in the feature, or its categories are grouped."""
    block, columns, count = splitter.block, splitter.columns, splitter.samples.count
    if block.notes[feature] == 2 * block.serial:
        return False
    if block.notes[feature] < 2 * block.serial:
        _fetch(splitter, feature)
    special = int(splitter.options.groups_categories) & columns.is_categorical[feature]
    for first in range(0, count * (block.notes[feature] & 1), LANES):
        ranks = look_up(ranks_of(block, feature), load(block.slots, first, LANES))
        special |= mask_bits(are_samples(first, count) & (ranks == columns.missing_rank[feature]))
    return special != 0


@inline
def _offer_scored(splitter: Splitter, n_scores: int, top: float) -> None:
    """Of the cuts that tie for the top, offer the first feature's lowest."""
    block, best = splitter.block, splitter.best
    if not top > best.gain + best.tolerance:
        return
    gains, floor, winner = block.gains, top - best.tolerance, 0
    for at in range(n_scores - LANES, -1, -LANES):
        winner = pick(mask_bits(load(gains, at, LANES) >= floor) != 0, at, winner)
    feature, start = block.scored[winner >> 3], winner - block.scored[(winner >> 3) + 1]
    lowest = splat(np.uint32(NO_REACH), LANES)
    for first in range(0, splitter.samples.count, LANES):
        cuts = look_up(ranks_of(block, feature), load(block.slots, first, LANES))
        lowest = where(load(gains, start + first, LANES) >= floor, minimum(cuts, lowest), lowest)
    best.gain, best.feature, best.rank, best.attempt = top, feature, smallest(lowest), IN_BLOCK
    best.kind = pick(splitter.columns.is_categorical[feature] != 0, SUBSET, THRESHOLD)
    best.threshold, best.n_categories, best.missing_branch = np.nan, 0, ANY_BRANCH


@functools.cache
def block_chooser(sums: BlockSums) -> Any:
    """`choose_by_gain` for a node of a block. Summing and scoring apart lets features overlap."""
    sum_left, score = sums.sum_left, sums.score

    @inline
    def sum_feature(splitter: Splitter, feature: int, start: int) -> bool:
        """Sum up for its cuts from `start` on, and say whether it varies."""
        block, count, others = splitter.block, splitter.samples.count, 0
        ranks, slots = ranks_of(block, feature), block.slots
        reach = pick(splitter.columns.is_categorical[feature] != 0, 0, NO_REACH)
        for first in range(0, count, LANES):
            cuts, at = look_up(ranks, load(slots, first, LANES)), start + first
            others |= mask_bits(are_samples(first, count) & (cuts ^ ranks[slots[0]] > 0))
            block.scored[at >> 3], block.scored[(at >> 3) + 1] = feature, first
            sum_left(splitter, ranks, cuts, reach, at)
        return others != 0

    @inline
    def score_all(splitter: Splitter, n_scores: int) -> float:
        """Fill `gains`, and return the highest."""
        block, count, whole = splitter.block, splitter.samples.count, splitter.totals.weight
        min_rows, min_weight = int(splitter.options.min_rows), splitter.options.min_weight
        top = splat(NO_GAIN, LANES)
        for at in range(0, n_scores, LANES):
            left, rows, product = score(splitter, at)
            allowed, right = are_samples(block.scored[(at >> 3) + 1], count), whole - left
            allowed &= minimum(rows, count - rows) >= min_rows
            if min_weight > 0:
                allowed &= minimum(left, right) >= min_weight
            gains = where(allowed, product / (left * right), NO_GAIN)
            store(block.gains, at, gains)
            top = maximum(gains, top)
        return largest(top)

    @inline
    def choose_in_block(splitter: Splitter) -> None:
        forget_best(splitter)
        options, size = splitter.options, splitter.samples.count + LANES - 1 & -LANES
        n_features = len(options.features)
        n_wanted = options.max_features
        n_scores = 0
        any_varies = False
        for n_drawn in range(n_features):
            feature, is_special = draw_feature(splitter, n_drawn), False
            if feature >= 0:
                is_special = needs_general_search(splitter, feature)
                if not is_special:
                    varies = sum_feature(splitter, feature, n_scores)
                    n_scores, any_varies = n_scores + size * varies, any_varies | varies
                    note_constant(splitter, feature, not varies)
            is_last = (n_drawn + 1 == n_features) | (any_varies & (n_drawn + 1 >= n_wanted))
            is_checked = is_checkpoint(options, n_drawn)
            if is_last | is_special | is_checked | (n_scores + size > MAX_SCORES):
                _offer_scored(splitter, n_scores, score_all(splitter, n_scores))
                n_scores = 0
                if is_special:
                    summarise_in_general(splitter)
                    varies = splitter.methods.try_feature(splitter, feature)
                    any_varies |= varies
                    is_last |= varies & (n_drawn + 1 >= n_wanted)
                    note_constant(splitter, feature, not varies)
                if is_last | (is_checked & is_perfect(splitter)):
                    return

    return choose_in_block
