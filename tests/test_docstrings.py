"""Docstrings agree with signatures, and editors can find both."""

import ast
import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import treeforge
from tests.test_api import MODULES, own_members
from tools import parameter_docs
from treeforge.estimators.tree_base import FittedTree

# docs/extending.md shows these together, which a line of example for each could not.
STEPS_OF_A_FIT = {
    *("adopt", "check_parameters", "complete", "drawn_rows"),
    *("encode", "fit_inputs", "plan", "tree_parameters"),
}


def public_callables():
    modules = [import_module(f"treeforge{suffix}") for suffix in (*MODULES, ".data.files")]
    found = [getattr(module, name) for module in modules for name in module.__all__]
    for kind in [*filter(inspect.isclass, found), FittedTree]:
        found += [member for _, member in own_members(kind)]
    return list(dict.fromkeys(inspect.unwrap(thing) for thing in found if callable(thing)))


def listed(thing, section):
    """The names that a section of its docstring describes."""
    body = re.search(rf"^{section}\n-+\n(.*?)(?=^\w+\n---|\Z)", inspect.getdoc(thing), re.M | re.S)
    headings = re.findall(r"^(\S.*?)(?: : .*)?$", body[1] if body else "", re.M)
    return [name.strip(" *") for heading in headings for name in heading.split(",")]


@pytest.mark.parametrize("thing", public_callables(), ids=lambda thing: thing.__qualname__)
def test_docstring_fits_the_signature(thing):
    signature = inspect.signature(thing)
    parameters = [name for name in signature.parameters if name != "self"]
    is_record = dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")
    if is_record and not listed(thing, "Parameters"):  # a result, which users do not make
        assert set(parameters) <= set(listed(thing, "Attributes"))
        return
    assert listed(thing, "Parameters") == parameters
    if not inspect.isclass(thing) and signature.return_annotation not in (None, "None"):
        assert listed(thing, "Returns") or listed(thing, "Yields") or listed(thing, "Raises")
    assert ">>>" in thing.__doc__ or thing.__name__ in STEPS_OF_A_FIT


def test_copies_of_the_parameters_are_current():
    files = parameter_docs.updated_files()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert stale == [], "run: python -m tools.parameter_docs"


def test_the_page_has_every_parameter_and_attribute():
    page = parameter_docs.PAGE.read_text("utf-8")
    assert [name for name in parameter_docs.ENTRIES if f"\n| `{name}`" not in page] == []


@pytest.mark.parametrize("name", parameter_docs.ESTIMATORS)
def test_listed_attributes_exist_after_a_fit(name):
    import pandas as pd

    estimator = getattr(treeforge, name)()
    wanted = {"oob_score": True, "bootstrap": True, "n_estimators": 30}
    estimator.set_params(**{key: wanted[key] for key in wanted.keys() & vars(estimator).keys()})
    estimator.fit(pd.DataFrame({"x": range(40)}), [0] * 20 + [1] * 20)
    assert [
        one for one in listed(type(estimator), "Attributes") if not hasattr(estimator, one)
    ] == []


@pytest.mark.parametrize("suffix", MODULES)
def test_editors_can_find_every_name_without_running_code(suffix):
    module = import_module(f"treeforge{suffix}")
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text("utf-8"))))
    known = {node.name for node in nodes if isinstance(node, ast.alias | ast.FunctionDef)}
    assigned = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    assert set(ast.literal_eval(assigned["__all__"])) <= known
    assert set(getattr(module, "_HOMES", module.__all__)) == set(module.__all__)
    assert Path(treeforge.__file__).with_name("py.typed").exists()
