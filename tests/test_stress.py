"""Awkward frames crossed with parameters: every fit is refused clearly, or is right.

For a long run: NUMBA_BOUNDSCHECK=1 pytest tests/test_stress.py --seeds 300
"""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treeforge as tf
from tests.random_trees import naive_child, naive_leaf
from treeforge.data.source import bind
from treeforge.model.validation import validate

EXTREMES = [-np.inf, -1.7e308, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1 + 2e-16, 1.7e308, np.inf]
PARAMETERS = {
    "splitter": ["random"],
    "categorical_split": ["subset", "multiway"],
    "missing": ["learn"],
    "max_depth": [1, 3, 10**30],
    "min_samples_split": [5, 0.3],
    "min_samples_leaf": [2, 7, 0.1],
    "min_weight_fraction_leaf": [0.01, 0.2, 0.5],
    "max_features": [1, 0.5, 1.0],
    "max_leaf_nodes": [2, 5, 1000],
    "min_impurity": [0.1],
    "min_impurity_decrease": [1e-3],
    "ccp_alpha": [1e-300, 0.01, 1e9],
    "class_weight": ["balanced"],
    "voting": ["hard"],
    "bootstrap": [True, False],
    "bootstrap_features": [True],
    "max_samples": [1, 0.5],
    "oob_score": [True],
    "quantiles": [True],
    "min_samples_branch": [1, 0.1, 10],
    "pruning": [False],
    "confidence": [1e-6, 0.5],
    "subtree_raising": [False],
    "extra_rules": [False],
    "n_jobs": [1, 3],
}
# What a refusal may say. Any other error is a fault.
REFUSALS = (
    "a minimum of 1|sample_weight is zero|largest weight|only available if bootstrap|"
    "monotonic_cst|max_samples=|C4.5 predicts one|y should be a 1d|quantiles=True needs|"
    "criterion='poisson' needs"
)
UNTUNED = ("multiway", "gain_ratio", "absolute_error", "poisson")
ESTIMATORS = [name for name in tf.__all__ if name.endswith(("Classifier", "Regressor"))]


def pick(random, options):
    return options[random.integers(len(options))]


def random_column(random, n_rows):
    codes = random.integers(pick(random, [1, 2, 3, 12, 70, 300]), size=n_rows)
    text = pd.Series([f"v{code}" for code in codes], dtype="str")
    makers = [
        lambda: random.normal(size=n_rows) * pick(random, [1, 1e-300, 1e300]),
        lambda: random.normal(size=n_rows).astype(np.float32),
        lambda: random.choice(EXTREMES, n_rows),
        lambda: codes.astype(pick(random, ["i1", "u2", "i8", "f2", "?"])),
        lambda: codes + 2**62,
        lambda: pd.array(codes, pick(random, ["Int64", "Float32", "int32[pyarrow]"])),
        lambda: pd.array(codes % 2 == 0, "boolean"),
        lambda: pd.to_datetime(codes, unit="D", utc=bool(random.integers(2))),
        lambda: pd.to_timedelta(codes, unit="s"),
        lambda: text.astype(pick(random, ["str", object, "category"])),
        lambda: text,
        lambda: pd.Categorical(codes, range(301), ordered=bool(random.integers(2))),
    ]
    column, missing_share = (
        pd.Series(pick(random, makers)()),
        pick(random, [0, 0, 0, 0.1, 0.5, 0.9, 1]),
    )
    return column.mask(random.random(n_rows) < missing_share) if missing_share else column


