"""What a model predicts over two of its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind
from treeforge.explain.arguments import column_position, encoded_source
from treeforge.export.colours import GREY, WHITE, class_colour, tint
from treeforge.export.wording import name_of
from treeforge.kernels.trees import KIND, THRESHOLD
from treeforge.model.fitted import Model, model_of
from treeforge.model.truth import encode_truth
from treeforge.plot.canvas import FARTHEST, LITERAL, chart_axes, pyplot, side_legend
from treeforge.plot.shapes import one_line, wrapped
from treeforge.predict.predictor import predictor_of

_MAX_CELLS = 300  # along one axis
_MAX_POINTS, _MAX_TICKS, _MAX_LEGEND = 5000, 30, 30
_BATCH_CELLS = 1 << 22


class _Axis:
    """One column cut into cells, within each of which the model predicts alike."""

    def __init__(self, model: Model, feature: int, cells: NDArray[np.float64]) -> None:
        self.feature, self.column = feature, model.schema.columns[feature]
        self.categories = (False, True) if self.column.kind == "boolean" else self.column.categories
        if self.categories:
            if len(self.categories) > _MAX_CELLS:
                raise ValueError(
                    f"Column {self.column.name!r} has {len(self.categories):,} categories; an axis "
                    f"holds {_MAX_CELLS}."
                )
            self.edges = np.arange(len(self.categories) + 1) - 0.5
            self.probes = self.edges[1:] - 0.5
            return
        finite = cells[np.abs(cells) < FARTHEST]
        if not len(finite):
            raise ValueError(f"Column {self.column.name!r} has no finite value in X to plot.")
        margin = (finite.max() - finite.min()) * 0.04 or max(0.5, abs(finite[0]) * 1e-6)
        low, high = finite.min() - margin, finite.max() + margin
        arrays = model.forest.arrays
        is_cut = (arrays["feature"] == feature) & (arrays["flags"] & KIND == THRESHOLD)
        cuts = np.unique(arrays["threshold"][is_cut])
        self.edges = np.array([low, *cuts[(low < cuts) & (cuts < high)], high])
        if len(self.edges) > _MAX_CELLS:
            self.edges = np.linspace(low, high, _MAX_CELLS + 1)
        self.probes = self.edges[:-1] / 2 + self.edges[1:] / 2

    @property
    def title(self) -> str:
        return name_of(self.column) + " (seconds)" * (self.column.kind == "duration")

    def shown(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Encoded values as Matplotlib should label them."""
        if self.column.kind == "datetime":
            return cells.astype(np.int64).astype("M8[us]")
        return cells / 1e6 if self.column.kind == "duration" else cells

    def label(self, axis: Any, **style: Any) -> None:
        if self.categories:
            places = range(0, len(self.categories), -(-len(self.categories) // _MAX_TICKS))
            names = [one_line(self.categories[i], 24) for i in places]
            axis.set_ticks(places, names, **LITERAL, **(style if len("".join(names)) > 45 else {}))
        elif self.column.kind == "datetime":
            from matplotlib.dates import ConciseDateFormatter

            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))


def _positions(schema: Schema, features: Sequence[Any] | None) -> list[int]:
    n_columns = len(schema.columns)
    if features is None and n_columns == 2:
        return [0, 1]
    if features is None or isinstance(features, str) or len(features) != 2:
        raise ValueError(f"features must name two of the {n_columns} columns, not {features!r}.")
    positions = [column_position(schema, feature, "features") for feature in features]
    if positions[0] == positions[1]:
        raise ValueError(f"features must name two different columns, not {features!r}.")
    return positions


def _typical(column: Column, cells: NDArray[np.float64]) -> float:
    cells = cells[~np.isnan(cells)]
    if not len(cells):
        return np.nan
    if column.kind == "category":
        values, counts = np.unique(cells, return_counts=True)
        return float(values[counts.argmax()])
    return float(np.quantile(cells, 0.5, method="lower"))


