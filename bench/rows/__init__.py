"""Every row of the benchmark, named group/case. Each module here lists its own as `ROWS`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib import import_module
from itertools import groupby
from pkgutil import iter_modules

from bench.measure import Row
from bench.rows.published import LEFT_OUT
from bench.targets import GROUPS

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
ROWS = sorted(
    (row for module in _MODULES for row in getattr(module, "ROWS", ())),
    key=lambda row: list(GROUPS).index(row.name.partition("/")[0]),
)


def _spread(rows: list[Row]) -> list[Row]:
    """The groups take turns, so that a run that is cut short has some rows of each."""
    place = {}
    for _, members in groupby(rows, lambda row: row.name.partition("/")[0]):
        names = [row.name for row in members]
        place.update({name: number / len(names) for number, name in enumerate(names)})
    return sorted(rows, key=lambda row: place[row.name])


def select(patterns: Sequence[str], quick: bool = False, published: bool = False) -> list[Row]:
    """The rows whose name matches any of the globs or substrings; all of them for none."""
    rows = [
        row
        for row in ROWS
        if (row.quick or not quick)
        and not (published and row.name in LEFT_OUT)
        and any(part in row.name or fnmatchcase(row.name, part) for part in patterns or [""])
    ]
    return _spread(rows) if published else rows
