"""How much worse shuffled predictions are, and how much of that could be the luck of the rows."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from treeforge.explain.grids import Floats
from treeforge.learn.metrics import Metric
from treeforge.learn.survival import concordance
from treeforge.model.fitted import Model

_MOST_BATCHES = 10


class Judge(Protocol):
    """Compares predictions for some rows with their plain out-of-bag ones."""

    measure: str
    """What a loss is, in words."""
    baseline: float
    """The metric's value with nothing shuffled."""
    n_parts: int
    """The number of independent parts from which a standard error comes."""

    def judge(self, shuffled: Floats) -> tuple[Floats, float]:
        """Each repeat's loss, and the standard error of their mean."""


def margin(standard_errors: Floats, n_parts: int, confidence_level: float) -> Floats:
    """Half the width of an interval."""
    # Each row is judged by trees that learned from the other rows. So what row i gains from row j,
    # j gains from i too, which up to doubles the variance that independent rows would have.
    return np.sqrt(2) * standard_errors * stdtrit(n_parts - 1, (1 + confidence_level) / 2)


def _squared_error(y: Floats, shares: Floats, means: Floats) -> tuple[float, Floats]:
    errors = np.square(means - y).mean(axis=1)
    mean = float((shares * errors).sum())
    return mean, shares * (errors - mean)


def _area(is_positive: NDArray[np.bool_], shares: Floats, scores: Floats) -> tuple[float, Floats]:
    """The AUC. A row's influence is its share of won pairs, less the mean (DeLong et al., 1988)."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (shares * own / shares[own].sum() for own in (is_positive, ~is_positive))
    tied_positives, tied_negatives = np.bincount(ranks, positives), np.bincount(ranks, negatives)
    below = tied_negatives.cumsum() - tied_negatives / 2
    above = 1 - tied_positives.cumsum() + tied_positives / 2
    area = float((tied_positives * below).sum())
    return area, positives * (below[ranks] - area) + negatives * (above[ranks] - area)


class ByInfluence:
    """The default: AUC, or mean squared error. Each row's influence on these is known.

    The Brier score will not do for a rare class: it rises when a shuffle merely makes rows unusual,
    as it does with two correlated columns of noise. `units` numbers the independent units that
    the rows belong to, from 0.
    """

    def __init__(
        self, model: Model, y: NDArray[Any], plain: Floats, units: NDArray[Any], weights: Any
    ) -> None:
        self._y, self._units, self._is_regression = y, units, model.classes is None
        self._shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        self.n_parts = int(np.count_nonzero(np.bincount(units, self._shares)))
        self.measure = "rise in mean squared error" if self._is_regression else "fall in AUC"
        self._classes = [] if self._is_regression else self._contested_classes(model)
        self.baseline, self._plain = self._evaluate(plain)

    def _contested_classes(self, model: Model) -> list[tuple[int, int, int]]:
        """The output, code and column of each class that some rows have and others lack."""
        found, first = [], 0
        for output, size in enumerate(model.output_widths):
            codes = np.unique(self._y[self._shares > 0, output]).tolist()
            if len(codes) > 1:
                found += [(output, code, first + code) for code in codes[size == 2 :]]
            first += size
        if not found:
            raise ValueError("The rows that the trees left out are all of one class.")
        return found

    def _evaluate(self, means: Floats) -> tuple[float, Floats]:
        if self._is_regression:
            return _squared_error(self._y, self._shares, means)
        total, influences = 0.0, np.zeros(len(means))
        for output, code, column in self._classes:
            area, own = _area(self._y[:, output] == code, self._shares, means[:, column])
            total, influences = total + area, influences + own
        return total / len(self._classes), influences / len(self._classes)

    def judge(self, shuffled: Floats) -> tuple[Floats, float]:
        """See `Judge`."""
        values, influences = map(np.array, zip(*map(self._evaluate, shuffled), strict=True))
        by_unit = np.bincount(self._units, (influences - self._plain).mean(axis=0))
        error = np.hypot.reduce(by_unit) * np.sqrt(self.n_parts / max(1, self.n_parts - 1))
        return values - self.baseline if self._is_regression else self.baseline - values, error


class ByConcordance(ByInfluence):
    """For a survival forest, whose `y` holds time and event."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.measure, self._is_regression = "fall in concordance", False
        if np.isnan(self.baseline):
            raise ValueError(
                "The rows that the trees left out have no event that another outlasts."
            )

    def _evaluate(self, means: Floats) -> tuple[float, Floats]:
        return concordance(self._y, means[:, 0], self._shares)


def _batches(model: Model, y: NDArray[Any], units: NDArray[Any], random: Any) -> list[NDArray[Any]]:
    """Whole units dealt out by their rarest class, so that each batch has some of every class."""
    n_units = units.max() + 1
    rarity, most = np.zeros(n_units, np.intp), n_units // 2
    if model.classes is not None:
        counts = np.bincount(y[:, 0])
        rarity[:] = len(counts)
        np.minimum.at(rarity, units, counts.argsort(kind="stable").argsort()[y[:, 0]])
        units_by_class = np.bincount(np.unique(y[:, 0] * np.int64(n_units) + units) // n_units)
        most = min(most, units_by_class[counts > 0].min())
    n_batches, batch_of_unit = max(1, min(_MOST_BATCHES, most)), np.empty(n_units, np.intp)
    batch_of_unit[np.lexsort((random.random(n_units), rarity))] = np.arange(n_units) % n_batches
    return [np.flatnonzero(batch_of_unit[units] == batch) for batch in range(n_batches)]


class Scored:
    """Any metric. Its standard error comes from its values on separate batches of the rows."""

    def __init__(
        self,
        model: Model,
        y: NDArray[Any],
        plain: Floats,
        units: NDArray[Any],
        weights: Floats | None,
        scoring: Any,
        random: np.random.Generator,
    ) -> None:
        self._metric = metric = Metric(scoring, model.classes, model.positive_class)
        self._y, self._weights, self._threshold = y, weights, model.decision_threshold
        self._sign = 1 if metric.greater_is_better else -1
        is_loss = metric.name.startswith("neg_") or not metric.greater_is_better
        self.measure = f"{'rise' if is_loss else 'fall'} in {metric.title.removeprefix('neg_')}"
        self.baseline = metric(y, plain, weights, self._threshold)
        self._batches = _batches(model, y, units, random)
        self.n_parts = len(self._batches)
        self._plain = self._by_batch(plain[None])

    def _by_batch(self, means: Floats) -> Floats:
        """All repeats of a batch go into one call, since a call costs more than its rows."""
        values = np.empty(self.n_parts)
        for batch, rows in enumerate(self._batches):
            y, stacked = np.tile(self._y[rows], (len(means), 1)), np.concatenate(means[:, rows])
            weights = None if self._weights is None else np.tile(self._weights[rows], len(means))
            values[batch] = self._metric(y, stacked, weights, self._threshold)
        return values

    def judge(self, shuffled: Floats) -> tuple[Floats, float]:
        """See `Judge`."""
        rule = self._weights, self._threshold
        values = np.array([self._metric(self._y, own, *rule) for own in shuffled])
        losses = self._sign * (self.baseline - values)
        if self.n_parts < 2:
            return losses, np.nan
        return losses, np.std(self._plain - self._by_batch(shuffled), ddof=1) / self.n_parts**0.5
