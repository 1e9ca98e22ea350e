"""Forests that are neither classifiers nor regressors, built as docs/extending.md tells."""

import pickle
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor

from treeforge import Scorer, explain, export, load
from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, downcast
from treeforge.estimators.forest_base import BaseForest
from treeforge.estimators.sampling import plan_little_bags
from treeforge.kernels.split.data import Samples
from treeforge.kernels.split.state import Extension
from treeforge.learn.training import Response
from treeforge.predict.importances import feature_importances

N_ROWS = 4000
rng = np.random.default_rng(0)
X = pd.DataFrame({"area": rng.choice(["town", "farm"], N_ROWS), "age": rng.uniform(18, 80, N_ROWS)})
X.loc[::9, "age"] = np.nan
RATE, YEARS = np.where(X["area"] == "town", 3.0, 1.0), rng.uniform(0.1, 1, N_ROWS)
Y = pd.DataFrame({"claims": rng.poisson(RATE * YEARS), "years": YEARS})


class RateForest(BaseForest):
    def _response(self, training):
        claims, years = training.y.T
        excess = claims - years * (claims.sum() / years.sum())
        return replace(training, y=excess[:, None])

    def _leaf_values(self, training):
        return training.y

    def _finish(self, mean):
        return mean[0] / mean[1]


class HonestRateForest(RateForest):
    def _sampling(self, training, sample_weight, groups):
        return plan_little_bags(self, training.source.n_rows, sample_weight, groups)

    def _importances(self, grown):
        return feature_importances(grown)


class Cover(Extension):
    years: F64s


as_cover = downcast(Cover)


@kernel
def excess_over_own_rate(samples: Samples, state: Extension) -> None:
    years, all_claims, all_years = as_cover(state).years, 0.0, 0.0
    for k in range(samples.count):
        all_claims += samples.weight[k] * samples.target[k]
        all_years += samples.weight[k] * years[samples.row[k]]
    for k in range(samples.count):
        samples.response[k] = samples.target[k] - years[samples.row[k]] * all_claims / all_years


class LocalRateForest(RateForest):
    def _response(self, training):
        claims, years = training.y.T.copy()
        response = Response(excess_over_own_rate, lambda: Cover(years=years))
        return replace(training, y=claims[:, None], response=response)


class UnsupervisedForest(BaseForest):
    """Its leaves hold the mean position of their rows."""

    def fit(self, X, y=None):
        return super().fit(X, None)

    def _targets(self, y, n_rows):
        return np.arange(float(n_rows))[:, None]


@pytest.fixture(scope="module", params=[RateForest, HonestRateForest, LocalRateForest])
def forest(request):
    return request.param(20, min_samples_leaf=150).fit(X, Y)


def test_it_finds_the_rates_and_what_they_depend_on(forest):
    assert not is_classifier(forest)
    assert not is_regressor(forest)
    assert np.abs(forest.predict(X) - RATE).mean() < 0.2
    assert forest.feature_importances_[0] > 0.8
    dependence = explain.partial_dependence(forest, X, "area")
    assert np.sort(np.ravel(dependence["prediction"])) == pytest.approx([1, 3], abs=0.2)


def test_its_shap_values_add_up_to_its_answers(forest):
    found = explain.shap_values(forest, X[:20])
    assert found.values.sum(axis=1) + found.base_values == pytest.approx(forest.predict(X[:20]))


def test_a_stump_answers_with_the_weighted_ratio_of_the_rows_that_it_drew():
    weights, groups = np.arange(N_ROWS) % 3 + 1.0, np.arange(N_ROWS) // 10
    stump = RateForest(1, max_depth=1).fit(X, Y, weights, groups)
    rows = stump.estimators_samples_[0]
    assert (np.bincount(groups[rows]) % 10 == 0).all()
    sums = Y.mul(weights, axis=0).iloc[rows].groupby(X["area"].to_numpy()[rows]).sum()
    assert stump.predict(X) == pytest.approx(X["area"].map(sums["claims"] / sums["years"]))


def test_it_saves_scores_and_exports(forest, tmp_path):
    expected = forest.predict(X)
    forest.save(path := tmp_path / "rates.tforge")
    for again in load(path, type(forest)), pickle.loads(pickle.dumps(forest)):
        assert np.array_equal(again.predict(X), expected)
        assert np.array_equal(again.feature_importances_, forest.feature_importances_)
    assert np.array_equal(clone(forest).fit(X, Y).predict(X), expected)
    assert Scorer.load(path).predict_one(X.iloc[1].to_dict()) == expected[1]
    found = duckdb.connect().execute(f"SELECT {export.to_sql(forest)} FROM X").fetchall()
    assert np.ravel(found) == pytest.approx(expected)


def test_it_knows_the_rows_of_its_fit(forest):
    assert np.array_equal(forest.drawn_rows(X, Y)[0].y, Y)
    with pytest.raises(ValueError, match="rows of the fit"):
        forest.drawn_rows(X, Y[::-1])


def test_its_answers_are_not_scored_as_if_they_predicted_y(forest):
    with pytest.raises(TypeError, match="does not predict y"):
        explain.oob_permutation_importance(forest, X, Y)


def test_a_forest_needs_no_target():
    forest = UnsupervisedForest(5, max_depth=1).fit([[0]] * 50 + [[1]] * 50)
    assert forest.predict([[0], [1]]) == pytest.approx([24.5, 74.5], abs=8)
