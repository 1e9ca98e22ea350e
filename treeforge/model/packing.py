"""Conversion between the compact `Forest` and readable `Tree`s."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.trees import (
    KIND,
    LEAF,
    LIST_HEADER,
    MISSING_RIGHT,
    MULTIWAY,
    NO_CHILD,
    RECORDED,
    SUBSET,
    THRESHOLD,
)
from treeforge.model.forest import ARRAY_GROUPS, Arrays, Forest, join_arrays
from treeforge.model.nodes import entries_of, measure
from treeforge.model.tree import Tree


def runs(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _statistics(forest: Forest) -> dict[str, NDArray[Any]]:
    nodes = measure(forest)
    impurity = nodes.cost / np.where(nodes.weight > 0, nodes.weight, 1.0)
    impurity[forest.arrays["flags"] & RECORDED != 0] = forest.arrays["impurity"]
    return {
        "flat_value": nodes.value.reshape(-1, forest.width),
        "n_node_samples": nodes.rows,
        "weighted_n_node_samples": nodes.weight,
        "impurity": impurity,
    }


def unpack(forest: Forest, index: int) -> Tree:
    """Tree number `index`. Its arrays are read-only: changing them would not change the model."""
    forest = forest.select(index, index + 1)
    flags, left, levels = (forest.arrays[name] for name in ("flags", "left", "levels"))
    kind, threshold = flags & KIND, forest.arrays["threshold"].copy()
    categorical = kind >= SUBSET
    lists = threshold[categorical].astype(np.int64)
    threshold[categorical] = np.nan
    n_codes = np.zeros(len(kind), np.int64)
    n_codes[categorical] = levels[lists]
    missing_branch = ((flags & MISSING_RIGHT) != 0).astype(np.int32)
    missing_branch[categorical] = levels[lists + 1]
    right = np.where(kind == MULTIWAY, left + n_codes - 1, left + 1).astype(np.int32)
    right[kind == LEAF] = NO_CHILD
    fields: dict[str, Any] = {
        "feature": forest.arrays["feature"],
        "threshold": threshold,
        "left": left,
        "right": right,
        "kind": kind,
        "missing_child": left + missing_branch,
        "level_start": np.concatenate([[0], np.cumsum(n_codes)]),
        "levels": levels[runs(lists + LIST_HEADER, levels[lists])],
        "n_classes": np.array(forest.n_classes),
        **_statistics(forest),
    }
    for array in fields.values():
        array.flags.writeable = False
    return Tree(n_features=forest.n_features, **fields)


def _arrays_of(tree: Tree) -> Arrays:
    categorical = tree.kind >= SUBSET
    n_codes = np.diff(tree.level_start)[categorical]
    lists = np.cumsum(n_codes + LIST_HEADER) - n_codes - LIST_HEADER
    missing_branch = tree.missing_child - tree.left
    levels = np.empty(len(tree.levels) + LIST_HEADER * len(lists), np.int32)
    levels[lists], levels[lists + 1] = n_codes, missing_branch[categorical]
    levels[runs(lists + LIST_HEADER, n_codes)] = tree.levels
    threshold = tree.threshold.copy()
    threshold[categorical] = lists
    missing_right = (tree.kind == THRESHOLD) & (missing_branch == 1)
    values = {
        "feature": tree.feature,
        "threshold": threshold,
        "left": tree.left,
        "flags": tree.kind | RECORDED | MISSING_RIGHT * missing_right,
        "levels": levels,
        "rows": tree.n_node_samples,
        "weight": tree.weighted_n_node_samples,
        "impurity": tree.impurity,
        **entries_of(tree.flat_value, np.array([0, tree.node_count])),
    }
    arrays: Arrays = {}
    for start_name, group in ARRAY_GROUPS.items():
        arrays.update({name: np.asarray(values[name], dtype) for name, dtype in group.items()})
        arrays[start_name] = np.array([0, len(arrays[next(iter(group))])])
    return arrays


def pack(trees: Iterable[Tree], criterion: str, fractional: bool = False) -> Forest:
    """A forest of `trees`, with a record for every node."""
    trees = list(trees)
    first, arrays = trees[0], join_arrays(map(_arrays_of, trees), len(trees))
    return Forest(arrays, first.n_features, tuple(first.n_classes.tolist()), criterion, fractional)
