"""Quantiles and intervals keep their promise on new rows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from treeforge import ExtraTreesRegressor, RandomForestRegressor, load
from treeforge.learn.quantiles import fit_quantiles
from treeforge.learn.sampling import Sampling

N_FITTED = 2000


def table(n_columns=3, n_rows=8000):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, n_columns))
    return X, 3 * X[:, 0] + rng.normal(size=n_rows), rng


def fitted(X, y, model=None, **by_row):
    model = RandomForestRegressor(50) if model is None else model
    by_row = {name: values[:N_FITTED] for name, values in by_row.items()}
    return model.set_params(quantiles=True).fit(X[:N_FITTED], y[:N_FITTED], **by_row)


def is_covered(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X[N_FITTED:], coverage).T
    return (low <= y[N_FITTED:]) & (y[N_FITTED:] <= high)


@pytest.mark.parametrize("n_columns", [1, 5])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(50),
        RandomForestRegressor(1),
        RandomForestRegressor(6),
        RandomForestRegressor(50, max_depth=2),
        RandomForestRegressor(5, bootstrap=False),
        RandomForestRegressor(50, honest=True),
        ExtraTreesRegressor(25),
    ],
    ids=repr,
)
def test_intervals_cover_what_they_promise(model, n_columns):
    X, y, _ = table(n_columns)
    model = fitted(X, y, model)
    for coverage, margin in (0.5, 0.04), (0.9, 0.025), (0.99, 0.008):
        assert is_covered(model, X, y, coverage).mean() == pytest.approx(coverage, abs=margin)


def test_intervals_hold_where_many_rows_are_equal():
    X, _, rng = table(2)
    X = np.round(X * 3)
    y = X[:, 0] + rng.normal(size=len(X))
    model = fitted(X, y, RandomForestRegressor(500))
    assert is_covered(model, X, y).mean() == pytest.approx(0.9, abs=0.025)


def test_quantiles_follow_a_skewed_spread_that_a_category_sets():
    X, _, rng = table()
    frame = pd.DataFrame(X).assign(kind=rng.choice(["calm", "wild", None], len(X)))
    scale, shares = np.where(frame["kind"] == "wild", 4, 0.5), np.array([0.9, 0.1, 0.5])
    y = 3 * X[:, 0] + scale * rng.exponential(size=len(X))
    model = fitted(frame, y, RandomForestRegressor(50, min_samples_leaf=10))
    found = model.predict_quantiles(frame[N_FITTED:], shares)
    truth = 3 * X[N_FITTED:, :1] + scale[N_FITTED:, None] * stats.expon.ppf(shares)
    assert np.mean(np.abs(found - truth) / scale[N_FITTED:, None]) < 0.3
    by_kind = pd.Series(is_covered(model, frame, y)).groupby(scale[N_FITTED:]).mean()
    assert_allclose(by_kind, 0.9, atol=0.05)
    assert (np.diff(model.predict_quantiles(frame, np.linspace(0, 1, 41))) >= 0).all()


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_with_groups_intervals_hold_for_new_groups(forest):
    X, y, rng = table()
    group = np.arange(len(y)) // 4
    X, y = X[group * 4], y[group * 4] + 0.2 * rng.normal(size=len(y))
    assert is_covered(fitted(X, y, forest(25)), X, y).mean() < 0.7
    assert 0.87 < is_covered(fitted(X, y, forest(25), groups=group), X, y).mean() < 0.94


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_rows_count_by_their_weights(forest):
    X, y, rng = table()
    weights = rng.choice([0, 1, 5], len(y))
    y += np.choose(np.minimum(weights, 2), [1000, 0, 3 * rng.normal(size=len(y))])
    model = fitted(X, y, forest(25), sample_weight=weights)
    share = np.average(is_covered(model, X, y), weights=weights[N_FITTED:])
    assert share == pytest.approx(0.9, abs=0.03)
    assert model.predict_quantiles(X, 1).max() < 100


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_copied_rows_do_not_narrow_intervals(forest):
    X, y, _ = table()
    X[:1000], y[:1000] = X[1000:2000], y[1000:2000]
    assert is_covered(fitted(X, y, forest(25)), X, y).mean() == pytest.approx(0.9, abs=0.03)


def test_one_wild_weight_or_target_spoils_no_intervals():
    X, y, _ = table()
    y[0], weights = 9999, np.r_[1, 10_000, np.ones(len(y) - 2)]
    model = fitted(
        X, y, RandomForestRegressor(50, bootstrap=False, max_samples=0.6), sample_weight=weights
    )
    assert is_covered(model, X, y).mean() == pytest.approx(0.9, abs=0.03)
    assert np.median(np.diff(model.predict_interval(X))) < 4.5


def test_the_quantiles_of_counts_are_counts():
    X, _, rng = table()
    y = rng.poisson(6 * X[:, 0]).astype(float)
    model = fitted(X, y)
    found = model.predict_quantiles(X, [0.05, 0.5, 0.95])
    assert np.isin(found, y).all()
    assert np.abs(found - stats.poisson.ppf([0.05, 0.5, 0.95], 6 * X[:, :1])).mean() < 0.6
    assert is_covered(model, X, y).mean() > 0.9


@pytest.mark.parametrize("floor", [0, 0.1])
def test_a_target_that_is_mostly_at_its_floor(floor):
    X, _, rng = table()
    y = floor + (rng.random(len(X)) < 0.4 * X[:, 0]) * rng.lognormal(size=len(X))
    low, high = fitted(X, y).predict_interval(X[N_FITTED:]).T
    assert np.mean(low == floor) > 0.99
    assert np.mean(y[N_FITTED:] > high) == pytest.approx(0.05, abs=0.02)


def test_a_warm_start_on_rows_that_earlier_trees_saw_is_not_flattered():
    X, y, _ = table()
    model = RandomForestRegressor(40, warm_start=True).fit(X[N_FITTED::-1], y[N_FITTED::-1])
    model = fitted(X, y, model.set_params(n_estimators=50))
    assert is_covered(model, X, y).mean() == pytest.approx(0.9, abs=0.03)


def test_a_forecast_may_leave_the_range_of_the_targets():
    X, _, rng = table(n_rows=1000)
    y = 10 + X[:, 0] + 0.1 * rng.normal(size=1000)
    model = RandomForestRegressor(20).fit(X, y)
    too_low = np.where(np.arange(1000) < 500, np.nan, y - 2 + 0.1 * rng.normal(size=1000))
    for is_forecast in False, True:
        found = fit_quantiles(model.encode(X, y), too_low, Sampling(0, 1000), is_forecast)
        model.adopt(replace(model.fit_record_, calibration=found))
        assert (model.predict_quantiles(X, 0.5).min() > y.max()) == is_forecast


@pytest.mark.parametrize("y", [[1, 5], [1, 2, 3, 4, 50], [0.1] * 30])
@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_tiny_and_constant_tables(forest, y):
    X = np.arange(len(y))[:, None]
    found = forest(3, quantiles=True).fit(X, y).predict_quantiles(X, [0, 0.5, 1])
    assert ((min(y) <= found) & (found <= max(y))).all()


def test_the_answers_are_the_same_by_every_route(tmp_path):
    X, y, _ = table(n_rows=600)
    X = np.where(X > 0.3, X, 0)
    model = fitted(X, y, RandomForestRegressor(10, n_jobs=1))
    expected = model.predict_interval(X)
    model.save(tmp_path / "model.tforge")
    refit = fitted(X, y, RandomForestRegressor(10, n_jobs=2))
    for other in load(tmp_path / "model.tforge"), pickle.loads(pickle.dumps(model)), refit:
        assert_array_equal(other.predict_interval(X), expected)
    assert_array_equal(model.predict_interval(sparse.csr_array(X)), expected)
    assert_array_equal(model.predict_interval(X[7:8]), expected[7:8])
    stored = sparse.csr_array(X)
    assert_allclose(fitted(stored, y).predict_interval(stored).mean(0), expected.mean(0), atol=0.4)


def test_what_cannot_be_promised_is_refused():
    X, y, _ = table(n_rows=100)
    with pytest.raises(ValueError, match="quantiles=True cannot keep monotonic_cst"):
        fitted(X, y, RandomForestRegressor(monotonic_cst=[1, 0, 0]))
    with pytest.raises(ValueError, match="at least 2 groups"):
        fitted(X, y, groups=np.zeros(100))
    record = fitted(X, y).fit_record_
    damaged = record.calibration | {"feature": record.calibration["feature"] + 9}
    with pytest.raises(ValueError, match="in tree"):
        RandomForestRegressor().adopt(replace(record, calibration=damaged)).predict_interval(X)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_targets_kept_by_leaf_give_meinshausens_quantiles(is_weighted):
    X, y, rng = table(n_rows=330)
    new, order, wanted = X[300:], np.argsort(y[:300]), [0.913, 0.107, 0.503, 0, 1]
    X, y, weights = X[order], y[order], rng.uniform(1, 1 + 3 * is_weighted, 300)
    forest = RandomForestRegressor(7, min_samples_leaf=8).fit(X, y)
    kept = {"targets": y, "weights": weights[: 300 * is_weighted], "leaves": forest.apply(X).T}
    forest.adopt(replace(forest.fit_record_, calibration=kept))
    shares = (forest.apply(new)[:, :, None] == kept["leaves"]) * weights
    masses = (shares / shares.sum(axis=2, keepdims=True)).mean(axis=1)
    expected = [  # NumPy 2.0 would give a weightless row for the quantile 0
        np.quantile(y[m > 0], wanted, weights=m[m > 0], method="inverted_cdf") for m in masses
    ]
    assert_allclose(forest.predict_quantiles(new, wanted), expected)
