"""A tree as a table of rules, and the conditions behind one row's prediction."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.cells import cells_of, distinct_values, factorize
from treeforge.data.containers import is_frame, is_sparse, open_table
from treeforge.data.schema import Schema
from treeforge.data.source import bind
from treeforge.data.targets import encode_weights
from treeforge.export.conditions import Condition
from treeforge.export.routing import Arrivals, arrivals_of, rows_through
from treeforge.export.view import TreeView
from treeforge.export.wording import ShowMissing, Wording, as_cell, name_of
from treeforge.model.truth import encode_truth


def to_rules(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    tree: int | None = None,
    show_missing: ShowMissing = "auto",
) -> pd.DataFrame:
    """A table with a rule for each leaf, counted on the training rows or on other rows.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or bagged trees.
    X : table, optional
        Rows to count in place of the training rows.
    y : array-like, optional
        The targets of `X`, to judge each rule by.
    sample_weight : array-like, optional
        The weights of the rows of `X`.
    tree : int, optional
        Which tree of a forest, counted from 0. A single tree needs none.
    show_missing : bool or "auto", default "auto"
        Whether to show where missing values go. "auto" does for columns that had any in training.

    Returns
    -------
    pandas.DataFrame
        Indexed by node: the `rule`, its `rows` and their `share` of all rows, its `prediction`
        and, for a classifier, that class's `probability`. With `y`, a classifier adds `accuracy`,
        and a regressor the `mean` of `y` and `rmse`. Weights add the same figures with the prefix
        `weighted_`, and class weights add `unweighted_probability`. With several outputs, the
        names from `prediction` on end in `_0`, `_1` and so on.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> to_rules(model)[["rule", "rows", "prediction"]].values.tolist()
    [['x0 <= 4', 2, 'no'], ['x0 > 4', 1, 'yes']]
    """
    view = TreeView(model, tree)
    wording = Wording.of(view.model.schema, show_missing)
    n_nodes, listed = view.tree.node_count, view.tree.is_leaf
    rows, shares, outputs = view.rows, {"share": view.rows / view.rows[0]}, _predicted(view)
    if X is not None:
        source = bind(view.model.schema, X)
        weights = encode_weights(sample_weight, source.n_rows)
        truth = None if y is None else encode_truth(view.model, y, source.n_rows)
        row, node, part = arrivals_of(view, source)
        rows = np.bincount(node, part if view.model.forest.fractional else None, n_nodes)
        listed = listed | (rows > 0)  # an unlisted category ends at a multiway node
        countings = {"": part} if weights is None else {"": part, "weighted_": part * weights[row]}
        for prefix, parts in countings.items():
            shares[prefix + "share"] = np.bincount(node, parts, n_nodes) / (parts.sum() or 1)
            scores = [] if truth is None else _scores(view, truth, Arrivals(row, node, parts))
            for output, score in zip(outputs, scores, strict=False):
                output.update({prefix + name: values for name, values in score.items()})
    elif y is not None or sample_weight is not None:
        raise ValueError("y and sample_weight describe the rows of X, but X is None.")
    elif view.is_weighted:
        weight = view.tree.weighted_n_node_samples
        shares["weighted_share"] = weight / weight[0]
    rules = {end: wording.conjunction(path) for end, path in merged_paths(view) if listed[end]}
    return _table(list(rules), {"rule": list(rules.values())}, rows, shares, outputs)


def conditions_for(model: Any, row: Any, *, tree: int | None = None) -> pd.DataFrame:
    """The steps that one row takes through a tree. The last gives its prediction.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or bagged trees.
    row : mapping, Series, sequence or table of one row
        The row to follow.
    tree : int, optional
        Which tree of a forest, counted from 0. A single tree needs none.

    Returns
    -------
    pandas.DataFrame
        Indexed by the node reached: the `condition`, the row's `value`, and the node's `rows`,
        `prediction` and `probability` as in `to_rules`. In C4.5 a missing value takes every
        branch, and `weight` is the part of the row that takes each step.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> conditions_for(model, [5])["condition"].tolist()
    ['all rows', 'x0 > 4']
    """
    view = TreeView(model, tree)
    schema, fractional = view.model.schema, view.model.forest.fractional
    table = _as_table(row)
    source = bind(schema, table)
    if source.n_rows != 1:
        raise ValueError(f"row must be one row, not {source.n_rows}.")
    encoded, arrivals = source.dense(), arrivals_of(view, source)
    through, ends = rows_through(view.tree, arrivals), set(arrivals.nodes.tolist())
    nodes = [0]
    steps: dict[str, list[Any]] = {"condition": ["all rows"], "value": [None], "weight": [1.0]}
    for parent, child, condition in _branches_taken(view, through > 0, ends):
        feature = int(view.tree.feature[parent])
        nodes.append(child)
        steps["condition"].append(
            f"{name_of(condition.column)} is missing"
            if np.isnan(encoded[0, feature]) and not fractional
            else as_cell(Wording(show_missing=False).condition(condition))
        )
        steps["value"].append(_given_value(table, schema, feature))
        steps["weight"].append(float(through[child]))
    if not fractional:
        del steps["weight"]
    by_step = steps | {"value": pd.Series(steps["value"], pd.Index(nodes, name="node"), object)}
    return _table(nodes, by_step, view.rows, {}, _predicted(view))


def _branches_taken(
    view: TreeView, is_reached: NDArray[np.bool_], ends: set[int]
) -> Iterator[tuple[int, int, Condition]]:
    """The parent, child and condition of each branch that one row takes, in reading order."""
    pending = [(0, *branch) for branch in reversed(view.branches(0))]
    while pending:
        parent, child, condition = pending.pop()
        if child in ends if child == parent else is_reached[child]:
            yield parent, child, condition
            if child != parent:
                pending += [(child, *branch) for branch in reversed(view.branches(child))]


def merged_paths(view: TreeView) -> Iterator[tuple[int, list[Condition]]]:
    """Each node where rows can end, with one condition for each column tested on the way."""
    pending: list[tuple[int, bool, dict[int, Condition]]] = [(0, False, {})]
    while pending:
        node, ends_here, path = pending.pop()
        if ends_here or view.tree.is_leaf[node]:
            yield node, list(path.values())
            continue
        feature = int(view.tree.feature[node])
        for child, condition in reversed(view.branches(node)):
            merged = path[feature] & condition if feature in path else condition
            pending.append((child, child == node, path | {feature: merged}))


def _table(
    nodes: list[int],
    leading: Mapping[str, Any],
    rows: NDArray[Any],
    by_node: dict[str, NDArray[Any]],
    outputs: list[dict[str, NDArray[Any]]],
) -> pd.DataFrame:
    columns = {"rows": rows, **by_node}
    for position, output in enumerate(outputs):
        suffix = f"_{position}" if len(outputs) > 1 else ""
        columns |= {name + suffix: values for name, values in output.items()}
    data = {**leading, **{name: values[nodes] for name, values in columns.items()}}
    return pd.DataFrame(data, index=pd.Index(nodes, name="node"))


def _predicted(view: TreeView) -> list[dict[str, NDArray[Any]]]:
    outputs = [{"prediction": predictions} for predictions in view.predictions]
    if view.model.classes is not None:
        nodes = np.arange(view.tree.node_count)
        for output, shares, winners in zip(outputs, view.shares, view.winners, strict=True):
            output["probability"] = shares[nodes, winners]
        if view.unweighted is not None:
            outputs[0]["unweighted_probability"] = view.unweighted.shares[nodes, view.winners[0]]
    return outputs


def _as_table(row: Any) -> Any:
    if isinstance(row, Mapping | pd.Series):
        return pd.DataFrame({name: pd.Series([row[name]], dtype=object) for name in row.keys()})  # noqa: SIM118
    if is_frame(row) or is_sparse(row) or np.ndim(row) == 2:
        return row
    return row[None] if isinstance(row, np.ndarray) else [list(row)]


def _given_value(X: Any, schema: Schema, feature: int) -> Any:
    """A cell as the caller gave it, since an unseen category cannot be decoded."""
    if is_sparse(X):
        return X.toarray()[0, feature].item()
    table, name = open_table(X), schema.names[feature]
    if schema.named and table.names is not None and name in table.names:
        feature = table.names.index(name)
    cells = factorize(cells_of(table.column(feature)))
    return [*distinct_values(cells, f"Column {name!r}"), None][cells.codes[0]]


def _scores(view: TreeView, targets: NDArray[Any], arrivals: Arrivals) -> list[dict[str, Any]]:
    row, node, part = arrivals
    totals = np.bincount(node, part, view.tree.node_count)

    def mean(values: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(node, part * values, len(totals)) / np.where(totals, totals, np.nan)

    truths = targets[row].T
    if view.model.classes is not None:
        return [
            {"accuracy": mean(truth == winners[node])}
            for truth, winners in zip(truths, view.winners, strict=True)
        ]
    return [
        {"mean": mean(truth), "rmse": np.sqrt(mean(np.square(truth - predicted[node])))}
        for truth, predicted in zip(truths, view.predictions, strict=True)
    ]
