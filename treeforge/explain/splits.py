"""Each feature's best split at one node, in numbers that can be checked by hand."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.schema import Column
from treeforge.data.source import bind
from treeforge.data.targets import encode_classes, encode_weights
from treeforge.kernels.trees import SUBSET, THRESHOLD, route_values
from treeforge.learn.pruning import entropy_bits
from treeforge.model.fitted import Model, model_of
from treeforge.model.tree import Tree


def _impurity(counts: NDArray, criterion: str) -> NDArray:
    """The weighted mean over the branches of counts shaped (..., branches, classes)."""
    weight = counts.sum(axis=-1)
    shares = counts / np.where(weight > 0, weight, 1)[..., None]
    each = 1 - np.square(shares).sum(axis=-1) if criterion == "gini" else entropy_bits(shares)
    return (weight * each).sum(axis=-1) / weight.sum(axis=-1)


def _arriving(model: Model, tree: Tree, node: int, cells: NDArray) -> NDArray:
    """The share of each row that reaches the node."""
    shares, children = np.ones(len(cells)), np.empty(len(cells), np.int32)
    while (parent := tree.parent[node]) >= 0:
        values, weight = cells[:, tree.feature[parent]].copy(), tree.weighted_n_node_samples
        route_values(model.forest.native, 0, parent, values, children)
        is_shared = np.isnan(values) & model.forest.fractional
        shares *= np.where(is_shared, weight[node] / weight[parent], children == node)
        node = parent
    return shares


def _best_side(values: NDArray, counts: NDArray, is_ordered: bool, criterion: str) -> NDArray:
    """Which values go left in the best cut, or the best split of one level from the rest."""
    left = counts.cumsum(axis=0)[:-1] if is_ordered else counts
    sides = np.stack([left, counts.sum(axis=0) - left], axis=1)
    best = values[_impurity(sides, criterion).round(12).argmin()]
    return values <= best if is_ordered else values == best


def _describe(column: Column, values: NDArray, is_left: NDArray | None) -> str:
    if is_left is not None and column.kind != "category":
        return f"<= {column.decode_value(values[is_left].max(initial=-np.inf))}"
    names = [
        str(column.decode_value(value))
        for value in (values if is_left is None else values[is_left])
    ]
    return " | ".join(names) if is_left is None else ", ".join(names) + " | the rest"


def _measures(counts: NDArray, whole: float) -> dict[str, Any]:
    known, remaining = counts.sum(), _impurity(counts, "entropy")
    gain = known / whole * (entropy_bits(counts.sum(axis=0) / known) - remaining)
    information = entropy_bits(np.append(counts.sum(axis=1), whole - known) / whole)
    return {
        "counts": counts.tolist(),
        "conditional_entropy": remaining,
        "gain": gain,
        "split_information": information,
        "gain_ratio": gain / information if information > 0 else 0.0,
        "gini": _impurity(counts, "gini"),
    }


def split_table(
    model: Any, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
) -> pd.DataFrame:
    """A row for each feature that varies at `node` of a classifier, given its training data.

    `counts` lists each branch's weight by class. The row that `won` shows the node's own split.
    The others show the textbook's best, without limits on branch size or C4.5's extra rules.
    """
    fitted = model_of(model)
    if fitted.classes is None or fitted.n_outputs > 1 or len(fitted.forest) > 1:
        raise ValueError("split_table needs one classification tree with one output.")
    tree, cells = fitted.tree(), bind(fitted.schema, X).dense()
    if not 0 <= node < tree.node_count:
        raise ValueError(f"node must be from 0 to {tree.node_count - 1}, not {node}.")
    parameters = model._tree_parameters() if hasattr(model, "_tree_parameters") else {}
    is_multiway = parameters.get("categorical_split") == "multiway"
    codes, (classes,) = encode_classes(y, len(cells))
    given = encode_weights(sample_weight, len(cells))
    weights = _arriving(fitted, tree, node, cells) * (1.0 if given is None else given)
    rows = {}
    for feature, column in enumerate(fitted.schema.columns):
        is_known = (weights > 0) & ~np.isnan(cells[:, feature])
        values, place = np.unique(cells[is_known, feature], return_inverse=True)
        won, is_left = bool(feature == tree.feature[node]), None
        if len(values) < (1 if won else 2):
            continue
        counts = np.zeros((len(values), len(classes)))
        np.add.at(counts, (place, codes[is_known, 0]), weights[is_known])
        if won and tree.kind[node] == THRESHOLD:
            is_left = values <= tree.threshold[node]
        elif won and tree.kind[node] == SUBSET:
            is_left = np.isin(values, tree.levels_at(node))
        elif not won and not (is_multiway and column.kind == "category"):
            is_left = _best_side(values, counts, column.kind != "category", fitted.forest.criterion)
        if is_left is not None:
            counts = np.array([counts[is_left].sum(axis=0), counts[~is_left].sum(axis=0)])
        split = _describe(column, values, is_left)
        rows[column.name] = {"split": split, **_measures(counts, weights.sum()), "won": won}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")
