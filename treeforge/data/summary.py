"""The range, deciles and missing values of each training column, in encoded numbers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import scalar_from_json, scalar_to_json
from treeforge.lazy import cached_property
from treeforge.threads import ordered_map

if TYPE_CHECKING:
    from treeforge.data.blocks import Source

_FEW_CELLS = 1 << 13
_CACHED_CELLS = 1 << 16
_VECTOR_CELLS = 512
_TASK_CELLS = 1 << 19  # the second pass finds so many in the cache
_FEWEST_ROWS = 128
_TENTHS = np.arange(1, 10)
_SAMPLED_ROWS, _FEWEST_SAMPLED, _SAMPLED_CELLS = 4096, 256, 1 << 17
_MOST_SAMPLED_COLUMNS = 2000  # their deciles would outweigh a small model
FEWEST_FOR_DECILES = 50  # the deciles of fewer rows would give the rows away
_GOLDEN_RATIO = 0.6180339887498949


class Summary:
    """`low`, `high` and `n_missing` have an entry for each column. No range is NaN to NaN."""

    deciles: NDArray[np.float64] | None = None
    """Of shape (2, 9, columns): the deciles, and the share of the values at or below each.

    They come from a sample of the rows. Sparse, very wide and tiny tables have none, nor do older
    models.
    """

    def __init__(self, n_rows: int, figures: NDArray[np.float64], deciles: Any = None) -> None:
        self.n_rows, self.figures, self.deciles = n_rows, figures, deciles

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self.n_rows, self.figures, self.deciles)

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
        deciles = None if self.deciles is None else self.deciles[:, :, positions]
        return Summary(self.n_rows, self.figures[:, positions], deciles)

    def to_json(self) -> dict[str, Any]:
        """The summary as data that `json.dumps` accepts."""
        low, high = (list(map(scalar_to_json, ends.tolist())) for ends in (self.low, self.high))
        n_missing = self.n_missing.astype(np.int64).tolist()
        data = {"n_rows": self.n_rows, "low": low, "high": high, "n_missing": n_missing}
        if self.deciles is not None:
            for name, part in zip(("deciles", "decile_shares"), self.deciles, strict=True):
                data[name] = [list(map(scalar_to_json, column)) for column in part.T.tolist()]
        return data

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
        if "deciles" in data:
            parts = data["deciles"], data["decile_shares"]
            cells = [[list(map(scalar_from_json, column)) for column in part] for part in parts]
            summary.deciles = np.array(cells, np.float64).swapaxes(1, 2)
            if summary.deciles.shape != (2, len(_TENTHS), n_columns):
                raise ValueError("the deciles do not fit the columns")
        return summary


class _Deferred(Summary):
    """Measuring would show in the time of a tiny fit; copying the cells does not."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self.n_rows, self._cells = len(cells), cells

    def __getstate__(self) -> dict[str, Any]:
        """For skops, which passes over `__reduce__` and must not store the training cells."""
        return {"n_rows": self.n_rows, "figures": self.figures, "deciles": self.deciles}

    @cached_property
    def figures(self) -> NDArray[np.float64]:  # type: ignore[override]
        return _measure(self._cells)

    @cached_property
    def deciles(self) -> NDArray[np.float64] | None:  # type: ignore[override]
        return _sampled_deciles(self._cells, self.n_rows)


def summarize(source: "Source", n_threads: int = 1) -> Summary:
    """The summary of all rows of `source`."""
    if source.is_sparse:
        return Summary(source.n_rows, _measure_sparse(source.matrix))
    block = source.block(0, source.n_rows)
    is_list = isinstance(block, list)
    if source.n_rows * source.n_columns <= _FEW_CELLS:
        return _Deferred(np.array(block, np.float64).T if is_list else block.copy())
    figures = _measure_block(block, source.n_rows, n_threads)
    return Summary(source.n_rows, figures, _sampled_deciles(block, source.n_rows))


