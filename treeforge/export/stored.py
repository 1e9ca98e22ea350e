"""How a column's cells are held outside Python: in a database, or in an ONNX tensor."""

from typing import Any

from treeforge.data.scalars import EXACT_INTEGERS, to_microseconds
from treeforge.data.schema import Column

TIMES = ("datetime", "zoned datetime", "duration")


def stored_as(column: Column) -> str:
    """The sort of a column's cells: a value family, "boolean", "integer" or "mixed".

    "integer" is for categories too large for a float to tell apart.
    """
    if not column.is_coded:
        return "zoned datetime" if column.time_zone else column.kind
    if len(column.families) > 1:
        return "mixed"
    if column.families != {"number"}:
        return next(iter(column.families), "text")
    types = set(map(type, column.categories))
    if types == {int} and max(map(abs, column.categories)) >= EXACT_INTEGERS:
        return "integer"
    if len(set(map(float, column.categories))) < len(column.categories):
        return "mixed"
    return "boolean" if types == {bool} else "number"


def as_number(category: Any, sort: str) -> float:
    """A category that is a number or a time, as a column of that sort would be encoded."""
    return to_microseconds(category) if sort in TIMES else float(category)
