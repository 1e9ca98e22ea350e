"""Find the separator and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from treeforge.data.files.options import ReadOptions
from treeforge.data.names import default_names
from treeforge.data.spelling import MISSING_MARKERS

_SEPARATORS = "\t;|,"  # the comma last: on a tie, it is more likely a decimal mark
_NUMBER = re.compile(r"[-+]?[.,]?\d[-\d.,/: ]*(e[-+]?\d+)?", re.IGNORECASE)  # or a numeric date
_SPACED_NUMBERS = re.compile(r"(?:[-+.\de]+|nan|-?inf)(?: (?:[-+.\de]+|nan|-?inf))+\s*")


class Header(NamedTuple):
    """The top of a table: `n_titles` lines precede it, and `n_lines` its first row of data."""

    separator: str
    names: list[str]
    n_titles: int
    n_lines: int
    looks_like_data: bool


class _Row(NamedTuple):
    cells: list[str]
    start: int
    stop: int


def find_header(lines: list[str], options: ReadOptions, expected: Sequence[str]) -> Header | None:
    """The line with most `expected` names, or else the first full line; None if all are empty."""
    wanted = {name.strip().casefold() for name in expected if not options.no_header}
    is_spaced = all(_SPACED_NUMBERS.fullmatch(line) for line in lines if line.strip())
    separators = options.separator or (" " if is_spaced else _SEPARATORS)  # as numpy.savetxt writes
    tables = {separator: _rows(lines, separator) for separator in separators}
    candidates = [
        (fitness, separator, position)
        for separator, rows in tables.items()
        for position, fitness in enumerate(_fitnesses(rows, wanted, options))
    ]
    if not candidates:
        return None
    _, separator, position = max(candidates, key=lambda candidate: candidate[0])
    (cells, start, stop), *below = tables[separator][position:]
    if options.no_header:
        return Header(separator, list(default_names(len(cells))), start, start, False)
    is_data = options.skip_rows is None and _is_data(cells, [row.cells for row in below], wanted)
    return Header(separator, _respelled(cells, expected), start, stop, is_data)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader, rows, start = csv.reader(lines, delimiter=separator), [], 0
    with suppress(csv.Error):  # a huge cell; the rows above it are enough
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append(_Row([cell.strip() for cell in cells], start, reader.line_num))
            start = reader.line_num
    return rows


def _fitnesses(rows: list[_Row], wanted: set[str], options: ReadOptions) -> Iterator[tuple]:
    """How well each row would do as the table's first."""
    widths = Counter(len(row.cells) for row in reversed(rows))
    for cells, _, _ in rows if options.skip_rows is None else rows[:1]:
        ((width, n_regular),) = widths.most_common(1)
        # A spreadsheet pads its title rows with empty cells; a row of data may be as empty.
        is_filled = 2 * (sum(map(bool, cells[1:])) + 1) > width and (width == 1 or any(cells[1:]))
        is_full = len(cells) == width and (is_filled or options.no_header)
        n_wanted = len(wanted.intersection(map(str.casefold, cells)))
        yield n_wanted, is_full and width > 1, n_regular, is_full


def _is_data(names: list[str], below: list[list[str]], wanted: set[str]) -> bool:
    """Whether a supposed header resembles the rows below it."""
    numbered = list(filter(_NUMBER.fullmatch, names))
    numbers = set(numbered)
    is_counting = numbered == [str(position) for position in range(len(numbered))]
    if is_counting and (len(numbered) > 1 or numbered == names):
        return False  # as pandas names columns
    below = [row for row in below if len(row) == len(names) and row != names]
    recurring = set()
    for position, name in enumerate(names):
        cells = [row[position] for row in below if row[position]]
        if name in cells:
            recurring.add(name)
        elif name and name not in numbers and name.casefold() not in MISSING_MARKERS:
            n_numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            if 2 * n_numbers > len(cells):
                return False  # a word above numbers
    if named := {name for name in names if name.casefold() in wanted}:
        n_alike = sum(name in numbers or name in recurring for name in names)
        return named <= recurring and 2 * n_alike > len(names)
    return bool(numbers or recurring)


def _respelled(names: list[str], expected: Sequence[str]) -> list[str]:
    """The header, with each name that differs from an expected one only in case spelled like it."""
    absent = {name.strip().casefold(): name for name in set(expected).difference(names)}
    present = set(expected).intersection(names)
    return [name if name in present else absent.get(name.casefold(), name) for name in names]
