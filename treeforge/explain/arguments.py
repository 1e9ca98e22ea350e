"""The arguments that explanations share: rows, a column, a class, a count, threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Schema, numeric_schema
from treeforge.data.source import Source, bind
from treeforge.data.targets import find_labels
from treeforge.export.view import is_index
from treeforge.model.fitted import Model
from treeforge.threads import thread_count


def encoded_source(rows: NDArray[np.float64]) -> Source:
    """Rows that are encoded already."""
    return bind(numeric_schema(range(rows.shape[1]), named=False), rows)


def column_position(schema: Schema, column: Any, parameter: str) -> int:
    """Where the column with this name, or else this position, stands in the model."""
    if column in schema.names:
        return schema.names.index(column)
    if is_index(column, len(schema.names)):
        return int(column)
    raise ValueError(f"{parameter} holds {column!r}, which is no column of the model.")


def require_count(value: Any, parameter: str, least: int = 1) -> None:
    """Refuse anything but a whole number from `least` on."""
    if not is_index(value, float("inf")) or value < least:
        raise ValueError(f"{parameter} must be an integer from {least}, not {value!r}.")


def target_position(model: Model, target: Any) -> int:
    """The column of the model's predictions for a class label, or for a regressor's output."""
    if model.classes is None:
        if not is_index(target, model.n_outputs):
            raise ValueError(
                f"target must be an output from 0 to {model.n_outputs - 1}, not {target!r}."
            )
        return int(target)
    if model.n_outputs > 1:
        raise ValueError("target cannot choose a class of a classifier with several outputs.")
    position = int(find_labels([target], model.classes[0])[0])
    if position < 0:
        classes = model.classes[0][:10].tolist()
        raise ValueError(f"target must be one of the classes, such as {classes}, not {target!r}.")
    return position


def threads_for(estimator: Any, n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for, by default the estimator's own."""
    return thread_count(getattr(estimator, "n_jobs", None) if n_jobs is None else n_jobs)
