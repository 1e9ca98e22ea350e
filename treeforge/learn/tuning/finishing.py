"""Give the grown trees their finish: calibration for classes, and the range of y for numbers."""

from typing import Any, NamedTuple

import numpy as np

from treeforge.learn.tuning.assembling import with_additive_trees
from treeforge.learn.tuning.calibration import calibrate
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.judging import Judged, as_values
from treeforge.learn.tuning.problem import Problem
from treeforge.model.finish import Finish
from treeforge.model.forest import Forest


class Finished(NamedTuple):
    """The parts of the model, and its answer for each judging row without that row."""

    forest: Forest
    finish: Finish | None
    additive: float
    """The factor of the additive model, whose trees come last."""
    answers: Floats


def with_own_class(problem: Problem, means: Floats) -> Floats:
    """Out-of-bag shares, as if the classes were as common without a row's group as with it.

    A class is rarer among the rows that are left when one of its own is taken out. Where the trees
    find little else, that would rank the rows the wrong way round.
    """
    table, weights, groups = problem.judged.table, problem.judged.weights, problem.sampling.groups
    own: Any = as_values(table, table.y) * (1.0 if weights is None else weights[:, None])
    totals = own.sum(axis=0)
    if groups is not None:
        own = np.column_stack([np.bincount(groups, column) for column in own.T])[groups]
    others = totals - own
    scaled = means * np.divide(totals, others, np.ones_like(own), where=others > 1e-9 * totals)
    return scaled / _by_output(table.n_classes, scaled)


def _by_output(n_classes: tuple[int, ...], values: Floats) -> Floats:
    """In each column, the sum over the classes of its output."""
    sums = np.add.reduceat(values, np.cumsum((0, *n_classes[:-1])), axis=-1)
    return sums.repeat(n_classes, axis=-1)


def calibrated(problem: Problem, judged: Judged, forest: Forest, shares: Floats) -> Finished:
    """A classifier, from its `shares` for the judging rows. Several outputs only avoid 0 and 1."""
    training, weights = problem.training, problem.sampling.given_weights
    values, doubt = as_values(training, training.y), 0.5 / len(training.y)
    prior = np.average(values, axis=0, weights=weights) + doubt
    prior /= _by_output(training.n_classes, prior)
    if len(training.n_classes) > 1:
        finish = Finish.trace(lambda mean: mean * (1 - doubt) + doubt * prior, forest.width)
        return Finished(forest, finish, 0.0, finish(shares))
    scores = None if problem.additive == 0 else problem.additive_scores()[:, 0]
    y = judged.table.y[:, 0]
    found = calibrate(shares, y, judged.weights, prior, doubt, scores, problem.additive)
    if scores is None or not found.additive:
        finish = Finish.trace(found.apply, forest.width)
        return Finished(forest, finish, 0.0, finish(shares))
    forest, part = with_additive_trees(forest, problem.additive_model.forest)
    answers = Finish.trace(lambda both: found.apply(both[:2], both[2]), 3)(np.c_[shares, scores])
    finish = Finish.trace(lambda mean: found.apply(*part(mean)), 2)
    return Finished(forest, finish, found.additive, answers)


def clipped(problem: Problem, forest: Forest, means: Floats, is_sum: bool) -> Finished:
    """A regressor. Only a sum of forests can leave the range of the targets."""
    if not is_sum:
        return Finished(forest, None, 0.0, means)
    y, weights = problem.training.y, problem.sampling.given_weights
    y = y if weights is None else y[weights > 0]
    finish = Finish.trace(lambda mean: np.clip(mean, y.min(axis=0), y.max(axis=0)), y.shape[1])
    return Finished(forest, finish, problem.head_start, finish(means))
