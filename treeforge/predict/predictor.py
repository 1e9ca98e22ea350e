"""Batch prediction: the threads that take a table's tiles through a forest."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treeforge.data.source import Source
from treeforge.kernels.predict.lowered import BLOCK, Lowered
from treeforge.kernels.predict.outputs import Outputs
from treeforge.model import decisions
from treeforge.model.finish import Finish
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.crowns import CACHED_NODES
from treeforge.predict.layouts import Layouts
from treeforge.predict.tiles import as_one_tile, for_row_ranges, tiles
from treeforge.predict.walkers import SparseWalker, StoredWalker, Walker
from treeforge.progress import Verbose
from treeforge.threads import thread_count

_EFFORT_PER_THREAD = 125_000  # less does not repay waking a thread
_EFFORT_PER_CELL = 32  # keeps a task brief, so that Ctrl-C is heard
_CROWN_LEVELS = 8
_STORED_EFFORT = 8  # times that of the other walkers
_TILE_BYTES = 4 << 20
_NO_WINNERS = np.empty(0, np.int32)


class Predictor:
    """Predicts batches with a forest. Safe to share between threads."""

    decision_threshold: float | None = None
    positive_class: int | None = 1

    def __init__(
        self, forest: Forest, hard_voting: bool = False, finish: Finish | None = None
    ) -> None:
        self.forest, self.layouts, self._finish = forest, Layouts(forest, hard_voting), finish
        self._n_trees, self._width = len(forest), forest.width
        self._tree_size = forest.node_count // len(forest)
        levels = max(1, self._tree_size.bit_length() - _CROWN_LEVELS)
        # What a row costs, in about nanoseconds.
        self._row_effort = min(forest.n_features, 100) + self._width + len(forest) * levels

    @property
    def lowered(self) -> Lowered:
        """The trees, for `walk.find_chosen_values`."""
        return self.layouts.lowered().lowered

    @property
    def outputs(self) -> Outputs:
        """The table of values that `lowered` indexes, for `outputs.add_chosen_outputs`."""
        return self.layouts.lowered().outputs

    def _effort(self, source: Source, walker: Walker) -> int:
        factor = _STORED_EFFORT if type(walker) is StoredWalker else 1
        return source.n_rows * self._row_effort * factor

    def _is_tiny(self, source: Source, walker: Walker) -> bool:
        """Whether tasks, tiles and checks would take about as long as the walk."""
        is_brief = self._effort(source, walker) < 2 * _EFFORT_PER_THREAD
        return is_brief and 0 < source.n_rows <= BLOCK and not source.is_sparse

    def _tile_rows(self, source: Source) -> int:
        """A forest too large for the cache is read once for each tile, so that needs many rows."""
        if self._n_trees == 1 or self.forest.node_count < CACHED_NODES:
            return BLOCK
        affordable = _TILE_BYTES // (8 * (source.n_columns + self._width))
        return max(BLOCK, min(2 * self._tree_size, affordable))

    def _for_tiles(
        self,
        source: Source,
        walker: Walker,
        work: Callable[[slice, Any], None],
        n_results: int,
        n_jobs: int | None,
        verbose: Verbose,
    ) -> None:
        """Call `work(rows, cells)` on every tile. It makes `n_results` numbers for each row."""
        if self._is_tiny(source, walker):
            work(slice(0, source.n_rows), as_one_tile(source, walker.reads_float32))
            return
        tile_rows = self._tile_rows(source)

        def work_on_range(start: int, stop: int) -> None:
            if type(walker) is SparseWalker:
                work(slice(start, stop), source.block(start, stop))
                return
            for tile in tiles(source, start, stop, tile_rows, walker.reads_float32):
                work(slice(tile.start, tile.stop), tile[2:])

        worthwhile = self._effort(source, walker) // _EFFORT_PER_THREAD
        n_threads = min(thread_count(n_jobs), worthwhile) if worthwhile > 1 else 1
        n_cells = 1 if source.is_sparse else source.n_columns
        row_cells = max(n_results, n_cells, self._row_effort // _EFFORT_PER_CELL)
        for_row_ranges(work_on_range, source.n_rows, row_cells, n_threads, verbose)

    def answers(
        self,
        source: Source,
        n_jobs: int | None = None,
        verbose: Verbose = False,
        finishes: bool = True,
    ) -> NDArray[np.float64]:
        """Each row's values or probabilities, of shape (rows, `Model.width`)."""
        finish, walker = self._finish if finishes else None, self.layouts.for_values(source, n_jobs)
        results = np.empty((source.n_rows, self._width if finish is None else finish.width))
        if finish is None and self._is_tiny(source, walker):  # the closure below adds a tenth
            walker.average(as_one_tile(source, walker.reads_float32), results, _NO_WINNERS)
            return results

        def work(rows: slice, cells: Any) -> None:
            if finish is None:
                walker.average(cells, results[rows], _NO_WINNERS)
            else:
                means = np.empty((rows.stop - rows.start, self._width))
                walker.average(cells, means, _NO_WINNERS)
                results[rows] = finish(means)

        self._for_tiles(source, walker, work, self._width, n_jobs, verbose)
        return results

    def raw_means(self, source: Source, n_jobs: int | None = None) -> NDArray[np.float64]:
        """The mean of each row's leaves, before `Model.finished`: (rows, `Forest.width`)."""
        return self.answers(source, n_jobs, finishes=False)

    def winners(
        self, source: Source, n_jobs: int | None = None, verbose: Verbose = False
    ) -> NDArray[np.int32]:
        """As `Model.winners` of `answers`, without holding all of those."""
        winners, walker = np.empty(source.n_rows, np.int32), self.layouts.for_values(source, n_jobs)

        def work(rows: slice, cells: Any) -> None:
            means = np.empty((rows.stop - rows.start, self._width))
            if self.decision_threshold is None and self._finish is None:
                walker.average(cells, means, winners[rows])
            else:
                walker.average(cells, means, _NO_WINNERS)
                answers = means if self._finish is None else self._finish(means)
                winners[rows] = decisions.winners(
                    answers, self.decision_threshold, self.positive_class
                )

        self._for_tiles(source, walker, work, self._width, n_jobs, verbose)
        return winners

    def leaves(
        self,
        source: Source,
        n_jobs: int | None = None,
        verbose: Verbose = False,
        dtype: DTypeLike = np.int32,
    ) -> NDArray[Any]:
        """The node at which each row ends in each tree, of shape (rows, trees)."""
        leaves = np.empty((self._n_trees, source.n_rows), dtype)
        walker = self.layouts.for_leaves(source, n_jobs)

        def work(rows: slice, cells: Any) -> None:
            found = np.empty((self._n_trees, rows.stop - rows.start), np.int32)
            walker.find_leaves(cells, found)
            leaves[:, rows] = found

        self._for_tiles(source, walker, work, self._n_trees, n_jobs, verbose)
        return leaves.T


def predictor_of(model: Model) -> Predictor:
    """The model's predictor, made on first use."""
    derived = model.derived
    if "predictor" not in derived:
        derived["predictor"] = Predictor(model.forest, model.hard_voting, model.finish)
    if model.decision_threshold is None:
        return derived["predictor"]
    predictor = copy.copy(derived["predictor"])  # models with other thresholds share the layouts
    predictor.decision_threshold = model.decision_threshold
    predictor.positive_class = model.positive_class
    return predictor


def predict_source(
    model: Model, source: Source, n_jobs: int | None = None, verbose: Verbose = False
) -> NDArray:
    """The label or value of each row of a table bound to the model's schema."""
    predictor = predictor_of(model)
    if model.classes is not None and len(model.classes) == 1:
        return model.classes[0].take(predictor.winners(source, n_jobs, verbose))
    return model.decide(predictor.answers(source, n_jobs, verbose))
