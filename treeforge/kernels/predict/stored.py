"""Predict from the forest's own arrays, so that a first small batch builds next to nothing."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U16s
from treeforge._jit.scalars import count_bits, on_stack, prefetch
from treeforge._jit.simd import convert, lane_numbers, load, mask_bits, total, where
from treeforge.kernels.trees import KIND, LEAF, RECORDED, TreeArrays, route

RUN = 64
_WINDOW = 64  # walks whose cache misses overlap


class Stored(Struct):
    """A forest, and the running counts that lead from a node to its values."""

    trees: TreeArrays
    width: int
    records_before: I64s  # each `RUN` nodes
    entries_before: I64s  # each `RUN` records; empty if every record has `width` entries


@inline
def _count_records(flags: U8s, first: int, count: int) -> int:
    """Of `count` nodes, at most a run."""
    if first + RUN > len(flags):
        found = 0
        for node in range(first, first + count):
            found += flags[node] & RECORDED != 0
        return found
    is_counted = lane_numbers(np.uint8, RUN) < count
    return count_bits(mask_bits(is_counted & (load(flags, first, RUN) & RECORDED == RECORDED)))


@inline
def _count_entries(counts: U16s, first: int, count: int) -> int:
    """Of `count` records, at most a run. Such sums are exact in float32."""
    if first + RUN > len(counts):
        found = 0
        for record in range(first, first + count):
            found += counts[record]
        return found
    counted = where(lane_numbers(np.uint16, RUN) < count, load(counts, first, RUN), 0)
    return int(total(convert(convert(counted, np.int32), np.float32)))


@kernel
def count_runs(stored: Stored) -> None:
    """Fill the running counts, which begin with a zero."""
    trees, records, entries = stored.trees, stored.records_before, stored.entries_before
    for run in range(len(records) - 1):
        records[run + 1] = records[run] + _count_records(trees.flags, run * RUN, RUN)
    for run in range(len(entries) - 1):
        entries[run + 1] = entries[run] + _count_entries(trees.entry_count, run * RUN, RUN)


@inline
def _entries_of(stored: Stored, node: int) -> tuple[int, int]:
    flags, counts = stored.trees.flags, stored.trees.entry_count
    record = stored.records_before[node // RUN] + _count_records(flags, node & -RUN, node % RUN)
    if len(stored.entries_before) == 0:
        return record * stored.width, stored.width
    before = stored.entries_before[record // RUN]
    return before + _count_entries(counts, record & -RUN, record % RUN), counts[record]


@kernel
def find_stored_leaves(
    trees: TreeArrays, cells: F64s, row_step: int, column_step: int, n_rows: int, leaves: I32s
) -> None:
    """As `walk.find_leaves`."""
    walks, rows = on_stack(np.int64, _WINDOW), on_stack(np.int64, _WINDOW)
    own_trees, count, n_started = on_stack(np.int64, _WINDOW), 0, 0
    next_tree = next_row = 0
    while count or n_started < len(leaves):
        while count < _WINDOW and n_started < len(leaves):
            walks[count], own_trees[count], rows[count] = n_started, next_tree, next_row * row_step
            leaves[n_started] = 0
            count = count + 1
            n_started = n_started + 1
            next_row = next_row + 1
            if next_row == n_rows:
                next_tree, next_row = next_tree + 1, 0
        kept = 0
        for index in range(count):
            walk, tree, row = walks[index], own_trees[index], rows[index]
            node, root = leaves[walk], trees.node_start[tree]
            if trees.flags[root + node] & KIND != LEAF:
                value = cells[row + trees.feature[root + node] * column_step]
                child = leaves[walk] = route(trees, tree, node, value)
                prefetch(trees.flags, root + child)
                prefetch(trees.feature, root + child)
                prefetch(trees.threshold, root + child)
                prefetch(trees.left, root + child)
                walks[kept], own_trees[kept], rows[kept] = walk, tree, row
                kept += child != node
        count = kept


@kernel
def add_stored_values(stored: Stored, leaves: I32s, totals: F64s) -> None:
    """Add the values of the nodes that `find_stored_leaves` found, in tree order, to `totals`."""
    trees, width = stored.trees, stored.width
    n_rows = len(totals) // width
    for tree in range(len(trees.node_start) - 1):
        for row in range(n_rows):
            first, count = _entries_of(stored, trees.node_start[tree] + leaves[tree * n_rows + row])
            for entry in range(first, first + count):
                totals[row * width + trees.entry_column[entry]] += trees.entry_value[entry]
