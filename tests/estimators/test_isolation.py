"""`IsolationForest`: scikit-learn's scores, what frames add to them, and every route."""

import pickle
import sqlite3

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import IsolationForest as Theirs
from sklearn.ensemble._iforest import _average_path_length
from sklearn.utils.estimator_checks import parametrize_with_checks

import treeforge
from tests.cli.conftest import attempt, run  # noqa: F401
from treeforge import IsolationForest, explain, export

CANCER = load_breast_cancer().data[:, :8]
USUAL = {"amount": 50.0, "age": 40.0, "channel": "web", "country": "home", "coupon": None}
ODD = [
    {"amount": 500.0},
    {"age": None},
    {"channel": "fax"},
    {"channel": "never seen"},
    {"channel": None},
    {"country": "abroad"},
]


@pytest.fixture(scope="module")
def orders():
    rng, n = np.random.default_rng(0), 4000
    frame = pd.DataFrame(
        {
            "amount": rng.normal(50, 10, n),
            "age": rng.normal(40, 10, n).round(),
            "channel": rng.choice(["web", "shop", "phone", "fax"], n, p=[0.4, 0.3, 0.299, 0.001]),
            "country": "home",
            "coupon": np.where(rng.random(n) < 0.6, np.nan, rng.uniform(1, 9, n)),
        }
    )
    rows = pd.DataFrame([USUAL | change for change in [{}, *ODD]]).astype({"coupon": float})
    return frame, pd.concat([rows, frame[:40]], ignore_index=True), IsolationForest(300).fit(frame)


@parametrize_with_checks(
    [IsolationForest(10)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "weights are chances of being drawn"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options", [{}, {"max_samples": 50, "bootstrap": True}, {"max_samples": 2}]
)
def test_a_score_is_that_of_the_paths_of_the_drawn_rows(options):
    forest, lengths = IsolationForest(20, **options).fit(CANCER), 0
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        leaves, depths = tree.apply(CANCER), tree.decision_path(CANCER).toarray().sum(axis=1) - 1
        sizes = np.bincount(leaves[np.unique(rows)], minlength=leaves.max() + 1)[leaves]
        assert ((sizes == 1) | (depths == np.ceil(np.log2(len(rows))))).all()
        lengths += depths + _average_path_length(sizes)
    expected = -(2 ** (-lengths / 20 / _average_path_length([forest.max_samples_])))
    assert_allclose(forest.score_samples(CANCER), expected, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"max_features": 2, "max_samples": 0.1}])
def test_scores_are_scikit_learns_but_for_chance(options):
    ours = IsolationForest(3000, **options).fit(CANCER).score_samples(CANCER)
    theirs = Theirs(n_estimators=400, random_state=0, **options).fit(CANCER).score_samples(CANCER)
    assert abs(ours.mean() - theirs.mean()) < 0.004
    assert np.abs(ours - theirs).mean() < 0.008


def test_rare_and_new_categories_and_unusual_holes_are_odd_and_are_the_reasons(orders):
    _, rows, forest = orders
    assert forest.predict(rows[:7]).tolist() == [1] + [-1] * len(ODD)
    reasons = explain.top_reasons(forest, rows[1:7], 1, direction="down")
    assert reasons["reason_1"].tolist() == [name for change in ODD for name in change]


def test_usual_holes_and_new_identifiers_are_not_odd(orders):
    frame = orders[0].assign(id=[f"order {k}x" for k in range(4000)])
    frame["channel"] = frame["channel"].mask(frame.index % 2 == 0)
    forest = IsolationForest().fit(frame[:3000])
    scores = pd.Series(forest.score_samples(frame[3000:]), frame.index[3000:])
    assert scores.mean() == pytest.approx(forest.score_samples(frame[:3000]).mean(), abs=0.01)
    for name in "coupon", "channel":
        is_hole = frame[name][3000:].isna()
        assert scores[is_hole].mean() > scores[~is_hole].mean()


def test_guards_leave_the_scores_of_common_rows_alone(orders, monkeypatch):
    frame, _, forest = orders
    monkeypatch.setattr("treeforge.learn.isolation.MAX_GUARDED_CATEGORIES", 0)
    common, plain = frame[frame["channel"] == "web"], IsolationForest(300).fit(frame)
    assert plain.model_.forest.node_count < forest.model_.forest.node_count
    assert_array_equal(plain.score_samples(common), forest.score_samples(common))


def test_shap_values_add_up_to_the_decision(orders):
    _, rows, forest = orders
    found = explain.shap_values(forest, rows)
    total = np.asarray(found.values).sum(axis=1) + found.base_values
    assert_allclose(total, forest.decision_function(rows), atol=1e-9)


