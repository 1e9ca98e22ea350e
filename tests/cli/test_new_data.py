"""A model reads new data as it read its training file, and stops at data that is broken."""

import json
from datetime import date, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import treeforge

FIT = "fit people.csv -t left --drop id --drop spend -a cart -o m"


@pytest.fixture
def predicted(run):
    def predicted(arguments):
        run(f"predict m {arguments} -o out.parquet")
        return pd.read_parquet("out.parquet")["prediction"].tolist()

    return predicted


def save(cells, labels, name="t.csv"):
    rows = "".join(f"{x};{y}\n" for x, y in zip(cells, labels, strict=True))
    Path(name).write_text(f"x;y\n{rows}")


def test_spellings_match_by_every_route(run, predicted):
    Path("t.csv").write_text("n, x, y\n" + "1, Yes, a\n1, No, b\n1, Maybe, c\n" * 3)
    run("fit t.csv -t y -a cart -o m")
    frame = pd.DataFrame({"n": 1, "x": ["YES", "no", "No ", " maybe"]})
    frame.to_csv("new.csv")
    frame.to_parquet("new.parquet")
    assert predicted("new.csv") == predicted("new.parquet") == [*"abbc"]


def test_fit_points_out_labels_that_differ_only_in_case(run):
    save([1, 2, 3], ["Yes", "yes", "no"])
    assert "'y' has both 'Yes' and 'yes'" in run("fit t.csv -t y -a cart -o m")


def test_pandas_may_read_the_training_file(run):
    Path("t.csv").write_text("n, x, y\n" + "1, Yes, a\n2, No, b\n1, No, c\n" * 3)
    run("fit t.csv -t y -a cart -o m")
    assert list(treeforge.load("m").predict(pd.read_csv("t.csv"))) == [*"abc"] * 3


@pytest.mark.parametrize("source", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("marker", "values"),
    [
        ("-999", [1, 2, -999]),
        ("-999", [1.5, 2.5, -999.0]),
        ("-99.9", np.float32([1.5, 2.5, -99.9])),
        ("unknown", ["a", "b", "unknown"]),
        ("1900-01-01", [date(2024, 1, 1), date(2024, 1, 2), date(1900, 1, 1)]),
    ],
)
def test_markers_are_remembered(run, predicted, source, marker, values):
    frame = pd.DataFrame({"x": values, "y": [*"abb"]}).iloc[[0, 1, 2] * 5]
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    assert "33.3%" in run(
        f"fit {source} -t y -a cart -o m --na-values={marker} --set missing=learn"
    )
    assert predicted("t.csv") == predicted("t.parquet") == [*"abb"] * 5
    assert list(treeforge.load("m").predict(frame)) == [*"abb"] * 5
    assert f'--na-values "{marker}"' in run("show m")


@pytest.mark.parametrize("cells", [["1,5", "-200,0", "-200"], ["1.5", "-200.0", "-2e2"]])
def test_a_marker_matches_numbers_by_value(run, cells):
    save(cells, "abb")
    run("fit t.csv -t y -a cart -o m --na-values -200")
    assert treeforge.load("m").model_.schema.summary.n_missing.tolist() == [2]


def test_the_decimal_mark_is_remembered_unless_a_file_shows_its_own(run, attempt, predicted):
    save(["1.500", "3.500"], "ab")
    run("fit t.csv -t y -a cart -o m --decimal ,")
    assert predicted("t.csv") == ["a", "b"]
    save(["1500.5", "3.500", "3500.0"], "aab", "own.csv")
    assert predicted("own.csv") == ["a", "a", "b"]
    save(["1,500", "3,500"], "ab", "other.csv")  # 1.5 and 3.5 would lie far below the range
    assert "--decimal" in attempt("predict m other.csv -o out.csv").err
    assert predicted("other.csv --decimal .") == ["a", "b"]


def test_the_date_order_is_remembered_unless_a_file_shows_its_own(run, attempt, predicted):
    save(["01/06/2024", "06/01/2024"], "ab")
    run("fit t.csv -t y -a cart -o m --date-order mdy")
    assert predicted("t.csv") == ["a", "b"]
    save(["01/06/2024", "13/01/2024"], "ba", "own.csv")
    assert predicted("own.csv") == ["b", "a"]
    save(["01.06.2024"], "b", "dots.csv")
    assert "--date-order" in attempt("predict m dots.csv -o out.csv").err


def test_columns_without_a_header_never_shift(run, attempt, predicted):
    Path("t.csv").write_text("a,1,7,0\nb,2,7,0\n")
    run("fit t.csv -t x0 --drop x3 -a cart -o m --no-header")
    assert predicted("t.csv --no-header") == ["a", "b"]
    Path("new.csv").write_text("1,7,0\n2,7,0\n")
    assert "--drop" in attempt("predict m new.csv -o out.csv --no-header").err
    assert predicted("new.csv --no-header --drop x2") == ["a", "b"]


@pytest.mark.parametrize(
    "values",
    [
        pd.array([2**53 + 1, 2**53 + 2, None], "Int64"),
        np.array([2**63 + 1, 2**63 + 2, 5], np.uint64),
        np.float32([0.1, 0.2, 0.3]),
        [Decimal("0.1"), Decimal("0.2"), Decimal(3)],
        ["", "a", "b"],
    ],
)
def test_awkward_categories_match_from_csv(predicted, values):
    frame = pd.DataFrame({"n": 0, "x": values})
    model = treeforge.DecisionTreeClassifier(categorical_features=["x"], missing="learn")
    model.fit(frame, [*"abc"]).save("m")
    frame.to_csv("t.csv", index=False)
    assert predicted("t.csv") == [*"abc"]


