"""A tree as indented text."""

from typing import Any

from treeforge.export.view import TreeView
from treeforge.export.wording import Answers, Wording


def to_text(
    model: Any, *, tree: int | None = None, max_depth: int | None = None, show_missing: bool = True
) -> str:
    """A line for each node: the condition that leads to it, its prediction and its rows.

    `tree` picks one tree of a forest. `show_missing=False` leaves out the words "or missing".
    """
    view = TreeView(model, tree)
    wording, answers = Wording(show_missing), Answers(view)
    lines = []
    rails: list[str] = []
    for node, depth, condition, is_last in view.walk(max_depth):
        if condition is None:
            lead = "all rows"
        else:
            del rails[depth - 1 :]
            lead = "".join(rails) + ("`-- " if is_last else "|-- ") + wording.condition(condition)
            rails.append("    " if is_last else "|   ")
        facts = answers.rows(node)
        if depth == max_depth and not view.tree.is_leaf[node]:
            facts += f", {answers.hidden(node)}"
        lines.append(f"{lead}: {', '.join(answers.with_shares(node))}, {facts}")
    return "\n".join(lines + answers.notes(show_missing))
