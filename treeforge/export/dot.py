"""A tree in Graphviz's DOT language."""

from typing import Any

from treeforge.export.colours import GREY, WHITE, NodeColours
from treeforge.export.view import TreeView
from treeforge.export.wording import Answers, Wording, name_of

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
    show_missing: bool = True,
    abridge: bool = False,
) -> str:
    """The source of a Graphviz graph, whose nodes are numbered as in `tree_`.

    `abridge` shortens long thresholds and lists of categories. The rest is as in `to_text`.
    """
    view = TreeView(model, tree)
    wording, answers, colours = Wording(show_missing, abridge), Answers(view), NodeColours(view)
    lines = [
        "digraph tree {",
        f'  node [shape=box, style="rounded,filled", color="{GREY}", fontname=Helvetica];',
        f'  edge [color="{GREY}", fontname=Helvetica];',
    ]
    if notes := answers.notes(show_missing):
        lines.append(f"  label={_label(*notes)};")
    for node, depth, condition, _ in view.walk(max_depth):
        label, fill = [*answers.with_shares(node), answers.rows(node)], colours.fill(node)
        if not view.tree.is_leaf[node]:
            if depth == max_depth:
                label.append(answers.hidden(node))
            else:
                column = view.model.schema.columns[view.tree.feature[node]]
                label, fill = [name_of(column), *label], WHITE
        lines.append(f'  {node} [label={_label(*label)}, fillcolor="{fill}"];')
        if condition is not None:
            edge = _label(" " + wording.condition(condition, with_name=False))
            lines.append(f"  {view.tree.parent[node]} -> {node} [label={edge}];")
    return "\n".join([*lines, "}", ""])
