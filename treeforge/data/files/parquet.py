"""A Parquet file, or a folder of them, as batches."""

import copy
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treeforge.data.files.options import RawRows

_BATCH_CELLS = 1 << 22
_MAX_BATCH_ROWS = 1 << 17
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def is_parquet(path: Path) -> bool:
    """Whether `path` is a file that is named as Parquet, or begins like it."""
    with open(path, "rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(5) == b"PAR1\x15"


def batch_rows(n_columns: int) -> int:
    """The rows of a batch: enough to keep all threads busy, unless the table is very wide."""
    return max(1, min(_MAX_BATCH_ROWS, _BATCH_CELLS // n_columns))


class ParquetFiles:
    """Files are read in name order, part-2 before part-10. Folders like `year=2024` add columns."""

    separator = None

    def __init__(self, path: Path) -> None:
        self._root = path
        self.files = _parts(path) if path.is_dir() else [path]
        self.sizes: dict[Path, int] = {}
        found: dict[str, dict[pa.DataType, bool]] = {}
        for file in self.files:
            with opened(file) as parquet:
                schema, metadata = parquet.schema_arrow, parquet.metadata
                if not self.sizes:
                    self.row_labels = frozenset(_index_of(parquet))
                    stored = [*schema.names, *sorted(self.row_labels.difference(schema.names))]
            self.sizes[file] = metadata.num_rows
            leaves = {metadata.schema.column(k).path: k for k in range(metadata.num_columns)}
            for field in schema:
                types, leaf = found.setdefault(field.name, {}), leaves.get(field.name)
                types[field.type] = types.get(field.type) or _has_values(metadata, leaf)
        self.types = {name: _common_type(types) for name, types in found.items()}
        """The type that holds a column of every file; None if there is none."""
        keys = [key for key in self.partition(self.files[0]) if key not in stored]
        self.names = stored + keys
        self.untyped = set(keys)

    @property
    def n_rows(self) -> int:
        """The number of rows in all files."""
        return sum(self.sizes.values())

    def require_common_types(self, names: Sequence[str]) -> None:
        """Raise if the files disagree about what a column holds."""
        for name in names:
            if name in self.types and self.types[name] is None:
                raise ValueError(
                    f"The files in {self._root} differ in the type of column {name!r}."
                )

    def only(self, file: Path) -> "ParquetFiles":
        """One file, still read with the types of the whole folder."""
        part = copy.copy(self)
        part.files, part.sizes = [file], {file: self.sizes[file]}
        return part

    def batches(
        self, names: Sequence[str], coded: Sequence[str] = ()
    ) -> Generator[RawRows, None, None]:
        """The named columns. There is at least one block.

        Text in the `coded` columns stays in the file's dictionaries, which spares hashing it.
        """
        n_read, n_rows = 0, self.n_rows
        texts = (pa.string(), pa.large_string())
        for file in self.files:
            partition, start = self.partition(file), n_read
            with opened(file) as parquet:
                schema, index = parquet.schema_arrow, _index_of(parquet)
            for name in set(names).difference(schema.names, partition, index):
                raise ValueError(f"{file} has no column {name!r}, unlike the folder's first file.")
            present = set(schema.names).intersection(names)
            as_dictionaries = {f.name for f in schema if f.type in texts}.intersection(coded)
            with opened(file, sorted(as_dictionaries)) as parquet:
                batches = parquet.iter_batches(batch_rows(len(names)), columns=sorted(present))
                for batch in batches if n_rows else [parquet.schema_arrow.empty_table()]:
                    columns = {}
                    for name in names:
                        if name in as_dictionaries:
                            columns[name] = batch[name]
                        elif name in present:
                            columns[name] = conformed(name, batch[name], self.types[name])
                        elif name in partition:
                            columns[name] = pa.repeat(partition[name], batch.num_rows)
                        else:
                            run = index[name][n_read - start :][: batch.num_rows]
                            columns[name] = np.arange(run.start, run.stop, run.step, dtype=np.int64)
                    n_read += batch.num_rows
                    yield RawRows(pa.table(columns), n_read / n_rows if n_rows else 1.0)

    def partition(self, file: Path) -> dict[str, str]:
        """The columns that the folders above `file` stand for, as text."""
        folders = file.relative_to(self._root).parts[:-1]
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        return {
            unquote(key): "" if value == _MISSING_PARTITION else unquote(value)
            for key, value in pairs
        }


@contextmanager
def opened(file: Path, as_dictionaries: Sequence[str] = ()) -> Iterator[Any]:
    """Arrow's reader for `file`; damage raises a ValueError that names it."""
    with pa.OSFile(str(file)) as handle:
        try:
            # Without a buffer size, Arrow loads whole row groups.
            yield pq.ParquetFile(
                handle,
                buffer_size=1 << 16,
                pre_buffer=False,
                read_dictionary=list(as_dictionaries),
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after the year 2262
            )
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{file} is not sound Parquet: {str(error).splitlines()[0]}") from None


def conformed(name: str, cells: Any, kind: pa.DataType | None) -> Any:
    """One file's cells in the type of the whole folder, if it has one."""
    if kind is None or cells.type == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    try:
        return cells.cast(kind)
    except pa.ArrowException as error:
        raise ValueError(f"The files differ in the type of column {name!r}: {error}") from None


def _common_type(has_values: dict[pa.DataType, bool]) -> pa.DataType | None:
    """Writers give a column without values any type, so only the others count."""
    kinds = [kind for kind in has_values if has_values[kind]] or list(has_values)
    is_coded = list(map(pa.types.is_dictionary, kinds))
    values = [
        kind.value_type if coded else kind for kind, coded in zip(kinds, is_coded, strict=True)
    ]
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": kind}) for kind in values]
        (common,) = pa.unify_schemas(schemas, promote_options="permissive").types
        if all(is_coded):  # wide codes, as the files may have different categories
            return pa.dictionary(pa.int32(), common, all(kind.ordered for kind in kinds))
        return common
    return None


def _has_values(metadata: Any, leaf: int | None) -> bool:
    """False if the file's statistics show that the column is all null."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        statistics = None if leaf is None else group.column(leaf).statistics
        if statistics is None or statistics.null_count != group.num_rows:
            return True
    return False


def _index_of(parquet: Any) -> dict[str, Any]:
    """The names of a pandas index. One that is stored only as a range comes with that range."""
    index: dict[str, Any] = {}
    schema = parquet.schema_arrow
    for entry in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(entry, str):
            if entry in schema.names:
                index[entry] = None
        elif entry["name"] is not None and entry["name"] not in schema.names:
            labels = range(entry["start"], entry["stop"], entry["step"])
            if len(labels) == parquet.metadata.num_rows:
                index[str(entry["name"])] = labels
    return index


def _parts(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.rglob("*")
        if not any(_is_hidden(part) for part in file.relative_to(folder).parts)
        and file.is_file()
        and is_parquet(file)
    ]
    if not files:
        raise ValueError(f"The folder {folder} holds no Parquet files.")
    for place in {folder.resolve(), *(file.parent.resolve() for file in files)}:
        _refuse_logged_table(place)
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def _refuse_logged_table(folder: Path) -> None:
    """Only its log says which files of such a table are current. `folder` may be a partition."""
    for place in (folder, *folder.parents):
        for log, form in _TABLE_LOGS.items():
            if any(place.glob(log)):
                raise ValueError(
                    f"The {form} table {place} may hold deleted rows in its files. Export its "
                    "current rows as plain Parquet."
                )
        if "=" not in place.name and place.name != "data":
            return


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name
