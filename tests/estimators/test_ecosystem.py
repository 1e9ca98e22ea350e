"""Our estimators inside scikit-learn's tools, and beside its forests on real tables."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treeforge
from bench.datasets import load
from tests.estimators.samples import numbers, target_for
from treeforge import RandomForestClassifier, RandomForestRegressor

X, AMOUNTS, LABELS, WEIGHTS = numbers()


def both(use):
    """`use` of our regression tree and of scikit-learn's, which grow alike."""
    return [use(home.DecisionTreeRegressor(min_samples_leaf=15)) for home in (treeforge, tree)]


@pytest.mark.processes
def test_grid_search_over_a_pipeline_in_processes():
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(5))
    grid = {"randomforestclassifier__max_depth": [1, 5]}
    alone, spread = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n).fit(X, LABELS) for n in (1, 2))
    assert_array_equal(alone.cv_results_["mean_test_score"], spread.cv_results_["mean_test_score"])
    assert spread.best_index_ == 1


def test_calibration_on_a_frame_with_text():
    frame = pd.DataFrame({"size": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    model = CalibratedClassifierCV(RandomForestClassifier(10, max_depth=3), cv=2)
    assert roc_auc_score(LABELS > 0, model.fit(frame, LABELS > 0).predict_proba(frame)[:, 1]) > 0.8


def test_permutation_importance():
    def measure(model):
        return permutation_importance(model.fit(X, AMOUNTS), X, AMOUNTS, random_state=0).importances

    assert_allclose(*both(measure), atol=1e-12)


def test_partial_dependence():
    def curve(model):
        return partial_dependence(model.fit(X, AMOUNTS), X, [0], method="brute").average

    assert_allclose(*both(curve))
    forest = RandomForestRegressor(5).fit(X, AMOUNTS)
    low, *_, high = partial_dependence(forest, X, [0], grid_resolution=5).average[0]
    assert low < high


def test_select_from_model():
    selector = SelectFromModel(RandomForestRegressor(10), threshold=0.1).fit(X, AMOUNTS)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]


def test_adaboost():
    ours, theirs = (
        ensemble.AdaBoostClassifier(home.DecisionTreeClassifier(max_depth=1), n_estimators=10)
        .fit(X, LABELS, sample_weight=WEIGHTS)
        .predict_proba(X)
        for home in (treeforge, tree)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("name", [n for n in treeforge.__all__ if n.endswith(("ifier", "essor"))])
def test_copies_predict_alike(name, tmp_path):
    model = getattr(treeforge, name)()
    if hasattr(model, "n_estimators"):
        model.set_params(n_estimators=3)
    y = target_for(model)
    expected, importances = model.fit(X, y).predict(X + 0.1), model.feature_importances_
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in (pickle.loads(pickle.dumps(model)), mapped, clone(model).fit(X, y)):
        assert_array_equal(copy.predict(X + 0.1), expected)
        assert_array_equal(copy.feature_importances_, importances)
        assert (copy.apply(X) == model.apply(X)).all()


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("table", ["adult", "flights", "diamonds"])
def test_raw_tables_score_as_well_as_scikit_learn_on_encoded_ones(table, family, request):
    if (table, family) == ("diamonds", "ExtraTrees"):
        reason = "one random category is a weaker candidate than a cut of meaningful codes"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))

    def score(home, container):
        data = load(table).split(container).head(5000)
        X_test, y_test = data.X_test[:6000], data.y_test[:6000]
        model = getattr(home, family + ("Regressor" if data.regression else "Classifier"))
        model = model(30, random_state=0).fit(data.X, data.y)
        if data.regression:
            return model.score(X_test, y_test)
        return roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])

    ours, theirs = score(treeforge, "pandas"), score(ensemble, "matrix")
    assert ours > theirs - (0.003 if table == "diamonds" else 0.01), (ours, theirs)
