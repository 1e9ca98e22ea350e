"""What a model knows of its columns, and remembers of its training data."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from math import isnan
from typing import Any, get_args

from treeforge.data.column import UNSEEN, Column, Kind, Record
from treeforge.data.notation import Notation
from treeforge.data.scalars import is_missing, scalar_from_json, scalar_to_json
from treeforge.data.summary import Summary
from treeforge.lazy import cached_property

__all__ = [
    "UNSEEN",
    "Column",
    "Conventions",
    "Kind",
    "Schema",
    "scalar_from_json",
    "scalar_to_json",
]


@dataclass(frozen=True)
class Conventions:
    """How the training file was read. None means that nothing in it settled the matter.

    `headerless_width` is the number of its fields, if it had no header.
    """

    na_values: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    headerless_width: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "na_values", tuple(self.na_values))
        if (
            not all(isinstance(text, str) for text in self.na_values)
            or self.decimal not in (None, ".", ",")
            or self.date_order not in (None, "dmy", "mdy", "ymd")
            or not isinstance(self.headerless_width, int | None)
        ):
            raise ValueError(f"no file is read by {self}")

    @property
    def na_numbers(self) -> tuple[float, ...]:
        """The numbers that `na_values` spell."""
        numbers = []
        for text in self.na_values:
            with suppress(ValueError):
                numbers.append(float(text.replace(self.decimal or ".", ".")))
        return tuple(number for number in numbers if not isnan(number))


_READING = b"treeforge.reading"


def reading_note(
    conventions: Conventions, markers: Mapping[str, Any], notations: Mapping[str, Notation]
) -> dict[bytes, str]:
    """Metadata by which an Arrow table tells a fit how its file was read."""
    own = {name: asdict(notation) for name, notation in notations.items()}
    return {_READING: json.dumps([asdict(conventions), markers, own])}


@dataclass(frozen=True)
class Schema(Record):
    """The columns of a model, in order. `named` says whether their names came from a frame.

    `summary` and `conventions` are None where unknown, and never make two schemas unequal.
    """

    columns: tuple[Column, ...]
    named: bool
    summary: Summary | None = field(default=None, compare=False, repr=False)
    conventions: Conventions | None = field(default=None, compare=False, repr=False)

    @cached_property
    def names(self) -> tuple[Any, ...]:
        """The column labels, in order."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a matrix of numbers needs no encoding."""
        # Filter first: `is_plain` on each of many columns would slow a model's first call.
        doubtful = (column for column in self.columns if column.kind != "number" or column.markers)
        return all(column.is_plain for column in doubtful)

    def select(self, positions: Iterable[int]) -> "Schema":
        """The schema of some columns."""
        chosen = list(positions)
        summary = self.summary and self.summary.select(chosen)
        return replace(self, columns=tuple(self.columns[k] for k in chosen), summary=summary)

    def with_conventions(
        self, conventions: Conventions, markers: Mapping[Any, Sequence[str | float]] | None = None
    ) -> "Schema":
        """The schema of a fit on a file. What was missing there is then missing by every route.

        `markers` gives, by column name, texts and encoded numbers besides `na_values` that were
        read as missing.
        """
        columns = []
        for column in self.columns:
            numbers = conventions.na_numbers if column.is_numeric or column.is_coded else ()
            own = (markers or {}).get(column.name, ())
            columns.append(replace(column, markers=(*conventions.na_values, *numbers, *own)))
        return replace(self, columns=tuple(columns), conventions=conventions)

    def as_read(self, metadata: Mapping[bytes, bytes] | None) -> "Schema":
        """With the conventions that `reading_note` left in an Arrow table's metadata, if it did."""
        if not metadata or _READING not in metadata:
            return self
        conventions, markers, *rest = json.loads(metadata[_READING])
        own = rest[0] if rest else {}  # a table may have been saved with the note of 0.3.0
        columns = tuple(
            replace(column, notation=Notation(**own[column.name]))
            if column.name in own and not (column.is_coded or column.notation)
            else column
            for column in self.columns
        )
        return replace(self, columns=columns).with_conventions(Conventions(**conventions), markers)

    def to_json(self) -> dict[str, Any]:
        """The schema as data that `json.dumps` accepts."""
        data = {"named": self.named, "columns": [_column_to_json(c) for c in self.columns]}
        if self.summary:
            data["summary"] = self.summary.to_json()
        if self.conventions:
            na_values = list(self.conventions.na_values)
            data["conventions"] = asdict(self.conventions) | {"na_values": na_values}
        return data

    @classmethod
    def from_json(cls, data: Any) -> "Schema":
        """The inverse of `to_json`. Raises ValueError if `data` is not a sound schema."""
        try:
            columns = tuple(map(_column_from_json, data["columns"]))
            schema = cls(
                columns,
                data["named"],
                Summary.from_json(data["summary"], len(columns)) if "summary" in data else None,
                Conventions(**data["conventions"]) if "conventions" in data else None,
            )
            if not isinstance(schema.named, bool):
                raise ValueError("'named' must be true or false")
            if not schema.columns or len(set(schema.names)) != len(schema.columns):
                raise ValueError("it needs one or more columns, with distinct names")
        except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"Invalid schema: {error}") from None
        return schema


