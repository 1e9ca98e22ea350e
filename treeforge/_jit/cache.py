"""Compiled kernels on disk: one checksummed file each, named for all that shaped it.

Numba's own cache notices edits only in a function's own file, races between processes, and raises
where nothing can be written.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import re
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core.registry import cpu_target

_DIGEST_SIZE = hashlib.sha256().digest_size

_PACKAGE = Path(__file__).parents[1]
# Read at import, with the code itself: a later edit must not label this process's kernels.
_SOURCES = {
    ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        path.read_text("utf-8")
    )
    for package in ("_jit", "kernels")
    for path in sorted((_PACKAGE / package).rglob("*.py"))
}
_IMPORT = re.compile(r"^from (treeforge[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def note_source(module: str) -> None:
    """Read the source of a module outside treeforge that defines compiled code."""
    if module not in _SOURCES:
        _SOURCES[module] = inspect.getsource(sys.modules[module])


@functools.cache
def _imports(module: str) -> set[str]:
    found = set()
    for home, names in _IMPORT.findall(_SOURCES[module]):
        found |= {home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))}
    return found & _SOURCES.keys()


def fingerprint(modules: Iterable[str]) -> str:
    """A hash of these modules' sources and of all that they import."""
    seen, waiting = set(), set(modules)
    while waiting:
        seen |= waiting
        waiting = set().union(*map(_imports, waiting)) - seen
    return hashlib.sha256("\0".join(map(_SOURCES.__getitem__, sorted(seen))).encode()).hexdigest()


@functools.cache
def folder() -> Path:
    """Where the kernels for this toolchain and CPU are kept."""
    toolchain = (numba.__version__, llvmlite.__version__, sys.version, numba.config.BOUNDSCHECK)
    cpu = cpu_target.target_context.codegen().magic_tuple()
    key = hashlib.sha256(repr((toolchain, cpu)).encode())
    chosen = os.environ.get("TREEFORGE_CACHE_DIR")
    root = os.path.abspath(chosen) if chosen else platformdirs.user_cache_dir("treeforge")
    return Path(root) / key.hexdigest()[:24]


def load(name: str) -> Any:
    """What was stored under `name`, or None if it is absent or damaged."""
    try:
        content = (folder() / name).read_bytes()
    except OSError:
        return None
    digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    return pickle.loads(payload) if hashlib.sha256(payload).digest() == digest else None


def store(name: str, compiled: Any) -> None:
    """Keep `compiled` for later processes, if the folder can be written."""
    payload = numba.core.serialize.dumps(compiled)
    draft = folder() / f"{name}.{uuid.uuid4().hex}"
    with contextlib.suppress(OSError):
        if not folder().is_absolute():
            return  # no home directory: "~" would become a folder in the working directory
        folder().mkdir(parents=True, exist_ok=True, mode=0o755)
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder() / name)
        finally:
            draft.unlink(missing_ok=True)
