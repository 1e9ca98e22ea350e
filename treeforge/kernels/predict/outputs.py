"""The values that nodes predict, tabulated for adding up over trees."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U16s
from treeforge._jit.scalars import on_stack, pick
from treeforge._jit.simd import load, store
from treeforge.kernels.trees import KIND, LEAF, MULTIWAY, RECORDED, TreeArrays


class Outputs(Struct):
    """A table of values: compressed rows, or dense ones where that is quicker."""

    width: int
    stride: int  # the width, padded for vector adds
    first_row: I64s  # by tree
    row_start: I64s
    column: U16s
    value: F64s
    dense: F64s


@inline
def _add_entries(outputs: Outputs, tree: int, found: I32s, totals: F64s) -> None:
    stride, starts = outputs.stride, outputs.row_start[outputs.first_row[tree] :]
    columns, values = outputs.column, outputs.value
    for row in range(len(found)):
        if found[row] < outputs.width:
            totals[row * stride + found[row]] += 1.0
        else:
            for entry in range(starts[found[row]], starts[found[row] + 1]):
                totals[row * stride + columns[entry]] += values[entry]


@inline
def _add_narrow_row(table: F64s, stride: int, found: I32s, row: int, totals: F64s) -> None:
    if stride == 1:
        totals[row] += table[found[row]]
    else:
        store(totals, 2 * row, load(totals, 2 * row, 2) + load(table, 2 * found[row], 2))


@inline
def _add_narrow(table: F64s, stride: int, found: I32s, totals: F64s) -> None:
    for first in range(0, len(found) & -8, 8):
        for lane in range(8):
            _add_narrow_row(table, stride, found, first + lane, totals)
    for row in range(len(found) & -8, len(found)):
        _add_narrow_row(table, stride, found, row, totals)


@inline
def _add_wide(outputs: Outputs, first_rows: I64s, found: I32s, totals: F64s) -> None:
    """Part of a row's total stays in a register for all trees."""
    stride, table, n_rows = outputs.stride, outputs.dense, len(totals) // outputs.stride
    for row in range(n_rows):
        total = totals[row * stride :]
        for column in range(0, stride & -16, 16):
            many = load(total, column, 16)
            for tree in range(len(first_rows)):
                at = (first_rows[tree] + found[tree * n_rows + row]) * stride
                many += load(table, at + column, 16)
            store(total, column, many)
        for column in range(stride & -16, stride, 4):
            few = load(total, column, 4)
            for tree in range(len(first_rows)):
                at = (first_rows[tree] + found[tree * n_rows + row]) * stride
                few += load(table, at + column, 4)
            store(total, column, few)


@inline
def add_outputs(outputs: Outputs, first_tree: int, n_trees: int, found: I32s, totals: F64s) -> None:
    """Add these trees' values to `totals`, in order. `found` has all rows for each in turn."""
    stride, n_rows = outputs.stride, len(totals) // outputs.stride
    if len(outputs.dense) and stride > 2:
        _add_wide(outputs, outputs.first_row[first_tree : first_tree + n_trees], found, totals)
        return
    for tree in range(first_tree, first_tree + n_trees):
        own = found[(tree - first_tree) * n_rows :][:n_rows]
        if len(outputs.dense) == 0:
            _add_entries(outputs, tree, own, totals)
        elif stride == 1:
            _add_narrow(outputs.dense[outputs.first_row[tree] :], 1, own, totals)
        else:
            _add_narrow(outputs.dense[2 * outputs.first_row[tree] :], 2, own, totals)


@kernel
def add_all_outputs(outputs: Outputs, found: I32s, totals: F64s) -> None:
    """`add_outputs` for all trees."""
    add_outputs(outputs, 0, len(outputs.first_row), found, totals)


@kernel
def add_chosen_outputs(
    outputs: Outputs, tree: int, rows: I64s, found: I32s, totals: F64s, votes: I32s
) -> None:
    """`add_outputs` for the given rows of `totals` only, counting a vote for each."""
    for index in range(len(rows)):
        total = totals[rows[index] * outputs.stride :][: outputs.stride]
        add_outputs(outputs, tree, 1, found[index:], total)
        votes[rows[index]] += 1


@inline
def first_largest(values: F64s) -> int:
    """As `np.argmax`: ties go to the first."""
    winner, best = 0, values[0]
    for column in range(1, len(values)):
        winner = pick(values[column] > best, column, winner)
        best = max(best, values[column])
    return winner


