"""A tree drawn with Matplotlib, or as SVG with no plotting library."""

from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from treeforge.export.colours import WHITE
from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing
from treeforge.plot.canvas import pyplot
from treeforge.plot.layout import tree_scene
from treeforge.plot.shapes import RULE, Box, is_wide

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


_FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
_WIDTHS = dict.fromkeys(" .,:;!|'ijlI·", 0.32) | dict.fromkeys("ftr()[]{}-/", 0.4)
_WIDTHS |= dict.fromkeys("mwMW%@…", 1.0)


def _estimate(text: str, bold: bool) -> float:
    """A generous width, since the viewer picks the font."""
    total = 0.0
    for char in text:
        total += _WIDTHS.get(char) or (1.0 if is_wide(char) else 0.76 if char.isupper() else 0.6)
    return total * (1.08 if bold else 1.0)


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    spelled = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, spelled)


def tree_svg(
    model: Any,
    *,
    tree: int | None = None,
    max_depth: Any = "auto",
    show_missing: ShowMissing = "auto",
) -> str:
    """The picture that `plot_tree` draws, as SVG. It needs no plotting library.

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

    Returns
    -------
    str
        An SVG document in ASCII, for a notebook, a page or a file.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> tree_svg(model)[:4]
    '<svg'
    """
    scene = tree_scene(TreeView(model, tree), max_depth, show_missing, _estimate)
    width, height = round(scene.width), round(scene.height)
    root = _add(
        Element("document"),
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        width=f"{width}pt",
        height=f"{height}pt",
        viewBox=f"0 0 {width} {height}",
        font_family=_FONTS,
    )
    _add(root, "rect", width=width, height=height, fill=WHITE)  # for dark pages
    edges = _add(root, "g", fill="none", stroke=RULE, stroke_linejoin="round")
    for points, thickness in scene.lines:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        _add(edges, "polyline", points=path, stroke_width=thickness)
    boxes = _add(root, "g", stroke_width=0.8)
    for box in scene.boxes:
        _add(boxes, "rect", **_box_attributes(box))
    for x, y, text, size, bold, colour in scene.texts:
        weight = "bold" if bold else "normal"
        _add(root, "text", x=x, y=y, font_size=size, font_weight=weight, fill=colour).text = text
    return tostring(root, encoding="us-ascii").decode()  # safe to save in any encoding


def _box_attributes(box: Box) -> dict[str, Any]:
    names = ("x", "y", "width", "height", "fill", "stroke", "rx")
    return dict(zip(names, box, strict=True))
