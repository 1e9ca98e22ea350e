"""A value scores the same as a float32 and as a float64."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import treeforge as tf


@pytest.mark.parametrize(
    "estimator",
    [tf.DecisionTreeClassifier(), tf.ExtraTreesClassifier(5), tf.C45Classifier(pruning=False)],
    ids=repr,
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_prices_in_cents(estimator, dtype, seed):
    random = np.random.default_rng(seed)
    X = random.integers(-3000, 3000, (6000, 2)) / 100
    y = np.sin(X).sum(axis=1) + random.normal(size=len(X)) > 0
    model = clone(estimator).fit(X[:2000].astype(dtype), y[:2000])
    assert_array_equal(model.apply(X), model.apply(X.astype(np.float32)))


def test_no_value_is_rounded_across_a_threshold(seed):
    random = np.random.default_rng(seed)
    x = np.concatenate([random.normal(size=500) * 1e3, 2.0 ** np.arange(-5, 5) * 1.001, [-0.5]])
    tree = tf.DecisionTreeRegressor().fit(x[:, None], random.normal(size=len(x))).tree_
    thresholds = tree.threshold[~tree.is_leaf]
    assert (thresholds.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(thresholds, np.inf).astype(np.float32) > thresholds).all()


@pytest.mark.parametrize("step", [2.0**-52, 2.0**-30, 2.0**-24, 2.0**-23])
@pytest.mark.parametrize("origin", [1.0, -1.0, 1e-300, 1e300, 3.4e38])
def test_values_too_close_for_float32_are_still_parted(origin, step):
    X, y = origin * (1 + step * np.arange(9)[:, None]), np.arange(9)
    assert_array_equal(tf.DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_whole_numbers_keep_their_midpoint():
    assert tf.DecisionTreeClassifier().fit([[2], [3]], [0, 1]).tree_.threshold[0] == 2.5
