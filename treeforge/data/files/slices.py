"""Parquet training data as slices, which other processes read one by one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from treeforge.data.atomic import FilePath
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.parquet import ParquetFiles, conformed, opened
from treeforge.data.files.training import date_markers, finished, open_training, type_table
from treeforge.data.schema import Conventions

_SLICE_CELLS = 1 << 22


class Slice(NamedTuple):
    """Row groups of one file. `constants` has one row: the typed values of its folders' names."""

    file: Path
    row_groups: list[int]
    constants: pa.Table
    types: dict[str, Any]
    categorical: tuple[str, ...]
    conventions: Conventions

    def read(self, names: list[str]) -> pa.Table:
        """The named columns, typed as `read_training` would type them."""
        stored = [name for name in names if name not in self.constants.column_names]
        with opened(self.file) as parquet:
            for name in set(stored).difference(parquet.schema_arrow.names):
                raise ValueError(f"{self.file} has no column {name!r}, unlike the first file.")
            if self.row_groups:
                table = parquet.read_row_groups(self.row_groups, stored, use_threads=False)
            else:  # pyarrow 18 fails on an empty list
                table = parquet.schema_arrow.empty_table()
            n_rows = sum(parquet.metadata.row_group(group).num_rows for group in self.row_groups)
        columns = {
            name: conformed(name, table[name], self.types[name])
            if name in stored
            else pa.repeat(self.constants[name][0], n_rows)
            for name in names
        }
        return finished(columns, self.categorical, self.conventions)


class SlicedData(NamedTuple):
    """`names` includes the target. The last three fields are as in `TrainingData`."""

    slices: list[Slice]
    names: list[str]
    n_rows: int
    notes: list[str]
    conventions: Conventions
    markers: dict[str, list[Any]]


def slice_training(path: FilePath, target: str, options: ReadOptions) -> SlicedData:
    """Plan the reading of a Parquet file or folder, from its metadata alone."""
    file, names, notes = open_training(path, target, options)
    files = require_parquet(path, file)
    files.require_common_types(names)
    keys = [name for name in names if name in files.untyped]
    for name in set(options.numeric).difference(keys):
        raise ValueError(
            f"--numeric {name!r} is not available with --scheduler; store it as numbers."
        )
    if not files.n_rows:
        raise ValueError(f"{path} has no rows.")
    folders = [files.partition(part) for part in files.files]
    texts = pa.table({key: [values.get(key, "") for values in folders] for key in keys})
    constants, conventions, markers, _ = type_table(texts, files, options, notes)
    types = pa.schema({name: files.types[name] for name in names if name in files.types})
    markers |= date_markers(types, conventions)
    slices = [
        Slice(
            part.resolve(),
            groups,
            constants.take([row]) if keys else constants,
            files.types,
            options.categorical,
            conventions,
        )
        for row, part in enumerate(files.files)
        for groups in _runs_of_row_groups(part, len(names))
    ]
    return SlicedData(slices, names, files.n_rows, notes, conventions, markers)


def require_parquet(path: FilePath, file: Any) -> ParquetFiles:
    """`file`, unless it is text."""
    if not isinstance(file, ParquetFiles):
        raise ValueError(f"--scheduler needs Parquet, but {path} is text. Convert it first.")
    return file


def _runs_of_row_groups(file: Path, n_columns: int) -> Iterator[list[int]]:
    with opened(file) as parquet:
        sizes = [parquet.metadata.row_group(k).num_rows for k in range(parquet.num_row_groups)]
    run: list[int] = []
    n_rows = 0
    for group, size in enumerate(sizes):
        if n_rows and (n_rows + size) * n_columns > _SLICE_CELLS:
            yield run
            run, n_rows = [], 0
        run.append(group)
        n_rows += size
    if n_rows:
        yield run
