"""Pick the reader for a path, and check that it has the columns asked for."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from treeforge.data.atomic import FilePath
from treeforge.data.files.delimited import DelimitedFile
from treeforge.data.files.options import ReadOptions
from treeforge.data.files.parquet import ParquetFiles, is_parquet

File = DelimitedFile | ParquetFiles
_OTHER_FORMATS = {
    *(".xls", ".xlsx", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".orc", ".avro", ".npy"),
    *(".zip", ".7z", ".rar", ".tar", ".tgz"),
}


def open_file(path: FilePath, options: ReadOptions, expected: Sequence[str]) -> File:
    """The reader for `path`. A header of text is found by the `expected` names."""
    location = Path(path)
    if not location.exists():
        raise FileNotFoundError(f"There is no local file or folder {path}.")
    if not (location.is_dir() or location.is_file()):
        raise ValueError(f"{path} is not a regular file; save the data to one first.")
    if location.suffix.lower() in _OTHER_FORMATS or location.stem.lower().endswith(".tar"):
        raise ValueError(
            f"{path} is not CSV, TSV or Parquet; unpack it, or save it as one of those."
        )
    if location.is_dir() or is_parquet(location):
        return ParquetFiles(location)
    return DelimitedFile(location, options, expected)


def require_columns(path: FilePath, file: File, names: Sequence[str]) -> None:
    """Raise unless `file` has each of `names` exactly once."""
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
