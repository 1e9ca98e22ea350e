"""Grow a small subtree within a block, in the order and to the result that `nodes` would."""

import functools

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.memory import I64s, U32s
from treeforge._jit.scalars import count_bits, lowest_bit, on_stack, pick
from treeforge._jit.simd import (
    load,
    look_up,
    mask_bits,
    minimum,
    smallest,
    splat,
    store_compressed,
    total,
    where,
)
from treeforge.kernels.grow.divide import default_branch, enter_categories, enter_cut
from treeforge.kernels.grow.nodes import is_worthwhile, may_split, record
from treeforge.kernels.grow.state import CONSTANTS, DEPTH, NODE, START, STOP, Grower, rows_at
from treeforge.kernels.grow.widening import may_widen
from treeforge.kernels.split.block import (
    IN_BLOCK,
    N_SLOTS,
    BlockSums,
    are_samples,
    block_chooser,
    needs_general_search,
    open_block,
    ranks_of,
    slot_bits,
    summarise_in_general,
)
from treeforge.kernels.split.pairs import LANES, NO_REACH
from treeforge.kernels.split.state import NO_GAIN, Splitter
from treeforge.kernels.trees import LEAF, SUBSET

# Waiting nodes form a stack. Each has a list of slots, and these words.
LIST_SIZE = N_SLOTS + LANES
_NODE, _DEPTH, _CONSTANTS, _COUNT = range(4)
_STACK_SIZE = 4 * (N_SLOTS + 1)


@inline
def _weigh_best(splitter: Splitter) -> int:
    """Complete a split that the block found. Return the lowest rank on its right."""
    block, best, count = splitter.block, splitter.best, splitter.samples.count
    reach = pick(best.kind == SUBSET, 0, NO_REACH)
    weights, above = splat(np.int32(0), LANES), splat(np.uint32(NO_REACH), LANES)
    for first in range(0, count, LANES):
        slots, is_sample = load(block.slots, first, LANES), are_samples(first, count)
        rank = look_up(ranks_of(block, best.feature), slots)
        weights += where(is_sample & (best.rank - rank <= reach), look_up(block.weight, slots), 0)
        above = where(is_sample & (rank > best.rank), minimum(rank, above), above)
    best.left_weight, best.known_weight = total(weights), splitter.totals.weight
    return smallest(above)


@inline
def _part_slots(splitter: Splitter, ranks: U32s, cut: int, reach: int) -> int:
    """Keep the left child's slots in the node's list, and count them. The next gets the others."""
    slots, count, n_left, n_right = splitter.block.slots, splitter.samples.count, 0, LIST_SIZE
    for first in range(0, count, LANES):
        slot, is_sample = load(slots, first, LANES), are_samples(first, count)
        distance = cut - look_up(ranks, slot)
        goes_left, goes_right = is_sample & (distance <= reach), is_sample & (distance > reach)
        store_compressed(slots, n_left, slot, goes_left)
        store_compressed(slots, n_right, slot, goes_right)
        n_left += count_bits(mask_bits(goes_left))
        n_right += count_bits(mask_bits(goes_right))
    return n_left


@inline
def _divide(grower: Grower, task: I64s, above: int) -> int:
    """Carry out the best split of the task's node, and count the left child's samples."""
    splitter, block, best = grower.splitter, grower.splitter.block, grower.splitter.best
    ranks, cut, reach = ranks_of(block, best.feature), best.rank, NO_REACH
    if best.attempt != IN_BLOCK:
        grower.divide(grower, task)
        if best.kind == SUBSET or needs_general_search(splitter, best.feature):
            ranks, cut, bits = block.side, 0, slot_bits(splitter)
            for sample in range(splitter.samples.count):
                ranks[lowest_bit(bits)], bits = grower.branches.of_sample[sample], bits & bits - 1
    elif best.kind == SUBSET:
        best.categories[0], best.n_categories, reach = cut, 1, 0
    n_left = _part_slots(splitter, ranks, cut, reach)
    if best.attempt == IN_BLOCK:
        missing_branch = default_branch(grower, n_left, 2 * best.left_weight < best.known_weight)
        if best.kind == SUBSET:
            enter_categories(grower, task[NODE], missing_branch)
        else:
            enter_cut(grower, task[NODE], cut, above, missing_branch)
    return n_left


@functools.cache
def subtree_grower(sums: BlockSums) -> Kernel:
    """The kernel for a criterion's sums."""
    prepare, add_up, choose = sums.open, sums.add_up, block_chooser(sums)

    @inline
    def split_node(grower: Grower, task: I64s, depth: int) -> int:
        """Return the left child's number of samples, or 0 for a leaf."""
        splitter, best, above = grower.splitter, grower.splitter.best, 0
        choose(splitter)
        if best.gain > NO_GAIN and best.attempt == IN_BLOCK:
            above = _weigh_best(splitter)
        if may_widen(splitter, grower.limits, depth):
            summarise_in_general(splitter)
            grower.widen(splitter, grower.limits, depth)
        return _divide(grower, task, above) if is_worthwhile(grower) else 0

    @kernel
    def grow_subtree(grower: Grower, task: I64s) -> bool:
        """Settle the task's node and all below it, unless it weighs too much."""
        splitter, draft = grower.splitter, grower.draft
        block, samples = splitter.block, splitter.samples
        samples.row, samples.weight = rows_at(grower, task[DEPTH], task[START])
        samples.count = task[STOP] - task[START]
        if not open_block(splitter):
            return False
        prepare(splitter)
        stack, top = on_stack(np.int64, _STACK_SIZE), 0
        stack[_NODE], stack[_DEPTH] = task[NODE], task[DEPTH]
        stack[_CONSTANTS], stack[_COUNT] = task[CONSTANTS], samples.count
        while top >= 0:
            words, n_left = stack[4 * top :], 0
            node, depth, count = words[_NODE], words[_DEPTH], words[_COUNT]
            samples.count = count
            block.slots = block.lists[top * LIST_SIZE :]
            block.is_summarised = False
            add_up(splitter)
            draft.flags[node] = LEAF
            if may_split(grower, depth):
                task[NODE], splitter.node.constant_features = node, words[_CONSTANTS]
                n_left = split_node(grower, task, depth)
            if n_left == 0 or grower.limits.records_inner_nodes:
                record(grower, node)
            if n_left:
                draft.feature[node], draft.left[node] = splitter.best.feature, draft.n_nodes
                for side in range(2):
                    child = words[4 * side :]
                    child[_NODE], child[_DEPTH] = draft.n_nodes + side, depth + 1
                    child[_CONSTANTS] = splitter.node.constant_features
                    child[_COUNT] = count - n_left if side else n_left
                draft.n_children[node], draft.n_nodes = 2, draft.n_nodes + 2
            top += pick(n_left > 0, 1, -1)
        return True

    return grow_subtree
