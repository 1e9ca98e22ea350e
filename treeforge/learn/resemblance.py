"""Find what makes out-of-bag rows resemble the drawn ones too much: copies, and order in time."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.logarithm import logs
from treeforge.data.source import Source
from treeforge.learn.training import Training

Floats = NDArray[np.float64]

_LEAST_SHARE = 0.01  # fewer copies cannot move a score by much
_FEWEST_ORIGINALS, _MOST_COPIES = 20, 10  # for each original; beyond these, values are just few
_CHANCE_TWINS = 0.05
_EXCESS_PAIRS = 10
_TIME_WORDS = {"date", "datetime", "time", "timestamp", "year", "quarter", "month", "week", "day"}
_FEWEST_TIMES = 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def dense_columns(source: Source) -> Iterator[Floats]:
    """Each column's encoded cells."""
    whole = source.block(0, source.n_rows)
    return (
        np.asarray(cells, np.float64) for cells in (whole if isinstance(whole, list) else whole.T)
    )


def _number(keys: NDArray[np.generic]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each key's number, and how often each number occurs."""
    return np.unique(keys, return_inverse=True, return_counts=True)[1:]


def _pairs(counts: NDArray[np.intp]) -> int:
    return int((counts * (counts - 1)).sum())


def _mix(keys: NDArray[np.uint64], values: Floats) -> NDArray[np.uint64]:
    bits = (values + 0.0).view(np.uint64)  # the sum has no negative zero
    keys = (keys ^ bits ^ bits >> 32) * _MIXER
    return (keys ^ keys >> 32) * _MIXER


def _hash_rows(source: Source) -> NDArray[np.uint64]:
    keys = np.zeros(source.n_rows, np.uint64)
    if source.is_sparse:
        cells = source.matrix.tocoo()
        np.add.at(keys, cells.row, _hash_entries(cells))
        return keys
    for cells in dense_columns(source):
        keys = _mix(keys, cells)
    return keys


def _hash_entries(cells: Any) -> NDArray[np.uint64]:
    return _mix((cells.col.astype(np.uint64) + 1) * _MIXER, cells.data.astype(np.float64))


def _log_chances(source: Source) -> Floats:
    """The chance of each row's cells, or of its stored ones, if columns were independent."""

    def of(values: NDArray[np.generic]) -> Floats:
        codes, counts = _number(values)
        return logs(counts / source.n_rows)[codes]

    if source.is_sparse:
        cells = source.matrix.tocoo()
        return np.bincount(cells.row, of(_hash_entries(cells)), source.n_rows).astype(np.float64)
    return sum(map(of, dense_columns(source)), np.zeros(source.n_rows))


def find_copies(training: Training) -> NDArray[np.intp] | None:
    """A label that each row shares with its copies; None if hardly any row is a copy.

    Rows that agree in all columns and the target are copies, unless chance explains it: their
    values are common, or many other rows agree in the columns alone. New rows would then agree too.
    """
    n_rows = len(training.y)
    cells, cell_counts = _number(_hash_rows(training.source))
    if len(cell_counts) > (1 - _LEAST_SHARE) * n_rows:
        return None
    targets = np.zeros(n_rows, np.intp)
    for y in training.y.T:
        targets, target_counts = _number(targets * n_rows + _number(y)[0])
    twins, counts = _number(cells * n_rows + targets)
    if len(counts) < max(_FEWEST_ORIGINALS, n_rows / _MOST_COPIES):
        return None
    same, differing = _pairs(counts), _pairs(cell_counts) - _pairs(counts)
    agreeing = _pairs(target_counts) / (n_rows * (n_rows - 1))
    if same * (1 - agreeing) <= _EXCESS_PAIRS * differing * agreeing:
        return None
    chance = _log_chances(training.source) + logs(target_counts)[targets]
    labels = np.where(chance < logs(_CHANCE_TWINS), twins, n_rows + np.arange(n_rows))
    return labels if len(np.unique(labels)) <= (1 - _LEAST_SHARE) * n_rows else None


def time_column(training: Training) -> str | None:
    """The name of a column of dates, or of numbers named like them, by which rows are sorted."""
    if training.source.is_sparse:
        return None
    for column, cells in zip(training.schema.columns, dense_columns(training.source), strict=True):
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(column.name))
        is_named = column.kind == "number" and not _TIME_WORDS.isdisjoint(map(str.lower, words))
        if is_named or column.kind == "datetime":
            steps = np.diff(cells[~np.isnan(cells)])
            is_sorted = (steps >= 0).all() or (steps <= 0).all()
            if is_sorted and np.count_nonzero(steps) + 1 >= _FEWEST_TIMES:
                return column.name
    return None
