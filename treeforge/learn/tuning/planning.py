"""Decide which forests to grow: the winner of a race, then forests on its residuals."""

from dataclasses import dataclass, field, replace

import numpy as np

from treeforge.learn.tuning.candidates import base_recipe
from treeforge.learn.tuning.choosing import Choice, Limits, Options, loss_optimism, node_allowance
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.race import Race
from treeforge.learn.tuning.residuals import Rehearsal
from treeforge.learn.tuning.scoring import choose_by_metric
from treeforge.learn.tuning.task import Task

MIN_ROWS = 20
"""Fewer rows cannot judge a choice, so they get an untuned forest."""

_MIN_RESIDUAL_ROWS = 100
_FEWEST_TREES = 8  # of a forest in a sum: nearly every row must be out of bag in one of them
_ONLY = Limits(nodes=0, fewest_trees=100, most_trees=400, work=2.0)
# The later forests of a sum mend what deeper trees would, so its trees need not be deep.
_FIRST = Limits(0, 50, 150, work=0.5, needed_trees=_FEWEST_TREES, smallest_size=8)
_LATER = _FIRST._replace(fewest_trees=25, most_trees=100, work=0.25)


@dataclass
class Plan:
    """The forests to grow, and what was learnt in choosing them."""

    choices: list[Choice]
    tried: list[list[Options]] = field(default_factory=list)
    """For each forest, and then for those that were turned down."""
    loss_optimism: float = 0.0
    score_optimism: float = 0.0
    corrections: Floats | float = 0.0
    share_left: float = 1.0
    """These two are as in `Rehearsal`."""


def _limits(task: Task, like: Limits, share: float, taken: list[Choice]) -> Limits:
    """A share of the nodes that are left, and of the trees if the user has set their number."""
    limits = like._replace(nodes=share * (node_allowance(task) - sum(c.nodes for c in taken)))
    if task.n_trees is None:
        return limits
    n_trees = int(share * (task.n_trees - sum(choice.n_trees for choice in taken)))
    return limits._replace(fewest_trees=n_trees, most_trees=n_trees, needed_trees=n_trees)


def _fill(task: Task, choices: list[Choice]) -> list[Choice]:
    """Share out the nodes or trees that were kept back for a forest that did not come."""
    counts = np.array([choice.n_trees for choice in choices])
    if task.n_trees is None:
        factor = max(1.0, node_allowance(task) / sum(choice.nodes for choice in choices))
        counts = np.minimum(counts * factor, [choice.wanted_trees for choice in choices])
    else:
        counts = np.diff(counts.cumsum() * task.n_trees // counts.sum(), prepend=0)
    return [replace(c, n_trees=int(count)) for c, count in zip(choices, counts, strict=True)]


def _first_forest(task: Task, race: Race, limits: Limits) -> Plan:
    race.judge(limits)
    options, flattery = race.finalists[0].options, 0.0
    place = options.best()
    if task.metric is not None and not task.chooses_threshold:
        options, place, flattery = choose_by_metric(task, task.metric, race)
    options.chosen = place
    finalists = [runner.options for runner in race.finalists]
    tried = [finalists + race.dropped]
    return Plan([options.choice(place)], tried, loss_optimism(finalists), flattery)


def _add_residual_forests(task: Task, plan: Plan) -> None:
    rehearsal = Rehearsal(task, plan.choices[0])
    plan.choices += map(rehearsal.given_forest, task.residual_forests or ())
    while task.residual_forests is None and len(plan.choices) < task.max_forests:
        is_last = len(plan.choices) + 1 == task.max_forests
        limits = _limits(task, _LATER, 1.0 if is_last else 0.5, plan.choices)
        if limits.most_trees < _FEWEST_TREES or not (choice := rehearsal.next_forest(limits)):
            break
        plan.choices.append(choice)
    plan.tried += [[options] for options in rehearsal.tried]
    plan.loss_optimism += rehearsal.optimism
    plan.corrections, plan.share_left = rehearsal.corrections, rehearsal.share_left()


def _untuned(task: Task) -> Plan:
    recipe, n_trees = base_recipe(task), task.n_trees or _ONLY.fewest_trees
    if task.training.classes is None and "max_features" in task.tuned:
        recipe = replace(recipe, max_features=task.training.source.n_columns)
    return Plan([Choice(recipe, task.shrinkage or 0.0, 1.0, n_trees, n_trees, 1.0, 0.0, np.nan)])


def _is_dealt(task: Task) -> bool:
    return task.judged.is_validation or len(np.unique(task.panel.block)) > 1


def _with_given_forests(task: Task, is_unjudged: bool) -> Plan:
    if is_unjudged or not _is_dealt(task):
        raise ValueError(f"residual_forests needs at least {MIN_ROWS} rows, in several groups.")
    n_later = sum(forest.n_trees for forest in task.residual_forests or ())
    first = replace(task, n_trees=task.n_trees and task.n_trees - n_later)
    limits = _limits(first, _FIRST._replace(smallest_size=2), 1.0, [])
    plan = _first_forest(first, Race(first, limits), limits)
    _add_residual_forests(task, plan)
    return plan


def make_plan(task: Task) -> Plan:
    """Search. None of the trees that this grows is kept."""
    weights, groups = task.sampling.given_weights, task.sampling.groups
    n_rows = task.sampling.n_rows if weights is None else np.count_nonzero(weights)
    is_one_group = groups is not None and np.count_nonzero(np.bincount(groups, weights)) == 1
    is_unjudged = n_rows < MIN_ROWS or (is_one_group and not task.judged.is_validation)
    if task.residual_forests:
        return _with_given_forests(task, bool(is_unjudged))
    if is_unjudged:
        return _untuned(task)
    alone, first = _limits(task, _ONLY, 1.0, []), _limits(task, _FIRST, 0.5, [])
    race = Race(task, alone)
    has_room = min(first.most_trees, first.nodes / race.fewest_nodes) >= _FEWEST_TREES
    is_single = task.max_forests == 1 or task.residual_forests is not None
    if is_single or n_rows < _MIN_RESIDUAL_ROWS or not (has_room and _is_dealt(task)):
        return _first_forest(task, race, alone)
    loss_alone, plan = race.finalists[0].cost, _first_forest(task, race, first)
    _add_residual_forests(task, plan)
    if len(plan.choices) > 1 and plan.choices[0].loss * plan.share_left < loss_alone:
        return replace(plan, choices=_fill(task, plan.choices))
    only = _first_forest(task, race, alone)
    for (options,) in plan.tried[1:]:
        options.chosen = None
    return replace(only, tried=only.tried + plan.tried[1:])
