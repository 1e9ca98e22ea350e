"""Read a table file whole, and type its columns for training."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.atomic import FilePath
from treeforge.data.cells import is_text
from treeforge.data.files.columns import (
    Parser,
    guess_kind,
    markers_in,
    text_gaps,
)
from treeforge.data.files.opening import DEFAULTS, File, open_file, require_columns
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.parquet import ParquetFiles
from treeforge.data.files.text import blank, first_misfit, respelled, skipped_note, tidy

_ROW_LABELS = re.compile(r"|__index_level_\d+__|Unnamed: \d+")  # what pandas and R leave behind


class TrainingData(NamedTuple):
    """A typed table. `notes` are sentences for the user on choices made while reading."""

    features: pa.Table
    target: pa.ChunkedArray
    notes: list[str]


def read_training(path: FilePath, target: str, options: ReadOptions = DEFAULTS) -> TrainingData:
    """Read a whole file and type each column as numbers, booleans, dates, durations or text.

    Columns in `options.categorical` come back as text or dictionaries, so the features need no
    `categorical_features`. Columns with no name, such as saved row labels, are left out.
    """
    file, names, notes = open_training(path, target, options)
    if isinstance(file, ParquetFiles):
        file.require_common_types(names)
    blocks = list(file.batches(names))
    table = pa.concat_tables([block.table for block in blocks], promote_options="permissive")
    notes += skipped_note(blocks[-1].n_skipped)
    if not table.num_rows:
        raise ValueError(f"{path} has a header but no rows.")
    table = type_table(table, file, options, notes)
    return TrainingData(table.drop_columns([target]), table[target], notes)


def open_training(
    path: FilePath, target: str, options: ReadOptions
) -> tuple[File, list[str], list[str]]:
    """The file, the names of the columns to train on, target included, and notes on the choice."""
    mentioned = [target, *options.categorical, *options.numeric]
    file = open_file(path, options, [*mentioned, *options.drop])
    require_columns(path, file, [*mentioned, *options.drop])
    if target in options.drop:
        raise ValueError(f"Column {target!r} is both the target and in --drop.")
    unnamed = {name for name in file.names if _ROW_LABELS.fullmatch(name)} - set(mentioned)
    index = file.row_labels.difference(mentioned, unnamed, options.drop)
    left_out = {*unnamed, *index, *options.drop}
    names = [name for name in file.names if name not in left_out]
    require_columns(path, file, names)
    if len(names) < 2:
        raise ValueError(f"{path} has no column to learn from besides {target!r}.")
    notes = [f"Left out {name!r}, which is a pandas index." for name in sorted(index)]
    return file, names, notes + ["Left out the columns that have no name."] * bool(unnamed)


def type_table(table: pa.Table, file: File, options: ReadOptions, notes: list[str]) -> pa.Table:
    """Columns of `file`, with each untyped one typed by its values. Adds to `notes`."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    written = {
        name: cells.cast(pa.large_string()).combine_chunks()
        for name, cells in columns.items()
        if name in file.untyped or (name in options.numeric and is_text(cells))
    }
    texts = {name: tidy(cells, options.na_values) for name, cells in written.items()}
    for name, cells in _type_texts(texts, options, file.separator == ",", notes).items():
        columns[name] = respelled(written[name], cells) if is_text(cells) else cells
    return with_categories(pa.table(columns), options.categorical)


def with_categories(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """`table`, in which those of the named columns that it has are text or dictionaries."""
    for position, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if name in names and not (is_text(cells) or pa.types.is_dictionary(cells.type)):
            table = table.set_column(position, name, pc.dictionary_encode(cells))
    return table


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
