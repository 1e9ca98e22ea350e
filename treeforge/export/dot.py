"""A tree in Graphviz's DOT language."""

from typing import Any

from treeforge.export.colours import GREY, WHITE, NodeColours
from treeforge.export.figures import Figures
from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing, Wording, name_of

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_PIECE = 2000  # characters; Graphviz reads no quoted string over 16 kB, but joins several


def _label(*lines: str) -> str:
    text = "\n".join(lines)
    pieces = (text[start : start + _PIECE] for start in range(0, len(text) or 1, _PIECE))
    return " + ".join(
        '"' + piece.translate(_ESCAPES).replace("\n", "\\n") + '"' for piece in pieces
    )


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
    wording, figures, colours = (
        Wording.of(view.model.schema, show_missing, abridge),
        Figures(view),
        NodeColours(view),
    )
    lines = [
        "digraph tree {",
        f'  node [shape=box, style="rounded,filled", color="{GREY}", fontname=Helvetica];',
        f'  edge [color="{GREY}", fontname=Helvetica];',
    ]
    if notes := figures.notes(wording):
        lines.append(f"  label={_label(*notes)};")
    for node, depth, condition, _ in view.walk(max_depth):
        label, fill = [*figures.with_shares(node), figures.rows(node)], colours.fill(node)
        if not view.tree.is_leaf[node]:
            if depth == max_depth:
                label.append(figures.hidden(node))
            else:
                column = view.model.schema.columns[view.tree.feature[node]]
                label, fill = [name_of(column), *label], WHITE
        lines.append(f'  {node} [label={_label(*label)}, fillcolor="{fill}"];')
        if condition is not None:
            edge = _label(" " + wording.condition(condition, with_name=False))
            lines.append(f"  {view.tree.parent[node]} -> {node} [label={edge}];")
    return "\n".join([*lines, "}", ""])
