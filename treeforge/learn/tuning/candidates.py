"""The recipes that enter a race: a base, single changes to it, and the helpful changes together."""

import math
from dataclasses import replace
from typing import Any

from treeforge.learn.recipe import Recipe
from treeforge.learn.tuning.problem import Problem

Change = dict[str, Any]

_LARGER_LEAF = 5


def _allowed(problem: Problem, change: Change) -> Change:
    return {name: value for name, value in change.items() if name in problem.tuned}


def _features(problem: Problem, thirds: int) -> int:
    """Some thirds of the features. A classifier draws a few times the square root at most."""
    n_features = problem.training.source.n_columns
    count = max(1, round(thirds * n_features / 3))
    if problem.training.classes is None:
        return count
    return min(count, 2 * thirds * math.isqrt(n_features))


def base_recipe(problem: Problem) -> Recipe:
    """The recipe that suits most tables."""
    if "max_features" not in problem.tuned:
        return problem.recipe
    fewest = math.isqrt(problem.training.source.n_columns)
    return replace(problem.recipe, max_features=max(fewest, _features(problem, 1)))


def single_changes(problem: Problem) -> list[Change]:
    """The changes to the base recipe that the user allows and that matter on this table."""
    training, base = problem.training, base_recipe(problem)
    changes: list[Change] = [{"max_features": _features(problem, 2)}]
    if training.classes is None:
        changes.append({"max_features": _features(problem, 3)})
    changes += [
        {"max_features": max(1, base.max_features // 2)},
        {"splitter": "random", "max_features": _features(problem, 3)},
        {"min_samples_leaf": _LARGER_LEAF},
    ]
    if training.classes is not None:
        changes.append({"criterion": "entropy"})
    columns = training.schema.columns
    if any(column.kind == "category" and len(column.categories) > 3 for column in columns):
        changes.append({"categorical_split": "subset"})
    if training.columns.has_missing:
        changes.append({"missing": "learn"})
    allowed = (_allowed(problem, change) for change in changes)
    by_recipe = {replace(base, **change): change for change in allowed}
    return [change for recipe, change in by_recipe.items() if recipe != base]


def residual_recipe(problem: Problem, first: Recipe) -> Recipe:
    """Residuals are mostly noise, so their trees have larger leaves, whatever won the race."""
    change = {"max_features": base_recipe(problem).max_features, "splitter": "best"}
    return replace(first, **_allowed(problem, change | {"min_samples_leaf": _LARGER_LEAF}))


def combine(base: Recipe, helpful: list[Change]) -> Recipe:
    """The base with all the changes, the best first, that do not clash with an earlier one."""
    combined: Change = {}
    for change in helpful:
        if combined.keys().isdisjoint(change):
            combined |= change
    return replace(base, **combined)