@pytest.mark.parametrize(
    ("values", "cell"),
    [(["", "a", None], ""), (pd.array([2**53 + 1, 2**53 + 2, 1]), "9007199254740992.0")],
)
def test_a_category_that_csv_cannot_tell_is_refused(attempt, values, cell):
    model = treeforge.DecisionTreeClassifier(categorical_features=["x"])
    model.fit(pd.DataFrame({"x": values}), [*"abc"]).save("m")
    save([cell], "a")
    assert "Column 'x'" in attempt("predict m t.csv -o out.csv").err


@pytest.mark.parametrize(
    "values",
    [[time(9, 30), time(12, 0), time(17, 5, 1)], pd.period_range("2024-01", periods=3, freq="M")],
)
def test_times_and_periods_score_from_files(predicted, values):
    frame = pd.DataFrame({"x": values})
    treeforge.DecisionTreeClassifier().fit(frame, [*"abc"]).save("m")
    frame.to_csv("t.csv")
    frame.to_parquet("t.parquet")
    assert predicted("t.csv") == predicted("t.parquet") == [*"abc"]


@pytest.mark.parametrize(
    "form", ["R$ 9{0}.73", "{0}kg", "{0} kg", "12:{0:02}", "2024-12-21 00:{0:02}:00 EST"]
)
def test_quantities_never_become_categories_unasked(run, attempt, form):
    save([form.format(k % 60) for k in range(120)], "ab" * 60)
    status, said, error = attempt("fit t.csv -t y -a cart -o m")
    assert "category" not in said
    assert status == 0 or ("'x'" in error and "--categorical" in error)
    assert "category (60)" in run("fit t.csv -t y -a cart -o m --categorical x")


@pytest.mark.parametrize("form", ["0{0:04}", "SW{0} 1AA", "AB-{0:04}"])
def test_codes_fit_as_they_are(run, form):
    save([form.format(k % 60) for k in range(120)], "ab" * 60)
    assert "category (60)" in run("fit t.csv -t y -a cart -o m")


@pytest.mark.parametrize("command", ["predict m new.csv -o out.csv", "evaluate m new.csv"])
@pytest.mark.parametrize("column", [{"plan": ["P1", "P2"] * 200}, {"age": 4000}])
def test_a_broken_column_stops_the_command(run, attempt, people, command, column):
    run(FIT)
    people.assign(**column).to_csv("new.csv", index=False)
    before = set(Path().iterdir())
    status, out, error = attempt(command)
    assert (status, out, set(Path().iterdir())) == (1, "", before)
    assert repr(*column) in error
    assert "--allow-broken" in error
    status, out, error = attempt(f"{command} --allow-broken")
    assert status == 0
    assert "400" in out
    assert repr(*column) in error


def test_a_new_category_or_a_small_batch_is_no_alarm(run, attempt, people):
    run(FIT)
    people.assign(plan=people["plan"].mask(people.index < 40, "gold")).to_csv("new.csv")
    people[:2].assign(plan="gold", since=None).to_csv("few.csv")
    for name in ("new.csv", "few.csv"):
        assert attempt(f"predict m {name} -o out.csv")[::2] == (0, "")


def test_check_gives_each_columns_shares(run, attempt, people):
    run(FIT)
    people.loc[:39, ["plan", "age"]] = "gold", 500
    people.to_csv("new.csv", index=False)
    found = json.loads(run("check m new.csv --json"))
    age, plan, since = found["columns"]
    assert (age["out_of_range"], plan["unseen"], since["missing"]) == (0.1, 0.1, 0)
    assert age["missing"] == people["age"].isna().mean()
    assert "'gold'" in run("check m new.csv")
    people.assign(plan=["P1", "P2"] * 200).to_csv("new.csv", index=False)
    status, out, error = attempt("check m new.csv")
    assert status == 1
    assert "100%" in out
    assert "'plan'" in error


def test_commands_count_the_rows_that_they_skip(run):
    Path("t.csv").write_text("Report\nx,y\n1,a\n,\n\n  \n2,b\n")
    for command in ("fit t.csv -t y -a cart -o m", "predict m t.csv -o out.csv", "check m t.csv"):
        assert "Skipped 4 row(s)" in run(command)
    assert json.loads(run("evaluate m t.csv --json"))["skipped_rows"] == 4
    Path("lone.csv").write_text('x\n1\n\n""\n2\n')
    assert "Skipped 1 row(s), empty or above the table.\nWrote 3" in run(
        "predict m lone.csv -o o.csv"
    )


@pytest.mark.parametrize("labels", [["<=50K.", ">50K."], ["<=50K", ">50K."], ["low", "high"]])
def test_evaluate_refuses_labels_spelled_otherwise(run, attempt, labels):
    save([1, 2], ["<=50K", ">50K"])
    run("fit t.csv -t y -a cart -o m")
    save([1, 2], labels)
    status, _, error = attempt("evaluate m t.csv")
    assert status == 1
    assert any(repr(label) in error for label in labels if label != "<=50K")
    assert "50K'" in error


def test_a_frame_fitted_in_python_scores_the_same_from_csv(predicted, people):
    model = treeforge.DecisionTreeRegressor().fit(people[["age", "plan", "since"]], people["spend"])
    model.save("m")
    assert_array_equal(predicted("people.csv"), model.predict(people))
