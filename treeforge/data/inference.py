"""Decide the kind and the categories of each training column."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import repeat
from typing import Any, cast

import numpy as np
import pyarrow as pa

from treeforge.data.cells import (
    Coded,
    cells_of,
    distinct_values,
    factorize,
    native_array,
    objects,
    time_zone,
)
from treeforge.data.containers import Table
from treeforge.data.encoding import are_plain_numbers, code_dtype, encode_cells, spread
from treeforge.data.names import refuse_other_order
from treeforge.data.notation import Notation, UnreadableText, amounts, is_datetime, is_duration
from treeforge.data.quantities import learn_typed_text
from treeforge.data.scalars import family, is_missing, is_period, match_key, sort_key
from treeforge.data.schema import Column, Kind, numeric_column
from treeforge.data.spelling import MISSING_MARKERS, fold, untypeset

_DIGIT = re.compile(r"\d")
_FEW_MIXED = 5
_ODD_SHOWN = 10


def learn_columns(
    table: Table, names: tuple[Any, ...], categorical_features: Any, keep_declared: bool
) -> tuple[tuple[Column, ...], dict[int, np.ndarray]]:
    """Describe each column. Also return, by position, those that were encoded on the way."""
    chosen = categorical_positions(categorical_features, names)
    columns, encoded, undeclared = [], {}, []
    for position, name in enumerate(names):
        data = table.column(position)
        column, values = learn_column(name, data, position in chosen, keep_declared)
        if column.is_coded and position not in chosen and not is_declared(data):
            undeclared.append(position)
        columns.append(column)
        if values is not None:
            encoded[position] = values
    for position, (column, values) in reread_text({k: columns[k] for k in undeclared}).items():
        codes = np.nan_to_num(encoded[position], nan=-1).astype(np.intp)
        columns[position], encoded[position] = column, spread(column, values, codes)
    return tuple(columns), encoded


def reread_text(columns: dict[int, Column]) -> dict[int, tuple[Column, np.ndarray]]:
    """Of columns of categories, by position, those whose text means something else.

    Numbers, dates and times become columns of that kind, and spellings of one category are joined.
    Each comes with the encoded value of each former category.
    """
    texts = {column.name: cells for column in columns.values() if (cells := _as_text(column))}
    try:
        typed = learn_typed_text(texts, Notation())
    except UnreadableText as error:
        error.advice = _advice(error, texts[error.column].to_pylist())
        raise
    found = {}
    for position, coded in columns.items():
        if coded.name in typed:
            cells, notation = typed[coded.name]
            column = replace(cast(Column, _from_dtype(coded.name, cells)), notation=notation)
            values = cells if coded.is_text else objects(coded.categories)
            found[position] = column, encode_cells(column, values)
        elif coded.is_text and (joined := _join_spellings(coded)):
            found[position] = joined
    return found


def _join_spellings(column: Column) -> tuple[Column, np.ndarray] | None:
    """Keep the commonest of the categories that differ only in outer space or typography."""
    texts, counts = column.categories, column.counts
    plain = list(map(untypeset, texts))
    if len(set(plain)) == len(texts):
        return None
    rarest_first = sorted(range(len(texts)), key=lambda k: (counts[k], texts[k] == plain[k]))
    kept = sorted({plain[k]: k for k in rarest_first}.values())
    joined = replace(
        column, categories=tuple(texts[k] for k in kept), counts=tuple(counts[k] for k in kept)
    )
    codes = np.array(list(map(joined.encode_value, texts)))
    totals = np.bincount(codes.astype(np.intp), counts).astype(np.int64)
    return replace(joined, counts=tuple(totals.tolist())), codes


def _as_text(column: Column) -> Any:
    """The categories as Arrow text; None if they cannot be quantities."""
    texts = column.categories
    if not column.is_text:  # as a spreadsheet gives: numbers or dates, and text such as "?"
        is_mixed = "text" in column.families and len(column.families) == 2
        texts = tuple(map(str, texts)) if is_mixed and len(texts) > _FEW_MIXED else ()
    if any(map(_is_quantity, filter(_DIGIT.search, texts[:: len(texts) // 100 + 1]))):
        with suppress(UnicodeError):
            return pa.array(texts, pa.large_string())
    return None


def _is_quantity(text: str) -> bool:
    return bool(amounts(text)) or is_datetime(text) or is_duration(text)


def _advice(error: UnreadableText, texts: list[str]) -> str:
    """What the user of a frame can do about text that cannot be read."""
    cells, mend = f"X[{error.column!r}]", "Convert the column"
    if error.cause == "stray":
        known = ("", *MISSING_MARKERS)
        odd = [text for text in texts if not (fold(text) in known or _is_quantity(text))]
        odd = list(dict.fromkeys([error.text, *odd]))[:_ODD_SHOWN]
        mend = f"If that means missing, use {cells}.replace({odd!r}, 'NA')"
    elif error.cause == "date_order":
        converted = f"pd.to_datetime({cells}, format='mixed', dayfirst=True, errors='coerce')"
        mend = f"If the day comes first, use {converted}; if the month does, dayfirst=False"
    elif error.cause == "decimal":
        mark = "," if "," in error.text else "."
        converted = f"{cells}.str.replace({mark!r}, '')"
        if all(re.fullmatch(r"[-+\d., ]*|\D*", text) for text in texts):  # digits alone are codes
            converted = f"pd.to_numeric({converted}, errors='coerce')"
        mend = f"If {mark!r} groups thousands, use {converted}; else convert the column"
    return f"{mend}. If the values are codes, name the column in categorical_features."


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
    places = np.add(positions, 1, dtype=np.intp)  # once, as bincount and take both need intp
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
