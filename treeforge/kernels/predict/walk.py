"""Walk a tile of rows through lowered trees, from their roots.

A tile is float32 `singles` or float64 `doubles`, with the other empty. The place of a row's value
is `row * row_step + column * column_step`.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F32s, F64s, I32s, I64s
from treeforge._jit.scalars import on_stack
from treeforge._jit.simd import splat, store
from treeforge.kernels.predict.descent import WALK_PLACES, number_walks
from treeforge.kernels.predict.lowered import LANES, MAX_WALKS, WALK_BITS, Cells, Lowered
from treeforge.kernels.predict.outputs import Outputs, add_outputs, average_totals

_PAGE_ROWS = 1 << 31 - WALK_BITS  # the rows that fit in a walk's id


@inline
def _cells_from(singles: F32s, doubles: F64s, row_step: int, column_step: int, row: int) -> Cells:
    at = row * row_step
    own_singles, own_doubles = singles[min(at, len(singles)) :], doubles[min(at, len(doubles)) :]
    return own_singles, row_step, column_step, own_doubles, row_step, column_step


@inline
def _start_at_roots(starts: I32s, roots: I64s, n_rows: int) -> None:
    for tree in range(len(roots)):
        for row in range(0, n_rows, LANES):
            store(starts, tree * n_rows + row, splat(np.int32(roots[tree]), LANES))


@inline
def _walk_from_roots(
    lowered: Lowered, cells: Cells, roots: I64s, n_rows: int, wants_nodes: bool, results: I32s
) -> None:
    starts, walk_ids = on_stack(np.int32, WALK_PLACES), on_stack(np.int32, WALK_PLACES)
    _start_at_roots(starts, roots, n_rows)
    number_walks(walk_ids, len(roots) * n_rows, n_rows)
    lowered.descend(lowered, cells, starts, walk_ids, wants_nodes, results[: len(roots) * n_rows])


@inline
def _batch_shape(n_rows: int) -> tuple[int, int]:
    """How many rows and trees go down together. Many rows keep one tree in the cache."""
    rows = min(n_rows, MAX_WALKS)
    return rows, MAX_WALKS // rows


@kernel
def average_values(
    lowered: Lowered,
    outputs: Outputs,
    singles: F32s,
    doubles: F64s,
    row_step: int,
    column_step: int,
    totals: F64s,
    means: F64s,
    winners: I32s,
) -> None:
    """Add every tree's values, in tree order, to zeroed `totals`; then as `outputs.average`."""
    found, stride = on_stack(np.int32, MAX_WALKS), outputs.stride
    n_trees, n_rows = len(outputs.first_row), len(totals) // stride
    most_rows, group = _batch_shape(n_rows)
    for tree in range(0, n_trees, group):
        roots = lowered.start[tree : min(tree + group, n_trees)]
        for row in range(0, n_rows, most_rows):
            rows = min(most_rows, n_rows - row)
            cells = _cells_from(singles, doubles, row_step, column_step, row)
            _walk_from_roots(lowered, cells, roots, rows, False, found)
            add_outputs(outputs, tree, len(roots), found, totals[row * stride :][: rows * stride])
    average_totals(outputs, totals, means, winners)


@kernel
def find_leaves(
    lowered: Lowered,
    singles: F32s,
    doubles: F64s,
    row_step: int,
    column_step: int,
    n_rows: int,
    leaves: I32s,
) -> None:
    """Fill `leaves[tree * n_rows + row]` with the node of the tree at which the row ends."""
    n_trees, n_nodes = len(lowered.start) - 1, lowered.start[len(lowered.start) - 1]
    most_rows, group = _batch_shape(n_rows)
    for tree in range(0, n_trees, group):
        roots = lowered.start[tree : min(tree + group, n_trees)]
        for row in range(0, n_rows, most_rows):
            rows, found = min(most_rows, n_rows - row), leaves[tree * n_rows + row :]
            cells = _cells_from(singles, doubles, row_step, column_step, row)
            _walk_from_roots(lowered, cells, roots, rows, True, found)
            for number in range(len(roots)):
                own, root = found[number * rows :], roots[number]
                for index in range(rows):
                    node = own[index]
                    own[index] = (node if node < n_nodes else lowered.origin[node - n_nodes]) - root


@kernel
def find_chosen_values(
    lowered: Lowered,
    tree: int,
    doubles: F64s,
    row_step: int,
    column_step: int,
    rows: I64s,
    found: I32s,
) -> None:
    """For each of `rows`, find its row in one tree's part of the table of values."""
    starts, walk_ids = on_stack(np.int32, WALK_PLACES), on_stack(np.int32, WALK_PLACES)
    no_singles, first = on_stack(np.float32, 1)[0:0], 0
    while first < len(rows):
        page, count, most = rows[first] & -_PAGE_ROWS, 0, min(MAX_WALKS, len(rows) - first)
        while count < most and rows[first + count] & -_PAGE_ROWS == page:
            walk_ids[count] = rows[first + count] - page << WALK_BITS | count
            count += 1
        _start_at_roots(starts, lowered.start[tree : tree + 1], count)
        cells = _cells_from(no_singles, doubles, row_step, column_step, page)
        lowered.descend(lowered, cells, starts, walk_ids, False, found[first : first + count])
        first += count
