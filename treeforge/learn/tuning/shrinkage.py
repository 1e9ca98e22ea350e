"""Shrink the values of grown trees towards those of their ancestors."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.trees import RECORDED
from treeforge.kernels.tuning.grid import shrink_nodes
from treeforge.model.forest import Forest
from treeforge.model.nodes import summarise, with_values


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
