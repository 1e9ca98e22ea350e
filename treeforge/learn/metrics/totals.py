"""The common metrics, as running totals whose memory does not grow with the rows.

A metric that the rows so far do not define is NaN.
"""

from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_AUC_CLASSES = 100
_MAX_DISTINCT = 1 << 18
_MAX_DISTINCT_IN_ALL = 1 << 21
_EPSILON = np.finfo(np.float64).eps  # where scikit-learn clips probabilities for the log-loss
_ROUNDING = 1e-12  # of a mean of many equal numbers, relative to them


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else nan


class Ranking:
    """The weight of one class, and of the others, at each distinct probability of that class.

    Past `capacity` distinct probabilities, their last bits are dropped, so that neighbours tie.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._n_dropped_bits = capacity, 0
        self._bits, self._counts = np.empty(0, np.int64), np.empty((2, 0))

    def add(self, probabilities: Floats, is_class: NDArray[np.bool_], weights: Any = 1.0) -> None:
        """Count more rows."""
        # The bits of floats that are not negative sort as the floats do.
        bits = np.abs(probabilities).view(np.int64) >> self._n_dropped_bits
        bits = np.concatenate([self._bits, bits])
        counts = np.concatenate([self._counts, [~is_class * weights, is_class * weights]], axis=1)
        order = np.argsort(bits, kind="stable")
        bits, counts = bits[order], counts[:, order]
        while len(starts := np.flatnonzero(np.diff(bits, prepend=-1))) > self._capacity:
            bits >>= 1
            self._n_dropped_bits += 1
        self._bits, self._counts = bits[starts], np.add.reduceat(counts, starts, axis=1)

    def auc(self) -> float:
        """The chance that a row of the class ranks above another."""
        others, own = self._counts
        area = _ratio((own * (others.cumsum() - others / 2)).sum(), own.sum() * others.sum())
        return min(area, 1.0)


class ClassTotals:
    """Metrics of one output's classes. A row of an unknown class is wrong, with no probability.

    The AUC is worked out only if `ranks`. Of over two classes it is their mean against the rest.
    """

    def __init__(self, n_classes: int, ranks: bool = True, capacity: int | None = None) -> None:
        self.n_rows, self._weight, self._log_loss, self._brier = 0, 0.0, 0.0, 0.0
        self.actual, self._predicted, self._right = np.zeros((3, n_classes))
        ranked = range(n_classes == 2, n_classes if ranks and n_classes <= MAX_AUC_CLASSES else 0)
        capacity = capacity or min(_MAX_DISTINCT, _MAX_DISTINCT_IN_ALL // n_classes)
        self._rankings = {position: Ranking(capacity) for position in ranked}

    def add(
        self, truth: NDArray[Any], predicted: NDArray[Any], shares: Floats, weights: Any = None
    ) -> None:
        """Count rows by the positions of their true and predicted classes; -1 is unknown."""
        truth, size = truth.astype(np.intp), len(self.actual)
        weights = np.ones(len(truth)) if weights is None else weights
        self.n_rows += len(truth)
        self._weight += weights.sum()
        self._predicted += np.bincount(predicted, weights, size)
        self._right += np.bincount(predicted, weights * (truth == predicted), size)
        truth, shares, weights = truth[truth >= 0], shares[truth >= 0], weights[truth >= 0]
        if not len(truth):
            return
        self.actual += np.bincount(truth, weights, size)
        for position, ranking in self._rankings.items():
            ranking.add(shares[:, position], truth == position, weights)
        right = np.arange(len(truth)), truth
        self._log_loss -= (weights * np.log(shares[right].clip(_EPSILON, 1 - _EPSILON))).sum()
        shares[right] -= 1
        self._brier += (weights[:, None] * np.square(shares)).sum()

    def figures(self) -> dict[str, float]:
        """The metrics of all classes together."""
        aucs = [auc for ranking in self._rankings.values() if (auc := ranking.auc()) == auc]
        known = self.actual.sum()
        return {
            "accuracy": min(_ratio(self._right.sum(), self._weight), 1.0),
            "auc": _ratio(sum(aucs), len(aucs)),
            "log_loss": _ratio(self._log_loss, known),
            "brier": _ratio(self._brier / (2 if len(self.actual) == 2 else 1), known),
        }

    def figures_of(self, position: int) -> dict[str, float]:
        """The metrics of one class."""
        right, actual = self._right[position], self.actual[position]
        predicted = self._predicted[position]
        return {
            "precision": _ratio(right, predicted),
            "recall": _ratio(right, actual),
            "f1": _ratio(2 * right, actual + predicted),
        }


class ErrorTotals:
    """Metrics of one output's numbers."""

    def __init__(self) -> None:
        self.n_rows, self._origin, self._sums = 0, 0.0, np.zeros(5)

    def add(self, truth: NDArray[Any], predicted: NDArray[Any], weights: Any = None) -> None:
        """Count more rows."""
        if not np.isfinite(truth).all():
            raise ValueError("The target holds an infinity.")
        weights = np.ones(len(truth)) if weights is None else weights
        if weights.any() and not self._sums[0]:
            # It is near the mean, so that squares keep digits, and a constant leaves exactly 0.
            self._origin = float(np.median(truth[weights > 0]))
        self.n_rows += len(truth)
        errors, offsets = predicted - truth, truth.astype(np.float64) - self._origin
        parts = 1.0, errors**2, abs(errors), offsets, offsets**2
        self._sums += [np.sum(weights * part) for part in parts]

    def figures(self) -> dict[str, float]:
        """The metrics. As in scikit-learn, R² of a constant is 1 if it is predicted, or else 0."""
        squared, absolute, offset, squared_offset = (self._sums[1:] / self._sums[0]).tolist()
        if (variance := squared_offset - offset**2) > 0:
            r2 = 1 - squared / variance
        else:
            r2 = float(absolute <= _ROUNDING * abs(self._origin)) if self.n_rows > 1 else nan
        return {"r2": r2, "mse": squared, "rmse": squared**0.5, "mae": absolute}
