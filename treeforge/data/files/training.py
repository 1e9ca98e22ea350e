"""Read a table file whole, and type its columns for training."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.atomic import FilePath
from treeforge.data.cells import is_text
from treeforge.data.files.conventions import Parser, advising, typed_markers, without_marked
from treeforge.data.files.opening import File, open_file, require_columns
from treeforge.data.files.options import DEFAULTS, ReadOptions, skipped_note
from treeforge.data.files.parquet import ParquetFiles
from treeforge.data.notation import Notation
from treeforge.data.quantities import (
    MANY_VALUES,
    any_true,
    blank,
    first_misfit,
    guess_kind,
    is_marker,
    learn,
    learn_typed_text,
    tidy,
    without_markers,
)
from treeforge.data.scalars import to_microseconds
from treeforge.data.schema import Conventions, reading_note
from treeforge.data.spelling import untypeset

_ROW_LABELS = re.compile(r"|__index_level_\d+__|Unnamed: \d+")  # what pandas and R leave behind


class TrainingData(NamedTuple):
    """A typed table, as `read_training` gives it.

    Attributes
    ----------
    features : pyarrow.Table
        The columns to learn from.
    target : pyarrow.ChunkedArray or None
        The column to predict.
    notes : list of str
        Sentences for the user on choices made while reading.
    conventions : Conventions
        The file's markers of missing values, decimal mark and date order.
    markers : dict
        By column, the further values that were read as missing.
    """

    features: pa.Table
    target: Any
    notes: list[str]
    conventions: Conventions
    markers: dict[str, list[Any]]


def read_training(
    path: FilePath, target: str | None, options: ReadOptions = DEFAULTS
) -> TrainingData:
    """Read a whole file, and type each column as numbers, booleans, dates, durations or text.

    Parameters
    ----------
    path : str or path
        CSV, TSV, Parquet or a folder of Parquet.
    target : str or None
        The name of the column to predict, if there is one.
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
    table, own = _read_typed_text(table, file, options, target)
    table, conventions, markers, notations = type_table(table, file, options, notes)
    if options.no_header and not isinstance(file, ParquetFiles):
        conventions = replace(conventions, headerless_width=len(file.names))
    markers |= date_markers(table.schema, conventions)
    labels = None if target is None else table[target]
    features = table if target is None else table.drop_columns([target])
    features = features.replace_schema_metadata(reading_note(conventions, markers, notations | own))
    return TrainingData(features, labels, notes, conventions, markers)


def open_training(
    path: FilePath, target: str | None, options: ReadOptions
) -> tuple[File, list[str], list[str]]:
    """The file, the names of the columns to train on, target included, and notes on the choice."""
    targets = [] if target is None else [target]
    mentioned = [*targets, *options.categorical, *options.numeric]
    file = open_file(path, options, [*mentioned, *options.drop])
    require_columns(path, file, [*mentioned, *options.drop])
    if target in options.drop:
        raise ValueError(f"Column {target!r} is both the target and in --drop.")
    unnamed = {name for name in file.names if _ROW_LABELS.fullmatch(name)} - set(mentioned)
    index = file.row_labels.difference(mentioned, unnamed, options.drop)
    left_out = {*unnamed, *index, *options.drop}
    names = [name for name in file.names if name not in left_out]
    require_columns(path, file, names)
    if len(names) <= len(targets):
        besides = f" besides {target!r}" if targets else ""
        raise ValueError(f"{path} has no column to learn from{besides}.")
    notes = [f"Left out {name!r}, which is a pandas index." for name in sorted(index)]
    return file, names, notes + ["Left out the columns that have no name."] * bool(unnamed)


def _read_typed_text(
    table: pa.Table, file: File, options: ReadOptions, target: str | None
) -> tuple[pa.Table, dict[str, Notation]]:
    """Read the quantities in Parquet's text as in a frame, but with the options."""
    settled = {target, *file.untyped, *options.categorical, *options.numeric}
    columns = dict(zip(table.column_names, table.columns, strict=True))
    marked = Conventions(options.na_values)
    distinct = {
        name: without_marked(cells.unique(), marked).drop_null().sort()
        for name, cells in columns.items()
        if is_text(cells) and name not in settled
    }
    with advising(is_training=True):
        typed = learn_typed_text(distinct, Notation(options.decimal, options.date_order))
    for name, (values, _) in typed.items():
        columns[name] = values.take(pc.index_in(columns[name], distinct[name]))
    return pa.table(columns), {name: notation for name, (_, notation) in typed.items()}


