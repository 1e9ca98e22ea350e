"""What the Matplotlib pictures share."""

from typing import Any

from treeforge.lazy import require
from treeforge.plot.shapes import MUTED

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties by which a user's "$5 to $9" stays text."""
FARTHEST = 1e300
"""Beyond this, an axis's own arithmetic overflows."""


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


def side_legend(ax: Any, handles: list[Any], names: list[str], x: float = 1, **style: Any) -> None:
    """A legend to the right of the axes."""
    place = {"loc": "upper left", "bbox_to_anchor": (x, 1), "frameon": False}
    legend = ax.legend(handles, ["name"] * len(handles), **place, **style)
    legend.get_title().set(**LITERAL)
    # Set afterwards: some versions of Matplotlib drop labels that begin with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
