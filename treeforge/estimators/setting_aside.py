"""The rows that a tuned forest's `validation` stands for, and those that `time` calls later."""

import inspect
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from treeforge.data.containers import as_column
from treeforge.data.source import encode_training
from treeforge.estimators.foreign_bag import as_indexable
from treeforge.learn.resemblance import dense_columns
from treeforge.learn.training import Training


def _is_past_a_transformer(validation: Any) -> bool:
    """Whether a caller has transformed X or y, and handed `validation` on as it was.

    Only the callers can tell: transformed rows need not look unlike the others.
    """
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.pipeline import Pipeline

    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith(("sklearn.", "imblearn.")):
            continue
        names = frame.f_locals
        caller, passed = names.get("self"), names.get("params", names.get("fit_params"))
        is_pipeline = isinstance(caller, Pipeline) and len(caller.steps) > 1
        transforms = is_pipeline or isinstance(caller, TransformedTargetRegressor)
        if transforms and isinstance(passed, dict) and id(validation) in map(id, passed.values()):
            return True
    return False


def set_aside(validation: Any, X: Any, *by_row: Any) -> tuple[tuple[Any, ...], Any]:
    """X, y, the weights and the groups to grow on, and None or the X, y and weights that judge."""
    if validation is None:
        return (X, *by_row), None
    is_few = isinstance(validation, tuple | list) and len(validation) in (2, 3)
    if is_few and not isinstance(validation[0], bool | np.bool_):
        if _is_past_a_transformer(validation):
            raise ValueError(
                "A pipeline does not transform the rows in validation=(X, y). Put them among the "
                "rows of the fit, and pass validation as a boolean mask that marks them."
            )
        return (X, *by_row), (*validation, None)[:3]
    is_sequence = not isinstance(validation, tuple) and hasattr(validation, "__len__")
    mask, X = np.asarray(validation if is_sequence else None), as_indexable(X)
    if mask.dtype != bool or mask.shape != X.shape[:1] or mask.all() or not mask.any():
        raise ValueError(
            "validation must be (X, y) or (X, y, sample_weight), or a boolean for each of the "
            f"{X.shape[0]:,} rows that marks some of them."
        )
    for name, values in zip(("y", "sample_weight", "groups"), by_row, strict=True):
        if hasattr(values, "__len__") and len(values) != len(mask):
            raise ValueError(f"X has {len(mask):,} rows, but {name} has {len(values):,}.")

    def part(rows: Any) -> tuple[Any, ...]:
        others = (_take(each, rows) if hasattr(each, "__len__") else each for each in by_row)
        return _take(X, rows), *others

    return part(np.flatnonzero(~mask)), part(np.flatnonzero(mask))[:3]


def encode_times(time: Any, training: Training) -> NDArray[np.float64]:
    """A number for each row that rises with its time, from a column's name or the times."""
    schema, source, position = training.schema, training.source, 0
    if not isinstance(time, str):
        times = as_column(time, "time")
        if (shape := np.shape(times)) != (source.n_rows,):
            raise ValueError(
                f"time must be a column's name, or have a value for each of the {source.n_rows:,} "
                f"rows. It has the shape {shape}."
            )
        schema, source = encode_training({"time": times})
    elif time in schema.names and not source.is_sparse:
        position = list(schema.names).index(time)
    else:
        raise ValueError(f"time={time!r} is not the name of a column of X.")
    column, cells = schema.columns[position], next(islice(dense_columns(source), position, None))
    if (is_missing := np.isnan(cells)).any():
        raise ValueError(
            f"time has {is_missing.sum():,} missing value(s), first in row {is_missing.argmax()}."
        )
    if column.kind == "category":
        raise ValueError(
            f"time must hold dates or numbers, not categories such as {column.categories[0]!r}."
        )
    return cells


def _take(values: Any, rows: Any) -> Any:
    is_arrow = type(values).__module__.startswith("pyarrow")
    return values.take(rows) if is_arrow else _safe_indexing(values, rows)
