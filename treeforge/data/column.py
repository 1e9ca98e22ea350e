"""One column of a model, and the one rule by which a cell of it becomes one float64.

Numbers stay as they are, booleans are 0 and 1, datetimes are microseconds since the epoch (UTC
when they have a zone), durations are microseconds, categories are their index, missing is NaN.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import date, time, timedelta
from decimal import Decimal
from math import nan
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from treeforge.data.notation import (
    Notation,
    UnreadableText,
    read_datetime,
    read_duration,
    read_number,
)
from treeforge.data.scalars import (
    EPOCH,
    EPOCH_UTC,
    EXACT_INTEGERS,
    NUMBER_TYPES,
    family,
    is_missing,
    is_period,
    is_zoned,
    match_key,
    plain,
    to_microseconds,
)
from treeforge.data.spelling import MISSING_MARKERS, fold
from treeforge.lazy import cached_property

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]
UNSEEN = -1.0
"""The code of a value that a "category" column did not hold at the fit."""
_END = r"(-?(?:inf|\d+(?:\.\d+)?))"
_INTERVAL = re.compile(rf"([(\[]){_END}, {_END}([)\]])")
_ANY_NOTATION = Notation()


class Record:
    """The base of frozen dataclasses whose cached properties are not pickled."""

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields only; the lookup tables are rebuilt on demand."""
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Column(Record):
    """One feature: its label, its kind and, for "category" and "ordered", its values.

    A "datetime" column has a `time_zone` if its values had one; `date_only` marks plain dates.
    A "duration" column with `time_only` holds times of day, as the time since midnight.
    `counts` are the training rows of each category, if known. `markers` are the texts and numbers
    that meant "missing" in the training file. `notation` says how text is read as numbers or times;
    without one, numbers may not be text. These three never make two columns unequal.
    """

    name: Any
    kind: Kind
    categories: tuple[Any, ...] = ()
    time_zone: str | None = None
    date_only: bool = False
    time_only: bool = False
    counts: tuple[int, ...] = field(default=(), compare=False, repr=False)
    markers: tuple[str | float, ...] = field(default=(), compare=False, repr=False)
    notation: Notation | None = field(default=None, compare=False, repr=False)

    @cached_property
    def is_coded(self) -> bool:
        """Whether cells are encoded as positions in `categories`."""
        return self.kind in ("category", "ordered")

    @cached_property
    def is_numeric(self) -> bool:
        """Whether cells are numbers or booleans."""
        return self.kind in ("number", "boolean")

    @cached_property
    def is_plain(self) -> bool:
        """Whether every number is its own encoding: it is numeric, and no number is a marker."""
        return self.is_numeric and not self.marker_numbers

    @cached_property
    def marker_numbers(self) -> tuple[float, ...]:
        """The numbers that mean "missing", such as -999; for dates, in microseconds."""
        numbers = [marker for marker in self.markers if not isinstance(marker, str)]
        return tuple(_with_float32_forms(numbers) if numbers and self.is_numeric else numbers)

    @cached_property
    def unseen(self) -> float:
        """The code of a value outside `categories`."""
        return UNSEEN if self.kind == "category" else nan

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The code of each category."""
        keys = self.categories if self.is_text else map(match_key, self.categories)
        return {key: float(code) for code, key in enumerate(keys)}

    @cached_property
    def folded_codes(self) -> dict[str, float]:
        """The code of each folded spelling: of the commonest category, and then of the first.

        Blank text and the markers have NaN, unless they spell a category.
        """
        codes = range(len(self.categories) - 1, -1, -1)
        rarest_first = sorted(codes, key=self.counts.__getitem__) if self.counts else codes
        folded = {fold(text): nan for text in ("", *self.markers) if isinstance(text, str)}
        texts = [(v, float(k)) for k in rarest_first if type(v := self.categories[k]) is str]
        folded.update((other, code) for text, code in texts for other in _interval_spellings(text))
        folded.update((fold(text), code) for text, code in texts)
        return folded

    @cached_property
    def families(self) -> frozenset[str]:
        """The sorts of value among the categories, such as "text" and "number"."""
        return frozenset(["text"] if self.is_text else map(family, self.categories))

    @cached_property
    def is_text(self) -> bool:
        """Whether it has categories, and all of them are text."""
        return set(map(type, self.categories)) == {str}

    @cached_property
    def cache(self) -> dict[str, Any]:
        """Lookup tables that other modules derive from this column, by name."""
        return {}

    def find(self, text: str) -> int | None:
        """The position of the category that `text` spells, exactly or else folded; or None."""
        code = self.codes.get(text)
        if code is None:
            code = self.folded_codes.get(fold(text), nan)
        return int(code) if code == code else None

    def encode_value(self, value: Any) -> float:
        """One cell as a float. A value of the wrong sort raises an error that names the column."""
        exact_type = type(value)
        if self.is_coded:
            code = self.codes.get(value) if exact_type is str or exact_type is int else None
            if code is None and exact_type is str and self.is_text:
                return self.folded_codes.get(fold(value), self.unseen)
            return self._encode_category(value) if code is None else code
        if exact_type is float and self.is_plain:
            return value
        if is_missing(value):
            return nan
        if isinstance(value, str):
            number = self._encode_text(value)
            return nan if number in self.marker_numbers else number
        if self.is_numeric:
            if isinstance(value, NUMBER_TYPES) and exact_type is not np.timedelta64:
                with suppress(OverflowError):
                    return nan if float(value) in self.marker_numbers else float(value)
                raise ValueError(f"Column {self.name!r} holds a number too large for float64.")
        elif (moment := self._as_moment(value)) is not None:
            number = to_microseconds(moment)
            return nan if number in self.marker_numbers else number
        raise self._mismatch(self.plain(value))

    def decode_value(self, number: float) -> Any:
        """The value that `number` stands for, for printing. Missing and unseen give None.

        A threshold between two booleans, ordered categories or dates gives the lower one.
        """
        if number != number:
            return None
        if self.is_coded:
            return self.categories[int(number)] if 0 <= number < len(self.categories) else None
        if self.kind == "boolean" and 0 <= number <= 1:
            return bool(number == 1)
        if self.is_numeric:
            return float(number)
        try:
            elapsed = timedelta(microseconds=int(np.floor(number)))
            if self.kind == "duration":
                return (EPOCH + elapsed).time() if self.time_only else elapsed
            if not self.time_zone:
                return (EPOCH + elapsed).date() if self.date_only else EPOCH + elapsed
            with suppress(KeyError, OSError, ValueError):  # a fixed offset prints as UTC
                return (EPOCH_UTC + elapsed).astimezone(ZoneInfo(self.time_zone))
            return EPOCH_UTC + elapsed
        except OverflowError:  # outside Python's calendar
            return float(number)

    def plain(self, value: Any) -> Any:
        """The built-in Python form of a cell; errors name this column."""
        try:
            return plain(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"Column {self.name!r}: {error}.") from None

    def _encode_text(self, text: str) -> float:
        """Text in a column of numbers, dates or durations."""
        folded, notation = fold(text), self.notation or _ANY_NOTATION
        if folded in self.folded_codes or (self.notation and folded in MISSING_MARKERS):
            return nan
        try:
            if self.kind == "number" and self.notation:
                return float(read_number(text, notation))
            if self.is_numeric:
                raise self._mismatch(text)
            read = read_datetime if self.kind == "datetime" else read_duration
            nanoseconds, sort = read(text, notation)
        except UnreadableText as error:
            if error.cause == "stray" and not self.notation:
                raise self._mismatch(text) from None
            error.column = self.name
            if notation.example:
                error.advice = f"The model was fitted on text such as {notation.example!r}."
            raise
        if (sort == "zoned datetime") != bool(self.time_zone):
            raise self._mismatch(text, sort if sort != "date" else "datetime")
        return nanoseconds // 1000 + nanoseconds % 1000 / 1000

    def _as_moment(self, value: Any) -> Any:
        """`value` as a date or duration that fits this column; else None."""
        if self.kind == "datetime":
            value = value.start_time if is_period(value) else value
            is_date = isinstance(value, (date, np.datetime64))
            return value if is_date and is_zoned(value) == bool(self.time_zone) else None
        is_time = isinstance(value, time) and value.tzinfo is None
        return value if is_time or isinstance(value, (timedelta, np.timedelta64)) else None

    def _encode_category(self, value: Any) -> float:
        value = self.plain(value)
        if value is None:
            return nan
        if type(value) is float:
            self._refuse_rounded(value)
        code = self.codes.get(match_key(value))
        if code is None:
            code = self._find_inexact(value)
        if code is not None:
            return code
        if value in self.marker_numbers:
            return nan
        if self.categories and family(value) not in self.families:
            raise self._mismatch(value)
        if len(self.families) > 1 and str(value) in self._spellings:  # "7" for 7, or the reverse
            raise self._mismatch(value)
        return self.unseen

    def _find_inexact(self, value: Any) -> float | None:
        if type(value) is str:
            code = self.folded_codes.get(fold(value))
            if code is None and self.families in ({"datetime"}, {"zoned datetime"}):
                with suppress(UnreadableText):
                    nanoseconds, sort = read_datetime(value, self.notation or _ANY_NOTATION)
                    epoch = EPOCH_UTC if sort == "zoned datetime" else EPOCH
                    if family(epoch) in self.families:
                        moment = epoch + timedelta(microseconds=nanoseconds // 1000)
                        return self.codes.get(moment, self.unseen)
            return code
        if type(value) is float:
            return self._float_aliases.get(value)
        if type(value) is int and EXACT_INTEGERS < abs(value) < 2**64:  # rounded before the fit
            return self._float_aliases.get(float(value))
        return None

    def _refuse_rounded(self, value: float) -> None:
        if abs(value) >= EXACT_INTEGERS and value in self._rounded_integers:
            raise ValueError(
                f"Column {self.name!r} was fitted on integers too large for a float to tell apart, "
                f"but holds the float {value!r}. Read it as integers, such as pandas' 'Int64'."
            )

    @cached_property
    def _rounded_integers(self) -> frozenset[float]:
        integers = (value for value in self.categories if type(value) is int)
        return frozenset(float(n) for n in integers if abs(n) < 2**64 and float(n) != n)

    @cached_property
    def _float_aliases(self) -> dict[float, float]:
        return _float_codes(self.categories)

    @cached_property
    def _spellings(self) -> frozenset[str]:
        return frozenset(map(str, self.categories))

    def _mismatch(self, value: Any, sort: str | None = None) -> ValueError:
        if self.is_coded:
            fitted = " and ".join(sorted(self.families)) + " categories"
        else:
            fitted = f"{'zoned ' if self.time_zone else ''}{self.kind} values"
        return ValueError(
            f"Column {self.name!r} was fitted on {fitted}, but holds the {sort or family(value)} "
            f"{value!r}. Convert it to the type it had at the fit."
        )


def _with_float32_forms(numbers: list[float]) -> list[float]:
    """`numbers`, and what float32 makes of them, unless that is just another whole number."""
    with np.errstate(over="ignore"):
        narrow = np.array(numbers, np.float32).tolist()
    return numbers + [
        rounded
        for number, rounded in zip(numbers, narrow, strict=True)
        if 0 < abs(rounded - number) < abs(number) and (number % 1 or abs(number) > EXACT_INTEGERS)
    ]


def _interval_spellings(text: str) -> Iterator[str]:
    """A bin of `pd.cut` is "(0, 18]", or "(0.0, 18.0]" once a missing value stands beside it."""
    if match := _INTERVAL.fullmatch(text):
        opening, low, high, closing = match.groups()
        yield f"{opening}{float(low)}, {float(high)}{closing}"
        yield f"{opening}{low.removesuffix('.0')}, {high.removesuffix('.0')}{closing}"


def _float_codes(categories: Sequence[Any]) -> dict[float, float]:
    """The code of each float that stands for a category: 0.1 for its float32 or its Decimal."""
    codes = [k for k, value in enumerate(categories) if isinstance(value, float | Decimal)]
    wide = np.array([categories[code] for code in codes], np.float64)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    printed = narrow.astype(str).astype(np.float64)
    were_narrow = bool((narrow == wide).all())
    aliases = {}
    for code, *forms in zip(codes, wide.tolist(), narrow.tolist(), printed.tolist(), strict=True):
        value = forms[0]
        # A whole number that float32 rounds may be another identifier.
        is_safe = value in forms[1:] and (were_narrow or not value.is_integer())
        aliases.update(dict.fromkeys(forms if is_safe else [value], float(code)))
    return aliases
