"""The positive class, reasons and shifted columns, as the command line shows them."""

import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def applications(attempt):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": random.uniform(10, 50, 400), "age": random.uniform(20, 60, 400)})
    is_bad = rows["debt"] - rows["age"] / 4 + 4 * random.normal(size=400) > 32
    rows = rows.assign(status=np.where(is_bad, "bad", "good"))
    rows.to_csv("a.csv", index=False)
    return rows


def test_scores_and_thresholds_name_the_positive_class(applications, attempt, run):
    fit = "fit a.csv -t status -o m -a tuned-forest --trees 20 --scoring f1"
    assert "--pos-label" in attempt(fit).err
    for said in run(f"{fit} --pos-label bad"), run("show m"):
        assert "Out-of-bag f1 of 'bad'" in said
        assert "Decision threshold: 'bad'" in said
    assert "Positive class: bad" in run("evaluate m a.csv")
    assert "--threshold too" in attempt("evaluate m a.csv --pos-label good").err


def test_a_threshold_for_one_run(applications, attempt, run):
    run("fit a.csv -t status -o m --trees 30")
    predict = "predict m a.csv -o out.csv -p --reasons 2 --threshold 0.2"
    assert "--pos-label" in attempt(predict).err
    run(f"{predict} --pos-label bad")
    found = pd.read_csv("out.csv")
    assert ((found["prediction"] == "bad") == (found["probability_bad"] >= 0.2)).all()
    assert found["shap_2"].min() == 0
    run(f"{predict} --pos-label bad --both-ways")
    assert pd.read_csv("out.csv")["shap_2"].min() < 0


def test_a_numeric_pos_label(applications, run):
    applications.assign(status=(applications["status"] == "good") * 1).to_csv("b.csv", index=False)
    assert "threshold: 0 from" in run(
        "fit b.csv -t status -o m -a cart --threshold 0.3 --pos-label 0"
    )


def test_cents_for_dollars_stop_a_job(applications, attempt, run):
    run("fit a.csv -t status -o m --trees 30")
    applications.assign(debt=applications["debt"] * 100).to_csv("b.csv", index=False)
    stopped, checked = attempt("predict m b.csv -o out.csv"), attempt("check m b.csv --json")
    assert (stopped.status, checked.status) == (1, 1)
    assert "another unit" in stopped.err
    debt, age = json.loads(checked.out)["columns"]
    assert debt["shift"] > 5
    assert age["shift"] < 0.01
