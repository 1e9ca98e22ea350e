"""When only labels are wanted, a row need not go down trees that cannot change its label."""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s
from treeforge._jit.simd import splat, store
from treeforge.kernels.predict.lowered import WALK_BITS
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.predict.rounding import LANES

MAX_CLASSES = 16  # of more, finding the two leaders costs what it saves
_MOST_PER_TREE = 1.0001  # by which a lead shrinks: a share, and far more than any rounding


@inline
def list_open_rows(outputs: Outputs, totals: F64s, n_trees_left: int, rows: I32s) -> int:
    """List the rows whose leading class could still be caught, and count them.

    Whatever leaves of those trees are then added to the other rows, their labels stay.
    """
    count, stride, reach = 0, outputs.stride, n_trees_left * _MOST_PER_TREE
    for row in range(len(totals) // stride):
        first, second = totals[row * stride], -np.inf
        for column in range(1, outputs.width):
            total = totals[row * stride + column]
            first, second = max(first, total), max(second, min(first, total))
        rows[count] = row
        count += first - second <= reach
    return count


@inline
def issue_chosen_tickets(tickets: I32s, n_trees: int, rows: I32s) -> None:
    """As `descent.issue_tickets`, for these rows alone."""
    for tree in range(n_trees):
        for index in range(len(rows)):
            walk = tree * len(rows) + index
            tickets[walk] = rows[index] << WALK_BITS | walk


@inline
def spread_results(results: I32s, n_trees: int, rows: I32s, found: I32s) -> None:
    """Put the results of these rows in their places; settled rows get each tree's first value."""
    for place in range(0, len(found) & -LANES, LANES):
        store(found, place, splat(np.int32(0), LANES))
    for place in range(len(found) & -LANES, len(found)):
        found[place] = 0
    for tree in range(n_trees):
        own = found[tree * (len(found) // n_trees) :]
        for index in range(len(rows)):
            own[rows[index]] = results[tree * len(rows) + index]
