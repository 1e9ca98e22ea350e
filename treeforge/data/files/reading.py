"""Read a table file whole for training, or in batches for scoring."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.atomic import FilePath
from treeforge.data.cells import is_text
from treeforge.data.files.columns import (
    Parser,
    expected_kind,
    guess_kind,
    markers_in,
    read_for_column,
    text_gaps,
)
from treeforge.data.files.delimited import DelimitedFile
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.parquet import ParquetFiles, is_parquet
from treeforge.data.files.text import blank, first_misfit, tidy
from treeforge.data.schema import Column, Schema

_File = DelimitedFile | ParquetFiles
_DEFAULTS = ReadOptions()
_ROW_LABELS = re.compile(r"|__index_level_\d+__|Unnamed: \d+")  # what pandas and R leave behind


class TrainingData(NamedTuple):
    """A typed table. `notes` are sentences for the user on choices made while reading."""

    features: pa.Table
    target: pa.ChunkedArray
    notes: list[str]


class Batch(NamedTuple):
    """Consecutive rows of a file.

    `features` is a frame for `predict`. `kept` maps each passed-through column to its cells as
    written. `target` holds the true values, if asked for. `progress` is the share of the file read
    so far; it stays 0 for compressed text.
    """

    features: Any
    kept: dict[str, Any]
    target: Any
    progress: float


def read_training(path: FilePath, target: str, options: ReadOptions = _DEFAULTS) -> TrainingData:
    """Read a whole file and type each column as numbers, booleans, dates, durations or text.

    Columns in `options.categorical` come back as text or dictionaries, so the features need no
    `categorical_features`. Columns with no name, such as saved row labels, are left out.
    """
    mentioned = [target, *options.categorical, *options.numeric]
    file = _open(path, options, [*mentioned, *options.drop])
    _require(path, file, [*mentioned, *options.drop])
    if target in options.drop:
        raise ValueError(f"Column {target!r} is both the target and in --drop.")
    unnamed = {name for name in file.names if _ROW_LABELS.fullmatch(name)} - set(mentioned)
    names = [name for name in file.names if name not in unnamed and name not in options.drop]
    _require(path, file, names)
    if len(names) < 2:
        raise ValueError(f"{path} has no column to learn from besides {target!r}.")
    tables = [table for table, _ in file.batches(names)]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The files in {path} differ in their types: {error}") from None
    if not table.num_rows:
        raise ValueError(f"{path} has a header but no rows.")
    notes = ["Left out the columns that have no name."] if unnamed else []
    columns = dict(zip(names, table.columns, strict=True))
    texts = {
        name: tidy(cells.cast(pa.large_string()).combine_chunks(), options.na_values)
        for name, cells in columns.items()
        if name in file.untyped or (name in options.numeric and is_text(cells))
    }
    columns.update(_type_texts(texts, options, file.separator == ",", notes))
    for name in options.categorical:
        if not (is_text(columns[name]) or pa.types.is_dictionary(columns[name].type)):
            columns[name] = pc.dictionary_encode(columns[name])
    table = pa.table(columns)
    return TrainingData(table.drop_columns([target]), table[target], notes)


def _type_texts(
    texts: dict[str, Any], options: ReadOptions, is_csv: bool, notes: list[str]
) -> dict[str, Any]:
    kinds = dict.fromkeys(options.numeric, "number") | dict.fromkeys(options.categorical, "text")
    kinds = {name: kinds.get(name) or guess_kind(name, cells) for name, cells in texts.items()}
    parser = Parser(options, is_csv, lambda kind: (texts[n] for n in texts if kinds[n] == kind))
    typed, file_markers = {}, set()
    for name, cells in texts.items():
        if kinds[name] not in ("text", "code"):
            try:
                typed[name] = parser.parse(name, cells, kinds[name])
            except ValueError as error:
                advice = f"To read the column as categories, pass --categorical {name!r}."
                message = str(error) if "--categorical" in str(error) else f"{error}\n{advice}"
                raise ValueError(message) from None
            if _has_more_gaps(typed[name], cells):
                file_markers |= markers_in(cells)
    for name in (name for name in texts if name not in typed):
        cells = texts[name]
        gaps = sorted(text_gaps(cells, file_markers))
        if gaps:
            cells = blank(cells, pc.is_in(cells, pa.array(gaps)))
            notes.append(f"Read {gaps[0]!r} in column {name!r} as a gap, as among the numbers.")
        if kinds[name] == "code":
            notes.append(
                f"Read column {name!r} as categories, for its leading zeros; "
                f"--numeric {name!r} reads it as numbers."
            )
        elif name in options.categorical and first_misfit(cells, r"0|-?[1-9]\d{0,17}") is None:
            cells = cells.cast(pa.int64())  # as pandas would hand them to the model
        typed[name] = cells
    return typed


def _has_more_gaps(values: Any, cells: Any) -> bool:
    return bool(pc.sum(pc.is_null(values, nan_is_null=True)).as_py() > cells.null_count)


def stream(
    path: FilePath,
    schema: Schema,
    options: ReadOptions = _DEFAULTS,
    keep: Sequence[str] = (),
    target: Column | None = None,
) -> Iterator[Batch]:
    """The rows of a file in order, in batches of bounded size, typed as `schema` expects.

    `keep` names columns to pass through untouched. `target` describes a column of true values:
    `Column(name, "number")`, or `Column(name, "category", classes)` with plain Python classes.
    A model without column names takes, by position, all columns but those kept, dropped or the
    target. A file with no rows gives one empty batch. An absent column raises at the call.
    """
    names = [str(name) for name in schema.names]
    others = [*keep, *([str(target.name)] if target else [])]
    file = _open(path, options, names + others)
    if not schema.named and not set(names).issubset(file.names):
        names = [name for name in file.names if name and name not in (*others, *options.drop)]
        if len(names) != len(schema.columns):
            raise ValueError(
                f"{path} has {len(names)} feature columns, but the model, which has no column "
                f"names, takes {len(schema.columns)}. Leave columns out with --drop."
            )
    _require(path, file, names + others)
    return _batches(file, options, list(zip(names, schema.columns, strict=True)), keep, target)


def _batches(
    file: _File,
    options: ReadOptions,
    features: list[tuple[str, Column]],
    keep: Sequence[str],
    target: Column | None,
) -> Iterator[Batch]:
    wanted = features + ([(str(target.name), target)] if target else [])

    def scan(kind: str) -> Iterator[Any]:
        names = list({name: 0 for name, column in wanted if expected_kind(column) == kind})
        for table, _ in file.batches(names) if names else ():
            for cells in filter(is_text, table.columns):
                yield tidy(cells, options.na_values)

    parser = Parser(options, file.separator == ",", scan)

    def typed(table: pa.Table, name: str, column: Column) -> Any:
        cells = table[name]
        if name in file.untyped or (is_text(cells) and "text" not in column.families):
            return read_for_column(column, cells.combine_chunks(), parser, options.na_values)
        return cells

    for table, progress in file.batches(list(dict.fromkeys([*dict(wanted), *keep]))):
        values = [typed(table, name, column) for name, column in wanted]
        truth = values.pop() if target else None
        frame = _frame([column.name for _, column in features], values)
        yield Batch(frame, {name: table[name] for name in keep}, truth, progress)


def _frame(names: list[Any], columns: list[Any]) -> Any:
    """An Arrow table, unless a name or a column needs Python objects."""
    is_arrow = [isinstance(cells, (pa.Array, pa.ChunkedArray)) for cells in columns]
    if all(is_arrow) and all(isinstance(name, str) for name in names):
        return pa.table(columns, names)
    return pd.DataFrame(
        {
            name: pd.arrays.ArrowExtensionArray(cells) if arrow else pd.Series(cells, dtype=object)
            for name, cells, arrow in zip(names, columns, is_arrow, strict=True)
        }
    )


def _open(path: FilePath, options: ReadOptions, expected: Sequence[str]) -> _File:
    location = Path(path)
    if not location.exists():
        raise FileNotFoundError(f"There is no local file or folder {path}.")
    if not (location.is_dir() or location.is_file()):
        raise ValueError(f"{path} is not a regular file; save the data to one first.")
    if location.suffix.lower() in (".xls", ".xlsx", ".ods", ".zip", ".json", ".jsonl"):
        raise ValueError(f"{path} is not CSV, TSV or Parquet; save it as one of those.")
    if location.is_dir() or is_parquet(location):
        return ParquetFiles(location)
    return DelimitedFile(location, options, expected)


def _require(path: FilePath, file: _File, names: Sequence[str]) -> None:
    counts = Counter(file.names)
    for name in names:
        if counts[name] > 1:
            raise ValueError(f"{path} has {counts[name]} columns named {name!r}; rename one.")
        if not counts[name]:
            by_case = {other.lower(): other for other in file.names}
            close = get_close_matches(name.lower(), by_case, n=1)
            shown = ", ".join(repr(other[:40]) for other in file.names[:8])
            more = ", ..." if len(file.names) > 8 else "."
            hint = f"Did you mean {by_case[close[0]]!r}?" if close else f"It has {shown}{more}"
            raise ValueError(f"{path} has no column {name!r}. {hint}")
