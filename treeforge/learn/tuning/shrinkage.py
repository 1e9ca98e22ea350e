"""Change the values of grown trees: shrink them towards their ancestors', or scale them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.criteria import criterion_named
from treeforge.kernels.trees import RECORDED
from treeforge.kernels.tuning.nodes import Nodes, shrink_nodes, summarise_nodes
from treeforge.model.forest import Forest


def summarise(forest: Forest, first_column: int = 0) -> Nodes:
    """The statistics of all nodes, with the columns of their values from `first_column` on."""
    size, width = forest.node_count, forest.width - first_column
    nodes = Nodes(trees=forest.native, first_column=first_column, width=width)
    nodes.allocate({"rows": size, "weight": size, "value": size * width})
    for tree in range(len(forest)):
        summarise_nodes(nodes, tree)
    return nodes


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


def with_values(forest: Forest, values: NDArray[np.float64]) -> Forest:
    """The same splits, with a row of `values` for each record."""
    impurity = forest.arrays["impurity"]
    if (criterion := criterion_named(forest.criterion)).is_for_classes:
        values = np.clip(values, 0.0, 1.0)  # of rounding errors
        impurity = criterion.impurity(values) / len(forest.n_classes)
    is_entry = values != 0
    counts = is_entry.sum(axis=1)
    changed = {
        "impurity": impurity,
        "entry_count": counts.astype(np.uint16),
        "entry_start": np.append(0, counts.cumsum())[forest.arrays["record_start"]],
        "entry_column": is_entry.nonzero()[1].astype(np.uint16),
        "entry_value": values[is_entry],
    }
    return replace(forest, arrays=forest.arrays | changed)


def shrink(forest: Forest, shrinkage: float) -> Forest:
    """The forest after hierarchical shrinkage."""
    return with_values(forest, recorded_values(forest, shrinkage)) if shrinkage else forest
