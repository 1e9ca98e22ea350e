"""The rows on which candidates are judged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import MatrixSource, Source, SparseSource
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training

N_BLOCKS = 4

# The sums of a trial take about a kilobyte for each row and column of the target.
_TARGET_CELLS, _FEATURE_CELLS, _FEWEST_ROWS = 1 << 15, 1 << 23, 256
_COPIED_ROWS = 1 << 14
_WINDOW_SHARE, _PRESENT_SHARE = 0.1, 0.05


def take_rows(source: Source, rows: NDArray[np.intp]) -> Source:
    """Some rows of a source, in rising order, encoded once."""
    if source.is_sparse:
        return SparseSource(source.matrix[rows])
    cells = np.empty((len(rows), source.n_columns))
    for start in range(0, source.n_rows, _COPIED_ROWS):
        stop = min(start + _COPIED_ROWS, source.n_rows)
        inside = slice(*rows.searchsorted((start, stop)))
        cells[inside] = source.dense(start, stop)[rows[inside] - start]
    return MatrixSource(cells)


@dataclass(frozen=True, eq=False)
class Judged:
    """The rows that judge: those of the fit where they are out of bag, or rows set apart."""

    table: Training
    weights: NDArray[np.float64] | None
    is_validation: bool
    """Whether they are set apart: by the user, or as windows of time, one in each block."""
    block: NDArray[np.int32]
    """Each row's part, so that a choice made on the other parts can be checked on this one."""
    groups: NDArray[np.int32] | None = None
    """Rows whose errors are alike: those of one group, or of one window."""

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
    """Of two classes, the first's share is left out: it is 1 less the second's."""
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


def deal_windows(times: NDArray[np.float64], weights: NDArray[np.float64] | None) -> Any:
    """Each row's window among the last tenths of the rows, or -1. Equal times stay together."""
    known = np.sort(times if weights is None else times[weights > 0])
    if known[0] == known[-1]:
        raise ValueError("time is the same in all rows, so no rows are later than others.")
    places = len(known) * (1 - _WINDOW_SHARE * np.arange(N_BLOCKS, 0, -1))
    starts = np.unique(known[places.astype(int)].clip(min=known[known > known[0]][0]))
    return starts.searchsorted(times, side="right").astype(np.int32) - 1


def later_rows(training: Training, weights: NDArray[np.float64] | None, windows: Any) -> Judged:
    """The rows of the windows."""
    rows = np.flatnonzero(windows >= 0)
    table = replace(training, source=take_rows(training.source, rows), y=training.y[rows])
    own, block = None if weights is None else weights[rows], windows[rows]
    return Judged(table, own, True, block, block if block.any() else None)


def with_one_present(training: Training, times: NDArray[np.float64]) -> Training:
    """The table in which columns that only rise or fall with time stand still in the latest rows.

    All later dates go where the last one goes. No split on time must give that place to a few rows,
    such as those of a holiday.
    """
    if training.source.is_sparse:
        return training
    order, cells = times.argsort(kind="stable"), np.array(training.source.dense(), order="F")
    latest = order[int(len(order) * (1 - _PRESENT_SHARE)) :]
    for column, values in zip(training.schema.columns, cells.T, strict=True):
        before, after = values[order[:-1]], values[order[1:]]
        if column.kind != "category" and ((before <= after).all() or (before >= after).all()):
            values[latest] = values[latest[0]]
    return replace(training, source=MatrixSource(cells))


def only_rows(sampling: Sampling, is_kept: NDArray[np.bool_]) -> Sampling:
    """Draws from some of the rows, which are fewer in proportion."""
    weights = np.ones(sampling.n_rows) if sampling.weights is None else sampling.weights
    counts = [
        np.count_nonzero(own if sampling.groups is None else np.bincount(sampling.groups, own))
        for own in (weights * is_kept, weights)
    ]
    factors: Any = sampling.factors
    if sampling.groups is not None:  # a group may have rows of both kinds
        factors = is_kept * (1.0 if factors is None else factors)
    n_draws = max(1, int((sampling.n_draws or 0) * counts[0] // counts[1]))
    return replace(sampling, weights=weights * is_kept, factors=factors, n_draws=n_draws)


def as_values(table: Training, y: NDArray[Any]) -> NDArray[np.float64]:
    """Encoded targets as perfect predictions: numbers, or a share of 1 for the right class."""
    if table.classes is None:
        return y
    values = np.zeros((len(y), sum(table.n_classes)))
    np.put_along_axis(values, y + np.cumsum((0, *table.n_classes[:-1])), 1.0, axis=1)
    return values


class JudgedSample:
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
        self.rows, self.source, self.block = rows, take_rows(table.source, rows), judged.block[rows]
        self.weights = np.ones(len(rows)) if weights is None else weights[rows] / weights.max()
        self.truth = np.ascontiguousarray(as_values(table, table.y[rows])[:, self.first_column :])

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
