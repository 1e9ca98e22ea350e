"""Which instruction set a machine gets, and what is refused before it could go wrong."""

import os
import re
import subprocess
import sys

import pytest
from numba.core import codegen, compiler

from treeforge._jit import hooks, layout, target
from treeforge._jit.target import LEVELS, Target, level_of

ASSEMBLY = """
from tests.jit.test_compressing import I32s, two_ways
print(two_ways(I32s, 16).assembly())
"""


def run(script, level):
    environment = os.environ | {"TREEFORGE_TARGET": level, "NUMBA_BOUNDSCHECK": "0"}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("architecture", "features", "level"),
    [
        ("x86_64", LEVELS["avx512-vbmi2"].features | {"amx-tile"}, "avx512-vbmi2"),
        ("x86_64", LEVELS["avx512-vbmi2"].features - {"gfni"}, "avx512"),
        ("x86_64", LEVELS["avx2"].features | {"avx512f", "avx512cd"}, "avx2"),
        ("x86_64", LEVELS["avx2"].features - {"bmi2"}, "sse4"),
        ("aarch64", {"neon", "sve", "sve2"}, "neon"),
    ],
)
def test_a_machine_gets_the_best_level_that_it_has_in_full(architecture, features, level):
    assert level_of(Target(architecture, "any model", frozenset(features))) == LEVELS[level]


@pytest.mark.processes
@pytest.mark.parametrize(("level", "permute"), [("avx2", "vperm(d|ps)"), ("neon", "tbl")])
def test_lanes_are_compressed_by_permuting_and_without_a_branch(level, permute):
    code = run(ASSEMBLY, level).stdout.partition("Lfunc_end0")[0]
    assert len(re.findall(rf"\t{permute}\t", code)) >= 2
    assert not re.search(r"\t(j\w+|b\.\w+|[ct]bn?z)\t", code)


@pytest.mark.processes
def test_code_for_another_machine_is_never_run():
    other = "neon" if target.chosen().architecture == "x86_64" else "avx2"
    ran = run("from tests.jit.test_structs import double; double(1)", other)
    assert f"This CPU cannot run the code of TREEFORGE_TARGET={other}" in ran.stderr


def test_an_unknown_level_is_refused(monkeypatch):
    monkeypatch.setenv("TREEFORGE_TARGET", "avx3")
    with pytest.raises(ValueError, match=r"one of sse2, .* not 'avx3'"):
        target.chosen.__wrapped__()


def test_a_numba_that_drops_or_changes_a_hook_is_refused(monkeypatch):
    monkeypatch.delattr(codegen.CPUCodeLibrary, "_optimize_final_module")
    monkeypatch.setattr(compiler.CompileResult, "_rebuild", lambda libdata, target_context: None)
    with pytest.raises(ImportError, match=r"cannot use Numba .*_optimize_final_module, .*_rebuild"):
        hooks.check_numba()


@pytest.mark.parametrize("field", ["TYPE", "FLOAT_VALUE", "ARRAY_DATA", "ARRAY_NDIM", "DTYPE_CHAR"])
def test_objects_that_are_laid_out_otherwise_are_refused(monkeypatch, field):
    monkeypatch.setattr(layout, field, getattr(layout, field) - 8)
    with pytest.raises(ImportError, match="cannot read the objects of CPython"):
        layout.check_layout()
