"""What holds for a whole file: its decimal mark, its date order and its missing-value markers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data import quantities
from treeforge.data.cells import is_text
from treeforge.data.files.options import ReadOptions
from treeforge.data.notation import CURRENCY, Notation, UnreadableText, amounts, unclear_mark
from treeforge.data.quantities import (
    UNORDERED_DATE,
    any_true,
    blank,
    first,
    first_misfit,
    matches,
    without_markers,
)
from treeforge.data.schema import Conventions
from treeforge.lazy import cached_property

_TRUE, _FALSE = r"true|t|yes|y|1(?:[.,]0*)?", r"false|f|no|n|0(?:[.,]0*)?"


@contextmanager
def advising(name: str | None = None, is_training: bool = False) -> Iterator[None]:
    """Add the option that mends it to an `UnreadableText` that is raised within."""
    try:
        yield
    except UnreadableText as error:
        error.column = name or error.column
        error.advice = {
            "stray": f'If it means missing, pass --na-values "{error.text[:60]}".',
            "decimal": "Say which mark is decimal: --decimal . or --decimal ,",
            "date_order": "Pass --date-order dmy, mdy or ymd.",
        }.get(error.cause, "")
        if is_training:
            flag = f'--categorical "{error.column}"'
            error.advice += f"\nTo read the column as categories, pass {flag}."
        raise


class Parser:
    """Reads text as the options say, or else as the file shows, or else as in training.

    `scan(kind)` yields the file's cells of that kind from the top. It runs when a value first
    needs a convention and stops at the first proof, so that no batch is read its own way.
    """

    def __init__(
        self,
        options: ReadOptions,
        is_csv: bool,
        scan: Callable[[str], Iterable[Any]],
        remembered: Conventions | None = None,
    ) -> None:
        self._options, self._is_csv, self._scan = options, is_csv, scan
        self._remembered = remembered or Conventions()

    @cached_property
    def _own_decimal(self) -> str | None:
        return self._options.decimal or quantities.find_decimal(self._scan("number"))

    @cached_property
    def _order(self) -> str | None:
        dates, remembered = self._scan("datetime"), self._remembered.date_order
        return self._options.date_order or quantities.find_date_order(dates, remembered)

    def conventions(self) -> Conventions:
        """The options, and what the cells parsed so far have needed."""
        options, settled = self._options, vars(self)
        decimal = (self._own_decimal or ".") if "_own_decimal" in settled else options.decimal
        return Conventions(options.na_values, decimal, settled.get("_order", options.date_order))

    def notation(self, cells: Any, kind: str, trained: Notation | None = None) -> Notation:
        """How to read tidy text. A column that was text in a frame keeps the notation it had."""
        notation = trained or Notation()
        own = notation if notation.example else Notation()
        if kind == "datetime" and any_true(matches(cells, UNORDERED_DATE)):
            order = self._options.date_order or own.date_order or self._order
            return replace(notation, date_order=order)
        if kind == "number" and any(any_true(pc.match_substring(cells, mark)) for mark in ".,"):
            mark = self._options.decimal or own.decimal or self._own_decimal
            mark = mark or self._remembered.decimal
            if not (mark or self._is_csv or notation.example):
                _refuse_marks(cells)
            return replace(notation, decimal=mark)
        return notation

    def parse(self, cells: Any, kind: str, trained: Notation | None = None) -> Any:
        """Tidy text as a typed array. `kind` is a `Column` kind other than a category."""
        if kind == "boolean":
            cells = without_markers(cells)
            if (stray := first_misfit(cells, f"{_TRUE}|{_FALSE}")) is not None:
                raise UnreadableText(stray, "which is not true or false", "stray")
            return matches(cells, _TRUE)
        notation = self.notation(cells, kind, trained)
        if (values := quantities.cast_plain(cells, kind, notation)) is not None:
            return values
        if kind == "number" and not notation.unit:  # any currency will do, but only one
            unit = quantities.first_unit(cells)
            notation = replace(notation, unit=unit if CURRENCY.fullmatch(unit or "") else None)
        return quantities.parse(cells, kind, notation)

    def parse_in_range(self, cells: Any, trained: Notation | None, low: float, high: float) -> Any:
        """Numbers for a model. The remembered mark is doubted if only the other fits the range."""
        values, mark = self.parse(cells, "number", trained), self._remembered.decimal
        is_remembered = mark and vars(self).get("_own_decimal", mark) is None
        if is_remembered and _are_outside(values, low, high):
            other = replace(trained or Notation(), decimal="." if mark == "," else ",")
            if not _are_outside(quantities.parse(cells, "number", other), low, high):
                _refuse_marks(cells)
        return values


def _refuse_marks(cells: Any) -> None:
    """Raise for the first number with a point or a comma."""
    text = first(cells, pc.match_substring_regex(cells, r"\d[.,]\d"))
    if text and amounts(text):
        raise unclear_mark(text)


def _are_outside(values: Any, low: float, high: float) -> bool:
    values = values.cast(pa.float64(), safe=False)
    return (pc.mean(pc.or_(pc.less(values, low), pc.greater(values, high))).as_py() or 0) > 0.5


def without_marked(cells: Any, conventions: Conventions) -> Any:
    """Typed cells, null where they equal one of `na_values`: -200 is also -200.0."""
    if not conventions.na_values:
        return cells
    if isinstance(cells, pa.ChunkedArray):
        return pa.chunked_array([without_marked(c, conventions) for c in cells.chunks], cells.type)
    if pa.types.is_dictionary(cells.type):
        is_marked = without_marked(cells.dictionary, conventions).is_null().take(cells.indices)
        return blank(cells, is_marked)
    if is_text(cells):
        bare = pc.utf8_trim_whitespace(cells)
        return blank(cells, pc.is_in(bare, pa.array(conventions.na_values)))
    for marker in typed_markers(cells.type, conventions):
        cells = blank(cells, pc.equal(cells, marker))
    return cells


def typed_markers(kind: pa.DataType, conventions: Conventions) -> list[pa.Scalar]:
    """The numbers or dates of type `kind` that `na_values` spell."""
    markers = []
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        for text in conventions.na_values:
            with suppress(ValueError):
                markers += _as_date(text, conventions.date_order).cast(kind).drop_null()
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        for number in conventions.na_numbers:
            with suppress(pa.ArrowInvalid):
                markers.append(pa.scalar(number).cast(kind))
    return markers


def _as_date(text: str, order: str | None) -> Any:
    cell = pa.array([text])
    return quantities.parse(
        cell, "datetime", Notation(date_order=quantities.find_date_order([cell], order))
    )
