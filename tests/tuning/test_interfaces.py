"""A tuned forest is an ordinary forest: to scikit-learn, in files, in exports and explanations."""

import pickle
import sqlite3
from contextlib import closing

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

import treeforge
from tests.tuning.tables import labels, mixed, numbers
from treeforge import TunedForestClassifier, TunedForestRegressor, distributed, explain
from treeforge.export import onnx_inputs, to_onnx, to_sql
from treeforge.plot import plot_tuning

X, NUMBERS = numbers(500)
LABELS, NEW = labels(500, offset=1)[1], mixed(100, seed=1)[0]
UNEQUAL_DRAWS = "a bootstrap of repeated rows makes more draws than one of weighted rows"


@parametrize_with_checks(
    [TunedForestClassifier(), TunedForestRegressor()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": UNEQUAL_DRAWS
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module", params=["classifier", "regressor"])
def model(request):
    if request.param == "classifier":
        model = TunedForestClassifier(scoring="f1", shrinkage=5, max_nodes=2000, additive=0.5).fit(
            X, LABELS
        )
        assert (model.predict(NEW) != model.classes_[model.predict_proba(NEW).argmax(1)]).any()
    else:
        model = TunedForestRegressor(max_nodes=3000, additive=0.5).fit(X, NUMBERS)
        assert model.best_params_["max_forests"] > 1
    return model


def assert_predicts(model, found):
    if is_classifier(model):
        assert list(found) == list(model.predict(NEW))
    else:
        assert_allclose(np.ravel(found), model.predict(NEW), rtol=1e-12)


def test_files_and_pickles_keep_everything(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (treeforge.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(NEW), model.predict(NEW))
        assert_array_equal(copy.feature_importances_, model.feature_importances_)
        assert copy.model_.smoothed
        assert copy.get_params() == model.get_params()
        assert copy.best_params_ == model.best_params_
        assert (copy.oob_score_, copy.oob_loss_) == (model.oob_score_, model.oob_loss_)
        assert copy.tuning_results_.equals(model.tuning_results_)


def test_scorer(model):
    assert_predicts(model, list(map(model.scorer().predict_one, NEW.to_dict("records"))))


def test_sql(model):
    with closing(sqlite3.connect(":memory:")) as database:
        NEW.to_sql("rows", database)
        found = database.execute(f"SELECT {to_sql(model, 'sqlite')} FROM rows").fetchall()
    assert_predicts(model, [value for (value,) in found])


def test_onnx(model):
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_predicts(model, session.run(["prediction"], onnx_inputs(model, NEW))[0])


def test_dask_scoring(model):
    found = distributed.predict(model, dd.from_pandas(NEW, npartitions=2))
    assert_predicts(model, found.compute(scheduler="synchronous"))


def test_shap_values_add_up(model):
    found = explain.shap_values(model, NEW)
    expected = model.predict_proba(NEW) if is_classifier(model) else model.predict(NEW)
    assert_allclose(found.values.sum(axis=1) + found.base_values, expected, atol=1e-9)


def test_importances_find_the_signal(model):
    shuffled = explain.oob_permutation_importance(
        model, X, LABELS if is_classifier(model) else NUMBERS
    )
    for importances in (model.feature_importances_, np.asarray(shuffled.importances_mean)):
        assert importances.argmax() == 0
        assert importances[[3, 4]].max() < importances[[0, 1]].min()


def test_members_average_to_the_forest(model):
    members = model.estimators_[: model.best_params_["n_estimators"]]
    if is_classifier(model):
        assert_allclose([member.predict_proba(NEW).sum(axis=1) for member in model], 1)
    else:
        mean = np.mean([member.predict(NEW) for member in model], axis=0)
        assert_allclose(mean.clip(NUMBERS.min(), NUMBERS.max()), model.predict(NEW))
    assert model[0].max_features == model.best_params_["max_features"]
    assert model[0].tree_.n_node_samples[0] == len(set(model.estimators_samples_[0]))
    drawn = model.estimators_samples_[len(members) - 1]
    assert members[-1].tree_.n_node_samples[0] == len(set(drawn))


def test_only_a_single_forest_has_an_out_of_bag_curve(model):
    y = LABELS if is_classifier(model) else NUMBERS
    with pytest.raises(ValueError, match="additive=0" if is_classifier(model) else "max_forests=1"):
        model.oob_curve(X, y)
    assert len(type(model)(n_estimators=9).fit(X, y).oob_curve(X, y)) == 9


def test_a_second_fit_searches_afresh(model):
    y = np.roll(LABELS if is_classifier(model) else NUMBERS, 1)
    again, fresh = pickle.loads(pickle.dumps(model)).fit(X, y), clone(model).fit(X, y)
    assert again.best_params_ == fresh.best_params_ != model.best_params_
    assert_array_equal(again.predict(NEW), fresh.predict(NEW))


def test_the_plot_marks_the_chosen_forests(model):
    ax, results = plot_tuning(model, ax=Figure().subplots()), model.tuning_results_
    *candidates, stars = ax.lines
    assert sum(len(line.get_xdata()) for line in candidates) == (results["forest"] == 0).sum()
    assert list(stars.get_ydata()) == results["loss"][results["chosen"]].tolist()
    assert list(stars.get_xdata())[-1] == results["nodes"][results["chosen"]].sum()


def test_groups_are_routed():
    groups = np.arange(200) % 40
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            TunedForestRegressor().set_fit_request(groups=True),
            X[:200],
            NUMBERS[:200],
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
        )
    assert all(each.fit_record_.draws.is_grouped for each in found["estimator"])