def test_every_route_gives_the_decision_function(orders, tmp_path):
    frame, rows, _ = orders
    forest = IsolationForest(20, contamination=0.05).fit(frame)
    expected = forest.decision_function(rows)
    forest.save(path := tmp_path / "odd.tforge")
    for copy in treeforge.load(path), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(copy.decision_function(pl.from_pandas(rows)), expected)
        assert (copy.offset_, copy.max_samples_) == (forest.offset_, 256)
    scorer = treeforge.Scorer.load(path)
    assert_array_equal([scorer.predict_one(row) for row in rows.to_dict("records")], expected)
    graph = (proto := export.to_onnx(forest)).graph
    read = {name for node in graph.node for name in node.input}
    assert {constant.name for constant in graph.initializer} <= read  # or the runtime warns
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    assert_allclose(session.run(None, export.onnx_inputs(forest, rows))[0], expected, atol=1e-12)
    rows.to_sql("t", database := sqlite3.connect(":memory:"))
    found = database.execute(f"SELECT {export.to_sql(forest, dialect='sqlite')} FROM t").fetchall()
    database.close()
    assert_allclose(np.ravel(found), expected, atol=1e-12)


def test_the_command_line_scores_a_saved_forest(orders, run, attempt):  # noqa: F811
    _, rows, forest = orders
    forest.save("odd.tforge")
    rows.to_csv("rows.csv", index=False)
    run("predict odd.tforge rows.csv -o out.csv --reasons 1")
    found = pd.read_csv("out.csv")
    assert_allclose(found["prediction"], forest.decision_function(rows))
    assert found["reason_1"][3] == "channel"
    assert "no target" in attempt("evaluate odd.tforge rows.csv --target age").err


def test_the_command_line_fits_and_shows_a_forest(run, attempt):  # noqa: F811
    table = pd.DataFrame(CANCER[:, :3], columns=["a", "b", "c"]).assign(id=range(len(CANCER)))
    table.to_parquet("t.parquet")
    fit = "fit t.parquet -a isolation-forest --drop id -o m"
    assert "score below 0: 10.0% of rows" in run(f"{fit} --set contamination=0.1")
    forest = IsolationForest(contamination=0.1).fit(table[["a", "b", "c"]])
    assert_array_equal(
        treeforge.load("m").decision_function(table), forest.decision_function(table)
    )
    assert "IsolationForest(contamination=0.1): 100 trees" in run("show m")
    assert "has no importances" in attempt("show m -o m.svg").err
    assert "takes no --target" in attempt(f"{fit} -t a").err
    assert "--target" in attempt("fit t.parquet -o m").err


@pytest.mark.parametrize("weights", [None, np.where(CANCER[:, 0] > 18, 9.0, 1.0)])
def test_contamination_is_the_share_of_outliers(weights):
    forest = IsolationForest(contamination=0.1).fit(CANCER, sample_weight=weights)
    assert np.average(forest.predict(CANCER) < 0, weights=weights) == pytest.approx(0.1, abs=0.01)


def test_weights_are_chances():
    weights = np.where(CANCER[:, 0] > 12, 0.0, 1.0)
    forest = IsolationForest().fit(CANCER, sample_weight=weights)
    assert weights[np.concatenate(forest.estimators_samples_)].all()
    assert (forest.predict(CANCER[CANCER[:, 0] > 18]) < 0).all()


def test_threads_warm_starts_and_sparse_rows_change_nothing(orders):
    frame, rows, forest = orders
    warm = IsolationForest(120, warm_start=True, n_jobs=3).fit(frame)
    warm.set_params(n_estimators=300).fit(frame)
    assert_array_equal(warm.score_samples(rows), forest.score_samples(rows))
    assert len(warm.estimators_samples_) == 300
    with pytest.raises(ValueError, match="larger or equal"):
        warm.set_params(n_estimators=5).fit(frame)
    X = np.where(np.median(CANCER, axis=0) < CANCER, CANCER, 0)
    scores = [IsolationForest(1000).fit(x).score_samples(x) for x in (X, sparse.csr_array(X))]
    assert_allclose(*scores, atol=0.03)


@pytest.mark.parametrize("X", [np.ones((9, 2)), [[1, 2]], [["a"], ["a"]], [[None], [None]]])
def test_rows_that_are_all_alike_are_no_outliers(X):
    assert (IsolationForest().fit(X).score_samples(X) == -0.5).all()


@pytest.mark.parametrize(
    "wrong", [{"contamination": 0.6}, {"max_samples": 0}, {"max_features": 9}, {"max_samples": 1.5}]
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        IsolationForest(**wrong).fit(CANCER)
