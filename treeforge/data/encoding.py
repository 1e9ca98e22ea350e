"""Encode many cells of one column at once: `Column.encode_value` for a batch.

Only cells whose type fits the column take a vectorised route. All else, and so every error, goes
through `encode_value`, once for each distinct value. Text that matches exactly is never folded.
"""

from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.cells import (
    FEW_CELLS,
    Coded,
    cells_of,
    drop_unused,
    factorize,
    is_text,
    native_array,
    time_zone,
    to_list,
)
from treeforge.data.column import Column
from treeforge.data.containers import is_kernel_ready, to_floats
from treeforge.data.quantities import cast_plain, tidy, without_markers
from treeforge.data.scalars import ticks_to_microseconds
from treeforge.data.spelling import fold

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, type(None)}


def encode_rows(column: Column, data: Any, start: int, stop: int) -> np.ndarray:
    """The given rows of a column of any library, encoded."""
    return encode_cells(column, cells_of(data, start, stop))


def encode_cells(column: Column, cells: Any) -> np.ndarray:
    """Cells in any of the three forms as a 1-D array of float64, float32, int64 or int32."""
    if isinstance(cells, Coded):
        return _encode_coded(column, cells)
    if not column.is_coded:
        if is_text(cells) and len(cells) > FEW_CELLS:
            cells = _cast_text(column, cells)
        values = _encode_native(column, cells)
        if values is not None:
            return _without_marked(column, values) if column.marker_numbers else values
    if len(cells) <= FEW_CELLS:
        return _encode_each(column, cells)
    if is_text(cells) and column.is_text:
        return _encode_text(column, cells)
    coded = factorize(cells)
    return spread(column, _encode_each(column, coded.distinct), coded.codes)


def code_dtype(column: Column) -> type:
    """The narrowest float type that holds every encoded value of `column`."""
    return np.float32 if column.is_coded and len(column.categories) <= 2**24 else np.float64


def spread(column: Column, values: Any, codes: np.ndarray) -> np.ndarray:
    """The value of each cell's code; NaN where the code is -1."""
    table: np.ndarray = np.empty(len(values) + 1, code_dtype(column))
    table[:-1] = values
    table[-1] = np.nan
    return table.take(codes)


def are_plain_numbers(cells: Any) -> bool:
    """Whether `cells` is an object array of nothing but numbers and None."""
    if not isinstance(cells, np.ndarray) or cells.dtype != object:
        return False
    return all(set(map(type, part.tolist())) <= _PLAIN_NUMBERS for part in (cells[:8], cells))


def _cast_text(column: Column, cells: Any) -> Any:
    """Text as numbers or dates if Arrow can read all of it; else as it is."""
    if not column.notation:
        return cells
    markers = tuple(marker for marker in column.markers if isinstance(marker, str))
    values = cast_plain(without_markers(tidy(cells, markers)), column.kind, column.notation)
    return cells if values is None else values


def _without_marked(column: Column, values: np.ndarray) -> np.ndarray:
    return np.where(np.isin(values, column.marker_numbers), np.nan, values)


def _encode_each(column: Column, cells: Any) -> np.ndarray:
    return np.fromiter(map(column.encode_value, to_list(cells)), np.float64, len(cells))


def _encode_native(column: Column, cells: Any) -> np.ndarray | None:
    values = native_array(cells)
    if values is None:
        if column.is_numeric and are_plain_numbers(cells):
            try:
                return cells.astype(np.float64)
            except OverflowError:
                return None
        return None
    kind = values.dtype.kind
    if kind not in "Mm":
        if not column.is_numeric:
            return None
        return values if is_kernel_ready(values) else to_floats(values)
    fits = column.kind == ("datetime" if kind == "M" else "duration")
    if fits and bool(time_zone(cells)) == bool(column.time_zone):
        return ticks_to_microseconds(values)
    return None


def _encode_coded(column: Column, cells: Coded) -> np.ndarray:
    if len(cells.distinct) > max(len(cells.codes), FEW_CELLS):
        cells = drop_unused(cells)
    try:
        values = encode_cells(column, cells.distinct)
    except (TypeError, ValueError):  # a category of the wrong type matters only if a row holds it
        cells = drop_unused(cells)
        values = encode_cells(column, cells.distinct)
    return spread(column, values, cells.codes)


def _encode_text(column: Column, cells: Any) -> np.ndarray:
    if len(cells) < len(column.categories) // 8:  # index_in would hash every category again
        return _encode_each(column, cells)
    if "arrow" not in column.cache:
        # Python's text may hold lone surrogates. Arrow's cannot, so those match nothing.
        texts = [text.encode(errors="surrogatepass") for text in column.categories]
        column.cache["arrow"] = (
            pa.array([*texts, None], pa.large_binary()).view(pa.large_string()),
            np.append(np.arange(len(column.categories)), np.nan),
        )
    known, values = column.cache["arrow"]
    positions = pc.index_in(cells, value_set=known)
    if not positions.null_count:
        found = positions.to_numpy()
        return spread(column, values, found) if cells.null_count else found
    is_inexact = positions.is_null()
    encoded = spread(column, values, positions.fill_null(-1).to_numpy())
    inexact = factorize(cells.filter(is_inexact))
    folded = map(fold, inexact.distinct.to_pylist())
    codes = np.fromiter(map(column.folded_codes.get, folded, repeat(column.unseen)), np.float64)
    encoded[is_inexact.to_numpy(zero_copy_only=False)] = codes.take(inexact.codes)
    return encoded
