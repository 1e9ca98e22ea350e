"""Copy a finished draft to the end of a forest's arrays, in an order that its shape alone fixes."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I32s
from treeforge._jit.scalars import pick
from treeforge.kernels.grow.state import Draft
from treeforge.kernels.grow.thresholds import between_float32, midpoint
from treeforge.kernels.split.data import Columns
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    LEVEL_HEADER,
    NO_CHILD,
    NO_FEATURE,
    RECORDED,
    SUBSET,
    THRESHOLD,
    TreeArrays,
)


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
def _copy_splits(
    draft: Draft, columns: Columns, source: I32s, trees: TreeArrays, tree: int
) -> None:
    base, codes, n_codes = trees.node_start[tree], trees.levels[trees.level_start[tree] :], 0
    features, thresholds, flags = trees.feature[base:], trees.threshold[base:], trees.flags[base:]
    for number in range(len(source)):
        node = source[number]
        flags[number], kind = draft.flags[node], draft.flags[node] & KIND
        # Without a branch, the look-ups of many nodes overlap. Others read the first value.
        is_cut = (kind == THRESHOLD) & (draft.low_rank[node] != 0)
        values = columns.values[columns.value_start[pick(is_cut, draft.feature[node], 0)] :]
        below = values[pick(is_cut, draft.low_rank[node], 0)]
        above = values[pick(is_cut, draft.high_rank[node], 0)]
        threshold = draft.threshold[node]
        threshold = pick(is_cut & (threshold != threshold), midpoint(below, above), threshold)
        is_number = is_cut & (columns.is_number[pick(is_cut, draft.feature[node], 0)] != 0)
        moved = between_float32(below, threshold, above, np.float32(below) == below)
        threshold = pick(is_number, moved, threshold)
        features[number] = pick(kind == LEAF, NO_FEATURE, draft.feature[node])
        thresholds[number] = pick(kind == LEAF, float(NO_FEATURE), threshold)
        if kind >= SUBSET:
            listed = draft.codes[int(draft.threshold[node]) :]
            thresholds[number] = n_codes
            for index in range(LEVEL_HEADER + listed[0]):
                codes[n_codes + index] = listed[index]
            n_codes += LEVEL_HEADER + listed[0]
    trees.node_start[tree + 1] = base + len(source)
    trees.level_start[tree + 1] = trees.level_start[tree] + n_codes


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
    source, spare = draft.source, draft.spare
    count = _number_nodes(draft, source, trees.left[trees.node_start[tree] :], spare)
    _copy_splits(draft, columns, source[:count], trees, tree)
    _copy_records(draft, source[:count], spare, trees, tree)
