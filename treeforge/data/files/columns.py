"""Type a column of text: by its values for training, or by a model's schema for scoring."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.cells import is_text, objects
from treeforge.data.files import dates, numbers
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.text import (
    first_misfit,
    is_marker,
    matches,
    misfit,
    tidy,
    untypeset,
    without_markers,
)
from treeforge.data.schema import Column

_TRUE, _FALSE = r"true|t|yes|y|1(?:[.,]0*)?", r"false|f|no|n|0(?:[.,]0*)?"
_PATTERNS = {
    "boolean": "true|false",
    "datetime": dates.DATETIME,
    "duration": dates.DURATION,
    "number": numbers.ANY_NUMBER,
}
_SAMPLE_CELLS = 2_000
_FEW_STRAYS = 10
_MANY_LEVELS = 20


class Parser:
    """Reads text by the decimal mark and date order of one file.

    `scan(kind)` yields the file's cells of that kind from the top. It runs when a value first
    needs a convention and stops at the first proof, so that no batch is read its own way.
    """

    def __init__(
        self, options: ReadOptions, is_csv: bool, scan: Callable[[str], Iterable[Any]]
    ) -> None:
        self._is_csv = is_csv
        self._decimal = cache(
            lambda: options.decimal or _first_proof(scan("number"), numbers.decimal_evidence)
        )
        self._order = cache(
            lambda: options.date_order or _first_proof(scan("datetime"), dates.order_evidence)
        )

    def parse(self, name: str, cells: Any, kind: str) -> Any:
        """Tidy text as a typed array. `kind` is a `Column` kind other than a category."""
        if kind == "number":
            return numbers.parse_numbers(name, cells, self._decimal, self._is_csv)
        if kind == "datetime":
            return dates.parse_datetimes(name, cells, self._order)
        if kind == "duration":
            return dates.parse_durations(name, cells)
        cells = without_markers(cells)
        stray = first_misfit(cells, f"{_TRUE}|{_FALSE}")
        if stray is not None:
            raise misfit(name, stray, "true or false")
        return matches(cells, _TRUE)


def _first_proof(columns: Iterable[Any], evidence: Callable[[Any], set[str]]) -> str | None:
    for cells in columns:
        found = evidence(cells[:_SAMPLE_CELLS]) or evidence(cells)
        if found:
            return max(found)  # if they conflict, parsing names a cell that disagrees
    return None


def guess_kind(name: str, cells: Any) -> str:
    """The kind that tidy text is meant to have; "code" for digits like 007, or else "text".

    A column that is mostly of one kind has that kind, so that its stray cells raise an error.
    """
    values = cells.drop_null()
    values = without_markers(values[:: max(1, len(values) // _SAMPLE_CELLS)]).drop_null()
    if len(values) < _MANY_LEVELS:
        values = without_markers(cells).drop_null()
    if not len(values):
        return "text"
    for kind, pattern in _PATTERNS.items():
        fits = matches(values, pattern)
        share = pc.mean(fits).as_py()
        n_fitting, n_strays = (len(values.filter(m).unique()) for m in (fits, pc.invert(fits)))
        if kind == "boolean":
            is_kind = share == 1 and first_misfit(without_markers(cells), pattern) is None
        elif n_strays <= _FEW_STRAYS:
            is_kind = share > 0.5 or n_fitting > 2 * n_strays
        else:
            is_kind = share > 0.9
        if is_kind:
            is_code = kind == "number" and pc.any(matches(cells, r"0\d+")).as_py()
            return "code" if is_code and first_misfit(values, r"[^.,]*") is None else kind
    distinct = values.unique()
    if len(distinct) > _MANY_LEVELS and first_misfit(distinct, numbers.WITH_UNIT) is None:
        raise ValueError(
            f"Column {name!r} holds numbers with units, such as {distinct[0].as_py()!r}. Remove "
            f"the units, or pass --categorical {name!r}."
        )
    return "text"


def markers_in(cells: Any) -> set[str]:
    """The spellings of a gap that occur in `cells`."""
    return set(cells.filter(is_marker(cells)).unique().to_pylist())


def text_gaps(cells: Any, file_markers: set[str]) -> set[str]:
    """Which of the markers seen among a file's numbers and dates are gaps in this text too.

    None are if the column leaves its gaps empty, or holds two-letter codes, as countries are.
    """
    if not file_markers or cells.null_count:
        return set()
    distinct = cells.unique()
    found = markers_in(distinct) & file_markers
    others = without_markers(distinct).drop_null()
    is_codes = pc.all(pc.match_substring_regex(others, "^[A-Z]{2,4}$")).as_py()
    return found - {"NA"} if is_codes else found


def expected_kind(column: Column) -> str:
    """How text is parsed for a column of a model: as one of the `Parser` kinds, or as "text"."""
    if not column.is_coded:
        return column.kind
    if column.categories and all(type(value) is bool for value in column.categories):
        return "boolean"
    sort = next(iter(column.families)).removeprefix("zoned ") if len(column.families) == 1 else ""
    return sort if sort in _PATTERNS else "text"


def read_for_column(column: Column, cells: Any, parser: Parser, na_values: tuple[str, ...]) -> Any:
    """Text as the values a fitted column expects: an Arrow array, or objects if types are mixed."""
    name, kind = str(column.name), expected_kind(column)
    if kind == "text":
        return _read_categories(column, cells, na_values)
    cells = tidy(cells, na_values)
    if column.kind == "boolean":
        with suppress(ValueError):
            return parser.parse(name, cells, "boolean")
    values = parser.parse(name, cells, "number" if column.is_numeric else kind)
    if column.is_coded and kind == "number":
        # Decimal("0.1") is not the float 0.1 that its text parses to.
        inexact = {float(value): value for value in column.categories if type(value) is not int}
        if any(key != value for key, value in inexact.items()):
            return objects([inexact.get(value, value) for value in values.to_pylist()])
    return values


def _read_categories(column: Column, cells: Any, na_values: tuple[str, ...]) -> Any:
    """A spelling that the model knows is that category, be it "NA", "007" or " a"."""
    known = _spellings(column)
    encoded = pc.dictionary_encode(cells)
    tidied = without_markers(tidy(encoded.dictionary, na_values)).to_pylist()
    levels = []
    for text, otherwise in zip(encoded.dictionary.to_pylist(), tidied, strict=True):
        bare = text.strip()
        is_gap = not bare or bare in na_values
        spelling = text if text in known else untypeset(bare)
        levels.append(None if is_gap else known.get(spelling, otherwise))
    if column.families <= {"text"}:
        _refuse_stripped_zeros(column, levels)
        return pa.array(levels, pa.string()).take(encoded.indices)
    return objects([*levels, None])[encoded.indices.fill_null(-1).to_numpy()]


def _spellings(column: Column) -> dict[str, Any]:
    """The category that each exact or untypeset spelling stands for."""
    if "spellings" not in column.cache:
        exact = {str(value): value for value in column.categories}
        column.cache["spellings"] = {untypeset(text): exact[text] for text in exact} | exact
    return column.cache["spellings"]


def match_spelling(column: Column, cells: Any) -> Any:
    """Typed cells. Text that differs from a category only in typography or space becomes it."""
    coded = pc.dictionary_encode(cells) if is_text(cells) else cells
    if not pa.types.is_dictionary(coded.type):
        return cells
    coded, known = coded.combine_chunks(), _spellings(column)
    if not is_text(coded.dictionary):
        return cells
    if len(coded.dictionary) > len(coded):  # a row group's values, of which this batch has few
        coded = pc.dictionary_encode(coded.dictionary_decode())
    levels = [
        known[text] if text in known else text and known.get(untypeset(text), text)
        for text in coded.dictionary.to_pylist()
    ]
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(levels, pa.string()))


def _refuse_stripped_zeros(column: Column, levels: list[str | None]) -> None:
    if "padded" not in column.cache:
        padded = (value for value in column.categories if value.isdigit() and value[0] == "0")
        column.cache["padded"] = {value.lstrip("0") or "0": value for value in padded}
    padded_form = column.cache["padded"]
    for level in levels:
        if level in padded_form and level not in column.codes:
            raise ValueError(
                f"Column {column.name!r} holds {level!r} where the model knows "
                f"{padded_form[level]!r}. Save the file with its leading zeros."
            )
