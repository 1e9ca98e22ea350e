"""A tree in Graphviz's DOT language."""

from typing import Any

from treeforge.export.colours import GREY, WHITE, NodeColours
from treeforge.export.figures import Figures
from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing, Wording, name_of

_PIECE = 2000  # characters; Graphviz reads no quoted string over 16 kB, but joins several


def _label(*lines: str) -> str:
    text = "\n".join(lines)
    if len(text) > _PIECE:
        return " + ".join(_label(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + text.replace("\n", "\\n") + '"'


def to_dot(
    model: Any,
    *,
    tree: int | None = None,
    max_depth: int | None = None,
    show_missing: ShowMissing = "auto",
    abridge: bool = False,
) -> str:
    """The source of a Graphviz graph, whose nodes are numbered as in `tree_`.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or bagged trees.
    tree : int, optional
        Which tree of a forest, counted from 0. A single tree needs none.
    max_depth : int, optional
        Stop at this depth, and count the leaves below.
    show_missing : bool or "auto", default "auto"
        Whether to show where missing values go. "auto" does for columns that had any in training.
    abridge : bool, default False
        Shorten long thresholds and lists of categories.

    Returns
    -------
    str
        A graph in the DOT language.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> to_dot(model).splitlines()[0]
    'digraph tree {'
    """
    view = TreeView(model, tree)
    wording = Wording.of(view.model.schema, show_missing, abridge)
    figures = Figures(view)
    colours = NodeColours(view)
    lines = [
        "digraph tree {",
        f'  node [shape=box, style="rounded,filled", color="{GREY}", fontname=Helvetica];',
        f'  edge [color="{GREY}", fontname=Helvetica];',
    ]
    if notes := figures.notes(wording):
        lines.append(f"  label={_label(*notes)};")
    features = view.tree.feature
    for node, depth, condition, _ in view.walk(max_depth):
        label, feature = [*figures.with_shares(node), figures.rows(node)], features.item(node)
        if feature < 0:
            fill = colours.fill(node)
        elif depth == max_depth:
            label, fill = [*label, figures.hidden(node)], colours.fill(node)
        else:
            label, fill = [name_of(view.model.schema.columns[feature]), *label], WHITE
        lines.append(f'  {node} [label={_label(*label)}, fillcolor="{fill}"];')
        if condition is not None:
            edge = _label(" " + wording.condition(condition, with_name=False))
            lines.append(f"  {view.tree.parent.item(node)} -> {node} [label={edge}];")
    return "\n".join([*lines, "}", ""])
