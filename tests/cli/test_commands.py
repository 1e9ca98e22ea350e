import json
import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import treeforge
from treeforge._jit import cache
from treeforge.cli import compiling, reading
from treeforge.data.files import parquet

FEATURES = ["age", "plan", "since"]
FIT = "fit people.csv -t left --drop id --drop spend -o m.tforge"
FIT_SPEND = "fit people.csv -t spend --drop id --drop left -o m.tforge"
ROOT = Path(treeforge.__file__).parent.parent


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        ("random-forest", "RandomForestClassifier"),
        ("extra-trees", "ExtraTreesClassifier"),
        ("bagging", "BaggingClassifier"),
        ("cart", "DecisionTreeClassifier"),
        ("c45", "C45Classifier"),
        ("id3", "ID3Classifier"),
    ],
)
def test_every_way_to_score_gives_the_same_bits(run, people, algorithm, name):
    features = ["plan"] if algorithm == "id3" else FEATURES
    drops = "".join(f" --drop {other}" for other in FEATURES if other not in features)
    assert re.search(
        r"(Out-of-bag|Held-out) accuracy: 0\.[5-9]", run(f"{FIT} -a {algorithm}{drops}")
    )
    fitted = getattr(treeforge, name)().fit(people[features], people["left"])
    expected = fitted.predict_proba(people)
    assert_array_equal(treeforge.load("m.tforge").predict_proba(people), expected)
    scorer = treeforge.Scorer.load("m.tforge")
    assert_array_equal(list(map(scorer.predict_proba_one, people.to_dict("records"))), expected)
    run("predict m.tforge people.csv -o out.parquet -p --keep id")
    run("predict m.tforge people.parquet -o out.csv -p --keep id")
    as_text = pd.read_csv("out.csv", dtype=str)
    for written in (pd.read_parquet("out.parquet"), as_text):
        assert list(written) == ["id", "prediction", "probability_no", "probability_yes"]
        assert_array_equal(written["id"], people["id"])
        assert_array_equal(written["prediction"], fitted.predict(people))
        assert_array_equal(written.iloc[:, 2:].map(float), expected)


def test_fit_says_what_it_chose(run, people):
    said = run(f"{FIT_SPEND} --trees 7 --set min_samples_leaf=3 --set missing=learn")
    assert "400 rows: regression (it holds fractions)" in said
    assert re.search(r"age .* number .*\n +plan .* category \(3\).*\n +since +0% +date", said)
    model = treeforge.load("m.tforge")
    assert (model.n_estimators, model.min_samples_leaf, model.missing) == (7, 3, "learn")
    assert f"Out-of-bag R2: {model.oob_score_:.4f}" in said
    assert not hasattr(model, "oob_prediction_")


@pytest.mark.parametrize(
    ("values", "flags", "task"),
    [
        ([0, 1, 2] * 10, "", "classification"),
        ([0, 1, 2] * 10, "--task regression", "regression"),
        (list(range(30)), "", "regression"),
        ([25, 30, 46, 45, 52], "", "regression"),
        ([True, False] * 15, "", "classification"),
        ([0.5, 1.5] * 15, "--categorical y", "classification"),
        (["a", "b", None] * 10, "--skip-unlabelled", "20 rows: classification"),
    ],
)
def test_the_task_follows_the_target(run, values, flags, task):
    pd.DataFrame({"x": range(len(values)), "y": values}).to_csv("t.csv", index=False)
    assert f" {task} (" in run(f"fit t.csv -t y -o m -a cart {flags}")
    assert "Rows: " in run("evaluate m t.csv")


def test_rows_keep_their_order_over_many_batches(run, people, monkeypatch):
    run(f"{FIT_SPEND} --trees 5")
    monkeypatch.setattr(parquet, "_MAX_BATCH_ROWS", 30)
    monkeypatch.setattr(reading, "_MAX_PREDICTED_CELLS", 7)
    assert "400 predictions" in run("predict m.tforge people.parquet -o out.parquet --keep id")
    written = pd.read_parquet("out.parquet")
    assert_array_equal(written["id"], people["id"])
    assert_array_equal(written["prediction"], treeforge.load("m.tforge").predict(people))


