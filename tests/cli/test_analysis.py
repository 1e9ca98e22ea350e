"""Probability metrics, thresholds, groups, intervals, reasons and tuning."""

import json
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import treeforge
from treeforge.cli import reading
from treeforge.data.files import parquet
from treeforge.learn.metrics.totals import Ranking

FIT = "fit people.parquet -t left --drop id --drop spend -o m"
FIT_SPEND = "fit people.parquet -t spend --drop id --drop left -o m --trees 5"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(parquet, "_MAX_BATCH_ROWS", 150)
    monkeypatch.setattr(reading, "_MAX_PREDICTED_CELLS", 128)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probability_metrics_agree_with_scikit_learn(run, people, n_classes):
    people["left"] = pd.qcut(people["spend"] + np.arange(400) % 7, n_classes, labels=False)
    people[:200].to_parquet("people.parquet")
    people.to_parquet("all.parquet")
    run(f"{FIT} --trees 5")
    found = json.loads(run("evaluate m all.parquet --json"))
    truth, shares = people["left"], treeforge.load("m").predict_proba(people)
    shares = shares[:, 1] if n_classes == 2 else shares
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, shares, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, shares))
    columns = [(1, shares)] if n_classes == 2 else enumerate(shares.T)  # as scikit-learn 1.6 needs
    brier = sum(metrics.brier_score_loss(truth == label, column) for label, column in columns)
    assert found["brier"] == pytest.approx(brier)
    people[truth == 0].to_parquet("one.parquet")
    assert "AUC: -" in run("evaluate m one.parquet")


def test_the_auc_stays_close_in_bounded_memory():
    rng, ranking = np.random.default_rng(0), Ranking(capacity=2000)
    shares = rng.beta(1, 5, 50_000)
    truth = rng.random(len(shares)) < shares
    for part in np.split(np.arange(len(shares)), 10):
        ranking.add(shares[part], truth[part])
    assert len(ranking._bits) <= 2000
    assert ranking.auc() == pytest.approx(metrics.roc_auc_score(truth, shares), abs=1e-4)


@pytest.mark.parametrize(
    ("at_fit", "later"), [("--threshold 0.9", ""), ("--threshold 0.2", "--threshold 0.9")]
)
def test_the_decision_threshold_is_honoured(run, people, at_fit, later):
    run(f"{FIT} --drop since -a cart --max-depth 2 --pos-label yes {at_fit}")
    shares = treeforge.load("m").predict_proba(people)[:, 1]
    expected = np.where(shares >= 0.9, "yes", "no")
    assert ((shares > 0.5) & (shares < 0.9)).any()
    run(f"predict m people.csv -o out.csv {later}")
    assert_array_equal(pd.read_csv("out.csv")["prediction"], expected)
    found = json.loads(run(f"evaluate m people.csv --json {later}"))
    assert found["accuracy"] == np.mean(expected == people["left"])
    assert found["decision_threshold"] == 0.9
    expression, database = (
        run(f"export m -f sql --dialect sqlite {later}"),
        sqlite3.connect(":memory:"),
    )
    people.to_sql("people", database)
    assert_array_equal(
        np.ravel(database.execute(f"SELECT {expression} FROM people").fetchall()), expected
    )
    database.close()


@pytest.mark.parametrize("algorithm", ["random-forest --trees 20", "bagging", "cart"])
def test_groups_keep_a_score_honest(run, attempt, algorithm):
    rng, customer = np.random.default_rng(0), np.arange(1000) % 100
    frame = pd.DataFrame(
        {"who": customer, "x": rng.random(100)[customer], "y": rng.random(100)[customer]}
    )
    frame.to_csv("t.csv", index=False)

    def r2(flags):
        said = run(f"fit t.csv -t y -o m -a {algorithm} {flags}")
        return float(said.split("R2: ")[1].split()[0].rstrip(","))

    assert r2("--drop who") > 0.9
    assert r2("--groups who") < 0.1
    assert treeforge.load("m").model_.schema.names == ("x",)
    frame.assign(who=frame["who"].mask(customer == 0)).to_csv("t.csv", index=False)
    assert "'who' of --groups is missing in 10" in attempt("fit t.csv -t y -o m --groups who").err


