"""SQL for PostgreSQL."""

from treeforge.export.dialects.base import Dialect, instant, named

# An estimated million rows, and in fact none. See PostgreSQL.with_cells.
_NO_ROWS = "generate_series(1, (SELECT 0)) AS a, generate_series(1, (SELECT 0)) AS b"


class PostgreSQL(Dialect):
    """Tells upper from lower case in names, but reads only their first 63 bytes."""

    name, double = "PostgreSQL", "float8"

    def folded(self, name: str) -> bytes:
        return name.encode()[:63]

    def text(self, value: str) -> str:
        # What a backslash means in a plain string depends on a server setting; in E'' it does not.
        literal = super().text(value)
        return "E" + literal.replace("\\", "\\\\") if "\\" in value else literal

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
        query = f"SELECT {expression}\nFROM (SELECT\n  {named(cells)}\nOFFSET 0) AS cells"
        if not self.is_large:
            return f"({query})"
        # The planner charges each row for every test, though a row meets few, and so has them all
        # compiled, which takes far longer than the query. LIMIT spreads that charge over _NO_ROWS.
        return f"({query}\nUNION ALL SELECT NULL FROM {_NO_ROWS} LIMIT 1)"

    def time(self, microseconds: int, sort: str) -> str:
        if sort == "duration":
            return f"INTERVAL '{microseconds} microseconds'"
        moment = instant(microseconds)
        return f"TIMESTAMP '{moment}'" if sort == "datetime" else f"TIMESTAMPTZ '{moment}+00'"
