"""Learn a schema from a table, or bind a table to one.

Arrow is imported only once a column needs it, so that plain arrays load NumPy alone.
"""

from typing import Any

import numpy as np

from treeforge.data.blocks import (
    ColumnSource,
    MatrixSource,
    Outline,
    Source,
    SparseSource,
    copy_cells,
)
from treeforge.data.containers import (
    FLOAT_DTYPES,
    Table,
    is_instance,
    is_kernel_ready,
    is_sparse,
    open_table,
)
from treeforge.data.names import match_columns, training_names
from treeforge.data.schema import Column, Kind, Schema, numeric_schema
from treeforge.data.summary import summarize

__all__ = [
    "Source",
    "bind",
    "copy_cells",
    "encode_training",
    "infer_schema",
    "open_source",
    "outline",
]


def bind(schema: Schema, X: Any, owner: str = "the model") -> Source:
    """Match the columns of `X` to `schema`: by name if both have names, else by position.

    Extra named columns are ignored. `owner` is the model's name in error messages.
    """
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in FLOAT_DTYPES
        and X.shape[1] == len(schema.columns)
        and schema.is_plain
    ):
        return MatrixSource(X)
    table = open_table(X)
    positions = match_columns(schema, table, owner)
    if schema.is_plain and table.matrix is not None:
        return _plain_source(table.matrix, positions)
    return open_source(schema.columns, table, positions, {})


def encode_training(
    X: Any,
    categorical_features: Any = "from_dtype",
    keep_declared: bool = False,
    n_threads: int = 1,
) -> tuple[Schema, Source]:
    """The schema of `X` and `X` bound to it, reading each text column once.

    `categorical_features` lists further columns to treat as categories, by name, position or
    boolean mask. Unordered categories are the values present, sorted. With `keep_declared`, a
    categorical dtype keeps all its categories in their order and, ordered or not, is a "category".
    """
    table = open_table(X)
    named, names = table.names is not None, training_names(table)
    is_default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if is_default and table.matrix is not None:
        kind: Kind = "boolean" if table.matrix.dtype.kind == "b" else "number"
        source = _plain_source(table.matrix, None)
        return numeric_schema(names, named, kind, summarize(source, n_threads)), source

    from treeforge.data.inference import learn_columns

    columns, encoded = learn_columns(table, names, categorical_features, keep_declared)
    source = open_source(columns, table, None, encoded)
    schema = Schema(columns, named, summarize(source))
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        schema = schema.as_read(X.schema.metadata)
    return schema, source


def outline(X: Any) -> tuple[Schema, Source]:
    """The names and the size of a training table whose cells another library will read."""
    table = open_table(X)
    return numeric_schema(training_names(table), table.names is not None), Outline(*table.shape)


def infer_schema(
    X: Any, categorical_features: Any = "from_dtype", keep_declared: bool = False
) -> Schema:
    """What a fit would make of each column of a table.

    Parameters
    ----------
    X : table
        Rows in any form that `fit` takes.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Further columns to treat as categories, by name, by position or as a boolean mask.
    keep_declared : bool, default=False
        Keep all the categories of a categorical dtype, in their order, as multiway splits do.

    Returns
    -------
    Schema
        Each of its `columns` has a `name`, a `kind` and `categories`.

    Examples
    --------
    >>> from treeforge.data.source import infer_schema
    >>> schema = infer_schema({"age": [41, None], "plan": ["pro", "basic"]})
    >>> [(column.name, column.kind, column.categories) for column in schema.columns]
    [('age', 'number', ()), ('plan', 'category', ('basic', 'pro'))]
    """
    return encode_training(X, categorical_features, keep_declared)[0]


def _plain_source(matrix: Any, positions: list[int] | None) -> Source:
    """A matrix whose numbers need no encoding."""
    return MatrixSource(matrix, positions) if type(matrix) is np.ndarray else SparseSource(matrix)


def _refuse_sparse(column: Column) -> None:
    if column.is_numeric:
        raise ValueError(
            f"Column {column.name!r} reads {column.marker_numbers[0]:g} as missing, which "
            "a sparse X cannot do. Pass a dense array or a frame."
        )
    raise ValueError(
        f"A sparse X holds numbers only, but column {column.name!r} is of kind "
        f"{column.kind!r}. Pass a dense array or a frame."
    )


def open_source(
    columns: tuple[Column, ...],
    table: Table,
    positions: list[int] | None,
    encoded: dict[int, np.ndarray],
) -> Source:
    """`columns` at their `positions` in `table`. Those in `encoded` need not be read again."""
    if table.matrix is not None:
        encoded_column = next((column for column in columns if not column.is_plain), None)
        if encoded_column is None:
            return _plain_source(table.matrix, positions)
        if is_sparse(table.matrix):
            _refuse_sparse(encoded_column)
    data, pending = [], {}
    for index, column in enumerate(columns):
        values = encoded.get(index)
        if values is None:
            values = table.column(index if positions is None else positions[index])
            if not (column.is_plain and is_kernel_ready(values)):
                pending[index] = column
        data.append(values)
    return ColumnSource(table.shape[0], data, pending)
