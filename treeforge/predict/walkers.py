"""The ways to take a tile of rows through a forest. All give the same bits."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.chains import LINKS, SCAN, Chains, find_sparse_leaves, link_chains
from treeforge.kernels.predict.crown import Crown, Pass, average_through_crown
from treeforge.kernels.predict.fractional import FractionalTrees, add_fractional_values
from treeforge.kernels.predict.lowered import Lowered
from treeforge.kernels.predict.outputs import Outputs, add_all_outputs, average
from treeforge.kernels.predict.stored import (
    RUN,
    Stored,
    add_stored_values,
    count_runs,
    find_stored_leaves,
)
from treeforge.kernels.predict.walk import average_values, find_leaves
from treeforge.lazy import cached_property
from treeforge.model.forest import Forest
from treeforge.predict.crowns import make_pass
from treeforge.predict.shapes import largest_tree
from treeforge.predict.values import join_tables, tabulate_values
from treeforge.threads import Spares

_STEPS_PER_STOP = 4  # a stop on a chain costs as much as so many steps down lowered trees
_WALKS = 1 << 18  # (row, tree) pairs whose leaves are held at a time
Cells = tuple[NDArray[Any], int, int]
"""Values, with their steps from row to row and from column to column."""
Means = NDArray[np.float64]
Indices = NDArray[np.int32]

_NO_SINGLES, _NO_DOUBLES = np.empty(0, np.float32), np.empty(0)


def _by_type(cells: NDArray[Any], row_step: int, column_step: int) -> tuple[Any, ...]:
    if cells.itemsize == 4:
        return cells, _NO_DOUBLES, row_step, column_step
    return _NO_SINGLES, cells, row_step, column_step


class Walker(Protocol):
    """Safe to share between threads."""

    reads_float32: bool

    def average(self, cells: Cells, means: Means, winners: Indices) -> None:
        """Fill `means`; and `winners`, unless it is empty, with each row's first largest column."""


