"""Decide the kind and the categories of each training column."""

from collections.abc import Iterable
from datetime import date
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from treeforge.data.cells import (
    Coded,
    cells_of,
    distinct_values,
    factorize,
    native_array,
    time_zone,
)
from treeforge.data.containers import Table
from treeforge.data.encoding import are_plain_numbers, code_dtype, encode_cells
from treeforge.data.names import refuse_other_order
from treeforge.data.quantities import refuse_text_column
from treeforge.data.scalars import family, is_missing, is_period, match_key, sort_key
from treeforge.data.schema import Column, Kind, numeric_column


def learn_columns(
    table: Table, names: tuple[Any, ...], categorical_features: Any, keep_declared: bool
) -> tuple[tuple[Column, ...], dict[int, np.ndarray]]:
    """Describe each column. Also return, by position, those that were encoded on the way."""
    chosen = categorical_positions(categorical_features, names)
    columns, encoded = [], {}
    for position, name in enumerate(names):
        data = table.column(position)
        column, values = learn_column(name, data, position in chosen, keep_declared)
        if column.is_coded and position not in chosen and not is_declared(data):
            refuse_text_column(column)
        columns.append(column)
        if values is not None:
            encoded[position] = values
    return tuple(columns), encoded


def learn_column(
    name: Any, data: Any, as_category: bool, keep_declared: bool
) -> tuple[Column, np.ndarray | None]:
    """Describe a column. If that took reading its values, also return them encoded."""
    if type(data) is np.ndarray and data.dtype.kind in "fiu" and not as_category:
        return numeric_column(name, "number"), None
    cells = cells_of(data)
    has_dtype = isinstance(cells, Coded) and cells.declared
    if not (as_category or isinstance(cells, Coded)):
        column = _from_dtype(name, cells)
        if column is not None:
            return column, None
        if are_plain_numbers(cells) and any(type(value) is float for value in cells[:8]):
            column = Column(name, "number")
            numbers = encode_cells(column, cells)
            if not np.isnan(numbers).all():
                return column, numbers
    keeps_order = has_dtype and (keep_declared or cells.ordered)
    coded = cells if keeps_order else factorize(cells)
    values = distinct_values(coded, f"Column {name!r}")
    present = [value for value in values if value is not None]
    column = None
    if not (as_category or has_dtype):
        column = _from_periods(name, coded.distinct) or _from_values(name, present)
    if column is not None:
        return column, encode_cells(column, coded)
    kind: Kind = "ordered" if keeps_order and not keep_declared else "category"
    return _learn_categories(name, kind, coded.codes, values, keeps_order)


def _learn_categories(
    name: Any, kind: Kind, positions: np.ndarray, values: list[Any], keeps_order: bool
) -> tuple[Column, np.ndarray]:
    """`positions` are those of each cell in `values`, or -1. Values may be None, or repeat."""
    is_text = set(map(type, values)) <= {str, type(None)}
    keys = values if is_text else list(map(match_key, values))
    value_of = dict(zip(keys, values, strict=True))
    value_of.pop(None, None)
    order = list(value_of) if keeps_order else sorted(value_of, key=None if is_text else sort_key)
    code_of = dict(zip(order, range(len(order)), strict=True))
    missing = len(order)
    codes = np.fromiter(map(code_of.get, [None, *keys], repeat(missing)), np.intp)
    places = np.add(positions, 1, dtype=np.intp)  # both uses would cast them
    counts = np.zeros(missing + 1, np.int64)
    np.add.at(counts, codes, np.bincount(places, minlength=len(codes)))
    categories = tuple(order if is_text else map(value_of.get, order))
    column = Column(name, kind, categories, counts=tuple(counts[:-1].tolist()))
    table: np.ndarray = codes.astype(code_dtype(column))
    table[codes == missing] = np.nan
    return column, table.take(places)


def is_declared(data: Any) -> bool:
    """Whether a column of any library has a categorical dtype."""
    if isinstance(data, (pa.Array, pa.ChunkedArray)):
        return pa.types.is_dictionary(data.type)
    arrow_type = getattr(data.dtype, "pyarrow_dtype", None)
    if arrow_type is not None:
        return pa.types.is_dictionary(arrow_type)
    return type(data.dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def _from_dtype(name: Any, cells: Any) -> Column | None:
    empty = native_array(cells[:0])
    if empty is None:
        return None
    is_arrow = not isinstance(cells, np.ndarray)
    if empty.dtype.kind == "m":
        return Column(name, "duration", time_only=is_arrow and pa.types.is_time(cells.type))
    if empty.dtype.kind == "M":
        date_only = pa.types.is_date(cells.type) if is_arrow else empty.dtype == "M8[D]"
        return Column(name, "datetime", time_zone=time_zone(cells), date_only=date_only)
    return numeric_column(name, "boolean" if empty.dtype.kind == "b" else "number")


def _from_periods(name: Any, values: Any) -> Column | None:
    """Periods are ordered by their start."""
    if not isinstance(values, np.ndarray) or not any(map(is_period, values[:4])):
        return None
    periods = [value for value in values if not is_missing(value)]
    if not all(map(is_period, periods)):
        return None
    is_daily = (periods[0].end_time - periods[0].start_time).total_seconds() > 86_399
    return Column(name, "datetime", date_only=is_daily)


def _from_values(name: Any, values: list[Any]) -> Column | None:
    """The column of objects that are all numbers, all dates or all durations."""
    types = set(map(type, values))
    families = set() if str in types else set(map(family, values))
    if families == {"number"}:
        return Column(name, "boolean" if types == {bool} else "number")
    if families == {"datetime"}:
        return Column(name, "datetime", date_only=types == {date})
    if families == {"zoned datetime"}:
        zones = {str(value.tzinfo) for value in values}
        return Column(name, "datetime", time_zone=zones.pop() if len(zones) == 1 else "UTC")
    if families == {"duration"}:
        return Column(name, "duration")
    if families == {"time"} and all(value.tzinfo is None for value in values):
        return Column(name, "duration", time_only=True)
    if families == {"datetime", "zoned datetime"}:
        raise ValueError(f"Column {name!r} mixes datetimes with and without a time zone.")
    return None


def categorical_positions(chosen: Any, names: tuple[Any, ...]) -> set[int]:
    """The positions that `categorical_features` selects by name, position or boolean mask."""
    if chosen is None or (isinstance(chosen, str) and chosen == "from_dtype"):
        return set()
    if isinstance(chosen, str) or not isinstance(chosen, Iterable):
        raise ValueError(
            "categorical_features must be 'from_dtype', or a list of names, positions or "
            f"booleans; got {chosen!r}."
        )
    given, chosen = chosen, list(chosen)
    if chosen and all(isinstance(entry, (bool, np.bool_)) for entry in chosen):
        refuse_other_order(given, names, "categorical_features")
        if len(chosen) != len(names):
            raise ValueError(
                f"categorical_features has {len(chosen)} booleans, but X has {len(names)} columns."
            )
        return set(np.flatnonzero(chosen).tolist())
    positions = set()
    for entry in chosen:
        if isinstance(entry, (int, np.integer)) and -len(names) <= entry < len(names):
            positions.add(int(entry) % len(names))
        elif entry in names:
            positions.add(names.index(entry))
        else:
            raise ValueError(f"categorical_features holds {entry!r}, which is no column of X.")
    return positions
