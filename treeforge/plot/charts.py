"""Charts of what a fit found: importances, the pruning path and the out-of-bag curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treeforge.data.containers import is_instance
from treeforge.export.colours import ACCENT, SECOND
from treeforge.export.view import is_index
from treeforge.export.wording import counted
from treeforge.model.fitted import model_of
from treeforge.plot.canvas import LITERAL, chart_axes
from treeforge.plot.lettering import wrapped
from treeforge.plot.shapes import INK, MUTED


def _importances(source: Any) -> tuple[Any, Any, Any, str]:
    """Names, values, standard deviations if known, and what the values measure."""
    if is_instance(source, "pandas", "Series"):
        return source.index, source.to_numpy(float), None, str(source.name or "importance")
    if isinstance(source, Mapping) and "importances_mean" in source:
        means = source["importances_mean"]
        names = source.get("feature_names", [f"x{i}" for i in range(len(means))])
        return names, means, source["importances_std"], "loss of score when shuffled"
    names = model_of(source).schema.names
    if not hasattr(source, "feature_importances_"):
        raise TypeError(f"A {type(source).__name__} has no feature_importances_ to plot.")
    return names, source.feature_importances_, None, "share of the impurity removed"


def plot_importances(source: Any, *, top: int | None = 20, ax: Any = None) -> Any:
    """Draw a bar for each of the `top` columns, and return the axes.

    `source` is a fitted estimator, a result of `oob_permutation_importance` or a Series.
    """
    if top is not None and not (is_index(top, np.inf) and top > 0):
        raise ValueError(f"top must be None or a whole number >= 1, not {top!r}.")
    names, values, errors, meaning = _importances(source)
    order = np.argsort(-np.asarray(values), kind="stable")[:top]
    if len(order) < len(values):
        meaning += f" (top {len(order)} of {len(values):,} columns)"
    ax = chart_axes(ax, meaning, "", (6.4, 0.9 + 0.3 * len(order)))
    spread = None if errors is None else np.asarray(errors)[order]
    places = np.arange(len(order))
    ax.barh(places, np.asarray(values)[order], 0.7, xerr=spread, color=ACCENT, ecolor=INK)
    labels = ["\n".join(wrapped(str(names[i]), 36, 2)) for i in order]
    ax.set_yticks(places, labels, size=9, linespacing=0.95, **LITERAL)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def plot_pruning_path(source: Any, *args: Any, ax: Any = None, **kwargs: Any) -> Any:
    """Draw the cost of each nested subtree against its leaves, and return the axes.

    `source` is a result of `pruning_path`, or a fitted tree, whose `pruning_path` is then called
    with the other arguments. A validated path also shows its error and the chosen subtree.
    """
    path = _result(source, "DataFrame", "pruning_path", args, kwargs).sort_values("n_leaves")
    leaves, is_validated = path["n_leaves"].to_numpy(), "error" in path
    ax = chart_axes(ax, "leaves", "cost and error" if is_validated else "training cost")
    marker = "o" if len(path) <= 60 else ""
    colour = MUTED if is_validated else ACCENT
    ax.plot(leaves, path["cost"], color=colour, marker=marker, ms=3, label="training cost")
    if is_validated:
        error = path["error"]
        ax.plot(leaves, error, color=ACCENT, marker=marker, ms=3, label="validation error")
        if "error_se" in path and path["error_se"].notna().any():
            band = (error - path["error_se"], error + path["error_se"])
            ax.fill_between(leaves, *band, color=ACCENT, alpha=0.18, lw=0, label="± standard error")
        for row in path[path["chosen"]].itertuples() if "chosen" in path else ():
            label = f"chosen: {counted(row.n_leaves, 'leaf', 'leaves')}, alpha {row.alpha:.3g}"
            ax.plot(row.n_leaves, row.error, "o", ms=9, mfc="none", mew=2, c=SECOND, label=label)
        ax.legend(frameon=False)
    if leaves[-1] > 30:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def plot_oob_curve(source: Any, *args: Any, ax: Any = None, **kwargs: Any) -> Any:
    """Draw the out-of-bag score against the number of trees, and return the axes.

    `source` is a result of `oob_curve`, or a fitted forest, whose `oob_curve` is then called with
    the other arguments.
    """
    curve = _result(source, "Series", "oob_curve", args, kwargs)
    ax = chart_axes(ax, "trees", "out-of-bag score")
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
