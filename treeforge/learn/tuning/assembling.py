"""Grow the chosen forests, shrink their values, and make one forest of their sum."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.trees import RECORDED
from treeforge.kernels.tuning.grid import shrink_nodes
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.training import Training
from treeforge.learn.tuning.choosing import Choice
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.problem import Problem
from treeforge.learn.tuning.residuals import after_forest
from treeforge.model.fitted import Model
from treeforge.model.forest import Arrays, Forest, join_arrays
from treeforge.model.nodes import entries_of, summarise, with_values

_SIZE_GROWTH = 1.25
_SCALED_NODES = 1 << 20


class Assembly(NamedTuple):
    """The final trees, and the first forest's out-of-bag results."""

    forest: Forest
    choices: list[Choice]
    """With the sizes that were in fact grown."""
    means: Floats
    votes: NDArray[np.int32]


def recorded_values(forest: Forest, shrinkage: float = 0.0) -> NDArray[np.float64]:
    """A row for each record. A step from a parent of weight w counts w / (w + shrinkage) of itself.

    This is hierarchical shrinkage (Agarwal et al. 2022). A node's new value is a weighted mean of
    those on its path, and siblings give their common ancestors the same weights. So shares stay
    shares, and monotonic trees stay monotonic.
    """
    nodes = summarise(forest)
    withheld = np.zeros(len(nodes.value))
    for tree in range(len(forest) if shrinkage else 0):
        shrink_nodes(nodes, tree, shrinkage, withheld)
    return nodes.value.reshape(-1, forest.width)[forest.arrays["flags"] & RECORDED != 0]


def shrink(forest: Forest, shrinkage: float) -> Forest:
    """The forest after hierarchical shrinkage."""
    return with_values(forest, recorded_values(forest, shrinkage)) if shrinkage else forest


def _grow(problem: Problem, training: Training, choice: Choice, first: int) -> Forest:
    numbers = range(first, first + choice.n_trees)
    batches = problem.grow(training, choice.recipe, problem.sampling, numbers)
    parts = (shrink(forest, choice.shrinkage).arrays for _, forest in batches)
    arrays = join_arrays(parts, len(numbers))
    return Forest(arrays, training.source.n_columns, training.n_classes, choice.recipe.impurity)


def _grow_within(
    problem: Problem, training: Training, choice: Choice, first: int, max_nodes: float
) -> tuple[Forest, Choice]:
    """Trees may be larger than expected. Then the last are dropped, or all are grown smaller."""
    while (forest := _grow(problem, training, choice, first)).node_count > max_nodes:
        fitting = int(forest.arrays["node_start"].searchsorted(max_nodes, side="right")) - 1
        if fitting and problem.n_trees is None:
            forest = forest.select(0, fitting)
            break
        if "min_samples_split" not in problem.tuned:
            raise ValueError(
                f"max_nodes={problem.max_nodes} is too few for {choice.n_trees} tree(s) with "
                f"min_samples_split={choice.recipe.min_samples_split}. Raise either one."
            )
        size = math.ceil(choice.recipe.min_samples_split * _SIZE_GROWTH)
        choice = replace(choice, recipe=replace(choice.recipe, min_samples_split=size))
    tree_nodes = forest.node_count / len(forest)
    return forest, replace(choice, n_trees=len(forest), tree_nodes=tree_nodes)


def _sum_of(forests: list[Forest], steps: list[float], centre: Floats) -> Forest:
    """One forest whose mean is the first forest's plus each later one's times its step.

    Every tree is centred on the target's mean, so that any subset of them is on its scale.
    `forests` is emptied as it is copied.
    """
    n_trees, like = sum(map(len, forests)), forests[0].with_arrays({})

    def parts() -> Iterator[Arrays]:
        for number, step in enumerate(steps):
            forest = forests.pop(0)
            scale, origin = step * n_trees / len(forest), 0.0 if number else centre
            size = max(1, _SCALED_NODES * len(forest) // forest.node_count)
            for start in range(0, len(forest), size):
                part = forest.select(start, min(start + size, len(forest)))
                arrays = with_values(part, centre + scale * (recorded_values(part) - origin)).arrays
                yield arrays | {"impurity": arrays["impurity"] * scale**2}

    return like.with_arrays(join_arrays(parts(), n_trees))


def with_additive_trees(forest: Forest, additive: Forest) -> tuple[Forest, Callable[[Any], Any]]:
    """Trees of two classes and those of a score in one forest, and how to part its mean again.

    A score's leaf holds one number for both classes. So the difference of the two means tells the
    classes' shares, and their sum tells the score.
    """
    n_trees = len(forest) + len(additive)
    values = (0.5 + recorded_values(additive) * (n_trees / 2)).repeat(2, axis=1)
    arrays = additive.arrays | entries_of(values, additive.arrays["record_start"])
    arrays["impurity"] = np.zeros(len(values))  # importances are those of the forest

    def part(mean: Any) -> tuple[Any, Any]:
        lead = (mean[1] - mean[0]) * (n_trees / len(forest) * np.array([-0.5, 0.5]))
        return np.clip(0.5 + lead, 0.0, 1.0), mean.sum() - 1

    return forest.with_arrays(join_arrays([forest.arrays, arrays], n_trees)), part


def assemble(problem: Problem, choices: list[Choice]) -> Assembly:
    """Each forest after the first is grown on the out-of-bag residuals of those before it."""
    training = problem.training.with_targets(problem.targets)
    forests, grown = list[Forest](), list[Choice]()
    room = problem.forest_nodes
    for number, choice in enumerate(choices):
        first, later = sum(map(len, forests)), choices[number + 1 :]
        # Later forests keep their share of the room, and at least a node for each tree.
        share = choice.nodes / sum(each.nodes for each in choices[number:])
        own = min(max(room * share, choice.n_trees), room - sum(each.n_trees for each in later))
        forest, choice = _grow_within(problem, training, choice, first, own)
        forests.append(forest)
        grown.append(choice)
        room -= forest.node_count
        if later or number == 0:
            model = Model(training.schema, forest, training.classes)
            *_, bag = add_up_trees(model, training, problem.sampling, first)
            means = bag.means()
            if number == 0:
                first_results = means, bag.votes
            if later:
                left = after_forest(training.y, choice.step * means, is_first=number == 0)
                training = training.with_targets(left)
            del model
    steps = [choice.step for choice in grown]
    if problem.head_start:
        forests.append(problem.additive_model.forest)
        steps.append(problem.head_start * len(forests[-1]))
    if len(forests) > 1:
        centre = np.average(problem.training.y, axis=0, weights=problem.sampling.given_weights)
        forest = _sum_of(forests, steps, centre)
    return Assembly(forest, grown, *first_results)
