"""A tree or a forest as one SQL expression."""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from treeforge.data.scalars import family, match_key, plain
from treeforge.export.dialects import DIALECTS, DURATION_UNITS, Dialect
from treeforge.export.sql_cells import Cells
from treeforge.export.sql_writer import Writer
from treeforge.export.view import TreeView, is_index, require_single_paths
from treeforge.model.fitted import Model, model_of

MAX_NODES = 2_000_000
_FREE_CLASSES = 20  # each class repeats the trees, so with more the limit falls
_RESULTS = ("prediction", "probability", "leaf")


def to_sql(
    model: Any,
    dialect: str = "duckdb",
    *,
    result: str = "prediction",
    label: Any = None,
    output: int | None = None,
    tree: int | None = None,
    columns: Mapping[Any, str] | None = None,
    duration_unit: str | None = None,
    exact_text: bool = False,
) -> str:
    """One SQL expression over the model's columns, which equals the model on every row.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or bagged trees, other than C4.5.
    dialect : {"duckdb", "sqlite", "postgresql", "spark", "snowflake", "bigquery"}
        The database; by default DuckDB.
    result : {"prediction", "probability", "leaf"}, default "prediction"
        What `predict`, `predict_proba` or `apply` gives.
    label : optional
        The class whose probability is wanted; of two classes, by default the positive one.
    output : int, optional
        Which target of a model with several, counted from 0.
    tree : int, optional
        One tree of a forest. A forest's "leaf" needs it.
    columns : mapping, optional
        The table's names for the model's columns, where they differ.
    duration_unit : {"s", "ms", "us", "ns"}, optional
        What a duration counts in SQLite, Snowflake or BigQuery, where it must be a number.
    exact_text : bool, default False
        Match text categories by their exact spelling alone. By default, as in `predict`, text
        that is no category is matched again without regard to case, padding and typography.

    Returns
    -------
    str
        An expression for a query or a view.

    Raises
    ------
    ValueError
        If the database could not match the model, or could not run so large an expression.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> sql = to_sql(model, "sqlite", columns={"x0": "age"})
    >>> import sqlite3
    >>> database = sqlite3.connect(":memory:")
    >>> database.execute(f"SELECT {sql} FROM (SELECT 5 AS age)").fetchall()
    [('yes',)]
    >>> database.close()
    """
    model = model_of(model)
    _require_one_of("dialect", dialect, tuple(DIALECTS))
    _require_one_of("result", result, _RESULTS)
    _require_one_of("duration_unit", duration_unit, (None, *DURATION_UNITS))
    if label is not None and result != "probability":
        raise ValueError("label picks the class for result='probability'; set both or neither.")
    require_single_paths(model, "SQL")
    if result == "leaf" or tree is not None:
        views = [TreeView(model, tree)]
    else:
        views = _all_trees(model, DIALECTS[dialect])
    target = DIALECTS[dialect](sum(view.tree.node_count for view in views), duration_unit)
    features = np.unique(np.concatenate([view.tree.feature for view in views]))
    cells = Cells(
        model.schema, target, features[features >= 0].tolist(), columns or {}, not exact_text
    )
    writer = Writer(target, cells)
    expression = cells.around(_result(writer, views, result, label, output))
    writer.check_size(len(expression.encode(errors="replace")))
    return expression


def _all_trees(model: Model, dialect: type[Dialect]) -> list[TreeView]:
    forest = model.forest
    if len(forest) > dialect.max_trees and model.classes is not None:
        raise ValueError(
            f"A sum of {len(forest):,} trees is nested too deeply for {dialect.name}; a "
            f"classifier's limit is {dialect.max_trees}. Fit fewer trees, or use to_onnx."
        )
    limit = MAX_NODES * _FREE_CLASSES // max(_FREE_CLASSES, forest.width)
    if forest.node_count > limit:
        raise ValueError(
            f"The model has {forest.node_count:,} nodes; its limit in SQL is {limit:,}. "
            "Fit fewer or shallower trees, or use to_onnx."
        )
    return [TreeView(model, index) for index in range(len(forest))]


def _result(
    writer: Writer, views: list[TreeView], result: str, label: Any, output: int | None
) -> str:
    model = views[0].model
    if result == "leaf":
        writer.dialect.results = [0]
        return writer.cases(views[0], np.arange(views[0].tree.node_count), str)
    if output is None and model.n_outputs == 1:
        output = 0
    if output is None or not is_index(output, model.n_outputs):
        raise ValueError(
            f"An expression gives one value, and this model has {model.n_outputs} output(s): "
            f"output must be a number from 0 to {model.n_outputs - 1}, not {output!r}."
        )
    first = sum(model.output_widths[:output])
    if model.classes is None:
        if result == "probability":
            raise ValueError("A regressor has no probabilities; use result='prediction'.")
        return writer.answer(views, [first], itemgetter(0))
    classes = [plain(value) for value in model.classes[output]]
    if result == "probability":
        if label is None and len(classes) == 2:
            label = classes[model.shown_class if model.n_outputs == 1 else 1]
        return writer.answer(views, [first + _position(label, classes)], itemgetter(0))
    if len(set(map(family, classes))) > 1:
        raise ValueError("The classes are of mixed types, and an SQL expression has one type.")
    writer.dialect.results = classes
    labels = [writer.dialect.literal(value) for value in classes]
    if len(views) == 1 or len(labels) == 1:
        return writer.cases(views[0], views[0].winners[output], labels.__getitem__)
    if model.decision_threshold is None:
        columns = range(first, first + len(labels))
        return writer.answer(views, columns, partial(writer.winner, labels=labels))
    positive, threshold = model.shown_class, writer.number(model.decision_threshold)
    choice = f"THEN {labels[positive]} ELSE {labels[1 - positive]} END"
    return writer.answer(views, [positive], lambda p: f"CASE WHEN {p[0]}\n>= {threshold} {choice}")


def _require_one_of(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")


def _position(label: Any, classes: list[Any]) -> int:
    if label is None and len(classes) == 1:
        return 0
    keys, key = list(map(match_key, classes)), match_key(plain(label))
    if key not in keys:
        shown = ", ".join(map(repr, classes[:10])) + ", ..." * (len(classes) > 10)
        raise ValueError(f"label must be one of the classes ({shown}), not {label!r}.")
    return keys.index(key)