def test_a_spreadsheets_file_gives_the_clean_files_model(run, people):
    run(f"{FIT} -a cart")
    clean = run("show m.tforge").replace('--decimal "."', '--decimal "," --date-order dmy')
    body = people.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    Path("people.csv").write_text(f"Customers\n\n{body};;;;;\n", "utf-8-sig", newline="\r\n")
    run(f"{FIT} -a cart")
    assert run("show m.tforge") == clean


def test_a_table_without_rows_gives_a_header(run, people):
    run(f"{FIT} -a cart")
    people[:0].to_csv("none.csv", index=False)
    run("predict m.tforge none.csv -o out.csv -p")
    assert Path("out.csv").read_text("utf-8") == '"prediction","probability_no","probability_yes"\n'


def test_several_outputs_and_unnamed_columns(run, people):
    X, y = people[["age", "spend"]].to_numpy(), people[["left", "id"]].map(lambda text: text[-1])
    model = treeforge.DecisionTreeClassifier(max_depth=3).fit(X, y)
    model.save("m")
    people[["id", "age", "spend"]].to_csv("new.csv", index=False)
    run("predict m new.csv -o out.parquet -p --keep id")
    written = pd.read_parquet("out.parquet")
    assert_array_equal(written[["prediction_0", "prediction_1"]], model.predict(X))
    assert_array_equal(written["probability_1_9"], model.predict_proba(X)[1][:, 9])


def test_evaluate_agrees_with_scikit_learn(run, people, monkeypatch):
    monkeypatch.setattr(parquet, "_MAX_BATCH_ROWS", 64)
    run(f"{FIT_SPEND} -a cart --max-depth 2")
    found = json.loads(run("evaluate m.tforge people.parquet --json"))
    pair = people["spend"], treeforge.load("m.tforge").predict(people)
    assert found["r2"] == pytest.approx(metrics.r2_score(*pair))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    run(f"{FIT} -a cart --max-depth 2")
    people.loc[:2, "left"] = [None, "maybe", "maybe"]
    people.to_csv("new.csv", index=False)
    found = json.loads(run("evaluate m.tforge new.csv --json"))
    pair = people["left"][1:], treeforge.load("m.tforge").predict(people[1:])
    assert (found["rows"], found["unlabelled_rows"], found["unknown_class_rows"]) == (399, 1, 2)
    assert found["accuracy"] == metrics.accuracy_score(*pair)
    expected = metrics.precision_recall_fscore_support(*pair, labels=["no", "yes"])[:2]
    assert_array_equal(
        [[c[key] for c in found["classes"]] for key in ("precision", "recall")], expected
    )


