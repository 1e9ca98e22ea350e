"""Databases that name a row's values as the fields of a record, and not in a derived table."""

from treeforge.export.dialects.base import Dialect


class RecordDialect(Dialect):
    """Computes a record once, as the only element of an array that it maps an expression over."""

    def record(self, values: dict[str, str]) -> str:
        """A record with these fields."""
        raise NotImplementedError

    def let(self, variable: str, value: str, expression: str) -> str:
        """`expression`, in which `variable` stands for `value`."""
        raise NotImplementedError

    def field(self, variable: str, name: str, sort: str = "number") -> str:
        """One value of a record."""
        return f"{variable}.{name}"

    def concluded(self, variable: str, value: str, expression: str) -> str:
        """A `let` whose expression gives one of the `results`."""
        return self.let(variable, value, expression)

    def shared_cell(self, alias: str, sort: str) -> str:
        return self.field("_cells", alias, sort)

    def with_cells(self, expression: str, cells: dict[str, str]) -> str:
        return self.concluded("_cells", self.record(cells), expression)

    def staged(self, name: str) -> str:
        return self.field("_stage", name)

    def with_stages(self, expression: str, stages: list[dict[str, str]]) -> str:
        value, *later = map(self.record, stages)
        for stage in later:
            value = self.let("_stage", value, stage)
        return self.concluded("_stage", value, expression)
