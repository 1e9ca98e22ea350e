"""Conversion between the compact `Forest` and readable `Tree`s."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.criteria import criterion_named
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
    sum_subtrees,
)
from treeforge.model.forest import ARRAY_GROUPS, Arrays, Forest, join_arrays
from treeforge.model.tree import Tree, parents_of


def runs(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """`arange(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _statistics(forest: Forest, parent: NDArray[np.int32]) -> dict[str, NDArray[Any]]:
    arrays, n_nodes = forest.arrays, forest.node_count
    is_summed = (arrays["flags"] & RECORDED) == 0
    recorded = np.flatnonzero(~is_summed)
    rows, weight, impurity = np.zeros((3, n_nodes))
    rows[recorded], weight[recorded] = arrays["rows"], arrays["weight"]
    impurity[recorded] = arrays["impurity"]
    flat_value = np.zeros((n_nodes, forest.width))
    flat_value[recorded.repeat(arrays["entry_count"]), arrays["entry_column"]] = arrays[
        "entry_value"
    ]

    def summed(table: NDArray[np.float64]) -> NDArray[np.float64]:
        sum_subtrees(parent, is_summed.view(np.uint8), table)
        return table

    if is_summed.any():
        totals = summed(flat_value * weight[:, None])
        rows, weight = summed(rows), summed(weight)
        flat_value[is_summed] = means = totals[is_summed] / weight[is_summed, None]
        criterion = criterion_named(forest.criterion)
        if criterion.is_for_classes:
            over_outputs = criterion.impurity(means)
        else:  # squared error: what lies within the children, and what lies between them
            between = weight[1:] * np.square(flat_value[1:] - flat_value[parent[1:]]).sum(axis=1)
            within = weight * impurity * len(forest.n_classes)
            errors = summed(within + np.bincount(parent[1:], between, n_nodes) * is_summed)
            over_outputs = errors[is_summed] / weight[is_summed]
        impurity[is_summed] = over_outputs / len(forest.n_classes)
    return {
        "flat_value": flat_value,
        "n_node_samples": rows.astype(np.int32),
        "weighted_n_node_samples": weight,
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
        **_statistics(forest, parents_of(left, right)),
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
    is_entry = tree.flat_value != 0
    values = {
        "feature": tree.feature,
        "threshold": threshold,
        "left": tree.left,
        "flags": tree.kind | RECORDED | MISSING_RIGHT * missing_right,
        "levels": levels,
        "rows": tree.n_node_samples,
        "weight": tree.weighted_n_node_samples,
        "impurity": tree.impurity,
        "entry_count": is_entry.sum(axis=1),
        "entry_column": np.nonzero(is_entry)[1],
        "entry_value": tree.flat_value[is_entry],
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
