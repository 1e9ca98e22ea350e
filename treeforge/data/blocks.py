"""Rows of a table as encoded numbers, block by block, whatever holds them."""

import zlib
from functools import cache
from typing import Any

import numpy as np

from treeforge.data.column import Column
from treeforge.data.containers import FLOAT_DTYPES, to_floats
from treeforge.lazy import cached_property

FEWEST_JUDGED = 50
"""Fewer rows than this say too little to call a column broken."""
_GLIMPSED_ROWS = 16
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

    def encoded(self) -> "Source":
        """The same rows, with nothing left to encode."""
        return self

    def cells(self, position: int) -> Any:
        """A column of categories as the caller gave it."""
        raise NotImplementedError

    def glimpse(self) -> np.ndarray | None:
        """A few rows, spread evenly, as C-ordered float64 of shape (columns, rows), if it can tell.

        Nothing is encoded for their sake, so read all rows first.
        """
        return None

    def select(self, positions: list[int]) -> "Source":
        """Some of the columns of a source that gives a `glimpse`."""
        raise NotImplementedError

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


class Outline(Source):
    """The size of a table, without its cells."""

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


class MatrixSource(Source):
    """A dense array of numbers, or its columns at `positions`."""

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

    def glimpse(self) -> np.ndarray:
        columns = self._values[:: self.n_rows // _GLIMPSED_ROWS | 1].T
        own = columns if self._positions is None else columns[self._positions]
        return np.ascontiguousarray(own, np.float64)

    def select(self, positions: list[int]) -> Source:
        own = self._positions
        return MatrixSource(self._values, [own[at] for at in positions] if own else positions)


class ColumnSource(Source):
    """`pending` holds the `Column` of each position whose data still needs encoding."""

    def __init__(self, n_rows: int, data: list[Any], pending: dict[int, Column]) -> None:
        self._data, self._pending = data, pending
        self.n_rows, self.n_columns = n_rows, len(data)
        self._step = n_rows // _GLIMPSED_ROWS | 1
        size = -(-n_rows // self._step)
        self._glimpsed = {at: np.zeros(size) for at in pending} if n_rows >= FEWEST_JUDGED else {}

    def block(self, start: int, stop: int) -> list[np.ndarray]:
        pending, stop = self._pending, min(stop, self.n_rows)
        return [
            self._encode(position, start, stop) if position in pending else data[start:stop]
            for position, data in enumerate(self._data)
        ]

    def _encode(self, position: int, start: int, stop: int) -> np.ndarray:
        values = _encoder()(self._pending[position], self._data[position], start, stop)
        if self._glimpsed:
            step = self._step
            self._glimpsed[position][-(-start // step) : -(-stop // step)] = values[
                -start % step :: step
            ]
        return values

    def encoded(self) -> Source:
        return ColumnSource(self.n_rows, self.block(0, self.n_rows), {})

    def cells(self, position: int) -> Any:
        return self._data[position]

    def glimpse(self) -> np.ndarray:
        step, encoded = self._step, self._glimpsed
        lines = [
            encoded[at] if at in encoded else data[::step] for at, data in enumerate(self._data)
        ]
        return np.array(lines, np.float64)

    def select(self, positions: list[int]) -> Source:
        pending = {
            new: self._pending[at] for new, at in enumerate(positions) if at in self._pending
        }
        return ColumnSource(self.n_rows, [self._data[at] for at in positions], pending)


class SparseSource(Source):
    """A SciPy sparse matrix or array."""

    is_sparse = True

    def __init__(self, values: Any) -> None:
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
