"""Conditions in words, with the user's own names and values."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from treeforge.data.schema import Column, Schema
from treeforge.export.conditions import Categories, Condition, Interval

ShowMissing = bool | Literal["auto"]

# Text that would be mistaken for our own words or, in a spreadsheet, for a formula.
_UNCLEAR_VALUE = re.compile(r'^$|^\s|\s$|[,{}"]|^missing$| (and|or) |^[=@]')
_UNCLEAR_NAME = re.compile(r"^$|^[\s=+@-]|\s$")
_SHORT_DIGITS, _CUT_DIGITS, _SHORT_LIST = 12, 6, 6
_REMEMBERED = 128  # words that a tree repeats from node to node
_LEAST_SINGLE, _WHOLE_SINGLES = 1e-37, 2.0**23  # from there on, one float32 spans whole numbers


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
    if "shown_name" not in column.cache:
        column.cache["shown_name"] = _quoted_if(_UNCLEAR_NAME, column.name)
    return column.cache["shown_name"]


def as_cell(condition: str) -> str:
    """In brackets if a spreadsheet would take it for a formula, as it would `-3 < x <= 5`."""
    return f"({condition})" if condition.startswith(("+", "-")) else condition


def _digits(number: float) -> str:
    return repr(number).removesuffix(".0")


def _significant(text: str) -> int:
    return len(text.partition("e")[0].replace(".", "").strip("-0"))


def _as_float32(cut: float) -> float:
    """The short number that `cut` stands for, if it is the last float64 that rounds to that one.

    Thresholds lie there so that rounding to float32 carries no value across them.
    """
    if not _LEAST_SINGLE < abs(cut) < _WHOLE_SINGLES:
        return cut
    single = np.float32(cut)
    return cut if single == np.float32(math.nextafter(cut, math.inf)) else float(str(single))


def _abridged(number: float) -> str:
    """Without the noise in its last bit; if still long, rounded, and said to be."""
    tidy = _digits(float(f"{number:.15g}")) if abs(number) < 1e12 else _digits(number)
    if _significant(tidy) <= _SHORT_DIGITS or "." not in tidy:
        return tidy
    digits = max(_CUT_DIGITS, len(str(int(abs(number)))) + 1 if abs(number) < 1e16 else 0)
    rounded = float(f"{number:.{digits}g}")
    return tidy if rounded == number else f"about {_digits(rounded)}"


@lru_cache(_REMEMBERED)
def _number(cut: float, abridge: bool) -> tuple[str, bool]:
    cut, spell = _as_float32(cut), _abridged if abridge else _digits
    # "x < 0.8" says exactly what "x <= 0.7999999999999999" does.
    above, length = math.nextafter(cut, math.inf), len(_digits(cut))
    if length > 5 and math.isfinite(above) and len(_digits(above)) + 4 < length:
        return spell(above), False
    return spell(cut), True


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
    complete: frozenset[Any] = frozenset()
    """The names of columns whose missing values go unmentioned in any case."""

    @classmethod
    def of(cls, schema: Schema, show_missing: ShowMissing, abridge: bool = False) -> "Wording":
        """With "auto", "or missing" is left out where training is known to have had none."""
        if show_missing not in ("auto", True, False):
            raise ValueError(f"show_missing must be 'auto', True or False, not {show_missing!r}.")
        if show_missing != "auto" or schema.summary is None:
            return cls(bool(show_missing), abridge)
        return cls(True, abridge, frozenset(compress(schema.names, schema.summary.n_missing == 0)))

    def mentions_missing(self, column: Column) -> bool:
        """Whether to say where the missing values of this column go."""
        return self.show_missing and column.name not in self.complete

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
            text = self._categories(condition, name)
        return text + " or missing" * (
            condition.missing and self.mentions_missing(condition.column)
        )

    def conjunction(self, conditions: list[Condition]) -> str:
        """Conditions that must all hold."""
        needed = [c for c in conditions if not (c.admits_all and c.missing)]
        parts = [self.condition(condition) for condition in needed]
        if len(parts) > 1:
            parts = [f"({part})" if part.endswith(" or missing") else part for part in parts]
        return " and ".join(map(as_cell, parts)) or "all rows"

    def _bound(self, column: Column, cut: float) -> tuple[str, bool]:
        """The cut in words, and whether that value itself lies on the lower side."""
        return _number(cut, self.abridge) if column.is_numeric else (_time(column, cut), True)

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

    def _categories(self, test: Categories, name: str) -> str:
        def spell(code: int) -> str:
            return _quoted_if(_UNCLEAR_VALUE, test.column.categories[code])

        is_ordered = test.column.kind == "ordered"
        codes = sorted(test.known if is_ordered else test.codes)
        if is_ordered and codes[-1] - codes[0] + 1 == len(codes) > 1:
            if codes[0] == 0:
                return f"{name} <= {spell(codes[-1])}".lstrip()
            if codes[-1] == len(test.column.categories) - 1:
                return f"{name} >= {spell(codes[0])}".lstrip()
            return f"{spell(codes[0])} <= {name or '…'} <= {spell(codes[-1])}"
        negated = test.negated and not is_ordered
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


def counted(count: float, noun: str, plural: str = "") -> str:
    """Such as "1 row", "1,200 rows" or "2.5 rows"."""
    number = f"{count:,}" if type(count) is int else f"{count:,.2f}".rstrip("0").removesuffix(".")
    return f"{number} {noun if number == '1' else plural or noun + 's'}"
