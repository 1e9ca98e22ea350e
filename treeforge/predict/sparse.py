"""The walker for sparse rows that are zero at most of the nodes that they pass."""

from typing import Any

import numpy as np

from treeforge.kernels.predict.chains import LINKS, SCAN, Chains, find_sparse_leaves, link_chains
from treeforge.kernels.predict.outputs import add_all_outputs, average
from treeforge.model.forest import Forest
from treeforge.predict.values import join_tables, tabulate_values
from treeforge.predict.walkers import Indices, Means

_STEPS_PER_STOP = 4  # a stop on a chain costs as much as so many steps down lowered trees
_WALKS = 1 << 18  # whose leaves are held at a time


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
