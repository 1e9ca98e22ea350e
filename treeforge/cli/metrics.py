"""Running totals for `evaluate`, whose memory does not grow with the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_AUC_CLASSES = 100
_MAX_DISTINCT = 1 << 18
_MAX_DISTINCT_IN_ALL = 1 << 21
_EPSILON = np.finfo(np.float64).eps  # where scikit-learn clips probabilities for the log-loss


class Ranking:
    """The rows of one class, and of the others, at each distinct probability of that class.

    Past `capacity` distinct probabilities, their last bits are dropped, so that neighbours tie.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._n_dropped_bits = capacity, 0
        self._bits, self._counts = np.empty(0, np.int64), np.empty((2, 0))

    def add(self, probabilities: NDArray[np.float64], is_class: NDArray[np.bool_]) -> None:
        """Count more rows."""
        # The bits of floats that are not negative sort as the floats do.
        bits = np.abs(probabilities).view(np.int64) >> self._n_dropped_bits
        bits = np.concatenate([self._bits, bits])
        counts = np.concatenate([self._counts, [~is_class, is_class]], axis=1)
        order = np.argsort(bits, kind="stable")
        bits, counts = bits[order], counts[:, order]
        while len(starts := np.flatnonzero(np.diff(bits, prepend=-1))) > self._capacity:
            bits >>= 1
            self._n_dropped_bits += 1
        self._bits, self._counts = bits[starts], np.add.reduceat(counts, starts, axis=1)

    def auc(self) -> float | None:
        """The chance that a row of the class ranks above another; None without both."""
        others, own = self._counts
        return _ratio(float(own @ (others.cumsum() - others / 2)), float(own.sum() * others.sum()))


class ClassTotals:
    """Figures of a classifier. A row of a class that it lacks is wrong, and has no probability."""

    def __init__(self, labels: tuple[Any, ...]) -> None:
        self._labels, self.n_rows, n_classes = labels, 0, len(labels)
        self._counts = np.zeros((3, n_classes), np.int64)
        self._log_loss = self._brier = 0.0
        ranked = range(n_classes == 2, n_classes if n_classes <= MAX_AUC_CLASSES else 0)
        capacity = min(_MAX_DISTINCT, _MAX_DISTINCT_IN_ALL // n_classes)
        self._rankings = {position: Ranking(capacity) for position in ranked}

    def add(self, truth: NDArray[Any], predicted: NDArray[Any], shares: NDArray[Any]) -> None:
        """Count rows by the positions of their true and predicted classes; -1 is unknown."""
        self.n_rows += len(truth)
        truth = truth.astype(np.intp)
        chosen = truth[truth >= 0], predicted, predicted[truth == predicted]
        for counts, codes in zip(self._counts, chosen, strict=True):
            counts += np.bincount(codes.astype(np.intp), minlength=len(counts))
        truth, shares = truth[truth >= 0], shares[truth >= 0]
        if not len(truth):
            return
        for position, ranking in self._rankings.items():
            ranking.add(shares[:, position], truth == position)
        right = np.arange(len(truth)), truth
        self._log_loss -= float(np.log(shares[right].clip(_EPSILON, 1 - _EPSILON)).sum())
        shares[right] -= 1
        self._brier += float(np.square(shares).sum())

    def figures(self) -> dict[str, Any]:
        """The figures, under their names in JSON."""
        actual, predicted, right = self._counts.tolist()
        aucs = [auc for ranking in self._rankings.values() if (auc := ranking.auc()) is not None]
        return {
            "unknown_class_rows": self.n_rows - sum(actual),
            "accuracy": sum(right) / self.n_rows,
            "auc": _ratio(sum(aucs), len(aucs)),
            "log_loss": _ratio(self._log_loss, sum(actual)),
            "brier": _ratio(self._brier / (2 if len(actual) == 2 else 1), sum(actual)),
            "classes": [
                {
                    "class": str(label),
                    "rows": n,
                    "precision": _ratio(hits, m),
                    "recall": _ratio(hits, n),
                }
                for label, n, m, hits in zip(self._labels, actual, predicted, right, strict=True)
            ],
        }


class ErrorTotals:
    """Figures of a regressor."""

    def __init__(self) -> None:
        self.n_rows, self._origin, self._sums = 0, 0.0, np.zeros(4)

    def add(self, truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        """Count more rows."""
        if not np.isfinite(truth).all():
            raise ValueError("The target holds an infinity.")
        if len(truth) and not self.n_rows:
            self._origin = float(np.median(truth))  # near the mean, so that squares keep digits
        self.n_rows += len(truth)
        errors, offsets = predicted - truth, truth.astype(np.float64) - self._origin
        self._sums += [np.sum(part) for part in (errors**2, abs(errors), offsets, offsets**2)]

    def figures(self) -> dict[str, Any]:
        """The figures, under their names in JSON."""
        squared, absolute, offset, squared_offset = (self._sums / self.n_rows).tolist()
        variance = squared_offset - offset**2
        r2 = 1 - squared / variance if variance > 0 else None
        return {"r2": r2, "rmse": squared**0.5, "mae": absolute}


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