def _grid_predictions(model: Model, encoded: NDArray[np.float64], across: _Axis, up: _Axis) -> Any:
    """The value, or the position of the class, in each cell."""
    typical = np.array(list(map(_typical, model.schema.columns, encoded.T)))
    xs, ys = (grid.ravel() for grid in np.meshgrid(across.probes, up.probes))
    predicted, step = [], max(1, _BATCH_CELLS // len(typical))
    for start in range(0, len(xs), step):
        rows = np.tile(typical, (len(xs[start : start + step]), 1))
        rows[:, across.feature], rows[:, up.feature] = xs[start:][:step], ys[start:][:step]
        answers = predictor_of(model).answers(encoded_source(rows))
        predicted.append(model.winners(answers) if model.classes else answers)
    return np.concatenate(predicted).reshape(len(up.probes), -1)


def plot_regions(
    model: Any, X: Any, y: Any = None, *, features: Sequence[Any] | None = None, ax: Any = None
) -> Any:
    """Colour the plane of two columns by the prediction, and draw the rows on it.

    Parameters
    ----------
    model : estimator
        A fitted model of one output.
    X : table
        Rows, which set the axes. Other columns are held at their median or commonest value.
    y : array-like, optional
        The targets of `X`, which colour the rows.
    features : pair of names or positions, optional
        The columns across and up. A model of two columns needs none.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> X, y = [[1, 5], [2, 3], [6, 4]], ["no", "no", "yes"]
    >>> plot_regions(DecisionTreeClassifier().fit(X, y), X, y).get_xlabel()
    'x0'
    """
    model, plt = model_of(model), pyplot()
    if model.n_outputs > 1:
        raise ValueError(f"plot_regions shows one output; this model has {model.n_outputs}.")
    positions, encoded = _positions(model.schema, features), bind(model.schema, X).dense()
    across, up = (_Axis(model, feature, encoded[:, feature]) for feature in positions)
    predicted = _grid_predictions(model, encoded, across, up)
    rows, points = _points(encoded, across, up)
    truth = None if y is None else encode_truth(model, y, len(encoded))[rows, 0]

    ax = chart_axes(ax, across.title, up.title, (6.8, 4.6))
    edges = across.shown(across.edges), up.shown(up.edges)
    dots = {"s": 16 if len(rows) < 1000 else 7, "edgecolors": WHITE, "linewidths": 0.4}
    if model.classes is None:
        values = predicted.ravel() if truth is None else np.append(predicted, truth)
        scale = {"cmap": "viridis", "norm": plt.Normalize(values.min(), values.max())}
        mesh = ax.pcolormesh(*edges, predicted, rasterized=True, **scale)
        ax.scatter(*points, **dots, **({"c": GREY} if truth is None else {"c": truth, **scale}))
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
    else:
        from matplotlib.colors import to_rgba_array

        colours = [*map(class_colour, range(len(model.classes[0]))), GREY]  # -1: no known class
        fills = to_rgba_array([tint(colour, 0.25) for colour in colours])
        ax.pcolormesh(*edges, fills[predicted], rasterized=True)
        ax.scatter(*points, c=GREY if truth is None else to_rgba_array(colours)[truth], **dots)
        _legend(ax, model.classes[0], predicted if truth is None else np.append(predicted, truth))
    across.label(ax.xaxis, rotation=40, ha="right", rotation_mode="anchor")
    up.label(ax.yaxis)
    if len(model.schema.columns) > 2:
        ax.set_title("other columns at their median or commonest value", size=9, loc="left")
    return ax


def _points(encoded: NDArray[np.float64], *axes: _Axis) -> tuple[NDArray[np.intp], list[Any]]:
    """A sample of the rows that have a place on both axes, and where to draw them."""
    rng, has_place = np.random.default_rng(0), np.ones(len(encoded), bool)
    for axis in axes:
        cells = encoded[:, axis.feature]
        has_place &= (axis.edges[0] <= cells) & (cells <= axis.edges[-1])
    rows = rng.permutation(np.flatnonzero(has_place))[:_MAX_POINTS]
    jitters = [rng.uniform(-0.35, 0.35, len(rows)) if axis.categories else 0 for axis in axes]
    pairs = zip(axes, jitters, strict=True)
    return rows, [axis.shown(encoded[rows, axis.feature] + jitter) for axis, jitter in pairs]


def _legend(ax: Any, classes: NDArray[Any], present: NDArray[Any]) -> None:
    from matplotlib.patches import Patch

    counts = np.bincount(present[present >= 0])
    shown = sorted(k for k in np.argsort(-counts)[:_MAX_LEGEND].tolist() if counts[k])
    patches = [Patch(color=class_colour(k)) for k in shown]
    names = ["\n".join(wrapped(classes[k])) for k in shown]
    side_legend(ax, patches, names, ncols=1 + (len(shown) > 15))
