"""Read a table file in batches, by the schema of a model."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeforge.data.atomic import FilePath
from treeforge.data.cells import is_text, objects
from treeforge.data.files.conventions import Parser, advising, without_marked
from treeforge.data.files.delimited import DelimitedFile
from treeforge.data.files.opening import File, open_file, require_columns
from treeforge.data.files.options import DEFAULTS, RawRows, ReadOptions
from treeforge.data.files.parquet import ParquetFiles, batch_rows
from treeforge.data.quantities import is_marker, tidy
from treeforge.data.scalars import EXACT_INTEGERS
from treeforge.data.schema import Column, Conventions, Schema

_MAX_BATCH_BYTES = 1 << 25


class Batch(NamedTuple):
    """Consecutive rows of a file, as `stream` gives them.

    Attributes
    ----------
    features : table
        The model's columns, ready for `predict`.
    kept : dict
        The cells of each passed-through column, as written.
    target : array or None
        The true values, if they were asked for.
    progress : float
        The share of the file read so far. It stays 0 for compressed text.
    n_skipped : int
        The rows skipped so far, for being empty or above the table.
    """

    features: Any
    kept: dict[str, Any]
    target: Any
    progress: float
    n_skipped: int


def stream(
    path: FilePath,
    schema: Schema,
    options: ReadOptions = DEFAULTS,
    keep: Sequence[str] = (),
    target: Column | None = None,
    only: ParquetFiles | None = None,
) -> Generator[Batch, None, None]:
    """Read the rows of a file in order, in batches of bounded size, typed as a model expects.

    Parameters
    ----------
    path : str or path
        CSV, TSV, Parquet or a folder of Parquet. An absent column raises at the call.
    schema : Schema
        A model's columns, and how its training file was read. Without column names on either
        side, all columns but those kept, dropped or the target are taken by position.
    options : ReadOptions, optional
        These overrule what the file shows and the model remembers; `na_values` add to it.
    keep : sequence of str, optional
        Columns to pass through untouched.
    target : Column, optional
        The true values: `Column(name, "number")`, or `Column(name, "category", classes)`.
    only : ParquetFiles, optional
        One file of the folder at `path`.

    Returns
    -------
    iterator of Batch
        At least one, which is empty if the file has no rows.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "new.csv")
    >>> _ = path.write_text("id;price\\n007;1,5\\n")
    >>> (batch,) = stream(path, Schema((Column("price", "number"),), named=True), keep=["id"])
    >>> batch.features.to_pydict(), batch.kept["id"].to_pylist()
    ({'price': [1.5]}, ['007'])
    """
    names = [str(name) for name in schema.names]
    others = [*keep, *([str(target.name)] if target else [])]
    file = only or open_file(path, options, [*names, *others, *options.drop])
    if options.no_header and isinstance(file, DelimitedFile):
        # The names x0, x1, ... are the training file's only if no column has come or gone.
        width = schema.conventions and schema.conventions.headerless_width
        is_by_name = width == len(file.names)
    else:
        is_by_name = schema.named or set(names).issubset(file.names)
    if not is_by_name:
        left_out = {"", *others, *options.drop, *file.row_labels}
        names = [name for name in file.names if name not in left_out]
        if len(names) != len(schema.columns):
            raise ValueError(
                f"{path} has {len(names)} feature columns, but the model takes "
                f"{len(schema.columns)}, here by position. Leave columns out with --drop."
            )
    require_columns(path, file, names + others)
    return _batches(file, schema, names, options, keep, target)


def _batches(
    file: File,
    schema: Schema,
    names: list[str],
    options: ReadOptions,
    keep: Sequence[str],
    target: Column | None,
) -> Generator[Batch, None, None]:
    features = list(zip(names, schema.columns, strict=True))
    wanted = features + ([(str(target.name), target)] if target else [])
    trained = dict(zip(names, schema.summary.figures.T, strict=True)) if schema.summary else {}
    remembered = schema.conventions or Conventions()
    na_values = (*remembered.na_values, *options.na_values)
    decimal = remembered.decimal or options.decimal
    marked = replace(remembered, na_values=na_values, decimal=decimal)

    def scan(kind: str) -> Iterator[Any]:
        shared = [(name, column) for name, column in wanted if not _has_own_notation(column)]
        names = list({name: 0 for name, column in shared if _expected_kind(column) == kind})
        for block in file.batches(names) if names else ():
            for cells in filter(is_text, block.table.columns):
                yield tidy(cells, na_values)

    parser = Parser(options, file.separator == ",", scan, remembered)

    def typed(table: pa.Table, name: str, column: Column) -> Any:
        cells = table[name]
        if name in file.untyped or (is_text(cells) and "text" not in column.families):
            text = cells.combine_chunks()
            with advising(name):
                cells = _read_for_column(column, text, parser, na_values, trained.get(name))
        return cells if isinstance(cells, np.ndarray) else without_marked(cells, marked)

    needed = list(dict.fromkeys([*dict(wanted), *keep]))
    if isinstance(file, DelimitedFile):
        blocks = _gathered(file.batches(needed))
    else:
        coded = [name for name, column in features if column.families == {"text"}]
        blocks = file.batches(needed, [name for name in coded if name not in keep])
    with closing(blocks):
        for table, progress, n_skipped in blocks:
            values = [typed(table, name, column) for name, column in wanted]
            truth = values.pop() if target else None
            frame = _frame([column.name for _, column in features], values)
            yield Batch(frame, {name: table[name] for name in keep}, truth, progress, n_skipped)


def _gathered(blocks: Generator[RawRows, None, None]) -> Generator[RawRows, None, None]:
    """Blocks of text joined into batches that are worth starting threads for."""
    waiting, n_rows, n_bytes = [], 0, 0
    with closing(blocks):
        for block in blocks:
            waiting.append(table := block.table)
            n_rows, n_bytes = n_rows + table.num_rows, n_bytes + table.nbytes
            if n_rows >= batch_rows(table.num_columns) or n_bytes >= _MAX_BATCH_BYTES:
                yield block._replace(table=pa.concat_tables(waiting))
                waiting, n_rows, n_bytes = [], 0, 0
    if waiting:
        yield block._replace(table=pa.concat_tables(waiting))


def _frame(names: list[Any], columns: list[Any]) -> Any:
    """An Arrow table, unless a name or a column needs Python objects."""
    is_arrow = [isinstance(cells, (pa.Array, pa.ChunkedArray)) for cells in columns]
    if all(is_arrow) and all(isinstance(name, str) for name in names):
        return pa.table(columns, names)
    import pandas as pd

    return pd.DataFrame(
        {
            name: pd.arrays.ArrowExtensionArray(cells) if arrow else pd.Series(cells, dtype=object)
            for name, cells, arrow in zip(names, columns, is_arrow, strict=True)
        }
    )


def _has_own_notation(column: Column) -> bool:
    """Whether it was text in a frame, whose columns need not agree as a file's do."""
    own = column.notation
    return bool(own and own.example and (own.decimal or own.date_order))


