"""What the Matplotlib pictures share."""

from typing import Any

from treeforge.lazy import require
from treeforge.plot.shapes import MUTED

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties by which a user's "$5 to $9" stays text."""


def pyplot() -> Any:
    """`matplotlib.pyplot`, or an error that says how to install it."""
    return require("matplotlib.pyplot", "plot")


def chart_axes(ax: Any, xlabel: str, ylabel: str, size: tuple[float, float] = (6.4, 4.0)) -> Any:
    """`ax` or new axes, labelled."""
    if ax is None:
        ax = pyplot().subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.set_xlabel(xlabel, **LITERAL)
    ax.set_ylabel(ylabel, **LITERAL)
    return ax
