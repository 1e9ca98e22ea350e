"""Fill the compressed table of `outputs` from a forest's records.

Each tree's part begins with a row for each column that is 1 there and 0 elsewhere. All pure leaves
of a class share it, so a fully grown classifier's table stays in the cache.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, U16s
from treeforge._jit.scalars import on_stack
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.trees import KIND, LEAF, MULTIWAY, RECORDED, TreeArrays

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
