"""CSV and its kin, as batches of text. Arrow parses; this module finds the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from treeforge.data.files.options import ReadOptions

_SEPARATORS = "\t;|,"  # the comma last: on a tie, it is more likely a decimal mark
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_HEAD_LINES = 200
_BLOCK_BYTES = 1 << 20  # also the longest row
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class _Header(NamedTuple):
    fitness: tuple[int, ...]
    separator: str
    names: list[str]
    last_line: int


class DelimitedFile:
    """A text table, headed by the line with most `expected` names, or else the first full line."""

    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str]) -> None:
        self._path, self._options = path, options
        with self._explained(), self._open() as content:
            text = io.TextIOWrapper(content, options.encoding, newline="")
            skipped = options.skip_rows or 0
            lines = list(islice(text, skipped, skipped + _HEAD_LINES))
            if any("\0" in line for line in lines):
                raise ValueError(
                    f"{path} holds NUL bytes, so it is damaged or not {options.encoding} text. "
                    "If it is UTF-16, pass --encoding utf-16."
                )
            if lines:
                lines[0] = lines[0].removeprefix("\ufeff")
            wanted = {name.strip().casefold() for name in expected}
            header = max(
                (
                    candidate
                    for separator in options.separator or _SEPARATORS
                    for candidate in _headers(lines, separator, wanted, options.skip_rows is None)
                ),
                key=lambda candidate: candidate.fitness,
                default=None,
            )
        if header is None:
            raise ValueError(f"{path} is empty.")
        self.separator, self.names = header.separator, _respelled(header.names, expected)
        self.untyped = set(self.names)
        self._header_lines = skipped + header.last_line
        self._has_rows = len(lines) > header.last_line
        is_named = header.fitness[0] or options.skip_rows is not None
        is_numbered = self.names == [str(position) for position in range(len(self.names))]
        if not (is_named or is_numbered) and all(map(_NUMBER.fullmatch, self.names)):
            raise ValueError(f"{path} has no header: add a line of column names above the rows.")

    def batches(self, names: Sequence[str]) -> Iterator[tuple[pa.Table, float]]:
        """The named columns as text, without the empty rows, and the share of the file read."""
        labels = [str(position) for position in range(len(self.names))]
        positions = [self.names.index(name) for name in names]
        if not self._has_rows:
            yield pa.schema(dict.fromkeys(names, pa.string())).empty_table(), 1.0
            return
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if not row.text.replace(self.separator, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        with self._explained(ragged), self._open() as content:
            reader = arrow_csv.open_csv(
                content,
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    skip_rows=self._header_lines,
                    column_names=labels,
                    encoding=self._options.encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged_row,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
            )
            size = self._path.stat().st_size
            is_plain = self._path.suffix.lower() not in _COMPRESSIONS
            n_blocks, last = 0, None
            for n_blocks, batch in enumerate(reader, 1):
                self._refuse_open_quote(batch)
                rows = _without_empty_rows(batch)
                last = rows if rows.num_rows else last
                table = pa.table(rows).select(positions)
                share = min(1.0, n_blocks * _BLOCK_BYTES / size) if is_plain else 0.0
                yield table.rename_columns(list(names)), share
            if last is not None:
                self._refuse_total(last)
            if not n_blocks:
                yield reader.schema.empty_table().select(positions).rename_columns(list(names)), 1.0

    def _open(self) -> Any:
        compression = _COMPRESSIONS.get(self._path.suffix.lower())
        return pa.input_stream(pa.OSFile(str(self._path)), compression)

    def _refuse_open_quote(self, batch: pa.RecordBatch) -> None:
        """A quote that never closes makes one cell of the rest of the file."""
        cell = batch.columns[-1][-1].as_py() if batch.num_rows else ""
        first, *others = cell.splitlines() or [""]
        if others and all(row.count(self.separator) >= len(self.names) - 1 for row in others):
            raise ValueError(
                f"{self._path}: the quote before {first[:40]!r} in column {self.names[-1]!r} "
                "takes in the rows below it. Close or remove it."
            )

    def _refuse_total(self, rows: pa.RecordBatch) -> None:
        """A spreadsheet's closing row has a label seen nowhere above, then numbers and blanks."""
        cells = [column[-1].as_py().strip() for column in rows.columns]
        label, *others = [cell for cell in cells if cell] or [""]
        if not (_TOTAL.fullmatch(label) and "" in cells and rows.num_rows > 1):
            return
        is_new = label not in rows.column(cells.index(label))[:-1].to_pylist()
        if is_new and others and not any(re.search(r"[^\W\d]", cell) for cell in others):
            raise ValueError(f"{self._path} ends with a row of totals, {label!r}. Remove that row.")

    @contextmanager
    def _explained(self, ragged: Sequence[Any] = ()) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
            if ragged:
                row = ragged[0]
                problem = (
                    f"row {row.number} has {row.actual_columns} field(s) but the header has "
                    f"{row.expected_columns}: {row.text[:60]!r}. Mend or remove the row, or set "
                    "--separator or --skip-rows."
                )
            elif isinstance(error, UnicodeError) or "UTF8" in str(error):
                problem = (
                    f"not {self._options.encoding} text. Give its --encoding, such as cp1252 or "
                    "utf-16, or save it as CSV in UTF-8."
                )
            elif "straddl" in str(error):
                problem = f"a row is longer than {_BLOCK_BYTES:,} bytes, or a quote never closes."
            else:
                problem = str(error).splitlines()[0]
            raise ValueError(f"{self._path}: {problem}") from None


def _headers(lines: list[str], separator: str, wanted: set[str], search: bool) -> Iterator[_Header]:
    """The lines that could be the header under one separator, with how well each fits."""
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    with suppress(csv.Error):  # a huge cell; the rows above it are enough
        for row in reader:
            if any(map(str.strip, row)):
                rows.append(([cell.strip() for cell in row], reader.line_num))
    widths = Counter(len(row) for row, _ in reversed(rows))
    for row, last_line in rows if search else rows[:1]:
        ((width, n_regular),) = widths.most_common(1)
        # A spreadsheet pads its title rows with empty cells.
        is_full = len(row) == width and 2 * (sum(map(bool, row[1:])) + 1) > width
        is_full = is_full and (width == 1 or any(row[1:]))
        fitness = (
            len(wanted.intersection(map(str.casefold, row))),
            is_full and width > 1,
            n_regular,
            is_full,
        )
        yield _Header(fitness, separator, row, last_line)


def _respelled(names: list[str], expected: Sequence[str]) -> list[str]:
    """The header, with each name that differs from an expected one only in case spelled like it."""
    absent = {name.strip().casefold(): name for name in set(expected).difference(names)}
    present = set(expected).intersection(names)
    return [name if name in present else absent.get(name.casefold(), name) for name in names]


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns == 1:  # Arrow has dropped the empty lines; "" is a missing value
        return batch
    is_empty = pa.scalar(True)
    for cells in batch.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        if not pc.any(is_empty).as_py():
            return batch
    return batch.filter(pc.invert(is_empty))
