"""Exact SHAP values: how far each column moves a row's answer from the average answer."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.data.source import bind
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
from treeforge.model.fitted import Model, model_of
from treeforge.predict.answers import tabulate_answers
from treeforge.progress import Progress, Verbose
from treeforge.threads import ordered_map, thread_count

_TASK_VISITS = 1 << 24  # (node, row) pairs: short enough for Ctrl-C and the progress bar
_VISITS_PER_THREAD = 1 << 18  # fewer do not repay starting a thread
_TASK_CELLS = 1 << 20

_gauss_legendre = lru_cache(maxsize=16)(leggauss)  # it costs more than explaining a few rows


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """For each row, `base_values` plus the sum of `values` over the columns is its answer."""

    values: NDArray[np.float64]
    """(rows, columns) for one regression target; else (rows, columns, classes or targets)."""
    base_values: NDArray[np.float64]
    """The mean answer over the training rows, repeated for each row."""
    data: NDArray[np.float64]
    """The rows as the model reads them: a category is its code."""
    schema: Schema
    output_names: list[str] | None
    """What the last axis of `values` stands for, if it has three."""

    def __repr__(self) -> str:
        return f"ShapValues(shape={self.values.shape})"

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns."""
        return [str(name) for name in self.schema.names]

    def to_explanation(self) -> Any:
        """A `shap.Explanation`, which the plots of the `shap` package take."""
        shap = require("shap")
        shown = self.data.astype(object)
        for position, column in enumerate(self.schema.columns):
            if column.kind != "number":
                numbers, inverse = np.unique(self.data[:, position], return_inverse=True)
                texts = [_describe(column.decode_value(number), number) for number in numbers]
                shown[:, position] = np.array(texts, object)[inverse]
        return shap.Explanation(
            self.values,
            self.base_values,
            self.data,
            display_data=shown,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


def _describe(value: Any, number: float) -> str:
    if value is None:
        return "missing" if np.isnan(number) else "unseen"
    return str(value)


class _Explainer:
    """A model prepared for the kernel."""

    def __init__(self, model: Model) -> None:
        self.forest = forest = model.forest
        outputs, answer_of_node = tabulate_answers(forest, model.hard_voting)
        self.game = game = Game(
            trees=forest.native,
            outputs=outputs,
            answer_of_node=answer_of_node,
            fraction=np.empty(forest.node_count),
            fractional=forest.fractional,
            n_features=forest.n_features,
        )
        self.largest_tree = size = int(np.diff(forest.arrays["node_start"]).max())
        self.expected = np.zeros(forest.width)
        self.depth = weigh_nodes(game, np.empty(size), np.empty(size, np.int32), self.expected)
        self.expected /= len(forest)

        # n points are exact for a path with up to 2n different columns.
        game.n_points = max(1, -(-min(self.depth, forest.n_features) // 2))
        points, weights = _gauss_legendre(game.n_points)
        padding = (0, -game.n_points % POINT_LANES)
        game.points = np.pad((points + 1) / 2, padding, "edge")
        game.point_weights = np.pad(weights / 2, padding)
        game.off_path_gain = game.point_weights / (game.points - 1)

    def _new_trail(self) -> Trail:
        levels, padded = self.depth + 1, len(self.game.points)
        trail = Trail(
            edges=np.empty(EDGE_SIZE * (self.largest_tree + 1), np.int64),
            feature=np.empty(levels, np.int64),
            previous=np.empty(levels, np.int64),
            rows=np.full(levels, -1, np.int64),
            share=np.ones(levels),
            inverse=np.ones((levels, padded)),
            gain=np.empty((levels, padded)),
            product=_aligned_zeros(levels, self.game.n_points, LANES),
            columns=np.empty(levels, np.int64),
            latest=np.zeros(self.forest.n_features, np.int64),
            ratios=np.empty(2 * padded),
        )
        trail.product[0] = 1.0
        return trail

    def explain(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values of encoded rows, of shape (rows, columns, `forest.width`)."""
        forest, n_blocks = self.forest, -(-len(rows) // LANES)
        padded = np.resize(rows, (n_blocks, LANES, forest.n_features))
        cells = np.ascontiguousarray(padded.transpose(0, 2, 1))
        sums = _aligned_zeros(n_blocks, forest.n_features, forest.width, LANES)
        add_shap_values(self.game, self._new_trail(), cells, sums)
        values = np.moveaxis(sums, -1, 1).reshape(-1, forest.n_features, forest.width)[: len(rows)]
        if forest.fractional:  # knowing that a value is missing changes nothing
            values[np.isnan(rows)] = 0.0
        return values / len(forest)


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
    every branch of its splits, in proportion to the training weight. `n_jobs` defaults to the
    estimator's own.
    """
    n_jobs = getattr(model, "n_jobs", None) if n_jobs is None else n_jobs
    fitted = model_of(model)
    rows = bind(fitted.schema, X, type(model).__name__).dense().copy()
    forest, explainer = fitted.forest, _Explainer(fitted)
    values = np.empty((*rows.shape, forest.width))

    worthwhile = len(rows) * forest.node_count // _VISITS_PER_THREAD
    n_threads = max(1, min(thread_count(n_jobs), worthwhile))
    row_cells = forest.n_features * forest.width
    size = min(_TASK_VISITS // forest.node_count, _TASK_CELLS // row_cells, len(rows) // n_threads)
    size = max(1, -(-size // LANES)) * LANES

    def run(start: int) -> int:
        block = rows[start : start + size]
        values[start : start + size] = explainer.explain(block)
        return len(block)

    with Progress(len(rows), "rows", verbose) as progress:
        for done in ordered_map(run, range(0, len(rows), size), n_threads):
            progress.advance(done)
    names, base_values = _output_names(fitted), np.tile(explainer.expected, (len(rows), 1))
    if names is None:
        values, base_values = values[..., 0], base_values[:, 0]
    return ShapValues(values, base_values, rows, fitted.schema, names)
