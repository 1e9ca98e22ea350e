"""scikit-learn's own checks, on all ten estimators."""

from contextlib import nullcontext

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import treeforge
from tests.estimators.samples import numbers, target_for

TREES = ["DecisionTreeClassifier", "DecisionTreeRegressor", "ID3Classifier", "C45Classifier"]
ENSEMBLES = [
    family + task
    for family in ("RandomForest", "ExtraTrees", "Bagging")
    for task in ("Classifier", "Regressor")
]
ESTIMATORS = [getattr(treeforge, name)() for name in TREES] + [
    getattr(treeforge, name)(n_estimators=5) for name in ENSEMBLES
]


def exemptions(estimator):
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "a bootstrap of repeated rows makes more draws than one of weighted rows"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exemptions)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_check_apart_from_order(estimator, monkeypatch):
    """The check wants an error for reordered columns. We match by name, so those must succeed."""
    raises = estimator_checks.raises

    def raises_unless_reordered(error, match, **options):
        return nullcontext() if "order" in match else raises(error, match=match, **options)

    monkeypatch.setattr(estimator_checks, "raises", raises_unless_reordered)
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_reordered_columns_predict_rightly(estimator):
    frame = pd.DataFrame(numbers()[0]).add_prefix("x")
    model, reordered = clone(estimator).fit(frame, target_for(estimator)), frame.iloc[:, ::-1]
    assert_array_equal(model.predict(reordered), model.predict(frame))
    assert (model.predict(reordered.to_numpy()) != model.predict(frame)).any()


@pytest.mark.parametrize(
    "name", [name for name in treeforge.__all__ if hasattr(getattr(treeforge, name), "fit")]
)
def test_metadata_can_be_routed_to_every_estimator(name):
    with config_context(enable_metadata_routing=True):
        assert "check_input" not in str(getattr(treeforge, name)().get_metadata_routing())
