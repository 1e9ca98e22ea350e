"""Read a column of text as a fitted column expects it. The column's own rule matches the values."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.aliases import EXACT_INTEGERS
from treeforge.data.cells import objects
from treeforge.data.files.conventions import Parser
from treeforge.data.files.text import is_marker, matches, tidy
from treeforge.data.schema import Column


def expected_kind(column: Column) -> str:
    """How text is parsed for a column of a model: as one of the `Parser` kinds, or as "text"."""
    if not column.is_coded:
        return column.kind
    if column.categories and all(type(value) is bool for value in column.categories):
        return "boolean"
    sort = next(iter(column.families)).removeprefix("zoned ") if len(column.families) == 1 else ""
    return sort if sort in ("number", "datetime", "duration") else "text"


def read_for_column(
    column: Column, cells: Any, parser: Parser, na_values: tuple[str, ...], trained: Any
) -> Any:
    """Text as an Arrow array, or as objects if their types are mixed.

    `trained` is the column's lowest and highest value and its number of missing ones, or None.
    """
    name, kind = str(column.name), expected_kind(column)
    if kind == "text":
        return _read_categories(column, cells, na_values, trained)
    cells = tidy(cells, na_values)
    if column.kind == "boolean":
        with suppress(ValueError):
            return parser.parse(name, cells, "boolean")
    if column.kind == "datetime" and pc.all(matches(cells[:8], r"\d{4}-\d\d")).as_py():
        return cells  # months, as pandas writes periods
    if column.kind == "number" and trained is not None:
        return parser.parse_in_range(name, cells, *trained[:2])
    values = parser.parse(name, cells, "number" if column.is_numeric else kind)
    if column.is_coded and kind == "number" and pa.types.is_floating(values.type):
        return _with_exact_integers(cells, values)
    return values


def _with_exact_integers(cells: Any, values: Any) -> Any:
    """One cell such as 1.0 makes floats of all, and those cannot tell huge codes apart."""
    if (pc.max(pc.abs(values)).as_py() or 0) < EXACT_INTEGERS:
        return values
    pairs = zip(cells.to_pylist(), values.to_pylist(), strict=True)
    return objects([int(t) if t and t.removeprefix("-").isdecimal() else x for t, x in pairs])


def _read_categories(column: Column, cells: Any, na_values: tuple[str, ...], trained: Any) -> Any:
    """A spelling that the model knows is that category, even if it is a marker such as "NA"."""
    if "others" not in column.cache:
        column.cache["others"] = {str(c): c for c in column.categories if type(c) is not str}
    others, encoded = column.cache["others"], pc.dictionary_encode(cells)
    texts = encoded.dictionary.to_pylist()
    are_markers = is_marker(pc.utf8_trim_whitespace(encoded.dictionary)).to_pylist()
    distinct: list[Any] = []
    for text, is_a_marker in zip(texts, are_markers, strict=True):
        if text.strip() in na_values or (not text and not _empty_is_category(column, trained)):
            distinct.append(None)
        elif text.strip() in others:
            distinct.append(others[text.strip()])
        else:
            distinct.append(None if is_a_marker and column.find(text) is None else text)
    if column.families <= {"text"}:
        _refuse_stripped_zeros(column, distinct)
        return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(distinct, pa.string()))
    return objects([*distinct, None])[encoded.indices.fill_null(-1).to_numpy()]


def _empty_is_category(column: Column, trained: Any) -> bool:
    if "" not in column.codes or trained is None:
        return False
    if trained[2]:
        raise ValueError(
            f"Column {column.name!r} has empty cells, which may be the category '' or missing: it "
            "had both in training. Use Parquet, or pass --na-values '' if they are all missing."
        )
    return True


def _refuse_stripped_zeros(column: Column, texts: list[str | None]) -> None:
    if "padded" not in column.cache:
        padded = (value for value in column.categories if value.isdigit() and value[0] == "0")
        column.cache["padded"] = {value.lstrip("0") or "0": value for value in padded}
    padded_form = column.cache["padded"]
    for text in texts:
        if text in padded_form and text not in column.codes:
            raise ValueError(
                f"Column {column.name!r} holds {text!r} where the model knows "
                f"{padded_form[text]!r}. Save the file with its leading zeros."
            )
