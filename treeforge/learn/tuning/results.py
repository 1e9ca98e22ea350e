"""What a search tried, as the columns of a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.tuning.choosing import Choice, Options
from treeforge.learn.tuning.task import Task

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


def _places(options: Options) -> Iterator[tuple[int, ...]]:
    """The best place of each size that is within the limits, or the chosen one."""
    for size, cost in enumerate(options.cost):
        if options.chosen and options.chosen[0] == size:
            yield options.chosen
        elif np.isfinite(cost.min()):
            yield size, *np.unravel_index(cost.argmin(), cost.shape)


def _row(task: Task, number: int, choice: Choice, **further: Any) -> dict[str, Any]:
    return {
        "forest": number,
        **parameters_of(choice),
        "step": choice.step,
        "nodes": round(choice.nodes),
        "loss": choice.loss / task.training.y.shape[1],
        **further,
    }


def tabulate(
    task: Task, tried: list[list[Options]], grown: list[Choice]
) -> dict[str, NDArray[Any]]:
    """A row for each forest, recipe and node size. Chosen rows show the forests as grown."""
    rows = []
    for number, recipes in enumerate(tried):
        for options in recipes:
            for place in _places(options):
                choice, is_chosen = options.choice(place), place == options.chosen
                loss = choice.loss * options.loss_scale
                choice = replace(grown[number] if is_chosen else choice, loss=loss)
                further = {"score": options.scores[place], "trees_tried": options.trees_tried}
                rows.append(_row(task, number, choice, **further, chosen=is_chosen))
    rows = rows or [_row(task, 0, grown[0], score=np.nan, trees_tried=0, chosen=True)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
