"""The range and the missing values of each training column, in encoded numbers."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import scalar_from_json, scalar_to_json
from treeforge.threads import ordered_map

if TYPE_CHECKING:
    from treeforge.data.blocks import Source

_FEW_CELLS = 1 << 13
_CACHED_CELLS = 1 << 16
_VECTOR_CELLS = 512
_TASK_CELLS = 1 << 19  # the second pass finds so many in the cache
_FEWEST_ROWS = 128


class Summary:
    """`low`, `high` and `n_missing` have an entry for each column. No range is NaN to NaN."""

    def __init__(self, n_rows: int, figures: NDArray[np.float64]) -> None:
        self.n_rows, self.figures = n_rows, figures

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self.n_rows, self.figures)

    @property
    def low(self) -> NDArray[np.float64]:
        """The lowest value."""
        return self.figures[0]

    @property
    def high(self) -> NDArray[np.float64]:
        """The highest value."""
        return self.figures[1]

    @property
    def n_missing(self) -> NDArray[np.float64]:
        """The number of missing values."""
        return self.figures[2]

    def select(self, positions: Sequence[int]) -> "Summary":
        """The summary of some columns."""
        return Summary(self.n_rows, self.figures[:, positions])

    def to_json(self) -> dict[str, Any]:
        """The summary as data that `json.dumps` accepts."""
        low, high = (list(map(scalar_to_json, ends.tolist())) for ends in (self.low, self.high))
        n_missing = self.n_missing.astype(np.int64).tolist()
        return {"n_rows": self.n_rows, "low": low, "high": high, "n_missing": n_missing}

    @staticmethod
    def from_json(data: Any, n_columns: int) -> "Summary":
        """The inverse of `to_json`."""
        lines = [list(map(scalar_from_json, data[name])) for name in ("low", "high", "n_missing")]
        summary = Summary(data["n_rows"], np.array(lines, np.float64))
        if (
            type(summary.n_rows) is not int
            or not 0 < summary.n_rows < 2**63
            or summary.figures.shape != (3, n_columns)
            or not ((summary.n_missing >= 0) & (summary.n_missing <= summary.n_rows)).all()
        ):
            raise ValueError("the summary does not fit the columns")
        return summary


class _Deferred(Summary):
    """Measuring would show in the time of a tiny fit; copying the cells does not."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self.n_rows, self._cells = len(cells), cells

    def __getstate__(self) -> dict[str, Any]:
        """For skops, which passes over `__reduce__` and must not store the training cells."""
        return {"n_rows": self.n_rows, "figures": self.figures}

    @cached_property
    def figures(self) -> NDArray[np.float64]:  # type: ignore[override]
        return _measure(self._cells)


def summarize(source: "Source", n_threads: int = 1) -> Summary:
    """The summary of all rows of `source`."""
    if source.is_sparse:
        return Summary(source.n_rows, _measure_sparse(source.matrix))
    block = source.block(0, source.n_rows)
    is_list = isinstance(block, list)
    if source.n_rows * source.n_columns <= _FEW_CELLS:
        return _Deferred(np.array(block, np.float64).T if is_list else block.copy())
    if not is_list:
        step = max(_FEWEST_ROWS, _TASK_CELLS // source.n_columns)
        parts = [block[at : at + step] for at in range(0, len(block), step)]
        found = list(ordered_map(_measure_matrix, parts, n_threads))
        return Summary(source.n_rows, _merge(np.array(found)) if found[1:] else found[0])
    step = _CACHED_CELLS // source.n_rows
    if step < 16:  # long columns are measured in place
        return Summary(source.n_rows, np.array(list(map(_measure_column, block)), np.float64).T)
    groups = (np.array(block[at : at + step], np.float64) for at in range(0, len(block), step))
    return Summary(source.n_rows, np.hstack([_measure(group.T) for group in groups]))


def merge(summaries: Sequence[Summary]) -> Summary:
    """The summary of several tables of the same columns, end to end."""
    figures = _merge(np.array([summary.figures for summary in summaries]))
    return Summary(sum(summary.n_rows for summary in summaries), figures)


def _merge(parts: NDArray[np.float64]) -> NDArray[np.float64]:
    low, high, n_missing = parts.swapaxes(0, 1)
    return np.array([np.fmin.reduce(low), np.fmax.reduce(high), n_missing.sum(axis=0)])


def _measure(cells: NDArray[Any]) -> NDArray[np.float64]:
    figures = np.zeros((3, cells.shape[1]))
    figures[0], figures[1] = cells.min(axis=0), cells.max(axis=0)
    if np.isnan(figures[0]).any():
        figures[0], figures[1] = np.fmin.reduce(cells), np.fmax.reduce(cells)
        figures[2] = np.count_nonzero(np.isnan(cells), axis=0)
    return figures


def _measure_column(cells: NDArray[Any]) -> tuple[Any, Any, int]:
    low = cells.min()
    if low == low:
        return low, cells.max(), 0
    return np.fmin.reduce(cells), np.fmax.reduce(cells), int(np.count_nonzero(np.isnan(cells)))


def _measure_matrix(cells: NDArray[Any]) -> NDArray[np.float64]:
    """NumPy reduces short rows slowly, so several are laid side by side."""
    n_rows, n_columns = cells.shape
    abreast = min(_VECTOR_CELLS // n_columns, n_rows)
    if abreast < 2 or not cells.flags.c_contiguous:
        return _measure(cells)
    n_even = n_rows - n_rows % abreast
    wide = _measure(cells[:n_even].reshape(-1, abreast * n_columns))
    parts = wide.reshape(3, abreast, n_columns).swapaxes(0, 1)
    if n_even < n_rows:
        parts = np.concatenate([parts, _measure(cells[n_even:])[None]])
    return _merge(parts)


def _measure_sparse(matrix: Any) -> NDArray[np.float64]:
    n_rows, n_columns = matrix.shape
    figures = np.zeros((3, n_columns))
    figures[:2, np.bincount(matrix.indices, minlength=n_columns) == n_rows] = np.nan  # no zero
    np.fmin.at(figures[0], matrix.indices, matrix.data)
    np.fmax.at(figures[1], matrix.indices, matrix.data)
    figures[2] = np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=n_columns)
    return figures
