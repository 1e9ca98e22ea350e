"""What a model knows of its columns, and how one cell becomes one float64.

Numbers stay as they are, booleans are 0 and 1, datetimes are microseconds since the epoch (UTC
when they have a zone), durations are microseconds, categories are their index, gaps are NaN.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import date, timedelta
from functools import cached_property, lru_cache
from math import nan
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

import numpy as np

from treeforge.data.scalars import (
    EPOCH,
    EPOCH_UTC,
    NUMBER_TYPES,
    family,
    is_missing,
    is_zoned,
    match_key,
    plain,
    scalar_from_json,
    scalar_to_json,
    to_microseconds,
)

__all__ = ["UNSEEN", "Column", "Kind", "Schema", "scalar_from_json", "scalar_to_json"]

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]
UNSEEN = -1.0
"""The code of a value that a "category" column did not hold at the fit."""


class _Record:
    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields only; the lookup tables are rebuilt on demand."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Column(_Record):
    """One feature: its label, its kind and, for "category" and "ordered", its values.

    A "datetime" column has a `time_zone` if its values had one; `date_only` marks plain dates.
    """

    name: Any
    kind: Kind
    categories: tuple[Any, ...] = ()
    time_zone: str | None = None
    date_only: bool = False

    @cached_property
    def is_coded(self) -> bool:
        """Whether cells are encoded as positions in `categories`."""
        return self.kind in ("category", "ordered")

    @cached_property
    def is_numeric(self) -> bool:
        """Whether cells are numbers or booleans, which need no encoding."""
        return self.kind in ("number", "boolean")

    @cached_property
    def unseen(self) -> float:
        """The code of a value outside `categories`."""
        return UNSEEN if self.kind == "category" else nan

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The code of each category."""
        return {match_key(value): float(code) for code, value in enumerate(self.categories)}

    @cached_property
    def families(self) -> frozenset[str]:
        """The sorts of value among the categories, such as "text" and "number"."""
        return frozenset(map(family, self.categories))

    @cached_property
    def cache(self) -> dict[str, Any]:
        """Room for lookup tables that batch readers derive from this column."""
        return {}

    def encode_value(self, value: Any) -> float:
        """One cell as a float. A value of the wrong sort raises an error that names the column."""
        exact_type = type(value)
        if self.is_coded:
            code = self.codes.get(value) if exact_type is str or exact_type is int else None
            return self._encode_category(value) if code is None else code
        if exact_type is float and self.is_numeric:
            return value
        if is_missing(value):
            return nan
        if self.is_numeric:
            if isinstance(value, NUMBER_TYPES) and exact_type is not np.timedelta64:
                with suppress(OverflowError):
                    return float(value)
                raise ValueError(f"Column {self.name!r} holds a number too large for float64.")
        elif self.kind == "duration":
            if isinstance(value, (timedelta, np.timedelta64)):
                return to_microseconds(value)
        elif isinstance(value, (date, np.datetime64)) and is_zoned(value) == bool(self.time_zone):
            return to_microseconds(value)
        raise self._mismatch(self.plain(value))

    def decode_value(self, number: float) -> Any:
        """The value that `number` stands for, for printing. Gaps and unseen codes give None.

        A threshold between two booleans, ordered levels or dates gives the lower one.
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
                return elapsed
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

    def _encode_category(self, value: Any) -> float:
        value = self.plain(value)
        if value is None:
            return nan
        code = self.codes.get(match_key(value))
        if code is not None:
            return code
        if self.categories and family(value) not in self.families:
            raise self._mismatch(value)
        if len(self.families) > 1 and str(value) in self._spellings:  # "7" for 7, or the reverse
            raise self._mismatch(value)
        return self.unseen

    @cached_property
    def _spellings(self) -> frozenset[str]:
        return frozenset(map(str, self.categories))

    def _mismatch(self, value: Any) -> ValueError:
        if self.is_coded:
            fitted = " and ".join(sorted(self.families)) + " categories"
        else:
            fitted = f"{'zoned ' if self.time_zone else ''}{self.kind} values"
        return ValueError(
            f"Column {self.name!r} was fitted on {fitted}, but holds the {family(value)} "
            f"{value!r}. Convert it to the type it had at the fit."
        )


@dataclass(frozen=True)
class Schema(_Record):
    """The columns of a model, in order. `named` says whether their names came from a frame."""

    columns: tuple[Column, ...]
    named: bool

    @cached_property
    def names(self) -> tuple[Any, ...]:
        """The column labels, in order."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every column holds numbers or booleans."""
        return all(column.is_numeric for column in self.columns)

    def to_json(self) -> dict[str, Any]:
        """The schema as data that `json.dumps` accepts."""
        return {"named": self.named, "columns": [_column_to_json(c) for c in self.columns]}

    @classmethod
    def from_json(cls, data: Any) -> "Schema":
        """The inverse of `to_json`. Raises ValueError if `data` is not a sound schema."""
        try:
            schema = cls(tuple(map(_column_from_json, data["columns"])), data["named"])
            if not isinstance(schema.named, bool):
                raise ValueError("'named' must be true or false")
            if not schema.columns or len(set(schema.names)) != len(schema.columns):
                raise ValueError("it needs one or more columns, with distinct names")
        except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"Invalid schema: {error}") from None
        return schema


@lru_cache(maxsize=1024, typed=True)
def numeric_column(name: Any, kind: Kind) -> Column:
    """A "number" or "boolean" column. Fits share them, since making them shows in a tiny fit."""
    return Column(name, kind)


def numeric_schema(names: Iterable[Any], named: bool, kind: Kind = "number") -> Schema:
    """The schema of a table that holds only numbers, or only booleans."""
    return Schema(tuple([numeric_column(name, kind) for name in names]), named)


def _column_to_json(column: Column) -> dict[str, Any]:
    data = {"name": scalar_to_json(column.name), "kind": column.kind}
    if column.is_coded:
        data["categories"] = [scalar_to_json(value) for value in column.categories]
    if column.kind == "datetime":
        data.update(time_zone=column.time_zone, date_only=column.date_only)
    return data


def _column_from_json(data: Any) -> Column:
    name, categories = scalar_from_json(data["name"]), data.get("categories", [])
    column = Column(
        name,
        data["kind"],
        tuple(map(scalar_from_json, categories)),
        data.get("time_zone"),
        data.get("date_only", False),
    )
    if column.kind not in get_args(Kind):
        raise ValueError(f"column {name!r} has the unknown kind {column.kind!r}")
    if not isinstance(categories, list) or (categories and not column.is_coded):
        raise ValueError(f"column {name!r} has misplaced categories")
    if any(map(is_missing, column.categories)) or len(column.codes) != len(categories):
        raise ValueError(f"column {name!r} has missing or repeated categories")
    if not isinstance(column.time_zone, str | None) or not isinstance(column.date_only, bool):
        raise ValueError(f"column {name!r} has a damaged date description")
    return column
