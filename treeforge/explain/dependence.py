"""Partial dependence: what a model predicts when a column is set to each of several values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from treeforge.data.schema import Schema
from treeforge.data.source import Source, bind
from treeforge.data.targets import encode_weights
from treeforge.explain.arguments import (
    column_position,
    encoded_source,
    require_count,
    target_position,
    threads_for,
)
from treeforge.explain.grids import Floats, column_cells, custom_grid, decoded, default_grid
from treeforge.kernels.analysis.dependence import (
    VISIT_SIZE,
    DependenceGrid,
    DividedRows,
    add_dependence,
)
from treeforge.model.fitted import Model, model_of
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
MAX_RESULTS = 10**9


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
        self._grid = DependenceGrid(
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
        block = DividedRows(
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


@dataclass(frozen=True)
class Question:
    """The checked arguments of a partial dependence: rows, columns, their grids, and outputs."""

    model: Model
    source: Source
    weights: Floats | None
    features: list[int]
    cells: Floats
    """The rows' own values of `features`."""
    grids: list[Floats]
    outputs: list[int]
    """The columns of the model's predictions that are wanted."""

    def predictions(self, is_individual: bool, n_threads: int, verbose: Verbose) -> Floats:
        """Of shape (outputs, rows or 1, *the lengths of the grids)."""
        n_lines = self.source.n_rows if is_individual else 1
        shape = (len(self.outputs), n_lines, *map(len, self.grids))
        if (size := np.prod(shape, dtype=float)) > MAX_RESULTS:
            raise ValueError(
                f"The result would hold {size:,.0f} predictions; the limit is {MAX_RESULTS:,}. "
                "Pass fewer rows, a lower grid_resolution or custom_values."
            )
        points = np.array([axis.ravel() for axis in np.meshgrid(*self.grids, indexing="ij")])
        predictor = GridPredictor(self.model, self.features, points, self.outputs, is_individual)
        return predictor.predict(self.source, self.weights, n_threads, verbose).reshape(shape)


def _features(schema: Schema, column: Any) -> list[int]:
    is_several = pd.api.types.is_list_like(column) and not (
        isinstance(column, tuple) and column in schema.names
    )
    named = list(column) if is_several else [column]
    features = [column_position(schema, name, "column") for name in named]
    if len(features) not in (1, 2) or len(set(features)) < len(features):
        raise ValueError(f"column must be one column or two different ones, not {column!r}.")
    return features


def _outputs(model: Model, target: Any) -> list[int]:
    if target is not None:
        return [target_position(model, target)]
    return [model.shown_class] if model.output_widths == (2,) else list(range(model.width))


def pose_question(
    estimator: Any,
    X: Any,
    column: Any,
    target: Any,
    grid_resolution: int,
    percentiles: tuple[float, float],
    custom_values: Mapping[Any, Any] | None,
    sample_weight: Any,
) -> Question:
    """Check and encode the arguments of `partial_dependence`."""
    model = model_of(estimator)
    schema, features = model.schema, _features(model.schema, column)
    require_count(grid_resolution, "grid_resolution", 2)
    if not isinstance(custom_values, Mapping | None):
        raise TypeError("custom_values must be a dict from a column to its values.")
    custom = {
        column_position(schema, name, "custom_values"): values
        for name, values in (custom_values or {}).items()
    }
    source = bind(schema, X, type(estimator).__name__)
    if not source.n_rows:
        raise ValueError("X has no rows to average over.")
    cells = column_cells(source, features)
    grids = [
        custom_grid(schema.columns[feature], custom[feature])
        if feature in custom
        else default_grid(schema.columns[feature], own, grid_resolution, percentiles)
        for feature, own in zip(features, cells, strict=True)
    ]
    weights = encode_weights(sample_weight, source.n_rows)
    return Question(model, source, weights, features, cells, grids, _outputs(model, target))


