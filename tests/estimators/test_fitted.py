"""The decision threshold, the columns, and the steps of a fit."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from tests.estimators.samples import numbers
from treeforge import (
    BaggingClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    Scorer,
    load,
)
from treeforge.estimators import base
from treeforge.estimators.record import extra
from treeforge.learn.growing import grow_forest
from treeforge.model.weighting import Weighting

X, AMOUNTS, LABELS, _ = numbers()
Y = np.where(LABELS == 2, "yes", "no")
CLASSIFIERS = [
    DecisionTreeClassifier(min_samples_leaf=20),
    C45Classifier(min_samples_branch=20),
    RandomForestClassifier(10, voting="hard"),
    BaggingClassifier(),
    BaggingClassifier(LogisticRegression(), 2),
]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_a_threshold_set_after_the_fit_decides_and_is_kept(model, tmp_path):
    model = clone(model).fit(X, Y)
    usual, expected = model.predict(X), FixedThresholdClassifier(model, threshold=0.1).predict(X)
    assert (usual != expected).any()
    model.decision_threshold = 0.1
    copies = [model, clone(model).fit(X, Y), pickle.loads(pickle.dumps(model))]
    if hasattr(model, "model_"):
        model.save(path := tmp_path / "model")
        copies.append(load(path))
        for scorer in model.scorer(), Scorer.load(path):
            assert_array_equal(list(map(scorer.predict_one, X)), expected)
    for same in copies:
        assert same.decision_threshold_ == 0.1
        assert_array_equal(same.predict(X), expected)
        assert_array_equal(same.set_params(decision_threshold=None).predict(X), usual)


def test_out_of_bag_labels_follow_the_threshold():
    forest = RandomForestClassifier(30, oob_score=True, decision_threshold=0.1).fit(X, Y)
    is_flagged = forest.oob_decision_function_[:, 1] >= 0.1
    assert forest.oob_score_ == (is_flagged == (Y == "yes")).mean()
    assert_array_equal(forest.oob_curve(), forest.oob_curve(X, Y, "accuracy"))
    assert forest.oob_curve(X, Y, "recall")[30] == is_flagged[Y == "yes"].mean()
    assert forest[0].decision_threshold is forest[0].model_.decision_threshold is None


def test_a_threshold_needs_two_classes_and_a_probability():
    with pytest.raises(ValueError, match="two classes, but y has 3"):
        DecisionTreeClassifier(decision_threshold=0.2).fit(X, LABELS)
    for wrong in 1.5, np.nan, "0.2":
        with pytest.raises(ValueError, match="decision_threshold must be"):
            DecisionTreeClassifier().fit(X, Y).set_params(decision_threshold=wrong).predict(X)


def test_columns_are_a_table_and_show_in_a_notebook():
    frame = pd.DataFrame({"<b>": ["<i>", "x", None, "x"], "age": [3, 9, 4, 7]})
    for model in DecisionTreeClassifier(), RandomForestRegressor(2):
        assert "Columns (" not in model._repr_mimebundle_()["text/html"]
        columns = model.fit(frame, [0, 1, 0, 1]).columns_
        assert columns["missing"].tolist() == [0.25, 0]
        assert columns.loc["age", ["low", "high"]].tolist() == [3, 9]
        shown = model._repr_mimebundle_()["text/html"].partition("Columns (2)")[2]
        assert all(part in shown for part in ("&lt;b&gt;", "&lt;i&gt;, x", "25.0%", "3 to 9"))


def test_a_warm_start_on_other_rows_widens_the_ranges():
    forest = RandomForestRegressor(1, warm_start=True).fit([[1], [2]], [0, 1])
    forest.set_params(n_estimators=2).fit([[5], [np.nan]], [0, 1], [1, 2])
    assert forest.columns_.iloc[0][["low", "high", "missing"]].tolist() == [1, 5, 0.25]
    assert forest.model_.weighting == Weighting()


def test_members_know_how_the_rows_were_weighted():
    forest = RandomForestClassifier(2, class_weight={"yes": 3}, monotonic_cst=[1, 0, 0, 0, 0])
    member = forest.fit(X, Y)[1].model_
    assert (member.weighting, member.monotonic) == (Weighting((1, 3)), True)


def test_a_forest_has_its_template_before_the_fit():
    forest = RandomForestClassifier(max_depth=3)
    assert (type(forest.estimator), forest.estimator.max_depth) == (DecisionTreeClassifier, 3)
    assert "max_depth" in forest.estimator_params


def test_a_subclass_fits_by_the_steps_and_keeps_its_own_results():
    class Stepwise(RandomForestRegressor):
        n_rows_ = extra("The rows of the fit.")

        def fit(self, X, y):
            recipe, sampling = self.plan(training := self.encode(X, y))
            forest = grow_forest(training, recipe, sampling, range(self.n_estimators))
            record = self.complete(training, sampling, forest)
            assert not hasattr(self, "n_rows_")
            return self.adopt(replace(record, extras={"n_rows_": len(y)}))

    model = Stepwise(3).fit(X, AMOUNTS)
    assert model.n_rows_ == 400
    assert_array_equal(model.predict(X), RandomForestRegressor(3).fit(X, AMOUNTS).predict(X))


def test_bytes_as_labels_get_a_score():
    y = Y.astype("S")
    forest = RandomForestClassifier(30, oob_score="f1").fit(X, y)
    assert forest.score(X, y) > 0.99
    assert forest.oob_score_ == clone(forest).fit(X, Y).oob_score_


def test_paths_need_no_sparse_interface_setting(monkeypatch):
    monkeypatch.setattr(base, "get_config", dict)  # as before scikit-learn 1.9
    assert DecisionTreeClassifier().fit(X, Y).decision_path(X).format == "csr"
