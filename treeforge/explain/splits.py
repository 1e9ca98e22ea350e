"""Each column's best split at one node, in numbers that can be checked by hand."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.schema import Column, Schema
from treeforge.data.source import encode_training
from treeforge.explain.c45 import rule_out, rules_for_column
from treeforge.export.conditions import branches_of
from treeforge.export.routing import arrivals_of, children_taken, parts_reaching
from treeforge.export.view import TreeView, is_index
from treeforge.export.wording import Wording
from treeforge.kernels.criteria import ClassCriterion, NumberCriterion, criterion_named
from treeforge.learn.growing import grow_tree
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import model_of
from treeforge.model.forest import Forest
from treeforge.model.packing import unpack
from treeforge.model.tree import Tree


def split_table(
    model: Any, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
) -> pd.DataFrame:
    """Each column's best split at one node of a single tree, or why it has none.

    Parameters
    ----------
    model : estimator
        A fitted single tree.
    X : table
        The rows of the fit.
    y : array-like
        Their targets.
    node : int, default 0
        The node, numbered as in `tree_`.
    sample_weight : array-like, optional
        The weights of the fit, if it had any.

    Returns
    -------
    pandas.DataFrame
        A row for each column: its `split`, each branch's `counts`, the `decrease` in impurity and
        the textbook measures. The row that `won` shows the node's own split. `ruled_out` is empty,
        or gives the reason why the column could not win. With weights, `counts` and all measures
        are weighted, and `rows` has each branch's plain number of rows.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> X, y = [[1, 7], [2, 7], [6, 7]], ["no", "no", "yes"]
    >>> table = split_table(DecisionTreeClassifier().fit(X, y), X, y)
    >>> table.loc["x0", "split"], table.loc["x1", "ruled_out"]
    ('<= 4 | > 4', 'it has one value at this node')
    """
    fitted = model_of(model)
    if not hasattr(model, "tree_"):
        raise TypeError(f"split_table needs a single tree, not a {type(model).__name__}.")
    view = TreeView(fitted)
    tree, columns = view.tree, fitted.schema.columns
    if not is_index(node, tree.node_count):
        raise ValueError(f"node must be from 0 to {tree.node_count - 1}, not {node!r}.")
    training, recipe, weights = model.fit_inputs(X, y, sample_weight)
    parts = parts_reaching(tree, node, arrivals_of(view, training.source), len(weights))
    rows = np.flatnonzero(parts * weights)
    if not len(rows) and tree.weighted_n_node_samples[node]:  # C4.5 has empty branches
        raise ValueError(f"No row of X reaches node {node}. Pass the rows of the fit.")
    if not np.isclose(weights.sum(), whole := tree.weighted_n_node_samples[0], 1e-6, 0):
        raise ValueError(
            f"These rows weigh {weights.sum():,.6g}, but those of the fit weighed {whole:,.6g}. "
            "Pass the rows of the fit, and its sample_weight if it had one."
        )
    here = _RowsAtNode(training, recipe, training.y[rows], (parts * weights)[rows], weights.sum())
    cells, table = training.source.dense()[rows], []
    for feature, (column, values) in enumerate(zip(columns, cells.T, strict=True)):
        _refuse_unseen(column, values)
        won, (settings, penalty) = bool(feature == tree.feature[node]), here.rules(feature, values)
        row = {"won": won, "ruled_out": "", "gain": np.nan, "penalty": np.nan}
        forest, at = (fitted.forest, node) if won else (here.stump(column, values, settings), 0)
        if forest is None:
            row["ruled_out"] = here.obstacle(column, values, settings)
        else:
            row |= here.measure(forest, at, column, values, parts[rows]) | {"penalty": penalty}
        table.append(row)
    shown = ["split", *["rows"] * bool((weights != 1).any()), "counts"]
    shown += NUMBER_MEASURES if fitted.classes is None else CLASS_MEASURES
    if recipe.c45 is not None and recipe.c45.has_extra_rules:
        rule_out(table, fitted.schema, recipe.c45)
        shown.append("penalty")
    index = pd.Index(fitted.schema.names, name="feature", tupleize_cols=False)
    return pd.DataFrame(table, index, columns=[*shown, "won", "ruled_out"])


@dataclass(frozen=True)
class _RowsAtNode:
    """The targets and weights of the rows at a node, and the fit that they are part of."""

    training: Training
    recipe: Recipe
    y: NDArray[Any]
    weights: NDArray[np.float64]
    whole_weight: float

    def rules(self, feature: int, values: NDArray[np.float64]) -> tuple[Recipe, float]:
        """The recipe of one split, with limits on the branches only; and C4.5's penalty."""
        recipe, c45, penalty = self.recipe, self.recipe.c45, 0.0
        if not len(values):
            return recipe, penalty
        if c45 is not None:
            column, n_classes = self.training.schema.columns[feature], self.training.n_classes[0]
            c45, penalty = rules_for_column(c45, column, values, self.weights, n_classes)
        share = self.weights.sum() / self.whole_weight
        stump = Recipe(
            criterion=recipe.criterion,
            categorical_split=recipe.categorical_split,
            missing=recipe.missing,
            max_depth=1,
            max_features=1,
            min_samples_leaf=recipe.min_samples_leaf,
            min_weight_fraction_leaf=recipe.min_weight_fraction_leaf / share,
            monotonic_cst=recipe.monotonic_cst[feature : feature + 1],
            c45=c45,
        )
        return stump, penalty

    def stump(self, column: Column, values: NDArray[np.float64], recipe: Recipe) -> Forest | None:
        """A tree of one split on this column alone, if there is such a split."""
        if not len(values):
            return None
        _, source = encode_training(values[:, None])
        alone = Training(Schema((column,), named=False), source, self.y, self.training.classes)
        forest = grow_tree(alone, recipe, Sampling(0, len(values), None, self.weights))
        return forest if forest.node_count > 1 else None

    def obstacle(self, column: Column, values: NDArray[np.float64], recipe: Recipe) -> str:
        """Why `stump` finds no split."""
        if not len(values):
            return "no row reaches this node"
        if (self.y == self.y[0]).all():
            return "all rows at this node have the same target"
        if (n_values := len(np.unique(values[~np.isnan(values)]))) < 2:
            return f"it has {'one value' if n_values else 'only missing values'} at this node"
        relaxed: dict[str, Any] = {
            "monotonic_cst": (),
            "min_samples_leaf": 1,
            "min_weight_fraction_leaf": 0.0,
            "c45": recipe.c45 and replace(recipe.c45, min_weight=1e-3),
        }
        for name, value in relaxed.items():
            freer = replace(recipe, **{name: value})
            if freer != recipe and self.stump(column, values, freer):
                if name == "c45" and recipe.c45:
                    return f"no split gives two branches a weight of {recipe.c45.min_weight:.4g}"
                return f"{name} allows no split that lowers the impurity"
            recipe = freer
        return "no split lowers the impurity"

    def measure(
        self, forest: Forest, at: int, column: Column, values: NDArray[Any], parts: NDArray[Any]
    ) -> dict[str, Any]:
        """The figures of the split at node `at` of `forest`."""
        tree, recipe = unpack(forest, 0), self.recipe
        branch = children_taken(forest, at, values) - tree.left[at]
        n_branches, is_missing = len(tree.children_of(at)), np.isnan(values)
        places_missing = recipe.missing != "random" and recipe.c45 is None
        if not places_missing:
            branch[is_missing] = -1
        wording = Wording(show_missing=places_missing and bool(is_missing.any()))
        return {
            "split": _describe(tree, at, column, wording),
            "rows": np.bincount(branch[branch >= 0], parts[branch >= 0], n_branches).tolist(),
            **measure_split(
                recipe.impurity, self.training.n_classes, self.y, self.weights, branch, n_branches
            ),
        }