@pytest.mark.parametrize(
    ("target", "flags", "parameters", "said"),
    [
        ("left", "--scoring f1_macro", {"scoring": "f1_macro"}, "Out-of-bag f1_macro: 0."),
        ("spend", "--max-nodes 500", {"max_nodes": 500}, "Out-of-bag R2: 0."),
    ],
)
def test_a_tuned_forest_is_the_one_that_python_fits(run, people, target, flags, parameters, said):
    X = people[["age", "plan"]]
    people[["age", "plan", target]].to_parquet("t.parquet")
    assert said in run(f"fit t.parquet -t {target} -a tuned-forest -o m {flags}")
    assert "Tuned: " in run("show m")
    kind = treeforge.TunedForestClassifier if target == "left" else treeforge.TunedForestRegressor
    run("predict m t.parquet -o out.parquet")
    expected = kind(**parameters).fit(X, people[target]).predict(X)
    assert_array_equal(pd.read_parquet("out.parquet")["prediction"], expected)


def test_a_tuned_forest_is_scored_on_later_rows(run, people):
    days = pd.date_range("2024-01-01", periods=len(people))
    table = people[["age", "spend"]].assign(day=days)
    table.to_csv("t.csv", index=False)
    score = treeforge.TunedForestRegressor().fit(table[["age", "day"]], table["spend"], time=days)
    said = run("fit t.csv -t spend -a tuned-forest --time day -o m")
    assert f"Later-window R2: {score.oob_score_:.4f}" in said
    costs = treeforge.TunedForestRegressor(criterion="gamma")
    costs.fit(table[["age"]], table["spend"], time=days)
    said = run(
        "fit t.csv -t spend -a tuned-forest --time day --drop day --set criterion=gamma -o m"
    )
    assert f"Later-window gamma deviance: {costs.oob_loss_:.6g}" in said
    assert treeforge.load("m").n_features_in_ == 1


@pytest.mark.parametrize("algorithm", ["random-forest", "cart", "bagging"])
def test_a_column_that_is_filled_or_blank_is_learned(run, algorithm):
    Path("t.csv").write_text("ticked,y\n" + "Y,a\n,b\n" * 100)

    def accuracy(flags):
        run(f"fit t.csv -t y -a {algorithm} -o m --no-score {flags}")
        return json.loads(run("evaluate m t.csv --json"))["accuracy"]

    assert (accuracy(""), accuracy("--missing random")) == (1, 0.5)


def test_intervals(run, attempt, people):
    run(FIT_SPEND)
    assert "quantiles=True" in attempt("predict m people.parquet -o out.csv --interval 0.8").err
    run(f"{FIT_SPEND} --set quantiles=True")
    assert "such as 0.9" in attempt("predict m people.parquet -o out.csv --interval 80").err
    run("predict m people.parquet -o out.parquet --interval 0.8")
    expected = treeforge.load("m").predict_interval(people, 0.8)
    assert_array_equal(pd.read_parquet("out.parquet")[["lower", "upper"]], expected)


def test_reasons_are_the_largest_shap_values(run, people):
    people = people.rename(columns={"age": "=age()"})
    people.to_parquet("people.parquet")
    run(f"{FIT} --trees 5")
    model = treeforge.load("m")
    values = treeforge.explain.shap_values(model, people).values
    values = values[np.arange(len(people)), :, model.classes_.searchsorted(model.predict(people))]
    largest = np.argsort(-abs(values), axis=1)[:, :2]
    run("predict m people.parquet -o out.csv --reasons 2 --both-ways")
    written = pd.read_csv("out.csv", dtype=str)
    names = np.array(["'=age()", "plan", "since"])
    assert_array_equal(written[["reason_1", "reason_2"]], names[largest])
    assert_array_equal(
        written[["shap_1", "shap_2"]].map(float), np.take_along_axis(values, largest, 1)
    )


def test_no_rows_give_every_heading(run, people):
    run(f"{FIT_SPEND} --set quantiles=True")
    people[:0].to_csv("none.csv", index=False)
    run("predict m none.csv -o out.csv --interval 0.9 --reasons 1")
    assert Path("out.csv").read_text() == '"prediction","lower","upper","reason_1","shap_1"\n'
