"""One tree of a model, with its branches and what its nodes predict."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Column
from treeforge.export.conditions import Branch, Condition, branches_of
from treeforge.kernels.trees import sum_subtrees
from treeforge.lazy import cached_property
from treeforge.model.fitted import Model, model_of


class Visit(NamedTuple):
    """A node, met on the way down. `condition` leads to it from its parent."""

    node: int
    depth: int
    condition: Condition | None
    is_last_child: bool


class Unweighted(NamedTuple):
    """Each node's class shares without the class weights; estimates if its rows were drawn."""

    shares: NDArray[np.float64]
    is_exact: bool


def is_index(value: Any, limit: float) -> bool:
    """Whether `value` is a whole number from 0 up to, and not including, `limit`."""
    return isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < limit


def finite_range(values: NDArray[np.float64]) -> tuple[float, float]:
    """The least and the greatest of the finite values. A finish can give a node others."""
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)


class TreeView:
    """Tree number `index` of a fitted model. A model of one tree needs no index."""

    def __init__(self, fitted: Any, index: int | None = None) -> None:
        self.model = model_of(fitted)
        n_trees = len(self.model.forest)
        if index is None and n_trees == 1:
            index = 0
        if index is None:
            raise ValueError(
                f"This model has {n_trees:,} trees. Pick one, with tree=0 to {n_trees - 1}."
            )
        if not is_index(index, n_trees):
            raise ValueError(
                f"This model has {n_trees} tree(s): tree must be a number from 0 to "
                f"{n_trees - 1}, not {index!r}."
            )
        self.index = index
        self.tree = self.model.tree(index)

    def branches(self, node: int) -> list[Branch]:
        """The ways out of `node`; none for a leaf."""
        if (feature := self.tree.feature.item(node)) < 0:
            return []
        column = self.model.schema.columns[feature]
        return branches_of(self.tree, node, column, self.model.forest.fractional)

    def walk(self, max_depth: int | None = None) -> Iterator[Visit]:
        """The nodes down to `max_depth`, each before its children."""
        if max_depth is not None and not is_index(max_depth, np.inf):
            raise ValueError(f"max_depth must be None or a whole number >= 0, not {max_depth!r}.")
        pending = [Visit(0, 0, None, True)]
        while pending:
            visit = pending.pop()
            yield visit
            node, depth, _, _ = visit
            if depth != max_depth and (last := self.tree.right.item(node)) >= 0:
                for child, condition in reversed(self.branches(node)):
                    if child != node:
                        pending.append(Visit(child, depth + 1, condition, child == last))

    @cached_property
    def shares(self) -> list[NDArray[np.float64]]:
        """For each output, every node's class shares, or its value as one column."""
        values = self.tree.flat_value if self.model.finish is None else self.answers
        return np.split(values, np.cumsum(self.model.output_widths[:-1], dtype=int), axis=1)

    @cached_property
    def votes(self) -> NDArray[np.float64]:
        """What each node adds to the model's sum over trees."""
        if not self.model.hard_voting:
            return self.tree.flat_value
        outputs = np.split(self.tree.flat_value, np.cumsum(self.tree.n_classes[:-1]), axis=1)
        winners = [np.arange(s.shape[1]) == s.argmax(axis=1)[:, None] for s in outputs]
        return np.hstack(winners).astype(np.float64)

    @cached_property
    def answers(self) -> NDArray[np.float64]:
        """What the model would answer at each node, if this were its only tree."""
        return self.model.finished(self.votes)

    @cached_property
    def winners(self) -> list[NDArray[Any]]:
        """For each output of a classifier, the position of every node's predicted class."""
        if self.model.n_outputs == 1:
            return [self.model.winners(self.answers)]
        return [shares.argmax(axis=1) for shares in self.shares]

    @cached_property
    def predictions(self) -> list[NDArray[Any]]:
        """For each output, every node's label or value."""
        if self.model.classes is None:
            return [values[:, 0] for values in self.shares]
        return list(map(np.take, self.model.classes, self.winners))

    @cached_property
    def tested_columns(self) -> list[Column]:
        """The columns that the tree splits on."""
        features = np.unique(self.tree.feature[~self.tree.is_leaf])
        return [self.model.schema.columns[feature] for feature in features]

    @property
    def shows_own_figures(self) -> bool:
        """Whether the nodes' shares and values are those of their rows, as they were counted."""
        return not (self.model.monotonic or self.model.smoothed or self.model.finish)

    @cached_property
    def observed(self) -> NDArray[np.float64] | None:
        """The shares or the value of each node's own rows, if a monotonic tree has kept them."""
        if (own := self.model.observed) is None or self.model.finish is not None:
            return None
        return np.c_[1 - own, own][:, -self.model.forest.width :]

    @cached_property
    def is_weighted(self) -> bool:
        """Whether some rows count for more than others in the nodes' shares and values."""
        if self.model.weighting is not None:
            return True
        # A bootstrap weights rows too, and so may a fit that left no record of it.
        weight, rows = self.tree.weighted_n_node_samples, self.tree.n_node_samples
        if self.model.forest.fractional:
            return not np.isclose(weight[0], rows[0], 1e-9, 0)
        is_even = np.allclose(weight / weight[0], rows / rows[0], 1e-9, 0)
        return not is_even or bool(len(rows) == 1 and weight[0] != rows[0])

    @cached_property
    def _unweighted_counts(self) -> NDArray[np.float64] | None:
        """Each node's rows of each class, with the class weights divided out."""
        weighting, tree = self.model.weighting, self.tree
        if weighting is None or weighting.by_class is None or not self.shows_own_figures:
            return None
        counts = tree.flat_value * tree.weighted_n_node_samples[:, None] / weighting.by_class
        return counts * (tree.n_node_samples[0] / counts[0].sum())

    @cached_property
    def unweighted(self) -> Unweighted | None:
        """The plain class shares of a weighted tree, if its weights depend on the class alone."""
        counts = self._unweighted_counts
        if counts is None:
            return None
        rows = counts.sum(axis=1, keepdims=True)
        is_whole = np.allclose(counts, counts.round(), 0, 1e-4)
        is_exact = self.model.forest.fractional or (is_whole and np.allclose(rows[:, 0], self.rows))
        return Unweighted(counts / np.where(rows > 0, rows, 1), is_exact)

    @cached_property
    def rows(self) -> NDArray[Any]:
        """The training rows at each node: parts of rows in a fractional tree, where known."""
        if self.model.forest.fractional and not self.is_weighted:
            return self.tree.weighted_n_node_samples
        if self.model.forest.fractional and self._unweighted_counts is not None:
            return self._unweighted_counts.sum(axis=1)
        return self.tree.n_node_samples

    @cached_property
    def leaves_below(self) -> list[int]:
        """The number of leaves in each node's subtree."""
        counts = self.tree.is_leaf.astype(np.float64)
        sum_subtrees(self.tree.parent, np.ones(len(counts), np.uint8), counts)
        return counts.astype(np.int64).tolist()


def require_single_paths(model: Model, target: str) -> None:
    """Refuse a model that sends a row down several branches, which `target` cannot follow."""
    if model.forest.fractional and model.forest.node_count > len(model.forest):
        raise ValueError(
            f"{target} cannot match this model's predict: C4.5 sends a row with a missing value "
            "down every branch and blends the predictions, while an export follows one branch. Use "
            "model.scorer(), or fit DecisionTreeClassifier(criterion='gain_ratio', "
            "categorical_split='multiway')."
        )
