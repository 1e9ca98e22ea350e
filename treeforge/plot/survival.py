"""A survival forest's curves."""

from typing import Any

import numpy as np

from treeforge.data.containers import is_instance
from treeforge.export.colours import ACCENT, class_colour
from treeforge.plot.canvas import chart_axes, side_legend
from treeforge.plot.shapes import one_line

_MOST_NAMED, _MOST_STEPS = 10, 500


def plot_survival(
    model: Any, X: Any, *, labels: Any = None, cumulative_hazard: bool = False, ax: Any = None
) -> Any:
    """Draw each row's survival curve. Up to ten get a colour and a name each.

    Parameters
    ----------
    model : RandomSurvivalForest
        A fitted forest.
    X : as for `predict`
        The rows.
    labels : sequence, optional
        A name for each row; by default a frame's index, or the rows' numbers.
    cumulative_hazard : bool, default=False
        Whether to draw that in place of the chance of survival.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from treeforge import RandomSurvivalForest
    >>> from treeforge.plot import plot_survival
    >>> forest = RandomSurvivalForest().fit([[0], [1]] * 50, [(60, False), (12, True)] * 50)
    >>> len(plot_survival(forest, [[0], [1]], labels=["early", "late"]).lines)
    2
    """
    if not hasattr(model, "predict_survival_function"):
        raise TypeError(f"Expected a RandomSurvivalForest, not {type(model).__name__}.")
    times = model.unique_times_
    times = np.union1d(0.0, times[np.linspace(0, len(times) - 1, _MOST_STEPS).round().astype(int)])
    if cumulative_hazard:
        title, curves = (
            "cumulative hazard",
            model.predict_cumulative_hazard_function(X, times=times),
        )
    else:
        title, curves = "chance of no event yet", model.predict_survival_function(X, times=times)
    if labels is None:
        labels = X.index if is_instance(X, "pandas", "DataFrame") else range(len(curves))
    if len(labels) != len(curves):
        raise ValueError(f"labels has {len(labels):,} names, but X has {len(curves):,} rows.")
    ax = chart_axes(ax, "time", title)
    lines = ax.step(times, curves.T, where="post", color=ACCENT, alpha=0.2)
    if 0 < len(lines) <= _MOST_NAMED:
        for number, line in enumerate(lines):
            line.set(color=class_colour(number), alpha=1.0)
        side_legend(ax, lines, list(map(one_line, labels)))
    ax.set_xlim(left=0)
    ax.set_ylim(0, None if cumulative_hazard else 1.02)
    ax.grid(axis="y", alpha=0.3)
    return ax
