"""Out-of-bag predictions, and how they change when a row takes some columns from another row."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import below, pick, random_bits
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
    n_rows: int
    seeds: I64s  # by repeat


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
def _has_row(bits: U8s, row: int) -> bool:
    return bits[row >> 3] >> (row & 7) & 1 != 0


@inline
def _draw_donor(left_out: U8s, n_rows: int, seed: int) -> int:
    """The first of a random series of rows that the tree left out.

    A row that it drew would bring values that it has memorised, so that an identifier would seem
    to matter. All trees follow the same series, so they mostly agree on a few donors.
    """
    while not _has_row(left_out, below(seed, n_rows)):
        seed = random_bits(seed, 0)
    return below(seed, n_rows)


@inline
def _add_row(
    table: Shuffling, tree: int, row: int, donors: I64s, slots: I32s, marks: I64s, totals: F64s
) -> None:
    trees, base, width = table.trees, table.trees.node_start[tree], table.outputs.width
    end, mark = _end_node(table, tree, 0, row, row, slots, 0), tree * table.n_rows + row + 1
    _add_node(table, tree, end, 1.0, totals)
    node = 0
    while len(marks) and trees.flags[base + node] & KIND != LEAF:
        feature = trees.feature[base + node]
        child, slot = route(trees, tree, node, _cell(table, row, feature)), slots[feature]
        for repeat in range(len(donors) if slot >= 0 else 0):
            variant, donor = slot * len(donors) + repeat, donors[repeat]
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
    table: Shuffling, first_row: int, end_row: int, slots: I32s, room: I64s, totals: F64s
) -> None:
    """Add up, for each of these rows, the trees that left it out.

    Columns with the same number in `slots` are shuffled together, and those with -1 not at all.
    A row's `totals` are its plain sums, then their change for each slot and repeat. The row is
    walked again only from the first node at which the donor's value turns it off its path.
    `room` has a zero for each repeat, and one for each slot and repeat.
    """
    n_trees, n_repeats = len(table.outputs.first_row), len(table.seeds)
    donors, marks = room[:n_repeats], room[n_repeats:]
    size = (1 + len(marks)) * table.outputs.width
    for tree in range(n_trees):
        left_out = table.left_out[tree * (len(table.left_out) // n_trees) :]
        for row in range(first_row, end_row):
            if _has_row(left_out, row):
                for repeat in range(n_repeats):
                    seed = random_bits(table.seeds[repeat], row)
                    donors[repeat] = _draw_donor(left_out, table.n_rows, seed)
                _add_row(table, tree, row, donors, slots, marks, totals[row * size :])
