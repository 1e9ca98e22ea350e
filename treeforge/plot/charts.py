"""Charts of what a fit found: importances, the pruning path and the out-of-bag curve."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treeforge import explain
from treeforge.data.containers import is_instance
from treeforge.export.colours import ACCENT, GREY, SECOND, tint
from treeforge.export.view import is_index
from treeforge.export.wording import counted
from treeforge.model.fitted import model_of
from treeforge.plot.canvas import LITERAL, chart_axes
from treeforge.plot.shapes import INK, MUTED, wrapped


class _Bars(NamedTuple):
    names: Any
    values: Any
    measure: str
    margins: Any = None
    note: str = ""
    is_clear: Any = True


def _shuffled_bars(result: Mapping[str, Any]) -> _Bars:
    if "table" not in result:  # scikit-learn's
        means, note = result["importances_mean"], "lines: ± one standard deviation"
        names = result.get("feature_names", [f"x{i}" for i in range(len(means))])
        return _Bars(names, means, "loss of score when shuffled", result["importances_std"], note)
    table = result["table"]
    return _Bars(
        table.index,
        table["importance"],
        f"out-of-bag {result['measure']} when shuffled",
        table["high"] - table["importance"],
        f"lines: {100 * result['confidence_level']:g}% intervals",
        table["above_noise"],
    )


def _bars(source: Any) -> _Bars:
    if is_instance(source, "pandas", "Series"):
        return _Bars(source.index, source.to_numpy(float), str(source.name or "importance"))
    if isinstance(source, Mapping) and "importances_mean" in source:
        return _shuffled_bars(source)
    names = model_of(source).schema.names
    if not hasattr(source, "feature_importances_"):
        raise TypeError(f"A {type(source).__name__} has no feature_importances_ to plot.")
    note = "on the training rows, which favours columns with many values"
    return _Bars(names, source.feature_importances_, "share of the impurity removed", None, note)


def plot_importances(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    top: int | None = 20,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw a bar for each of the most important columns. The axis names the measure.

    Parameters
    ----------
    source : estimator, result of a permutation importance, or pandas.Series
        An estimator without `X` and `y` shows its `feature_importances_`.
    X, y : as for `fit`, optional
        The rows of a forest's fit. With them, its `oob_permutation_importance` is drawn, with
        intervals. Columns that are no better than noise are grey.
    top : int or None, default=20
        The number of bars; None for all.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    **options
        For `treeforge.explain.oob_permutation_importance`, such as `scoring`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treeforge import RandomForestClassifier
    >>> from treeforge.plot import plot_importances
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> plot_importances(RandomForestClassifier(30).fit(X, y), X, y).get_xlabel()
    'out-of-bag fall in AUC when shuffled'
    """
    if top is not None and not (is_index(top, np.inf) and top > 0):
        raise ValueError(f"top must be None or a whole number >= 1, not {top!r}.")
    if X is not None or y is not None or options:
        if X is None or y is None:
            raise TypeError("Permutation importance needs both the X and the y of the fit.")
        source = explain.oob_permutation_importance(source, X, y, **options)
    bars = _bars(source)
    values = np.asarray(bars.values)
    order = np.argsort(-values, kind="stable")[:top]
    is_clear = np.broadcast_to(bars.is_clear, len(values))[order]
    notes = [
        f"top {len(order)} of {len(values):,}" * (len(order) < len(values)),
        bars.note,
        "grey: no better than noise" * (not is_clear.all()),
    ]
    ax = chart_axes(ax, bars.measure, "", (6.4, 1.1 + 0.26 * len(order)))
    ax.set_title("; ".join(filter(None, notes)), size=9, loc="right", color=MUTED)
    places, colours = np.arange(len(order)), np.where(is_clear, tint(ACCENT, 0.85), tint(GREY, 0.7))
    margins = None if bars.margins is None else np.asarray(bars.margins)[order]
    lines = {"ecolor": INK, "elinewidth": 1}
    ax.barh(places, values[order], 0.7, xerr=margins, color=colours.tolist(), error_kw=lines)
    ax.axvline(0, color=MUTED, lw=0.8)
    labels = ["\n".join(wrapped(str(bars.names[i]), 36, 2)) for i in order]
    ax.set_yticks(places, labels, size=9, linespacing=0.95, **LITERAL)
    for label, is_above_noise in zip(ax.get_yticklabels(), is_clear, strict=True):
        if not is_above_noise:  # its bar may be too short to see
            label.set_color(GREY)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    return ax


