"""What differs between systems: their files, their shells and their wheels."""

import hashlib
import os
import shutil
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from treeforge.data.atomic import write_atomically
from treeforge.data.files.writing import refuse_overwrite
from treeforge.lazy import require
from treeforge.model.archive import write_archive

ROOT = Path(__file__).parents[1]
on_windows = pytest.mark.skipif(os.name != "nt", reason="other systems replace such a file")


@pytest.fixture
def output(tmp_path):
    """A file that must be left as it was, with nothing beside it."""
    path = tmp_path / "résultats.csv"
    path.write_bytes(b"old")
    yield path
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@on_windows
def test_an_output_that_is_open_elsewhere_is_named_before_the_work(output):
    refusal = pytest.raises(PermissionError, match="open in another program")
    with output.open("rb"), refusal as caught, write_atomically(output):
        pytest.fail("the work began")
    assert caught.value.filename == str(output)


@on_windows
def test_an_output_that_is_opened_during_the_work_is_named(output):
    writing = write_atomically(output)
    writing.__enter__().write(b"new")
    with output.open("rb"), pytest.raises(PermissionError, match="open in another") as caught:
        writing.__exit__(None, None, None)
    assert caught.value.filename == str(output)


@on_windows
def test_a_read_only_output_is_named_before_the_work(output):
    output.chmod(stat.S_IREAD)
    with pytest.raises(PermissionError, match="read-only"), write_atomically(output):
        pytest.fail("the work began")
    output.chmod(stat.S_IREAD | stat.S_IWRITE)


@pytest.mark.parametrize("step", ["builtins.open", "os.replace"])
def test_an_error_names_the_output_and_not_its_hidden_draft(step, output, monkeypatch):
    def refuse(draft, *_):
        raise PermissionError(13, "Permission denied", str(draft))

    with monkeypatch.context() as patch:
        patch.setattr(step, refuse)
        with pytest.raises(PermissionError) as caught, write_atomically(output):
            pass
    assert (caught.value.filename, caught.value.strerror) == (str(output), "Permission denied")


def test_a_drive_without_inodes_refuses_only_its_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name in ("new.csv", "scores.csv"):
        Path(name).touch()

    def without_inode(*arguments, real=os.stat, **options):
        mode, _, *rest = real(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", without_inode)
    assert os.path.samefile("new.csv", "scores.csv")
    refuse_overwrite("scores.csv", ["new.csv", "parts"])
    with pytest.raises(ValueError, match="is the input"):
        refuse_overwrite(tmp_path / "parts" / ".." / "new.csv", ["new.csv"])
    with pytest.raises(ValueError, match="is inside the input"):
        refuse_overwrite("parts/scores.csv", ["parts"])


def test_an_archive_has_the_same_bytes_on_every_system(tmp_path):
    write_archive(tmp_path / "model", {"a/b.json": b"{}\n"})
    assert hashlib.sha256((tmp_path / "model").read_bytes()).hexdigest()[:16] == "63b355bab0b3b058"


@pytest.mark.parametrize(
    ("system", "machine", "has_newer_wheels"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_an_intel_mac_gets_a_numba_that_has_wheels(system, machine, has_newer_wheels):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    platform = {"sys_platform": system, "platform_machine": machine}
    versions = ["0.62.1", "0.63.0"]
    for each in map(Requirement, project["dependencies"]):
        if each.name == "numba" and (each.marker is None or each.marker.evaluate(platform)):
            versions = list(each.specifier.filter(versions))
    assert versions == ["0.62.1", "0.63.0"][: 1 + has_newer_wheels]


def test_advice_to_install_has_quotes_that_every_shell_knows():
    with pytest.raises(ModuleNotFoundError) as caught:
        require("not_installed", "plot")
    assert 'pip install ".[plot]" ' in str(caught.value)
    assert 'pip install "treeforge[plot] @ git+URL" ' in str(caught.value)
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    assert [page.name for page in pages if "pip install '" in page.read_text("utf-8")] == []


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_makefile_finds_a_virtual_environment_on_windows(tmp_path):
    command = ["make", "--dry-run", "demo", "OS=Windows_NT", f"VENV={tmp_path.as_posix()}"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "/Scripts/python examples/demo.py" in printed
    assert "/bin/" not in printed
