"""Conditions and answers in words, with the user's own names and values."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from treeforge.data.scalars import plain
from treeforge.data.schema import Column
from treeforge.export.conditions import Condition, Interval, Levels
from treeforge.export.view import TreeView

_FRACTIONAL_NOTE = "A row with a missing value goes down every branch."
_MONOTONIC_NOTE = "Figures are the model's answers: monotonic_cst can move them off the rows' own."

# Text that would be mistaken for our own words or, in a spreadsheet, for a formula.
_UNCLEAR_VALUE = re.compile(r'^$|^\s|\s$|[,{}"]|^missing$| (and|or) |^[=@]')
_UNCLEAR_NAME = re.compile(r"^$|^[\s=+@-]|\s$")
_SHORT_DIGITS, _CUT_DIGITS, _SHORT_LIST = 12, 6, 6


def printable(value: Any) -> str:
    """A name, label or category on one line, with control characters spelled out."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs", "Cn", "Zl", "Zp") else char
        for char in text
    )


def _quoted_if(unclear: re.Pattern[str], value: Any) -> str:
    if isinstance(value, str) and unclear.search(value):
        value = json.dumps(value, ensure_ascii=False)
    return printable(value)


def name_of(column: Column) -> str:
    """A column's name, quoted only where it would be unclear."""
    return _quoted_if(_UNCLEAR_NAME, column.name)


def as_cell(condition: str) -> str:
    """In brackets if a spreadsheet would take it for a formula, as it would `-3 < x <= 5`."""
    return f"({condition})" if condition.startswith(("+", "-")) else condition


def _digits(number: float) -> str:
    return repr(number).removesuffix(".0")


def _significant(text: str) -> int:
    return len(text.partition("e")[0].replace(".", "").strip("-0"))


def _abridged(number: float) -> str:
    """Without the noise in its last bit; if still long, rounded, and said to be."""
    tidy = _digits(float(f"{number:.15g}")) if abs(number) < 1e12 else _digits(number)
    if _significant(tidy) <= _SHORT_DIGITS or "." not in tidy:
        return tidy
    digits = max(_CUT_DIGITS, len(str(int(abs(number)))) + 1 if abs(number) < 1e16 else 0)
    rounded = float(f"{number:.{digits}g}")
    return tidy if rounded == number else f"about {_digits(rounded)}"


def _time(column: Column, microseconds: float) -> str:
    value = column.decode_value(microseconds)
    nanoseconds = int(microseconds % 1 * 1000) if math.isfinite(microseconds) else 0
    if nanoseconds and isinstance(value, datetime | timedelta):
        value = pd.Timedelta(nanoseconds) + value
    return str(value)


