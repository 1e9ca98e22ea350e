"""The inputs of an exported ONNX model, and how a table is fed to them."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind
from treeforge.export.spellings import usual_spellings
from treeforge.export.stored import TIMES, as_number, stored_as
from treeforge.model.fitted import model_of

MATRIX = "X"
MISSING_INTEGER = np.iinfo(np.int64).min


def input_type(column: Column) -> type:
    """The NumPy type of a column's input: float64 wherever that holds its cells."""
    sort = stored_as(column)
    if (
        sort == "integer"
        and MISSING_INTEGER < min(column.categories) <= max(column.categories) < 2**63
    ):
        return np.int64
    return np.float64 if sort in ("number", "boolean", *TIMES) else np.object_


def takes_matrix(schema: Schema) -> bool:
    """Whether the model has one input for all its columns."""
    return not schema.named and all(input_type(column) is np.float64 for column in schema.columns)


def input_names(schema: Schema) -> list[str]:
    """The name of each column's input."""
    names = [str(name) for name in schema.names]
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise ValueError(f"ONNX inputs need distinct, non-empty names; rename column {name!r}.")
    return names


def input_values(column: Column, missing_text: str) -> NDArray[Any]:
    """How each category of a column arrives, and last how a missing value does."""
    dtype = input_type(column)
    if dtype is np.int64:
        return np.array([*column.categories, MISSING_INTEGER], dtype)
    if dtype is np.float64:
        sort = stored_as(column)
        values: list[Any] = [*(as_number(value, sort) for value in column.categories), np.nan]
    else:
        values = [*map(str, column.categories), missing_text]
        if missing_text in values[:-1]:
            raise ValueError(
                f"Column {column.name!r} has the category {missing_text!r}, which means missing "
                "in ONNX. Choose another string with missing_text=."
            )
    if len(set(values)) < len(values):
        raise ValueError(f"Column {column.name!r} has categories that ONNX cannot tell apart.")
    return np.array(values, dtype)


def input_codes(
    column: Column, tested: set[int], missing_text: str
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """All inputs that a coded column knows, with their codes; NaN is the code of missing.

    ONNX cannot fold text, so the usual other spellings of the `tested` categories are listed.
    """
    values = input_values(column, missing_text)
    codes = dict(zip(values.tolist(), [*range(len(values) - 1), np.nan], strict=True))
    if stored_as(column) == "text":
        for text, code in usual_spellings(column, tested).items():
            for padded in (text, f" {text}", f"{text} ", f" {text} "):
                codes.setdefault(padded, code)
    elif stored_as(column) in ("number", "boolean", "integer") and values.dtype != object:
        for marker in column.marker_numbers:
            if values.dtype == np.float64 or (marker % 1 == 0 and abs(marker) < 2**63):
                codes.setdefault(marker, np.nan)
    return np.array(list(codes), values.dtype), np.array(list(codes.values()), np.float64)


def _stranger(column: Column, values: NDArray[Any]) -> Any:
    """An input that is none of `values`, nor a marker, nor another spelling of either."""
    if values.dtype == object:
        return "?" * (max(len(str(value)) for value in (*values, *column.markers)) + 1)
    taken = np.append(values, column.marker_numbers)
    return np.setdiff1d(np.arange(len(taken) + 1), taken)[0]


def onnx_inputs(model: Any, X: Any, *, missing_text: str = "") -> dict[str, NDArray[Any]]:
    """A table as the inputs of `to_onnx(model)`, with each cell read as `predict` reads it.

    Parameters
    ----------
    model : estimator
        The model that was exported.
    X : table
        Any table that `predict` takes.
    missing_text : str, default ""
        The same as was given to `to_onnx`.

    Returns
    -------
    dict of str to numpy.ndarray
        The inputs by name, ready for `InferenceSession.run`.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit(pd.DataFrame({"plan": ["Pro", "Free"]}), [1, 0])
    >>> onnx_inputs(model, pd.DataFrame({"plan": [" pRO", None]}))
    {'plan': array(['Pro', ''], dtype=object)}
    """
    schema = model_of(model).schema
    encoded = bind(schema, X).dense()
    inputs = []
    for column, cells in zip(schema.columns, encoded.T, strict=True):
        if column.is_coded:
            values = input_values(column, missing_text)
            codes = np.nan_to_num(cells, nan=len(values) - 1).astype(np.intp)
            stranger = np.array(
                [_stranger(column, values)], values.dtype
            )  # for the unseen code, -1
            cells = np.concatenate([values, stranger])[codes]
        inputs.append(np.ascontiguousarray(cells))
    if takes_matrix(schema):
        return {MATRIX: np.column_stack(inputs)}
    return dict(zip(input_names(schema), inputs, strict=True))
