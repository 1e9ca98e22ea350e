"""Predictions for every row at every point of a grid, without walking each pair.

A set of rows and a set of points go down a tree together. A node that tests a column of the grid
divides the points, and any other node divides the rows. So a row meets a node once, however many
points bring it there. Each set is a range of an array of positions, and is divided in place.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MISSING_RIGHT,
    MULTIWAY,
    THRESHOLD,
    TreeArrays,
    route,
)

VISIT_SIZE = 5  # a waiting node, its range of rows and its range of points


class DependenceGrid(Struct):
    """A forest, and the values that some of its features are set to."""

    trees: TreeArrays
    outputs: Outputs
    value_of_node: I32s
    axis_of_feature: I64s  # -1 where the rows keep their own values
    points: F64s  # by axis and point
    slot_of_output: I64s  # its place in the totals; -1 if it is not wanted
    is_individual: bool


class DividedRows(Struct):
    """Some rows, and one thread's room to divide them."""

    cells: F64s  # by feature and row
    weights: F64s  # empty if all are 1
    rows: I32s
    points: I32s
    visits: I64s
    totals: F64s  # by slot, row if `is_individual`, and point


@inline
def _divide_by_threshold(order: I32s, values: F64s, threshold: float, missing_right: bool) -> int:
    n_left = 0
    for index in range(len(order)):
        position = order[index]
        value = values[position]
        order[index], order[n_left] = order[n_left], position
        n_left += (value <= threshold) if missing_right else not (value > threshold)
    return n_left


@inline
def _divide_by_child(
    trees: TreeArrays, tree: int, node: int, order: I32s, values: F64s, child: int
) -> int:
    n_taken = 0
    for index in range(len(order)):
        position = order[index]
        order[index], order[n_taken] = order[n_taken], position
        n_taken += route(trees, tree, node, values[position]) == child
    return n_taken


@inline
def _add_node(
    grid: DependenceGrid, block: DividedRows, tree: int, node: int, rows: I32s, points: I32s
) -> None:
    outputs, n_points, weights = grid.outputs, len(block.points), block.weights
    weight = 0.0 if len(weights) else float(len(rows))
    for index in range(len(rows) if len(weights) else 0):
        weight += weights[rows[index]]
    at = outputs.first_row[tree] + grid.value_of_node[grid.trees.node_start[tree] + node]
    for entry in range(outputs.row_start[at], outputs.row_start[at + 1]):
        slot, value = grid.slot_of_output[outputs.column[entry]], outputs.value[entry]
        if slot < 0:
            continue
        for index in range(len(rows) if grid.is_individual else 1):
            line = slot * len(block.rows) + rows[index] if grid.is_individual else slot
            totals = block.totals[line * n_points :]
            amount = value if grid.is_individual else value * weight
            for point in range(len(points)):
                totals[points[point]] += amount


@inline
def _add_tree(grid: DependenceGrid, block: DividedRows, tree: int) -> None:
    trees, visits, base = grid.trees, block.visits, grid.trees.node_start[tree]
    n_rows, n_points = len(block.rows), len(block.points)
    visits[0], visits[1], visits[2], visits[3], visits[4] = 0, 0, n_rows, 0, n_points
    top = VISIT_SIZE
    while top:
        top -= VISIT_SIZE
        node, first_row, end_row = visits[top], visits[top + 1], visits[top + 2]
        first_point, end_point = visits[top + 3], visits[top + 4]
        while first_row < end_row and first_point < end_point:
            rows, points = block.rows[first_row:end_row], block.points[first_point:end_point]
            flags, feature = trees.flags[base + node], trees.feature[base + node]
            if flags & KIND == LEAF:
                _add_node(grid, block, tree, node, rows, points)
                break
            axis = grid.axis_of_feature[feature]
            order = rows if axis < 0 else points
            values = block.cells[feature * n_rows :] if axis < 0 else grid.points[axis * n_points :]
            child = trees.left[base + node]
            rest = child + 1
            if flags & KIND == THRESHOLD:
                threshold, missing_right = trees.threshold[base + node], flags & MISSING_RIGHT != 0
                count = _divide_by_threshold(order, values, threshold, missing_right)
            else:
                if flags & KIND == MULTIWAY:  # one branch at a time; the rest come back here
                    child, rest = route(trees, tree, node, values[order[0]]), node
                count = _divide_by_child(trees, tree, node, order, values, child)
            visits[top], visits[top + 2], visits[top + 4] = rest, end_row, end_point
            visits[top + 1] = first_row + count if axis < 0 else first_row
            visits[top + 3] = first_point if axis < 0 else first_point + count
            top += VISIT_SIZE * (count < len(order))
            end_row = first_row + count if axis < 0 else end_row
            end_point = end_point if axis < 0 else first_point + count
            if child == node:  # categories without a branch end here
                rows, points = block.rows[first_row:end_row], block.points[first_point:end_point]
                _add_node(grid, block, tree, node, rows, points)
                break
            node = child


@kernel
def add_dependence(
    grid: DependenceGrid, block: DividedRows, first_tree: int, end_tree: int
) -> None:
    """Add these trees to `block.totals`. `visits` needs room for each node of the largest."""
    for point in range(len(block.points)):
        block.points[point] = point
    for tree in range(first_tree, end_tree):
        for row in range(len(block.rows)):
            block.rows[row] = row
        _add_tree(grid, block, tree)
