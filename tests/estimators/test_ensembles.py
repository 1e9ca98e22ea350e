"""Bagging, out-of-bag estimates and importances, against naive recomputations."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error, r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from tests.estimators.samples import numbers, target_for
from treeforge import (
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    ExtraTreesRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
)
from treeforge.explain import oob_permutation_importance

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

X, AMOUNTS, LABELS, WEIGHTS = numbers()
FRAME = pd.DataFrame(X).add_prefix("x").assign(x1=np.where(X[:, 1] > 0, "up", "down"))
ENSEMBLES = [
    RandomForestClassifier(6, max_depth=5),
    RandomForestClassifier(6, max_depth=5, voting="hard"),
    RandomForestRegressor(6, max_samples=0.5),
    ExtraTreesRegressor(6, bootstrap=True),
    BaggingClassifier(max_features=3),
    BaggingClassifier(ID3Classifier(max_depth=3), 4),
    BaggingClassifier(C45Classifier(), 4),
    BaggingClassifier(SVC(), 4, max_features=0.8),
    BaggingClassifier(LogisticRegression(), 4),
    BaggingRegressor(bootstrap_features=True),
    BaggingRegressor(KNeighborsRegressor(), 4, max_features=4, bootstrap_features=True),
]


def member_predictions(model):
    """Of shape (members, rows, classes or 1)."""
    features = getattr(model, "estimators_features_", [slice(None)] * len(model))
    predictions = []
    for member, columns in zip(model, features, strict=True):
        if not is_classifier(model):
            predictions.append(member.predict(X[:, columns])[:, None])
        elif model.voting == "hard" or not hasattr(member, "predict_proba"):
            predictions.append(np.eye(3)[member.predict(X[:, columns])])
        else:
            predictions.append(member.predict_proba(X[:, columns]))
    return np.array(predictions)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("model", ENSEMBLES, ids=lambda model: "".join(repr(model).split()))
def test_predictions_and_out_of_bag_follow_from_the_members(model, weights):
    y, votes = target_for(model), is_classifier(model)
    model = clone(model).set_params(oob_score=True).fit(X, y, sample_weight=weights)
    predictions = member_predictions(model)
    assert_allclose(
        (model.predict_proba if votes else model.predict)(X), predictions.mean(0).squeeze()
    )
    is_out = np.array([~np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_])
    curve = []
    for totals, counts in zip(
        (predictions * is_out[..., None]).cumsum(0), is_out.cumsum(0), strict=True
    ):
        means, seen = (totals / np.where(counts, counts, np.nan)[:, None]).squeeze(), counts > 0
        predicted = means[seen].argmax(axis=1) if votes else means[seen]
        own = None if weights is None else weights[seen]
        curve.append((accuracy_score if votes else r2_score)(y[seen], predicted, sample_weight=own))
    assert_allclose(model.oob_decision_function_ if votes else model.oob_prediction_, means)
    assert_allclose(model.oob_curve(), curve)
    assert model.oob_score_ == pytest.approx(curve[-1])


def test_out_of_bag_with_a_metric():
    forest = RandomForestRegressor(30, oob_score=mean_absolute_error).fit(X, AMOUNTS)
    assert forest.oob_score_ == pytest.approx(mean_absolute_error(AMOUNTS, forest.oob_prediction_))
    curve = RandomForestRegressor(30).fit(X, AMOUNTS).oob_curve(X, AMOUNTS, mean_absolute_error)
    assert curve[30] == pytest.approx(forest.oob_score_)
    assert curve[30] < curve[1]
    with pytest.raises(ValueError, match="same order"):
        forest.oob_curve(X[::-1], AMOUNTS[::-1])


@pytest.mark.parametrize("n_rows", [400, 5000])
def test_out_of_bag_needs_the_features_of_the_fit(n_rows, tmp_path):
    rows, amounts, *_ = numbers(0, n_rows)
    rows[::3, 0], rows[::2, 1] = np.nan, 0.0
    RandomForestRegressor(2, max_depth=3, oob_score=True).fit(rows, amounts).save(tmp_path / "m")
    forest = load(tmp_path / "m").set_params(warm_start=True, n_estimators=3)
    other_bits = np.where(np.isnan(rows) | (rows == 0), -rows, rows)
    nullable = pd.DataFrame(rows).astype("Float64")
    for same in rows.astype("f4"), other_bits, nullable, sparse.csc_array(rows):
        assert_array_equal(forest.oob_curve(same, amounts), forest.oob_curve())
    for other in rows[::-1], rows[:, ::-1], rows * [1, 1, 1, 1, 2], np.r_[rows[:-1], rows[:1]]:
        for use in forest.oob_curve, partial(oob_permutation_importance, forest), forest.fit:
            with pytest.raises(ValueError, match=r"rows.* of the (earlier )?fit"):
                use(other, amounts)
    draws = replace(forest.fit_record_.draws, features_checksum=None)  # as in the first files
    forest.adopt(replace(forest.fit_record_, draws=draws))
    assert_array_equal(forest.oob_curve(rows, amounts), forest.oob_curve())
    assert len(forest.fit(rows, amounts).oob_curve()) == 3


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_a_bag_of_classifiers_refuses_several_outputs(learner):
    with pytest.raises(ValueError, match=r"1d array.*\(400, 2\)"):
        BaggingClassifier(learner).fit(X, np.c_[LABELS, LABELS].tolist())


def test_a_metric_function_gets_the_positive_class():
    forest = RandomForestClassifier(30, oob_score=f1_score, pos_label="yes")
    forest.fit(X, np.where(LABELS, "yes", "no"))
    assert forest.oob_score_ == f1_score(LABELS > 0, forest.oob_decision_function_.argmax(axis=1))


def test_out_of_bag_with_several_outputs():
    y = np.c_[AMOUNTS, X[:, 3]]
    forest = RandomForestRegressor(30, oob_score=True).fit(X, y)
    assert forest.oob_score_ == pytest.approx(r2_score(y, forest.oob_prediction_))
    y = np.c_[LABELS, X[:, 3] > 0]
    forest = RandomForestClassifier(30, oob_score=True).fit(X, y)
    is_right = forest.oob_decision_function_.argmax(axis=1) == y
    assert forest.oob_score_ == pytest.approx(is_right.all(axis=1).mean())


@pytest.mark.parametrize("learner", [LinearRegression(), make_pipeline(LinearRegression())])
def test_members_are_fitted_on_what_they_drew(learner):
    bag = BaggingRegressor(learner, 3, max_samples=0.5, max_features=3, bootstrap=False)
    bag.fit(X, AMOUNTS)
    for member, rows, columns in zip(
        bag, bag.estimators_samples_, bag.estimators_features_, strict=True
    ):
        assert (len(set(rows)), len(set(columns))) == (200, 3)
        expected = clone(learner).fit(X[np.ix_(rows, columns)], AMOUNTS[rows])
        assert_allclose(member.predict(X[:, columns]), expected.predict(X[:, columns]))


def test_a_bag_of_pipelines_reads_a_frame_by_name():
    encoder = make_column_transformer((OneHotEncoder(), ["x1"]), remainder="passthrough")
    names = np.array(["low", "mid", "top"])[LABELS]
    bag = BaggingClassifier(make_pipeline(encoder, SVC()), 3).fit(FRAME, names)
    assert bag.score(FRAME, names) > 0.7
    assert_array_equal(bag.predict(FRAME.iloc[:, ::-1].assign(id=1)), bag.predict(FRAME))
    assert_allclose(
        bag.decision_function(FRAME), np.mean([m.decision_function(FRAME) for m in bag], 0)
    )