class StoredWalker:
    """Reads the forest's own arrays: slower, but ready at once."""

    reads_float32 = False

    def __init__(self, forest: Forest) -> None:
        self._forest = forest

    @cached_property
    def _stored(self) -> Stored:
        forest = self._forest
        n_records = len(forest.arrays["entry_count"])
        is_full = len(forest.arrays["entry_value"]) == n_records * forest.width
        stored = Stored(
            trees=forest.native,
            width=forest.width,
            records_before=np.zeros(forest.node_count // RUN + 1, np.int64),
            entries_before=np.zeros(0 if is_full else n_records // RUN + 1, np.int64),
        )
        count_runs(stored)
        return stored

    def find_leaves(self, cells: Cells, leaves: Indices) -> None:
        """Fill `leaves[tree, row]` with the node at which the row ends."""
        find_stored_leaves(self._forest.native, *cells, leaves.shape[1], leaves)

    def average(self, cells: Cells, means: Means, winners: Indices) -> None:
        """See `Walker`."""
        leaves = np.empty((len(self._forest), len(means)), np.int32)
        self.find_leaves(cells, leaves)
        means.fill(0.0)
        add_stored_values(self._stored, leaves, means)
        means /= len(leaves)
        if len(winners):
            winners[:] = means.argmax(axis=1)


class LoweredWalker:
    """Goes down from the roots of lowered trees."""

    reads_float32 = True

    def __init__(self, lowered: Lowered, outputs: Outputs) -> None:
        self.lowered, self.outputs, self._stride = lowered, outputs, outputs.stride

    def find_leaves(self, cells: Cells, leaves: Indices) -> None:
        """Fill `leaves[tree, row]` with the node at which the row ends."""
        find_leaves(self.lowered, *_by_type(*cells), leaves.shape[1], leaves)

    def average(self, cells: Cells, means: Means, winners: Indices) -> None:
        """See `Walker`."""
        totals = np.zeros(len(means) * self._stride)
        average_values.unchecked(
            self.lowered, self.outputs, *_by_type(*cells), totals, means, winners
        )


class CrownWalker:
    """Tests a block of rows at once at the busiest nodes, then goes down the lowered trees."""

    reads_float32 = True

    def __init__(self, forest: Forest, crown: Crown, outputs: Outputs) -> None:
        self.crown, self._outputs, self._passes = crown, outputs, Spares[Pass]()
        self._sizes = crown, forest, outputs.stride

    def average(self, cells: Cells, means: Means, winners: Indices) -> None:
        """See `Walker`."""
        room, tile = self._passes.take(make_pass, *self._sizes), _by_type(*cells)
        average_through_crown.unchecked(self.crown, self._outputs, room, *tile, means, winners)
        self._passes.give_back(room)


class FractionalWalker:
    """Sends a row with a missing value down every branch, as C4.5 does."""

    reads_float32 = False

    def __init__(self, forest: Forest, hard_voting: bool) -> None:
        self.outputs, rows = tabulate_values(forest, hard_voting)
        self.trees = FractionalTrees(trees=forest.native, outputs=self.outputs, row_of_node=rows)
        self.stack_size = 2 * largest_tree(forest) + 2

    def average(self, cells: Cells, means: Means, winners: Indices) -> None:
        """See `Walker`."""
        totals = np.zeros(means.size)
        add_fractional_values(self.trees, *cells, totals, np.empty(self.stack_size))
        average.unchecked(self.outputs, totals, means, winners)


class SparseWalker:
    """Its cells are a canonical CSR array. The forest must have no categorical node."""

    reads_float32 = False

    def __init__(self, forest: Forest, hard_voting: bool) -> None:
        table, self._row_of_node = tabulate_values(forest, hard_voting)
        self._outputs, self._roots = join_tables([table]), forest.arrays["node_start"][:-1, None]
        self._chains = Chains(
            start=forest.arrays["node_start"],
            n_features=forest.n_features,
            feature=np.zeros(forest.node_count + SCAN, np.int32),
            threshold=np.empty(forest.node_count),
            links=np.empty(LINKS * forest.node_count, np.int32),
        )
        link_chains(self._chains, forest.native, np.full(forest.node_count, -1, np.int32))

    def _walk(self, rows: Any, first: int, leaves: Indices) -> tuple[int, int]:
        starts = rows.indptr[first : first + leaves.shape[1] + 1].astype(np.int64)
        own = slice(starts[0], starts[-1])
        columns = np.ascontiguousarray(rows.indices[own], np.int32)
        values, is_stored = np.zeros(rows.shape[1] + 1), np.zeros(rows.shape[1] + 1, np.uint8)
        stored, is_stored[-1] = np.ascontiguousarray(rows.data[own]), 1
        starts -= own.start
        return find_sparse_leaves(self._chains, starts, columns, stored, values, is_stored, leaves)

    def pays_for(self, rows: Any) -> bool:
        """Whether it is quicker on rows like these than making them dense is."""
        n_steps, n_stops = self._walk(
            rows, 0, np.empty((len(self._roots), rows.shape[0]), np.int32)
        )
        return n_steps > _STEPS_PER_STOP * n_stops

    def find_leaves(self, cells: Any, leaves: Indices) -> None:
        """Fill `leaves[tree, row]` with the node at which the row ends."""
        self._walk(cells, 0, leaves)

    def average(self, cells: Any, means: Means, winners: Indices) -> None:
        """See `Walker`."""
        size = max(1, _WALKS // len(self._roots))
        for first in range(0, len(means), size):
            rows = slice(first, first + size)
            leaves = np.empty((len(self._roots), len(means[rows])), np.int32)
            self._walk(cells, first, leaves)
            totals = np.zeros(leaves.shape[1] * self._outputs.stride)
            add_all_outputs(self._outputs, self._row_of_node.take(leaves + self._roots), totals)
            average.unchecked(self._outputs, totals, means[rows], winners[rows])
