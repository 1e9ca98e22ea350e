"""Set a tree's values aside while it is pruned, so that no table of nodes × classes is needed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.model.forest import Arrays, Forest
from treeforge.model.packing import pack, runs, unpack
from treeforge.model.tree import Tree


@dataclass(frozen=True, eq=False)
class SparseValues:
    """By node of the original tree: `count` non-zero columns and their values, from `start` on."""

    start: NDArray[Any]
    count: NDArray[Any]
    column: NDArray[Any]
    value: NDArray[np.float64]


def _entry_arrays(count: NDArray[Any], column: NDArray[Any], value: NDArray[Any]) -> Arrays:
    return {
        "entry_start": np.array([0, len(value)]),
        "entry_count": count.astype(np.uint16),
        "entry_column": column.astype(np.uint16, copy=False),
        "entry_value": value,
    }


def detach_values(forest: Forest) -> tuple[Tree, SparseValues]:
    """A fully recorded tree with each node's own number as its value, and the real values."""
    arrays, size = forest.arrays, forest.node_count
    numbers = _entry_arrays(np.ones(size), np.zeros(size), np.arange(float(size)))
    count = arrays["entry_count"].astype(np.int64)
    return (
        unpack(replace(forest, arrays=arrays | numbers, n_classes=(1,)), 0),
        SparseValues(
            np.cumsum(count) - count, count, arrays["entry_column"], arrays["entry_value"]
        ),
    )


def attach_values(tree: Tree, entries: SparseValues, like: Forest) -> Forest:
    """The inverse of `detach_values`, also after nodes were removed. `like` gives the task."""
    numbers = tree.flat_value[:, 0].astype(np.intp)
    count = entries.count[numbers]
    places = runs(entries.start[numbers], count)
    values = _entry_arrays(count, entries.column[places], entries.value[places])
    return like.with_arrays(pack([tree], like.criterion).arrays | values)
