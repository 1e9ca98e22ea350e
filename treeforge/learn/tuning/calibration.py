"""Fit the finish that turns a forest's shares of classes into calibrated probabilities.

They are softmax(slope · log(share + floor) + shift), with an additive model's score added to the
log-odds of two classes. The slope is positive, so the order of rows is kept.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.logarithm import logs
from treeforge.learn.tuning.additive import exps

Floats = NDArray[np.float64]

_N_FLOORS, _LOWEST_FLOOR, _HIGHEST_FLOOR = 4, 0.03, 0.5  # the lowest is in units of the least prior
_FEWEST_ROWS = 20
_PULL = 4.0  # the precision of a normal prior around the coefficients that change nothing
_LEAST_SLOPE = 0.1
_LEAST_GAIN = 2.0  # of the log-likelihood, for which an additive model is kept
_MOST_STEPS, _TOLERANCE = 30, 0.01
_MOST_CELLS = 1 << 18
_SECOND = np.array([0.0, 1.0])


class Calibration(NamedTuple):
    """The coefficients of the module's formula."""

    prior: Floats
    floor: float
    slope: float
    shift: Floats
    additive: float
    doubt: float
    """The share of the prior in every answer, so that none is 0 or 1."""

    def apply(self, shares: Any, score: Any = None) -> Any:
        """The probabilities for one row, in the operations that a finish can record."""
        logits = self.slope * np.log(shares + self.floor) + self.shift
        if self.additive:
            logits = logits + score * (self.additive * _SECOND)
        odds = np.exp(logits - logits.max())
        return odds / odds.sum() * (1 - self.doubt) + self.doubt * self.prior


def _solve(matrix: Floats, vector: Floats) -> Floats:
    """For a small positive definite matrix. LAPACK's bits would depend on the CPU."""
    rows = np.column_stack([matrix, vector])
    for k in range(len(rows)):
        pivot = rows[k] / rows[k, k]
        rows -= rows[:, [k]] * pivot
        rows[k] = pivot
    return rows[:, -1]


class _Rows(NamedTuple):
    """Arrays of predictors are [class, row]."""

    y: NDArray[Any]
    weights: Floats

    def regress(self, offset: Floats, terms: list[Floats]) -> tuple[float, Floats]:
        """The penalised log loss and the coefficients of a conditional logit model, by Newton."""
        x, own = np.array(terms), (self.y, np.arange(len(self.y)))
        best, step, least = np.zeros(len(x)), np.zeros(len(x)), np.inf
        for _ in range(_MOST_STEPS):
            trial = best + step
            logits = offset + (trial[:, None, None] * x).sum(axis=0)
            logits -= logits.max(axis=0)
            totals = (shares := exps(logits)).sum(axis=0)
            loss = (self.weights * (logs(totals) - logits[own])).sum()
            if (loss := loss + _PULL / 2 * np.square(trial).sum()) > least:
                step /= 2
                continue
            best, least, shares = trial, loss, shares / totals
            centred = x - (shares * x).sum(axis=1, keepdims=True)
            gradient = (self.weights * centred[:, *own]).sum(axis=1) - _PULL * best
            weighted = centred * (shares * self.weights)
            hessian = np.array([(each * weighted).sum(axis=(1, 2)) for each in centred])
            step = _solve(hessian + _PULL * np.eye(len(x)), gradient)
            if (step * gradient).sum() < _TOLERANCE:
                break
        return float(least), best


def calibrate(
    shares: Floats,
    y: NDArray[Any],
    weights: Floats | None,
    prior: Floats,
    doubt: float,
    scores: Floats | None = None,
    additive: float | None = 0.0,
) -> Calibration:
    """Fit to the `shares` and additive `scores` of rows that neither model saw; NaN if none.

    `additive` is the factor of the scores. With None it is fitted, and 0 unless it clearly helps.
    """
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    kept = np.flatnonzero(~np.isnan(shares[:, 0]) & (weights > 0))
    if len(kept) < _FEWEST_ROWS:
        return Calibration(prior, doubt, 1.0, np.zeros(len(prior)), additive or 0.0, doubt)
    if len(kept) > (most := max(1000, _MOST_CELLS // len(prior))):
        kept = np.sort(np.random.default_rng(0).choice(kept, most, replace=False))
    weights = weights[kept]  # unequal weights tell as much as fewer rows do
    rows = _Rows(y[kept], weights * weights.sum() / np.square(weights).sum())
    by_class, base = np.ascontiguousarray(shares[kept].T), logs(prior)[:, None]
    direction = _SECOND[:, None] if len(prior) == 2 else base
    shift = direction + np.zeros_like(by_class)
    score = 0.0 if scores is None else _SECOND[:, None] * scores[kept]

    lowest, highest = logs([_LOWEST_FLOOR * prior.min(), _HIGHEST_FLOOR])
    floors = exps(np.linspace(lowest, highest, _N_FLOORS))

    def evidence_at(floor: float) -> Floats:
        """0 where the shares are the prior, and about as steep there for any floor."""
        return (1 + 2 * floor) * (logs(by_class + floor) - logs(prior + floor)[:, None])

    def fit(floor: float, factor: float) -> tuple[float, Calibration]:
        evidence, offset = evidence_at(floor), base + factor * score
        loss, (change, amount) = rows.regress(offset + evidence, [evidence, shift])
        if (slope := 1 + change) < _LEAST_SLOPE:
            slope = _LEAST_SLOPE
            loss, (amount,) = rows.regress(offset + slope * evidence, [shift])
        slope *= 1 + 2 * floor
        shifts = (base + amount * direction)[:, 0] - slope * logs(prior + floor)
        return loss, Calibration(prior, floor, slope, shifts, factor, doubt)

    # The floor is chosen without the scores, so that a factor gives the same, found or given.
    loss, alone = min((fit(floor, 0.0) for floor in floors), key=lambda found: found[0])
    if additive is None and scores is not None:
        evidence = evidence_at(alone.floor)
        joint, (*_, factor) = rows.regress(base + evidence, [evidence, shift, np.array(score)])
        additive = max(0.0, round(float(factor), 2)) if joint < loss - _LEAST_GAIN else 0.0
    return fit(alone.floor, additive)[1] if additive else alone
