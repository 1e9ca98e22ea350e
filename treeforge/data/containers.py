"""Recognise the caller's container, and hand out its columns without copying them."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

FLOAT_DTYPES = frozenset(map(np.dtype, (np.float64, np.float32)))
_KERNEL_DTYPES = FLOAT_DTYPES | frozenset(map(np.dtype, (np.int64, np.int32)))


class Table(NamedTuple):
    """Any input, seen as columns. `matrix` is set if one 2-D array, dense or sparse, has all.

    `is_keyed` marks rows given as mappings, whose order of names may mean nothing.
    """

    names: tuple[Any, ...] | None
    shape: tuple[int, int]
    column: Callable[[int], Any]
    matrix: Any = None
    is_keyed: bool = False


def is_instance(value: Any, module: str, *class_names: str) -> bool:
    """`isinstance` for a library that need not be imported."""
    library = sys.modules.get(module)
    return isinstance(value, tuple([getattr(library, name, ()) for name in class_names]))


def is_sparse(value: Any) -> bool:
    """Whether `value` is a SciPy sparse matrix or array."""
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_frame(value: Any) -> bool:
    """Whether `value` is a table with named columns."""
    return (
        is_instance(value, "pandas", "DataFrame")
        or is_instance(value, "polars", "DataFrame")
        or is_instance(value, "pyarrow", "Table", "RecordBatch")
    )


def open_table(X: Any) -> Table:
    """View a frame, array, sparse matrix, list of rows or mapping of columns as a `Table`."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return _array_table(X)
    if is_instance(X, "pandas", "DataFrame"):
        return _pandas_table(X)
    if is_instance(X, "polars", "DataFrame"):
        return Table(tuple(X.columns), X.shape, X.get_columns().__getitem__)
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        names = X.schema.names
        while names and names[-1].startswith("__index_level_"):  # pandas' row labels
            names.pop()
        return Table(tuple(names), (X.num_rows, len(names)), X.column)
    if is_sparse(X):
        _require_two_dimensions(X.shape)
        return Table(None, X.shape, lambda position: np.empty(0, X.dtype), X)
    if is_instance(X, "polars", "LazyFrame"):
        raise TypeError("X is a Polars LazyFrame; call .collect() on it first.")
    if is_instance(X, "pyarrow", "RecordBatchReader"):
        return open_table(_read_all(X))
    if isinstance(X, Iterator):
        raise TypeError(f"X is a {type(X).__name__}, which can be read only once; pass list(X).")
    if _holds_named_columns(X):
        import pandas as pd

        return open_table(pd.DataFrame(X))
    if isinstance(X, Mapping) or hasattr(X, "_asdict"):
        return _record_table([X])
    if isinstance(X, (list, tuple)) and X and as_record(X[0]) is not None:
        return _record_table(X)
    return _array_table(as_array(X, "X"))


def as_record(row: Any) -> Mapping[Any, Any] | None:
    """A mapping, named tuple, Series or database row as a mapping; None for any other row."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return row._asdict()
    if is_instance(row, "pandas", "Series"):
        return dict(zip(row.index.tolist(), row.tolist(), strict=True))
    if isinstance(row, np.void) and row.dtype.names:
        return {name: row[name] for name in row.dtype.names}
    return dict(row) if hasattr(row, "keys") and not is_frame(row) else None


def _record_table(rows: Sequence[Any]) -> Table:
    """Cells stay objects: beside a None, pandas would round large integers to floats."""
    records: list[Any] = [row if type(row) is dict else as_record(row) for row in rows]
    for position, record in enumerate(records):
        if record is None:
            raise ValueError(f"Row 0 of X has names, but row {position} has none.")
    names = tuple(dict.fromkeys(chain.from_iterable(records)))

    def column(position: int) -> np.ndarray:
        name = names[position]
        values = [record.get(name) for record in records]
        is_float = type(values[0]) is float and set(map(type, values)) == {float}
        return np.fromiter(values, np.float64 if is_float else object, len(values))

    return Table(names, (len(records), len(names)), column, is_keyed=isinstance(rows[0], Mapping))


def _read_all(reader: Any) -> Any:
    table = reader.read_all()
    if not table.num_rows:
        raise ValueError(
            "X is a record batch reader with no rows left. To use its rows more than once, "
            "pass the table that its read_all() gives."
        )
    return table


def _pandas_table(frame: Any) -> Table:
    names = tuple(frame.columns.tolist())
    column = frame._get_column_array  # private, but ten times cheaper than making a Series
    is_matrix = names and frame._mgr.is_single_block and _is_numeric_array(column(0))
    return Table(names, frame.shape, column, frame.to_numpy() if is_matrix else None)


def _array_table(array: Any) -> Table:
    _require_two_dimensions(array.shape)
    matrix = array if _is_numeric_array(array) else None
    return Table(None, array.shape, array.T.__getitem__, matrix)


def as_array(values: Any, name: str) -> Any:
    """`values` as an ndarray, masked if it was. Lists keep their types: 1 beside "a" stays 1."""
    if is_instance(values, "numpy.ma", "MaskedArray"):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length: {error}") from None
    if array.dtype.kind in "USm" and isinstance(values, (list, tuple)):
        return np.array(values, dtype=object)
    return array


def as_column(values: Any, name: str) -> Any:
    """A series as its underlying column, and all else as an ndarray of any shape."""
    if type(values) is np.ndarray:
        return values
    if is_instance(values, "pandas", "Series", "Index"):
        return values._values
    if (
        is_instance(values, "pandas.api.extensions", "ExtensionArray")
        or is_instance(values, "polars", "Series")
        or is_instance(values, "pyarrow", "Array", "ChunkedArray")
    ):
        return values
    if is_sparse(values):
        raise ValueError(f"Sparse {name} is not supported; pass {name}.toarray().")
    return as_array(values, name)


def is_kernel_ready(values: Any) -> bool:
    """Whether the kernels can read `values` in place."""
    return type(values) is np.ndarray and values.dtype in _KERNEL_DTYPES and values.flags.aligned


def to_floats(values: np.ndarray) -> np.ndarray:
    """A copy of a numeric array in the narrowest float type that holds it."""
    return values.astype(np.float32 if values.itemsize <= 2 else np.float64)


def _is_numeric_array(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "fiub"


def _holds_named_columns(X: Any) -> bool:
    """A mapping of columns or a structured array."""
    if isinstance(X, Mapping):
        return all(map(np.ndim, X.values()))
    return isinstance(X, np.ndarray) and X.dtype.names is not None


def _require_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while X must have dim <= 2.")
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead. Reshape your "
            "data with array.reshape(-1, 1) if it is one feature, or array.reshape(1, -1) if it "
            "is one row; from a frame, select frame[[name]], or frame.iloc[[row]]."
        )
