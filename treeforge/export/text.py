"""A tree as indented text."""

from typing import Any

from treeforge.export.figures import Figures
from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing, Wording


def to_text(
    model: Any,
    *,
    tree: int | None = None,
    max_depth: int | None = None,
    show_missing: ShowMissing = "auto",
) -> str:
    """A line for each node: the condition that leads to it, its prediction and its rows.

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

    Returns
    -------
    str
        The indented lines, then any notes on weights, constraints or a decision threshold.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> print(to_text(model))
    all rows: no (67%), 3 rows
    |-- x0 <= 4: no (100%), 2 rows
    `-- x0 > 4: yes (100%), 1 row
    """
    view = TreeView(model, tree)
    wording, figures = Wording.of(view.model.schema, show_missing), Figures(view)
    lines = []
    rails: list[str] = []
    for node, depth, condition, is_last in view.walk(max_depth):
        if condition is None:
            lead = "all rows"
        else:
            del rails[depth - 1 :]
            lead = "".join(rails) + ("`-- " if is_last else "|-- ") + wording.condition(condition)
            rails.append("    " if is_last else "|   ")
        facts = figures.rows(node)
        if depth == max_depth and not view.tree.is_leaf[node]:
            facts += f", {figures.hidden(node)}"
        lines.append(f"{lead}: {', '.join(figures.with_shares(node))}, {facts}")
    return "\n".join(lines + figures.notes(wording))
