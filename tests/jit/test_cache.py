"""The compile cache, seen from fresh processes that run a private copy of the package."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treeforge
from treeforge._jit import cache
from treeforge._jit.compile import inline, kernel

DRAWING = """
from treeforge._jit.compile import kernel
from treeforge._jit.scalars import random_bits

@kernel
def draw(seed: int) -> int:
    return random_bits(seed, 0)
"""
REPORT = """
from numba.core import event
from treeforge.kernels.drawing import draw

with event.install_recorder("numba:run_pass") as passes:
    number = draw(1)
print("compiled" if passes.buffer else "cached", number)
"""


@pytest.fixture
def install(tmp_path):
    source = Path(treeforge.__file__).parent
    shutil.copytree(source, tmp_path / "treeforge", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "treeforge" / "kernels" / "drawing.py").write_text(DRAWING)
    return tmp_path


def start(install, script=REPORT, **variables):
    environment = os.environ | {"PYTHONPATH": str(install), "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"TREEFORGE_CACHE_DIR": str(install / "cache"), **variables}
    command = [sys.executable, "-c", script]
    return subprocess.Popen(
        command, cwd=install, env=environment, stdout=subprocess.PIPE, text=True
    )


def outcome(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output.split()


@pytest.mark.processes
def test_a_second_process_compiles_nothing_until_an_imported_file_changes(install):
    how, number = outcome(start(install))
    assert how == "compiled"
    unrelated = install / "treeforge" / "_jit" / "cpython.py"
    unrelated.write_bytes(unrelated.read_bytes() + b"# edited\n")
    assert outcome(start(install)) == ["cached", number]

    helper_file = install / "treeforge" / "_jit" / "scalars.py"
    helper_file.write_bytes(
        helper_file.read_bytes().replace(b"0x9E3779B97F4A7C15", b"0x1E3779B97F4A7C15")
    )
    how, changed = outcome(start(install))
    assert how == "compiled"
    assert changed != number


@pytest.mark.processes
def test_a_file_that_is_edited_before_a_late_import_does_not_poison_the_cache(install):
    edit = f"""
import pathlib, treeforge._jit.cache
pathlib.Path("treeforge/kernels/drawing.py").write_text({DRAWING.replace("0)", "1)")!r})
"""
    _, edited = outcome(start(install, edit + REPORT))
    (install / "treeforge" / "kernels" / "drawing.py").write_text(DRAWING)
    assert outcome(start(install))[1] != edited


def test_a_kernel_that_is_typed_again_at_a_prompt_is_compiled_again():
    for number in (1, 2):
        names = {"__name__": "a prompt", "kernel": kernel}
        exec(f"@kernel\ndef constant() -> int: return {number}", names)
        assert names["constant"]() == number


@pytest.mark.processes
def test_processes_share_an_empty_cache_and_mend_a_damaged_one(install):
    results = [outcome(process) for process in [start(install) for _ in range(4)]]
    (number,) = {number for _, number in results}
    (stored,) = (install / "cache").glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-100] + bytes(100))
    assert outcome(start(install)) == ["compiled", number]
    assert outcome(start(install)) == ["cached", number]


@pytest.mark.processes
def test_kernels_that_are_imported_from_a_zip_are_cached_until_it_changes(install):
    def from_zip(own_source):
        (install / "own.py").write_text(own_source)
        archive = shutil.make_archive(install.parent / install.name, "zip", install)
        folder = install.parent / f"{install.name}-elsewhere"
        folder.mkdir(exist_ok=True)
        script = REPORT.replace("draw(1)", "draw(1) ^ __import__('own').draw(2)")
        script += "assert '.zip' in __import__('treeforge').__file__"
        return outcome(start(folder, script, PYTHONPATH=archive))

    how, number = from_zip(DRAWING)
    assert how == "compiled"
    assert from_zip(DRAWING) == ["cached", number]
    how, changed = from_zip(DRAWING.replace("0)", "1)"))
    assert how == "compiled"
    assert changed != number


@pytest.mark.processes
def test_it_works_where_nothing_can_be_written(install):
    (install / "a file").touch()
    home = str(install / "a file" / "home")
    before = set(install.rglob("*"))
    process = start(install, TREEFORGE_CACHE_DIR="", HOME=home, XDG_CACHE_HOME="")
    assert outcome(process)[0] == "compiled"
    assert set(install.rglob("*")) == before


@pytest.mark.processes
def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, treeforge; print({'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_cache_sees_every_import_of_compiled_code():
    for module, source in cache._SOURCES.items():
        if not module.startswith("treeforge.kernels"):
            continue
        imported = set()
        for node in ast.walk(ast.parse(source.text)):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                imported |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        assert imported & cache._SOURCES.keys() <= cache.imports(module), module


def adder(amounts):
    @inline
    def add(number: int) -> int:
        return number + amounts[1]

    return add


def applying(helper):
    @kernel
    def apply(number: int) -> int:
        return helper(number)

    return apply


def test_kernels_of_one_factory_are_told_apart_by_all_that_they_close_over():
    kernels = [applying(adder((0, amount))) for amount in (1, 2, 1)]
    assert [each(10) for each in kernels] == [11, 12, 11]
    assert kernels[0].name == kernels[2].name != kernels[1].name


def test_the_kernels_used_longest_ago_are_deleted_and_nothing_else(tmp_path, monkeypatch):
    def store(folder, name, time):
        monkeypatch.setattr(cache, "folder", lambda: tmp_path / (folder * 24))
        assert cache.store(name, bytes(1000))
        os.utime(cache.folder() / f"{name}.kernel", (time, time))

    store("a", "of an old version", 1)
    for time, name in enumerate(("used again", "edited since", "recent"), 2):
        store("b", name, time)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "linux.kernel").write_bytes(bytes(9000))
    cache.load("used again")

    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache._trim.cache_clear()
    cache.store("new", b"")
    left = {path.stem for path in tmp_path.rglob("*")}
    assert left == {"b" * 24, "used again", "recent", "new", "mine", "linux"}
