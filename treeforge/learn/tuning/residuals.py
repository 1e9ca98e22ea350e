"""Rehearse forests on the residuals of earlier ones, to learn whether and how they help.

Out-of-bag rows cannot judge such a forest. A row's target has entered the residuals of its
neighbours with the opposite sign, so that a forest which helps can seem to harm. So each block of
rows is held out from a small team of trees, which goes through all the steps without it.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.learn.recipe import Recipe
from treeforge.learn.training import Training
from treeforge.learn.tuning.candidates import residual_recipe
from treeforge.learn.tuning.choosing import Choice, Limits, Options, loss_optimism
from treeforge.learn.tuning.grid import Floats, Grid, predict_cut_back
from treeforge.learn.tuning.panel import N_BLOCKS, left_out
from treeforge.learn.tuning.task import TEAMS, ResidualForest, Task
from treeforge.model.forest import Forest, join

_TEAM_TREES = 16
_STEPS = (0.5, 0.75, 1.0, 1.25, 1.5)
_LEAST_GAIN = 0.004  # of the loss


def after_forest(residuals: Floats, predictions: Floats, is_first: bool) -> Floats:
    """What out-of-bag predictions leave. A row that the first forest never left out leaves 0."""
    return np.where(np.isnan(predictions), 0.0 if is_first else residuals, residuals - predictions)


class _Team:
    """Trees that never see one block of the judging rows, or any of the validation rows."""

    def __init__(self, task: Task, number: int) -> None:
        self._task, sampling, judged = task, task.sampling_for(TEAMS + number), task.judged
        self.is_held_out = (judged.block == number) | judged.is_validation
        if not judged.is_validation:
            weights = ~self.is_held_out * (1.0 if sampling.weights is None else sampling.weights)
            n_draws = max(1, (sampling.n_draws or 0) * (N_BLOCKS - 1) // N_BLOCKS)
            sampling = replace(sampling, weights=weights, n_draws=n_draws)
        self._sampling, self._residuals = sampling, task.training.y
        self._trees = range(0)

    def grow(self, training: Training, recipe: Recipe) -> Forest:
        """The team's next forest."""
        task, start = self._task, self._trees.stop
        self._trees = range(start, start + _TEAM_TREES * (1 + task.judged.is_validation))
        training = training.with_targets(self._residuals)
        batches = task.grow(training, recipe, self._sampling, self._trees)
        self._forest = join(forest for _, forest in batches)
        return self._forest

    def keep(self, training: Training, choice: Choice) -> Floats:
        """Go on from the last forest, cut back to `choice`. Return its held-out predictions."""
        judged, forest, size = self._task.judged, self._forest, choice.recipe.min_samples_split
        del self._forest

        def predict(source: Source, is_judge: NDArray[np.bool_]) -> Floats:
            return choice.step * predict_cut_back(
                forest, size, choice.shrinkage, source, is_judge, training.n_threads
            )

        own = predict(training.source, left_out(self._sampling, self._trees))
        self._residuals = after_forest(self._residuals, own, is_first=self._trees.start == 0)
        if judged.is_validation:
            return predict(judged.table.source, np.ones((len(forest), len(judged.block)), bool))
        return own[self.is_held_out]


