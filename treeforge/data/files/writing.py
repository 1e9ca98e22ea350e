"""Write a table in batches, as CSV, TSV or Parquet."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from treeforge.data.atomic import FilePath, write_atomically
from treeforge.data.cells import is_text

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".parquet": None, ".pq": None}
# What a spreadsheet would run: any "=", or a sign before a call, a link, a cell or arithmetic.
# Not -5, -1e+05, -a or +1 (555).
_FORMULA = (
    r"(?s)^(\s*(?:=.|[-+@](?:.*(?:[A-Za-z][\w.]*\s*\(|[|!]|[^eE][+*^&])|\$?[A-Z]{1,3}\$?\d)))"
)


def _is_same(first: Path, second: Path) -> bool:
    # Some network drives give every file the inode 0, so only the paths can tell them apart.
    return first == second or (first.stat().st_ino != 0 and first.samefile(second))


def refuse_overwrite(path: FilePath, inputs: Iterable[FilePath]) -> None:
    """Raise ValueError if an output is one of the inputs, by any name, or lies in an input folder.

    Parameters
    ----------
    path : str or path
        The output.
    inputs : iterable of paths
        Files and folders that are read.

    Examples
    --------
    >>> refuse_overwrite("scores.csv", ["new.csv"])
    """
    target = Path(path).resolve()
    for source in filter(os.path.exists, inputs):
        for place in (target, *target.parents):
            if place.exists() and _is_same(place, Path(source).resolve()):
                relation = "is" if place == target else "is inside"
                raise ValueError(f"The output {path} {relation} the input {source}; pick another.")


@contextmanager
def write_table(
    path: FilePath, protect: Iterable[FilePath] = (), escape_formulas: bool = True
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Write a table in batches. It appears only if the `with` block ends without an error.

    Parameters
    ----------
    path : str or path
        The output. Its suffix, .csv, .tsv or .parquet, picks the format.
    protect : iterable of paths, optional
        The inputs, which are never written over.
    escape_formulas : bool, default=True
        Whether, in CSV and TSV, text that a spreadsheet would run gets a leading apostrophe.

    Returns
    -------
    context manager
        It gives a function that appends a batch: a mapping of names to NumPy or Arrow arrays.

    Examples
    --------
    >>> import tempfile
    >>> path = Path(tempfile.mkdtemp(), "scores.csv")
    >>> with write_table(path) as write:
    ...     write({"score": np.array([0.5, 0.25])})
    >>> path.read_text().split()
    ['"score"', '0.5', '0.25']
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _SEPARATORS:
        raise ValueError(f"The output {path} must end in .csv, .tsv or .parquet.")
    refuse_overwrite(path, protect)
    separator = _SEPARATORS[suffix]
    with write_atomically(path) as file, ExitStack() as stack:
        writer = schema = None

        def write(columns: Mapping[str, Any]) -> None:
            nonlocal writer, schema
            table = pa.table({name: to_arrow(cells) for name, cells in columns.items()})
            if separator and escape_formulas:
                names = _escape(pa.array(table.column_names, pa.string())).to_pylist()
                table = pa.table([_escape(cells) for cells in table.columns], names)
            table = pa.table(list(map(_decoded, table.columns)), table.column_names)
            if writer is None:
                schema = table.schema
                writer = stack.enter_context(_writer(file, schema, separator))
            writer.write_table(table if table.schema == schema else table.cast(schema))

        yield write
        if writer is None:
            raise ValueError(f"There was nothing to write to {path}.")


def _writer(file: Any, schema: pa.Schema, separator: str | None) -> Any:
    if separator is None:
        # A dictionary of floats rarely pays, and costs most of the time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        return pq.ParquetWriter(file, schema, use_dictionary=repeating)
    for field in schema:
        if pa.types.is_nested(field.type):
            raise ValueError(f"Column {field.name!r} is nested, so it needs a .parquet output.")
    return arrow_csv.CSVWriter(
        file, schema, write_options=arrow_csv.WriteOptions(delimiter=separator)
    )


def to_arrow(cells: Any) -> Any:
    """An array as it is written."""
    if not isinstance(cells, (pa.Array, pa.ChunkedArray)):
        # Object labels are written as text: a batch alone cannot show the type of them all.
        if getattr(cells, "dtype", None) == np.dtype(object):
            with suppress(pa.ArrowException):
                return pa.array(cells, pa.string())
            return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
        return pa.array(cells)
    return cells


def _decoded(cells: Any) -> Any:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _escape(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):  # each label once, not once for each row
        cells = cells.combine_chunks()
        return _escape(cells.dictionary).take(cells.indices)
    return pc.replace_substring_regex(cells, _FORMULA, r"'\1") if is_text(cells) else cells
