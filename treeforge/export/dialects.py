"""What differs between databases: quoting, exact numbers, times and limits."""

import math
from datetime import timedelta
from decimal import Decimal
from typing import Any

from treeforge.data.scalars import EPOCH, family, match_key

_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
DURATION_UNITS = (*_MICROSECONDS, "ns")
_FEW_NODES = 1000


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


class Dialect:
    """What DuckDB and PostgreSQL share."""

    name: str
    double: str
    greatest = "GREATEST"
    max_nesting = 40
    max_trees = 900
    """A sum is as deep as it is long, and regrouping it would change how ties round."""

    def __init__(self, n_nodes: int, duration_unit: str | None) -> None:
        self.n_nodes, self.duration_unit = n_nodes, duration_unit

    def identifier(self, name: str) -> str:
        """A column's name."""
        return _quoted(name, '"')

    def folded(self, name: str) -> bytes:
        """Two names that fold alike are one column to the database."""
        return name.encode().lower()

    def text(self, value: str) -> str:
        """A string literal."""
        return _quoted(value, "'")

    def blob(self, value: bytes) -> str:
        """A binary literal."""
        return f"decode('{value.hex()}', 'hex')"

    def typed(self, type_name: str, text: str) -> str:
        """A literal of a type that is written as a string."""
        return f"{type_name} '{text}'"

    def number(self, value: float) -> str:
        """An expression for exactly this float64."""
        text = repr(value).replace("inf", "Infinity")
        return f"'{text}'::{self.double}"

    def total(self, terms: list[str]) -> str:
        """The sum, added from first to last."""
        return "(" + "\n+ ".join(terms) + ")"

    def cell(self, column: str, sort: str) -> str:
        """A column's value, ready to compare. A NaN must count as a gap, so it becomes NULL."""
        if sort == "number":
            return f"NULLIF({column}::{self.double}, 'NaN')"
        return f"{column}::integer" if sort == "boolean" else column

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


class DuckDB(Dialect):
    """Reads `0.1` as a decimal, but `0.1e0` as a double."""

    name, double = "DuckDB", "DOUBLE"

    def blob(self, value: bytes) -> str:
        return f"from_hex('{value.hex()}')"

    def number(self, value: float) -> str:
        if math.isinf(value):
            return super().number(value)
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def total(self, terms: list[str]) -> str:
        # The time to plan a chain of + grows with the square of its length.
        return "list_reduce([" + ",\n".join(terms) + "], lambda total, term: total + term)"

    def cell(self, column: str, sort: str) -> str:
        is_time = sort in ("datetime", "zoned datetime", "duration")
        return f"epoch_us({column})" if is_time else super().cell(column, sort)


class PostgreSQL(Dialect):
    """Tells upper from lower case in names, but reads only their first 63 bytes."""

    name, double = "PostgreSQL", "float8"

    def folded(self, name: str) -> bytes:
        return name.encode()[:63]

    def text(self, value: str) -> str:
        # What a backslash means in a plain string depends on a server setting; in E'' it does not.
        quoted = super().text(value)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted

    def time(self, microseconds: int, sort: str) -> str:
        if sort == "duration":
            return f"INTERVAL '{microseconds} microseconds'"
        try:
            instant = EPOCH + timedelta(microseconds=microseconds)
        except OverflowError:
            raise ValueError("A split lies outside the years 1 to 9999.") from None
        return f"TIMESTAMP '{instant}'" if sort == "datetime" else f"TIMESTAMPTZ '{instant}+00'"


class SQLite(Dialect):
    """Has no types for times, and before version 3.46 a parser stack of 100 entries."""

    name, greatest, max_nesting = "SQLite", "max", 8

    def identifier(self, name: str) -> str:
        # In double quotes, the name of an absent column would silently be read as a string.
        return _quoted(name, "`")

    def blob(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def typed(self, type_name: str, text: str) -> str:
        return f"'{text}'"

    def number(self, value: float) -> str:
        return self._constant(self._exact(value))

    def time(self, microseconds: int, sort: str) -> str:
        return self._constant(str(microseconds))

    def _constant(self, text: str) -> str:
        # SQLite compares each new constant with all earlier ones, unless it is inside a function
        # call. For a large model, that is minutes of preparing the statement.
        return f"ifnull({text}, 0)" if self.n_nodes > _FEW_NODES else text

    def _exact(self, value: float) -> str:
        # SQLite can misread the last bit of a decimal, but divides whole numbers exactly.
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        written = Decimal(repr(value))
        if written == Decimal(value) and len(repr(value)) < 12 and "e" not in repr(value):
            return repr(value)
        places = -int(written.as_tuple().exponent)
        if 0 < places <= 15 and abs(digits := int(written.scaleb(places))) < 10**15:
            return f"({digits} / {10**places}.0)"
        fraction, exponent = math.frexp(value)
        sign, power = "*" if exponent > 53 else "/", abs(exponent - 53)
        factors = [2**62] * (power // 62) + [2 ** (power % 62)]
        return f"({int(fraction * 2**53)} * 1.0{''.join(f' {sign} {f}' for f in factors)})"

    def cell(self, column: str, sort: str) -> str:
        if sort == "number":
            return f"CAST({column} AS REAL)"
        if sort == "duration":
            if self.duration_unit is None:
                raise ValueError(
                    "SQLite has no type for durations. Say what its numbers count, with "
                    f"duration_unit set to one of {DURATION_UNITS}."
                )
            scale = _MICROSECONDS.get(self.duration_unit)
            return f"({column} * {scale})" if scale else f"({column} / 1000.0)"
        if sort in ("datetime", "zoned datetime"):
            # Its date functions round to milliseconds, so the fraction is read apart.
            tail = f"substr({column}, 20)"
            whole = f"substr({column}, 1, 19) || ltrim({tail}, '.0123456789')"
            fraction = f"CAST(round(('0' || {tail}) * 1e6) AS INTEGER)"
            return f"(strftime('%s', {whole}) * 1000000 + {fraction})"
        return column


DIALECTS = {"sqlite": SQLite, "duckdb": DuckDB, "postgresql": PostgreSQL, "postgres": PostgreSQL}