@dataclass(frozen=True)
class Wording:
    """How conditions are put: with "or missing" or without, in full or abridged for a picture."""

    show_missing: bool = True
    abridge: bool = False

    def condition(self, condition: Condition, with_name: bool = True) -> str:
        """Such as `30 < age <= 45 or missing`; without the name, what stands on an edge."""
        name = name_of(condition.column) if with_name else ""
        subject = f"{name} is " if name else ""
        if condition.admits_none:
            return subject + ("missing" if condition.missing else "impossible")
        if condition.admits_all:
            return subject + ("anything" if condition.missing else "not missing")
        if isinstance(condition, Interval):
            text = self._interval(condition, name)
        else:
            text = self._levels(condition, name)
        return text + " or missing" if condition.missing and self.show_missing else text

    def conjunction(self, conditions: list[Condition]) -> str:
        """Conditions that must all hold."""
        needed = [c for c in conditions if not (c.admits_all and c.missing)]
        parts = [self.condition(condition) for condition in needed]
        if len(parts) > 1:
            parts = [f"({part})" if part.endswith(" or missing") else part for part in parts]
        return " and ".join(map(as_cell, parts)) or "all rows"

    def _bound(self, column: Column, cut: float) -> tuple[str, bool]:
        """The cut in words, and whether that value itself lies on the lower side."""
        if not column.is_numeric:
            return _time(column, cut), True
        # "x < 0.8" says exactly what "x <= 0.7999999999999999" does.
        above = math.nextafter(cut, math.inf)
        is_shorter = math.isfinite(above) and len(_digits(above)) + 4 < len(_digits(cut))
        spell = _abridged if self.abridge else _digits
        return spell(above if is_shorter else cut), not is_shorter

    def _interval(self, interval: Interval, name: str) -> str:
        column, low, high = interval.column, interval.low, interval.high
        if column.kind == "boolean":
            admitted = [v for v in (False, True) if (low is None or low < v) and v <= high]
            if len(admitted) == 1:
                return _equals(name, str(admitted[0]))
        if low is None:
            bound, is_below = self._bound(column, high)
            return f"{name} {'<=' if is_below else '<'} {bound}".lstrip()
        bound, is_below = self._bound(column, low)
        if high == math.inf:
            return f"{name} {'>' if is_below else '>='} {bound}".lstrip()
        upper = self._interval(Interval(column, False, high=high), name)
        return f"{bound} {'<' if is_below else '<='} {upper}"

    def _levels(self, levels: Levels, name: str) -> str:
        def spell(code: int) -> str:
            return _quoted_if(_UNCLEAR_VALUE, levels.column.categories[code])

        is_ordered = levels.column.kind == "ordered"
        codes = sorted(levels.known if is_ordered else levels.codes)
        if is_ordered and codes[-1] - codes[0] + 1 == len(codes) > 1:
            if codes[0] == 0:
                return f"{name} <= {spell(codes[-1])}".lstrip()
            if codes[-1] == len(levels.column.categories) - 1:
                return f"{name} >= {spell(codes[0])}".lstrip()
            return f"{spell(codes[0])} <= {name or '…'} <= {spell(codes[-1])}"
        negated = levels.negated and not is_ordered
        n_shown = _SHORT_LIST - 1 if self.abridge and len(codes) > _SHORT_LIST else len(codes)
        listed = ", ".join(map(spell, codes[:n_shown]))
        if n_shown < len(codes):
            listed += f" and {len(codes) - n_shown:,} more"
        if len(codes) == 1 and not negated:
            return _equals(name, listed)
        if len(codes) == 1:
            return f"{name} != {listed}" if name else f"not {listed}"
        if name:
            return f"{name} {'not in' if negated else 'in'} {{{listed}}}"
        return f"none of {listed}" if negated else listed


def _equals(name: str, value: str) -> str:
    return f"{name} = {value}" if name else value


def percent(share: float) -> str:
    """A share in whole percent. Only all is 100%, and only none is 0%."""
    if 0.99 < share < 1 - 1e-12:
        return ">99%"
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def counted(count: float, noun: str, plural: str = "") -> str:
    """Such as "1 row", "1,200 rows" or "2.5 rows"."""
    number = f"{count:,.2f}".rstrip("0").removesuffix(".")
    return f"{number} {noun if number == '1' else plural or noun + 's'}"


def quantity(value: float, spread: float) -> str:
    """A predicted value, with enough digits to tell it from others that differ by `spread`."""
    if not value or not math.isfinite(value):
        return _digits(value)
    size = math.floor(math.log10(abs(value)))
    finest = math.floor(math.log10(spread)) - 2 if 0 < spread < math.inf else size - 5
    digits = min(17, max(4, size - finest + 1, size + 1 if size < 15 else 0))
    return f"{value:.{digits}g}"


class Answers:
    """What the nodes of one tree predict, in words."""

    def __init__(self, view: TreeView) -> None:
        self._view = view
        self._spreads = [float(values.max()) - float(values.min()) for values in view.shares]

    def labels(self, node: int) -> list[str]:
        """The node's prediction for each output."""
        values = [predictions[node] for predictions in self._view.predictions]
        if self._view.model.classes is None:
            return list(map(quantity, map(float, values), self._spreads))
        return [printable(plain(value)) for value in values]

    def with_shares(self, node: int) -> list[str]:
        """The same, with each class's share."""
        if self._view.model.classes is None:
            return self.labels(node)
        outputs = zip(self.labels(node), self._view.shares, strict=True)
        return [f"{label} ({percent(shares[node].max())})" for label, shares in outputs]

    def rows(self, node: int) -> str:
        """How many training rows reached the node."""
        return counted(self._view.rows[node], "row")

    def notes(self, show_missing: bool) -> list[str]:
        """What a reader of the whole tree needs to be told."""
        view = self._view
        if view.tree.node_count == 1:
            return []
        shares_gaps = view.model.forest.fractional and bool(show_missing)
        return [_FRACTIONAL_NOTE] * shares_gaps + [_MONOTONIC_NOTE] * view.is_monotonic

    def hidden(self, node: int) -> str:
        """What lies below a node whose children are not shown."""
        return f"{counted(self._view.leaves_below[node], 'leaf', 'leaves')} below"
