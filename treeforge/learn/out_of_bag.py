"""Estimates from the rows that a tree never drew."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.analysis.out_of_bag import ScoreSums, rescore_classes, rescore_numbers
from treeforge.kernels.predict.outputs import add_chosen_outputs
from treeforge.kernels.predict.walk import find_chosen_values
from treeforge.lazy import cached_property
from treeforge.learn.metrics import Metric
from treeforge.learn.resemblance import find_copies
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.decisions import winners
from treeforge.model.finish import Finish
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of
from treeforge.predict.tiles import tiles
from treeforge.progress import warn_caller
from treeforge.threads import ordered_map

_GROUP_CELLS = 1 << 22  # trees are walked in groups, so that a tile is prepared once for several
_MAX_GROUP = 8


class OutOfBag:
    """Each row's summed predictions from the members that left it out, and the score after each."""

    def __init__(
        self,
        training: Training,
        stride: int,
        weights: NDArray[np.float64] | None,
        threshold: float | None,
        positive: int | None,
        finish: Finish | None = None,
    ) -> None:
        self._training, (n_rows, n_outputs) = training, training.y.shape
        self._weights, self._threshold, self._positive = weights, threshold, positive
        self._row_weights = np.ones(n_rows) if weights is None else weights / weights.max()
        self._finish, self._is_right = finish, np.zeros(n_rows, bool)
        self.totals, self.votes = np.zeros((n_rows, stride)), np.zeros(n_rows, np.int32)
        self.curve: list[float] = []
        """Accuracy or R², on the rows left out so far."""
        self._rescore = rescore_numbers if training.classes is None else rescore_classes
        sums = ("origin", "error_sums", "target_sums", "square_sums")
        self._sums = ScoreSums(
            stride=stride,
            totals=self.totals,
            votes=self.votes,
            n_classes=np.array(training.n_classes, np.int64),
            y=np.ascontiguousarray(training.y, np.float64),
            is_scored=np.zeros(n_rows, np.uint8),
            errors=np.zeros(n_rows * n_outputs),
            weight=self._row_weights,
            n_scored=0,
            scored_weight=0.0,
            **{name: np.zeros(n_outputs) for name in sums},
        )

    def rescore(self, rows: NDArray[np.int64]) -> None:
        """Extend the curve, after one member's predictions and votes were added to `rows`."""
        if self._finish is not None:
            self.curve.append(self.score(self._default_metric))
            return
        if self._threshold is None:
            self.curve.append(self._rescore(self._sums, rows))
            return
        found = winners(self.totals[rows] / self.votes[rows, None], self._threshold, self._positive)
        self._is_right[rows] = found == self._training.y[rows, 0]
        scored = self._row_weights[self.votes > 0].sum()
        self.curve.append(self._row_weights[self._is_right].sum() / scored if scored else np.nan)

    def means(self) -> NDArray[np.float64]:
        """The mean predictions, of shape (rows, `Forest.width`); NaN for rows never left out."""
        votes = np.where(self.votes, self.votes, np.nan)
        return self.totals[:, : sum(self._training.n_classes)] / votes[:, None]

    def answers(self) -> NDArray[np.float64]:
        """The `means` after the model's finish."""
        if self._finish is None:
            return self.means()
        return np.where(self.votes[:, None] > 0, self._finish(self.means()), np.nan)

    @cached_property
    def _default_metric(self) -> Metric:
        return Metric(None, self._training.classes, self._positive)

    def score(self, metric: Metric) -> float:
        """The metric's value on the rows left out so far."""
        return metric(self._training.y, self.answers(), self._weights, self._threshold)

    def results(self, metric: Metric | None) -> dict[str, Any]:
        """The out-of-bag fields of a fit's record. With no metric, accuracy or R² is scored."""
        n_rows, n_scored = len(self.votes), np.count_nonzero(self.votes)
        if n_scored < n_rows:
            warn_caller(
                # Scripts filter scikit-learn's warning by these first words.
                f"Some inputs do not have OOB scores: {n_rows - n_scored:,} of {n_rows:,} rows "
                "were never out of bag, so the out-of-bag results leave them out. Raise "
                "n_estimators, or lower max_samples."
            )
        return {
            "oob_score": self.score(metric) if metric else self.curve[-1],
            "oob_predictions": by_output(self._training, self.answers()),
            "oob_curve": np.array(self.curve),
        }


def by_output(training: Training, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Out-of-bag means in scikit-learn's shape, with the outputs last."""
    n_classes = np.array(training.n_classes)
    if training.classes is None:
        return means[:, 0] if len(n_classes) == 1 else means
    if len(n_classes) == 1:
        return means
    padded = np.zeros((len(means), len(n_classes), n_classes.max()))
    padded[:, np.arange(n_classes.max()) < n_classes[:, None]] = means
    padded[np.isnan(means[:, 0])] = np.nan
    return padded.transpose(0, 2, 1)


def add_up_trees(
    model: Model, training: Training, sampling: Sampling, first: int = 0, finds_copies: bool = False
) -> Iterator[OutOfBag]:
    """The estimate after each tree. One object is updated and yielded every time.

    Tree k of the model drew its rows as number `first + k` of `sampling`. With `finds_copies`, and
    no groups, a row is out of bag only if its copies are too.
    """
    copies = find_copies(training) if finds_copies and sampling.groups is None else None
    predictor, source, n_trees = predictor_of(model), training.source, len(model.forest)
    lowered = predictor.layouts.lowered(training.n_threads).lowered
    size = max(2, min(_MAX_GROUP, _GROUP_CELLS // source.n_rows))
    tile_rows = max(256, _GROUP_CELLS // 8 // source.n_columns)

    def walk(start: int) -> list[tuple[int, NDArray[np.int64], NDArray[np.int32]]]:
        walks = []
        for tree in range(start, min(start + size, n_trees)):
            if copies is None:
                rows = sampling.left_out(first + tree)
            else:
                rows = np.flatnonzero(
                    np.bincount(copies, sampling.counts(first + tree))[copies] == 0
                )
            walks.append((tree, rows, np.empty(len(rows), np.int32)))
        for tile in tiles(source, 0, source.n_rows, min_rows=tile_rows):
            for tree, rows, values in walks:
                inside = slice(*rows.searchsorted((tile.start, tile.stop)))
                chosen = rows[inside] - tile.start
                find_chosen_values(lowered, tree, *tile[2:], chosen, values[inside])
        return walks

    decision = model.decision_threshold, model.positive_class, model.finish
    bag = OutOfBag(training, predictor.outputs.stride, sampling.sample_weight, *decision)
    n_threads = training.n_threads if source.n_rows > 2000 else 1
    for walks in ordered_map(walk, range(0, n_trees, size), n_threads):
        for tree, rows, values in walks:
            add_chosen_outputs(predictor.outputs, tree, rows, values, bag.totals, bag.votes)
            bag.rescore(rows)
            yield bag
