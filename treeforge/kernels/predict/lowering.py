"""Rewrite trees of any kind so that one branch-free step walks them.

Every lowered node asks `value > threshold` and has two adjacent children. A categorical node
becomes a small search over its category codes, whose ends are copies of the real children. A leaf
points to itself, and its threshold is a NaN (which nothing exceeds) that carries its answer's row.
A tree's own nodes keep their positions; the added ones follow them.
"""

from collections.abc import Callable

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge._jit.scalars import float_bits
from treeforge.kernels.predict.descent import NAN_BITS, descend
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MISSING_RIGHT,
    SUBSET,
    THRESHOLD,
    TreeArrays,
    level_list,
)


class Lowered(Struct):
    """Two words a node: the threshold's bits; and child << 32 | feature << 1 | gaps go right."""

    start: I64s  # by tree
    words: I64s
    origin: I32s  # for a leaf added to stand for a multiway node: that node
    descend: Callable[[I64s, F64s, int, I64s, I64s, bool, I32s], None]


@inline
def _link(child: int, feature: int, gaps_go_right: int) -> int:
    return child << 32 | feature << 1 | gaps_go_right


@inline
def _append_range(ranges: I64s, count: int, words: I64s, target: int, last_code: int) -> int:
    ranges[3 * count], ranges[3 * count + 1] = words[2 * target], words[2 * target + 1]
    ranges[3 * count + 2] = last_code
    return count + 1


@inline
def _lower_categorical(
    trees: TreeArrays, tree: int, node: int, lowered: Lowered, ranges: I64s, others: int, free: int
) -> int:
    """Build the search for one node from position `free` on; return the next free position."""
    words, base, at = lowered.words, lowered.start[tree], trees.node_start[tree] + node
    codes, missing_branch = level_list(trees, tree, node)
    left, is_subset = base + trees.left[at], trees.flags[at] & KIND == SUBSET

    # Cut the codes into ranges with one target each. Gaps are steered to a range with theirs.
    count = gap_range = 0
    for index in range(len(codes)):
        if index == 0 or codes[index] > codes[index - 1] + 1:
            count = _append_range(ranges, count, words, others, codes[index] - 1)
        elif is_subset:
            count -= 1
        branch = 0 if is_subset else index
        gap_range = count if branch == missing_branch else gap_range
        count = _append_range(ranges, count, words, left + branch, codes[index])
    count = _append_range(ranges, count, words, others, 0)

    while count > 1:
        for pair in range(count // 2):
            first, second = ranges[6 * pair : 6 * pair + 3], ranges[6 * pair + 3 : 6 * pair + 6]
            words[2 * free], words[2 * free + 1] = first[0], first[1]
            words[2 * free + 2], words[2 * free + 3] = second[0], second[1]
            ranges[3 * pair] = float_bits(float(first[2]))
            ranges[3 * pair + 1] = _link(free, trees.feature[at], gap_range == 2 * pair + 1)
            ranges[3 * pair + 2] = second[2]
            free += 2
        for word in range(3 * (count & 1)):
            ranges[3 * (count // 2) + word] = ranges[3 * (count - 1) + word]
        count, gap_range = (count + 1) // 2, gap_range // 2
    words[2 * (base + node)], words[2 * (base + node) + 1] = ranges[0], ranges[1]
    return free


@kernel
def lower(trees: TreeArrays, answer_of_node: I32s, lowered: Lowered, ranges: I64s) -> None:
    """Fill `lowered`. It needs four more nodes for each entry of `trees.levels`, `ranges` six."""
    words = lowered.words
    lowered.start[0] = 0
    for tree in range(len(trees.node_start) - 1):
        base, first = lowered.start[tree], trees.node_start[tree]
        size = trees.node_start[tree + 1] - first
        free = base + size
        for node in range(size - 1, -1, -1):  # children first, so that they can be copied
            at, position = first + node, base + node
            flags = trees.flags[at]
            if flags & KIND == LEAF:
                words[2 * position] = NAN_BITS | answer_of_node[at]
                words[2 * position + 1] = _link(position, 0, 0)
            elif flags & KIND == THRESHOLD:
                words[2 * position] = float_bits(trees.threshold[at])
                child, gaps_go_right = base + trees.left[at], flags & MISSING_RIGHT != 0
                words[2 * position + 1] = _link(child, trees.feature[at], gaps_go_right)
            else:
                others = base + trees.left[at] + 1
                if flags & KIND != SUBSET:
                    others, free = free, free + 1
                    words[2 * others] = NAN_BITS | answer_of_node[at]
                    words[2 * others + 1] = _link(others, 0, 0)
                    lowered.origin[others] = node
                free = _lower_categorical(trees, tree, node, lowered, ranges, others, free)
        lowered.start[tree + 1] = free


def lower_trees(trees: TreeArrays, answer_of_node: I32s) -> Lowered:
    """The lowered form of `trees`."""
    capacity = len(trees.flags) + 4 * len(trees.levels)
    lowered = Lowered(
        start=np.empty(len(trees.node_start), np.int64),
        words=np.empty(2 * capacity, np.int64),
        origin=np.empty(capacity, np.int32),
        descend=descend,
    )
    longest_list = int(trees.levels.max(initial=0))
    lower(trees, answer_of_node, lowered, np.empty(6 * longest_list + 3, np.int64))
    return lowered
