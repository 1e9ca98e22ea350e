"""SQL for DuckDB."""

import math

from treeforge.export.dialects.records import RecordDialect

_ENDLESS = 2**63 - 1


class DuckDB(RecordDialect):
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

    def record(self, values: dict[str, str]) -> str:
        fields = ",\n  ".join(f"{name} := {value}" for name, value in values.items())
        return f"struct_pack(\n  {fields})"

    def let(self, variable: str, value: str, expression: str) -> str:
        # A subquery would become a join, which loses the order of the rows.
        return f"[{expression}\nFOR {variable} IN [{value}]][1]"
