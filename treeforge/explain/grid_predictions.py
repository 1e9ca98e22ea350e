"""Predict a table's rows at each point of a grid, a block of rows at a time."""

import numpy as np

from treeforge.data.source import Source
from treeforge.explain.arguments import encoded_source
from treeforge.explain.grids import Floats
from treeforge.kernels.analysis.dependence import VISIT_SIZE, Block, Grid, add_dependence
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of
from treeforge.predict.shapes import largest_tree
from treeforge.predict.values import tabulate_values
from treeforge.progress import Verbose, run_on_rows
from treeforge.threads import ordered_map

# None of these depends on the number of threads, so neither does the order of a sum.
_BLOCK_ROWS, _BLOCK_CELLS = 1 << 15, 1 << 22
_TASK_TREES = 8
_CACHED_TOTALS, _FEWEST_ROWS = 1 << 17, 64
_EFFORT_PER_THREAD = 1 << 14  # (row, tree) pairs


class GridPredictor:
    """`points[axis]` are the values of `features[axis]`; `outputs` are columns of a prediction."""

    def __init__(
        self,
        model: Model,
        features: list[int],
        points: Floats,
        outputs: list[int],
        is_individual: bool,
    ) -> None:
        self._model, self._features, self._points = model, features, points
        self._outputs, self._is_individual = outputs, is_individual
        forest = model.forest
        # A finish needs each row's whole mean at each point, even if only an average is wanted.
        self._walks_rows = is_individual or model.finish is not None
        self._walked = walked = outputs if model.finish is None else list(range(forest.width))
        axes, slots = np.full(forest.n_features, -1), np.full(forest.width, -1)
        axes[features], slots[walked] = np.arange(len(features)), np.arange(len(walked))
        table, value_of_node = tabulate_values(forest, model.hard_voting)
        self._largest_tree = largest_tree(forest)
        self._grid = Grid(
            trees=forest.native,
            outputs=table,
            value_of_node=value_of_node,
            axis_of_feature=axes,
            points=points,
            slot_of_output=slots,
            is_individual=self._walks_rows,
        )

    def _shape(self, n_rows: int) -> tuple[int, int, int]:
        return len(self._outputs), n_rows if self._is_individual else 1, self._points.shape[1]

    def _walk_together(self, cells: Floats, weights: Floats, trees: range) -> Floats:
        n_lines = cells.shape[1] if self._walks_rows else 1
        totals = np.zeros((len(self._walked), n_lines, self._points.shape[1]))
        block = Block(
            cells=np.ascontiguousarray(cells),
            weights=weights,
            rows=np.empty(cells.shape[1], np.int32),
            points=np.empty(totals.shape[2], np.int32),
            visits=np.empty(VISIT_SIZE * (self._largest_tree + 1), np.int64),
            totals=totals,
        )
        add_dependence(self._grid, block, trees.start, trees.stop)
        totals /= len(self._model.forest)
        if self._model.finish is None:
            return totals
        answers = self._model.finish(np.moveaxis(totals, 0, -1))[..., self._outputs]
        return self._over_rows(np.moveaxis(answers, -1, 0), weights)

    def _over_rows(self, answers: Floats, weights: Floats) -> Floats:
        """Answers by output, row and point; for an average, their weighted sum over the rows."""
        if self._is_individual:
            return answers
        return (answers * weights[:, None] if len(weights) else answers).sum(axis=1, keepdims=True)

    def _walk_each_point(self, cells: Floats, weights: Floats, trees: range) -> Floats:
        """For C4.5's one tree, whose rows go down several branches in parts."""
        totals, rows = np.empty(self._shape(cells.shape[1])), cells.T.copy()
        for index, point in enumerate(self._points.T):
            rows[:, self._features] = point
            answers = predictor_of(self._model).answers(encoded_source(rows), 1).T[self._outputs]
            totals[:, :, index] = self._over_rows(answers[..., None], weights)[..., 0]
        return totals

    def _tasks(self, n_rows: int) -> list[tuple[slice, range]]:
        """Curves add their trees in order, as `predict` does. A mean gains from many rows."""
        trees = range(len(self._model.forest))
        if self._walks_rows or self._model.forest.fractional:
            size = max(_FEWEST_ROWS, _CACHED_TOTALS // (len(self._walked) * self._points.shape[1]))
            size = size if self._walks_rows else n_rows
            return [(slice(at, min(at + size, n_rows)), trees) for at in range(0, n_rows, size)]
        return [(slice(0, n_rows), trees[at : at + _TASK_TREES]) for at in trees[::_TASK_TREES]]

    def _add_block(self, cells: Floats, weights: Floats, totals: Floats, n_threads: int) -> None:
        forest, tasks = self._model.forest, self._tasks(cells.shape[1])
        walk = self._walk_each_point if forest.fractional else self._walk_together
        n_threads = min(n_threads, 1 + cells.shape[1] * len(forest) // _EFFORT_PER_THREAD)
        parts = ordered_map(
            lambda task: walk(cells[:, task[0]], weights[task[0]], task[1]), tasks, n_threads
        )
        for (rows, _), part in zip(tasks, parts, strict=True):
            totals[:, rows if self._is_individual else slice(None)] += part

    def predict(
        self, source: Source, weights: Floats | None, n_threads: int, verbose: Verbose
    ) -> Floats:
        """Each row's predictions or their mean, of shape (outputs, rows or 1, points)."""
        totals, n_rows = np.zeros(self._shape(source.n_rows)), source.n_rows
        if weights is None or self._is_individual:
            weights = np.empty(0)
        size = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // source.n_columns))

        def add(start: int, stop: int) -> None:
            cells = np.ascontiguousarray(source.dense(start, stop).T)
            own = totals[:, start:stop] if self._is_individual else totals
            self._add_block(cells, np.ascontiguousarray(weights[start:stop]), own, n_threads)

        run_on_rows(add, n_rows, size, 1, verbose)  # the threads work within a block
        return totals if self._is_individual else totals / (weights.sum() or n_rows)