def _refuse_unseen(column: Column, values: NDArray[np.float64]) -> None:
    if column.is_coded and ((values < 0) | (values >= len(column.categories))).any():
        raise ValueError(
            f"Column {column.name!r} holds a category that the fit never saw. "
            "Pass the rows of the fit."
        )


def _describe(tree: Tree, node: int, column: Column, wording: Wording) -> str:
    return " | ".join(
        wording.condition(branch.condition, with_name=False)
        for branch in branches_of(tree, node, column, fractional=False)
        if branch.child != node
    )


Floats = NDArray[np.float64]
CLASS_MEASURES = (
    *("conditional_entropy", "gain", "split_information", "gain_ratio", "gini", "decrease"),
)
NUMBER_MEASURES = ("values", "impurity", "decrease")


def measure_split(
    criterion_name: str,
    n_classes: tuple[int, ...],
    y: NDArray[Any],
    weights: Floats,
    branch: NDArray[np.int32],
    n_branches: int,
) -> dict[str, Any]:
    """One row of a split table. Rows with a negative `branch` take none, and dilute the gain.

    Measures are averaged over the outputs.
    """
    whole, is_placed = weights.sum(), branch >= 0
    y, weights, branch = y[is_placed], weights[is_placed], branch[is_placed]
    sizes = np.bincount(branch, weights, n_branches).astype(np.float64)
    placed = sizes.sum() / whole
    criterion = criterion_named(criterion_name)
    if isinstance(criterion, NumberCriterion):
        return _of_numbers(y, weights, branch, sizes, placed, criterion)
    assert isinstance(criterion, ClassCriterion)
    counts = [np.zeros((n_branches, width)) for width in n_classes]
    for table, codes in zip(counts, y.T, strict=True):
        np.add.at(table, (branch, codes), weights)
    return _of_classes(counts, sizes, placed, criterion)