def test_show_and_export(run, people):
    run(f"{FIT} --drop since --trees 3 --max-depth 3")
    model = treeforge.load("m.tforge")
    assert "all rows" not in run("show m.tforge")
    assert treeforge.export.to_text(model, tree=1) in run("show m.tforge --tree 1")
    run("show m.tforge --tree 0 -o tree.svg")
    assert "age" in "".join(ElementTree.parse("tree.svg").getroot().itertext())
    assert "importances" in run("show m.tforge -o bars.png")
    assert Path("bars.png").read_bytes().startswith(b"\x89PNG")
    run("export m.tforge -o m.onnx")
    assert Path("m.onnx").read_bytes() == treeforge.export.to_onnx(model).SerializeToString()
    run("export m.tforge -o rules.csv --tree 2")
    assert list(pd.read_csv("rules.csv")["rule"]) == list(
        treeforge.export.to_rules(model, tree=2)["rule"]
    )
    exact = treeforge.export.to_sql(model, exact_text=True)
    assert run("export m.tforge -f sql --exact-text").strip() == exact.strip()
    for dialect in ("spark", "snowflake", "bigquery"):
        printed = run(f"export m.tforge -f sql --dialect {dialect}")
        assert printed.strip() == treeforge.export.to_sql(model, dialect)
    assert run("export m.tforge -f dot --tree 0").startswith("digraph")
    expression = run("export m.tforge -f sql --dialect sqlite --result probability --label no")
    database = sqlite3.connect(":memory:")
    people.to_sql("people", database)
    shares = np.ravel(database.execute(f"SELECT {expression} FROM people").fetchall())
    np.testing.assert_allclose(shares, model.predict_proba(people)[:, 0])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit people.csv -t Lefty -o new", "Did you mean 'left'"),
        ("fit people.csv -t age -o new", "--skip-unlabelled"),
        ("fit people.csv -t since -o new", "dates"),
        ("fit people.csv -t left -o people.csv", "is the input"),
        ("fit people.csv -t left -o absent/new", "does not exist"),
        ("fit people.csv -t left -o new --task regression", "needs numbers"),
        ("fit people.csv -t spend -o new -a c45", "only classifies"),
        ("fit people.csv -t left -o new --set max_dept=3", "Did you mean max_depth"),
        ("fit people.csv -t left -o new --set max_depth=deep", "'deep'"),
        ("fit people.csv -t left -o new -a boosting", "random-forest"),
        ("fit people.csv -o new", "--target"),
        ("fit bad.csv -t left -o new", '--na-values "old"'),
        ("predict m.tforge bad.csv -o kept.csv", "'age' holds 'old'"),
        ("predict m.tforge people.csv -o people.csv", "is the input"),
        ("predict m.tforge people.csv -o out.xlsx", "must end in"),
        ("predict m.tforge people.csv -o out.csv --keep prediction", "two columns"),
        ("predict people.csv m.tforge -o out.csv", "not a treeforge model"),
        ("predict absent people.csv -o out.csv", "absent: No such file"),
        ("evaluate m.tforge people.csv -t gone", "no column 'gone'"),
        ("show m.tforge --tree 2", "--tree 0 to 1"),
        ("show m.tforge -o tree.bmp", ".svg"),
        ("export m.tforge -o m.tforge -f sql", "is the input"),
        ("export m.tforge -o m.onnx --tree 0", "does not apply"),
        ("export m.tforge -o m.sql --dialect oracle", "oracle"),
    ],
)
def test_an_error_is_short_and_changes_no_file(run, attempt, people, line, cause):
    run(f"{FIT} --trees 2")
    people.assign(age=[*people["age"][:-1], "old"]).to_csv("bad.csv", index=False)
    Path("kept.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, error = attempt(line)
    assert status in (1, 2)
    assert cause in error
    assert len(error.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_predict_does_without_scikit_learn(run, people, tmp_path):
    run(f"{FIT} --trees 2")
    files = [tmp_path / "m.tforge", tmp_path / "people.csv", "-o", tmp_path / "out.csv"]
    command = [sys.executable, "-X", "importtime", "-m", "treeforge", "predict", *files]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    assert "400 predictions" in done.stdout
    assert "numpy" in done.stderr
    assert "sklearn" not in done.stderr


def test_any_script_prints_in_any_locale(run, tmp_path):
    Path("t.csv").write_text("年齡,y\n1,a\n2,b\n", "utf-8")
    run("fit t.csv -t y -a cart -o m")
    command = [sys.executable, "-m", "treeforge", "show", tmp_path / "m"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "年齡 <= 1.5" in subprocess.check_output(command, cwd=ROOT, env=ascii_only).decode()


def test_warmup_finds_every_kernel():
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "treeforge").rglob("*.py"))
    n_written = len(re.findall(r"^ *@(?:brief_)?kernel$", sources, re.MULTILINE))
    assert len(compiling.all_kernels()) >= n_written


def test_warmup_fills_the_cache_or_fails(run, attempt, monkeypatch, tmp_path):
    from treeforge._jit.compile import Kernel
    from treeforge.kernels.bootstrap import draw_counts

    monkeypatch.setattr(compiling, "all_kernels", lambda: [Kernel(draw_counts._function)])
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")
    assert str(tmp_path / "cache") in run("warmup")
    assert cache.load(draw_counts.name) is not None
    Path("file").touch()
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "file" / "cache")
    assert "TREEFORGE_CACHE_DIR" in attempt("warmup").err
