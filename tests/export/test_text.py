import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.export.models import case, chain_model, number_chain
from tests.random_trees import random_model
from treeforge.data.schema import Column
from treeforge.export import to_text
from treeforge.export.conditions import Interval
from treeforge.export.figures import percent, quantity
from treeforge.export.wording import Wording

X = Column("x", "number")


def conditions(model, **options):
    return [
        line.rpartition(": ")[0].lstrip("|`- ") for line in to_text(model, **options).split("\n")
    ]


def test_a_whole_tree():
    columns = [
        Column("age (years)", "number"),
        Column("年齡", "category", ("O'Brien", "a, b", "c")),
    ]
    model = chain_model(columns, [(0, 30.5, True), (1, [0, 1], False)])
    assert to_text(model).split("\n") == [
        "all rows: no (67%), 3 rows",
        "|-- age (years) <= 30.5 or missing: no (100%), 1 row",
        "`-- age (years) > 30.5: no (50%), 2 rows",
        """    |-- 年齡 in {O'Brien, "a, b"}: yes (100%), 1 row""",
        """    `-- 年齡 not in {O'Brien, "a, b"} or missing: no (100%), 1 row""",
    ]
    assert to_text(model, max_depth=0) == "all rows: no (67%), 3 rows, 3 leaves below"
    assert "missing" not in to_text(model, show_missing=False)


@pytest.mark.parametrize(
    ("cut", "left", "right"),
    [
        (0.002, "x <= 0.002", "x > 0.002"),
        (5e-8, "x <= 5e-08", "x > 5e-08"),
        (1700000000.5, "x <= 1700000000.5", "x > 1700000000.5"),
        (0.7999999999999999, "x < 0.8", "x >= 0.8"),
        (0.15000000000000002, "x <= 0.15000000000000002", "x > 0.15000000000000002"),
        (-np.inf, "x <= -inf", "x > -inf"),
        (np.inf, "x is not missing", "x is missing"),
    ],
)
def test_thresholds_are_exact(cut, left, right):
    assert conditions(number_chain([cut]), show_missing=False)[1:] == [left, right]


@pytest.mark.parametrize(
    ("cut", "text"),
    [
        (0.15000000000000002, "0.15"),
        (1000.0002, "1000.0002"),
        (1700000000.5, "1700000000.5"),
        (-0.012345678912345678, "about -0.0123457"),
        (1234567.8912345678, "about 1234567.9"),
        (1.2345678912345678e-9, "about 1.23457e-09"),
        (0.14999999850988388, "about 0.15"),
    ],
)
def test_an_abridged_threshold_shows_that_it_is(cut, text):
    assert Wording(abridge=True).condition(Interval(X, False, high=cut)) == f"x <= {text}"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("boolean", "v = False"),
        ("ordered", "v <= M"),
        ("date", "v <= 1992-01-30"),
        ("datetime", "v <= 1970-01-01 00:00:00"),
        ("zoned", "v > 2024-02-29 17:30:00+05:30"),
        ("duration", "v <= 0:00:00.000001"),
        ("integer categories", "v != -1"),
    ],
)
def test_values_are_the_users_own(name, expected):
    assert expected in conditions(case(name)[0], tree=1, show_missing=False)


def test_a_category_cannot_pass_for_our_words_or_break_a_line():
    model = chain_model([Column("c", "category", ("missing", "a\nb", ""))], [(0, [0, 1, 2], False)])
    assert conditions(model)[1] == 'c in {"missing", a\\nb, ""}'


def test_constant_deep_and_several_outputs():
    assert conditions(random_model(0, n_splits=0)) == ["all rows"]
    assert conditions(case("deep")[0])[-1] == "x > 1498.5 or missing"
    assert to_text(case("two outputs")[0], tree=0, max_depth=0).count("%") == 2


def test_fractional_trees_send_missing_values_everywhere():
    model = number_chain([0.5])
    text = to_text(replace(model, forest=replace(model.forest, fractional=True)))
    assert "or missing" not in text
    assert text.endswith("goes down every branch.")


def test_values_and_shares_are_not_rounded_into_one_another():
    assert [quantity(1e9 + k, 1.0) for k in (0, 0.5)] == ["1000000000", "1000000000.5"]
    assert [quantity(v, 1e-9) for v in (0.0, 1e-9)] == ["0", "1e-09"]
    assert quantity(1234.56, 0.0) == "1234.56"
    assert list(map(percent, (0, 0.001, 0.999, 1))) == ["0%", "<1%", ">99%", "100%"]


@pytest.mark.parametrize("options", [{}, {"tree": 2}, {"tree": 0, "max_depth": -1}])
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=r"(tree|max_depth) must be|Pick one, with tree="):
        to_text(random_model(0, n_trees=2), **options)


def test_extras_are_needed_only_when_used():
    script = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "matplotlib", "dask", "distributed"]))
from tests.random_trees import random_model
from treeforge import export, plot
from treeforge.export import *
import pydoc
assert all(map(pydoc.render_doc, [sys.modules["treeforge"], export, plot]))
model = random_model(0)
export.to_text(model), export.to_sql(model), plot.tree_svg(model)
for use in (lambda: export.to_onnx(model), lambda: plot.plot_tree(model)):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert ".[onnx]" in printed
    assert ".[plot]" in printed
