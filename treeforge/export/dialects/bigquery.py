"""SQL for BigQuery."""

from treeforge.export.dialects.base import named, quoted
from treeforge.export.dialects.warehouse import Warehouse

_MAX_NAME = 300
_NOT_IN_NAMES = '!"$()*,./;?@[\\]^`{}~'


class BigQuery(Warehouse):
    """Reads `0.1` as a double, and finds NaN unequal to itself."""

    name, double = "BigQuery", "FLOAT64"
    max_bytes = 1_000_000  # of a query's 2**20, which leaves room for the rest of it

    def identifier(self, name: str) -> str:
        if len(name) > _MAX_NAME or set(name) & set(_NOT_IN_NAMES):
            raise ValueError(
                f"a name in BigQuery has at most {_MAX_NAME} characters, and none of "
                f"{_NOT_IN_NAMES}. Rename it with columns=."
            )
        return quoted(self.text(name)[1:-1], "`")  # it has the escapes of a string

    def blob(self, value: bytes) -> str:
        return f"FROM_HEX('{value.hex()}')"

    def typed(self, type_name: str, text: str) -> str:
        names = {"TIMESTAMP": "DATETIME", "TIMESTAMPTZ": "TIMESTAMP", "UUID": ""}
        return super().typed(names.get(type_name, type_name), text)

    def number(self, value: float) -> str:
        return f"CAST('{value!r}' AS FLOAT64)" if "inf" in repr(value) else repr(value)

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        if time_only:
            return f"TIME_DIFF({column}, TIME '00:00:00', MICROSECOND)"
        if sort == "duration":
            return self.counted(column)
        number, naive = f"CAST({column} AS FLOAT64)", f"CAST({column} AS DATETIME)"
        return {
            "number": f"IF(IS_NAN({number}), NULL, {number})",
            "text": f"COLLATE(CAST({column} AS STRING), '')",
            "boolean": f"CAST({column} AS INT64)",
            "datetime": f"DATETIME_DIFF({naive}, DATETIME '1970-01-01', MICROSECOND)",
            "zoned datetime": f"UNIX_MICROS({column})",
        }.get(sort, column)

    def record(self, values: dict[str, str]) -> str:
        return f"STRUCT(\n  {named(values)})"

    def let(self, variable: str, value: str, expression: str) -> str:
        return f"(SELECT {expression}\nFROM UNNEST([{value}]) AS {variable})"
