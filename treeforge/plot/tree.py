"""A tree drawn with Matplotlib."""

from typing import Any

from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing
from treeforge.plot.canvas import pyplot
from treeforge.plot.layout import tree_scene

_POINTS_PER_INCH = 72


def plot_tree(
    model: Any,
    *,
    tree: int | None = None,
    max_depth: Any = "auto",
    show_missing: ShowMissing = "auto",
    ax: Any = None,
) -> Any:
    """Draw a tree from left to right, with Matplotlib.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or bagged trees.
    tree : int, optional
        Which tree of a forest, counted from 0. A single tree needs none.
    max_depth : int, None or "auto", default "auto"
        Stop at this depth. "auto" shows what fits a page, and None the whole tree.
    show_missing : bool or "auto", default "auto"
        Whether to show where missing values go. "auto" does for columns that had any in training.
    ax : matplotlib.axes.Axes, optional
        Scale the tree into these axes. By default, a new figure gets the size that the tree needs.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> figure = plot_tree(model).figure
    """
    view, plt = TreeView(model, tree), pyplot()

    from treeforge.plot.artists import draw_scene, measure

    scene = tree_scene(view, max_depth, show_missing, measure)
    if ax is None:
        size = (scene.width / _POINTS_PER_INCH, scene.height / _POINTS_PER_INCH)
        ax = plt.figure(figsize=size).add_axes((0, 0, 1, 1))
    draw_scene(scene, ax)
    return ax
