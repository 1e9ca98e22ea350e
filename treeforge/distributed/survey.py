"""The first pass: count the rows, and fix the classes and categories over all partitions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask import delayed
from dask.dataframe.dispatch import concat
from numpy.typing import NDArray
from sklearn.base import is_classifier

from treeforge.data.inference import categorical_positions, learn_column
from treeforge.data.pooling import learn_part, pool
from treeforge.data.schema import Schema
from treeforge.data.targets import encode_classes, encode_numbers
from treeforge.estimators.ensemble import Ensemble

_Examples = dict[Any, pd.Series]
"""For each column, enough cells to infer its kind: its categories, or one value."""


@dataclass(frozen=True, eq=False)
class FrameLayout:
    """What all partitions share. `targets` and `weight` are column names."""

    schema: Schema
    targets: tuple[Any, ...]
    classes: tuple[NDArray[Any], ...] | None
    weight: Any
    n_rows: int


@dataclass(frozen=True)
class _Questions:
    features: list[Any]
    open_features: list[Any]
    """Those whose dtype does not settle their kind."""
    targets: list[Any]
    chosen: set[Any]
    """The features that the user named as categorical."""
    declared_categories: bool
    is_classifier: bool


class _Findings(NamedTuple):
    """What one partition holds. An empty one has no schema."""

    n_rows: int
    examples: _Examples
    schema: Schema | None


def survey(
    client: Any, estimator: Ensemble, frame: Any, targets: list[Any], weight: Any
) -> FrameLayout:
    """The layout that a local fit would find. Only distinct values reach the client."""
    features = _features(frame, [*targets, *([] if weight is None else [weight])])
    parameters = estimator.tree_parameters()
    positions = categorical_positions(parameters["categorical_features"], tuple(features))
    chosen = {features[p] for p in positions}
    declared = parameters["categorical_split"] == "multiway"
    open_features = [
        name for name in features if name in chosen or frame.dtypes[name].kind not in "fiubMm"
    ]
    questions = _Questions(
        features, open_features, targets, chosen, declared, is_classifier(estimator)
    )
    parts = frame[features + targets].to_delayed()
    findings = client.compute([delayed(_examine)(part, questions) for part in parts], sync=True)
    n_rows = sum(part.n_rows for part in findings)
    if not n_rows:
        raise ValueError("The frame has no rows, while a minimum of 1 is required.")

    def merged(name: Any) -> pd.Series:
        found = [part.examples[name] for part in findings if name in part.examples]
        return concat(found) if found else frame._meta[name]

    columns = tuple(
        learn_column(name, merged(name)._values, name in chosen, declared)[0] for name in features
    )
    schemas = [part.schema for part in findings if part.schema]
    for position, (name, column) in enumerate(zip(features, columns, strict=True)):
        if column.is_coded and not all(part.columns[position].is_coded for part in schemas):
            raise ValueError(
                f"Column {name!r} holds categories in some partitions, and numbers or dates in "
                "others. Give it one type, or name it in categorical_features."
            )
    classes = None
    if is_classifier(estimator):
        classes = tuple(encode_classes(merged(name))[1][0] for name in targets)
    typed = {name for name in features if isinstance(frame.dtypes[name], pd.CategoricalDtype)}
    schema = pool(Schema(columns, named=True), schemas, chosen | typed)
    return FrameLayout(schema, tuple(targets), classes, weight, n_rows)


def _features(frame: Any, others: list[Any]) -> list[Any]:
    names = frame.columns
    for name in names[names.duplicated()]:
        raise ValueError(f"The frame has several columns named {name!r}; names must be unique.")
    for name in others:
        if name not in names:
            raise ValueError(f"The frame has no column {name!r}.")
    features = [name for name in names if name not in others]
    if not features:
        raise ValueError("The frame has no column to learn from.")
    return features


def _examine(part: pd.DataFrame, questions: _Questions) -> _Findings:
    examples: _Examples = {}
    if not len(part):  # its dtypes may be anything
        return _Findings(0, examples, None)
    schema = learn_part(part[questions.features], questions.chosen, questions.declared_categories)
    columns = dict(zip(questions.features, schema.columns, strict=True))
    for name in questions.open_features:
        cells = part[name].reset_index(drop=True)
        if columns[name].is_coded:
            examples[name] = cells.drop_duplicates()
        else:
            examples[name] = cells.iloc[[np.argmax(cells.notna())]]
    for name in questions.targets:
        try:
            (encode_classes if questions.is_classifier else encode_numbers)(part[name])
        except ValueError as error:
            raise ValueError(f"In a partition of the target {name!r}: {error}") from None
        if questions.is_classifier:
            examples[name] = part[name].drop_duplicates().reset_index(drop=True)
    return _Findings(len(part), examples, schema)