def _output_labels(model: Model) -> dict[str, pd.Series]:
    labels = {}
    if model.n_outputs > 1:
        labels["output"] = pd.Series(np.repeat(np.arange(model.n_outputs), model.output_widths))
    if model.classes is not None:
        labels["class"] = pd.concat(map(pd.Series, model.classes), ignore_index=True)
    return labels


def _as_table(question: Question, predictions: Floats, rows: pd.Index | None) -> pd.DataFrame:
    columns = [question.model.schema.columns[feature] for feature in question.features]
    places = np.indices(predictions.shape, sparse=True)

    def along(axis: int, labels: Any) -> Any:
        return labels.array.take(np.broadcast_to(places[axis], predictions.shape).ravel())

    def free(name: str) -> str:
        while any(column.name == name for column in columns):
            name += "_"
        return name

    table = {}
    if len(question.outputs) > 1:
        table = {free(name): along(0, own) for name, own in _output_labels(question.model).items()}
    if rows is not None:
        table[free("row")] = along(1, rows)
    for axis, (column, grid) in enumerate(zip(columns, question.grids, strict=True), start=2):
        table[column.name] = along(axis, decoded(column, grid))
    return pd.DataFrame(table | {free("prediction"): predictions.ravel()}, copy=False)


def partial_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    kind: Literal["average", "individual"] = "average",
    target: Any = None,
    grid_resolution: int = 100,
    percentiles: tuple[float, float] = (0.05, 0.95),
    custom_values: Mapping[Any, Any] | None = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> pd.DataFrame:
    """The prediction for the rows of `X` when a column is set to each value of a grid.

    The result is what overwriting the column and predicting gives (scikit-learn's "brute" method).
    The column may be of any kind. If it has missing values in `X`, "missing" is the last point.

    Parameters
    ----------
    model : estimator
        A fitted treeforge tree or forest.
    X : frame, array or sparse matrix
        The rows to average over, as for `predict`.
    column : name, position, or a pair of them
        The column to set. A pair gives every combination of their grids.
    kind : {"average", "individual"}, default="average"
        The mean over the rows, or each row's own curve (ICE).
    target : class label or int, optional
        The one class, or output of a regressor, to report. By default, the positive of two classes;
        otherwise all classes and outputs.
    grid_resolution : int, default=100
        The most points for a number or date. A column with fewer distinct values uses those, and
        a categorical one all its categories in `X`. Whole numbers and whole days stay whole.
    percentiles : (float, float), default=(0.05, 0.95)
        Where an evenly spaced grid begins and ends.
    custom_values : dict, optional
        A column's grid as a list of its own values, in which None stands for missing.
    sample_weight : array-like, optional
        The rows' weights in the mean.
    n_jobs : int, optional
        The number of threads, by default the estimator's own. The result does not depend on it.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.

    Returns
    -------
    pandas.DataFrame
        A row for each point, with the column or pair under its own name, and "prediction": the
        predicted value or probability. Several results for a point are told apart by "output",
        "class" and, for individual curves, "row" (the index label, or position, in `X`). One of
        these names gains an underscore if the column has it already.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import DecisionTreeRegressor
    >>> from treeforge.explain import partial_dependence
    >>> X = pd.DataFrame({"rooms": [1, 2, 1, 2], "view": ["sea", "sea", "yard", "yard"]})
    >>> model = DecisionTreeRegressor().fit(X, [30, 40, 10, 20])
    >>> partial_dependence(model, X, "view")
       view  prediction
    0   sea        35.0
    1  yard        15.0
    """
    if kind not in ("average", "individual"):
        raise ValueError(f"kind must be 'average' or 'individual', not {kind!r}.")
    question = pose_question(
        model, X, column, target, grid_resolution, percentiles, custom_values, sample_weight
    )
    predictions = question.predictions(kind == "individual", threads_for(model, n_jobs), verbose)
    rows = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(question.source.n_rows)
    return _as_table(question, predictions, rows.to_flat_index() if kind == "individual" else None)
