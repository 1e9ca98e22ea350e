"""What differs between databases: quoting, exact numbers, times and limits."""

import math
from datetime import timedelta
from decimal import Decimal
from typing import Any

from treeforge.data.scalars import EPOCH, family, match_key

_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
DURATION_UNITS = (*_MICROSECONDS, "ns")
_FEW_NODES = 200
_ENDLESS = 2**63 - 1
# An estimated million rows, and in fact none. See PostgreSQL.with_cells.
_NO_ROWS = "generate_series(1, (SELECT 0)) AS a, generate_series(1, (SELECT 0)) AS b"


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


def _named(cells: dict[str, str]) -> str:
    return ",\n  ".join(f"{cell} AS {alias}" for alias, cell in cells.items())


class Dialect:
    """What DuckDB and PostgreSQL share."""

    name: str
    double: str
    greatest = "GREATEST"
    max_nesting = 40
    max_trees = 900
    """A sum is as deep as it is long, and regrouping it would change how ties round."""
    max_tests = math.inf
    folds_any_letter = True

    def __init__(self, n_nodes: int, duration_unit: str | None) -> None:
        self.is_large, self.duration_unit = n_nodes > _FEW_NODES, duration_unit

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

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        """A column's value, ready to compare. NaN becomes NULL; an enum becomes plain text."""
        if sort == "number":
            return f"NULLIF({column}::{self.double}, 'NaN')"
        if sort == "text":
            return f'({column}::text COLLATE "C")'
        return f"{column}::integer" if sort == "boolean" else column

    def characters(self, chars: str) -> str:
        """A string of characters that may be invisible, written in visible ones."""
        raise NotImplementedError

    def simplified(self, cell: str, table: dict[str, str], spaces: str) -> str:
        """Text with each character of `table` replaced, and then without surrounding `spaces`."""
        ordered = sorted(table, key=lambda char: not table[char])  # the dropped ones come last
        before, after = "".join(ordered), "".join(map(table.__getitem__, ordered))
        replaced = f"translate({cell}, {self.characters(before)}, {self.text(after)})"
        return f"trim({replaced}, {self.characters(spaces)})"

    def look_up(self, key: str, values: dict[str, str]) -> str:
        """The entry of `values` for `key`, or NULL."""
        return f"CASE {key} {' '.join(f'WHEN {k} THEN {v}' for k, v in values.items())} END"

    def shared_cell(self, alias: str) -> str:
        """How an expression in `with_cells` refers to a cell."""
        return alias

    def with_cells(self, expression: str, cells: dict[str, str]) -> str:
        """An expression that computes each of `cells` once for a row, and then `expression`."""
        return f"(SELECT {expression}\nFROM (SELECT\n  {_named(cells)}) AS cells)"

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
    max_tests = 50_000

    def blob(self, value: bytes) -> str:
        return f"from_hex('{value.hex()}')"

    def number(self, value: float) -> str:
        if math.isinf(value):
            return super().number(value)
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def total(self, terms: list[str]) -> str:
        # The time to plan a chain of + grows with the square of its length.
        return "list_sum([" + ",\n".join(terms) + "])"

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        if sort == "duration":
            return f"epoch_us({column})"
        if sort not in ("datetime", "zoned datetime"):
            return super().cell(column, sort, time_only)
        # epoch_us takes no zoned nanoseconds, and gives NULL for infinity.
        instant = column if sort == "datetime" else f"{column}::TIMESTAMPTZ"
        ends = f"WHEN 'infinity' THEN {_ENDLESS} WHEN '-infinity' THEN {-_ENDLESS}"
        return f"coalesce(epoch_us({instant}), CASE {instant} {ends} END)"

    def characters(self, chars: str) -> str:
        return f"decode({self.blob(chars.encode())})"

    def look_up(self, key: str, values: dict[str, str]) -> str:
        # A CASE would compute the key again for each entry.
        return f"[{', '.join(values.values())}][list_position([{', '.join(values)}], {key})]"

    def shared_cell(self, alias: str) -> str:
        return f"_cells.{alias}"

    def with_cells(self, expression: str, cells: dict[str, str]) -> str:
        # A subquery would become a join, which loses the order of the rows.
        fields = ",\n  ".join(f"{alias} := {cell}" for alias, cell in cells.items())
        return f"[{expression}\nFOR _cells IN [struct_pack(\n  {fields})]][1]"


class PostgreSQL(Dialect):
    """Tells upper from lower case in names, but reads only their first 63 bytes."""

    name, double = "PostgreSQL", "float8"

    def folded(self, name: str) -> bytes:
        return name.encode()[:63]

    def text(self, value: str) -> str:
        # What a backslash means in a plain string depends on a server setting; in E'' it does not.
        quoted = super().text(value)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        # Through text, a `real` 0.1 is the 0.1 that a client fetches, and not 0.10000000149.
        if sort == "number":
            column += "::text"
        return f"{column}::interval" if time_only else super().cell(column, sort, time_only)

    def characters(self, chars: str) -> str:
        spelled = (c if c.isalnum() or ord(c) > 0xFFFF else f"\\u{ord(c):04x}" for c in chars)
        return f"E'{''.join(spelled)}'"

    def with_cells(self, expression: str, cells: dict[str, str]) -> str:
        # OFFSET keeps the planner from copying each cell into every test.
        query = f"SELECT {expression}\nFROM (SELECT\n  {_named(cells)}\nOFFSET 0) AS cells"
        if not self.is_large:
            return f"({query})"
        # The planner charges each row for every test, though a row meets few, and so has them all
        # compiled, which takes far longer than the query. LIMIT spreads that charge over _NO_ROWS.
        return f"({query}\nUNION ALL SELECT NULL FROM {_NO_ROWS} LIMIT 1)"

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

    name, greatest, max_nesting = "SQLite", "max", 6
    folds_any_letter = False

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
        return f"ifnull({text}, 0)" if self.is_large else text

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

    def characters(self, chars: str) -> str:
        return f"char({', '.join(str(ord(char)) for char in chars)})"

    def simplified(self, cell: str, table: dict[str, str], spaces: str) -> str:
        for char, simple in table.items():
            if not char.isascii():  # `lower` does the rest
                cell = f"replace({cell}, {self.characters(char)}, {self.text(simple)})"
        return f"trim(lower({cell}), {self.characters(spaces)})"

    def with_cells(self, expression: str, cells: dict[str, str]) -> str:
        # Outside a FROM clause, a subquery's depth would count twice towards the limit of 1,000.
        query = super().with_cells(f"{expression} AS result", cells)
        return f"(SELECT result FROM {query})"

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        if sort == "number":
            return f"CAST({column} AS REAL)"
        if sort == "text":
            return f"CAST({column} AS TEXT) COLLATE BINARY"
        if time_only:
            column, sort = f"('1970-01-01 ' || {column})", "datetime"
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
