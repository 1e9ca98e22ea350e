"""Race recipes on a few trees each, and give more trees to those that stay ahead.

All recipes get the same draws of rows, so that chance moves their losses together. A loss is
corrected to the number of trees that would be kept, so a noisy recipe is not judged by its noise.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from treeforge.learn.metrics import Metric
from treeforge.learn.recipe import Recipe
from treeforge.learn.training import Training
from treeforge.learn.tuning.candidates import base_recipe, combine, single_changes
from treeforge.learn.tuning.choosing import Budget, Variants
from treeforge.learn.tuning.grid import Floats, LossGrid
from treeforge.learn.tuning.problem import DEVIANCES, RACE, Problem

_FIRST_TREES, _TYPICAL_ROWS = 8, 5000
_FIRST_TREES_RANGE = 6, 12
_FINALISTS, _FINAL_FACTOR = 2, 3  # they get so many times the trees
# For each factor of the additive model, the most that its cost may be, over the best one so far.
# The race sees only the noisier fits without a block, so a half gets the benefit of the doubt.
_HEAD_STARTS = {0.5: 1.03, 0.85: 0.92}
_SMOOTH = 4  # the place of a shrinkage at which a few trees give steady means
_HOPELESS = 1.06  # times the leader's cost
_SIZE_MARGIN = 1.004  # a size whose cost is within this of the best may still win


def _first_trees(problem: Problem) -> int:
    """More rows need fewer trees. Yet most of their weight needs the two votes that give a loss."""
    sample, sampling = problem.sample, problem.sampling_for(RACE)
    scale = math.sqrt(_TYPICAL_ROWS / len(sample.rows))
    n_trees = int(np.clip(round(_FIRST_TREES * scale), *_FIRST_TREES_RANGE))
    for _ in range(2):
        has_loss = problem.unseen_by(sampling, range(n_trees)).sum(axis=0) > 1
        if np.average(has_loss, weights=sample.weights) > 0.6:
            break
        n_trees *= 2
    return n_trees


class Runner:
    """A recipe in the race."""

    def __init__(self, problem: Problem, recipe: Recipe, n_sizes: int, budget: Budget) -> None:
        self.problem, self.recipe, self.budget, self._n_trees = problem, recipe, budget, 0
        truth = problem.sample.truth - problem.offset[problem.sample.rows]
        self.grid = LossGrid(problem.sample, truth, problem.sizes[:n_sizes], problem.shrinkages)

    def run(self, training: Training, n_trees: int) -> Self:
        """Grow and judge trees until there are `n_trees`; for each window of time, half as many."""
        problem, grid = self.problem, self.grid
        recipe = replace(self.recipe, min_samples_split=int(grid.sizes[-1]))
        trees = range(self._n_trees, n_trees // min(2, len(problem.origins)))
        for origin in problem.origins:
            own, sampling = training.with_targets(origin.targets), origin.sampling_for(RACE)
            for batch, forest in problem.grow(own, recipe, sampling, trees):
                grid.add(forest, origin.unseen_by(sampling, batch), training.n_threads)
        self._n_trees = max(self._n_trees, trees.stop)
        self.variants = Variants(problem, self.recipe, grid, self.budget, (1.0,))
        return self

    @property
    def cost(self) -> float:
        """That of its best variant."""
        return float(self.variants.cost.min())

    def predictions(self, place: tuple[int, ...]) -> Floats:
        """For the rows of the sample, at a place of the grid."""
        sample = self.problem.sample
        values = self.problem.offset[sample.rows] + self.grid.predictions(*place[:2])
        return sample.as_predictions(self.problem.for_judging(values))

    def gain(self, metric: Metric) -> float:
        """That of its best variant; the least possible if the metric refuses it."""
        judged, rows = self.problem.judged, self.problem.sample.rows
        weights = None if judged.weights is None else judged.weights[rows]
        try:
            return metric.gain(
                judged.table.y[rows], self.predictions(self.variants.best()), weights
            )
        except ValueError:
            return -np.inf

    def useful_sizes(self, spare: int) -> int:
        """How many sizes reach to the largest that is about the best, and `spare` beyond it."""
        by_size = self.variants.cost.min(axis=(1, 2))
        return int(np.argmax(by_size <= self.cost * _SIZE_MARGIN)) + 1 + spare


def _weigh_by_variance(runner: Runner) -> None:
    """Squared errors over the variance that goes with each row's mean approximate the deviance."""
    sample, grid = runner.problem.sample, runner.grid
    mean = np.average(sample.truth[:, 0], weights=sample.weights) or 1.0
    means = grid.predictions(min(2, len(grid.sizes) - 1), _SMOOTH)[:, 0]
    ratios = np.fmax(np.nan_to_num(means / mean, nan=1.0), 0.01)
    sample.weights /= math.prod([ratios] * DEVIANCES[runner.recipe.criterion])