def _of_classes(
    counts: list[Floats], sizes: Floats, placed: float, criterion: ClassCriterion
) -> dict[str, Any]:
    def before_and_after(impurity: Any) -> tuple[float, float]:
        divisors = np.where(sizes > 0, sizes, 1)[:, None]
        before = np.mean([impurity(table.sum(axis=0) / sizes.sum()) for table in counts])
        after = np.mean([sizes @ impurity(table / divisors) for table in counts]) / sizes.sum()
        return float(before), float(after)

    entropy, conditional_entropy = before_and_after(criterion_named("entropy").impurity)
    before, after = before_and_after(criterion.impurity)
    gain = placed * (entropy - conditional_entropy)
    information = criterion_named("entropy").impurity(
        np.append(placed * sizes / sizes.sum(), 1 - placed)
    )
    return {
        "counts": counts[0].tolist() if len(counts) == 1 else [part.tolist() for part in counts],
        "conditional_entropy": conditional_entropy,
        "gain": gain,
        "split_information": information,
        "gain_ratio": gain / information if information > 0 else 0.0,
        "gini": before_and_after(criterion_named("gini").impurity)[1],
        "decrease": placed * (before - after),
    }


def _of_numbers(
    y: Floats,
    weights: Floats,
    branch: NDArray[Any],
    sizes: Floats,
    placed: float,
    criterion: NumberCriterion,
) -> dict[str, Any]:
    def impurity(predictions: Floats) -> float:
        return float(np.average(criterion.loss(y, predictions).mean(axis=1), weights=weights))

    centres = np.full((len(sizes), y.shape[1]), np.nan)
    for number, rows in enumerate(np.split(branch.argsort(), np.bincount(branch).cumsum()[:-1])):
        if len(rows):
            centres[number] = criterion.centre(y[rows], weights[rows])
    before, after = impurity(criterion.centre(y, weights)), impurity(centres[branch])
    return {
        "counts": sizes.tolist(),
        "values": (centres[:, 0] if y.shape[1] == 1 else centres).tolist(),
        "impurity": after,
        "decrease": placed * (before - after),
    }
