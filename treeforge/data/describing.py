"""What a model remembers of each training column, for people to read."""

from html import escape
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


_MOST_COLUMNS, _MOST_CATEGORIES, _MOST_CHARACTERS = 100, 5, 30


def _shown(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"


def _values(column: dict[str, Any]) -> str:
    if categories := column["categories"]:
        more = len(categories) - _MOST_CATEGORIES
        listed = ", ".join(map(_shown, categories[:_MOST_CATEGORIES]))
        return f"{listed} and {more:,} more" if more > 0 else listed
    return "" if column["low"] is None else f"{_shown(column['low'])} to {_shown(column['high'])}"


def _share(share: float) -> str:
    return "" if share != share else "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _row(tag: str, *cells: str) -> str:
    start = f'<{tag} style="text-align: left">'
    return f"<tr>{''.join(f'{start}{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def columns_html(schema: Schema) -> str:
    """A table of the first columns, which the reader can unfold."""
    n_columns = len(schema.columns)
    rows = [
        _row(
            "td", str(column["column"]), column["kind"], _values(column), _share(column["missing"])
        )
        for column in describe_columns(schema.select(range(min(n_columns, _MOST_COLUMNS))))
    ]
    part = f"first {_MOST_COLUMNS} of " if n_columns > _MOST_COLUMNS else ""
    return (
        f"<details><summary>Columns ({part}{n_columns:,})</summary><table>"
        f"{_row('th', 'column', 'kind', 'values', 'missing')}{''.join(rows)}</table></details>"
    )
