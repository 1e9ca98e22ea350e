"""Every row of the benchmark, named group/case. Each module here lists its own as `ROWS`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from pkgutil import iter_modules

from bench.measure import Row
from bench.targets import GROUPS

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
ROWS = sorted(
    (row for module in _MODULES for row in getattr(module, "ROWS", ())),
    key=lambda row: list(GROUPS).index(row.name.partition("/")[0]),
)


def select(patterns: Sequence[str], quick: bool = False) -> list[Row]:
    """The rows whose name matches any of the globs or substrings; all of them for none."""
    return [
        row
        for row in ROWS
        if (row.quick or not quick)
        and any(part in row.name or fnmatchcase(row.name, part) for part in patterns or [""])
    ]
