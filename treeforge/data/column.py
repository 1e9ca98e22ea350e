"""One column of a model, and the one rule by which a cell of it becomes one float64.

Numbers stay as they are, booleans are 0 and 1, datetimes are microseconds since the epoch (UTC
when they have a zone), durations are microseconds, categories are their index, missing is NaN.
"""

from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import date, time, timedelta
from math import nan
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from treeforge.data.aliases import (
    EXACT_INTEGERS,
    as_datetime,
    as_time,
    float_aliases,
    interval_spellings,
    with_float32_forms,
)
from treeforge.data.scalars import (
    EPOCH,
    EPOCH_UTC,
    NUMBER_TYPES,
    family,
    is_missing,
    is_zoned,
    match_key,
    plain,
    to_microseconds,
)
from treeforge.data.spelling import fold
from treeforge.lazy import cached_property

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]
UNSEEN = -1.0
"""The code of a value that a "category" column did not hold at the fit."""


class Record:
    """A frozen dataclass with cached properties."""

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields only; the lookup tables are rebuilt on demand."""
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Column(Record):
    """One feature: its label, its kind and, for "category" and "ordered", its values.

    A "datetime" column has a `time_zone` if its values had one; `date_only` marks plain dates.
    A "duration" column with `time_only` holds times of day, as the time since midnight.
    `counts` are the training rows of each category, if known. `markers` are the texts and numbers
    that meant "missing" in the training file. Neither makes two columns unequal.
    """

    name: Any
    kind: Kind
    categories: tuple[Any, ...] = ()
    time_zone: str | None = None
    date_only: bool = False
    time_only: bool = False
    counts: tuple[int, ...] = field(default=(), compare=False, repr=False)
    markers: tuple[str | float, ...] = field(default=(), compare=False, repr=False)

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
        return tuple(with_float32_forms(numbers) if numbers and self.is_numeric else numbers)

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
        folded.update((other, code) for text, code in texts for other in interval_spellings(text))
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
        """Room for what readers and printers derive from this column."""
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
        if self.is_numeric:
            if isinstance(value, NUMBER_TYPES) and exact_type is not np.timedelta64:
                with suppress(OverflowError):
                    return nan if float(value) in self.marker_numbers else float(value)
                raise ValueError(f"Column {self.name!r} holds a number too large for float64.")
        elif (moment := self._as_moment(value)) is not None:
            number = to_microseconds(moment)
            return nan if number in self.marker_numbers else number
        if isinstance(value, str) and fold(value) in self.folded_codes:
            return nan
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

    def _as_moment(self, value: Any) -> Any:
        """`value` as a date or duration that fits this column; else None."""
        if self.kind == "datetime":
            value = as_datetime(value)
            is_date = isinstance(value, (date, np.datetime64))
            return value if is_date and is_zoned(value) == bool(self.time_zone) else None
        value = as_time(value)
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
                moment = as_datetime(value)
                if family(moment) in self.families:
                    return self.codes.get(match_key(moment), self.unseen)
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
        return float_aliases(self.categories)

    @cached_property
    def _spellings(self) -> frozenset[str]:
        return frozenset(map(str, self.categories))

    def _mismatch(self, value: Any) -> ValueError:
        if self.is_coded:
            fitted = " and ".join(sorted(self.families)) + " categories"
        else:
            fitted = f"{'zoned ' if self.time_zone else ''}{self.kind} values"
            if self.kind == "datetime" and family(moment := as_datetime(value)) != "text":
                value = moment
        return ValueError(
            f"Column {self.name!r} was fitted on {fitted}, but holds the {family(value)} "
            f"{value!r}. Convert it to the type it had at the fit."
        )
