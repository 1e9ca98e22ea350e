"""Probability metrics, thresholds, groups, intervals, reasons and tuning."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

import treeforge
from treeforge.cli import reading
from treeforge.cli.metrics import Ranking
from treeforge.data.files import parquet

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
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(truth, shares))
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
    values = treeforge.explain.shap_values(treeforge.load("m"), people).values[:, :, 1]
    largest = np.argsort(-abs(values), axis=1)[:, :2]
    run("predict m people.parquet -o out.csv --reasons 2")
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
