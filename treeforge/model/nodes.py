"""The statistics of all of a forest's nodes, and the same trees with other values."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.criteria import criterion_named
from treeforge.kernels.nodes import Nodes, summarise_nodes
from treeforge.kernels.trees import RECORDED
from treeforge.model.forest import Arrays, Forest

_SUMS_OF_SQUARES = ("gini", "squared_error")  # the kernel's own costs are right for these


def empty_nodes(forest: Forest, width: int, n_outputs: int, zeroed: bool = False) -> Nodes:
    """Room for the statistics of `forest`'s nodes."""
    nodes, size = (
        Nodes(trees=forest.native, width=width, per_output=1 / n_outputs),
        forest.node_count,
    )
    sizes = dict.fromkeys(("rows", "weight", "cost", "order"), size)
    nodes.allocate(sizes | {"value": size * width}, zeroed)
    return nodes


def summarise(forest: Forest, first_column: int = 0, width: int | None = None) -> Nodes:
    """Every node's rows, weight and value, for `width` columns or else all from `first_column` on.

    The costs are those of a sum of squares; `measure` gives those of any criterion.
    """
    nodes = empty_nodes(forest, width or forest.width - first_column, len(forest.n_classes))
    nodes.first_column = first_column
    summarise_nodes(nodes)
    return nodes


def measure(forest: Forest, first_column: int = 0, width: int | None = None) -> Nodes:
    """`summarise`, with costs by the forest's own criterion."""
    nodes = summarise(forest, first_column, width)
    if forest.criterion in _SUMS_OF_SQUARES or len(forest.arrays["rows"]) == forest.node_count:
        return nodes
    if (criterion := criterion_named(forest.criterion)).is_for_classes:
        merged = np.flatnonzero(forest.arrays["flags"] & RECORDED == 0)
        impurity = criterion.impurity(nodes.value.reshape(-1, nodes.width).take(merged, axis=0))
        nodes.cost[merged] = nodes.weight[merged] * impurity * nodes.per_output
    return nodes


def entries_of(values: NDArray[np.float64], record_start: NDArray[np.int64]) -> Arrays:
    """A row of `values` for each record, in the form in which a `Forest` holds them."""
    is_entry = values != 0
    counts = np.count_nonzero(is_entry, axis=1)
    return {
        "entry_count": counts.astype(np.uint16),
        "entry_start": np.append(0, counts.cumsum())[record_start],
        "entry_column": is_entry.nonzero()[1].astype(np.uint16),
        "entry_value": values[is_entry],
    }


def with_values(forest: Forest, values: NDArray[np.float64]) -> Forest:
    """The same splits, with a row of `values` for each record."""
    arrays = dict(forest.arrays)
    if (criterion := criterion_named(forest.criterion)).is_for_classes:
        values = np.clip(values, 0.0, 1.0)  # rounding may have left a share just outside
        arrays["impurity"] = criterion.impurity(values) / len(forest.n_classes)
    return replace(forest, arrays=arrays | entries_of(values, arrays["record_start"]))
