"""A Parquet file, or a folder of them, as batches."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

_BATCH_CELLS = 1 << 22
_MAX_BATCH_ROWS = 1 << 17
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"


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

    def __init__(self, path: Path, only: Path | None = None) -> None:
        self._root = path
        self.files = [only] if only else _parts(path) if path.is_dir() else [path]
        self.n_rows = 0
        for file in self.files:
            with opened(file) as parquet:
                self.n_rows += parquet.metadata.num_rows
        with opened(self.files[0]) as parquet:
            stored = parquet.schema_arrow.names
        keys = [key for key in self.partition(self.files[0]) if key not in stored]
        self.names = stored + keys
        self.untyped = set(keys)

    def batches(
        self, names: Sequence[str], coded: Sequence[str] = ()
    ) -> Iterator[tuple[pa.Table, float]]:
        """The named columns, and the share of the rows read.

        Text in the `coded` columns stays in the file's dictionaries, which spares hashing it.
        """
        n_read = 0
        for file in self.files:
            partition = self.partition(file)
            with opened(file) as parquet:
                present = set(parquet.schema_arrow.names)
                for name in set(names).difference(present, partition):
                    raise ValueError(f"{file} has no column {name!r}, unlike {self.files[0]}.")
                stored = [name for name in names if name in present]
                as_dictionaries = [
                    field.name
                    for field in parquet.schema_arrow
                    if field.name in coded and field.type in (pa.string(), pa.large_string())
                ]
            with opened(file, as_dictionaries) as parquet:
                batches = parquet.iter_batches(batch_rows(len(names)), columns=stored)
                for batch in batches if self.n_rows else [parquet.schema_arrow.empty_table()]:
                    n_read += batch.num_rows
                    columns = {
                        name: batch[name]
                        if name in present
                        else pa.repeat(partition[name], batch.num_rows)
                        for name in names
                    }
                    yield pa.table(columns), n_read / self.n_rows if self.n_rows else 1.0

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
                handle, buffer_size=1 << 16, pre_buffer=False, read_dictionary=list(as_dictionaries)
            )
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{file} is not sound Parquet: {str(error).splitlines()[0]}") from None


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
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name
