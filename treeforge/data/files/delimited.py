"""CSV and its kin, as batches of text. Arrow parses them."""

import codecs
import csv
import io
import lzma
import re
import time
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from treeforge.data.files.header import find_header
from treeforge.data.files.options import RawRows, ReadOptions
from treeforge.data.quantities import any_true

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
_HEAD_LINES = 200
_BLOCK_BYTES = 1 << 20  # also the longest row
_RELEASE_SECONDS = 1.0
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_WORD = re.compile(r"(?!e[-+]?\d)[^\W\d]", re.IGNORECASE)


class DelimitedFile:
    """A text table, headed by the line with most `expected` names, or else the first full line."""

    row_labels: frozenset[str] = frozenset()

    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str]) -> None:
        self._path, self._options = path, options
        self._compression = _COMPRESSIONS.get(path.suffix.lower())
        skipped = options.skip_rows or 0
        with self._explained(), self._open_text() as text:
            lines = list(islice(text, skipped, skipped + _HEAD_LINES))
        if any("\0" in line for line in lines):
            raise ValueError(
                f"{path} holds NUL bytes, so it is damaged or not {options.encoding} text. "
                "If it is UTF-16, pass --encoding utf-16."
            )
        if lines:
            lines[0] = lines[0].removeprefix("\ufeff")
        header = find_header(lines, options, expected)
        if header is None:
            raise ValueError(f"{path} is empty.")
        if header.fault:
            raise ValueError(f"{path} {header.fault}")
        self.separator, self.names = header.separator, header.names
        self.untyped = set(self.names)
        self._n_titles, self._n_head_lines = skipped + header.n_titles, skipped + header.n_lines
        self._has_rows = len(lines) > header.n_lines

    def batches(self, names: Sequence[str]) -> Generator[RawRows, None, None]:
        """The named columns as text, without the empty rows. There is at least one block."""
        positions = [self.names.index(name) for name in names]
        size, n_skipped, are_quotes_sound = self._path.stat().st_size, self._n_titles, False
        latest: list[pa.RecordBatch] = []
        for n_blocks, (batch, n_blank) in enumerate(self._parsed() if self._has_rows else (), 1):
            if not are_quotes_sound and any(map(self._may_hold_rows, batch.columns)):
                self._refuse_open_quote()
                are_quotes_sound = True
            rows = _without_empty_rows(batch)
            n_skipped += batch.num_rows - rows.num_rows + n_blank
            latest = [*latest[-1:], rows] if rows.num_rows else latest
            share = 0.0 if self._compression else min(1.0, n_blocks * _BLOCK_BYTES / size)
            table = pa.table(rows).select(positions).rename_columns(list(names))
            yield RawRows(table, share, n_skipped)
        if latest:
            self._refuse_total(pa.Table.from_batches(latest))
        else:
            yield RawRows(
                pa.schema(dict.fromkeys(names, pa.string())).empty_table(), 1.0, n_skipped
            )

    def _parsed(self) -> Iterator[tuple[pa.RecordBatch, int]]:
        """Each block's cells, and the number of blank lines that Arrow has dropped from it."""
        labels = [str(position) for position in range(len(self.names))]
        blank: list[int] = []
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if not row.text.replace(self.separator, "").strip():
                blank.append(row.number)
                return "skip"
            ragged.append(row)
            return "error"

        decoder = codecs.getincrementaldecoder(self._options.encoding)()
        is_utf8 = codecs.lookup(self._options.encoding).name == "utf-8"
        with self._explained(ragged):
            lent: dict[str, Any] = {
                "file": self._open(),
                "handler": partial(on_ragged_row),
                "recoder": lambda data: decoder.decode(data, not data).encode(),
            }
            try:
                for batch in arrow_csv.open_csv(
                    lent["file"]
                    if is_utf8
                    else pa.TransformInputStream(
                        pa.input_stream(lent["file"], None), lent["recoder"]
                    ),
                    arrow_csv.ReadOptions(
                        use_threads=False,
                        block_size=_BLOCK_BYTES,
                        skip_rows=self._n_head_lines,
                        column_names=labels,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=lent["handler"],
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(labels, pa.string()),
                        # In a lone column, null is an empty line, and "" a missing value.
                        strings_can_be_null=len(labels) == 1,
                        null_values=[""],
                        quoted_strings_can_be_null=False,
                    ),
                ):
                    yield batch, len(blank)
                    blank.clear()
            finally:
                lent["file"].close()
                _await_release(lent)

    def _open(self) -> Any:
        if self._compression == "xz":  # Arrow lacks it
            return lzma.open(self._path)
        return pa.input_stream(pa.OSFile(str(self._path)), self._compression)

    def _open_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open(), self._options.encoding, newline="")

    def _may_hold_rows(self, cells: pa.Array) -> bool:
        """Whether a cell has several lines, and as many separators as a row."""
        content = cells.buffers()[2].to_pybytes()
        if b"\n" not in content and b"\r" not in content:
            return False
        cells = cells.filter(pc.match_substring_regex(cells, "[\r\n]"))
        n_separators = pc.count_substring(cells, self.separator)
        return any_true(pc.greater_equal(n_separators, len(self.names) - 1))

    def _refuse_open_quote(self) -> None:
        """Arrow lets a stray quote make one cell of the rows below it; a strict parser does not."""
        with self._explained(), self._open_text() as text:
            lines = islice(text, self._n_head_lines, None)
            reader = csv.reader(lines, delimiter=self.separator, strict=True)
            while True:
                start = reader.line_num + 1
                try:
                    if next(reader, None) is None:
                        return
                except csv.Error:
                    if reader.line_num > start:
                        raise ValueError(
                            f"{self._path}: a quote in line {self._n_head_lines + start:,} takes "
                            "in the rows below it. Close or remove it."
                        ) from None

    def _refuse_total(self, rows: pa.Table) -> None:
        """A spreadsheet's closing row has a label seen nowhere above, then numbers and blanks."""
        cells = [column[-1].as_py().strip() for column in rows.columns]
        label, *others = [cell for cell in cells if cell] or [""]
        if not (_TOTAL.fullmatch(label) and others and rows.num_rows > 1):
            return
        above = pc.utf8_trim_whitespace(rows.column(cells.index(label))[:-1])
        if not any_true(pc.equal(above, label)) and not any(map(_WORD.search, others)):
            raise ValueError(
                f"{self._path} ends with a row of totals, {label!r}. Remove that row, or move it "
                "up if it is data."
            )

    @contextmanager
    def _explained(self, ragged: Sequence[Any] = ()) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid, lzma.LZMAError, EOFError, OSError) as error:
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


def _await_release(lent: dict[str, Any]) -> None:
    """Drop the objects that were lent to Arrow, and wait until its threads have dropped them too.

    Those threads cannot be joined, and one that touches a Python object while the interpreter
    exits aborts the process.
    """
    watched = [weakref.ref(one) for one in lent.values() if not isinstance(one, pa.NativeFile)]
    lent.clear()
    deadline = time.monotonic() + _RELEASE_SECONDS  # an error's traceback may hold one for good
    while any(one() is not None for one in watched) and time.monotonic() < deadline:
        time.sleep(0.001)


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns == 1:
        return batch.drop_null()
    is_empty = pa.scalar(True)
    for cells in batch.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        if not pc.any(is_empty).as_py():
            return batch
    return batch.filter(pc.invert(is_empty))
