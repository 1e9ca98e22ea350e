"""The first pass: count the rows, and fix the classes and categories over all partitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from dask import delayed
from dask.dataframe.dispatch import concat
from numpy.typing import NDArray
from sklearn.base import is_classifier

from treeforge.data.inference import categorical_positions, learn_column
from treeforge.data.schema import Schema
from treeforge.data.targets import encode_classes, encode_numbers
from treeforge.estimators.forest_base import ForestEstimator

_Witnesses = dict[Any, pd.Series]
"""For each column, the few cells that say all about it: its categories, or one value."""


@dataclass(frozen=True, eq=False)
class Layout:
    """What all partitions share. `targets` and `weight` are column names."""

    schema: Schema
    targets: tuple[Any, ...]
    classes: tuple[NDArray[Any], ...] | None
    weight: Any
    n_rows: int


@dataclass(frozen=True)
class _Questions:
    features: list[Any]
    targets: list[Any]
    chosen: set[Any]
    """The features that the user named as categorical."""
    declared_levels: bool
    is_classifier: bool


def survey(
    client: Any, estimator: ForestEstimator, frame: Any, targets: list[Any], weight: Any
) -> Layout:
    """The layout that a local fit would find. Only distinct values reach the client."""
    features = _features(frame, [*targets, *([] if weight is None else [weight])])
    parameters = estimator.tree_parameters()
    positions = categorical_positions(parameters["categorical_features"], tuple(features))
    chosen = {features[p] for p in positions}
    declared = parameters["categorical_split"] == "multiway"
    open_features = [
        name for name in features if name in chosen or frame.dtypes[name].kind not in "fiubMm"
    ]
    questions = _Questions(open_features, targets, chosen, declared, is_classifier(estimator))
    parts = frame[open_features + targets].to_delayed()
    answers = client.compute([delayed(_examine)(part, questions) for part in parts], sync=True)
    n_rows = sum(count for count, _, _ in answers)
    if not n_rows:
        raise ValueError("The frame has no rows, while a minimum of 1 is required.")

    def merged(name: Any) -> pd.Series:
        found = [witnesses[name] for _, witnesses, _ in answers if name in witnesses]
        return concat(found) if found else frame._meta[name]

    columns = tuple(
        learn_column(name, merged(name)._values, name in chosen, declared)[0] for name in features
    )
    uncoded = set().union(*(names for _, _, names in answers))
    for name, column in zip(features, columns, strict=True):
        if column.is_coded and name in uncoded:
            raise ValueError(
                f"Column {name!r} holds categories in some partitions, and numbers or dates in "
                "others. Give it one type, or name it in categorical_features."
            )
    classes = None
    if is_classifier(estimator):
        classes = tuple(encode_classes(merged(name))[1][0] for name in targets)
    return Layout(Schema(columns, named=True), tuple(targets), classes, weight, n_rows)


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


def _examine(part: pd.DataFrame, questions: _Questions) -> tuple[int, _Witnesses, set[Any]]:
    """A partition's size, its witnesses, and the columns in which it found no categories."""
    witnesses: _Witnesses = {}
    uncoded = set()
    if not len(part):  # its dtypes may be anything
        return 0, witnesses, set()
    for name in questions.features:
        cells, is_chosen = part[name].reset_index(drop=True), name in questions.chosen
        if learn_column(name, cells._values, is_chosen, questions.declared_levels)[0].is_coded:
            witnesses[name] = cells.drop_duplicates()
        else:
            witnesses[name] = cells.iloc[[np.argmax(cells.notna())]]
            uncoded.add(name)
    for name in questions.targets:
        try:
            (encode_classes if questions.is_classifier else encode_numbers)(part[name])
        except ValueError as error:
            raise ValueError(f"In a partition of the target {name!r}: {error}") from None
        if questions.is_classifier:
            witnesses[name] = part[name].drop_duplicates().reset_index(drop=True)
    return len(part), witnesses, uncoded