def numeric_column(name: Any, kind: Kind) -> Column:
    """`Column(name, kind)`, without setting each default, which slows a tiny or a wide fit."""
    column = object.__new__(Column)
    object.__setattr__(column, "name", name)
    object.__setattr__(column, "kind", kind)
    return column


def numeric_schema(
    names: Iterable[Any], named: bool, kind: Kind = "number", summary: Summary | None = None
) -> Schema:
    """The schema of a table that holds only numbers, or only booleans."""
    return Schema(tuple([numeric_column(name, kind) for name in names]), named, summary)


def _column_to_json(column: Column) -> dict[str, Any]:
    data = {"name": scalar_to_json(column.name), "kind": column.kind}
    if column.is_coded:
        data["categories"] = [scalar_to_json(value) for value in column.categories]
    if column.kind == "datetime":
        data.update(time_zone=column.time_zone, date_only=column.date_only)
    if column.time_only:
        data["time_only"] = True
    if column.notation:
        data["notation"] = {key: value for key, value in asdict(column.notation).items() if value}
    if column.counts:
        data["counts"] = list(column.counts)
    if column.markers:
        data["markers"] = [scalar_to_json(marker) for marker in column.markers]
    return data


def _column_from_json(data: Any) -> Column:
    name, categories = scalar_from_json(data["name"]), data.get("categories", [])
    if len(data) == 2 and data["kind"] in ("number", "boolean"):  # speeds up a wide model
        return Column(name, data["kind"])
    column = Column(
        name,
        data["kind"],
        tuple(map(scalar_from_json, categories)),
        data.get("time_zone"),
        data.get("date_only", False),
        data.get("time_only") is True,
        counts=tuple(data.get("counts", ())),
        markers=tuple(map(scalar_from_json, data.get("markers", ()))),
        notation=Notation(**data["notation"]) if "notation" in data else None,
    )
    if column.kind not in get_args(Kind):
        raise ValueError(f"column {name!r} has the unknown kind {column.kind!r}")
    if not isinstance(categories, list) or (categories and not column.is_coded):
        raise ValueError(f"column {name!r} has misplaced categories")
    if any(map(is_missing, column.categories)) or len(column.codes) != len(categories):
        raise ValueError(f"column {name!r} has missing or repeated categories")
    if not isinstance(column.time_zone, str | None) or not isinstance(column.date_only, bool):
        raise ValueError(f"column {name!r} has a damaged date description")
    are_counts = all(type(count) is int and 0 <= count < 2**63 for count in column.counts)
    if not are_counts or len(column.counts) not in (0, len(categories)):
        raise ValueError(f"column {name!r} has damaged counts")
    if not all(isinstance(marker, str | float) for marker in column.markers):
        raise ValueError(f"column {name!r} has damaged markers")
    return column
