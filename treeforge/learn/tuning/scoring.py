"""The choices that the user's own metric makes: among the finalists, and of a threshold."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.metrics import Metric
from treeforge.learn.tuning.choosing import Options, optimism
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.panel import N_BLOCKS, Judged
from treeforge.learn.tuning.race import Race
from treeforge.learn.tuning.task import Task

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


def _shortlist(options: Options) -> list[tuple[int, ...]]:
    """Each size at its best shrinkage, and each shrinkage at the best size. The best is first."""
    best, cost = options.best(), options.cost[:, :, 0]
    places = [best, *((size, int(line.argmin()), 0) for size, line in enumerate(cost))]
    places += [(best[0], shrinkage, 0) for shrinkage in range(cost.shape[1])]
    enough = min(options.n_trees[best], _SCORED_TREES // 2)
    return [
        place
        for place in dict.fromkeys(places)
        if np.isfinite(options.cost[place]) and options.n_trees[place] >= enough
    ]


def choose_by_metric(
    task: Task, metric: Metric, race: Race
) -> tuple[Options, tuple[int, ...], float]:
    """The finalist and the place with the best score, and the optimism of that score."""
    panel, finalists = task.panel, race.finalists
    race.run_finalists(_SCORED_TREES)
    entries = [(runner, place) for runner in finalists for place in _shortlist(runner.options)]
    predictions = (runner.grid.predictions(*place[:2]) for runner, place in entries)
    contenders = ((panel.as_predictions(each), task.threshold) for each in predictions)
    gains, flattery = _judge(metric, task.judged, panel.rows, contenders)
    for (runner, place), gain in zip(entries, gains, strict=True):
        runner.options.scores[place] = gain if metric.greater_is_better else -gain
    runner, place = entries[int(gains.argmax())]
    return runner.options, place, flattery


def _thresholds(shares: Floats, labels: NDArray[Any]) -> list[float]:
    """One half, then cuts that are spread over each class's probabilities, nearest to it first."""
    distinct, grid = np.unique(shares), (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
    if len(distinct) < 2:
        return [0.5]
    spread = [np.quantile(shares[labels == label], grid) for label in np.unique(labels)]
    above = distinct.searchsorted(np.concatenate(spread)).clip(1, len(distinct) - 1)
    cuts = {0.5, *((distinct[above - 1] + distinct[above]) / 2).tolist()}
    return sorted(cuts, key=lambda cut: (abs(cut - 0.5), cut))


def choose_threshold(task: Task, metric: Metric, means: Floats) -> tuple[float, float]:
    """The threshold on the judging rows' probabilities that scores best, and its optimism."""
    rows = np.flatnonzero(~np.isnan(means[:, 0]))
    means = means[rows]
    cuts = _thresholds(means[:, metric.positive], task.judged.table.y[rows, 0])
    gains, flattery = _judge(metric, task.judged, rows, ((means, cut) for cut in cuts))
    return cuts[int(gains.argmax())], flattery
