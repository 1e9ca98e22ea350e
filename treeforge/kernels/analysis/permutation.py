"""Out-of-bag predictions, and how they change when a row takes some columns from another row."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import pick
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.trees import KIND, LEAF, TreeArrays, route


class Shuffling(Struct):
    """A forest, and its training table, dense in C order or as compressed rows."""

    trees: TreeArrays
    outputs: Outputs
    value_of_node: I32s
    left_out: U8s  # a bit for each row, low bits first, in whole bytes by tree
    n_columns: int
    cells: F64s
    row_start: I64s  # empty for a dense table
    columns: I32s
    n_repeats: int
    donors: I32s  # by row and repeat: the row that gives the shuffled values


@inline
def _cell(table: Shuffling, row: int, column: int) -> float:
    if len(table.row_start) == 0:
        return table.cells[row * table.n_columns + column]
    low, stop = table.row_start[row], table.row_start[row + 1]
    high = stop
    while low < high:
        middle = (low + high) >> 1
        is_before = table.columns[middle] < column
        low, high = pick(is_before, middle + 1, low), pick(is_before, high, middle)
    return table.cells[low] if low < stop and table.columns[low] == column else 0.0


@inline
def _end_node(
    table: Shuffling, tree: int, node: int, row: int, donor: int, slots: I32s, slot: int
) -> int:
    """Where `row` ends from `node` on, with the values of `donor` in the columns of `slot`."""
    trees, base = table.trees, table.trees.node_start[tree]
    while trees.flags[base + node] & KIND != LEAF:
        feature = trees.feature[base + node]
        value = _cell(table, pick(slots[feature] == slot, donor, row), feature)
        child = route(trees, tree, node, value)
        if child == node:
            break
        node = child
    return node


@inline
def _add_node(table: Shuffling, tree: int, node: int, sign: float, totals: F64s) -> None:
    outputs = table.outputs
    at = outputs.first_row[tree] + table.value_of_node[table.trees.node_start[tree] + node]
    for entry in range(outputs.row_start[at], outputs.row_start[at + 1]):
        totals[outputs.column[entry]] += sign * outputs.value[entry]


@inline
def _add_row(
    table: Shuffling, tree: int, row: int, slots: I32s, marks: I64s, mark: int, totals: F64s
) -> None:
    trees, base, width = table.trees, table.trees.node_start[tree], table.outputs.width
    end = _end_node(table, tree, 0, row, row, slots, 0)
    _add_node(table, tree, end, 1.0, totals)
    node = 0
    while trees.flags[base + node] & KIND != LEAF:
        feature = trees.feature[base + node]
        child, slot = route(trees, tree, node, _cell(table, row, feature)), slots[feature]
        for repeat in range(table.n_repeats if slot >= 0 else 0):
            variant, donor = (
                slot * table.n_repeats + repeat,
                table.donors[row * table.n_repeats + repeat],
            )
            if marks[variant] == mark:
                continue
            other = route(trees, tree, node, _cell(table, donor, feature))
            if other != child:
                marks[variant] = mark
                changes = totals[(1 + variant) * width :]
                _add_node(table, tree, end, -1.0, changes)
                other = _end_node(table, tree, other, row, donor, slots, slot)
                _add_node(table, tree, other, 1.0, changes)
        if child == node:
            break
        node = child


@kernel
def add_shuffled(
    table: Shuffling, first_row: int, end_row: int, slots: I32s, marks: I64s, totals: F64s
) -> None:
    """Add up, for each of these rows, the trees that left it out.

    Columns with the same number in `slots` are shuffled together, and those with -1 not at all.
    A row's `totals` are its plain sums, then their change for each slot and repeat. The row is
    walked again only from the first node at which the donor's value turns it off its path.
    `marks`, by slot and repeat, start at zero.
    """
    n_trees, size = len(table.outputs.first_row), (1 + len(marks)) * table.outputs.width
    mark = 0
    for tree in range(n_trees):
        left_out = table.left_out[tree * (len(table.left_out) // n_trees) :]
        for row in range(first_row, end_row):
            if left_out[row >> 3] >> (row & 7) & 1:
                mark += 1
                _add_row(table, tree, row, slots, marks, mark, totals[row * size :])
