"""Fresh Python processes, for start-up times and peak memory (Linux)."""

import atexit
import ctypes
import gc
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent


@cache
def scratch() -> Path:
    """A folder for this run's files, removed at exit."""
    folder = TemporaryDirectory(prefix="treeforge-bench-")
    atexit.register(folder.cleanup)
    return Path(folder.name)


def output_of(command: list[str], **environment: str) -> str:
    """Run a command and return what it prints; a failure raises its last words."""
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"exit status {done.returncode}")
    return done.stdout


def run_python(code: str, threads: int, *arguments: object, **environment: str) -> str:
    """Run a script on this many cores, so that no library's own pool can take more."""
    pin = f"import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{threads}])\n"
    return output_of([sys.executable, "-c", pin + code, *map(str, arguments)], **environment)


def last_json(output: str) -> dict[str, float]:
    """The figures that a child process printed last."""
    return json.loads(output.strip().rpartition("\n")[2])


def call_afresh(
    function: Callable[..., None], threads: int, *arguments: object
) -> dict[str, float]:
    """The figures that a module's function prints when it is called in a new process."""
    name = function.__name__
    code = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    return last_json(run_python(code, threads))


def _status_bytes(name: str) -> int:
    return 1024 * int(re.findall(name + r":\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_memory() -> int:
    """This process's peak resident bytes (`ru_maxrss` would include its parent's)."""
    return _status_bytes("VmHWM")


def resident_memory() -> int:
    """This process's resident bytes, with whatever its allocator has not given back."""
    gc.collect()
    return _status_bytes("VmRSS")


def reset_peak_memory() -> int:
    """Give freed memory back, so that reusing it counts, and start the peak afresh."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()
