"""The layout that batches and single rows walk: two 32-bit words for each node of the forest.

| Node | First word | Second word, the *link* |
|---|---|---|
| leaf | its row in its tree's table of values | 0 |
| threshold | the threshold, see `round_to_odd` | step, feature, `COMPARES`, `MISSING_GOES_RIGHT` |
| categorical | its categories, see `categories` | step, feature, `MISSING_GOES_RIGHT` |

The step leads from the node to its first child. Nodes keep their positions in the forest's arrays.
"""

from collections.abc import Callable

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, F64s, I32s, I64s, Struct
from treeforge._jit.scalars import on_stack, pick
from treeforge._jit.simd import absolute, convert, load, reinterpret, store, where
from treeforge._jit.target import has
from treeforge.kernels.trees import KIND, LEAF, MISSING_RIGHT, RECORDED, THRESHOLD, TreeArrays

MISSING_GOES_RIGHT, COMPARES = 1, 2
FLAG_BITS = 2
LOW_HALF = 0xFFFFFFFF
BLOCK = 512  # rows that are worked on together

# A walk takes one row down one tree. Its id is its row << WALK_BITS | its number.
WALK_BITS = 12
MAX_WALKS = 1 << WALK_BITS

Cells = tuple[F32s, int, int, F64s, int, int]
"""Rows as float32 and as float64, each with its steps from row to row and from column to column.

One of the two may be empty. If neither is, the float32 are the float64 rounded to odd.
"""


class Lowered(Struct):
    """A forest in this layout."""

    start: I64s  # by tree
    words: I32s
    step_shift: int
    feature_mask: int
    features: I32s  # by node, and only if a link has no room for its feature
    thresholds: F64s  # in full, by half the position of the node's first child
    tables: I32s  # for nodes whose categories do not fit a word
    origin: I32s  # for each leaf after the forest's own nodes: the multiway node that it stands for
    has_categories: bool
    follow_categories: Callable[["Lowered", Cells, I32s, I32s, I32s, F32s], None]
    descend: Callable[["Lowered", Cells, I32s, I32s, bool, I32s], None]


@inline
def feature_of(lowered: Lowered, node: int, link: int) -> int:
    """The column that a node with this link reads; the first for a leaf."""
    if len(lowered.features):
        return lowered.features[node]
    return link >> FLAG_BITS & lowered.feature_mask


@inline
def step_of(lowered: Lowered, link: int) -> int:
    """How far after a node its first child lies."""
    return (link & LOW_HALF) >> lowered.step_shift


@inline
def cell_in_full(cells: Cells, walk_id: int, feature: int) -> float:
    """A value as the caller gave it."""
    singles, single_row_step, single_column_step, doubles, row_step, column_step = cells
    row = walk_id >> WALK_BITS
    if len(doubles):
        return doubles[row * row_step + feature * column_step]
    return singles[row * single_row_step + feature * single_column_step]


LANES = 16 if has("avx512f") else 8  # of float32: a mask over two registers is slow to use


@inline
def round_to_odd(doubles: F64s, count: int, singles: F32s) -> None:
    """Round the first `count` to float32, at half the memory. Both spans hold whole vectors.

    Rounding is to the neighbour whose last bit is odd. Two numbers then compare as they did before,
    unless they round to the same odd one. That is rare, and is settled on the numbers themselves.
    """
    for first in range(0, count, 8):
        value = load(doubles, first, 8)
        nearest = convert(value, np.float32)
        bits, back = reinterpret(nearest, np.int32), convert(nearest, np.float64)
        toward_zero = where(absolute(back) > absolute(value), bits - 1, bits)
        store(singles, first, reinterpret(where(back == value, bits, toward_zero | 1), np.float32))


_RUN = 256


@kernel
def lower(trees: TreeArrays, first_node: int, row_of_node: I32s, lowered: Lowered) -> None:
    """Lower trees that begin at `first_node` of the whole forest, but for their categories.

    With no `row_of_node`, the table of values has a row for each record.
    """
    doubles, singles = on_stack(np.float64, _RUN), on_stack(np.float32, _RUN)
    limits, words, full = on_stack(np.int32, _RUN), lowered.words, lowered.thresholds
    compared = on_stack(np.int32, _RUN)
    step_shift, feature_mask, features = lowered.step_shift, lowered.feature_mask, lowered.features
    for tree in range(len(trees.node_start) - 1):
        root, end, record = trees.node_start[tree], trees.node_start[tree + 1], 0
        for first in range(root, end, _RUN):
            count, node, n_compared = min(_RUN, end - first), first_node + first, 0
            thresholds, all_flags = trees.threshold[first:], trees.flags[first:]
            lefts, own_features = trees.left[first:], trees.feature[first:]
            for index in range(count):
                doubles[index] = thresholds[index]
            round_to_odd(doubles, count, singles)
            for index in range(0, count, 8):
                store(limits, index, reinterpret(load(singles, index, 8), np.int32))
            for index in range(count):
                flags, step = all_flags[index], root + lefts[index] - first - index
                is_leaf, compares = flags & KIND == LEAF, flags & KIND == THRESHOLD
                row = row_of_node[first + index] if len(row_of_node) else record
                record += flags & RECORDED != 0
                link = step << step_shift | (own_features[index] & feature_mask) << FLAG_BITS
                link |= pick(compares, COMPARES | (flags & MISSING_RIGHT != 0), 0)
                words[2 * (node + index)] = pick(compares, limits[index], row)
                words[2 * (node + index) + 1] = pick(is_leaf, 0, link)
                compared[n_compared] = index
                n_compared += compares
            for number in range(n_compared):
                index = compared[number]
                full[first_node + root + lefts[index] >> 1] = doubles[index]
            for index in range(count if len(features) else 0):
                features[node + index] = max(0, own_features[index])
