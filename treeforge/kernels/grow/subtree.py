"""Grow a small subtree within a block, in the order and to the result that `nodes` would."""

import functools

import numpy as np

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import count_bits, on_stack, pick
from treeforge._jit.simd import load, mask_bits, minimum, smallest, splat, total, where
from treeforge.kernels.grow.divide import enter_categories, enter_cut
from treeforge.kernels.grow.nodes import is_worthwhile, may_split, record
from treeforge.kernels.grow.state import CONSTANTS, DEPTH, NODE, START, STOP, Grower, rows_at
from treeforge.kernels.grow.widening import may_widen
from treeforge.kernels.split.block import (
    LANES,
    MAX_SAMPLES,
    WEIGHT_BITS,
    BlockSums,
    block_chooser,
    enter_block,
    extract_samples,
    members_at,
    open_block,
    ranks_of,
    summarise_in_general,
)
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.trees import LEAF, SUBSET

_NODE, _DEPTH, _CONSTANTS, _WIDTH, _MEMBERS = range(5)
_WORDS = 5
_STACK_SIZE = _WORDS * (MAX_SAMPLES + 1)


@inline
def _is_light(splitter: Splitter) -> bool:
    weights, count, sums = splitter.samples.weight, splitter.samples.count, splat(0.0, LANES)
    for first in range(0, count, LANES):
        sums += where(members_at(~(-2 << count - 1), first), load(weights, first, LANES), 0.0)
    return total(sums) < 1 << WEIGHT_BITS


@inline
def _part_lanes(splitter: Splitter) -> tuple[int, int]:
    """Weigh the block's split. Return its left lanes, and the lowest rank on the right."""
    block, best, left = splitter.block, splitter.best, 0
    ranks, reach = ranks_of(block, best.feature), pick(best.kind == SUBSET, 0, 1 << 31)
    weights, above = splat(0.0, LANES), splat(np.uint32(1 << 31), LANES)
    for first in range(0, LANES * block.width, LANES):
        rank, is_member = load(ranks, first, LANES), members_at(block.members, first)
        is_left = best.rank - rank <= reach
        left |= mask_bits(is_left) << first
        weights += where(is_member & is_left, load(block.weight, block.start + first, LANES), 0.0)
        above = where(is_member & (rank > best.rank), minimum(rank, above), above)
    best.left_weight, best.known_weight = total(weights), splitter.totals.weight
    return left & block.members, smallest(above)


@inline
def _divide_in_general(grower: Grower, task: I64s) -> int:
    """Carry out a split that the general search found, and return its left lanes."""
    grower.divide(grower, task)
    members, left = grower.splitter.block.members, 0
    for sample in range(grower.splitter.samples.count):
        left |= (members & -members) * (grower.branches.of_sample[sample] == 0)
        members &= members - 1
    return left


@functools.cache
def subtree_grower(sums: BlockSums) -> Kernel:
    """The kernel for a criterion's sums."""
    prepare, add_up, choose = sums.open, sums.add_up, block_chooser(sums.score)

    @kernel
    def grow_subtree(grower: Grower, task: I64s) -> bool:
        """Settle the task's node and all below it, unless it weighs too much."""
        splitter, draft, limits = grower.splitter, grower.draft, grower.limits
        block, samples, best = splitter.block, splitter.samples, splitter.best
        samples.row, samples.weight = rows_at(grower, task[DEPTH], task[START])
        samples.count = task[STOP] - task[START]
        if not _is_light(splitter):
            return False
        stack, top = on_stack(np.int64, _STACK_SIZE), _WORDS
        stack[_NODE], stack[_DEPTH], stack[_CONSTANTS] = task[NODE], task[DEPTH], task[CONSTANTS]
        stack[_WIDTH], stack[_MEMBERS] = 0, 0
        while top:
            top -= _WORDS
            node, depth, width = stack[top + _NODE], stack[top + _DEPTH], stack[top + _WIDTH]
            if width:
                enter_block(block, width, stack[top + _MEMBERS])
                samples.count = count_bits(block.members)
            else:
                open_block(splitter)
                prepare(splitter)
                samples.row, samples.weight = block.node_samples, block.node_weights
            add_up(splitter)
            draft.flags[node], left = LEAF, 0
            if may_split(grower, depth):
                if samples.count <= LANES * (block.width - 1):
                    extract_samples(splitter)
                    open_block(splitter)
                    prepare(splitter)
                    add_up(splitter)
                splitter.node.constant_features = stack[top + _CONSTANTS]
                choose(splitter)
                above = 0
                if best.gain > -np.inf and best.attempt < 0:
                    left, above = _part_lanes(splitter)
                if may_widen(splitter, limits, depth):
                    summarise_in_general(splitter)
                    grower.widen(splitter, limits, depth)
                if not is_worthwhile(grower):
                    left = 0
                elif best.attempt >= 0:
                    task[NODE] = node
                    left = _divide_in_general(grower, task)
                elif best.kind == SUBSET:
                    best.categories[0], best.n_categories = best.rank, 1
                    enter_categories(grower, node, 2 * best.left_weight < best.known_weight)
                else:
                    enter_cut(
                        grower, node, best.rank, above, 2 * best.left_weight < best.known_weight
                    )
            if left == 0 or limits.records_inner_nodes:
                record(grower, node)
            if left:
                draft.feature[node], draft.left[node] = best.feature, draft.n_nodes
                draft.n_children[node] = 2
                for side in range(2):
                    stack[top + _NODE], stack[top + _DEPTH] = draft.n_nodes + side, depth + 1
                    stack[top + _CONSTANTS] = splitter.node.constant_features
                    stack[top + _WIDTH] = block.width
                    stack[top + _MEMBERS] = block.members & ~left if side else left
                    top += _WORDS
                draft.n_nodes += 2
        return True

    return grow_subtree
