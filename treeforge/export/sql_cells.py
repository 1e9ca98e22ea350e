"""How SQL reads a column's cells, as nearly as it can by the rule that `predict` follows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import isnan
from typing import Any

from treeforge.data.schema import Column, Schema
from treeforge.data.spelling import TYPOGRAPHY, fold
from treeforge.export.dialects import Dialect
from treeforge.export.spellings import folding_into, usual_spellings
from treeforge.export.stored import stored_as

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_ALIAS_BYTES = 48  # PostgreSQL reads 63 bytes of a name


class Cells:
    """The columns that an expression tests.

    If they are `shared`, each is read once for a row and given a name; otherwise in every test.
    """

    def __init__(
        self,
        schema: Schema,
        dialect: Dialect,
        features: Iterable[int],
        renamed: Mapping[Any, str],
        forgiving: bool,
    ) -> None:
        for name in renamed:
            if name not in schema.names:
                raise ValueError(f"columns holds {name!r}, which is no column of the model.")
        self._columns, self._dialect = schema.columns, dialect
        self._names = {k: str(renamed.get(schema.names[k], schema.names[k])) for k in features}
        for column in (schema.columns[k] for k in self._names):
            if column.notation and column.notation.example and column.name not in renamed:
                raise ValueError(
                    f"Column {column.name!r} was read from text such as "
                    f"{column.notation.example!r}, which SQL cannot do. Store it as a "
                    f"{column.kind}, and name that column with columns={{{column.name!r}: ...}}."
                )
        self.sorts = {k: stored_as(schema.columns[k]) for k in self._names}
        self._folded = {k for k, sort in self.sorts.items() if sort == "text" and forgiving}
        self._shared = bool(self._folded) or dialect.is_large
        self._readers: dict[bytes, Any] = {}
        self.tested_codes: dict[int, set[int]] = defaultdict(set)
        self._readings = {k: self._read(k) for k in self._names}
        self._aliases = {k: self._alias(k) for k in self._names}

    def of(self, feature: int) -> str:
        """The value that tests compare: NULL if it is missing."""
        if self._shared:
            return self._dialect.shared_cell(self._aliases[feature], self.sorts[feature])
        return self._readings[feature]

    def around(self, expression: str) -> str:
        """The finished expression, with the cells that it refers to."""
        if not (self._shared and self._names):
            return expression
        cells = {
            alias: self._category(k) if k in self._folded else self._readings[k]
            for k, alias in self._aliases.items()
        }
        return self._dialect.with_cells(expression, cells)

    def _alias(self, feature: int) -> str:
        if not self._dialect.has_readable_aliases:
            return f"c{feature}"
        stem = self._names[feature].encode()[:_ALIAS_BYTES].decode(errors="ignore")
        alias = f"{stem}_{feature}"
        while self._dialect.folded(alias) in self._readers:
            alias = "_" + alias
        return self._dialect.identifier(alias)

    def _read(self, feature: int) -> str:
        column, name, dialect = self._columns[feature], self._names[feature], self._dialect
        other = self._readers.setdefault(dialect.folded(name), column.name)
        try:
            if other != column.name or not name:
                clash = f"tell its name from {other!r}" if name else "read an empty name"
                raise ValueError(f"{dialect.name} cannot {clash}. Rename it with columns=.")
            if self.sorts[feature] == "mixed":
                raise ValueError("its categories do not fit one SQL type.")
            cell = dialect.cell(dialect.identifier(name), self.sorts[feature], column.time_only)
        except ValueError as error:
            raise ValueError(f"Column {column.name!r}: {error}") from None
        if self.sorts[feature] in ("number", "integer", "boolean"):
            for marker in column.marker_numbers:
                if marker not in column.codes:
                    cell = f"NULLIF({cell}, {dialect.number(float(marker))})"
        return cell

    def _category(self, feature: int) -> str:
        """The category that a text spells, NULL if it stands for missing, or else the text."""
        column, dialect, codes = self._columns[feature], self._dialect, self.tested_codes[feature]
        cell, spellings = self._readings[feature], usual_spellings(column, codes)
        table = _character_table(spellings, dialect)
        simple, plain = dialect.simplified(cell, table, _SPACES), str.maketrans(table)
        found = {text.translate(plain).strip(): code for text, code in spellings.items()}
        lines = []
        if exact := folding_into(column, codes):  # clean data needs no folding
            lines.append(f"WHEN {cell} IN ({', '.join(map(dialect.text, exact))}) THEN {cell}")
        if blanks := [dialect.text(text) for text, code in found.items() if isnan(code)]:
            lines.append(f"WHEN {simple} IN ({', '.join(blanks)}) THEN NULL")
        if known := _literals(column, dialect, found):
            cell = f"coalesce({dialect.look_up(simple, known)}, {cell})"
        return "\n    ".join(["CASE", *lines, f"ELSE {cell} END"]) if lines else cell


def _literals(column: Column, dialect: Dialect, codes: dict[str, float]) -> dict[str, str]:
    return {
        dialect.text(text): dialect.text(column.categories[int(code)])
        for text, code in codes.items()
        if not isnan(code)
    }


def _character_table(spellings: Iterable[str], dialect: Dialect) -> dict[str, str]:
    """The characters that the database is to replace, of those that could lead to a match."""
    letters = sorted(set("".join(spellings)))
    plain = {"", *map(fold, letters), *letters}
    table = {char: simple for char, simple in TYPOGRAPHY.items() if simple in plain}
    for char in letters:
        lower = char.casefold()
        if lower != char and len(lower) == 1 and (char.isascii() or dialect.folds_any_letter):
            table[char] = lower
    return table
