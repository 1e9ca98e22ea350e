"""Column names: those that a fit records, and finding them again in a new table or row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from treeforge.data.containers import Table, as_record, is_instance
from treeforge.data.scalars import plain
from treeforge.data.schema import Schema
from treeforge.data.spelling import untypeset

_NAMES_SHOWN = 5


def training_names(table: Table) -> tuple[Any, ...]:
    """The distinct names of a training table's columns. An empty table is refused."""
    if 0 in table.shape:
        unit = "feature" if table.shape[0] else "sample"
        raise ValueError(
            f"Found array with 0 {unit}(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    if table.names is None:
        return default_names(table.shape[1])
    names = _labels(table.names)
    _refuse_duplicates(names, names)
    return names


@lru_cache(maxsize=8)
def default_names(n_columns: int) -> tuple[str, ...]:
    """The names of columns that came without any."""
    return tuple(f"x{position}" for position in range(n_columns))


def refuse_other_order(values: Any, names: tuple[Any, ...], parameter: str) -> None:
    """`values` are read by position, so a Series labelled with column names must be in order."""
    if is_instance(values, "pandas", "Series"):
        for label, name in zip(values.index, names, strict=False):
            if isinstance(label, str) and label != name and label in names:
                raise ValueError(
                    f"{parameter} is read by position, but has {label!r} where X has {name!r}. "
                    "Put it in the order of X's columns."
                )


def _labels(names: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(name if type(name) is str else plain(name) for name in names)


def match_columns(schema: Schema, table: Table, owner: str) -> list[int] | None:
    """Where each schema column stands in the table; None if each stands in its own place."""
    if table.names is not None and (schema.named or table.is_keyed):
        if table.names == schema.names:
            return None
        names = _labels(table.names)
        found = find_names(schema.names, names)
        if len(found) == len(schema.names):
            _refuse_duplicates(names, [names[position] for position in found.values()])
            return list(found.values())
        if schema.named and not is_by_position(schema.names, names, found):
            absent = [name for name in schema.names if name not in found]
            raise ValueError(_absent_message(absent, set(names).difference(schema.names)))
    if table.shape[1] != len(schema.columns):
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {len(schema.columns)} "
            "features as input."
        )
    return None


def find_names(wanted: tuple[Any, ...], names: tuple[Any, ...]) -> dict[Any, int]:
    """The position of each of `wanted` that is among `names`, exactly or else by spelling.

    Files and JSON make "0" of 0, and pandas keeps the space after the comma in a header.
    """
    position_of = {name: position for position, name in enumerate(names)}
    if not all(name in position_of for name in wanted):
        spare, sought = _by_spelling(names, set(wanted)), _by_spelling(wanted, set(names))
        position_of |= {wanted[at]: spare[key] for key, at in sought.items() if key in spare}
    return {name: position_of[name] for name in wanted if name in position_of}


def _by_spelling(names: tuple[Any, ...], taken: set[Any]) -> dict[str, int]:
    """The position of each name that is not `taken`, and that no other such name is like."""
    free = [(untypeset(str(name)), at) for at, name in enumerate(names) if name not in taken]
    counts = Counter(key for key, _ in free)
    return {key: at for key, at in free if counts[key] == 1}


def is_by_position(wanted: tuple[Any, ...], names: tuple[Any, ...], found: dict[Any, int]) -> bool:
    """Whether names that do not match are only stand-ins for positions.

    pandas numbers the columns of a frame without names, and a named tuple calls a field "_2" if
    its name is no identifier.
    """
    if not found and any(side == tuple(range(len(side))) for side in (names, wanted)):
        return True
    return len(names) == len(wanted) and all(
        name in (own, f"_{at}") for at, (name, own) in enumerate(zip(names, wanted, strict=True))
    )


def _refuse_duplicates(names: Sequence[Any], needed: Sequence[Any]) -> None:
    if len(set(names)) == len(names):
        return
    counts = Counter(names)
    for name in needed:
        if counts[name] > 1:
            raise ValueError(f"X has {counts[name]} columns named {name!r}; names must be unique.")


def _absent_message(absent: list[Any], unknown: set[Any]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", unknown),
        ("Feature names seen at fit time, yet now missing:", absent),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(map(str, names))[:_NAMES_SHOWN])]
        if len(names) > _NAMES_SHOWN:
            lines.append(f"- and {len(names) - _NAMES_SHOWN} more")
    return "\n".join(lines) + "\n"


def row_values(schema: Schema, row: Any) -> list[Any]:
    """A row with names is read by name, as a table is; any other by position."""
    record = as_record(row)
    if record is None:
        values = _unnamed_values(row)
    elif not (schema.named or isinstance(row, Mapping)):
        values = list(record.values())
    elif all(name in record for name in schema.names):
        return [record[name] for name in schema.names]
    else:
        values, names = list(record.values()), tuple(record)
        found = find_names(schema.names, names)
        if len(found) == len(schema.names):
            return [values[position] for position in found.values()]
        if isinstance(row, Mapping) or not is_by_position(schema.names, names, found):
            raise _absent_keys([name for name in schema.names if name not in found])
    if len(values) != len(schema.columns):
        raise ValueError(
            f"The row has {len(values)} values, but the model has {len(schema.columns)} columns."
        )
    return values


def _unnamed_values(row: Any) -> list[Any]:
    if hasattr(row, "__array__"):
        row = np.asanyarray(row)
        if row.ndim != 1:
            raise ValueError(f"A row must be one-dimensional, not of shape {row.shape}.")
        return row.tolist() if row.dtype.kind in "biuf" else list(row)
    if isinstance(row, Sequence) and not isinstance(row, (str, bytes, bytearray)):
        return list(row)
    raise TypeError(
        f"A row must be a mapping, a sequence or a 1-D array, not {type(row).__name__}."
    )


def _absent_keys(names: list[Any]) -> ValueError:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ValueError(
        f"The row has no key {', '.join(map(repr, names[:_NAMES_SHOWN]))}{more}. "
        "Give None for a value that is missing."
    )
