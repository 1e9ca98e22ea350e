"""Estimates from the rows that a tree never drew."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.analysis.out_of_bag import Tally, rescore_classes, rescore_numbers
from treeforge.kernels.predict.outputs import add_chosen_outputs
from treeforge.kernels.predict.walk import find_chosen_answers
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of
from treeforge.predict.tiles import tiles
from treeforge.threads import ordered_map

_GROUP_CELLS = 1 << 22  # trees are walked in groups, so that a tile is prepared once for several
_MAX_GROUP = 8

Metric = Callable[[Any, Any], float]


class OutOfBag:
    """Each row's summed answers from the members that left it out, and the score after each."""

    def __init__(self, training: Training, stride: int) -> None:
        self._training, (n_rows, n_outputs) = training, training.y.shape
        self.totals, self.votes = np.zeros((n_rows, stride)), np.zeros(n_rows, np.int32)
        self.curve: list[float] = []
        """Accuracy or R², on the rows left out so far."""
        self._rescore = rescore_numbers if training.classes is None else rescore_classes
        sums = ("origin", "error_sums", "target_sums", "square_sums")
        self._tally = Tally(
            stride=stride,
            totals=self.totals,
            votes=self.votes,
            n_classes=np.array(training.n_classes, np.int64),
            y=np.ascontiguousarray(training.y, np.float64),
            is_scored=np.zeros(n_rows, np.uint8),
            errors=np.zeros(n_rows * n_outputs),
            n_scored=0,
            **{name: np.zeros(n_outputs) for name in sums},
        )

    def rescore(self, rows: NDArray[np.int64]) -> None:
        """Extend the curve, after one member's answers and votes were added to `rows`."""
        self.curve.append(self._rescore(self._tally, rows))

    def means(self) -> NDArray[np.float64]:
        """The mean answers in scikit-learn's shape, outputs last; NaN for rows never left out."""
        n_classes = np.array(self._training.n_classes)
        means = (
            self.totals[:, : n_classes.sum()] / np.where(self.votes, self.votes, np.nan)[:, None]
        )
        if self._training.classes is None:
            return means[:, 0] if len(n_classes) == 1 else means
        if len(n_classes) == 1:
            return means
        padded = np.zeros((len(means), len(n_classes), n_classes.max()))
        padded[:, np.arange(n_classes.max()) < n_classes[:, None]] = means
        padded[self.votes == 0] = np.nan
        return padded.transpose(0, 2, 1)

    def score(self, metric: Metric) -> float:
        """`metric(truth, prediction)` on the rows left out so far, with classes as their codes."""
        is_scored = self.votes > 0
        if not is_scored.any():
            return np.nan
        y, means = self._training.y[is_scored], self.means()[is_scored]
        predicted = means if self._training.classes is None else means.argmax(axis=1)
        return metric(y[:, 0] if y.shape[1] == 1 else y, predicted)

    def attributes(self, metric: Any) -> dict[str, Any]:
        """What an estimator keeps. `metric` is its `oob_score`."""
        name = "oob_prediction_" if self._training.classes is None else "oob_decision_function_"
        return {
            "oob_score_": self.score(metric) if callable(metric) else self.curve[-1],
            name: self.means(),
            "_oob_curve": np.array(self.curve),
        }


def add_up_trees(model: Model, training: Training, sampling: Sampling) -> Iterator[OutOfBag]:
    """The estimate after each tree. One object is updated and yielded every time."""
    predictor, source, n_trees = predictor_of(model), training.source, len(model.forest)
    size = max(2, min(_MAX_GROUP, _GROUP_CELLS // source.n_rows))
    tile_rows = max(256, _GROUP_CELLS // 8 // source.n_columns)

    def walk(first: int) -> list[tuple[int, NDArray[np.int64], NDArray[np.int32]]]:
        walks = []
        for tree in range(first, min(first + size, n_trees)):
            rows = sampling.left_out(tree)
            walks.append((tree, rows, np.empty(len(rows), np.int32)))
        for tile in tiles(source, 0, source.n_rows, min_rows=tile_rows):
            for tree, rows, answers in walks:
                inside = slice(*rows.searchsorted((tile.start, tile.stop)))
                chosen = rows[inside] - tile.start
                find_chosen_answers(predictor.lowered, tree, *tile[2:], chosen, answers[inside])
        return walks

    bag = OutOfBag(training, predictor.outputs.stride)
    n_threads = training.n_threads if source.n_rows > 2000 else 1
    for walks in ordered_map(walk, range(0, n_trees, size), n_threads):
        for tree, rows, answers in walks:
            add_chosen_outputs(predictor.outputs, tree, rows, answers, bag.totals, bag.votes)
            bag.rescore(rows)
            yield bag
