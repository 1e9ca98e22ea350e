"""What the databases share."""

import math
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from treeforge.data.scalars import EPOCH, family, match_key

_FEW_NODES = 200
_MAX_ARGUMENTS = 100  # of one function call
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
DURATION_UNITS = (*_MICROSECONDS, "ns")


def without_nul(text: str) -> str:
    """`text`, if SQL can hold it."""
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return text


def quoted(text: str, mark: str) -> str:
    """`text` between two marks, as a name or a string."""
    return mark + without_nul(text).replace(mark, mark * 2) + mark


def instant(microseconds: int) -> datetime:
    """The time so long after the start of 1970."""
    try:
        return EPOCH + timedelta(microseconds=microseconds)
    except OverflowError:
        raise ValueError("A split lies outside the years 1 to 9999.") from None


def named(cells: dict[str, str]) -> str:
    """The list of a SELECT that gives each cell its alias."""
    return ",\n  ".join(f"{cell} AS {alias}" for alias, cell in cells.items())


class Dialect:
    """How one database spells things. The defaults are close to PostgreSQL."""

    name: str
    double: str
    greatest, trim = "GREATEST", "trim"
    max_nesting = 40
    max_trees = 900
    """A sum is as deep as it is long, and regrouping it would change how ties round."""
    max_columns = 900
    """Of one stage in `with_stages`, whose columns may be summed."""
    max_tests = math.inf
    max_bytes = math.inf
    barrier = "OFFSET 0"
    """Ends a subquery, so that the planner does not copy its columns into each of their uses."""
    folds_any_letter = True
    has_readable_aliases = True

    def __init__(self, n_nodes: int, duration_unit: str | None) -> None:
        self.is_large, self.duration_unit = n_nodes > _FEW_NODES, duration_unit
        self.results: list[Any] = [0.0]
        """Values of the type that the whole expression has."""

    def identifier(self, name: str) -> str:
        """A column's name."""
        return quoted(name, '"')

    def folded(self, name: str) -> bytes:
        """Two names that fold alike are one column to the database."""
        return name.encode().lower()

    def text(self, value: str) -> str:
        """A string literal."""
        return quoted(value, "'")

    def blob(self, value: bytes) -> str:
        """A binary literal."""
        return f"decode('{value.hex()}', 'hex')"

    def typed(self, type_name: str, text: str) -> str:
        """A literal of a type that is written as a string."""
        return f"{type_name} '{text}'".lstrip()

    def number(self, value: float) -> str:
        """An expression for exactly this float64."""
        text = repr(value).replace("inf", "Infinity")
        return f"'{text}'::{self.double}"

    def total(self, terms: list[str]) -> str:
        """The sum, added from first to last."""
        return "(" + "\n+ ".join(terms) + ")"

    def largest(self, terms: list[str]) -> str:
        """The greatest of any number of terms."""
        while len(terms) > 1:
            groups = (terms[i : i + _MAX_ARGUMENTS] for i in range(0, len(terms), _MAX_ARGUMENTS))
            terms = [f"{self.greatest}({', '.join(g)})" if len(g) > 1 else g[0] for g in groups]
        return terms[0]

    def winner(self, means: list[str], labels: list[str]) -> str:
        """The label of the first largest mean."""
        whens = (f"WHEN {m} THEN {label}" for m, label in zip(means[:-1], labels, strict=False))
        return "\n".join([f"CASE {self.largest(means)}", *whens, f"ELSE {labels[-1]} END"])

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        """A column's value, ready to compare. NaN becomes NULL; an enum becomes plain text."""
        if sort == "number":
            return f"NULLIF({column}::{self.double}, 'NaN')"
        if sort == "text":
            return f'({column}::text COLLATE "C")'
        return f"{column}::integer" if sort == "boolean" else column

    def counted(self, column: str) -> str:
        """The microseconds of a duration that is stored as a number."""
        if self.duration_unit is None:
            raise ValueError(
                f"{self.name} must hold a duration as a number. Say what it counts, with "
                f"duration_unit set to one of {DURATION_UNITS}."
            )
        scale = _MICROSECONDS.get(self.duration_unit)
        return f"({column} * {scale})" if scale else f"({column} / 1000.0)"

    def characters(self, chars: str) -> str:
        """A string of characters that may be invisible, written in visible ones."""
        raise NotImplementedError

    def simplified(self, cell: str, table: dict[str, str], spaces: str) -> str:
        """Text with each character of `table` replaced, and then without surrounding `spaces`."""
        ordered = sorted(table, key=lambda char: not table[char])  # the dropped ones come last
        before, after = "".join(ordered), "".join(map(table.__getitem__, ordered))
        replaced = f"translate({cell}, {self.characters(before)}, {self.text(after)})"
        return f"{self.trim}({replaced}, {self.characters(spaces)})"

    def look_up(self, key: str, values: dict[str, str]) -> str:
        """The entry of `values` for `key`, or NULL."""
        return f"CASE {key} {' '.join(f'WHEN {k} THEN {v}' for k, v in values.items())} END"

    def shared_cell(self, alias: str, sort: str) -> str:
        """How an expression in `with_cells` refers to a cell."""
        return alias

    def with_cells(self, expression: str, cells: dict[str, str]) -> str:
        """An expression that computes each of `cells` once for a row, and then `expression`."""
        return f"(SELECT {expression}\nFROM (SELECT\n  {named(cells)}) AS cells)"

    def staged(self, name: str) -> str:
        """How an expression in `with_stages` refers to a value of the stage before it."""
        return name

    def with_stages(self, expression: str, stages: list[dict[str, str]]) -> str:
        """`expression` of the last stage's values. Each stage reads those of the one before."""
        sources = ["", *(f" FROM _stage{k}" for k in range(len(stages)))]
        tables = ",\n".join(
            f"_stage{k} AS (SELECT\n  {named(stage)}{sources[k]} {self.barrier})"
            for k, stage in enumerate(stages)
        )
        return f"(WITH {tables}\nSELECT {expression}{sources[-1]})"

    def time(self, microseconds: int, sort: str) -> str:
        """What the `cell` of a time is compared with."""
        return str(microseconds)

    def literal(self, value: Any) -> str:
        """A class label or a category."""
        sort = family(value)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, float):
            return self.number(value)
        if isinstance(value, int | Decimal):
            return str(value).upper()
        if isinstance(value, bytes):
            return self.blob(value)
        if sort == "zoned datetime":
            return self.typed("TIMESTAMPTZ", str(match_key(value)))
        if sort in ("datetime", "time", "uuid"):
            return self.typed(type(value).__name__.upper().replace("DATETIME", "TIMESTAMP"), value)
        raise ValueError(f"{self.name} has no literal for the {type(value).__name__} {value!r}.")
