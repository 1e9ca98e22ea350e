"""Partial dependence as curves or as a map."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from treeforge.explain.arguments import encoded_source, require_count, threads_for
from treeforge.explain.dependence import Question, pose_question
from treeforge.export.colours import ACCENT, class_colour
from treeforge.plot.canvas import chart_axes
from treeforge.plot.grid_axes import MAX_CURVES, GridAxis, draw_curves, draw_legend, draw_map
from treeforge.plot.shapes import MUTED, one_line


def _prediction_label(question: Question) -> str:
    model, (output, *others) = question.model, question.outputs
    if model.classes is None:
        return "prediction" if others or model.n_outputs == 1 else f"prediction of output {output}"
    what = "share of votes for" if model.hard_voting else "probability of"
    return f"{what} {'each class' if others else one_line(model.classes[0][output], 40)}"


def _some_rows(question: Question, count: int) -> Question:
    source = question.source
    chosen = np.random.default_rng(0).choice(source.n_rows, min(count, source.n_rows), False)
    rows = np.concatenate([source.dense(row, row + 1) for row in np.sort(chosen).tolist()])
    return replace(question, source=encoded_source(rows), weights=None)


def _check_choices(question: Question, kind: str) -> None:
    model, n_outputs, is_pair = question.model, len(question.outputs), len(question.features) > 1
    if kind not in ("average", "individual", "both"):
        raise ValueError(f"kind must be 'average', 'individual' or 'both', not {kind!r}.")
    if is_pair and kind != "average":
        raise ValueError("A pair of columns can only be drawn with kind='average'.")
    if model.classes is not None and model.n_outputs > 1:
        raise ValueError("A classifier with several outputs has no plot; use partial_dependence.")
    if n_outputs > (1 if is_pair or kind != "average" else MAX_CURVES):
        what = "outputs" if model.classes is None else "classes"
        raise ValueError(f"This plot cannot show {n_outputs} {what}. Choose one with target=.")


def plot_partial_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    kind: Literal["average", "individual", "both"] = "average",
    subsample: int = 50,
    target: Any = None,
    grid_resolution: int = 100,
    percentiles: tuple[float, float] = (0.05, 0.95),
    custom_values: Mapping[Any, Any] | None = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    ax: Any = None,
) -> Any:
    """Draw what the model predicts when a column, or a pair, is set to each value of a grid.

    A pair is drawn as a map, or as a curve for each category if one of the two has few. Marks on
    the axis show the deciles of `X`. "Missing" stands apart, and at most 30 categories are shown.

    Parameters
    ----------
    model, X, column
        As for `treeforge.explain.partial_dependence`.
    kind : {"average", "individual", "both"}, default="average"
        The mean over all rows, single rows' curves (ICE), or both. A pair has only the mean.
    subsample : int, default=50
        The number of single rows, drawn at random but the same each time.
    target, grid_resolution, percentiles, custom_values, sample_weight, n_jobs
        As for `treeforge.explain.partial_dependence`. Without `target`, up to seven classes or
        outputs each get a mean curve.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The strips for missing values are among its `child_axes`.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import DecisionTreeRegressor
    >>> from treeforge.plot import plot_partial_dependence
    >>> X = pd.DataFrame({"rooms": [1, 2, 3, None]})
    >>> model = DecisionTreeRegressor().fit(X, [10, 20, 30, 15])
    >>> plot_partial_dependence(model, X, "rooms").get_ylabel()
    'mean prediction'
    """
    require_count(subsample, "subsample")
    question = pose_question(
        model, X, column, target, grid_resolution, percentiles, custom_values, sample_weight
    )
    _check_choices(question, kind)
    columns = [question.model.schema.columns[feature] for feature in question.features]
    axes = list(map(GridAxis, columns, question.grids, question.cells))
    question = replace(question, grids=[a.grid for a in axes])
    n_threads = threads_for(model, n_jobs)
    label = "mean " * (kind == "average") + _prediction_label(question)
    curves = faint = np.empty((0, len(axes[0].grid)))
    if kind != "individual":
        curves = question.predictions(False, n_threads, "auto")[:, 0]
    if kind != "average":
        faint = _some_rows(question, subsample).predictions(True, n_threads, False)[0]

    names, title = [], ""
    if len(axes) == 2:
        is_few = [axis.is_discrete and len(axis.grid) <= MAX_CURVES for axis in axes]
        if is_few == [True, False]:
            axes, curves = axes[::-1], curves.transpose(0, 2, 1)
            faint = np.empty((0, len(axes[0].grid)))
        if not any(is_few):
            ax = chart_axes(ax, axes[0].title, axes[1].title, (6.8, 4.8))
            draw_map(ax, axes[0], axes[1], curves[0], label)
            return ax
        curves, names, title = curves[0].T, axes[1].names(), axes[1].title
    elif len(curves) > 1:
        classes = question.model.classes
        names = [one_line(classes[0][k]) if classes else f"output {k}" for k in question.outputs]
    ax = chart_axes(ax, axes[0].title, label)
    colours = list(map(class_colour, range(len(curves)))) if names else [ACCENT] * len(curves)
    handles = draw_curves(ax, axes[0], faint, curves, colours)
    if names:
        draw_legend(ax, handles, names, title, axes[0])
    elif len(faint):
        note = f"grey: {len(faint):,} single rows" + "; blue: the mean of all" * len(curves)
        ax.set_title(note, size=9, loc="left", color=MUTED)
    return ax
