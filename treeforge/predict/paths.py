"""Decision paths: which nodes each row passes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.paths import link_nodes, write_paths
from treeforge.model.forest import Forest
from treeforge.threads import run_all

_TASK_ROWS = 4096


class Paths:
    """Turns the nodes at which rows end into the paths that led there."""

    def __init__(self, forest: Forest) -> None:
        self._roots = forest.arrays["node_start"][:-1].tolist()
        self._parent, self._length = np.empty((2, forest.node_count), np.int32)
        link_nodes(forest.native, self._parent, self._length)

    def indicator(self, leaves: NDArray[np.int32], n_threads: int = 1) -> Any:
        """A CSR array of rows by the nodes of all trees, from `leaves` of shape (rows, trees)."""
        from scipy.sparse import csr_array

        by_tree = list(zip(self._roots, np.ascontiguousarray(leaves.T), strict=True))
        starts = np.zeros(len(leaves) + 1, np.int64)
        for root, ends in by_tree:
            starts[1:] += self._length[root:].take(ends)
        np.cumsum(starts, out=starts)
        nodes, ones = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.intp)

        def write(first: int) -> None:
            last = min(first + _TASK_ROWS, len(leaves))
            cursors = starts[first:last].copy()
            for root, ends in by_tree:
                write_paths(self._parent, self._length, root, ends[first:last], cursors, nodes)
            ones[starts[first] : starts[last]] = 1

        run_all(write, range(0, len(leaves), _TASK_ROWS), n_threads)
        row_starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        return csr_array((ones, nodes, row_starts), shape=(len(leaves), len(self._parent)))
