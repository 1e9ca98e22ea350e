"""Honest forests, and their standard errors against the spread over training sets."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treeforge import RandomForestRegressor, load

NEW = np.random.default_rng(1).uniform(0.1, 0.9, (60, 3))


def table(seed=0, n_rows=500):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, X[:, 0] + rng.normal(size=n_rows) * (0.5 + X[:, 1])


def honest(n_trees=100, **parameters):
    return RandomForestRegressor(n_trees, honest=True, **parameters)


@pytest.mark.parametrize(
    ("n_trees", "copies", "parameters"),
    [
        (100, 1, {}),
        (400, 1, {"min_samples_leaf": 5}),
        (100, 3, {}),
        (100, 1, {"monotonic_cst": [1, 0, 0], "min_samples_leaf": 5}),
    ],
    ids=["defaults", "many trees", "groups of copies", "monotonic"],
)
def test_standard_errors_match_the_spread_and_cover_the_true_mean(n_trees, copies, parameters):
    found = []
    for seed in range(16):
        X, y = (part.repeat(copies, axis=0) for part in table(seed))
        groups = np.arange(500).repeat(copies) if copies > 1 else None
        model = honest(n_trees, random_state=seed, **parameters).fit(X, y, groups=groups)
        found.append(model.predict(NEW, return_std=True))
    means, errors = np.swapaxes(found, 0, 1)
    assert 0.9 < errors.mean() / means.std(axis=0, ddof=1).mean() < 1.3
    assert 0.9 < np.mean(np.abs(means - NEW[:, 0]) < 1.96 * errors) < 0.99
    assert errors[:, NEW[:, 1] > 0.7].mean() > 1.3 * errors[:, NEW[:, 1] < 0.3].mean()


def test_out_of_bag_rows_neither_shaped_nor_filled_their_trees():
    X, noise = table()[0], np.random.default_rng(5).normal(size=500)
    model = honest(oob_score=True).fit(X, noise)
    assert -0.1 < model.oob_score_ < 0.03
    assert all(len(set(rows)) == len(rows) == 250 for rows in model.estimators_samples_)
    assert all(tree.tree_.n_node_samples[0] == 125 for tree in model)


def test_each_output_has_its_own_error():
    X, y = table()
    means, errors = honest().fit(X, np.c_[y, 10 * y]).predict(NEW, return_std=True)
    assert means.shape == errors.shape == (60, 2)
    assert_allclose(errors[:, 1], 10 * errors[:, 0])


def test_errors_survive_saving_and_do_not_depend_on_the_batch(tmp_path):
    X, y = table()
    model = honest(23).fit(X, y, np.arange(500) % 3, groups=np.arange(500) // 2)
    expected = np.array(model.predict(NEW, return_std=True))
    assert_array_equal(expected[0], model.predict(NEW))
    assert_array_equal(model.predict(NEW[5:6], return_std=True), expected[:, 5:6])
    model.save(tmp_path / "model.tforge")
    for other in load(tmp_path / "model.tforge"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict(NEW, return_std=True), expected)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"warm_start": True}, "cannot take warm_start"),
        ({"criterion": "absolute_error"}, "asks for medians"),
        ({"n_estimators": 3}, "two little bags"),
        ({"max_samples": 0.8}, "at most half"),
    ],
)
def test_what_cannot_be_honest_is_refused(parameters, reason):
    with pytest.raises(ValueError, match=reason):
        honest().set_params(**parameters).fit(*table())


def test_errors_need_the_trees_of_an_honest_fit():
    plain = RandomForestRegressor(8).fit(*table()).set_params(honest=True)
    edited, extended = honest(8).fit(*table()), honest(8).fit(*table())
    edited.estimators_ = edited.estimators_[1:]
    extended.set_params(honest=False, warm_start=True, n_estimators=10).fit(*table())
    for model in plain, edited, extended:
        with pytest.raises(ValueError, match="fitted with honest=True"):
            model.predict(NEW, return_std=True)