@inline
def _divide(totals: F64s, n_trees: float, means: F64s) -> None:
    if len(totals) < 8:
        for at in range(len(totals)):
            means[at] = totals[at] / n_trees
        return
    for first in range(0, len(totals), 8):
        at = min(first, len(totals) - 8)
        store(means, at, load(totals, at, 8) / n_trees)


@inline
def average_totals(outputs: Outputs, totals: F64s, means: F64s, winners: I32s) -> None:
    """Turn `totals` into means over trees; fill `winners`, unless empty, with the top column."""
    width, stride, n_trees = outputs.width, outputs.stride, float(len(outputs.first_row))
    n_rows = len(totals) // stride
    n_runs, run = pick(width == stride, 1, n_rows), pick(width == stride, len(totals), width)
    for row in range(n_runs):
        _divide(totals[row * stride :][:run], n_trees, means[row * width :])
    for row in range(n_rows if len(winners) else 0):
        winners[row] = first_largest(means[row * width : (row + 1) * width])


@kernel
def average(outputs: Outputs, totals: F64s, means: F64s, winners: I32s) -> None:
    """See `average_totals`."""
    average_totals(outputs, totals, means, winners)


_RUN = 256  # nodes at a time; listing their records first avoids a branch on each


@inline
def _append_entry(outputs: Outputs, row: int, column: int, value: float) -> None:
    at = outputs.row_start[row + 1]
    outputs.column[at], outputs.value[at] = column, value
    outputs.row_start[row + 1] = at + 1


@inline
def _append_votes(outputs: Outputs, row: int, columns: U16s, shares: F64s, ends: I64s) -> None:
    entry = 0
    for output in range(len(ends)):
        winner = entry
        while entry < len(columns) and columns[entry] < ends[output]:
            winner = entry if shares[entry] > shares[winner] else winner
            entry += 1
        if winner < entry:
            _append_entry(outputs, row, columns[winner], 1.0)


@inline
def _append_row(outputs: Outputs, row: int, columns: U16s, values: F64s, vote_ends: I64s) -> int:
    """Write a record as `row`. Return the column of the unit row that it equals, or else -1."""
    start = outputs.row_start[row + 1] = outputs.row_start[row]
    if len(vote_ends):
        _append_votes(outputs, row, columns, values, vote_ends)
    else:
        for index in range(len(columns)):
            _append_entry(outputs, row, columns[index], values[index])
    is_unit = outputs.row_start[row + 1] == start + 1 and outputs.value[start] == 1.0
    return outputs.column[start] if is_unit else -1


@kernel
def tabulate(trees: TreeArrays, vote_ends: I64s, outputs: Outputs, row_of_node: I32s) -> int:
    """Fill the table, and each leaf's or multiway node's row in its tree's part; count the rows.

    Each tree's part begins with a row for each column that is 1 there and 0 elsewhere. All pure
    leaves of a class share it, so a fully grown classifier's table stays in the cache.

    For hard voting, `vote_ends` gives the column at which each output's classes end.
    """
    recorded, flags, counts = on_stack(np.int64, _RUN), trees.flags, trees.entry_count
    all_columns, all_values = trees.entry_column, trees.entry_value
    row = record = entry = outputs.row_start[0] = 0
    for tree in range(len(trees.node_start) - 1):
        first_row = outputs.first_row[tree] = row
        for column in range(outputs.width):
            outputs.row_start[row + 1] = outputs.row_start[row]
            _append_entry(outputs, row, column, 1.0)
            row += 1
        for first in range(trees.node_start[tree], trees.node_start[tree + 1], _RUN):
            n_recorded = 0
            for node in range(first, min(first + _RUN, trees.node_start[tree + 1])):
                recorded[n_recorded] = node
                n_recorded += flags[node] & RECORDED != 0
            for index in range(n_recorded):
                node, count = recorded[index], counts[record]
                columns, values = all_columns[entry:][:count], all_values[entry:][:count]
                record, entry = record + 1, entry + count
                if count == 1 and values[0] == 1.0:
                    row_of_node[node] = columns[0]
                elif flags[node] & KIND == LEAF or flags[node] & KIND == MULTIWAY:
                    unit = _append_row(outputs, row, columns, values, vote_ends)
                    row_of_node[node] = row - first_row if unit < 0 else unit
                    row += unit < 0
    return row
