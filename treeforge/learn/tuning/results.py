"""What a search tried, as the columns of a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.tuning.choosing import Choice, Variants
from treeforge.learn.tuning.problem import Problem

RECIPE_FIELDS = (
    "criterion",
    "splitter",
    "max_features",
    "categorical_split",
    "missing",
    "min_samples_leaf",
    "min_samples_split",
)
"""Those that a search can choose."""


def parameters_of(choice: Choice) -> dict[str, Any]:
    """The choice under the names of the estimators' parameters."""
    chosen = {name: getattr(choice.recipe, name) for name in RECIPE_FIELDS}
    return chosen | {"shrinkage": choice.shrinkage, "n_estimators": choice.n_trees}


def _places(variants: Variants) -> Iterator[tuple[int, ...]]:
    """The best place of each size that is within the budget, or the chosen one."""
    for size, cost in enumerate(variants.cost):
        if variants.chosen and variants.chosen[0] == size:
            yield variants.chosen
        elif np.isfinite(cost.min()):
            yield size, *np.unravel_index(cost.argmin(), cost.shape)


def _row(problem: Problem, number: int, choice: Choice, **further: Any) -> dict[str, Any]:
    return {
        "forest": number,
        **parameters_of(choice),
        "step": choice.step,
        "nodes": round(choice.nodes),
        "loss": choice.loss / problem.training.y.shape[1],
        **further,
    }


def tabulate(
    problem: Problem, tried: list[list[Variants]], grown: list[Choice]
) -> dict[str, NDArray[Any]]:
    """A row for each forest, recipe and node size. Chosen rows show the forests as grown."""
    rows = []
    for number, recipes in enumerate(tried):
        for variants in recipes:
            for place in _places(variants):
                choice, is_chosen = variants.choice(place), place == variants.chosen
                loss = choice.loss * variants.loss_scale
                choice = replace(grown[number] if is_chosen else choice, loss=loss)
                further = {"score": variants.scores[place], "trees_tried": variants.trees_tried}
                rows.append(_row(problem, number, choice, **further, chosen=is_chosen))
    rows = rows or [_row(problem, 0, grown[0], score=np.nan, trees_tried=0, chosen=True)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
