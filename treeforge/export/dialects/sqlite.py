"""SQL for SQLite."""

import math
from decimal import Decimal

from treeforge.export.dialects.base import Dialect, quoted


class SQLite(Dialect):
    """Has no types for times, and before version 3.46 a parser stack of 100 entries."""

    name, greatest, max_nesting = "SQLite", "max", 6
    barrier, folds_any_letter = "LIMIT -1 OFFSET 0", False

    def identifier(self, name: str) -> str:
        # In double quotes, the name of an absent column would silently be read as a string.
        return quoted(name, "`")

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
            return self.counted(column)
        if sort in ("datetime", "zoned datetime"):
            # Its date functions round to milliseconds, so the fraction is read apart.
            tail = f"substr({column}, 20)"
            whole = f"substr({column}, 1, 19) || ltrim({tail}, '.0123456789')"
            fraction = f"CAST(round(('0' || {tail}) * 1e6) AS INTEGER)"
            return f"(strftime('%s', {whole}) * 1000000 + {fraction})"
        return column
