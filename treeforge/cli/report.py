"""The phrases and tables that the commands print."""

from collections.abc import Sequence
from typing import Any

from treeforge.data.schema import Column
from treeforge.export.wording import printable
from treeforge.model.fitted import Model

_VALUES_SHOWN = 4
_VALUE_LENGTH = 24


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Indented lines with aligned cells."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(f"  {line}" for line in lines)


def examples(values: Sequence[Any]) -> str:
    """The first few of `values`."""
    shown = [
        repr(v[:_VALUE_LENGTH]) if isinstance(v, str) else str(v) for v in values[:_VALUES_SHOWN]
    ]
    return ", ".join(shown + ["..."] * (len(values) > _VALUES_SHOWN))


def kind(column: Column) -> str:
    """How a column is typed, in words."""
    if not column.is_coded:
        return "date" if column.date_only else column.kind
    if not column.categories:
        return "empty"
    return f"{column.kind} ({len(column.categories):,}): {examples(column.categories)}"


def columns(model: Model) -> str:
    """A line for each feature."""
    return "Columns:\n" + table([(column.name, kind(column)) for column in model.schema.columns])


def size(model: Model) -> str:
    """Its trees and nodes."""
    n_trees = len(model.forest)
    return f"{n_trees:,} tree{'s' * (n_trees != 1)}, {model.forest.node_count:,} nodes"


def score(is_classifier: bool, value: float) -> str:
    """A score with its name."""
    return f"{'accuracy' if is_classifier else 'R2'}: {value:.4f}"
