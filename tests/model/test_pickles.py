"""Pickles of each release load whole, and today's name no module that may move."""

import copy
import gzip
import json
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treeforge
from tests.model.frozen import pickles
from tests.model.frozen.make import FOLDER
from tests.model.frozen.make import KINDS as FILE_KINDS
from treeforge import DecisionTreeClassifier, RandomForestClassifier, load
from treeforge.model.weighting import Weighting

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

FROZEN = sorted((path.stem, path.parent.name) for path in FOLDER.glob("pickles-*/*.json"))
CURRENT = f"pickles-{treeforge.__version__}"
ESTIMATORS = pickles.estimators()
KINDS = [*ESTIMATORS, "unfitted", "member", "model", "scorer", "shap-values", "tree"]
KINDS += [*pickles.LATER_KINDS, "imputer"]


def old(kind, release="pickles-0.2.0"):
    return pickle.loads(gzip.decompress((FOLDER / release / f"{kind}.pickle.gz").read_bytes()))


def assert_is_as_frozen(thing, kind, release="pickles-0.2.0"):
    found = pickles.facts(thing)
    expected = json.loads((FOLDER / release / f"{kind}.json").read_text("utf-8"))
    if "feature_importances_" in expected:  # derived anew, by sums in any order
        shares = pytest.approx(expected.pop("feature_importances_"))
        assert found.pop("feature_importances_") == shares
    if "best_params_" in expected:  # later releases list more of them
        assert found.pop("best_params_").items() >= expected.pop("best_params_").items()
    np.testing.assert_equal(found, expected)


def test_every_kind_is_frozen():
    assert {kind for kind, release in FROZEN if release == CURRENT} == set(KINDS)


@pytest.mark.parametrize(("kind", "release"), FROZEN)
def test_an_old_pickle_loads_whole_and_pickles_again(kind, release, tmp_path):
    thing = old(kind, release)
    joblib.dump(thing, tmp_path / "again")
    for same in thing, joblib.load(tmp_path / "again"), copy.deepcopy(thing):
        assert type(same) is type(thing)
        assert_is_as_frozen(same, kind, release)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_old_estimator_fits_again(kind):
    estimator, (_, target, weights) = old(kind), ESTIMATORS[kind]
    rows = pickles.ROWS, pickles.TARGETS[target], weights
    fresh = clone(estimator)
    if kind == "subclass":  # its `__init__` hides this parameter, whose default has changed
        fresh.missing = estimator.missing
    np.testing.assert_equal(pickles.facts(fresh.fit(*rows)), pickles.facts(estimator.fit(*rows)))


@pytest.mark.parametrize("kind", ["tuned-classifier", "tuned-regressor"])
def test_an_old_tuned_forest_fits_again(kind):
    again = old(kind, "pickles-0.3.0").fit(pickles.ROWS, pickles.TARGETS[FILE_KINDS[kind][2]])
    np.testing.assert_equal(pickles.facts(again), pickles.facts(pickles.fitted_as_file(kind)))


@pytest.mark.parametrize("kind", ["forest-balanced", "forest-quantiles"])
def test_an_old_weighted_forest_keeps_its_way_of_drawing(kind, tmp_path):
    forest, (_, target, weights) = old(kind), ESTIMATORS[kind]
    X, y = pickles.ROWS, pickles.TARGETS[target]
    curve, drawn = forest.oob_curve(), forest.estimators_samples_
    np.testing.assert_allclose(forest.oob_curve(X, y), curve)
    forest.save(tmp_path / "model.tforge")
    for same in forest, load(tmp_path / "model.tforge"):
        same.set_params(warm_start=True, n_estimators=4).fit(X, y, weights)
        np.testing.assert_equal(same.estimators_samples_[:3], drawn)


def test_old_models_learn_of_their_weights_and_constraints():
    models = {kind: old(kind).model_ for kind in ("tree-regressor", "bagging-columns", "id3")}
    assert [model.weighting for model in models.values()] == [Weighting(), Weighting(), None]
    assert [model.monotonic for model in models.values()] == [True, False, False]
    assert load(FOLDER / "v1" / "tree-classifier.tforge").model_.weighting == Weighting()
    assert load(FOLDER / "v1" / "forest-classifier.tforge").model_.weighting is None


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("shap-values", "tree")])
def test_a_pickle_names_one_module_of_ours(kind):
    named = set(re.findall(rb"c(treeforge[\w.]*)\n", pickle.dumps(old(kind, CURRENT), protocol=2)))
    assert named == {b"treeforge.model.pickling"}


@pytest.mark.parametrize(
    "names",
    [
        pd.interval_range(0, 2),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
    ],
    ids=lambda names: type(names).__name__,
)
def test_columns_of_any_name_survive(names):
    X = pd.DataFrame([[0, 1], [0, 0]], columns=names)
    tree = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, ["a", "b"])))
    assert tree.predict(X.iloc[:, ::-1]).tolist() == ["a", "b"]


def test_a_pickle_keeps_groups_and_what_a_script_attached():
    X, y = pickles.ROWS, pickles.TARGETS["label"]
    forest = RandomForestClassifier(3).fit(X, y, pickles.WEIGHTS, groups=np.arange(60) // 4)
    forest.note, forest.classes_ = "mine", forest.classes_[::-1]
    same = pickle.loads(pickle.dumps(forest))
    np.testing.assert_equal(pickles.facts(same), pickles.facts(forest))
    assert same.note == "mine"
    assert same.fit(X, y).classes_.tolist() == ["low", "mid", "top"]
