"""Each feature's best split at one node, in numbers that can be checked by hand."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.schema import Column, Schema
from treeforge.data.source import encode_training
from treeforge.explain.measures import measure_split
from treeforge.export.conditions import branches_of
from treeforge.export.routing import children_taken
from treeforge.export.view import is_index
from treeforge.export.wording import Wording
from treeforge.learn.contest import counted_weights
from treeforge.learn.growing import grow_tree
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like
from treeforge.model.fitted import model_of
from treeforge.model.forest import Forest
from treeforge.model.packing import unpack
from treeforge.model.tree import Tree


def split_table(
    model: Any, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
) -> pd.DataFrame:
    """A row for each feature that can split `node` of a single tree, given its training data.

    The row that `won` shows the node's own split. Each other row shows the best split on that
    feature under the model's settings. docs/explaining.md describes the columns.
    """
    fitted = model_of(model)
    if not hasattr(model, "tree_"):
        raise TypeError(f"split_table needs a single tree, not a {type(model).__name__}.")
    tree = model.tree_
    if not is_index(node, tree.node_count):
        raise ValueError(f"node must be from 0 to {tree.node_count - 1}, not {node!r}.")
    training = encode_like(fitted, X, y)
    cells, recipe = training.source.dense(), model._recipe(training)
    weights = model._row_weights(training, sample_weight)
    if fitted.forest.fractional:
        weights = counted_weights(weights, len(weights))
        recipe = replace(recipe, c45=model._c45_rules(weights))
    whole, weights = weights.sum(), weights * _arriving(fitted.forest, tree, node, cells)
    if not tree.weighted_n_node_samples[node]:  # an empty branch of C4.5
        return _as_frame({})
    if not weights.any():
        raise ValueError(f"No row of X reaches node {node}. Pass the rows of the fit.")
    rows = np.flatnonzero(weights)
    targets, weights = training.y[rows], weights[rows]
    places_gaps = recipe.missing == "learn"

    table = {}
    for feature, column in enumerate(fitted.schema.columns):
        values, won = cells[rows, feature], bool(feature == tree.feature[node])
        _refuse_unseen(column, values)
        if won:
            forest, own, at = fitted.forest, tree, node
        else:
            alone = _alone(training, column, values, targets)
            settings = _stump_recipe(recipe, feature, weights.sum() / whole)
            forest = grow_tree(alone, settings, Sampling(0, len(rows), None, weights))
            own, at = unpack(forest, 0), 0
        if own.is_leaf[at]:
            continue
        branch = children_taken(forest, 0, at, values) - own.left[at]
        if not places_gaps:
            branch[np.isnan(values)] = -1
        n_branches = len(own.children_of(at))
        table[column.name] = {
            "split": _describe(own, at, column, Wording(show_missing=places_gaps)),
            **measure_split(training, recipe.impurity, targets, weights, branch, n_branches),
            "won": won,
        }
    return _as_frame(table)


def _as_frame(table: dict[Any, dict[str, Any]]) -> pd.DataFrame:
    index = pd.Index(table, name="feature", tupleize_cols=False)
    return pd.DataFrame(table.values(), index, columns=None if table else ["split", "won"])


def _arriving(forest: Forest, tree: Tree, node: int, cells: NDArray[np.float64]) -> NDArray[Any]:
    """The share of each row that reaches the node."""
    shares, weight = np.ones(len(cells)), tree.weighted_n_node_samples
    while (parent := tree.parent[node]) >= 0:
        values = cells[:, tree.feature[parent]]
        is_shared = np.isnan(values) & forest.fractional
        arrives = children_taken(forest, 0, parent, values) == node
        shares *= np.where(is_shared, weight[node] / weight[parent], arrives)
        node = parent
    return shares


def _refuse_unseen(column: Column, values: NDArray[np.float64]) -> None:
    if column.is_coded and ((values < 0) | (values >= len(column.categories))).any():
        raise ValueError(
            f"Column {column.name!r} holds a category that the fit never saw. "
            "Pass the rows of the fit."
        )


def _alone(training: Training, column: Column, values: NDArray[Any], y: NDArray[Any]) -> Training:
    """A table of one column that is already encoded."""
    _, source = encode_training(values[:, None])
    return Training(Schema((column,), named=False), source, y, training.classes)


def _stump_recipe(recipe: Recipe, feature: int, share: float) -> Recipe:
    """One split at a node with this `share` of the weight: limits on branches, none on the node."""
    return Recipe(
        criterion=recipe.criterion,
        categorical_split=recipe.categorical_split,
        missing=recipe.missing,
        max_depth=1,
        max_features=1,
        min_samples_leaf=recipe.min_samples_leaf,
        min_weight_fraction_leaf=recipe.min_weight_fraction_leaf / share,
        monotonic_cst=recipe.monotonic_cst[feature : feature + 1],
        c45=recipe.c45,
    )


def _describe(tree: Tree, node: int, column: Column, wording: Wording) -> str:
    return " | ".join(
        wording.condition(branch.condition, with_name=False)
        for branch in branches_of(tree, node, column, fractional=False)
        if branch.child != node
    )
