"""The choices that the user's own metric makes: among the finalists, and of a threshold."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.metrics import Metric
from treeforge.learn.tuning.choosing import Variants, optimism
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.judging import N_BLOCKS, Judged
from treeforge.learn.tuning.problem import Problem
from treeforge.learn.tuning.race import Race

_SCORED_TREES = 100  # no correction for the number of trees suits every metric
_N_QUANTILES = 16


def _judge(
    metric: Metric,
    judged: Judged,
    rows: Any,
    contenders: Iterable[tuple[Floats, float | None]],
) -> tuple[Floats, float]:
    """The gain of each pair of predictions and threshold, and the optimism of taking the best."""
    y, block = judged.table.y[rows], judged.block[rows]
    weights = None if judged.weights is None else judged.weights[rows]
    refusals: list[ValueError] = []

    def gain(part: Any, means: Floats, threshold: float | None) -> float:
        own_weights = None if weights is None else weights[part]
        try:
            return metric.gain(y[part], means[part], own_weights, threshold)
        except ValueError as error:  # a block lacks a rare class, or a value is out of its domain
            refusals.append(error)
            return np.nan

    whole, by_block = [], []
    with warnings.catch_warnings(action="ignore"):  # of poor contenders, such as one-class ones
        for contender in contenders:
            whole.append(gain(slice(None), *contender))
            by_block.append([gain(block == number, *contender) for number in range(N_BLOCKS)])
    if refusals and np.isnan(whole).all():
        raise ValueError(f"scoring={metric.name} does not suit this task: {refusals[0]}")
    gains = np.array(by_block).T
    gains = gains[~np.isnan(gains).all(axis=1)]
    return np.nan_to_num(whole, nan=-np.inf), optimism(-gains / max(1, len(gains)))


def _shortlist(variants: Variants) -> list[tuple[int, ...]]:
    """Each size at its best shrinkage, and each shrinkage at the best size. The best is first."""
    best, cost = variants.best(), variants.cost[:, :, 0]
    places = [best, *((size, int(line.argmin()), 0) for size, line in enumerate(cost))]
    places += [(best[0], shrinkage, 0) for shrinkage in range(cost.shape[1])]
    enough = min(variants.n_trees[best], _SCORED_TREES // 2)
    return [
        place
        for place in dict.fromkeys(places)
        if np.isfinite(variants.cost[place]) and variants.n_trees[place] >= enough
    ]


def choose_by_metric(
    problem: Problem, metric: Metric, race: Race
) -> tuple[Variants, tuple[int, ...], float]:
    """The finalist and the place with the best score, and the optimism of that score."""
    sample, finalists = problem.sample, race.finalists
    race.run_finalists(_SCORED_TREES)
    entries = [(runner, place) for runner in finalists for place in _shortlist(runner.variants)]
    contenders = ((runner.predictions(place), problem.threshold) for runner, place in entries)
    gains, excess = _judge(metric, problem.judged, sample.rows, contenders)
    for (runner, place), gain in zip(entries, gains, strict=True):
        runner.variants.scores[place] = gain if metric.greater_is_better else -gain
    runner, place = entries[int(gains.argmax())]
    return runner.variants, place, excess


def _thresholds(shares: Floats, labels: NDArray[Any]) -> list[float]:
    """One half, then cuts that are spread over each class's probabilities, nearest to it first."""
    distinct, grid = np.unique(shares), (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
    if len(distinct) < 2:
        return [0.5]
    spread = [np.quantile(shares[labels == label], grid) for label in np.unique(labels)]
    above = distinct.searchsorted(np.concatenate(spread)).clip(1, len(distinct) - 1)
    cuts = {0.5, *((distinct[above - 1] + distinct[above]) / 2).tolist()}
    return sorted(cuts, key=lambda cut: (abs(cut - 0.5), cut))


def choose_threshold(problem: Problem, metric: Metric, means: Floats) -> tuple[float, float]:
    """The threshold on the judging rows' probabilities that scores best, and its optimism."""
    rows = np.flatnonzero(~np.isnan(means[:, 0]))
    means = means[rows]
    cuts = _thresholds(means[:, metric.positive], problem.judged.table.y[rows, 0])
    gains, excess = _judge(metric, problem.judged, rows, ((means, cut) for cut in cuts))
    return cuts[int(gains.argmax())], excess
