"""What Spark, Snowflake and BigQuery share."""

from treeforge.export.dialects.base import without_nul
from treeforge.export.dialects.records import RecordDialect

# Spark replaces ${name} even inside a string, and $$ ends the body of a function in Snowflake.
_ESCAPES = {"\\": "\\\\", "'": "\\'", "$": "\\u0024"}


def _escaped(char: str) -> str:
    if char.isprintable() or ord(char) > 0xFFFF:
        return _ESCAPES.get(char, char)
    return f"\\u{ord(char):04x}"


class Warehouse(RecordDialect):
    """Reads backslashes in strings as escapes. Its SQL is kept short."""

    has_readable_aliases = False

    def folded(self, name: str) -> bytes:
        return name.lower().encode()

    def text(self, value: str) -> str:
        return f"'{''.join(map(_escaped, without_nul(value)))}'"

    def characters(self, chars: str) -> str:
        return self.text(chars)

    def blob(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def winner(self, means: list[str], labels: list[str]) -> str:
        named = {f"m{k}": mean for k, mean in enumerate(means)}
        choice = super().winner([self.field("_means", name) for name in named], labels)
        return self.concluded("_means", self.record(named), choice)
