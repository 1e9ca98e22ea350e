"""Judge a tree's subtrees on rows that it was not grown on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.analysis.pruning import keep_useful
from treeforge.learn.pruning import Path, cut
from treeforge.model.tree import Tree

Loss = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
"""A regression criterion's loss of each prediction, from the truth and the predictions."""


class NodeLosses(NamedTuple):
    """Each has a row for each node. Its columns are the sums that `loss_sums` names."""

    as_leaf: NDArray[np.float64]
    saving: NDArray[np.float64]
    """How much less its children lose."""


def loss_sums(losses: NDArray[Any], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each row's terms of a weighted mean and of its standard error: wl, w²l and w²l²."""
    weighted = weights * losses
    return np.array([weighted, weights * weighted, weighted * weighted])


def measure(
    tree: Tree, ends: NDArray[Any], truth: NDArray[Any], weights: NDArray[Any], loss: Loss | None
) -> NodeLosses:
    """Each node's loss on rows that end at `ends`. With no `loss`, wrong classes are counted."""
    predictions = tree.value.argmax(2) if loss is None else tree.flat_value
    as_leaf, saving = np.zeros((2, 3, tree.node_count))
    rows = np.flatnonzero(weights)
    nodes, below = ends[rows], None
    while len(rows):  # all rows climb towards the root together
        by_output = (loss or np.not_equal)(truth[rows], predictions[nodes])
        own = loss_sums(by_output.mean(axis=1), weights[rows])
        for term in range(3):
            np.add.at(as_leaf[term], nodes, own[term])
            if below is not None:
                np.add.at(saving[term], nodes, own[term] - below[term])
        goes_on = nodes > 0
        rows, nodes, below = rows[goes_on], tree.parent[nodes[goes_on]], own[:, goes_on]
    if not np.isfinite(as_leaf[0]).all():
        raise ValueError("The criterion's loss is not finite on the held-out y. Pass scoring.")
    return NodeLosses(as_leaf.T, saving.T)


def subtree_losses(path: Path, losses: NodeLosses) -> NDArray[np.float64]:
    """A row for each of the `loss_sums`, and a column for each subtree."""
    lost = np.array([path.lost(saving) for saving in losses.saving.T])
    return np.maximum(losses.as_leaf[0, :, None] - (lost[:, -1:] - lost), 0.0)


def reduce_errors(tree: Tree, losses: NodeLosses) -> Tree:
    """The smallest subtree with the least loss."""
    saving, least = losses.saving[:, 0].copy(), 1e-12 * losses.as_leaf[0, 0]
    keep_useful(tree.parent, saving, least)
    return cut(tree, saving <= least)
