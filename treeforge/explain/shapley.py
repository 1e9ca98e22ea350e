"""Exact SHAP values: how far each column moves a row's prediction from the average prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.data.source import Source, bind
from treeforge.explain.arguments import encoded_source, threads_for
from treeforge.explain.grids import Floats
from treeforge.kernels.analysis.shapley import (
    EDGE_SIZE,
    LANES,
    POINT_LANES,
    Game,
    Trail,
    add_shap_values,
    weigh_nodes,
)
from treeforge.lazy import require
from treeforge.model.finish import Finish
from treeforge.model.fitted import Model, model_of
from treeforge.predict.predictor import predictor_of
from treeforge.predict.shapes import largest_tree
from treeforge.predict.values import tabulate_values
from treeforge.progress import Verbose, run_on_rows

_TASK_VISITS = 1 << 24  # (node, row) pairs: short enough for Ctrl-C and the progress bar
_VISITS_PER_THREAD = 1 << 18  # fewer do not repay starting a thread
_TASK_CELLS = 1 << 20
_FINISH_POINTS, _NUDGE = 8, 1e-3


@lru_cache(maxsize=16)  # it costs more than explaining a few rows
def gauss_legendre(n_points: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """As `leggauss`. Its last bits come from LAPACK, so they are rounded off and found again."""
    x = np.round(leggauss(n_points)[0] * 2.0**32) / 2.0**32
    for _ in range(3):  # Newton's method, on the Legendre polynomial of degree `n_points`
        before, value = np.ones_like(x), x
        for n in range(2, n_points + 1):
            before, value = value, ((2 * n - 1) * x * value - (n - 1) * before) / n
        slope = n_points * (before - x * value) / (1 - x * x)
        x = x - value / slope
    return x, 2 / ((1 - x * x) * slope * slope)


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """The result of `shap_values`. A row's base value plus its values is its prediction.

    Attributes
    ----------
    values : ndarray
        (rows, columns) for one regression target; else (rows, columns, classes or targets).
    base_values : ndarray
        The mean prediction over the training rows, repeated for each row. With a finish, such as
        calibration, it is the finish of the trees' mean over those rows.
    data : ndarray of shape (rows, columns)
        The rows as the model reads them: a category is its code, and a date its microseconds.
    schema : Schema
        The model's columns.
    output_names : list of str or None
        What the last axis of `values` stands for, if it has three.
    """

    values: NDArray[np.float64]
    base_values: NDArray[np.float64]
    data: NDArray[np.float64]
    schema: Schema
    output_names: list[str] | None

    def __repr__(self) -> str:
        return f"ShapValues(shape={self.values.shape})"

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns."""
        return [str(name) for name in self.schema.names]

    def to_explanation(self) -> Any:
        """The same values for the plots of the `shap` package, which must be installed.

        Returns
        -------
        shap.Explanation
            Its `display_data` holds categories and dates as themselves. In its `data`, a date is
            a number of years, such as 2024.5, and a duration a number of days.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> from treeforge.explain import shap_values
        >>> model = DecisionTreeRegressor().fit([[0.0], [1.0]], [10.0, 20.0])
        >>> shap_values(model, [[1.0]]).to_explanation()[0].values
        array([5.])
        """
        require("shap")
        from treeforge.explain.shap_package import as_explanation

        return as_explanation(self)


