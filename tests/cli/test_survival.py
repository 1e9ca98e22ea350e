"""A survival forest on the command line."""

import json

import pandas as pd
import pytest

import treeforge as tf
from tests.estimators.test_survival import X, Y

FIT = "fit rows.csv -t time --event event --trees 30 -o model.tforge"


@pytest.fixture(params=[bool, int])
def rows(request, tmp_path):
    frame = X.join(Y.astype({"event": request.param}))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    return frame


def test_it_fits_predicts_and_evaluates_as_in_python(run, rows):
    forest = tf.RandomSurvivalForest(30, oob_score=True).fit(X, Y)
    assert f"Out-of-bag concordance: {forest.oob_score_:.4f}" in run(FIT)
    run("predict model.tforge rows.csv -o risks.parquet")
    assert pd.read_parquet("risks.parquet")["prediction"].tolist() == forest.predict(X).tolist()
    for data in "rows.csv", "rows.parquet":
        found = json.loads(run(f"evaluate model.tforge {data} --json"))
        assert found["concordance"] == forest.score(X, Y)
    assert "RandomSurvivalForest" in run("show model.tforge")
    assert "Held-out concordance: 0.7" in run(f"{FIT} --set bootstrap=False")


def test_rows_without_an_event_cell(run, attempt, rows):
    rows.assign(event=rows["event"].astype(object).shift()).to_csv("rows.csv", index=False)
    assert "'event' is missing in 1 of" in attempt(FIT).err
    assert "Left out 1 row" in run(f"{FIT} --skip-unlabelled")
    assert "having no target: 1" in run("evaluate model.tforge rows.csv")


def test_refusals(attempt, run, rows):
    tf.RandomSurvivalForest(3).fit(X, Y).save("own.tforge")
    assert "Concordance" in run("evaluate own.tforge rows.csv -t time --event event")
    for line, message in {
        "evaluate own.tforge rows.csv -t time": "Pass --target and --event",
        "evaluate own.tforge rows.csv -t event --event time": "holds",
        "fit rows.csv -t event --event time -o m": "column 'time' holds",
        "fit rows.csv -t time --event died -o m": "not 'died'",
        "fit rows.csv -t time --task survival -o m": "needs --event",
        f"{FIT} -a cart": "leave out --algorithm",
        f"{FIT} --missing random": "survival forest has no parameter missing",
    }.items():
        assert message in attempt(line).err
