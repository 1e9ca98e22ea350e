"""A tree drawn with Matplotlib."""

from typing import Any

from treeforge.export.view import TreeView
from treeforge.plot.canvas import pyplot
from treeforge.plot.layout import tree_scene

_POINTS_PER_INCH = 72


def plot_tree(
    model: Any,
    *,
    tree: int | None = None,
    max_depth: Any = "auto",
    show_missing: bool = True,
    ax: Any = None,
) -> Any:
    """Draw a tree from left to right, and return the axes.

    `max_depth="auto"` shows the levels that fit a page, and None all. `tree` picks one tree of a
    forest. A new figure gets the size that the tree needs; in `ax`, the tree is scaled to fit.
    """
    view, plt = TreeView(model, tree), pyplot()

    from treeforge.plot.artists import draw_scene, measure

    scene = tree_scene(view, max_depth, show_missing, measure)
    if ax is None:
        size = (scene.width / _POINTS_PER_INCH, scene.height / _POINTS_PER_INCH)
        ax = plt.figure(figsize=size).add_axes((0, 0, 1, 1))
    draw_scene(scene, ax)
    return ax
