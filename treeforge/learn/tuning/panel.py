"""The rows on which candidates are judged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training

N_BLOCKS = 4

# The sums of a trial take about a kilobyte for each row and column of the target.
_TARGET_CELLS, _FEATURE_CELLS, _FEWEST_ROWS = 1 << 15, 1 << 23, 256
_COPIED_ROWS = 1 << 14


class _HeldRows(Source):
    """Some rows of another source, encoded once."""

    def __init__(self, source: Source, rows: NDArray[np.intp]) -> None:
        self.n_rows, self.n_columns, self.is_sparse = len(rows), source.n_columns, source.is_sparse
        if source.is_sparse:
            self._cells = source.matrix[rows]
            return
        self._cells = np.empty((len(rows), source.n_columns))
        for start in range(0, source.n_rows, _COPIED_ROWS):
            stop = min(start + _COPIED_ROWS, source.n_rows)
            inside = slice(*rows.searchsorted((start, stop)))
            self._cells[inside] = source.dense(start, stop)[rows[inside] - start]

    def block(self, start: int, stop: int) -> Any:
        return self._cells[start:stop]


@dataclass(frozen=True, eq=False)
class Judged:
    """All rows that may judge: those of the fit, where they are out of bag, or validation rows."""

    table: Training
    weights: NDArray[np.float64] | None
    is_validation: bool
    block: NDArray[np.int32]
    """Each row's part, so that a choice made on the other parts can be checked on this one."""

    def mean(self, by_row: NDArray[np.float64]) -> float:
        """The weighted mean over the rows whose value is not NaN."""
        weights = ~np.isnan(by_row) * (1.0 if self.weights is None else self.weights)
        if not weights.any():
            return np.nan
        return float(np.average(np.nan_to_num(by_row), weights=weights / weights.max()))

    def squared_error(self, means: NDArray[np.float64]) -> float:
        """Summed over the outputs. Of classes, it is scikit-learn's Brier score."""
        errors = means - as_values(self.table, self.table.y)
        return self.mean(np.square(errors[:, _first_column(self.table) :]).sum(axis=1))


def _first_column(table: Training) -> int:
    """The second of two classes tells all."""
    return int(table.n_classes == (2,))


def deal_blocks(table: Training, groups: NDArray[Any] | None, seed: int) -> NDArray[np.int32]:
    """Random parts of equal size that keep groups whole, or else share out each class."""
    generator = np.random.default_rng(seed)
    if groups is not None:
        return (generator.permutation(groups.max() + 1) % N_BLOCKS).astype(np.int32)[groups]
    order = generator.permutation(len(table.y))
    if table.classes is not None:
        order = order[np.argsort(table.y[order, 0], kind="stable")]
    block = np.empty(len(order), np.int32)
    block[order] = np.arange(len(order)) % N_BLOCKS
    return block


def as_values(table: Training, y: NDArray[Any]) -> NDArray[np.float64]:
    """Encoded targets as perfect predictions: numbers, or a share of 1 for the right class."""
    if table.classes is None:
        return y
    values = np.zeros((len(y), sum(table.n_classes)))
    np.put_along_axis(values, y + np.cumsum((0, *table.n_classes[:-1])), 1.0, axis=1)
    return values


class Panel:
    """The judging rows that have weight; of a large table, a random sample of them."""

    def __init__(self, judged: Judged, seed: int) -> None:
        table, weights = judged.table, judged.weights
        self.judged, self.first_column = judged, _first_column(table)
        most = _TARGET_CELLS // (sum(table.n_classes) - self.first_column)
        if not table.source.is_sparse:
            most = min(most, _FEATURE_CELLS // table.source.n_columns)
        rows = np.arange(len(table.y)) if weights is None else np.flatnonzero(weights)
        if len(rows) > (most := max(most, _FEWEST_ROWS)):
            rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
        self.rows, self.source, self.block = rows, _HeldRows(table.source, rows), judged.block[rows]
        self.weights = np.ones(len(rows)) if weights is None else weights[rows] / weights.max()
        self.truth = np.ascontiguousarray(as_values(table, table.y[rows])[:, self.first_column :])

    def unseen_by(self, sampling: Sampling, trees: range) -> NDArray[np.bool_]:
        """For each of the trees, the rows that it may be judged on."""
        if self.judged.is_validation:
            return np.ones((len(trees), len(self.rows)), bool)
        return left_out(sampling, trees)[:, self.rows].copy()

    def as_predictions(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Values in the columns of `truth`, as a forest would give them."""
        if self.judged.table.classes is None:
            return values
        shares = np.clip(values, 0.0, 1.0)
        return np.hstack([1 - shares, shares]) if self.first_column else shares


def left_out(sampling: Sampling, trees: range) -> NDArray[np.bool_]:
    """For each of the trees, the rows that it did not draw."""
    is_left_out = np.zeros((len(trees), sampling.n_rows), bool)
    for own, tree in zip(is_left_out, trees, strict=True):
        own[sampling.left_out(tree)] = True
    return is_left_out
