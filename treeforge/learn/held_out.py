"""Judge a tree's subtrees on rows that it was not grown on."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.analysis.pruning import Losses, add_losses, keep_useful
from treeforge.learn.pruning import Path, cut
from treeforge.model.tree import Tree


def measure(tree: Tree, ends: NDArray, truth: NDArray, weights: NDArray, power: int) -> Losses:
    """Each node's loss on rows that end at `ends`: wrong classes for `power` 0, else distances."""
    losses = Losses(
        parent=tree.parent,
        prediction=np.ascontiguousarray(
            tree.flat_value if power else tree.value.argmax(2), np.float64
        ),
        end=np.ascontiguousarray(ends, np.int32),
        truth=np.ascontiguousarray(truth, np.float64),
        weight=weights,
        power=power,
        as_leaf=np.zeros((tree.node_count, 2)),
        saving=np.zeros((tree.node_count, 2)),
    )
    add_losses(losses)
    return losses


def subtree_losses(path: Path, losses: Losses) -> NDArray[np.float64]:
    """Two rows: each subtree's summed loss, and its summed squared loss."""
    lost = np.array([path.lost(saving) for saving in losses.saving.T])
    return np.maximum(losses.as_leaf[0, :, None] - (lost[:, -1:] - lost), 0.0)


def reduce_errors(tree: Tree, losses: Losses) -> Tree:
    """The smallest subtree with the least loss."""
    saving, least = losses.saving[:, 0].copy(), 1e-12 * losses.as_leaf[0, 0]
    keep_useful(tree.parent, saving, least)
    return cut(tree, saving <= least)
