"""A tree as a table of rules, and the conditions behind one row's prediction."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.cells import cells_of, factorize, plain_levels
from treeforge.data.containers import is_frame, is_sparse, open_table
from treeforge.data.schema import Schema
from treeforge.data.source import bind
from treeforge.data.targets import encode_weights
from treeforge.export.conditions import Condition
from treeforge.export.routing import Arrivals, arrivals_of, steps_taken
from treeforge.export.view import TreeView
from treeforge.export.wording import Wording, as_cell, name_of
from treeforge.model.truth import encode_truth


def to_rules(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    tree: int | None = None,
    show_missing: bool = True,
) -> pd.DataFrame:
    """A row for each leaf, indexed by node: `rule`, `rows`, `share` and `prediction`.

    A classifier adds the `probability` of its prediction. Given `X`, `rows` and `share` count
    those rows in place of the training rows. Given `y` too, a classifier adds `accuracy`, and a
    regressor the `mean` of `y` and `rmse`. With several outputs, these names end in `_0`, `_1`...
    """
    view = TreeView(model, tree)
    n_nodes, listed = view.tree.node_count, view.tree.is_leaf
    weight = view.tree.weighted_n_node_samples
    rows, share = view.rows, weight / weight[0]
    outputs = _predicted(view)
    if X is not None:
        source = bind(view.model.schema, X)
        weights = encode_weights(sample_weight, source.n_rows)
        row, node, part = arrivals_of(view, source)
        rows = np.bincount(node, part if view.model.forest.fractional else None, n_nodes)
        part = part if weights is None else part * weights[row]
        share = np.bincount(node, part, n_nodes) / (part.sum() or 1)
        listed = listed | (rows > 0)  # an unlisted category ends at a multiway node
        if y is not None:
            scores = _scores(view, y, source.n_rows, Arrivals(row, node, part))
            outputs = [output | score for output, score in zip(outputs, scores, strict=True)]
    elif y is not None or sample_weight is not None:
        raise ValueError("y and sample_weight describe the rows of X, but X is None.")
    wording = Wording(show_missing)
    rules = {end: wording.conjunction(path) for end, path in merged_paths(view) if listed[end]}
    return _table(list(rules), {"rule": list(rules.values())}, rows, {"share": share}, outputs)


def conditions_for(model: Any, row: Any, *, tree: int | None = None) -> pd.DataFrame:
    """The steps that one row takes, indexed by the node reached. The last gives the prediction.

    `row` is a mapping, a Series, a sequence or a table of one row. Each step has its `condition`,
    the row's `value`, and the node's `rows` and `prediction`. In C4.5 a gap takes every branch:
    `weight` is then the part of the row that takes each step.
    """
    view = TreeView(model, tree)
    schema, fractional = view.model.schema, view.model.forest.fractional
    table = _as_table(row)
    source = bind(schema, table)
    if source.n_rows != 1:
        raise ValueError(f"row must be one row, not {source.n_rows}.")
    encoded = source.dense()
    nodes = [0]
    steps: dict[str, list[Any]] = {"condition": ["all rows"], "value": [None], "weight": [1.0]}
    for parent, child, condition, _, part in steps_taken(view, encoded):
        column, cell = condition.column, float(encoded[0, view.tree.feature[parent]])
        is_gap = np.isnan(cell)
        nodes.append(child)
        steps["condition"].append(
            f"{name_of(column)} is missing" if is_gap and not fractional
            else as_cell(Wording(show_missing=False).condition(condition))
        )  # fmt: skip
        steps["value"].append(_given_value(table, schema, view.tree.feature[parent]))
        steps["weight"].append(float(part[0]))
    if not fractional:
        del steps["weight"]
    by_step = steps | {"value": pd.Series(steps["value"], pd.Index(nodes, name="node"), object)}
    return _table(nodes, by_step, view.rows, {}, _predicted(view))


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
        for output, shares in zip(outputs, view.shares, strict=True):
            output["probability"] = shares.max(axis=1)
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
    return [*plain_levels(cells, f"Column {name!r}"), None][cells.codes[0]]


def _scores(view: TreeView, y: Any, n_rows: int, arrivals: Arrivals) -> list[dict[str, Any]]:
    row, node, part = arrivals
    totals = np.bincount(node, part, view.tree.node_count)

    def mean(values: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(node, part * values, len(totals)) / np.where(totals, totals, np.nan)

    truths = [truth[row] for truth in encode_truth(view.model, y, n_rows).T]
    if view.model.classes is not None:
        return [
            {"accuracy": mean(truth == shares.argmax(axis=1)[node])}
            for truth, shares in zip(truths, view.shares, strict=True)
        ]
    return [
        {"mean": mean(truth), "rmse": np.sqrt(mean(np.square(truth - predicted[node])))}
        for truth, predicted in zip(truths, view.predictions, strict=True)
    ]
