"""A fitted estimator's columns, as a notebook shows them."""

from html import escape
from typing import Any

from treeforge.data.describing import describe_columns
from treeforge.data.schema import Schema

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
