"""Choose a place in a grid and a number of trees, within the limits on size and work."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.recipe import Recipe
from treeforge.learn.tuning.grid import Floats, LossGrid
from treeforge.learn.tuning.problem import Problem

_DEFAULT_TREES = 100
_NOISE_SHARE = 0.003  # trees are added until their chance errors are this share of the loss
_PRICE = 0.002  # the share of the loss that the nodes of a default forest must save
_WORK_PER_VISIT = 4  # of dividing a node's rows, where searching one feature costs 1
_ENTRIES_PER_NODE = 4  # a shrunk leaf stores every class, so that many classes take memory
_NODES_ALWAYS_ALLOWED, _MOST_DEFAULT_FORESTS = 1 << 20, 1.25


class Budget(NamedTuple):
    """What one forest may take."""

    nodes: float
    fewest_trees: int
    """Unless `nodes` allows fewer."""
    most_trees: int
    work: float
    """In default forests. It limits the trees beyond the fewest."""
    needed_trees: int = 1
    """Places where `nodes` allows fewer are ruled out."""
    smallest_size: int = 2
    """So are smaller node sizes."""


def default_nodes(problem: Problem) -> float:
    """About the nodes of an untuned regression forest: two for each distinct row of a tree."""
    return _DEFAULT_TREES * 1.26 * problem.sampling.n_rows


def node_allowance(problem: Problem) -> float:
    """The nodes that all forests together may have."""
    if problem.max_nodes or problem.n_trees:
        return problem.forest_nodes
    return max(_NODES_ALWAYS_ALLOWED, _MOST_DEFAULT_FORESTS * default_nodes(problem))


def _default_work(problem: Problem) -> float:
    n_rows, n_features = 0.63 * problem.sampling.n_rows, problem.training.source.n_columns
    searched = n_features if problem.training.classes is None else math.isqrt(n_features)
    return _DEFAULT_TREES * n_rows * int(n_rows + 2).bit_length() * (searched + _WORK_PER_VISIT)


@dataclass(frozen=True)
class Choice:
    """One forest to grow, and what is expected of it."""

    recipe: Recipe
    shrinkage: float
    step: float
    """What its values are multiplied by."""
    n_trees: int
    wanted_trees: int
    """Without a limit on nodes."""
    tree_nodes: float
    variance: float
    """What a single tree adds to the loss."""
    loss: float

    @property
    def nodes(self) -> float:
        """The expected number of nodes."""
        return self.n_trees * self.tree_nodes


class Variants:
    """One recipe's forests, as arrays of [size, shrinkage, step]."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        grid: LossGrid,
        budget: Budget,
        steps: tuple[float, ...],
    ) -> None:
        self._problem, self.recipe, self.steps, self.trees_tried = (
            problem,
            recipe,
            steps,
            grid.n_trees,
        )
        self.sizes, self.tree_nodes = grid.sizes, grid.nodes
        self._limit_by_block, self.variance = grid.losses(steps)
        self._work = (grid.visits[:, None, None] + 1) * (recipe.max_features + _WORK_PER_VISIT)
        self.loss_scale = 1.0
        """What puts its losses on the scale of the first forest's."""
        self.fit_within(budget)

    def _wanted_trees(self, limit: Floats, budget: Budget) -> Floats:
        bearable = np.maximum(_NOISE_SHARE * limit, self.variance / budget.most_trees)
        useful = np.divide(self.variance, bearable, np.zeros_like(limit), where=bearable > 0)
        affordable = budget.work * _default_work(self._problem) / self._work
        return np.maximum(np.minimum(useful, affordable).round(), budget.fewest_trees)

    def _allowed_trees(self, budget: Budget) -> Floats:
        problem, nodes = self._problem, self.tree_nodes[:, None, None]
        allowed = budget.nodes / nodes + np.zeros_like(self.variance)
        if problem.shrinkage is None:  # all but the first shrinkage make leaves dense
            room = _ENTRIES_PER_NODE * max(_NODES_ALWAYS_ALLOWED, default_nodes(problem))
            allowed[:, 1:] = np.minimum(allowed[:, 1:], room / (nodes / 2 * problem.width))
        return np.floor(allowed)

    def fit_within(self, budget: Budget) -> None:
        """Give each place its number of trees, loss and cost. Forget any choice."""
        by_block = self._limit_by_block
        limit, allowed = np.maximum(by_block.sum(axis=0), 0.0), self._allowed_trees(budget)
        self._wanted = self._wanted_trees(limit, budget)
        self.n_trees = np.minimum(self._wanted, allowed).clip(min=budget.needed_trees).astype(int)
        self.loss = limit + self.variance / self.n_trees
        is_barred = allowed < budget.needed_trees
        is_barred[self.sizes < budget.smallest_size] = True
        if is_barred.all():  # the smallest trees come nearest, and are cut further when grown
            is_barred[0] = False
        price = (
            _PRICE * self.n_trees * self.tree_nodes[:, None, None] / default_nodes(self._problem)
        )
        self.cost = np.where(is_barred, np.inf, self.loss * (1 + price))
        """The loss with a small charge for size; infinite beyond the budget."""
        self.block_costs = by_block + (self.cost - by_block.sum(axis=0)) / len(by_block)
        self.scores = np.full(self.cost.shape, np.nan)
        """The user's metric, where it was worked out."""
        self.chosen: tuple[int, ...] | None = None

    def best(self) -> tuple[int, ...]:
        """The place with the least cost."""
        return tuple(map(int, np.unravel_index(self.cost.argmin(), self.cost.shape)))

    def choice(self, place: tuple[int, ...]) -> Choice:
        """The forest at `place`."""
        size, shrinkage, step = place
        return Choice(
            recipe=replace(self.recipe, min_samples_split=int(self.sizes[size])),
            shrinkage=float(self._problem.shrinkages[shrinkage]),
            step=self.steps[step],
            n_trees=int(self.n_trees[place]),
            wanted_trees=int(self._wanted[place]),
            tree_nodes=float(self.tree_nodes[size]),
            variance=float(self.variance[place]),
            loss=float(self.loss[place]),
        )


def optimism(block_costs: NDArray[np.float64]) -> float:
    """By how much the least total of [block, option] is too low, for having been chosen as such.

    Each block in turn is charged the cost of the option that the other blocks would choose.
    """
    costs = block_costs[:, np.isfinite(block_costs).all(axis=0)]
    if not costs.size:
        return 0.0
    totals: Floats = costs.sum(axis=0)
    chosen = (totals - costs).argmin(axis=1)
    return max(0.0, float(costs[np.arange(len(costs)), chosen].sum() - totals.min()))


def loss_optimism(finalists: list[Variants]) -> float:
    """The `optimism` of choosing among all the places of all finalists."""
    return optimism(
        np.hstack([each.block_costs.reshape(len(each.block_costs), -1) for each in finalists])
    )
