"""A tree drawn with Matplotlib."""

from typing import Any

from matplotlib.collections import LineCollection, PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import BoxStyle
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing
from treeforge.plot.canvas import LITERAL, pyplot
from treeforge.plot.layout import tree_scene
from treeforge.plot.shapes import RULE, Scene

_HINTING = 1.04  # fitting glyphs to pixels can widen them
_POINTS_PER_INCH = 72


def measure(text: str, bold: bool) -> float:
    """The width of a text in the current font, at a size of one point."""
    font = FontProperties(size=100, weight="bold" if bold else "normal")
    return text_to_path.get_text_width_height_descent(text, font, False)[0] / 100 * _HINTING


def _scale(ax: Any) -> float:
    """Points on paper for each point of the scene."""
    return ax.bbox.width * 72 / ax.figure.dpi / abs(ax.viewLim.width)


class _Text(Text):
    scene_size: float

    def draw(self, renderer: Any) -> None:
        self.get_fontproperties().set_size(self.scene_size * _scale(self.axes))
        super().draw(renderer)


class _Lines(LineCollection):
    scene_widths: list[float]

    def draw(self, renderer: Any) -> None:
        self.set_linewidth([width * _scale(self.axes) for width in self.scene_widths])
        super().draw(renderer)


def draw_scene(scene: Scene, ax: Any) -> None:
    """Fill `ax` with the scene."""
    ax.set(xlim=(0, scene.width), ylim=(scene.height, 0), aspect="equal")
    ax.set_axis_off()
    if scene.lines:
        lines = _Lines([line.points for line in scene.lines], colors=RULE, zorder=1)
        lines.scene_widths = [line.width for line in scene.lines]
        ax.add_collection(lines, autolim=False)
    boxes = PathCollection(
        [BoxStyle.Round(0, box.radius)(*box[:4], 1) for box in scene.boxes],
        facecolors=[box.fill for box in scene.boxes],
        edgecolors=[box.outline for box in scene.boxes],
        linewidths=0.7,
        zorder=2,
    )
    ax.add_collection(boxes, autolim=False)
    for x, y, words, size, bold, colour in scene.texts:
        text = _Text(
            x, y, words, color=colour, size=size, weight="bold" if bold else "normal", **LITERAL
        )
        text.scene_size = size
        text.set_in_layout(False)
        ax.add_artist(text)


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

    from treeforge.plot.tree import draw_scene, measure

    scene = tree_scene(view, max_depth, show_missing, measure)
    if ax is None:
        size = (scene.width / _POINTS_PER_INCH, scene.height / _POINTS_PER_INCH)
        ax = plt.figure(figsize=size).add_axes((0, 0, 1, 1))
    draw_scene(scene, ax)
    return ax