class Explainer:
    """A model prepared for the kernel."""

    def __init__(self, model: Model) -> None:
        self.forest = forest = model.forest
        self._finish, self._predictor = model.finish, predictor_of(model)
        outputs, value_of_node = tabulate_values(forest, model.hard_voting)
        self.game = game = Game(
            trees=forest.native,
            outputs=outputs,
            value_of_node=value_of_node,
            fraction=np.empty(forest.node_count),
            fractional=forest.fractional,
            n_features=forest.n_features,
        )
        self.largest_tree = size = largest_tree(forest)
        self.expected = np.zeros(forest.width)
        self.depth = weigh_nodes(game, np.empty(size), np.empty(size, np.int32), self.expected)
        self.expected /= len(forest)
        self.base_value = model.finished(self.expected)

        # n points are exact for a path with up to 2n different columns.
        game.n_points = max(1, -(-min(self.depth, forest.n_features) // 2))
        points, weights = gauss_legendre(game.n_points)
        padding = (0, -game.n_points % POINT_LANES)
        game.points = np.pad((points + 1) / 2, padding, "edge")
        game.point_weights = np.pad(weights / 2, padding)
        game.off_path_gain = game.point_weights / (game.points - 1)

    def _new_trail(self) -> Trail:
        depths, padded = self.depth + 1, len(self.game.points)
        trail = Trail(
            edges=np.empty(EDGE_SIZE * (self.largest_tree + 1), np.int64),
            feature=np.empty(depths, np.int64),
            previous=np.empty(depths, np.int64),
            rows=np.full(depths, -1, np.int64),
            share=np.ones(depths),
            inverse=np.ones((depths, padded)),
            gain=np.empty((depths, padded)),
            product=_aligned_zeros(depths, self.game.n_points, LANES),
            columns=np.empty(depths, np.int64),
            latest=np.zeros(self.forest.n_features, np.int64),
            ratios=np.empty(2 * padded),
        )
        trail.product[0] = 1.0
        return trail

    def _explain(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values of encoded rows, of shape (rows, columns, `Model.width`)."""
        forest, n_blocks = self.forest, -(-len(rows) // LANES)
        padded = np.resize(rows, (n_blocks, LANES, forest.n_features))
        cells = np.ascontiguousarray(padded.transpose(0, 2, 1))
        sums = _aligned_zeros(n_blocks, forest.n_features, forest.width, LANES)
        add_shap_values(self.game, self._new_trail(), cells, sums)
        values = np.moveaxis(sums, -1, 1).reshape(-1, forest.n_features, forest.width)[: len(rows)]
        if forest.fractional:  # knowing that a value is missing changes nothing
            values[np.isnan(rows)] = 0.0
        values = values / len(forest)
        if self._finish is None:
            return values
        changes = self._predictor.answers(encoded_source(rows), 1) - self.base_value
        return _through_finish(self._finish, self.expected, values, changes)

    def explain_blocks(
        self,
        source: Source,
        receive: Callable[[slice, NDArray[np.float64]], None],
        n_threads: int,
        verbose: Verbose,
    ) -> None:
        """Hand each block's rows and values to `receive`, on the thread that computed them."""
        forest, n_rows = self.forest, source.n_rows
        n_threads = max(1, min(n_threads, n_rows * forest.node_count // _VISITS_PER_THREAD))
        most = _TASK_CELLS // (forest.n_features * forest.width)
        size = min(_TASK_VISITS // forest.node_count, most, n_rows // n_threads)
        size = max(1, -(-size // LANES)) * LANES

        def explain(start: int, stop: int) -> None:
            receive(slice(start, stop), self._explain(source.dense(start, stop)))

        run_on_rows(explain, n_rows, size, n_threads, verbose)


def _through_finish(finish: Finish, start: Floats, values: Floats, changes: Floats) -> Floats:
    """Share out the `changes` of the rows' answers, given the SHAP `values` of their means.

    A column gets its value times the finish's average slope, on the straight way from the expected
    mean `start` to the row's: the Aumann–Shapley value. What quadrature misses is shared in
    proportion, so that the values add up.
    """
    way, nudges = values.sum(axis=1, keepdims=True), _NUDGE * values
    shares = np.zeros((*values.shape[:2], finish.width))
    with np.errstate(all="ignore"):  # a nudge may leave the finish's domain
        for point, weight in zip(*gauss_legendre(_FINISH_POINTS), strict=True):
            mean = start + (point + 1) / 2 * way
            slopes = (finish(mean + nudges) - finish(mean - nudges)) / (2 * _NUDGE)
            shares += np.where(np.isfinite(slopes), slopes * (weight / 2), 0.0)
        is_flat = ~shares.any(axis=1, keepdims=True)
        sizes = np.where(is_flat, np.abs(values).sum(axis=2, keepdims=True), np.abs(shares))
        parts = np.where(sizes > 0, sizes / sizes.sum(axis=1, keepdims=True), 0.0)
        return shares + parts * (changes - shares.sum(axis=1))[:, None]


def _aligned_zeros(*shape: int) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)


def _output_names(model: Model) -> list[str] | None:
    if model.classes is None:
        return [f"output {k}" for k in range(model.n_outputs)] if model.n_outputs > 1 else None
    if model.n_outputs == 1:
        return [str(label) for label in model.classes[0]]
    return [f"output {k}: {label}" for k, labels in enumerate(model.classes) for label in labels]


def shap_values(
    model: Any, X: Any, *, n_jobs: int | None = None, verbose: Verbose = "auto"
) -> ShapValues:
    """Path-dependent SHAP values of a regressor's predictions or a classifier's probabilities.

    There is one value for each row and original column. A column that is left out sends a row down
    every branch of its splits, in proportion to the training weight.

    Parameters
    ----------
    model : estimator
        A fitted treeforge tree or forest.
    X : frame, array or sparse matrix
        The rows to explain, as for `predict`.
    n_jobs : int, optional
        The number of threads, by default the estimator's own. The result does not depend on it.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.

    Returns
    -------
    ShapValues
        With `values` and `base_values` in the shapes of the `shap` package.

    Examples
    --------
    >>> from treeforge import DecisionTreeRegressor
    >>> from treeforge.explain import shap_values
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = DecisionTreeRegressor().fit(X, [0, 2, 10, 12])
    >>> result = shap_values(model, [[1, 0]])
    >>> result.base_values, result.values
    (array([6.]), array([[ 5., -1.]]))
    """
    fitted = model_of(model)
    rows = bind(fitted.schema, X, type(model).__name__).dense().copy()
    explainer = Explainer(fitted)
    values = np.empty((*rows.shape, fitted.width))

    def keep(block: slice, found: NDArray[np.float64]) -> None:
        values[block] = found

    explainer.explain_blocks(encoded_source(rows), keep, threads_for(model, n_jobs), verbose)
    names, base_values = _output_names(fitted), np.tile(explainer.base_value, (len(rows), 1))
    if names is None:
        values, base_values = values[..., 0], base_values[:, 0]
    return ShapValues(values, base_values, rows, fitted.schema, names)
