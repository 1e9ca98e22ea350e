"""One tree of a model, with its branches and what its nodes answer."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.export.conditions import Branch, Condition, branches_of
from treeforge.model.fitted import Model, model_of


class Visit(NamedTuple):
    """A node, met on the way down. `condition` leads to it from its parent."""

    node: int
    depth: int
    condition: Condition | None
    is_last_child: bool


def is_index(value: Any, limit: float) -> bool:
    """Whether `value` is a whole number from 0 up to, and not including, `limit`."""
    return isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < limit


class TreeView:
    """Tree number `index` of a fitted model. A model of one tree needs no index."""

    def __init__(self, fitted: Any, index: int | None = None) -> None:
        self.model = model_of(fitted)
        n_trees = len(self.model.forest)
        if index is None and n_trees == 1:
            index = 0
        if index is None or not is_index(index, n_trees):
            raise ValueError(
                f"This model has {n_trees} tree(s): tree must be a number from 0 to "
                f"{n_trees - 1}, not {index!r}."
            )
        self.index = index
        self.tree = self.model.tree(index)
        self.is_monotonic = getattr(fitted, "monotonic_cst", None) is not None

    def branches(self, node: int) -> list[Branch]:
        """The ways out of `node`; none for a leaf."""
        if self.tree.is_leaf[node]:
            return []
        column = self.model.schema.columns[self.tree.feature[node]]
        return branches_of(self.tree, node, column, self.model.forest.fractional)

    def walk(self, max_depth: int | None = None) -> Iterator[Visit]:
        """The nodes down to `max_depth`, each before its children."""
        if max_depth is not None and not is_index(max_depth, np.inf):
            raise ValueError(f"max_depth must be None or a whole number >= 0, not {max_depth!r}.")
        pending = [Visit(0, 0, None, True)]
        while pending:
            visit = pending.pop()
            yield visit
            if visit.depth != max_depth:
                pending += [
                    Visit(child, visit.depth + 1, condition, child == self.tree.right[visit.node])
                    for child, condition in reversed(self.branches(visit.node))
                    if child != visit.node
                ]

    @cached_property
    def shares(self) -> list[NDArray[np.float64]]:
        """For each output, every node's class shares, or its value as one column."""
        return np.split(self.tree.answer, np.cumsum(self.tree.n_classes[:-1]), axis=1)

    @cached_property
    def votes(self) -> NDArray[np.float64]:
        """What each node adds to the model's sum over trees."""
        if not self.model.hard_voting:
            return self.tree.answer
        winners = [np.arange(s.shape[1]) == s.argmax(axis=1)[:, None] for s in self.shares]
        return np.hstack(winners).astype(np.float64)

    @cached_property
    def predictions(self) -> list[NDArray[Any]]:
        """For each output, every node's label or value."""
        if self.model.classes is None:
            return [values[:, 0] for values in self.shares]
        outputs = zip(self.model.classes, self.shares, strict=True)
        return [classes.take(shares.argmax(axis=1)) for classes, shares in outputs]

    @cached_property
    def rows(self) -> NDArray[Any]:
        """The training rows at each node: parts of rows in a fractional tree."""
        fractional = self.model.forest.fractional
        return self.tree.weighted_n_node_samples if fractional else self.tree.n_node_samples

    @cached_property
    def leaves_below(self) -> list[int]:
        """The number of leaves in each node's subtree."""
        counts, parents = self.tree.is_leaf.astype(int).tolist(), self.tree.parent.tolist()
        for node in range(len(counts) - 1, 0, -1):
            counts[parents[node]] += counts[node]
        return counts


def require_single_paths(model: Model, target: str) -> None:
    """Refuse a model that sends a row down several branches, which `target` cannot follow."""
    if model.forest.fractional and model.forest.node_count > len(model.forest):
        raise ValueError(
            f"{target} cannot match this model's predict: C4.5 sends a row with a missing value "
            "down every branch and blends the answers, while an export follows one branch. Use "
            "model.scorer(), or fit DecisionTreeClassifier(criterion='gain_ratio', "
            "categorical_split='multiway')."
        )
