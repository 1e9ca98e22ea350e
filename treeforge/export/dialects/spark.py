"""SQL for Apache Spark."""

from treeforge.export.dialects.base import instant, quoted
from treeforge.export.dialects.warehouse import Warehouse


def _array(elements: list[str]) -> str:
    return "array(" + ",\n".join(elements) + ")"


class Spark(Warehouse):
    """Copies the key of a CASE into each WHEN, and recurses once for each + of a sum."""

    name, double, trim = "Spark", "DOUBLE", "btrim"
    max_tests = 50_000

    def identifier(self, name: str) -> str:
        if "${" in name:
            raise ValueError("Spark reads ${ in a name as a variable. Rename it with columns=.")
        return quoted(name, "`")

    def typed(self, type_name: str, text: str) -> str:
        names = {"TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMPTZ": "TIMESTAMP_LTZ", "UUID": ""}
        return super().typed(names.get(type_name, type_name), text)

    def number(self, value: float) -> str:
        return f"double('{value!r}')" if "inf" in repr(value) else f"{value!r}D"

    def total(self, terms: list[str]) -> str:
        return f"aggregate({_array(terms)}, 0D, (_sum, _term) -> _sum + _term)"

    def winner(self, means: list[str], labels: list[str]) -> str:
        place = self.let("_means", _array(means), "array_position(_means, array_max(_means))")
        return f"get({_array(labels)}, int({place}) - 1)"

    def cell(self, column: str, sort: str, time_only: bool) -> str:
        if time_only:  # text or, in versions that have it, a TIME
            on_first_day = f"CAST('1970-01-01 ' || string({column}) AS TIMESTAMP_NTZ)"
            return f"({on_first_day} - TIMESTAMP_NTZ '1970-01-01')"
        return {
            "number": f"nanvl(double({column}), NULL)",
            "text": f"CAST({column} AS STRING)",
            "boolean": f"int({column})",
            "datetime": f"CAST({column} AS TIMESTAMP_NTZ)",
            "zoned datetime": f"unix_micros({column})",
        }.get(sort, column)

    def time(self, microseconds: int, sort: str) -> str:
        if sort == "duration":
            return f"INTERVAL {microseconds} MICROSECOND"
        if sort == "datetime":
            return f"TIMESTAMP_NTZ '{instant(microseconds)}'"
        return str(microseconds)

    def look_up(self, key: str, values: dict[str, str]) -> str:
        place = f"int(array_position(array({', '.join(values)}), {key}))"
        return f"get(array({', '.join(values.values())}), {place} - 1)"

    def record(self, values: dict[str, str]) -> str:
        fields = ",\n  ".join(f"'{name}', {value}" for name, value in values.items())
        return f"named_struct(\n  {fields})"

    def let(self, variable: str, value: str, expression: str) -> str:
        # Spark interprets zip_with. For `transform` it generates Java, whose methods end at 64 KB.
        return f"zip_with(array({value}), array(0),\n({variable}, _unused) -> {expression})[0]"
