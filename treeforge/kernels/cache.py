"""Compiled kernels on disk: one checksummed file each, in a folder named for all that shaped them.

Numba's own cache notices edits only in a function's own file, races between processes, and raises
where nothing can be written.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core.registry import cpu_target

_DIGEST_SIZE = hashlib.sha256().digest_size

# Read at import, with the code itself: a later edit must not label this process's kernels.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]


@functools.cache
def folder() -> Path:
    """Where this version's kernels for this CPU are kept."""
    toolchain = (numba.__version__, llvmlite.__version__, sys.version, numba.config.BOUNDSCHECK)
    cpu = cpu_target.target_context.codegen().magic_tuple()
    key = hashlib.sha256(b"\0".join([repr((toolchain, cpu)).encode(), *_SOURCES]))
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
