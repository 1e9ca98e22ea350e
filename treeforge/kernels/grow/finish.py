"""Copy a finished draft to the end of a forest's arrays, in an order that its shape alone fixes."""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s
from treeforge._jit.scalars import on_stack, pick
from treeforge._jit.simd import load, store, where
from treeforge.kernels.grow.state import Draft
from treeforge.kernels.grow.thresholds import as_float32, between_float32, midpoint
from treeforge.kernels.split.data import Columns
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    LIST_HEADER,
    NO_CHILD,
    NO_FEATURE,
    RECORDED,
    SUBSET,
    THRESHOLD,
    TreeArrays,
)

_AT_ONCE = 256


@inline
def _number_nodes(draft: Draft, source: I32s, left: I32s, stack: I32s) -> int:
    """Number siblings together, and depth first. `source` gives each new number's draft node."""
    source[0], stack[0], count, top = 0, 0, 1, 1
    left[0] = NO_CHILD
    if draft.flags[0] & KIND == LEAF:
        return 1
    while top:
        top -= 1
        number = stack[top]
        first, n_children = draft.left[source[number]], draft.n_children[source[number]]
        left[number] = count
        for index in range(n_children - 1, -1, -1):
            source[count + index], left[count + index] = first + index, NO_CHILD
            stack[top] = count + index
            top += draft.flags[first + index] & KIND != LEAF
        count += n_children
    return count


@inline
def _copy_splits(draft: Draft, source: I32s, cuts: I32s, trees: TreeArrays, tree: int) -> int:
    """Also list the new numbers of the nodes whose threshold is yet to be found, and count them."""
    base = trees.node_start[tree]
    codes = trees.levels[trees.level_start[tree] :]
    n_codes = 0
    n_cuts = 0
    features, thresholds, flags = trees.feature[base:], trees.threshold[base:], trees.flags[base:]
    drafted_flags, drafted_features, drafted = draft.flags, draft.feature, draft.threshold
    for number in range(len(source)):
        node = source[number]
        flags[number], kind = drafted_flags[node], drafted_flags[node] & KIND
        features[number] = pick(kind == LEAF, NO_FEATURE, drafted_features[node])
        thresholds[number] = pick(kind == LEAF, float(NO_FEATURE), drafted[node])
        cuts[n_cuts] = number
        n_cuts += (kind == THRESHOLD) & (drafted[node] != math.inf)
        if kind >= SUBSET:
            listed = draft.codes[int(drafted[node]) :]
            thresholds[number] = n_codes
            for index in range(LIST_HEADER + listed[0]):
                codes[n_codes + index] = listed[index]
            n_codes += LIST_HEADER + listed[0]
    trees.node_start[tree + 1] = base + len(source)
    trees.level_start[tree + 1] = trees.level_start[tree] + n_codes
    return n_cuts


@inline
def _place_thresholds(draft: Draft, columns: Columns, cuts: I32s, thresholds: F64s) -> None:
    """For up to `_AT_ONCE` nodes. With no arithmetic between them, their look-ups overlap."""
    below, above = on_stack(np.float64, _AT_ONCE), on_stack(np.float64, _AT_ONCE)
    placed, is_number = on_stack(np.float64, _AT_ONCE), on_stack(np.int64, _AT_ONCE)
    for index in range(len(cuts)):
        node = draft.source[cuts[index]]
        values = columns.values[columns.value_start[draft.feature[node]] :]
        below[index], above[index] = values[draft.low_rank[node]], values[draft.high_rank[node]]
        placed[index] = draft.threshold[node]
        is_number[index] = columns.is_number[draft.feature[node]]
    for first in range(0, len(cuts), 8):
        low, high, drawn = load(below, first, 8), load(above, first, 8), load(placed, first, 8)
        threshold = where(drawn == drawn, drawn, midpoint(low, high))
        printed = where(as_float32(low) == low, low, -math.inf)  # other text is not known here
        moved = between_float32(low, threshold, high, printed)
        store(placed, first, where(load(is_number, first, 8) > 0, moved, threshold))
    for index in range(len(cuts)):
        thresholds[cuts[index]] = placed[index]


@inline
def _copy_records(draft: Draft, source: I32s, recorded: I32s, trees: TreeArrays, tree: int) -> None:
    count, first, entry = 0, trees.record_start[tree], trees.entry_start[tree]
    for number in range(len(source)):
        recorded[count] = source[number]
        count += draft.flags[source[number]] & RECORDED != 0
    for record in range(first, first + count):
        node = recorded[record - first]
        trees.rows[record], trees.weight[record] = draft.rows[node], draft.weight[node]
        trees.impurity[record] = draft.impurity[node]
        trees.entry_count[record] = draft.entry_count[node]
        for at in range(draft.entry_at[node], draft.entry_at[node] + draft.entry_count[node]):
            trees.entry_column[entry] = draft.entry_column[at]
            trees.entry_value[entry] = draft.entry_value[at]
            entry += 1
    trees.record_start[tree + 1], trees.entry_start[tree + 1] = first + count, entry


@kernel
def finish(draft: Draft, columns: Columns, trees: TreeArrays, tree: int) -> None:
    """Append the draft as tree number `tree`."""
    source, spare, base, count = draft.source, draft.spare, trees.node_start[tree], draft.n_nodes
    if draft.is_in_order:
        left, flags, drafted = trees.left[base:], draft.flags, draft.left
        for node in range(count):
            source[node] = node
            left[node] = pick(flags[node] & KIND == LEAF, NO_CHILD, drafted[node])
    else:
        count = _number_nodes(draft, source, trees.left[base:], spare)
    n_cuts = _copy_splits(draft, source[:count], spare, trees, tree)
    for first in range(0, n_cuts, _AT_ONCE):
        cuts = spare[first : min(first + _AT_ONCE, n_cuts)]
        _place_thresholds(draft, columns, cuts, trees.threshold[base:])
    _copy_records(draft, source[:count], spare, trees, tree)
