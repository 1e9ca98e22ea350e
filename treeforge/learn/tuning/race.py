"""Race recipes on a few trees each, and give more trees to those that stay ahead.

All recipes get the same draws of rows, so that chance moves their losses together. A loss is
corrected to the number of trees that would be kept, so a noisy recipe is not judged by its noise.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from treeforge.learn.recipe import Recipe
from treeforge.learn.training import Training
from treeforge.learn.tuning.candidates import base_recipe, combine, single_changes
from treeforge.learn.tuning.choosing import Limits, Options
from treeforge.learn.tuning.grid import Grid
from treeforge.learn.tuning.task import RACE, Task

_FIRST_TREES, _TYPICAL_ROWS = 10, 5000
_FIRST_TREES_RANGE = 6, 16
_SURVIVORS = 3, 2
_HOPELESS = 1.06  # times the leader's cost
_SIZE_MARGIN = 1.004  # a size whose cost is within this of the best may still win


def _first_trees(task: Task) -> int:
    """More rows need fewer trees. Yet most of their weight needs the two votes that give a loss."""
    panel, sampling = task.panel, task.sampling_for(RACE)
    scale = math.sqrt(_TYPICAL_ROWS / len(panel.rows))
    n_trees = int(np.clip(round(_FIRST_TREES * scale), *_FIRST_TREES_RANGE))
    for _ in range(2):
        has_loss = panel.unseen_by(sampling, range(n_trees)).sum(axis=0) > 1
        if np.average(has_loss, weights=panel.weights) > 0.6:
            break
        n_trees *= 2
    return n_trees


class Runner:
    """A recipe in the race."""

    def __init__(self, task: Task, recipe: Recipe, n_sizes: int, limits: Limits) -> None:
        self._task, self.recipe, self.limits = task, recipe, limits
        self.grid = Grid(task.panel, task.panel.truth, task.sizes[:n_sizes], task.shrinkages)

    def run(self, training: Training, n_trees: int) -> Self:
        """Grow and judge trees until there are `n_trees`."""
        task, grid, sampling = self._task, self.grid, self._task.sampling_for(RACE)
        recipe = replace(self.recipe, min_samples_split=int(grid.sizes[-1]))
        trees = range(grid.n_trees, n_trees)
        for batch, forest in task.grow(training, recipe, sampling, trees):
            grid.add(forest, task.panel.unseen_by(sampling, batch), training.n_threads)
        self.options = Options(task, self.recipe, grid, self.limits, (1.0,))
        return self

    @property
    def cost(self) -> float:
        """That of its best option."""
        return float(self.options.cost.min())

    def useful_sizes(self, spare: int) -> int:
        """How many sizes reach to the largest that is about the best, and `spare` beyond it."""
        by_size = self.options.cost.min(axis=(1, 2))
        return int(np.argmax(by_size <= self.cost * _SIZE_MARGIN)) + 1 + spare


class Race:
    """`finalists` holds the runners of the last heat, the winner first."""

    def __init__(self, task: Task, limits: Limits) -> None:
        self._task, self._limits = task, limits
        self.dropped: list[Options] = []
        self.finalists: list[Runner] = []
        n_trees = _first_trees(task)
        self._first_heat(n_trees)
        for count in _SURVIVORS:
            n_trees *= 2
            self._keep(count)
            for runner in self.finalists:
                runner.grid.narrow(runner.useful_sizes(spare=2))
            self.run_finalists(n_trees)
            self._keep(count)

    def run_finalists(self, n_trees: int) -> None:
        """Give each finalist this many trees in all."""
        list(self._task.side_by_side(lambda each, rows: each.run(rows, n_trees), self.finalists))

    def _enter(self, recipes: list[Recipe], n_sizes: int, n_trees: int) -> list[float]:
        """Let these recipes join the race, and return their costs."""

        def start(recipe: Recipe, training: Training) -> Runner:
            return Runner(self._task, recipe, n_sizes, self._limits).run(training, n_trees)

        costs = []
        for runner in self._task.side_by_side(start, recipes):
            costs.append(runner.cost)
            self.finalists.append(runner)
            self._keep(_SURVIVORS[0])  # at once, since a runner's sums take memory
        return costs

    def _first_heat(self, n_trees: int) -> None:
        base, changes = base_recipe(self._task), single_changes(self._task)
        (base_cost,) = self._enter([base], len(self._task.sizes), n_trees)
        n_sizes = self.finalists[0].useful_sizes(spare=3)
        costs = self._enter([replace(base, **change) for change in changes], n_sizes, n_trees)
        helpful = [changes[k] for k in np.argsort(costs, kind="stable") if costs[k] < base_cost]
        if helpful and (combined := combine(base, helpful)) != replace(base, **helpful[0]):
            self._enter([combined], n_sizes, n_trees)

    def _keep(self, count: int) -> None:
        ranked = sorted(self.finalists, key=lambda runner: runner.cost)
        hopeful = sum(runner.cost <= _HOPELESS * ranked[0].cost for runner in ranked)
        count = min(count, hopeful)
        self.finalists = ranked[:count]
        self.dropped += [runner.options for runner in ranked[count:]]

    @property
    def fewest_nodes(self) -> float:
        """The nodes of the winner's smallest tree."""
        return float(self.finalists[0].grid.nodes[0])

    def judge(self, limits: Limits) -> None:
        """Rank the finalists again within other limits."""
        for runner in self.finalists:
            runner.limits = limits
        for options in (*self.dropped, *(runner.options for runner in self.finalists)):
            options.fit_within(limits)
        self.finalists.sort(key=lambda runner: runner.cost)
