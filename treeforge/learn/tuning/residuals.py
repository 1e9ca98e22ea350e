"""Cross-validate forests on the residuals of earlier ones, to learn whether and how they help.

Out-of-bag rows cannot judge such a forest. A row's target has entered the residuals of its
neighbours with the opposite sign, so that a forest which helps can seem to harm. So each block of
rows is held out from a small sum of forests, which goes through all the steps without it.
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
from treeforge.learn.tuning.choosing import Budget, Choice, Variants, loss_optimism
from treeforge.learn.tuning.grid import Floats, LossGrid, predict_cut_back
from treeforge.learn.tuning.judging import N_BLOCKS, left_out, only_rows
from treeforge.learn.tuning.problem import FOLDS, Problem, ResidualForest
from treeforge.model.forest import Forest, join

_FOLD_TREES = 12
_STEPS = (0.5, 0.75, 1.0, 1.25, 1.5)
_LEAST_GAIN = 0.004  # of the loss


def after_forest(residuals: Floats, predictions: Floats, is_first: bool) -> Floats:
    """What out-of-bag predictions leave. A row that the first forest never left out leaves 0."""
    return np.where(np.isnan(predictions), 0.0 if is_first else residuals, residuals - predictions)


class _FoldModel:
    """A small sum of forests without one block of rows, the validation rows, or the later rows."""

    def __init__(self, problem: Problem, number: int) -> None:
        self._problem, self.is_held_out = problem, problem.is_judge
        self._sampling, self._residuals = problem.sampling_for(FOLDS + number), problem.targets
        if not problem.judged.is_validation:
            self.is_held_out = problem.judged.block == number
            self._sampling = only_rows(self._sampling, ~self.is_held_out)
        self._trees = range(0)

    def grow(self, training: Training, recipe: Recipe) -> Forest:
        """The model's next forest."""
        problem, start = self._problem, self._trees.stop
        self._trees = range(start, start + _FOLD_TREES * (1 + self.is_held_out.all()))
        training = training.with_targets(self._residuals)
        batches = problem.grow(training, recipe, self._sampling, self._trees)
        self._forest = join(forest for _, forest in batches)
        return self._forest

    def keep(self, training: Training, choice: Choice) -> Floats:
        """Go on from the last forest, cut back to `choice`. Return its held-out predictions."""
        judged, forest, size = self._problem.judged, self._forest, choice.recipe.min_samples_split
        del self._forest

        def predict(source: Source, is_judge: NDArray[np.bool_]) -> Floats:
            return choice.step * predict_cut_back(
                forest, size, choice.shrinkage, source, is_judge, training.n_threads
            )

        own = predict(training.source, left_out(self._sampling, self._trees))
        self._residuals = after_forest(self._residuals, own, is_first=self._trees.start == 0)
        if judged.is_validation:
            own = predict(judged.table.source, np.tile(self.is_held_out, (len(forest), 1)))
        return own[self.is_held_out]


class CrossValidation:
    """The folds' models, and their predictions so far for all the judging rows."""

    def __init__(self, problem: Problem, first: Choice) -> None:
        self._problem, self._first, self._loss = problem, first, first.loss
        parts = problem.origins if problem.judged.is_validation else [problem] * N_BLOCKS
        self._models = [_FoldModel(part, number) for number, part in enumerate(parts)]
        self._grow(first.recipe)
        self._predictions = problem.offset + self._keep(first)
        self.corrections = np.zeros_like(self._predictions)
        """What the residual forests add to each row's prediction, grown without that row."""
        self.optimism = self._noise = 0.0
        self.tried: list[Variants] = []

    def _grow(self, recipe: Recipe) -> list[Forest]:
        return list(
            self._problem.side_by_side(lambda model, rows: model.grow(rows, recipe), self._models)
        )

    def _keep(self, choice: Choice) -> Floats:
        """The forest's prediction for each judging row, from the model that never saw it."""
        predictions = np.empty_like(self._problem.judged.table.y)
        parts = self._problem.side_by_side(
            lambda model, rows: model.keep(rows, choice), self._models
        )
        for model, part in zip(self._models, parts, strict=True):
            predictions[model.is_held_out] = part
        return predictions

    def next_forest(self, budget: Budget) -> Choice | None:
        """The best forest on what the kept ones leave, or None if it would not help."""
        problem = self._problem
        smallest = max(budget.smallest_size, self._first.recipe.min_samples_split // 2)
        sizes = problem.sizes[problem.sizes >= min(smallest, problem.sizes[0])]
        recipe = replace(
            residual_recipe(problem, self._first.recipe), min_samples_split=int(sizes[-1])
        )
        variants, before = self._try(recipe, sizes, problem.shrinkages, budget, _STEPS)
        self.tried.append(variants)
        choice, excess = variants.choice(variants.best()), loss_optimism([variants])
        if choice.nodes > budget.nodes or choice.loss + excess >= before * (1 - _LEAST_GAIN):
            return None
        added = self._keep(choice)
        if problem.metric is not None and not self._scores_better(added):
            return None
        self.optimism += excess
        self._accept(variants, choice, added)
        return choice

    def given_forest(self, given: ResidualForest) -> Choice:
        """Go on with a forest that the user has settled, whether or not it helps."""
        sizes = np.array([given.recipe.min_samples_split])
        shrinkages = np.full(len(self._problem.shrinkages), given.shrinkage)
        budget = Budget(math.inf, given.n_trees, given.n_trees, work=0.0)
        variants, _ = self._try(given.recipe, sizes, shrinkages, budget, (given.step,))
        self.tried.append(variants)
        choice = replace(variants.choice(variants.best()), shrinkage=given.shrinkage)
        self._accept(variants, choice, self._keep(choice))
        return choice

    def _try(
        self, recipe: Recipe, sizes: Any, shrinkages: Floats, budget: Budget, steps: Any
    ) -> tuple[Variants, float]:
        """The forests of a recipe on the residuals so far, and the loss without them."""
        problem, sample = self._problem, self._problem.sample
        residuals = sample.truth - self._predictions[sample.rows]
        grid = LossGrid(sample, residuals, sizes, shrinkages)
        for model, forest in zip(self._models, self._grow(recipe), strict=True):
            is_judge = np.tile(model.is_held_out[sample.rows], (len(forest), 1))
            grid.add(forest, is_judge, problem.training.n_threads)
        variants = Variants(problem, recipe, grid, budget, steps)
        before = float(np.average(np.square(residuals).sum(axis=1), weights=sample.weights))
        variants.loss_scale = self._loss / before if before else 1.0
        return variants, before

    def _accept(self, variants: Variants, choice: Choice, added: Floats) -> None:
        variants.chosen, self._loss = variants.best(), choice.loss * variants.loss_scale
        self._predictions += added
        self.corrections += added
        per_tree = len(self._models) / variants.trees_tried
        self._noise += choice.variance * (per_tree - 1 / choice.n_trees)

    def share_left(self) -> float:
        """The loss with the residual forests, at their full number of trees, over that without."""
        judged = self._problem.judged
        after = judged.squared_error(self._predictions)
        before = judged.squared_error(self._predictions - self.corrections)
        return max(after - self._noise, 0.0) / before if before else 1.0

    def _scores_better(self, added: Floats) -> bool:
        metric, judged = self._problem.metric, self._problem.judged
        assert metric is not None
        y, weights = judged.table.y, judged.weights
        before = metric.gain(y, self._predictions, weights)
        try:
            return metric.gain(y, self._predictions + added, weights) > before
        except ValueError:  # the sum has left the metric's domain, as by going below zero
            return False
