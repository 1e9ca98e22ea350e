"""Bring a column of any library to one of three forms: an ndarray, an Arrow array or `Coded`."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.containers import is_instance
from treeforge.data.scalars import plain

FEW_CELLS = 32
"""Up to this many cells, a Python loop beats the set-up of an Arrow kernel."""
_NOT_ARROW = ("IntervalDtype", "PeriodDtype")  # pandas stores these in Arrow as bare numbers
_NUMBER_TYPES = {pa.float32(), pa.float64(), pa.bool_()} | {
    pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Coded(NamedTuple):
    """Cells as positions in `distinct`, an ndarray or Arrow array; -1 is missing.

    `declared` marks a categorical dtype, whose categories the user chose.
    """

    codes: np.ndarray
    distinct: Any
    ordered: bool = False
    declared: bool = False


def cells_of(column: Any, start: int = 0, stop: int | None = None) -> Any:
    """The given rows of a column, in one of the three forms."""
    if type(column) is np.ndarray:
        cells = column[start:stop]
        return _from_objects(cells) if cells.dtype.kind == "O" and len(cells) > FEW_CELLS else cells
    if type(column).__name__ == "ArrowStringArray" and not start and stop in (None, len(column)):
        return _from_arrow(column.__arrow_array__())
    if is_instance(column, "pandas", "Categorical"):
        distinct = _flat(cells_of(column.categories._values))
        return Coded(column.codes[start:stop], distinct, column.ordered, declared=True)
    if start or (stop is not None and stop < len(column)):
        column = column[start:stop]
    if isinstance(column, (pa.Array, pa.ChunkedArray)):
        return _from_arrow(column)
    if hasattr(column, "__arrow_array__"):
        if type(column.dtype).__name__ in _NOT_ARROW:
            codes, distinct = column.factorize()
            return Coded(codes, np.asarray(distinct))
        return _from_arrow(column.__arrow_array__())
    if is_instance(column, "polars", "Series"):
        return _from_polars(column)
    if is_instance(column, "numpy.ma", "MaskedArray"):
        return _from_masked(column)
    if getattr(column, "tz", None) is not None:
        return pa.array(column)
    return np.asarray(column)


def _flat(cells: Any) -> Any:
    """Distinct values, of which none is missing, as an array."""
    return cells.distinct.take(cells.codes) if isinstance(cells, Coded) else cells


def _from_objects(cells: np.ndarray) -> Any:
    """Pure text as Arrow, which hashes it faster than a dict does, and without the GIL."""
    if str in map(type, cells[:FEW_CELLS]):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            converted = pa.array(cells, from_pandas=True)
            if is_text(converted):
                return _from_arrow(converted)
    return cells


def _from_arrow(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks == 1:
            column = column.chunk(0)
        elif column.num_chunks and pa.types.is_dictionary(column.type):
            return _from_dictionaries(column.chunks)
        else:
            is_any_text = is_text(column) or pa.types.is_string_view(column.type)
            column = (column.cast(pa.large_string()) if is_any_text else column).combine_chunks()
    if type(column) is pa.LargeStringArray:  # pandas' text, the commonest case
        return column
    kind = column.type
    if pa.types.is_dictionary(kind):
        if column.dictionary.null_count:
            return _from_dictionaries([column])
        distinct = _flat(_from_arrow(column.dictionary))
        return Coded(_codes(column.indices), distinct, kind.ordered, declared=True)
    if getattr(kind, "extension_name", "") in ("pandas.interval", "pandas.period"):
        return cells_of(kind.to_pandas_dtype().__from_arrow__(column))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    return column


def _from_dictionaries(chunks: list[Any]) -> Coded:
    """One set of codes for all chunks. Arrow's own union fails on nulls and on narrow codes."""
    joined = factorize(_from_arrow(pa.chunked_array([chunk.dictionary for chunk in chunks])))
    ends = np.cumsum([len(chunk.dictionary) for chunk in chunks])
    codes = [
        np.append(new_codes, -1).take(_codes(chunk.indices))
        for chunk, new_codes in zip(chunks, np.split(joined.codes, ends[:-1]), strict=True)
    ]
    return Coded(np.concatenate(codes), joined.distinct, chunks[0].type.ordered, declared=True)


