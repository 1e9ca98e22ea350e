"""`feature_importances_`, without unpacking a tree."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.nodes import sum_gains
from treeforge.model.forest import Forest
from treeforge.model.nodes import measure
from treeforge.threads import ordered_map

_TASK_CELLS = 1 << 16  # nodes and features of a task's trees: their statistics stay in the cache
_MOST_COLUMNS = 16  # of values at a time, so that memory does not grow with the number of classes


def _gains(forest: Forest) -> NDArray[np.float64]:
    """The cost that the splits on each feature remove, of shape (trees, features)."""
    gains = np.zeros((len(forest), forest.n_features))
    for first in range(0, forest.width, _MOST_COLUMNS):
        sum_gains(measure(forest, first, min(_MOST_COLUMNS, forest.width - first)), gains)
    return np.maximum(gains, 0.0)


def feature_importances(forest: Forest, n_threads: int = 1) -> NDArray[np.float64]:
    """Each feature's share of the impurity that a tree's splits remove, averaged over the trees."""
    size = max(1, _TASK_CELLS // (forest.node_count // len(forest) + forest.n_features))

    def add_up(first: int) -> NDArray[np.float64]:
        gains = _gains(forest if size >= len(forest) else forest.select(first, first + size))
        totals = gains.sum(axis=1, keepdims=True)
        return (gains / np.where(totals > 0, totals, 1.0)).sum(axis=0)

    parts = ordered_map(add_up, range(0, len(forest), size), n_threads)
    totals = sum(parts, np.zeros(forest.n_features))
    return totals / (totals.sum() or 1.0)
