"""Every row of the benchmark, named group/case."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from bench.measure import Row
from bench.rows import classic, deployment, fitting, growth, parity, predicting

ROWS = [
    row for part in (fitting, predicting, classic, parity, growth, deployment) for row in part.ROWS
]


def select(patterns: Sequence[str], quick: bool = False) -> list[Row]:
    """The rows whose name matches any of the globs or substrings; all of them for none."""
    return [
        row
        for row in ROWS
        if (row.quick or not quick)
        and any(part in row.name or fnmatchcase(row.name, part) for part in patterns or [""])
    ]
