"""An additive model, which is a step function of each column, and so a small tree for each.

A forest needs many splits, and so many rows, to add up the effects of several columns. Boosting
finds them here, with steps that are smoothed less in each round. A model is fitted without each
block of rows, which tell when to stop; the result is the mean of these models.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.logarithm import logs
from treeforge.kernels.tuning.additive import (
    BIN_WORDS,
    N_BINS,
    N_FOLDS,
    BinnedColumns,
    boost_columns,
)
from treeforge.lazy import cached_property
from treeforge.learn.growing import grow_forest
from treeforge.learn.recipe import Recipe
from treeforge.learn.resemblance import dense_columns
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.finish import Finish
from treeforge.model.forest import Forest, join
from treeforge.threads import ordered_map

Floats = NDArray[np.float64]

_ORDERED_BINS = 64
_FIRST_SMOOTHING, _DECAY, _MOST_ROUNDS, _PATIENCE = 0.3, 0.7, 40, 3
_LEAST_GAIN = 0.0005  # of the loss, in a round
_LEAST_CURVATURE = 0.1  # of that at the mean: it bounds the steps of rows with extreme odds
_EXP = Finish.trace(np.exp, 1)
_TREE = Recipe("squared_error", categorical_split="subset", missing="learn")


def exps(values: Floats) -> Floats:
    """`np.exp`, with the same bits on every CPU."""
    return _EXP(values[..., None])[..., 0]


def _bin_column(cells: Floats, is_categorical: bool) -> tuple[NDArray[np.uint8], int, int]:
    """Each row's bin, the number of bins, and the number of those that are in order."""
    values, ranks, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if is_categorical:  # the rarest share the last bin
        bins = np.argsort(-counts, kind="stable").argsort().clip(max=N_BINS - 1)
        return bins.astype(np.uint8)[ranks], bins.max() + 1, 0
    known = counts[~np.isnan(values)]
    middles = (2 * known.cumsum() - known) * _ORDERED_BINS // max(1, 2 * known.sum())
    if len(known) <= _ORDERED_BINS:
        middles = np.arange(len(known))
    distinct, bins = np.unique(middles, return_inverse=True)
    return np.append(bins, len(distinct)).astype(np.uint8)[ranks], len(distinct) + 1, len(distinct)


@dataclass(frozen=True, eq=False)
class _OneColumn(Sampling):
    """Tree k gets all rows, and column k alone."""

    def features(self, tree: int, n_features: int) -> NDArray[np.int32]:
        return np.array([tree], np.int32)


def _boost(binned: BinnedColumns, y: Floats, weights: Floats, block: Any, is_binary: bool) -> Any:
    """The best round's effects [column, bin, fold], scores [row, fold] and share of the loss."""
    own = np.arange(len(y)) * N_FOLDS + block
    learnt = weights[:, None] * (block[:, None] != np.arange(N_FOLDS))
    centre = np.average(y, weights=weights)
    start = logs(centre / (1 - centre)) if is_binary else centre
    scores, effects = np.full(learnt.shape, start), np.zeros((len(binned.n_bins), N_BINS, N_FOLDS))
    constant = (weights * np.square(y - centre)).sum()
    smoothing, least, waited = _FIRST_SMOOTHING, np.inf, 0
    for _ in range(_MOST_ROUNDS):
        means, curvature = scores, learnt
        if is_binary:
            means = 1 / (1 + exps(-scores))
            least_curvature = _LEAST_CURVATURE * centre * (1 - centre)
            curvature = learnt * np.maximum(means * (1 - means), least_curvature)
        errors = y[:, None] - means
        loss = (weights * np.square(errors.take(own))).sum()
        waited = 0 if loss < least * (1 - _LEAST_GAIN) else waited + 1
        if loss < least:
            least, best = loss, (effects.copy(), scores.copy())
        if waited == _PATIENCE or not loss:
            break
        boost_columns(binned, smoothing, learnt * errors, curvature, scores, effects)
        smoothing *= _DECAY
    return *best, least / constant


class Additive:
    """Effects that add up to a score with a mean of 0: a number, or the log-odds of two classes."""

    def __init__(
        self, training: Training, columns: list[int], weights: Floats, block: NDArray[np.int32]
    ) -> None:
        self._training, self._columns, self._weights = training, columns, weights
        binned = (
            _bin_column(cells, training.schema.columns[column].kind == "category")
            for column, cells in enumerate(dense_columns(training.source))
            if column in columns
        )
        self._bins, n_bins, n_ordered = map(np.array, zip(*binned, strict=True))
        self.most_nodes = int(2 * n_bins.sum())
        sums, y = np.empty((N_BINS + 1) * BIN_WORDS), training.y[:, 0].astype(np.float64)
        table = BinnedColumns(bins=self._bins, n_bins=n_bins, n_ordered=n_ordered, sums=sums)
        effects, scores, self.share_left = _boost(
            table, y, weights, block, training.classes is not None
        )
        self._effects = effects.mean(axis=2)
        self.held_out = scores[np.arange(len(y)), block, None] - self._centre(scores)[block, None]
        """Each row's score by the model that never saw it, as a column."""

    def _centre(self, values: Floats) -> Floats:
        return np.average(values, axis=0, weights=self._weights)

    @cached_property
    def forest(self) -> Forest:
        """A tree for each column, whose sum is the score. Every node has a record."""
        own, n_rows = self._training, len(self._weights)
        numeric = Training(own.schema, own.source, np.zeros((n_rows, 1)), None)
        vars(numeric)["columns"] = own.columns
        sampling = _OneColumn(0, n_rows, weights=self._weights)

        def grow(number: int) -> Forest:
            column, values = self._columns[number], self._effects[number][self._bins[number]]
            steps = numeric.with_targets((values - self._centre(values))[:, None])
            return grow_forest(steps, _TREE, sampling, range(column, column + 1))

        return join(ordered_map(grow, range(len(self._columns)), own.n_threads))