def type_table(
    table: pa.Table, file: File, options: ReadOptions, notes: list[str]
) -> tuple[pa.Table, Conventions, dict[str, list[Any]], dict[str, Notation]]:
    """The table with its untyped columns typed, and how it was read. Adds to `notes`."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    written = {
        name: cells.cast(pa.large_string()).combine_chunks()
        for name, cells in columns.items()
        if name in file.untyped or (name in options.numeric and is_text(cells))
    }
    texts = {name: tidy(cells, options.na_values) for name, cells in written.items()}
    kinds = dict.fromkeys(options.numeric, "number") | dict.fromkeys(options.categorical, "text")
    kinds = {name: kinds.get(name) or _kind(cells) for name, cells in texts.items()}
    parser = Parser(
        options, file.separator == ",", lambda kind: (texts[n] for n in texts if kinds[n] == kind)
    )
    typed, notations, file_markers = _parse(texts, kinds, parser)
    columns |= typed
    markers, categorical = {}, set(options.categorical)
    for name in (name for name in texts if name not in typed):
        cells = texts[name]
        if found := sorted(_text_markers(cells, file_markers)):
            markers[name], cells = found, blank(cells, pc.is_in(cells, pa.array(found)))
            notes.append(f"Read {found[0]!r} in column {name!r} as missing, as among the numbers.")
        if kinds[name] == "code":
            categorical.add(name)
            notes.append(
                f"Read column {name!r} as categories, as it holds codes such as 007 or 12A; "
                f'--numeric "{name}" reads it as numbers.'
            )
        if name in options.categorical and first_misfit(cells, r"0|-?[1-9]\d{0,17}") is None:
            columns[name] = cells.cast(pa.int64())  # as pandas would hand them to the model
        else:
            columns[name] = _respelled(written[name], cells)
    conventions = parser.conventions()
    mark, order = conventions.decimal, conventions.date_order
    notations = {
        name: replace(own, decimal=mark, date_order=order) for name, own in notations.items()
    }
    return finished(columns, categorical, conventions), conventions, markers, notations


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


def _kind(cells: Any) -> str:
    """What tidy text is meant as, judged by its rows, and then by its values as a frame's is."""
    if all(
        first_misfit(without_markers(part), "true|false") is None for part in (cells[:8], cells)
    ):
        return "boolean" if len(without_markers(cells).drop_null()) else "text"
    kind = guess_kind(cells)
    if kind == "text" and len(distinct := cells.unique()) > MANY_VALUES:
        return guess_kind(distinct)
    return kind


def _parse(
    texts: dict[str, Any], kinds: dict[str, str], parser: Parser
) -> tuple[dict[str, Any], dict[str, Notation], set[str]]:
    """The columns that are not text, their notations, and the markers among their values."""
    typed, notations, file_markers = {}, {}, set()
    for name, cells in texts.items():
        kind = kinds[name]
        if kind in ("text", "code"):
            continue
        with advising(name, is_training=True):
            if kind == "boolean":
                typed[name] = parser.parse(cells, kind)
            else:
                typed[name], notations[name] = learn(cells, kind, parser.notation(cells, kind))
        if _has_more_missing(typed[name], cells):
            file_markers |= _markers_in(cells)
    return typed, notations, file_markers


def _has_more_missing(values: Any, cells: Any) -> bool:
    return bool(pc.sum(pc.is_null(values, nan_is_null=True)).as_py() > cells.null_count)


def _markers_in(cells: Any) -> set[str]:
    """The spellings of a missing value that occur in `cells`."""
    return set(cells.filter(is_marker(cells)).unique().to_pylist())


def _text_markers(cells: Any, file_markers: set[str]) -> set[str]:
    """Which of the markers seen among a file's numbers and dates are markers in this text too.

    None are if the column leaves missing values empty, or holds two-letter codes, as countries are.
    """
    if not file_markers or cells.null_count:
        return set()
    distinct = cells.unique()
    found = _markers_in(distinct) & file_markers
    others = without_markers(distinct).drop_null()
    is_codes = pc.all(pc.match_substring_regex(others, "^[A-Z]{2,4}$")).as_py()
    return found - {"NA"} if is_codes else found


def _respelled(written: Any, tidied: Any) -> Any:
    """`tidied` text, with each value in the commonest of its `written` spellings.

    Spellings differ only in typography and outer space. Other readers hand the model "WD " as it
    is written, so it keeps its space, unless most of the column has some: that is layout.
    """
    is_ascii = pc.all(pc.string_is_ascii(tidied), min_count=0).as_py()
    if is_ascii and not any_true(pc.not_equal(written, tidied)):
        return tidied
    counts = pc.value_counts(written.filter(pc.is_valid(tidied))).to_pylist()
    counts.sort(key=lambda c: (c["counts"], c["values"] == untypeset(c["values"]), c["values"]))
    commonest = {untypeset(count["values"]): count["values"] for count in counts}
    if 2 * sum(text != text.strip() for text in commonest.values()) >= len(commonest):
        commonest = {key: text.strip() for key, text in commonest.items()}
    coded = pc.dictionary_encode(tidied)
    spellings = [commonest[untypeset(text)] for text in coded.dictionary.to_pylist()]
    return pa.array(spellings, tidied.type).take(coded.indices)
