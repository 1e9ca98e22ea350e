"""The values at which a column's partial dependence is computed."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.schema import Column
from treeforge.data.source import Source

Floats = NDArray[np.float64]

_BLOCK_CELLS = 1 << 22
_TIME_UNITS = (86_400e6, 1e6, 1.0)  # in microseconds


def column_cells(source: Source, positions: list[int]) -> Floats:
    """These columns, encoded, of shape (columns, rows). The others are not held all at once."""
    if source.is_sparse:
        return source.matrix[:, positions].toarray().T
    size = max(1, _BLOCK_CELLS // source.n_columns)
    cells = np.empty((len(positions), source.n_rows))
    for start in range(0, source.n_rows, size):
        block = source.block(start, min(start + size, source.n_rows))
        columns = block if isinstance(block, list) else block.T
        cells[:, start : start + size] = [columns[position] for position in positions]
    return cells


def _percentiles(values: Floats, shares: Floats) -> Floats:
    """Of sorted values, at Cunnane's plotting positions, as scikit-learn took them until 1.10."""
    return np.interp((len(values) + 0.2) * shares - 0.6, np.arange(len(values)), values)


def _spread(column: Column, values: Floats, resolution: int, shares: Floats) -> Floats:
    distinct = np.unique(values)
    if len(distinct) < resolution:
        return distinct
    ends = _percentiles(np.sort(values), shares)
    if ends[0] == ends[1]:  # one value fills nearly all rows
        ends = np.sort(np.append(_percentiles(distinct, shares), ends[0]))[[0, -1]]
    grid = 2 * np.linspace(ends[0] / 2, ends[1] / 2, resolution)  # halves cannot overflow
    for unit in (1.0,) if column.is_numeric else _TIME_UNITS:
        if not (distinct % unit).any():
            return np.unique(np.round(grid / unit) * unit)
    return grid


def default_grid(column: Column, cells: Floats, resolution: int, percentiles: Any) -> Floats:
    """The categories among `cells`, or values spread over their range; then NaN if they hold it."""
    shares = np.asarray(percentiles, float)
    if shares.shape != (2,) or not 0 <= shares[0] < shares[1] <= 1:
        raise ValueError(
            f"percentiles must be two rising numbers from 0 to 1, not {percentiles!r}."
        )
    if column.is_coded:
        grid = np.unique(cells[cells >= 0])
    else:
        grid = _spread(column, cells[np.isfinite(cells)], resolution, shares)
    if np.isnan(cells).any():
        return np.append(grid, np.nan)
    if not len(grid):
        raise ValueError(
            f"Column {column.name!r} of X has no finite value or known category. "
            "Give the grid in custom_values."
        )
    return grid


def custom_grid(column: Column, values: Any) -> Floats:
    """A user's values, encoded."""
    if not pd.api.types.is_list_like(values) or not len(values := list(values)):
        raise ValueError(f"custom_values needs a list of values for column {column.name!r}.")
    grid = np.array([column.encode_value(value) for value in values])
    for value, number in zip(values, grid, strict=True):
        if column.is_coded and not number >= 0 and not pd.isna(value):
            raise ValueError(f"Column {column.name!r} has no category {value!r}.")
    return grid


def decoded(column: Column, grid: Floats) -> pd.Series:
    """A grid in the user's own values."""
    if column.kind == "number":
        return pd.Series(grid)
    values = pd.Series([column.decode_value(number) for number in grid], dtype=object)
    is_time = column.kind in ("datetime", "duration")
    return values.infer_objects() if is_time or not np.isnan(grid).any() else values
