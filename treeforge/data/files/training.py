"""Read a table file whole, and type its columns for training."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.atomic import FilePath
from treeforge.data.cells import is_text
from treeforge.data.files.columns import guess_kind, markers_in, text_markers
from treeforge.data.files.conventions import Parser, typed_markers, without_marked
from treeforge.data.files.dates import refuse_split_century
from treeforge.data.files.opening import DEFAULTS, File, open_file, require_columns
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.parquet import ParquetFiles
from treeforge.data.files.text import blank, first_misfit, respelled, skipped_note, tidy
from treeforge.data.scalars import to_microseconds
from treeforge.data.schema import Conventions, reading_note

_ROW_LABELS = re.compile(r"|__index_level_\d+__|Unnamed: \d+")  # what pandas and R leave behind


class TrainingData(NamedTuple):
    """A typed table, as `read_training` gives it.

    Attributes
    ----------
    features : pyarrow.Table
        The columns to learn from.
    target : pyarrow.ChunkedArray
        The column to predict.
    notes : list of str
        Sentences for the user on choices made while reading.
    conventions : Conventions
        The file's markers of missing values, decimal mark and date order.
    markers : dict
        By column, the further values that were read as missing.
    """

    features: pa.Table
    target: pa.ChunkedArray
    notes: list[str]
    conventions: Conventions
    markers: dict[str, list[Any]]


def read_training(path: FilePath, target: str, options: ReadOptions = DEFAULTS) -> TrainingData:
    """Read a whole file, and type each column as numbers, booleans, dates, durations or text.

    Parameters
    ----------
    path : str or path
        CSV, TSV, Parquet or a folder of Parquet.
    target : str
        The name of the column to predict.
    options : ReadOptions, optional
        What the file itself does not show.

    Returns
    -------
    TrainingData
        `features` and `target` are ready for `fit`: columns of codes come as dictionaries, so
        they need no `categorical_features`. Row labels saved by pandas or R are left out. A model
        fitted on them remembers the file's markers, decimal mark and date order.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "sales.csv")
    >>> _ = path.write_text("price;sold\\n1.234,5;yes\\n")
    >>> read_training(path, target="sold").features.to_pydict()
    {'price': [1234.5]}
    """
    file, names, notes = open_training(path, target, options)
    if isinstance(file, ParquetFiles):
        file.require_common_types(names)
    blocks = list(file.batches(names))
    table = pa.concat_tables([block.table for block in blocks], promote_options="permissive")
    notes += skipped_note(blocks[-1].n_skipped)
    if not table.num_rows:
        raise ValueError(f"{path} has a header but no rows.")
    table, conventions, markers = type_table(table, file, options, notes)
    if options.no_header and not isinstance(file, ParquetFiles):
        conventions = replace(conventions, headerless_width=len(file.names))
    markers |= date_markers(table.schema, conventions)
    features = table.drop_columns([target])
    features = features.replace_schema_metadata(reading_note(conventions, markers))
    return TrainingData(features, table[target], notes, conventions, markers)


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


def type_table(
    table: pa.Table, file: File, options: ReadOptions, notes: list[str]
) -> tuple[pa.Table, Conventions, dict[str, list[Any]]]:
    """The table with its untyped columns typed, and how it was read. Adds to `notes`."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    written = {
        name: cells.cast(pa.large_string()).combine_chunks()
        for name, cells in columns.items()
        if name in file.untyped or (name in options.numeric and is_text(cells))
    }
    texts = {name: tidy(cells, options.na_values) for name, cells in written.items()}
    kinds = dict.fromkeys(options.numeric, "number") | dict.fromkeys(options.categorical, "text")
    kinds = {name: kinds.get(name) or guess_kind(name, cells) for name, cells in texts.items()}
    parser = Parser(
        options, file.separator == ",", lambda kind: (texts[n] for n in texts if kinds[n] == kind)
    )
    typed, file_markers = _parse(texts, kinds, parser)
    columns |= typed
    markers, categorical = {}, set(options.categorical)
    for name in (name for name in texts if name not in typed):
        cells = texts[name]
        if found := sorted(text_markers(cells, file_markers)):
            markers[name], cells = found, blank(cells, pc.is_in(cells, pa.array(found)))
            notes.append(f"Read {found[0]!r} in column {name!r} as missing, as among the numbers.")
        if kinds[name] == "code":
            categorical.add(name)
            notes.append(
                f"Read column {name!r} as categories, for its leading zeros; "
                f"--numeric {name!r} reads it as numbers."
            )
        if name in options.categorical and first_misfit(cells, r"0|-?[1-9]\d{0,17}") is None:
            columns[name] = cells.cast(pa.int64())  # as pandas would hand them to the model
        else:
            columns[name] = respelled(written[name], cells)
    conventions = parser.conventions()
    return finished(columns, categorical, conventions), conventions, markers


def finished(columns: dict[str, Any], categorical: Any, conventions: Conventions) -> pa.Table:
    """Typed columns as a table: null for the markers, and dictionaries for the `categorical`."""
    columns = {name: without_marked(cells, conventions) for name, cells in columns.items()}
    for name, cells in columns.items():
        if name in categorical and not pa.types.is_dictionary(cells.type):
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            categories = cells.unique().drop_null().sort()
            columns[name] = pa.DictionaryArray.from_arrays(
                pc.index_in(cells, categories), categories
            )
    return pa.table(columns)


def date_markers(types: pa.Schema, conventions: Conventions) -> dict[str, list[Any]]:
    """For each column of dates, those that mean missing, as a model encodes them."""
    return {
        field.name: [to_microseconds(m.as_py()) for m in typed_markers(field.type, conventions)]
        for field in types
        if pa.types.is_temporal(field.type)
    }


def _parse(
    texts: dict[str, Any], kinds: dict[str, str], parser: Parser
) -> tuple[dict[str, Any], set[str]]:
    """The columns that are not text, and the markers found among their values."""
    typed, file_markers = {}, set()
    for name, cells in texts.items():
        if kinds[name] not in ("text", "code"):
            try:
                typed[name] = parser.parse(name, cells, kinds[name])
                if kinds[name] == "datetime":
                    refuse_split_century(name, cells, typed[name])
            except ValueError as error:
                advice = f"To read the column as categories, pass --categorical {name!r}."
                message = str(error) if "--categorical" in str(error) else f"{error}\n{advice}"
                raise ValueError(message) from None
            if _has_more_missing(typed[name], cells):
                file_markers |= markers_in(cells)
    return typed, file_markers


def _has_more_missing(values: Any, cells: Any) -> bool:
    return bool(pc.sum(pc.is_null(values, nan_is_null=True)).as_py() > cells.null_count)
