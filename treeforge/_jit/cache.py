"""Compiled kernels on disk: one checksummed file each, named for all that shaped it.

Numba's own cache notices edits only in a function's own file, races between processes, and raises
where nothing can be written.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple
from zipimport import zipimporter

import llvmlite
import numba
import platformdirs

from treeforge._jit import target

MAX_BYTES = 200 << 20
"""Beyond this, the kernels of all versions and targets that were used longest ago are deleted."""

_DIGEST_SIZE = hashlib.sha256().digest_size
_KEY_LENGTH = 24
_SUFFIX = ".kernel"


class _SourceFile(NamedTuple):
    path: str
    """The file, or the zip that holds it."""
    modified: int | None
    text: str


_UNKNOWN = _SourceFile("", None, "")


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _read(path: str, loader: Any) -> _SourceFile:
    is_zipped = isinstance(loader, zipimporter)
    watched = loader.archive if is_zipped else path
    modified = _modified(watched)
    try:
        content = loader.get_data(path) if is_zipped else Path(path).read_bytes()
    except OSError:
        return _UNKNOWN
    return _SourceFile(watched, modified, decode_source(content))


def _read_package(package: str, folder: Traversable) -> Iterator[tuple[str, _SourceFile]]:
    for entry in folder.iterdir():
        name = f"{package}.{entry.name}"
        if name.endswith(".py"):
            module = name.removesuffix(".py").removesuffix(".__init__")
            yield module, _read(os.path.normpath(str(entry)), __spec__.loader)
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _read_package(name, entry)


_PACKAGE = resources.files("treeforge")
# Read at import, with the code itself: a later edit must not label this process's kernels.
_SOURCES = {
    module: source
    for package in ("_jit", "kernels")
    for module, source in _read_package(f"treeforge.{package}", _PACKAGE / package)
}
# Parsing would add a tenth of a second to every start. A test holds the sources to this form.
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def note_source(function: Any) -> None:
    """Read the source of compiled code that is defined outside those packages."""
    if function.__module__ not in _SOURCES:
        loader = function.__globals__.get("__loader__")
        _SOURCES[function.__module__] = _read(function.__code__.co_filename, loader)


@functools.cache
def _imported_names(module: str) -> set[str]:
    found = set()
    for home, names in _IMPORT.findall(_SOURCES.get(module, _UNKNOWN).text):
        found |= {home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))}
    return found


def imports(module: str) -> set[str]:
    """The modules with compiled code that `module` imports."""
    return _imported_names(module) & _SOURCES.keys()


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_KEY_LENGTH]


def fingerprint(description: str, modules: Iterable[str]) -> str:
    """A hash of the description, and of the sources of these modules and all that they import."""
    seen, waiting = set(), set(modules)
    while waiting:
        seen |= waiting
        waiting = set().union(*map(imports, waiting)) - seen
    sources = [_SOURCES.get(module, _UNKNOWN) for module in sorted(seen)]
    if any(each.modified is None or each.modified != _modified(each.path) for each in sources):
        # Typed at a prompt, or edited at some time before or after it was imported: like no other.
        description += uuid.uuid4().hex
    return _hash("\0".join([description, *(source.text for source in sources)]))


@functools.cache
def folder() -> Path:
    """Where the kernels for this toolchain and instruction set are kept."""
    python = (sys.implementation.cache_tag, getattr(sys, "abiflags", ""), object.__basicsize__)
    compiler = (numba.__version__, llvmlite.__version__, bool(numba.config.BOUNDSCHECK))
    machine = (target.triple(), target.chosen().cpu, sorted(target.chosen().features))
    chosen = os.environ.get("TREEFORGE_CACHE_DIR")
    root = os.path.abspath(chosen) if chosen else platformdirs.user_cache_dir("treeforge")
    return Path(root) / _hash(repr((python, compiler, machine)))


def load(name: str) -> Any:
    """What was stored under `name`, or None if it is absent or damaged."""
    path = folder() / f"{name}{_SUFFIX}"
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    return pickle.loads(payload) if hashlib.sha256(payload).digest() == digest else None


def store(name: str, compiled: Any) -> bool:
    """Keep `compiled` for later processes. Returns whether the folder could be written."""
    if not folder().is_absolute():
        return False  # no home directory: "~" would become a folder in the working directory
    payload = numba.core.serialize.dumps(compiled)
    draft = folder() / f"{uuid.uuid4().hex}{_SUFFIX}"
    with contextlib.suppress(OSError):
        _trim(folder().parent)
        folder().mkdir(parents=True, exist_ok=True, mode=0o755)
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder() / f"{name}{_SUFFIX}")
            return True
        finally:
            draft.unlink(missing_ok=True)
    return False


@functools.cache  # once in a process, which itself adds little
def _trim(root: Path) -> None:
    files, total = [], 0
    for path in root.glob(f"{'[0-9a-f]' * _KEY_LENGTH}/*{_SUFFIX}"):
        with contextlib.suppress(OSError):  # another process may be at the same work
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        if (total := total + size) > MAX_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # succeeds after its last file
