"""Decide which forests to grow: the winner of a race, then forests on its residuals."""

from dataclasses import dataclass, field, replace

import numpy as np

from treeforge.learn.tuning.candidates import base_recipe
from treeforge.learn.tuning.choosing import Budget, Choice, Variants, loss_optimism, node_allowance
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.problem import Problem
from treeforge.learn.tuning.race import Race
from treeforge.learn.tuning.residuals import CrossValidation
from treeforge.learn.tuning.scoring import choose_by_metric

MIN_ROWS = 20
"""Fewer rows cannot judge a choice, so they get an untuned forest."""

_UNTUNED_TREES = 100
_MIN_RESIDUAL_ROWS = 100
_FEWEST_TREES = 8  # of a forest in a sum: nearly every row must be out of bag in one of them
_ONLY = Budget(nodes=0, fewest_trees=64, most_trees=250, work=1.5)
# The later forests of a sum mend what deeper trees would, so its trees need not be deep.
_FIRST = Budget(0, 50, 150, work=0.5, needed_trees=_FEWEST_TREES, smallest_size=8)
_LATER = _FIRST._replace(fewest_trees=25, most_trees=100, work=0.25)


@dataclass
class Selection:
    """The forests to grow, and what was learnt in choosing them."""

    choices: list[Choice]
    additive: float | None = 0.0
    """As in `Problem`. A classifier's is left to its calibration."""
    tried: list[list[Variants]] = field(default_factory=list)
    """For each forest, and then for those that were turned down."""
    loss_optimism: float = 0.0
    score_optimism: float = 0.0
    corrections: Floats | float = 0.0
    share_left: float = 1.0
    """These two are as in `CrossValidation`."""


def _budget(problem: Problem, like: Budget, share: float, taken: list[Choice]) -> Budget:
    """A share of the nodes that are left, and of the trees if the user has set their number."""
    budget = like._replace(nodes=share * (node_allowance(problem) - sum(c.nodes for c in taken)))
    if problem.n_trees is None:
        return budget
    n_trees = int(share * (problem.n_trees - sum(choice.n_trees for choice in taken)))
    return budget._replace(fewest_trees=n_trees, most_trees=n_trees, needed_trees=n_trees)


def _fill(problem: Problem, choices: list[Choice]) -> list[Choice]:
    """Share out the nodes or trees that were kept back for a forest that did not come."""
    counts = np.array([choice.n_trees for choice in choices])
    if problem.n_trees is None:
        factor = max(1.0, node_allowance(problem) / sum(choice.nodes for choice in choices))
        counts = np.minimum(counts * factor, [choice.wanted_trees for choice in choices])
    else:
        counts = np.diff(counts.cumsum() * problem.n_trees // counts.sum(), prepend=0)
    return [replace(c, n_trees=int(count)) for c, count in zip(choices, counts, strict=True)]


def _first_forest(problem: Problem, race: Race, budget: Budget) -> Selection:
    race.judge(budget)
    variants, excess = race.finalists[0].variants, 0.0
    place = variants.best()
    if (metric := problem.metric or problem.deviance) and not problem.chooses_threshold:
        variants, place, excess = choose_by_metric(race.problem, metric, race)
    variants.chosen = place
    finalists = [runner.variants for runner in race.finalists]
    tried = [finalists + race.dropped]
    return Selection(
        [variants.choice(place)], race.problem.additive, tried, loss_optimism(finalists), excess
    )


def _add_residual_forests(problem: Problem, plan: Selection) -> None:
    folds = CrossValidation(replace(problem, additive=plan.additive), plan.choices[0])
    plan.choices += map(folds.given_forest, problem.residual_forests or ())
    while problem.residual_forests is None and len(plan.choices) < problem.max_forests:
        is_last = len(plan.choices) + 1 == problem.max_forests
        budget = _budget(problem, _LATER, 1.0 if is_last else 0.5, plan.choices)
        if budget.most_trees < _FEWEST_TREES or not (choice := folds.next_forest(budget)):
            break
        plan.choices.append(choice)
    plan.tried += [[variants] for variants in folds.tried]
    plan.loss_optimism += folds.optimism
    plan.corrections, plan.share_left = folds.corrections, folds.share_left()


def _untuned(problem: Problem) -> Selection:
    recipe, n_trees = base_recipe(problem), problem.n_trees or _UNTUNED_TREES
    if problem.training.classes is None and "max_features" in problem.tuned:
        recipe = replace(recipe, max_features=problem.training.source.n_columns)
    choice = Choice(recipe, problem.shrinkage or 0.0, 1.0, n_trees, n_trees, 1.0, 0.0, np.nan)
    return Selection([choice], problem.additive or 0.0)


def _is_dealt(problem: Problem) -> bool:
    return problem.judged.is_validation or len(np.unique(problem.sample.block)) > 1


def _with_given_forests(problem: Problem, is_unjudged: bool) -> Selection:
    if is_unjudged or not _is_dealt(problem):
        raise ValueError(f"residual_forests needs at least {MIN_ROWS} rows, in several groups.")
    n_later = sum(forest.n_trees for forest in problem.residual_forests or ())
    first = replace(problem, n_trees=problem.n_trees and problem.n_trees - n_later)
    budget = _budget(first, _FIRST._replace(smallest_size=2), 1.0, [])
    plan = _first_forest(first, Race(first, budget), budget)
    _add_residual_forests(problem, plan)
    return plan


def make_plan(problem: Problem) -> Selection:
    """Search. None of the trees that this grows is kept."""
    weights, groups = problem.sampling.given_weights, problem.sampling.groups
    n_rows = problem.sampling.n_rows if weights is None else np.count_nonzero(weights)
    is_one_group = groups is not None and np.count_nonzero(np.bincount(groups, weights)) == 1
    is_unjudged = n_rows < MIN_ROWS or (is_one_group and not problem.judged.is_validation)
    if problem.residual_forests:
        return _with_given_forests(problem, bool(is_unjudged))
    if is_unjudged:
        return _untuned(problem)
    alone, first = _budget(problem, _ONLY, 1.0, []), _budget(problem, _FIRST, 0.5, [])
    race = Race(problem, alone)
    has_room = min(first.most_trees, first.nodes / race.fewest_nodes) >= _FEWEST_TREES
    is_single = problem.max_forests == 1 or problem.deviance or problem.residual_forests is not None
    if is_single or n_rows < _MIN_RESIDUAL_ROWS or not (has_room and _is_dealt(problem)):
        return _first_forest(problem, race, alone)
    loss_alone, plan = race.finalists[0].cost, _first_forest(problem, race, first)
    _add_residual_forests(problem, plan)
    if len(plan.choices) > 1 and plan.choices[0].loss * plan.share_left < loss_alone:
        return replace(plan, choices=_fill(problem, plan.choices))
    only = _first_forest(problem, race, alone)
    for (variants,) in plan.tried[1:]:
        variants.chosen = None
    return replace(only, tried=only.tried + plan.tried[1:])
