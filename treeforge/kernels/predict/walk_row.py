"""Walk one row through all lowered trees, about twice as fast as `walk` does for a batch of one.

Gaps are settled before the walk, so that a step is one comparison. `pairs` has two values for each
column, which a node's link indexes as it stands: one for nodes that send gaps left, where NaN stays
and exceeds nothing; and one for nodes that send them right, where it becomes +inf. Only the "is
missing" split, whose threshold is +inf too, cannot be served in this way.
"""

import math

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s, I64s, U32s
from treeforge._jit.scalars import on_stack, pick
from treeforge._jit.simd import as_floats, convert, load, load_groups, splat, store, where
from treeforge.kernels.predict.descent import BLOCK, LOW_HALF, NAN_BITS, PADDED_BLOCK
from treeforge.kernels.predict.lowering import Lowered
from treeforge.kernels.predict.outputs import Outputs, add_outputs

_LEVELS_PER_ROUND = 4
_NODE_WORDS = 2 * BLOCK


@inline
def settle_gaps(cells: F64s, pairs: F64s) -> bool:
    """Fill `pairs`, and say whether the row has a gap."""
    has_gap = False
    for column in range(len(cells)):
        value = cells[column]
        pairs[2 * column], pairs[2 * column + 1] = value, pick(value != value, math.inf, value)
        has_gap |= value != value
    return has_gap


@inline
def _step(words: I64s, pairs: F64s, nodes: U32s, count: int) -> None:
    fetched, values = on_stack(np.int64, _NODE_WORDS), on_stack(np.float64, BLOCK)
    for first in range(0, count, 8):
        for lane in range(8):
            at = 2 * nodes[first + lane]
            store(fetched, 2 * (first + lane), load(words, at, 2))
            values[first + lane] = pairs[words[at + 1] & LOW_HALF]
    for first in range(0, count, 8):
        threshold, link = load_groups(fetched, 2 * first, 2)
        child = where(load(values, first, 8) > as_floats(threshold), (link >> 32) + 1, link >> 32)
        store(nodes, first, convert(child, np.uint32))


@inline
def _find_answers(words: I64s, roots: I64s, pairs: F64s, answers: I32s) -> None:
    """All trees advance a level at a time, so that their cache misses overlap."""
    nodes, trees, count = on_stack(np.uint32, PADDED_BLOCK), on_stack(np.uint32, BLOCK), len(roots)
    for tree in range(count):
        nodes[tree], trees[tree] = roots[tree], tree
    store(nodes, count, splat(np.uint32(0), 8))
    while count:
        for _ in range(_LEVELS_PER_ROUND):
            _step(words, pairs, nodes, count)
        kept = 0
        for index in range(count):
            node, tree = nodes[index], trees[index]
            word = words[2 * node]
            nodes[kept], trees[kept] = node, tree
            answers[tree] = word & LOW_HALF  # the last one written is a leaf's
            kept += word < NAN_BITS
        count = kept


@inline
def add_row(lowered: Lowered, outputs: Outputs, pairs: F64s, totals: F64s) -> None:
    """Add every tree's answer to `totals`, in tree order. Narrow sums stay in a register."""
    answers, table = on_stack(np.int32, BLOCK), outputs.dense
    for first in range(0, len(outputs.first_row), BLOCK):
        count, first_row = min(BLOCK, len(outputs.first_row) - first), outputs.first_row[first:]
        _find_answers(lowered.words, lowered.start[first : first + count], pairs, answers)
        if outputs.stride == 1:
            total = totals[0]
            for tree in range(count):
                total += table[first_row[tree] + answers[tree]]
            totals[0] = total
        elif outputs.stride == 2:
            both = load(totals, 0, 2)
            for tree in range(count):
                both += load(table, 2 * (first_row[tree] + answers[tree]), 2)
            store(totals, 0, both)
        else:
            add_outputs(outputs, first, count, answers, totals)
