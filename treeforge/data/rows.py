"""The values of a single row of any kind, in the order of a model's columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treeforge.data.containers import as_record
from treeforge.data.names import find_names, is_by_position
from treeforge.data.schema import Schema

_NAMES_SHOWN = 5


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
            raise _absent([name for name in schema.names if name not in found])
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


def _absent(names: list[Any]) -> ValueError:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ValueError(
        f"The row has no key {', '.join(map(repr, names[:_NAMES_SHOWN]))}{more}. "
        "Give None for a value that is missing."
    )