class Rehearsal:
    """The teams, and their predictions so far for all the judging rows."""

    def __init__(self, task: Task, first: Choice) -> None:
        self._task, self._first, self._loss = task, first, first.loss
        n_teams = 1 if task.judged.is_validation else N_BLOCKS
        self._teams = [_Team(task, number) for number in range(n_teams)]
        self._grow(first.recipe)
        self._predictions = self._keep(first)
        self.corrections = np.zeros_like(self._predictions)
        """What the residual forests add to each row's prediction, grown without that row."""
        self.optimism = self._noise = 0.0
        self.tried: list[Options] = []

    def _grow(self, recipe: Recipe) -> list[Forest]:
        return list(
            self._task.side_by_side(lambda team, rows: team.grow(rows, recipe), self._teams)
        )

    def _keep(self, choice: Choice) -> Floats:
        """The forest's prediction for each judging row, from the team that never saw it."""
        predictions = np.empty_like(self._task.judged.table.y)
        parts = self._task.side_by_side(lambda team, rows: team.keep(rows, choice), self._teams)
        for team, part in zip(self._teams, parts, strict=True):
            predictions[team.is_held_out] = part
        return predictions

    def next_forest(self, limits: Limits) -> Choice | None:
        """The best forest on what the kept ones leave, or None if it would not help."""
        task = self._task
        smallest = max(limits.smallest_size, self._first.recipe.min_samples_split // 2)
        sizes = task.sizes[task.sizes >= min(smallest, task.sizes[0])]
        recipe = replace(
            residual_recipe(task, self._first.recipe), min_samples_split=int(sizes[-1])
        )
        options, before = self._try(recipe, sizes, task.shrinkages, limits, _STEPS)
        self.tried.append(options)
        choice, flattery = options.choice(options.best()), loss_optimism([options])
        if choice.nodes > limits.nodes or choice.loss + flattery >= before * (1 - _LEAST_GAIN):
            return None
        added = self._keep(choice)
        if task.metric is not None and not self._scores_better(added):
            return None
        self.optimism += flattery
        self._accept(options, choice, added)
        return choice

    def given_forest(self, given: ResidualForest) -> Choice:
        """Go on with a forest that the user has settled, whether or not it helps."""
        sizes = np.array([given.recipe.min_samples_split])
        shrinkages = np.full(len(self._task.shrinkages), given.shrinkage)
        limits = Limits(math.inf, given.n_trees, given.n_trees, work=0.0)
        options, _ = self._try(given.recipe, sizes, shrinkages, limits, (given.step,))
        self.tried.append(options)
        choice = replace(options.choice(options.best()), shrinkage=given.shrinkage)
        self._accept(options, choice, self._keep(choice))
        return choice

    def _try(
        self, recipe: Recipe, sizes: Any, shrinkages: Floats, limits: Limits, steps: Any
    ) -> tuple[Options, float]:
        """The forests of a recipe on the residuals so far, and the loss without them."""
        task, panel = self._task, self._task.panel
        residuals = panel.truth - self._predictions[panel.rows]
        grid = Grid(panel, residuals, sizes, shrinkages)
        for team, forest in zip(self._teams, self._grow(recipe), strict=True):
            is_judge = np.tile(team.is_held_out[panel.rows], (len(forest), 1))
            grid.add(forest, is_judge, task.training.n_threads)
        options = Options(task, recipe, grid, limits, steps)
        before = float(np.average(np.square(residuals).sum(axis=1), weights=panel.weights))
        options.loss_scale = self._loss / before if before else 1.0
        return options, before

    def _accept(self, options: Options, choice: Choice, added: Floats) -> None:
        options.chosen, self._loss = options.best(), choice.loss * options.loss_scale
        self._predictions += added
        self.corrections += added
        rehearsed = len(self._teams) / options.trees_tried
        self._noise += choice.variance * (rehearsed - 1 / choice.n_trees)

    def share_left(self) -> float:
        """The loss with the residual forests, at their full number of trees, over that without."""
        judged = self._task.judged
        after = judged.squared_error(self._predictions)
        before = judged.squared_error(self._predictions - self.corrections)
        return max(after - self._noise, 0.0) / before if before else 1.0

    def _scores_better(self, added: Floats) -> bool:
        metric, judged = self._task.metric, self._task.judged
        assert metric is not None
        y, weights = judged.table.y, judged.weights
        before = metric.gain(y, self._predictions, weights)
        try:
            return metric.gain(y, self._predictions + added, weights) > before
        except ValueError:  # the sum has left the metric's domain, as by going below zero
            return False
