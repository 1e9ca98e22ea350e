"""The loss of what a tuned forest tried, against its size."""

from typing import Any

from treeforge.plot.canvas import LITERAL, chart_axes
from treeforge.plot.shapes import INK

_RECIPE = [
    "max_features",
    "splitter",
    "criterion",
    "categorical_split",
    "missing",
    "min_samples_leaf",
]
_SHOWN_RANGE = 3  # times the best first forest's loss; far worse forests would flatten the rest


def _label(recipe: dict[str, Any], commonest: Any) -> str:
    """The features drawn, and whatever else sets the candidate apart."""
    shown = (name for name in _RECIPE if name == "max_features" or recipe[name] != commonest[name])
    return ", ".join(f"{name}={recipe[name]}" for name in shown)


def plot_tuning(model: Any, *, ax: Any = None) -> Any:
    """Draw the estimated loss of each candidate of a tuned forest against its number of nodes.

    A line follows one candidate through its node sizes. Stars mark the chosen forest, and the sum
    after each forest on its residuals.

    Parameters
    ----------
    model : TunedForestClassifier or TunedForestRegressor
        A fitted one.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from treeforge import TunedForestClassifier
    >>> plot_tuning(TunedForestClassifier().fit(*load_wine(return_X_y=True))).get_ylabel()
    'estimated Brier score'
    """
    if not hasattr(type(model), "tuning_results_"):
        raise TypeError(f"plot_tuning needs a tuned forest, not a {type(model).__name__}.")
    results = model.tuning_results_
    if results["loss"].isna().all():
        raise ValueError("This forest had too few rows for a search, so there is nothing to plot.")
    loss = "Brier score" if hasattr(model, "classes_") else "mean squared error"
    ax = chart_axes(ax, "nodes in all trees", f"estimated {loss}", (7.2, 5.2))
    first, chosen = results[results["forest"] == 0], results[results["chosen"]]
    commonest = first[_RECIPE].drop_duplicates().mode().iloc[0]
    for recipe, rows in first.sort_values("min_samples_split").groupby(_RECIPE, sort=False):
        style = {"linewidth": 2.2} if rows["chosen"].any() else {"linewidth": 1.0, "alpha": 0.8}
        label = _label(dict(zip(_RECIPE, recipe, strict=True)), commonest)
        ax.plot(rows["nodes"], rows["loss"], ".-", label=label, **style)
    label = "chosen" if len(chosen) == 1 else "chosen, then with each residual forest"
    ax.plot(chosen["nodes"].cumsum(), chosen["loss"], "*:", color=INK, markersize=12, label=label)
    ax.set_xscale("log")
    lowest = min(first["loss"].min(), chosen["loss"].min())
    highest = max(_SHOWN_RANGE * first["loss"].min(), 1.05 * chosen["loss"].max())
    if lowest < highest < first["loss"].max():
        ax.set_ylim(lowest - 0.05 * (highest - lowest), highest)
    legend = ax.legend(
        fontsize=8, frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.14)
    )
    for text in legend.get_texts():
        text.set(**LITERAL)
    return ax