def _from_polars(column: Any) -> Any:
    dtype = type(column.dtype).__name__
    if dtype in ("Object", "Int128", "UInt128"):
        return objects(column.to_list())
    if dtype == "Categorical":  # its categories are shared by the process, not declared by the user
        column = column.cast(str)
    cells = _from_arrow(column.to_arrow())
    return cells._replace(ordered=True) if dtype == "Enum" else cells


def _from_masked(column: Any) -> Any:
    data, mask = np.asarray(column.data), np.ma.getmaskarray(column)
    if data.dtype.kind == "f":
        return np.where(mask, np.nan, data)
    return Coded(np.where(mask, -1, np.arange(len(data))), data) if mask.any() else data


def _codes(indices: Any) -> np.ndarray:
    if indices.null_count or not pa.types.is_signed_integer(indices.type):
        indices = indices.cast(pa.int32()).fill_null(-1)
    return indices.to_numpy()


def objects(values: Any) -> np.ndarray:
    """A 1-D object array of `values`, even if they are tuples."""
    return np.fromiter(values, dtype=object, count=len(values))


def is_text(cells: Any) -> bool:
    """Whether `cells` is an Arrow array of strings."""
    return isinstance(cells, (pa.Array, pa.ChunkedArray)) and (
        pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type)
    )


def native_array(cells: Any) -> np.ndarray | None:
    """Numbers, booleans, dates or times as an ndarray, with NaN or NaT if missing; else None."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.kind in "fiubMm" else None
    kind = cells.type
    if kind in _NUMBER_TYPES:
        if cells.null_count and pa.types.is_boolean(kind):
            cells = cells.cast(pa.float32())
    elif pa.types.is_time(kind):
        since_midnight = cells.cast(pa.time64("us"), safe=False)
        cells = since_midnight.cast(pa.int64()).cast(pa.duration("us"))
    elif not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)):
        return None
    return cells.to_numpy(zero_copy_only=False)


def time_zone(cells: Any) -> str | None:
    """The time zone of an array of timestamps, if it has one."""
    return None if isinstance(cells, np.ndarray) else getattr(cells.type, "tz", None)


def to_list(cells: Any) -> list[Any]:
    """The cells of an ndarray or Arrow array as scalars."""
    if not isinstance(cells, np.ndarray):
        return cells.to_pylist()
    return list(cells) if cells.dtype.kind in "Mm" else cells.tolist()


def factorize(cells: Any) -> Coded:
    """Cells as codes into their distinct values. Missing values may be among them."""
    if isinstance(cells, Coded):
        return drop_unused(cells)
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "iubf" and cells.dtype.isnative and cells.dtype.char not in "eg":
            cells = pa.array(cells)
        elif cells.dtype.kind in "iufMm":
            distinct, codes = np.unique(cells, return_inverse=True)
            return Coded(codes, distinct)
        else:
            return _factorize_objects(cells.tolist())
    try:
        encoded = pc.dictionary_encode(cells)
    except pa.ArrowNotImplementedError:
        return _factorize_objects(cells.to_pylist())
    return Coded(_codes(encoded.indices), encoded.dictionary)


def _factorize_objects(values: list[Any]) -> Coded:
    try:
        distinct = dict.fromkeys(values)
    except TypeError:  # an unhashable cell, which the caller names when it reads the values
        return Coded(np.arange(len(values)), objects(values))
    code_of = dict(zip(distinct, range(len(distinct)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, values), dtype=np.int32, count=len(values))
    return Coded(codes, objects(distinct))


def drop_unused(cells: Coded) -> Coded:
    """The same cells, with only the distinct values that occur."""
    used = np.zeros(len(cells.distinct) + 1, dtype=bool)
    used[cells.codes] = True
    kept = np.flatnonzero(used[:-1])
    if len(kept) == len(cells.distinct):
        return cells
    new_codes = np.full(len(used), -1, dtype=np.int32)
    new_codes[kept] = np.arange(len(kept))
    return cells._replace(codes=new_codes.take(cells.codes), distinct=cells.distinct.take(kept))


def distinct_values(cells: Coded, subject: str) -> list[Any]:
    """The distinct values as built-in values, None if missing. Errors begin with `subject`."""
    if is_text(cells.distinct):
        return cells.distinct.to_pylist()
    try:
        return [plain(value) for value in to_list(cells.distinct)]
    except (TypeError, ValueError) as error:
        raise type(error)(f"{subject}: {error}.") from None