def _measure_block(block: Any, n_rows: int, n_threads: int) -> NDArray[np.float64]:
    if not isinstance(block, list):
        step = max(_FEWEST_ROWS, _TASK_CELLS // block.shape[1])
        parts = [block[at : at + step] for at in range(0, n_rows, step)]
        found = list(ordered_map(_measure_matrix, parts, n_threads))
        return _merge(np.array(found)) if found[1:] else found[0]
    step = _CACHED_CELLS // n_rows
    if step < 16:  # long columns are measured in place
        return np.array(list(map(_measure_column, block)), np.float64).T
    groups = (np.array(block[at : at + step], np.float64) for at in range(0, len(block), step))
    return np.hstack([_measure(group.T) for group in groups])


def _sampled_deciles(block: Any, n_rows: int) -> NDArray[np.float64] | None:
    is_list = isinstance(block, list)
    n_columns = len(block) if is_list else block.shape[1]
    if n_columns > _MOST_SAMPLED_COLUMNS or n_rows < FEWEST_FOR_DECILES:
        return None
    size = min(_SAMPLED_ROWS, max(_FEWEST_SAMPLED, _SAMPLED_CELLS // n_columns))
    rows: Any = slice(None)
    if size < n_rows:  # a row from each of many equal runs, at places that follow no period
        runs = np.arange(size)
        rows = ((runs + runs * _GOLDEN_RATIO % 1) * (n_rows / size)).astype(np.intp)
    return deciles_of(np.array([cells[rows] for cells in block]).T if is_list else block[rows])


def deciles_of(cells: NDArray[Any]) -> NDArray[np.float64]:
    """`Summary.deciles` of a matrix. They are NaN for a column with no value."""
    columns = np.array(cells.T, np.float64, order="C")
    columns.sort()
    n_present = np.count_nonzero(columns == columns, axis=1)
    places = np.maximum((_TENTHS[:, None] * n_present - 1) // 10, 0)
    values = columns[np.arange(len(columns)), places]
    counts = [
        column.searchsorted(own, "right") for column, own in zip(columns, values.T, strict=True)
    ]
    return np.array([values, np.transpose(counts) / np.where(n_present, n_present, np.nan)])


def merge(summaries: Sequence[Summary]) -> Summary:
    """The summary of several tables of the same columns, end to end."""
    figures = _merge(np.array([summary.figures for summary in summaries]))
    n_rows = sum(each.n_rows for each in summaries)
    parts = [x for x in summaries if x.deciles is not None or x.n_rows >= FEWEST_FOR_DECILES]
    if not parts or any(part.deciles is None for part in parts):
        return Summary(n_rows, figures)
    if len(parts) == 1:
        return Summary(n_rows, figures, parts[0].deciles)
    by_column = [_merge_deciles(parts, position) for position in range(figures.shape[1])]
    return Summary(n_rows, figures, np.stack(by_column, axis=2))


@np.errstate(all="ignore")
def _merge_deciles(parts: Sequence[Any], position: int) -> NDArray[np.float64]:
    """Each part's distribution is taken to be even between its deciles."""
    parts = [part for part in parts if not np.isnan(part.deciles[0, 0, position])]
    if not parts:
        return np.full((2, len(_TENTHS)), np.nan)
    candidates = np.unique([part.deciles[0, :, position] for part in parts])
    weights, at_most = [], []
    for part in parts:
        low, high, n_missing = part.figures[:, position]
        values, shares = part.deciles[:, :, position]
        weights.append(part.n_rows - n_missing)
        at_most.append(np.interp(candidates, [low, *values, high], [0, *shares, 1]))
    shares = np.average(at_most, axis=0, weights=weights)
    chosen = shares.searchsorted(_TENTHS / 10 - 0.01).clip(max=len(shares) - 1)
    return np.array([candidates[chosen], shares[chosen]])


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
