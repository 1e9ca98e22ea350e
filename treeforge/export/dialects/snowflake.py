"""SQL for Snowflake."""

from datetime import date
from typing import Any

from treeforge.data.scalars import family
from treeforge.export.dialects.warehouse import Warehouse

_MAX_NAME = 255
_TYPES = {
    "number": "DOUBLE",
    "text": "VARCHAR",
    "uuid": "VARCHAR",
    "bytes": "BINARY",
    "time": "TIME",
}


def _type_of(values: list[Any]) -> str:
    kinds, sort = set(map(type, values)), family(values[0])
    if sort == "zoned datetime":
        return "TIMESTAMP_TZ"
    if sort == "datetime":
        return "DATE" if kinds == {date} else "TIMESTAMP_NTZ"
    return "BOOLEAN" if kinds == {bool} else "BIGINT" if kinds == {int} else _TYPES[sort]


class Snowflake(Warehouse):
    """Evaluates few correlated subqueries, so it gets lambdas. These take and give VARIANTs."""

    name, double = "Snowflake", "DOUBLE"

    def __init__(self, n_nodes: int, duration_unit: str | None) -> None:
        super().__init__(n_nodes, duration_unit)
        self.is_large = False  # size alone is no reason to go through VARIANTs

    def identifier(self, name: str) -> str:
        if len(name) > _MAX_NAME:
            raise ValueError(
                f"a name in Snowflake has at most {_MAX_NAME} characters. Rename it with columns=."
            )
        return super().identifier(name)

    def folded(self, name: str) -> bytes:
        return name.encode()

    def typed(self, type_name: str, text: str) -> str:
        names = {"TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMPTZ": "TIMESTAMP_TZ", "UUID": "VARCHAR"}
        return f"'{text}'::{names.get(type_name, type_name)}"

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        if time_only:
            return f"DATEDIFF(MICROSECOND, '00:00:00'::TIME, {column})"
        if sort == "duration":
            return self.counted(column)
        return {
            "number": f"NULLIF({column}::DOUBLE, 'NaN'::DOUBLE)",
            "text": f"COLLATE({column}::VARCHAR, '')",
            "boolean": f"{column}::INTEGER",
            "datetime": f"DATE_PART(EPOCH_MICROSECOND, {column}::TIMESTAMP_NTZ)",
            "zoned datetime": f"DATE_PART(EPOCH_MICROSECOND, {column})",
        }.get(sort, column)

    def record(self, values: dict[str, str]) -> str:
        fields = ",\n  ".join(f"'{name}', {value}" for name, value in values.items())
        return f"OBJECT_CONSTRUCT(\n  {fields})"

    def let(self, variable: str, value: str, expression: str) -> str:
        return f"GET(TRANSFORM([{value}],\n{variable} -> {expression}), 0)"

    def field(self, variable: str, name: str, sort: str = "number") -> str:
        others = "DECIMAL(38, 3)" if sort == "duration" else "BIGINT"
        return f"{variable}:{name}::{_TYPES.get(sort, others)}"

    def concluded(self, variable: str, value: str, expression: str) -> str:
        return f"{self.let(variable, value, expression)}::{_type_of(self.results)}"
