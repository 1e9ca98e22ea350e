"""The compile cache, seen from fresh processes that run a private copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treeforge

pytestmark = pytest.mark.processes

REPORT = """
import numpy as np
from numba.core import event
from treeforge.kernels.bootstrap import draw_counts

counts = np.empty(50)
with event.install_recorder("numba:run_pass") as passes:
    draw_counts(1, 50, np.empty(0), np.empty(0, np.int64), counts)
print("compiled" if passes.buffer else "cached", "".join(str(int(count)) for count in counts))
"""


@pytest.fixture
def install(tmp_path):
    source = Path(treeforge.__file__).parent
    shutil.copytree(source, tmp_path / "treeforge", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def start(install, **variables):
    environment = os.environ | {"PYTHONPATH": str(install), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"TREEFORGE_CACHE_DIR": str(install / "cache"), **variables}
    command = [sys.executable, "-c", REPORT]
    return subprocess.Popen(
        command, cwd=install, env=environment, stdout=subprocess.PIPE, text=True
    )


def outcome(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.split()


def test_a_second_process_compiles_nothing_until_any_kernel_file_changes(install):
    how, counts = outcome(start(install))
    assert how == "compiled"
    assert outcome(start(install)) == ["cached", counts]

    helper_file = install / "treeforge" / "_jit" / "scalars.py"
    helper_file.write_text(
        helper_file.read_text().replace("0x9E3779B97F4A7C15", "0x1E3779B97F4A7C15")
    )
    how, changed = outcome(start(install))
    assert how == "compiled"
    assert changed != counts


def test_processes_share_an_empty_cache_and_mend_a_damaged_one(install):
    results = [outcome(process) for process in [start(install) for _ in range(8)]]
    (counts,) = {counts for _, counts in results}
    (stored,) = (install / "cache").glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-100] + bytes(100))
    assert outcome(start(install)) == ["compiled", counts]
    assert outcome(start(install)) == ["cached", counts]


def test_it_works_where_nothing_can_be_written(install):
    (install / "a file").touch()
    home = str(install / "a file" / "home")
    before = set(install.rglob("*"))
    process = start(install, TREEFORGE_CACHE_DIR="", HOME=home, XDG_CACHE_HOME="")
    assert outcome(process)[0] == "compiled"
    assert set(install.rglob("*")) == before


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, treeforge; print({'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
