"""Choose among a tree's nested subtrees, by a validation set or by the folds of one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.held_out import Loss, loss_sums, measure, subtree_losses
from treeforge.learn.metrics import Metric
from treeforge.learn.pruning import Path

_MOST_SCORED, _SMALLEST_SCORED = 40, 20
_CLEAR_GAIN = 2.0  # in standard errors
_ROUNDING = 1e-12

Columns = dict[str, NDArray[Any]]
"""A value for each subtree, under each name."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A tree's subtrees, and rows that it was not grown on."""

    path: Path
    stands_for: NDArray[np.intp]
    """For each subtree that may be chosen, the one of `path` that is judged in its place."""
    ends: NDArray[np.int32]
    """The node at which each row ends in the whole tree."""
    truth: NDArray[Any]
    weights: NDArray[np.float64]
    """With the class weights, by which a subtree is chosen."""
    sample_weights: NDArray[np.float64] | None
    """Without them, for the estimates."""
    weighs_classes: bool

    def predictions(self, subtrees: Iterable[int]) -> Iterator[NDArray[np.float64]]:
        """The rows' predictions by each of `subtrees`, whose numbers must rise."""
        tree, ends = self.path.tree, self.ends.copy()
        cut_off_at = np.append(np.iinfo(np.int32).max, self.path.step[tree.parent[1:]])
        for number in self.stands_for[list(subtrees)]:
            moving = np.arange(len(ends))
            while len(moving := moving[cut_off_at[ends[moving]] <= number]):
                ends[moving] = tree.parent[ends[moving]]
            yield tree.flat_value[ends]


def _last(is_good: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.arange(len(is_good)) == np.flatnonzero(is_good)[-1]


def _weight_sums(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([weights.sum(), np.square(weights).sum()])


def _mean_and_error(sums: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[Any, Any]:
    """A weighted mean and its standard error, from the `loss_sums` and the `_weight_sums`."""
    mean = sums[0] / weights[0]
    squares = sums[2] - 2 * mean * sums[1] + mean**2 * weights[1]
    return mean, np.sqrt(np.maximum(squares, 0)) / weights[0]


def _worth_scoring(path: Path) -> NDArray[np.intp]:
    """The smallest subtrees, and some that are spread evenly over the logarithm of the size."""
    sizes = path.n_leaves[::-1]
    if len(sizes) <= _MOST_SCORED:
        return np.arange(len(sizes))
    wanted = np.geomspace(sizes[_SMALLEST_SCORED], sizes[-1], _MOST_SCORED - _SMALLEST_SCORED)
    places = np.union1d(np.arange(_SMALLEST_SCORED), sizes.searchsorted(wanted.round()))
    return (len(sizes) - 1 - places)[::-1]


def _spread_out(values: NDArray[np.float64], subtrees: NDArray[np.intp]) -> NDArray[np.float64]:
    whole = np.full(subtrees[-1] + 1, np.nan)
    whole[subtrees] = values
    return whole


def _by_brier_gain(path: Path, folds: Iterable[HeldOut]) -> Columns:
    """Choose the subtree that lowers the root's Brier score most, if it clearly does.

    The gain is taken row by row, since the noise in the labels would drown a difference of means.
    """
    subtrees = _worth_scoring(path)
    sums, weights = np.zeros((3, len(subtrees))), np.zeros(2)
    for fold in folds:
        n_classes, rows = fold.path.tree.n_classes, np.arange(len(fold.ends))[:, None]
        columns, is_known = fold.truth + (n_classes.cumsum() - n_classes), fold.truth >= 0
        root = fold.path.tree.flat_value[0]
        for place, shares in enumerate(fold.predictions(subtrees)):
            nearer = ((shares[rows, columns] - root[columns]) * is_known).sum(axis=1)
            gain = (2 * nearer + (root**2 - shares**2).sum(axis=1)) / (2 * len(n_classes))
            sums[:, place] += loss_sums(gain, fold.weights).sum(axis=1)
        weights += _weight_sums(fold.weights)
    gain, error = (_spread_out(part, subtrees) for part in _mean_and_error(sums, weights))
    best = np.nanargmax(gain)
    if not gain[best] > _CLEAR_GAIN * error[best] + _ROUNDING:
        return {}
    chosen = _last(gain >= gain[best] - _ROUNDING)
    return {"chosen": chosen, "brier_gain": gain, "brier_gain_se": error}


def choose_by_error(
    path: Path,
    folds: Callable[[], Iterable[HeldOut]],
    loss: Loss | None,
    standard_errors: float | None,
) -> Columns:
    """The smallest subtree whose error is near the least. `loss` is as for `measure`.

    A rare class may never be the likeliest in a leaf, so that no subtree makes fewer errors than
    the root. Then the probabilities decide. `standard_errors` is None for a validation set.
    """
    sums: dict[str, Any] = defaultdict(float)
    totals: dict[str, Any] = defaultdict(float)
    for fold in folds():
        own = np.ones(len(fold.ends)) if fold.sample_weights is None else fold.sample_weights
        by_name = {"error": own} | ({"weighted_error": fold.weights} if fold.weighs_classes else {})
        for name, weights in by_name.items():
            losses = measure(fold.path.tree, fold.ends, fold.truth, weights, loss)
            sums[name] += subtree_losses(fold.path, losses)[:, fold.stands_for]
            totals[name] += _weight_sums(weights)
    if not sums:
        raise ValueError("No fold of cv holds out a row of positive weight.")
    columns: Columns = {}
    for name in sums:  # the last one chooses
        error, spread = _mean_and_error(sums[name], totals[name])
        columns |= {name: error} | ({} if standard_errors is None else {f"{name}_se": spread})
    margin = (standard_errors or 0.0) * spread[error.argmin()]
    columns["chosen"] = chosen = _last(error <= error.min() + margin + _ROUNDING * error[-1])
    if loss is None and chosen[-1] and len(chosen) > 1:
        columns |= _by_brier_gain(path, folds())
    return columns


def choose_by_score(
    path: Path,
    folds: Iterable[HeldOut],
    metric: Metric,
    threshold: float | None,
    standard_errors: float | None,
) -> Columns:
    """The smallest subtree whose mean score over the folds is near the best."""
    subtrees = _worth_scoring(path)
    scores = np.array(
        [
            [
                metric(fold.truth, means, fold.sample_weights, threshold)
                for means in fold.predictions(subtrees)
            ]
            for fold in folds
        ]
    )
    if not len(scores := scores[~np.isnan(scores).all(axis=1)]):
        raise ValueError(f"{metric.name} is not defined on the held-out rows of any fold.")
    score = _spread_out(scores.mean(axis=0), subtrees)
    spread = _spread_out(scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1)), subtrees)
    gain = score if metric.greater_is_better else -score
    best = np.nanargmax(gain)
    margin = (standard_errors or 0.0) * spread[best] + _ROUNDING * abs(gain[best])
    columns = {"score": score} | ({} if standard_errors is None else {"score_se": spread})
    return columns | {"chosen": _last(gain >= gain[best] - margin)}
