"""Batch prediction: a forest's fast layouts, and the threads that run them over a table."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.crown import Crown
from treeforge.kernels.descent import BLOCK
from treeforge.kernels.fractional import FractionalTrees, add_fractional_answers
from treeforge.kernels.lowering import lower_trees
from treeforge.kernels.memory import aligned_empty
from treeforge.kernels.outputs import average
from treeforge.kernels.walk import add_answers, find_leaves
from treeforge.model.answers import tabulate_answers
from treeforge.model.crowns import add_through_crown, build_crown
from treeforge.model.forest import Forest
from treeforge.model.tiles import Tile, for_row_ranges, tiles
from treeforge.progress import Verbose
from treeforge.threads import thread_count

_WALKS_PER_THREAD = 50_000  # fewer (tree, row) pairs do not repay starting a thread
_MIN_CROWN_ROWS = BLOCK // 2
_ROWS_TO_BUILD_CROWN = 4096
_CACHED_NODES = 100_000
_TILE_BYTES = 4 << 20
_NO_WINNERS = np.empty(0, np.int32)


class Predictor:
    """Walks a forest. Derived from its arrays once, and safe to share between threads."""

    def __init__(self, forest: Forest, hard_voting: bool = False) -> None:
        self.forest = forest
        self.outputs, answer_of_node = tabulate_answers(forest, hard_voting)
        self._n_trees, self._width, self._stride = len(forest), forest.width, self.outputs.stride
        self.lowered = lower_trees(forest.native, answer_of_node)
        self._answer_of_node, self._rows_seen, self.fractional = answer_of_node, 0, None
        if forest.fractional:
            self.fractional = FractionalTrees(
                trees=forest.native, outputs=self.outputs, answer_of_node=answer_of_node
            )

    @cached_property
    def _tree_sizes(self) -> list[int]:
        return np.diff(self.forest.arrays["node_start"]).tolist()

    def add_answers(self, tile: Tile, totals: NDArray[np.float64]) -> None:
        """Add all trees' answers to `totals`, which has `outputs.stride` columns."""
        if self.fractional is None:
            add_answers(self.lowered, self.outputs, *tile[2:], totals)
        else:
            stack = np.empty(2 * max(self._tree_sizes) + 2)
            add_fractional_answers(self.fractional, *tile[2:], totals, stack)

    def _for_row_ranges(
        self, source: Source, work: Callable[[int, int], None], n_jobs: int | None, verbose: Verbose
    ) -> None:
        widest = max(self._width, 1 if source.is_sparse else source.n_columns)
        worthwhile = source.n_rows * self._n_trees // _WALKS_PER_THREAD
        n_threads = min(thread_count(n_jobs), worthwhile) if worthwhile > 1 else 1
        for_row_ranges(work, source.n_rows, widest, n_threads, verbose)

    @cached_property
    def _crown(self) -> Crown | None:
        return build_crown(self.forest, self.lowered, self._answer_of_node)

    def _crown_for(self, source: Source) -> Crown | None:
        """The crown, if it serves this batch, and enough rows have come to repay building it."""
        if self.fractional is not None or source.is_sparse or source.n_rows < _MIN_CROWN_ROWS:
            return None
        self._rows_seen += source.n_rows
        return self._crown if self._rows_seen >= _ROWS_TO_BUILD_CROWN else None

    def _tile_rows(self, source: Source, crown: Crown | None) -> int:
        """A forest too large for the cache is read once for each tile, so that needs many rows."""
        if self._n_trees == 1 or self.forest.node_count < _CACHED_NODES:
            return BLOCK
        row_bytes = 8 * (source.n_columns + self._stride) + (len(crown.first_rank) if crown else 0)
        tree_size = self.forest.node_count // self._n_trees
        return max(BLOCK, min(2 * tree_size, _TILE_BYTES // row_bytes))

    def _average(
        self, source: Source, start: int, stop: int, means: NDArray[np.float64], winners: NDArray
    ) -> None:
        crown, room = self._crown_for(source), np.empty(0)
        for tile in tiles(source, start, stop, self._tile_rows(source, crown)):
            size = (tile.stop - tile.start) * self._stride
            room = room if size <= len(room) else aligned_empty(size, np.float64)
            totals = room[:size].reshape(-1, self._stride)
            totals.fill(0.0)
            if crown is None:
                self.add_answers(tile, totals)
            else:
                add_through_crown(crown, self.outputs, tile, totals)
            rows = slice(tile.start - start, tile.stop - start)
            average(self.outputs, totals, means[rows], winners[rows])

    def _is_tiny(self, source: Source) -> bool:
        """Whether tasks, tiles and checks would take about as long as the walk."""
        is_plain = self.fractional is None and not source.is_sparse
        is_brief = source.n_rows * self._n_trees < 2 * _WALKS_PER_THREAD
        return is_plain and is_brief and 0 < source.n_rows < _MIN_CROWN_ROWS

    def _average_tiny(self, source: Source, means: NDArray[np.float64], winners: NDArray) -> None:
        outputs, totals = self.outputs, np.zeros(source.n_rows * self._stride)
        add_answers.unchecked(self.lowered, outputs, source.dense(), source.n_columns, 1, totals)
        average.unchecked(outputs, totals, means, winners)

    def means(
        self, source: Source, n_jobs: int | None = None, verbose: Verbose = False
    ) -> NDArray[np.float64]:
        """The trees' mean answer for each row, of shape (rows, `forest.width`)."""
        means = np.empty((source.n_rows, self._width))
        if self._is_tiny(source):
            self._average_tiny(source, means, _NO_WINNERS)
            return means

        def work(start: int, stop: int) -> None:
            self._average(source, start, stop, means[start:stop], _NO_WINNERS)

        self._for_row_ranges(source, work, n_jobs, verbose)
        return means

    def winners(
        self, source: Source, n_jobs: int | None = None, verbose: Verbose = False
    ) -> NDArray[np.int32]:
        """The first largest column of `means`, without holding all of those."""
        winners = np.empty(source.n_rows, np.int32)
        if self._is_tiny(source):
            self._average_tiny(source, np.empty((source.n_rows, self._width)), winners)
            return winners

        def work(start: int, stop: int) -> None:
            means = np.empty((stop - start, self._width))
            self._average(source, start, stop, means, winners[start:stop])

        self._for_row_ranges(source, work, n_jobs, verbose)
        return winners

    def leaves(
        self, source: Source, n_jobs: int | None = None, verbose: Verbose = False
    ) -> NDArray[np.int32]:
        """The node at which each row ends in each tree, of shape (rows, trees)."""
        leaves = np.empty((self._n_trees, source.n_rows), np.int32)

        def work(start: int, stop: int) -> None:
            for tile in tiles(source, start, stop):
                for tree, size in enumerate(self._tree_sizes):
                    found = leaves[tree, tile.start : tile.stop]
                    find_leaves(self.lowered, tree, size, *tile[2:], found)

        self._for_row_ranges(source, work, n_jobs, verbose)
        return leaves.T
