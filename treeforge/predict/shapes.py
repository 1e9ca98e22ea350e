"""The sizes of a forest's trees and the features that they use, without unpacking them."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.paths import greatest_depth
from treeforge.kernels.trees import KIND, NO_FEATURE
from treeforge.model.forest import Forest
from treeforge.model.narrowing import read_once

_TASK_NODES = 1 << 17
_FIRST_NODES = 1 << 12


def largest_tree(forest: Forest) -> int:
    """The most nodes that one tree has."""
    start = forest.arrays["node_start"]
    return forest.node_count if len(start) == 2 else int((start[1:] - start[:-1]).max())


def tree_groups(forest: Forest) -> list[tuple[int, int]]:
    """Runs of trees that each repay a task for a thread."""
    size = -(-len(forest) * _TASK_NODES // forest.node_count)
    return [(first, min(first + size, len(forest))) for first in range(0, len(forest), size)]


def used_features(forest: Forest) -> NDArray[np.bool_]:
    """Which features some node reads. Often the first few nodes already read all."""
    is_used = np.zeros(forest.n_features - NO_FEATURE, bool)  # a leaf's -2 indexes a spare place
    features, start, size = read_once(forest.arrays, "feature"), 0, _FIRST_NODES
    while start < len(features) and not is_used[:NO_FEATURE].all():
        is_used[features[start : start + size]] = True
        start, size = start + size, min(2 * size, _TASK_NODES)
    return is_used[:NO_FEATURE]


def count_leaves(forest: Forest) -> int:
    """The number of leaves in all trees."""
    return forest.node_count - int(np.count_nonzero(forest.arrays["flags"] & KIND))


def tree_depth(forest: Forest) -> int:
    """The depth of the deepest leaf, in a forest of one tree."""
    left = read_once(forest.arrays, "left").astype(np.int32, copy=False)
    return greatest_depth(left, np.zeros(len(left) + 1, np.int32))