class Race:
    """`finalists` holds the runners of the last heat, the winner first.

    `problem` has a regressor's `additive` settled, which the base recipe does for all.
    """

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self._budget = problem, budget
        self.dropped: list[Variants] = []
        self.finalists: list[Runner] = []
        n_trees = _first_trees(problem)
        self._first_heat(n_trees)
        for runner in self.finalists:
            runner.grid.narrow(runner.useful_sizes(spare=2))
        self.run_finalists(_FINAL_FACTOR * n_trees)
        self._keep_best()

    def run_finalists(self, n_trees: int) -> None:
        """Give each finalist this many trees in all."""
        list(self.problem.side_by_side(lambda each, rows: each.run(rows, n_trees), self.finalists))

    def _enter(self, recipes: list[Recipe], n_sizes: int, n_trees: int) -> list[float]:
        """Let these recipes join the race, and return their costs."""

        def start(recipe: Recipe, training: Training) -> Runner:
            return Runner(self.problem, recipe, n_sizes, self._budget).run(training, n_trees)

        costs = []
        for runner in self.problem.side_by_side(start, recipes):
            costs.append(runner.cost)
            self.finalists.append(runner)
            self._keep_best()  # at once, since a runner's sums take memory
        return costs

    def _run_base(self, n_trees: int) -> Runner:
        """Build on more of the additive model for as long as that helps."""
        problem, base = self.problem, base_recipe(self.problem)
        best = Runner(problem, base, len(problem.sizes), self._budget).run(
            problem.training, n_trees
        )
        if problem.deviance:
            _weigh_by_variance(best)
            best.run(problem.training, n_trees)
        if problem.additive is None and problem.training.classes is None:
            for share, margin in _HEAD_STARTS.items():
                n_sizes = best.useful_sizes(spare=3)
                runner = Runner(replace(problem, additive=share), base, n_sizes, self._budget)
                if runner.run(problem.training, n_trees).cost >= margin * best.cost:
                    break
                if problem.metric and runner.gain(problem.metric) <= best.gain(problem.metric):
                    break
                best = runner
        return best

    def _first_heat(self, n_trees: int) -> None:
        first = self._run_base(n_trees)
        self.problem, self.finalists = first.problem, [first]
        base, base_cost, changes = first.recipe, first.cost, single_changes(self.problem)
        n_sizes = first.useful_sizes(spare=3)
        costs = self._enter([replace(base, **change) for change in changes], n_sizes, n_trees)
        helpful = [changes[k] for k in np.argsort(costs, kind="stable") if costs[k] < base_cost]
        if helpful and (combined := combine(base, helpful)) != replace(base, **helpful[0]):
            self._enter([combined], n_sizes, n_trees)

    def _keep_best(self) -> None:
        ranked = sorted(self.finalists, key=lambda runner: runner.cost)
        hopeful = sum(runner.cost <= _HOPELESS * ranked[0].cost for runner in ranked)
        count = min(_FINALISTS, hopeful)
        self.finalists = ranked[:count]
        self.dropped += [runner.variants for runner in ranked[count:]]

    @property
    def fewest_nodes(self) -> float:
        """The nodes of the winner's smallest tree."""
        return float(self.finalists[0].grid.nodes[0])

    def judge(self, budget: Budget) -> None:
        """Rank the finalists again within another budget."""
        for runner in self.finalists:
            runner.budget = budget
        for variants in (*self.dropped, *(runner.variants for runner in self.finalists)):
            variants.fit_within(budget)
        self.finalists.sort(key=lambda runner: runner.cost)
