"""Put values into some cells of a table, in its own library and types."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from treeforge.data.cells import Coded, cells_of, native_array, objects
from treeforge.data.containers import as_array, is_frame, is_instance, is_sparse, open_table


def as_fillable(X: Any) -> Any:
    """`X` as a frame or an array. Whatever else has named columns becomes a pandas frame."""
    if is_sparse(X):
        raise TypeError("Sparse input is not supported: its filled form is dense. Use X.toarray().")
    table = open_table(X)
    if table.names is None:
        array = as_array(X, "X")
        return array.astype(object) if array.dtype.kind in "US" else array
    if is_frame(X):
        return X
    return pd.DataFrame({name: table.column(k) for k, name in enumerate(table.names)})


def native_kind(data: Any) -> str:
    """NumPy's letter for the type of a column of any library; "O" for text and all else.

    It is "n" for the null type of Arrow and Polars.
    """
    cells = cells_of(data, 0, 0)
    if isinstance(cells, pa.NullArray):
        return "n"
    empty = native_array(cells.distinct if isinstance(cells, Coded) else cells)
    return "O" if empty is None else empty.dtype.kind


def _order(holes: np.ndarray) -> np.ndarray:
    """Where each cell is found, once the values for the holes are appended to the column."""
    return np.where(holes, len(holes) + holes.cumsum() - 1, np.arange(len(holes)))


def _fill_pandas(column: Any, holes: np.ndarray, values: list[Any], keeps_type: bool) -> Any:
    if not keeps_type:
        return pd.Series(values, column.index, name=column.name)
    if isinstance(column.dtype, pd.ArrowDtype):
        filled = _fill_arrow(column.array.__arrow_array__(), holes, values, keeps_type)
        return pd.Series(pd.arrays.ArrowExtensionArray(filled), column.index, name=column.name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.cat.categories
        column = column.cat.add_categories([v for v in dict.fromkeys(values) if v not in known])
    added = pd.Series(objects(values), dtype=object, name=column.name).astype(column.dtype)
    return pd.concat([column, added]).take(_order(holes)).set_axis(column.index)


def _fill_arrow(column: Any, holes: np.ndarray, values: list[Any], keeps_type: bool) -> Any:
    added, kind = pa.array(values), column.type
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if not keeps_type:
        whole = pa.chunked_array([added])
    elif pa.types.is_string_view(kind):  # Arrow cannot take from it
        return _fill_arrow(column.cast(pa.large_string()), holes, values, True).cast(kind)
    else:
        if pa.types.is_dictionary(kind):
            added = added.cast(kind.value_type).dictionary_encode()
        whole = pa.chunked_array([*chunks, added.cast(kind)]).take(_order(holes))
    return whole if isinstance(column, pa.ChunkedArray) else whole.combine_chunks()


def _fill_polars(column: Any, holes: np.ndarray, values: list[Any], keeps_type: bool) -> Any:
    if not keeps_type:
        return type(column)(column.name, values)
    added = type(column)(column.name, values, column.dtype)
    return column.clone().append(added).gather(_order(holes))


def _fill_numpy(column: Any, holes: np.ndarray, values: list[Any], keeps_type: bool) -> Any:
    column = column.copy() if keeps_type else column.astype(object)
    column[holes] = objects(values)
    return column


def filled_table(
    X: Any,
    positions: list[int],
    holes: np.ndarray,
    values_for: Callable[[int, str], list[Any]],
) -> Any:
    """A copy of the columns of `X` at `positions`, with values where `holes[row, k]`.

    `values_for(k, native_kind)` gives those of column k. A column of nothing but None or NaN has
    only its library's guess for a type, and takes that of the values if it cannot hold them.
    """
    table = open_table(X)

    def filled(fill: Callable[..., Any], k: int, column: Any) -> Any:
        if not holes[:, k].any():
            return column
        values = values_for(k, kind := native_kind(table.column(positions[k])))
        are_suited = isinstance(values[0], int | float) if kind == "f" else kind != "n"
        try:
            return fill(column, holes[:, k], values, are_suited or not holes[:, k].all())
        except Exception as error:  # each library has its own
            name = table.names[positions[k]] if table.names else positions[k]
            raise ValueError(
                f"The type of column {name!r} cannot hold the values that fill it, such as "
                f"{values[0]!r}. Convert it to the type it had at the fit."
            ) from error

    if is_instance(X, "pandas", "DataFrame"):
        frame = X.iloc[:, positions].copy()
        for k in np.flatnonzero(holes.any(axis=0)).tolist():
            frame.isetitem(k, filled(_fill_pandas, k, frame.iloc[:, k]))
        return frame
    if is_instance(X, "polars", "DataFrame"):
        return type(X)([filled(_fill_polars, k, X[:, at]) for k, at in enumerate(positions)])
    if is_frame(X):
        frame = X.select([*positions, *range(len(positions), X.num_columns)])  # and row labels
        for k, field in enumerate(list(frame.schema)[: len(positions)]):
            column = filled(_fill_arrow, k, frame.column(k))
            frame = frame.set_column(k, field.with_type(column.type), column)
        return frame
    return np.stack([filled(_fill_numpy, k, X[:, at]) for k, at in enumerate(positions)], axis=1)