def _expected_kind(column: Column) -> str:
    """How text is parsed for a column of a model: as one of the `Parser` kinds, or as "text"."""
    if not column.is_coded:
        return column.kind
    if column.categories and all(type(value) is bool for value in column.categories):
        return "boolean"
    sort = next(iter(column.families)).removeprefix("zoned ") if len(column.families) == 1 else ""
    return sort if sort in ("number", "datetime", "duration") else "text"


def _read_for_column(
    column: Column, cells: Any, parser: Parser, na_values: tuple[str, ...], trained: Any
) -> Any:
    """Text as an Arrow array, or as objects if their types are mixed.

    `trained` is the column's lowest and highest value and its number of missing ones, or None.
    """
    kind = _expected_kind(column)
    if kind == "text":
        return _read_categories(column, cells, na_values, trained)
    cells = tidy(cells, na_values)
    if column.kind == "boolean":
        with suppress(ValueError):
            return parser.parse(cells, "boolean")
    if column.kind == "number" and trained is not None:
        return parser.parse_in_range(cells, column.notation, *trained[:2])
    values = parser.parse(cells, "number" if column.is_numeric else kind, column.notation)
    if column.is_coded and kind == "number" and pa.types.is_floating(values.type):
        return _with_exact_integers(cells, values)
    return values


def _with_exact_integers(cells: Any, values: Any) -> Any:
    """Restore integer codes too large for a float: one cell such as 1.0 made floats of all."""
    if (pc.max(pc.abs(values)).as_py() or 0) < EXACT_INTEGERS:
        return values
    pairs = zip(cells.to_pylist(), values.to_pylist(), strict=True)
    return objects([int(t) if t and t.removeprefix("-").isdecimal() else x for t, x in pairs])


def _read_categories(column: Column, cells: Any, na_values: tuple[str, ...], trained: Any) -> Any:
    """A spelling that the model knows is that category, even if it is a marker such as "NA"."""
    if "others" not in column.cache:
        column.cache["others"] = {str(c): c for c in column.categories if type(c) is not str}
    others, encoded = column.cache["others"], pc.dictionary_encode(cells)
    texts = encoded.dictionary.to_pylist()
    are_markers = is_marker(pc.utf8_trim_whitespace(encoded.dictionary)).to_pylist()
    distinct: list[Any] = []
    for text, is_a_marker in zip(texts, are_markers, strict=True):
        if text.strip() in na_values or (not text and not _empty_is_category(column, trained)):
            distinct.append(None)
        elif text.strip() in others:
            distinct.append(others[text.strip()])
        else:
            distinct.append(None if is_a_marker and column.find(text) is None else text)
    if column.families <= {"text"}:
        _refuse_stripped_zeros(column, distinct)
        return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(distinct, pa.string()))
    return objects([*distinct, None])[encoded.indices.fill_null(-1).to_numpy()]


def _empty_is_category(column: Column, trained: Any) -> bool:
    if "" not in column.codes or trained is None:
        return False
    if trained[2]:
        raise ValueError(
            f"Column {column.name!r} has empty cells, which may be the category '' or missing: it "
            'had both in training. Use Parquet, or pass --na-values "" if they are all missing.'
        )
    return True


def _refuse_stripped_zeros(column: Column, texts: list[str | None]) -> None:
    if "padded" not in column.cache:
        padded = (value for value in column.categories if value.isdigit() and value[0] == "0")
        column.cache["padded"] = {value.lstrip("0") or "0": value for value in padded}
    padded_form = column.cache["padded"]
    for text in texts:
        if text in padded_form and text not in column.codes:
            raise ValueError(
                f"Column {column.name!r} holds {text!r} where the model knows "
                f"{padded_form[text]!r}. Save the file with its leading zeros."
            )
