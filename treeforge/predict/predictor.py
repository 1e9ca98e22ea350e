"""Batch prediction: a forest's fast layouts, and the threads that run them over a table."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.predict.crown import Crown, Pass, average_through_crown
from treeforge.kernels.predict.descent import BLOCK
from treeforge.kernels.predict.fractional import FractionalTrees, add_fractional_answers
from treeforge.kernels.predict.lowering import lower_trees
from treeforge.kernels.predict.outputs import average
from treeforge.kernels.predict.walk import add_answers, find_leaves
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.crowns import CACHED_NODES, build_crown, make_pass
from treeforge.predict.tiles import for_row_ranges, tiles
from treeforge.predict.values import tabulate_predictions, tabulate_values
from treeforge.progress import Verbose
from treeforge.threads import Spares, thread_count

_EFFORT_PER_THREAD = 250_000  # less does not repay waking a thread
_EFFORT_PER_CELL = 32  # keeps a task brief, so that Ctrl-C is heard
_CROWN_LEVELS = 8
_MIN_CROWN_ROWS = 64
_ROWS_TO_BUILD_CROWN = 4096
_ROWS_PER_NODE = 2  # of one tree
_TILE_BYTES = 4 << 20
_NO_WINNERS = np.empty(0, np.int32)

Cells = tuple[NDArray[np.float64], int, int]
"""Values, with their steps from row to row and from column to column."""


class Predictor:
    """Walks a forest. Derived from its arrays once, and safe to share between threads."""

    def __init__(self, forest: Forest, hard_voting: bool = False) -> None:
        self.forest, self._hard_voting = forest, hard_voting
        self.outputs, answer_of_node = tabulate_values(forest, hard_voting)
        self._n_trees, self._width, self._stride = len(forest), forest.width, self.outputs.stride
        self._tree_size = forest.node_count // len(forest)
        levels = max(1, self._tree_size.bit_length() - _CROWN_LEVELS)
        # What a row costs, in about nanoseconds.
        self._row_effort = min(forest.n_features, 100) + forest.width + len(forest) * levels
        self.lowered = lower_trees(forest.native, answer_of_node)
        self._answer_of_node, self._rows_seen, self.fractional = answer_of_node, 0, None
        self._passes = Spares[Pass]()
        if forest.fractional:
            self.fractional = FractionalTrees(
                trees=forest.native, outputs=self.outputs, answer_of_node=answer_of_node
            )

    def leaf_predictions(self) -> NDArray[np.float64]:
        """Each row of `outputs` as a number for each output: with hard voting, a class's code."""
        return tabulate_predictions(self.outputs, self.forest, self._hard_voting)

    @cached_property
    def _tree_sizes(self) -> list[int]:
        return np.diff(self.forest.arrays["node_start"]).tolist()

    def _for_row_ranges(
        self, source: Source, work: Callable[[int, int], None], n_jobs: int | None, verbose: Verbose
    ) -> None:
        widest = max(self._width, 1 if source.is_sparse else source.n_columns)
        worthwhile = source.n_rows * self._row_effort // _EFFORT_PER_THREAD
        n_threads = min(thread_count(n_jobs), worthwhile) if worthwhile > 1 else 1
        row_cells = max(widest, self._row_effort // _EFFORT_PER_CELL)
        for_row_ranges(work, source.n_rows, row_cells, n_threads, verbose)

    @cached_property
    def _crown(self) -> Crown | None:
        return build_crown(self.forest, self.lowered, self._answer_of_node)

    def _crown_for(self, source: Source) -> Crown | None:
        """The crown, if it serves this batch, and enough rows have come to repay building it."""
        if self.fractional is not None or source.is_sparse or source.n_rows < _MIN_CROWN_ROWS:
            return None
        self._rows_seen += source.n_rows
        is_repaid = self._rows_seen >= max(_ROWS_TO_BUILD_CROWN, _ROWS_PER_NODE * self._tree_size)
        return self._crown if is_repaid else None

    def _tile_rows(self, source: Source) -> int:
        """A forest too large for the cache is read once for each tile, so that needs many rows."""
        if self._n_trees == 1 or self.forest.node_count < CACHED_NODES:
            return BLOCK
        affordable = _TILE_BYTES // (8 * (source.n_columns + self._stride))
        return max(BLOCK, min(2 * self._tree_size, affordable))

    def _average_cells(
        self, crown: Crown | None, cells: Cells, means: NDArray[np.float64], winners: NDArray
    ) -> None:
        outputs = self.outputs
        if crown is not None:
            room = self._passes.take(make_pass, crown, self.forest, self._stride)
            average_through_crown.unchecked(crown, outputs, room, *cells, means, winners)
            self._passes.give_back(room)
            return
        totals = np.zeros(len(means) * self._stride)
        if self.fractional is None:
            add_answers.unchecked(self.lowered, outputs, *cells, totals)
        else:
            stack = np.empty(2 * max(self._tree_sizes) + 2)
            add_fractional_answers(self.fractional, *cells, totals, stack)
        average.unchecked(outputs, totals, means, winners)

    def _average(
        self, source: Source, crown: Crown | None, start: int, means: NDArray, winners: NDArray
    ) -> None:
        for tile in tiles(source, start, start + len(means), self._tile_rows(source)):
            rows = slice(tile.start - start, tile.stop - start)
            self._average_cells(crown, tile[2:], means[rows], winners[rows])

    def _is_tiny(self, source: Source) -> bool:
        """Whether tasks, tiles and checks would take about as long as the walk."""
        is_brief = source.n_rows * self._row_effort < 2 * _EFFORT_PER_THREAD
        return is_brief and 0 < source.n_rows <= BLOCK and not source.is_sparse

    def means(
        self, source: Source, n_jobs: int | None = None, verbose: Verbose = False
    ) -> NDArray[np.float64]:
        """The trees' mean answer for each row, of shape (rows, `forest.width`)."""
        means, crown = np.empty((source.n_rows, self._width)), self._crown_for(source)
        if self._is_tiny(source):
            self._average_cells(crown, (source.dense(), source.n_columns, 1), means, _NO_WINNERS)
            return means

        def work(start: int, stop: int) -> None:
            self._average(source, crown, start, means[start:stop], _NO_WINNERS)

        self._for_row_ranges(source, work, n_jobs, verbose)
        return means

    def winners(
        self, source: Source, n_jobs: int | None = None, verbose: Verbose = False
    ) -> NDArray[np.int32]:
        """The first largest column of `means`, without holding all of those."""
        winners, crown = np.empty(source.n_rows, np.int32), self._crown_for(source)
        if self._is_tiny(source):
            means = np.empty((source.n_rows, self._width))
            self._average_cells(crown, (source.dense(), source.n_columns, 1), means, winners)
            return winners

        def work(start: int, stop: int) -> None:
            means = np.empty((stop - start, self._width))
            self._average(source, crown, start, means, winners[start:stop])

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


def predictor_of(model: Model) -> Predictor:
    """The model's predictor, made on first use."""
    derived = model.derived
    if "predictor" not in derived:
        derived["predictor"] = Predictor(model.forest, model.hard_voting)
    return derived["predictor"]


def predict_source(
    model: Model, source: Source, n_jobs: int | None = None, verbose: Verbose = False
) -> NDArray:
    """The label or value of each row of a table bound to the model's schema."""
    predictor = predictor_of(model)
    if model.classes is not None and model.n_outputs == 1:
        return model.classes[0].take(predictor.winners(source, n_jobs, verbose))
    return model.decide(predictor.means(source, n_jobs, verbose))
