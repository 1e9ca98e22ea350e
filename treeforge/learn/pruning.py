"""Pruning by cost and complexity, as functions from a tree to a tree."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.analysis.pruning import NEVER, Links, cut_weakest_links, mark_kept
from treeforge.kernels.trees import LEAF, NO_CHILD, NO_FEATURE
from treeforge.learn.sparse_values import attach_values, detach_values
from treeforge.model.forest import Forest, join_arrays
from treeforge.model.tree import Tree

COSTS = ("impurity", "misclassification")
_TIE = 1e-9  # between alphas, relative to them
_ROUNDING = 1e-15  # relative to the root's cost


def cut(tree: Tree, is_cut: NDArray[np.bool_]) -> Tree:
    """The tree with the marked nodes as leaves. A node keeps its value."""
    is_kept = np.empty(tree.node_count, bool)
    mark_kept(tree.parent, is_cut.view(np.uint8), is_kept.view(np.uint8))
    is_split, number = is_kept & ~is_cut & ~tree.is_leaf, np.cumsum(is_kept, dtype=np.int32) - 1
    n_codes = np.diff(tree.level_start)

    def of_splits(values: NDArray[Any], for_leaves: int) -> NDArray[Any]:
        return np.where(is_split, values, for_leaves)[is_kept]

    return replace(
        tree,
        feature=of_splits(tree.feature, NO_FEATURE),
        threshold=of_splits(tree.threshold, NO_FEATURE),
        left=of_splits(number[tree.left], NO_CHILD),
        right=of_splits(number[tree.right], NO_CHILD),
        missing_child=of_splits(number[tree.missing_child], NO_CHILD),
        kind=of_splits(tree.kind, LEAF),
        level_start=np.concatenate([[0], np.cumsum(of_splits(n_codes, 0))]),
        levels=tree.levels[is_split.repeat(n_codes)],
        flat_value=tree.flat_value[is_kept],
        n_node_samples=tree.n_node_samples[is_kept],
        weighted_n_node_samples=tree.weighted_n_node_samples[is_kept],
        impurity=tree.impurity[is_kept],
    )


def _node_costs(tree: Tree, cost: str) -> NDArray[np.float64]:
    """What each node would cost as a leaf, for each unit of the tree's weight."""
    rate = tree.impurity if cost == "impurity" else 1 - tree.value.max(axis=2).mean(axis=1)
    return tree.weighted_n_node_samples * rate / tree.weighted_n_node_samples[0]


def _savings(tree: Tree, costs: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(tree.is_leaf, 0.0, costs - np.bincount(tree.parent[1:], costs[1:], len(costs)))


@dataclass(frozen=True, eq=False)
class Path:
    """Nested subtrees. Number 0 is the whole tree, and number k is best from `alphas[k]` on."""

    tree: Tree
    node_costs: NDArray[np.float64]
    alphas: NDArray[np.float64]
    step: NDArray[np.int32]
    """The first subtree in which each node does not split."""

    def subtree(self, number: int) -> Tree:
        """One of the subtrees."""
        return cut(self.tree, self.step <= number)

    def lost(self, by_split: NDArray[Any]) -> NDArray[np.float64]:
        """For each subtree, the sum of a quantity over the splits that it lacks."""
        return np.bincount(self.step, by_split, len(self.alphas)).cumsum()

    @property
    def costs(self) -> NDArray[np.float64]:
        """Each subtree's cost."""
        whole = self.node_costs[self.tree.is_leaf].sum()
        return whole + self.lost(_savings(self.tree, self.node_costs))

    @property
    def n_leaves(self) -> NDArray[np.int64]:
        """Each subtree's number of leaves."""
        return self.tree.n_leaves - self.lost(self.tree.right - self.tree.left).astype(np.int64)

    def _with_ties(self, alphas: Any) -> Any:
        return alphas * (1 + _TIE) + _ROUNDING * self.node_costs[0]

    def best_at(self, alphas: Any) -> Any:
        """The number of the smallest subtree that minimises cost + alpha × leaves."""
        return np.searchsorted(self.alphas, self._with_ties(alphas), side="right") - 1

    def with_leaves(self, n_leaves: int) -> Tree:
        """The smallest subtree of at least `n_leaves`, cut down to that at its weakest splits."""
        tree, savings = self.tree, _savings(self.tree, self.node_costs)
        number = max(0, int(np.count_nonzero(self.n_leaves >= n_leaves)) - 1)
        is_split, size = self.step > number, self.n_leaves[number]
        extra = tree.right - tree.left
        n_split_children = np.bincount(tree.parent[1:], is_split[1:], tree.node_count)
        while size > n_leaves:
            last = np.flatnonzero(is_split & (n_split_children == 0))
            node = last[(savings[last] / extra[last]).argmin()]
            is_split[node], size = False, size - extra[node]
            n_split_children[tree.parent[node]] -= 1
        return cut(tree, ~is_split)

    def merged(self) -> "Path":
        """The same path with the steps of one alpha made together."""
        is_last = np.append(self.alphas[1:] > self._with_ties(self.alphas[:-1]), True)
        is_last[0] = True
        number = (np.cumsum(is_last) - is_last).astype(np.int32)
        return replace(self, alphas=self.alphas[is_last], step=number[self.step])


def weakest_links(tree: Tree, cost: str = "impurity", max_alpha: float = math.inf) -> Path:
    """The path that cuts one subtree at each step, as far as `max_alpha`."""
    costs, size = _node_costs(tree, cost), tree.node_count
    links = Links(
        parent=tree.parent,
        first_child=tree.left,
        last_child=tree.right,
        saving=_savings(tree, costs),
        extra_leaves=(tree.right - tree.left).astype(np.int64),
        step=np.where(tree.is_leaf, 0, NEVER).astype(np.int32),
    )
    links.allocate({"alpha": size, "heap": 2 * size, "strength": size, "stack": size})
    n_steps = cut_weakest_links(links, max_alpha)
    return Path(tree, costs, links.alpha[: n_steps + 1].copy(), links.step)


def _prune_tree(tree: Forest, alpha: float) -> Forest:
    numbered, values = detach_values(tree)
    path = weakest_links(numbered, max_alpha=alpha)
    return attach_values(path.subtree(len(path.alphas) - 1), values, tree)


def prune_forest(forest: Forest, alpha: float) -> Forest:
    """Each tree cut back as scikit-learn's `ccp_alpha` does. Every node must be recorded."""
    if alpha == 0:
        return forest
    parts = (_prune_tree(tree, alpha).arrays for tree in forest.each())
    return forest.with_arrays(join_arrays(parts, len(forest)))