def random_frame(random):
    n_rows = pick(random, [0, 1, 2, 3, 5, 17, 17, 33, 49, 65, 130, 130, 400, 400, 1500])
    n_columns = pick(random, [0, *[1, 2, 3, 5, 9] * 4, 70])
    columns = {f"c{k}": random_column(random, n_rows) for k in range(n_columns)}
    X = pd.DataFrame(columns, index=range(n_rows))
    return X.iloc[random.integers(n_rows // 3 + 1, size=n_rows)] if random.random() < 0.2 else X


def random_target(random, n_rows, is_classifier):
    shape = (n_rows, 2) if random.random() < 0.15 else (n_rows,)
    y = random.integers(pick(random, [1, 2, 2, 2, 3, 5, 70]), size=shape)
    if is_classifier:
        return y.astype(pick(random, [int, str, float]))
    y = y + random.random(shape) * random.integers(2)
    return y * pick(random, [1, 1, 1, 1e-90, 1e90, -1]) + pick(random, [0, 0, 1e9])


def random_weights(random, n_rows):
    makers = [
        lambda: None,
        lambda: None,
        lambda: random.integers(3, size=n_rows),
        lambda: random.random(n_rows) * pick(random, [1, 1e-30, 1e30]),
        lambda: 10 ** random.uniform(-30, 30, n_rows),
        lambda: random.choice([0, 5e-324, 1e-300, 1e-17, 1, 1e17], n_rows),
    ]
    return pick(random, makers)()


def random_estimator(random, name):
    estimator = getattr(tf, name)(random_state=int(random.integers(1000)))
    options = PARAMETERS | {"monotonic_cst": [{"c0": 1}, {"c0": -1}]}
    known = estimator.get_params()
    chosen = {key: pick(random, options[key]) for key in options if random.random() < 0.15}
    chosen["n_estimators"] = pick(random, [1, 3, 5])
    chosen["categorical_split"] = pick(random, ["one_vs_rest", "subset", "multiway"])
    chosen["missing"] = pick(random, ["auto", "random", "learn"])
    if name.endswith("Classifier"):
        chosen["criterion"] = pick(random, ["gini", "entropy", "gain_ratio"])
    else:
        chosen["criterion"] = pick(random, ["squared_error"] * 2 + ["absolute_error", "poisson"])
    if name.startswith("Tuned"):
        chosen = {key: value for key, value in chosen.items() if value not in UNTUNED}
    return estimator.set_params(**{key: chosen[key] for key in chosen if key in known})


def check_tree(tree, is_fractional):
    inner, weight, rows = ~tree.is_leaf, tree.weighted_n_node_samples, tree.n_node_samples

    def of_children(values):
        return np.bincount(tree.parent[1:], values[1:], tree.node_count)[inner]

    assert np.isfinite(tree.flat_value).all()
    assert np.isfinite(tree.impurity).all()
    assert_allclose(of_children(weight), weight[inner], rtol=1e-9, atol=1e-300)
    if not is_fractional:  # C4.5 has empty branches, and counts a divided row in each
        assert_array_equal(of_children(rows), rows[inner])
        assert rows.min() > 0
        assert weight.min() > 0


def naive_fractions(tree, row):
    total, waiting, weight = 0, [(0, 1.0)], tree.weighted_n_node_samples
    for node, share in waiting:
        value = row[tree.feature[node]] if tree.left[node] >= 0 else None
        if value is not None and np.isnan(value):
            children = [child for child in tree.children_of(node) if weight[child]]
            waiting += [(child, share * (weight[child] / weight[node])) for child in children]
        elif value is not None and (child := naive_child(tree, node, value)) != node:
            waiting.append((child, share))
        else:
            total = total + share * tree.flat_value[node]
    return total


def naive_value(model, tree, row):
    if model.forest.fractional:
        return naive_fractions(tree, row)
    value = tree.flat_value[naive_leaf(tree, row)]
    if not model.hard_voting:
        return value
    outputs = np.split(value, np.cumsum(tree.n_classes[:-1]))
    return np.concatenate([np.arange(len(shares)) == shares.argmax() for shares in outputs])


def side_by_side(predictions):
    return np.column_stack(predictions if isinstance(predictions, list) else [predictions])


def batch_values(estimator, X):
    return side_by_side(getattr(estimator, "predict_proba", estimator.predict)(X))


def check_fitted(estimator, X, y, random, path):
    model = estimator.model_
    validate(model)
    trees = [model.tree(index) for index in range(len(model.forest))]
    for tree in trees:
        check_tree(tree, model.forest.fractional)
    importances = estimator.feature_importances_
    assert importances.min() >= 0
    assert importances.sum() == pytest.approx(int(importances.any()))

    # Shuffling each column makes rows that the trees have not seen.
    new = pd.DataFrame({name: X[name].array[random.integers(len(X), size=10)] for name in X})
    found = batch_values(estimator, new)
    if model.classes is None:
        slack = 1e-9 * np.abs(y).max()
        assert y.min() - slack <= found.min() <= found.max() <= y.max() + slack
    else:
        assert found.min() >= 0
        assert_allclose(found.sum(axis=1), model.n_outputs)
    rows = bind(model.schema, new).dense()
    naive = [np.mean([naive_value(model, tree, row) for tree in trees], axis=0) for row in rows]
    assert_allclose(found, estimator.model_.finished(naive), rtol=1e-9, atol=1e-300)
    assert len(estimator.predict(X[:0])) == 0
    assert_array_equal(batch_values(estimator, new.iloc[np.arange(4200) % 10])[-10:], found)

    scorer = estimator.scorer()
    score = scorer.predict_one if model.classes is None else scorer.predict_proba_one
    for row, expected in zip(new.to_dict("records"), found, strict=True):
        assert_array_equal(np.hstack([*np.array([score(row)], object).flat]), expected)

    estimator.save(path)
    assert_array_equal(batch_values(tf.load(path), new), found)

    with pytest.raises(ValueError, match="sample_weight"):
        estimator.fit(X.assign(other=1), y[::-1], -np.ones(len(X)))
    assert estimator.feature_names_in_.tolist() == list(X)
    assert_array_equal(batch_values(estimator, new), found)


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("variant", range(3))
def test_a_fit_is_right_or_clearly_refused(name, variant, seed, tmp_path, record_property):
    random = np.random.default_rng([seed, variant, ESTIMATORS.index(name)])
    X = random_frame(random)
    y = random_target(random, len(X), name.endswith("Classifier"))
    weights, estimator = random_weights(random, len(X)), random_estimator(random, name)
    print(estimator, X.shape, y.shape, None if weights is None else weights[:5])
    before = X.copy(), y.copy(), np.copy(weights)
    try:
        estimator.fit(X, y, weights)
    except ValueError as error:
        if not re.search(REFUSALS, str(error)):
            raise
        record_property("outcome", "refused")
        assert not hasattr(estimator, "n_features_in_")
    else:
        check_fitted(estimator, X, y, random, tmp_path / "model")
    pd.testing.assert_frame_equal(X, before[0])
    assert_array_equal(y, before[1])
    assert_array_equal(weights, before[2])


@pytest.mark.parametrize(
    ("name", "variant", "seed"),
    [
        ("ID3Classifier", 2, 27),  # a class total far below zero
        ("ExtraTreesRegressor", 1, 2),  # a Poisson mean rounded to zero
        ("DecisionTreeRegressor", 0, 13),  # rounding favours "only missing values go left"
        ("C45Classifier", 0, 36),  # fewer rows than a vector has lanes
    ],
)
def test_seeds_that_reach_rare_paths(name, variant, seed, tmp_path, record_property):
    test_a_fit_is_right_or_clearly_refused(name, variant, seed, tmp_path, record_property)
