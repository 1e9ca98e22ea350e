"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]

_SHARING_VIOLATION = 32


def _refuse_if_held(path: FilePath) -> None:
    """Windows replaces no file that is read-only or open. Find that out before the work is done."""
    if os.name != "nt" or not os.path.exists(path):
        return
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "It is read-only", os.fspath(path))
    try:
        os.rename(path, path)
    except OSError as error:
        if getattr(error, "winerror", None) == _SHARING_VIOLATION:
            advice = "It is open in another program. Close it there, or pick another name"
            raise PermissionError(errno.EACCES, advice, os.fspath(path)) from None


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    _refuse_if_held(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename not in (draft, str(draft)):
            raise
        _refuse_if_held(path)  # it may have been opened meanwhile
        # The user has never heard of the draft.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.exists(draft):  # on a read-only disk, even deleting what is absent fails
            draft.unlink()