def plot_pruning_path(source: Any, *args: Any, ax: Any = None, **kwargs: Any) -> Any:
    """Draw the cost of each nested subtree against its leaves.

    A validated path also shows its error or score, and the chosen subtree.

    Parameters
    ----------
    source : pandas.DataFrame or estimator
        A result of `pruning_path`, or a fitted tree.
    *args
        For the tree's `pruning_path`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    **kwargs
        For the tree's `pruning_path`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treeforge import DecisionTreeClassifier
    >>> from treeforge.plot import plot_pruning_path
    >>> X, y = load_iris(return_X_y=True)
    >>> plot_pruning_path(DecisionTreeClassifier().fit(X, y), X, y).get_xlabel()
    'leaves'
    """
    path = _result(source, "DataFrame", "pruning_path", args, kwargs).sort_values("n_leaves")
    measure = "score" if "score" in path else "error"
    is_validated = measure in path
    path = path.dropna(subset=measure) if is_validated else path  # not every subtree is scored
    leaves, is_by_brier = path["n_leaves"].to_numpy(), "brier_gain" in path
    ax = chart_axes(ax, "leaves", f"cost and {measure}" if is_validated else "training cost")
    marker = "o" if len(path) <= 60 else ""
    colour = MUTED if is_validated else ACCENT
    ax.plot(leaves, path["cost"], color=colour, marker=marker, ms=3, label="training cost")
    if is_validated:
        found, spread = path[measure], path.get(f"{measure}_se")
        ax.plot(leaves, found, color=ACCENT, marker=marker, ms=3, label=f"validation {measure}")
        if spread is not None and spread.notna().any():
            band = (found - spread, found + spread)
            ax.fill_between(leaves, *band, color=ACCENT, alpha=0.18, lw=0, label="± standard error")
        for row in path[path["chosen"]].itertuples() if "chosen" in path else ():
            label = "chosen by Brier score" if is_by_brier else "chosen"
            label += f": {counted(row.n_leaves, 'leaf', 'leaves')}, alpha {row.alpha:.3g}"
            height = getattr(row, measure)
            ax.plot(row.n_leaves, height, "o", ms=9, mfc="none", mew=2, c=SECOND, label=label)
        ax.legend(frameon=False)
    if leaves[-1] > 30:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def plot_oob_curve(source: Any, *args: Any, ax: Any = None, **kwargs: Any) -> Any:
    """Draw the out-of-bag score against the number of trees. The axis names the metric.

    Parameters
    ----------
    source : pandas.Series or estimator
        A result of `oob_curve`, or a fitted forest.
    *args
        For the forest's `oob_curve`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    **kwargs
        For the forest's `oob_curve`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treeforge import RandomForestClassifier
    >>> from treeforge.plot import plot_oob_curve
    >>> forest = RandomForestClassifier(30, oob_score=True).fit(*load_iris(return_X_y=True))
    >>> plot_oob_curve(forest).get_ylabel()
    'out-of-bag accuracy'
    """
    curve = _result(source, "Series", "oob_curve", args, kwargs)
    ax = chart_axes(ax, "trees", f"out-of-bag {curve.name or 'score'}")
    ax.plot(curve.index, curve.to_numpy(), color=ACCENT, marker="o", ms=4, markevery=[-1])
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.grid(axis="y", alpha=0.3)
    return ax


def _result(source: Any, kind: str, method: str, args: Any, kwargs: Any) -> Any:
    """`source` if it is already a result, or else what its method gives."""
    if is_instance(source, "pandas", kind):
        if args or kwargs:
            raise TypeError(f"A result of {method} takes no further arguments; axes go in ax=.")
        return source
    if not hasattr(source, method):
        raise TypeError(
            f"Expected a result of {method}(), or a model that has that method, not "
            f"{type(source).__name__}."
        )
    return getattr(source, method)(*args, **kwargs)
