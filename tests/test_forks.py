"""A child that is forked while another thread holds a lock does not wait for that thread."""

import os
import subprocess
import sys
import threading

import pytest

from treeforge.lazy import cached_property

# In each case a thread calls `use`, which calls `linger` under a lock. Then the child calls `use`.
FORK = """
import os, signal, threading, time
import treeforge

parent, is_inside = os.getpid(), threading.Event()

def linger(*_):
    if os.getpid() == parent and not is_inside.is_set():
        is_inside.set()
        time.sleep(0.5)
    return 1

{case}

thread = threading.Thread(target=use)
thread.start()
assert is_inside.wait(60)
if not (child := os.fork()):
    signal.alarm(60)
    use()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
thread.join()
after = threading.Thread(target=use)  # nor does the parent keep the lock
after.start()
after.join()
"""
CASES = {
    "own property": """
class Model:
    size = treeforge.lazy.cached_property(linger)
def use(): Model().size
""",
    "library's property": """
import functools
class Type:
    size = functools.cached_property(linger)
def use(): treeforge.threads.run_all(lambda _: Type().size, [0], 1)
import treeforge.threads
""",
    "import": """
def use(): treeforge.lazy.require("lingering").is_whole
""",
    "compiler": """
from treeforge._jit import cache
from treeforge._jit.compile import Kernel
cache.load, cache.store = lambda name: linger() and None, lambda *_: False
def double(number: int) -> int: return 2 * number
def use(): assert Kernel(double)(2) == 4
""",
    "LLVM": """
import treeforge._jit.compile
from llvmlite import binding
binding.ffi.register_lock_callback(linger, lambda: None)
def use(): binding.parse_assembly("").close()
""",
    "progress bar": """
import io, sys
from treeforge.progress import Progress
class Screen(io.StringIO):
    write = linger
sys.stderr = Screen()
def use():
    with Progress(1, "rows", True) as progress: progress.advance(1)
""",
}


@pytest.mark.processes
@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.parametrize("lock", CASES)
def test_a_child_inherits_no_held_lock(lock, tmp_path):
    (tmp_path / "lingering.py").write_text("import __main__\nis_whole = __main__.linger()")
    script = f"import sys; sys.path.append({str(tmp_path)!r})" + FORK.format(case=CASES[lock])
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_threads_that_compute_a_property_at_once_get_one_value():
    barrier, found = threading.Barrier(2, timeout=60), []

    class Model:
        @cached_property
        def layout(self):
            barrier.wait()
            return object()

    model = Model()
    other = threading.Thread(target=lambda: found.append(model.layout))
    other.start()
    mine = model.layout
    other.join()
    assert found[0] is mine is model.layout
