"""What holds for a whole file: its decimal mark, its date order and its missing-value markers."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.cells import is_text
from treeforge.data.files import dates, numbers
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.text import blank, first_misfit, matches, misfit, without_markers
from treeforge.data.schema import Conventions
from treeforge.lazy import cached_property

_TRUE, _FALSE = r"true|t|yes|y|1(?:[.,]0*)?", r"false|f|no|n|0(?:[.,]0*)?"
_SAMPLE_CELLS = 2_000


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
        return self._options.decimal or self._first_proof("number", numbers.decimal_evidence)

    @cached_property
    def _decimal(self) -> str | None:
        return self._own_decimal or self._remembered.decimal

    @cached_property
    def _order(self) -> str | None:
        given, remembered = self._options.date_order, self._remembered.date_order
        if own := given or self._first_proof("datetime", dates.order_evidence):
            return own
        if custom := self._first_proof("datetime", dates.customary_order):
            return custom if remembered in (None, custom) else None
        return remembered

    def _first_proof(self, kind: str, evidence: Callable[[Any], set[str]]) -> str | None:
        for cells in self._scan(kind):
            if found := evidence(cells[:_SAMPLE_CELLS]) or evidence(cells):
                return max(found)  # if they conflict, parsing names a cell that disagrees
        return None

    def conventions(self) -> Conventions:
        """The options, and what the cells parsed so far have needed."""
        options, settled = self._options, vars(self)
        decimal = (self._decimal or ".") if "_decimal" in settled else options.decimal
        return Conventions(options.na_values, decimal, settled.get("_order", options.date_order))

    def parse(self, name: str, cells: Any, kind: str) -> Any:
        """Tidy text as a typed array. `kind` is a `Column` kind other than a category."""
        if kind == "number":
            return numbers.parse_numbers(name, cells, lambda: self._decimal, self._is_csv)
        if kind == "datetime":
            return dates.parse_datetimes(name, cells, lambda: self._order)
        if kind == "duration":
            return dates.parse_durations(name, cells)
        cells = without_markers(cells)
        stray = first_misfit(cells, f"{_TRUE}|{_FALSE}")
        if stray is not None:
            raise misfit(name, stray, "true or false")
        return matches(cells, _TRUE)

    def parse_in_range(self, name: str, cells: Any, low: float, high: float) -> Any:
        """Numbers for a model. The remembered mark is doubted if only the other fits the range."""
        values = self.parse(name, cells, "number")
        if vars(self).get("_decimal") and not self._own_decimal and _are_outside(values, low, high):
            mark = "." if self._decimal == "," else ","
            other = numbers.parse_numbers(name, cells, lambda: mark, self._is_csv)
            if not _are_outside(other, low, high):
                numbers.refuse_ambiguous(name, cells)
        return values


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
    return dates.parse_datetimes("", cell, lambda: max(dates.order_evidence(cell), default=order))
