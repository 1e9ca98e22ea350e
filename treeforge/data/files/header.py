"""Find the separator and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from treeforge.data.files.options import ReadOptions
from treeforge.data.names import default_names
from treeforge.data.notation import amounts
from treeforge.data.spelling import MISSING_MARKERS

_SEPARATORS = "\t;|,"  # the comma last: on a tie, it is more likely a decimal mark
_NUMBER = re.compile(r"[-+]?[.,]?\d[-\d.,/: ]*(e[-+]?\d+)?", re.IGNORECASE)  # or a numeric date
_SPACED_NUMBERS = re.compile(r"(?:[-+.\de]+|nan|-?inf)(?: (?:[-+.\de]+|nan|-?inf))+\s*")
_QUOTED_NAMES = re.compile(r'"[^"]*"(?:[\t;, ]"[^"]*")*\s*')


class Header(NamedTuple):
    """The top of a table: `n_titles` lines precede it, and `n_lines` its first row of data.

    `fault` says why the table cannot be read so, to follow the name of the file.
    """

    separator: str
    names: list[str]
    n_titles: int
    n_lines: int
    fault: str | None


class _Row(NamedTuple):
    cells: list[str]
    start: int
    stop: int


def find_header(lines: list[str], options: ReadOptions, expected: Sequence[str]) -> Header | None:
    """The line with most `expected` names, or else the first full line; None if all are empty."""
    wanted = {name.strip().casefold() for name in expected if not options.no_header}
    is_spaced = all(_SPACED_NUMBERS.fullmatch(line) for line in lines if line.strip())
    separators = options.separator or (" " if is_spaced else _SEPARATORS)  # as numpy.savetxt writes
    header = _best_header(lines, separators, options, expected, wanted)
    if header is None or (
        separators != " " and (len(header.names) > 1 or header.names[0].casefold() in wanted)
    ):
        return header
    rows = [line.strip() for line in lines[header.n_titles :] if line.strip()]
    is_quoted = all(row[0] == row[-1] == '"' for row in rows)
    if len(header.names) == 1 and is_quoted and set(header.names[0]) & set(_SEPARATORS):
        fault = "has each line in quotes as a whole, so it is one column. Save it without them."
        return header._replace(fault=fault)
    if len({len(row.split()) for row in rows[1:]}) == 1 and any("  " in row for row in rows):
        fault = "has columns aligned with runs of spaces. Save it with commas or tabs between them."
        return header._replace(fault=fault)
    spaced = None if options.separator else _best_header(lines, " ", options, expected, wanted)
    return spaced if spaced and wanted & set(map(str.casefold, spaced.names)) else header


def _best_header(
    lines: list[str],
    separators: str,
    options: ReadOptions,
    expected: Sequence[str],
    wanted: set[str],
) -> Header | None:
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
        return Header(separator, list(default_names(len(cells))), start, start, None)
    fault, rows = None, [row.cells for row in below]
    if options.skip_rows is None and _is_data(cells, rows, wanted):
        fault = (
            f"seems to have no header: {separator.join(cells)[:60]!r} is like the rows below it.\n"
            f"Pass --no-header, which names the columns x0, x1, ...; or --skip-rows {start} if "
            "that is the header."
        )
    elif options.skip_rows is None and _is_second_header(rows):
        fault = (
            f"seems to have a second header, or a row of units, in line {below[0].start + 1}: "
            f"{separator.join(rows[0])[:60]!r}.\nRemove that line, or pass --skip-rows {start} if "
            "it is data."
        )
    return Header(separator, _respelled(cells, expected), start, stop, fault)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader, rows, start = csv.reader(lines, delimiter=separator), [], 0
    with suppress(csv.Error):  # a huge cell; the rows above it are enough
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append(_Row([cell.strip() for cell in cells], start, reader.line_num))
            start = reader.line_num
    if _has_row_names(lines, rows):
        rows[0].cells.insert(0, "")
    return rows


def _has_row_names(lines: list[str], rows: list[_Row]) -> bool:
    """R's `write.table` quotes its names, and starts each row with one that the header lacks."""
    if len(rows) < 2 or not _QUOTED_NAMES.fullmatch(lines[rows[0].start]):
        return False
    header, *below = rows
    return (
        all(len(row.cells) == len(header.cells) + 1 for row in below)
        and all(lines[row.start].startswith('"') for row in below)
        and len({row.cells[0] for row in below}) == len(below)
        and any(row.cells[-1] for row in below)
        and len(header.cells) > 1  # or else it is a title
    )


def _is_second_header(rows: list[list[str]]) -> bool:
    """Whether the first row has no number, and no value that occurs below it, but has labels.

    A label is a word above numbers, or one that stands above several columns of few values.
    """
    below = [row for row in rows[1:] if len(row) == len(rows[0])]
    if len(below) < 2:
        return False
    is_above_numbers, above_few = False, Counter[str]()
    for label, *column in zip(rows[0], *below, strict=True):
        cells = list(filter(None, column))
        if not label or label.casefold() in MISSING_MARKERS:
            continue
        if label in cells or _NUMBER.match(label) or amounts(label):
            return False
        is_above_numbers |= bool(cells) and all(map(_NUMBER.fullmatch, cells))
        above_few[label] += 0 < 2 * len(set(cells)) <= len(cells)
    return is_above_numbers or max(above_few.values(), default=0) > 1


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
