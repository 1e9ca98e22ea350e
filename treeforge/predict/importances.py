"""`feature_importances_`, without unpacking a tree."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.importances import HEADER, NARROW_SLAB, Importances, add_importances
from treeforge.model.forest import Forest
from treeforge.predict.shapes import largest_tree, tree_groups
from treeforge.threads import Spares, ordered_map

_SLAB = 14  # with its header, a node takes two cache lines


def _make_room(forest: Forest) -> Importances:
    slab, n_nodes = max(NARROW_SLAB, min(forest.width, _SLAB)), largest_tree(forest)
    return Importances(
        trees=forest.native,
        width=forest.width,
        slab=slab,
        n_outputs=len(forest.n_classes),
        is_entropy=forest.criterion == "entropy",
        sums=np.empty(n_nodes * (HEADER + slab)),
        recorded=np.empty(n_nodes, np.int32),
        inner=np.empty(n_nodes, np.int32),
        removed=np.empty(forest.n_features),
    )


def feature_importances(forest: Forest, n_threads: int = 1) -> NDArray[np.float64]:
    """Each feature's share of the impurity that a tree's splits remove, averaged over the trees."""
    rooms = Spares[Importances]()

    def add_up(group: tuple[int, int]) -> NDArray[np.float64]:
        room, totals = rooms.take(_make_room, forest), np.zeros(forest.n_features)
        add_importances.unchecked(room, *group, totals)
        rooms.give_back(room)
        return totals

    totals = sum(ordered_map(add_up, tree_groups(forest), n_threads), np.zeros(forest.n_features))
    return totals / (totals.sum() or 1.0)
