"""What a model remembers of each training column, for people to read."""

from math import nan
from typing import TYPE_CHECKING, Any

from treeforge.data.schema import Schema

if TYPE_CHECKING:
    import pandas as pd


def describe_columns(schema: Schema) -> list[dict[str, Any]]:
    """A record for each column: `column`, `kind`, `categories`, `low`, `high` and `missing`.

    `low` and `high` are None for unordered categories. They are None, and the share `missing` is
    NaN, for a model that does not remember its training data.
    """
    summary, records = schema.summary, []
    for position, column in enumerate(schema.columns):
        record = {"column": column.name, "kind": column.kind, "categories": column.categories}
        record.update(low=None, high=None, missing=nan)
        if summary:
            low, high, n_missing = summary.figures[:, position].tolist()
            record["missing"] = n_missing / summary.n_rows
            if column.kind != "category":
                record.update(low=column.decode_value(low), high=column.decode_value(high))
        records.append(record)
    return records


def as_frame(records: list[dict[str, Any]], numbers: list[str]) -> "pd.DataFrame":
    """Records indexed by their `column`. Fields other than `numbers` keep their Python types."""
    import pandas as pd

    index = pd.Index([record["column"] for record in records], name="column", tupleize_cols=False)
    table = pd.DataFrame(records, index, dtype=object).drop(columns="column")
    return table.astype(dict.fromkeys(numbers, float))


def columns_table(schema: Schema) -> "pd.DataFrame":
    """`describe_columns` as a frame, indexed by the columns' names."""
    return as_frame(describe_columns(schema), ["missing"])
