"""Bind a table to a schema, and read it as encoded numbers, block by block.

Arrow is imported only once a column needs it, so that plain arrays load NumPy alone.
"""

import zlib
from functools import cache, cached_property
from typing import Any

import numpy as np

from treeforge.data.containers import (
    FLOAT_DTYPES,
    Table,
    is_kernel_ready,
    is_sparse,
    open_table,
    to_floats,
)
from treeforge.data.names import match_columns, training_names
from treeforge.data.schema import Column, Kind, Schema, numeric_column, numeric_schema
from treeforge.data.summary import summarize

_CHECKED_RUNS, _CELLS_PER_RUN = 4, 2048


class Source:
    """Rows of a table, encoded by a schema on demand. Safe to read from several threads."""

    n_rows: int
    n_columns: int
    is_sparse = False

    def block(self, start: int, stop: int) -> Any:
        """Rows `start` to `stop`, possibly as read-only, strided views of the caller's data.

        The result is a 2-D float32 or float64 array; or a list with a 1-D float64, float32, int64
        or int32 array for each column; or, if `is_sparse`, a canonical float64 CSR array.
        A cell that does not fit its column raises an error that names the column.
        """
        raise NotImplementedError

    @property
    def matrix(self) -> Any:
        """The whole of a sparse input, as a canonical float64 CSR array."""
        raise AttributeError("Only a sparse source has a matrix; use dense().")

    def part(self, start: int, stop: int) -> "Source":
        """Rows `start` to `stop`, to be read by `block`."""
        return _Part(self, start, stop)

    def dense(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The rows as a C-ordered float64 matrix, which may be the caller's own: do not write."""
        block = self.block(start, self.n_rows if stop is None else stop)
        if isinstance(block, list):
            block = np.array(block, dtype=np.float64).T
        return np.ascontiguousarray(block.toarray() if self.is_sparse else block, dtype=np.float64)

    def checksum(self) -> int | None:
        """A CRC of a small table, or of a few runs of rows spread over a large one.

        Equal cells give equal sums in any container, and so do their float32 copies.
        """
        size = max(1, _CELLS_PER_RUN // self.n_columns)
        if self.n_rows <= _CHECKED_RUNS * size:
            rows = self.dense()
        else:
            starts = (k * (self.n_rows - size) // (_CHECKED_RUNS - 1) for k in range(_CHECKED_RUNS))
            rows = np.concatenate([self.dense(start, start + size) for start in starts])
        with np.errstate(over="ignore"):
            cells = rows.astype("<f4")
        cells[cells == 0], cells[np.isnan(cells)] = 0, np.nan  # each has several bit patterns
        return zlib.crc32(cells.data)


class _Outline(Source):
    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.n_rows, self.n_columns = n_rows, n_columns

    def checksum(self) -> None:
        return None


def copy_cells(lines: Any, room: np.ndarray) -> np.ndarray:
    """A matrix, or a list of its lines, copied to the start of the flat array `room`."""
    cells = room[: len(lines) * len(lines[0])].reshape(len(lines), -1)
    cells[...] = lines
    return cells


class _Part(Source):
    def __init__(self, whole: Source, start: int, stop: int) -> None:
        self._whole, self._start = whole, start
        self.n_rows, self.n_columns, self.is_sparse = stop - start, whole.n_columns, whole.is_sparse

    def block(self, start: int, stop: int) -> Any:
        return self._whole.block(self._start + start, self._start + stop)


class _MatrixSource(Source):
    def __init__(self, values: np.ndarray, positions: list[int] | None = None) -> None:
        self._values, self._positions = values, positions
        self.n_rows, self.n_columns = values.shape
        if positions is not None:
            self.n_columns = len(positions)

    def block(self, start: int, stop: int) -> np.ndarray:
        rows = self._values[start:stop]
        if self._positions is not None:
            rows = rows[:, self._positions]
        if rows.dtype in FLOAT_DTYPES and rows.flags.aligned:
            return rows
        return to_floats(rows)


class _ColumnSource(Source):
    """`pending` holds the `Column` of each position whose data still needs encoding."""

    def __init__(self, n_rows: int, data: list[Any], pending: dict[int, Column]) -> None:
        self._data, self._pending = data, pending
        self.n_rows, self.n_columns = n_rows, len(data)

    def block(self, start: int, stop: int) -> list[np.ndarray]:
        pending = self._pending
        return [
            _encoder()(pending[position], data, start, stop)
            if position in pending
            else data[start:stop]
            for position, data in enumerate(self._data)
        ]


class _SparseSource(Source):
    is_sparse = True

    def __init__(self, values: Any, columns: tuple[Column, ...]) -> None:
        for column in columns:
            if not column.is_numeric:
                raise ValueError(
                    f"A sparse X holds numbers only, but column {column.name!r} is of kind "
                    f"{column.kind!r}. Pass a dense array or a frame."
                )
        if values.dtype.kind == "c":
            raise ValueError("Complex data not supported in X.")
        self._values = values
        self.n_rows, self.n_columns = values.shape

    @cached_property
    def _rows(self) -> Any:
        return self._values.tocsr()

    @cached_property
    def matrix(self) -> Any:
        return self._canonical(self._rows)

    def block(self, start: int, stop: int) -> Any:
        if start == 0 and stop >= self.n_rows:
            return self.matrix
        return self._canonical(self._rows[start:stop])

    def _canonical(self, rows: Any) -> Any:
        from scipy.sparse import csr_array

        rows = csr_array(rows)  # a new object over the same buffers
        rows.check_format(full_check=True)  # the kernels trust the indices
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return rows.astype(np.float64, copy=False)


@cache
def _encoder() -> Any:
    from treeforge.data.encoding import encode_rows

    return encode_rows


def bind(schema: Schema, X: Any, owner: str = "the model") -> Source:
    """Match the columns of `X` to `schema`: by name if both have names, else by position.

    Extra named columns are ignored. `owner` is the model's name in error messages.
    """
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in FLOAT_DTYPES
        and X.shape[1] == len(schema.columns)
        and schema.is_plain
    ):
        return _MatrixSource(X)
    table = open_table(X)
    positions = match_columns(schema, table, owner)
    if schema.is_plain and type(table.matrix) is np.ndarray:
        return _MatrixSource(table.matrix, positions)
    return _source(schema.columns, table, positions, {})


def encode_training(
    X: Any, categorical_features: Any = "from_dtype", declared_levels: bool = False
) -> tuple[Schema, Source]:
    """The schema of `X` and `X` bound to it, reading each text column once.

    `categorical_features` lists further columns to treat as categories, by name, position or
    boolean mask. Unordered categories are the values present, sorted. With `declared_levels`, a
    categorical dtype keeps all its levels in their order and, ordered or not, is a "category".
    """
    table = open_table(X)
    named, names = table.names is not None, training_names(table)
    is_default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if is_default and table.matrix is not None:
        kind: Kind = "boolean" if table.matrix.dtype.kind == "b" else "number"
        columns = tuple([numeric_column(name, kind) for name in names])
        is_dense = type(table.matrix) is np.ndarray
        source = _MatrixSource(table.matrix) if is_dense else _source(columns, table, None, {})
        return Schema(columns, named, summarize(source)), source

    from treeforge.data.inference import learn_columns

    columns, encoded = learn_columns(table, names, categorical_features, declared_levels)
    source = _source(columns, table, None, encoded)
    return Schema(columns, named, summarize(source)), source


def outline(X: Any) -> tuple[Schema, Source]:
    """The names and the size of a training table whose cells another library will read."""
    table = open_table(X)
    return numeric_schema(training_names(table), table.names is not None), _Outline(*table.shape)


def infer_schema(
    X: Any, categorical_features: Any = "from_dtype", declared_levels: bool = False
) -> Schema:
    """The schema of a training table. See `encode_training` for the arguments."""
    return encode_training(X, categorical_features, declared_levels)[0]


def _source(
    columns: tuple[Column, ...],
    table: Table,
    positions: list[int] | None,
    encoded: dict[int, np.ndarray],
) -> Source:
    if table.matrix is not None:
        if type(table.matrix) is not np.ndarray and is_sparse(table.matrix):
            return _SparseSource(table.matrix, columns)
        if all(column.is_plain for column in columns):
            return _MatrixSource(table.matrix, positions)
    data, pending = [], {}
    for index, column in enumerate(columns):
        values = encoded.get(index)
        if values is None:
            values = table.column(index if positions is None else positions[index])
            if not (column.is_plain and is_kernel_ready(values)):
                pending[index] = column
        data.append(values)
    return _ColumnSource(table.shape[0], data, pending)
