"""Inputs that tree libraries tend to get wrong, each with its right result."""

import sqlite3
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import treeforge as tf
from tests.tables import assert_same_trees, mixed_table
from treeforge.export import to_dot, to_rules, to_sql, to_text

NAN, INF = np.nan, np.inf
TREES = [tf.DecisionTreeClassifier(), tf.DecisionTreeRegressor(), tf.ID3Classifier()]
CLASSIFIERS = [
    tf.DecisionTreeClassifier(),
    tf.DecisionTreeClassifier(categorical_split="subset"),
    tf.ID3Classifier(),
    tf.C45Classifier(),
    tf.RandomForestClassifier(5),
    tf.ExtraTreesClassifier(5),
    tf.BaggingClassifier(n_estimators=5),
]
REGRESSORS = [
    tf.DecisionTreeRegressor(),
    tf.RandomForestRegressor(5),
    tf.ExtraTreesRegressor(5),
    tf.BaggingRegressor(n_estimators=5),
]
REGRESSION_CRITERIA = ["squared_error", "absolute_error", "poisson"]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=repr)


def fit(estimator, X, y, sample_weight=None, **parameters):
    return clone(estimator).set_params(**parameters).fit(X, y, sample_weight)


def column(*values):
    return np.array(values, float).reshape(-1, 1)


def predictions(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@each([*TREES, tf.DecisionTreeClassifier(splitter="random")])
@pytest.mark.parametrize(
    "pair",
    [
        *[(0, 1e-7), (1700000000, 1700000001), (0, 5e-324), (1, np.nextafter(1, 2))],
        *[(1e308, 1.7e308), (-1.7e308, 1.7e308), (-INF, INF), (0, INF), (-INF, 0), (0.1, 0.2)],
    ],
)
def test_any_two_values_are_told_apart_and_the_threshold_goes_left(estimator, pair):
    model = fit(estimator, column(*pair), [0, 1])
    threshold = model.tree_.threshold[0]
    assert pair[0] <= threshold < pair[1]
    rows = column(*pair, threshold, np.nextafter(threshold, INF))
    assert model.predict(rows).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
@pytest.mark.parametrize(("low", "high"), [(0, 1e-9), (1e9, 1e9 + 1)])
def test_small_differences_in_y_are_learnt(criterion, low, high):
    X, y = column(0, 1, 2, 3), [low + 1e-12, low + 1e-12, high, high]
    model = tf.DecisionTreeRegressor(criterion=criterion).fit(X, y)
    assert model.get_n_leaves() == 2
    assert model.predict(X).tolist() == y


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
def test_rounding_does_not_split_a_constant_y(criterion):
    model = tf.DecisionTreeRegressor(criterion=criterion).fit(column(*range(10)), [1234.56] * 10)
    assert model.get_n_leaves() == 1
    assert model.predict(column(3)) == 1234.56


@each(CLASSIFIERS)
@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_a_category_means_the_same_in_any_batch(estimator, dtype):
    X = pd.DataFrame({"k": list("abc") * 20}, dtype=dtype)
    model = fit(estimator, X, [0, 1, 2] * 20)
    alone = pd.DataFrame({"k": ["c"]}, dtype=dtype)
    assert model.predict(alone) == 2
    assert_array_equal(model.predict_proba(alone)[0], model.predict_proba(X)[2])


@each(CLASSIFIERS + REGRESSORS)
def test_columns_match_by_name_and_keep_their_type(estimator):
    X = pd.DataFrame({"age": range(30), "code": list("123") * 10, "noise": 0.5})
    model = fit(estimator, X, np.arange(30) % 4)
    assert_array_equal(predictions(model, X.assign(extra="?").iloc[:, ::-1]), predictions(model, X))
    for name, wrong in [
        ("age", X.drop(columns="age")),
        ("age", X[["age", "age", "code", "noise"]]),
        ("age", X.astype({"age": str})),
        ("code", X.astype({"code": int})),
    ]:
        with pytest.raises((ValueError, TypeError), match=name):
            model.predict(wrong)


@each(CLASSIFIERS)
def test_an_unseen_category_gets_a_real_class(estimator):
    X = pd.DataFrame({"side": list("llrr") * 10, "k": list("abcd") * 10})
    model = fit(estimator, X, ["p", "q", "r", "s"] * 10)
    new = pd.DataFrame({"side": ["l", "r", "new", "l"], "k": ["c", "new", "new", None]})
    assert set(model.predict(new)) <= set("pqrs")
    assert_allclose(model.predict_proba(new).sum(axis=1), 1)


def containers(values):
    frame, frozen = pd.DataFrame(values).add_prefix("x"), values.copy()
    frozen.flags.writeable = False
    return {
        "list": values.tolist(),
        "read-only": frozen,
        "Fortran": np.asfortranarray(values),
        "strided": values[::-1].repeat(2, axis=1)[::-1, ::2],
        "float32": values.astype(np.float32),
        "big-endian": values.astype(">f8"),
        "object": values.astype(object),
        "masked": np.ma.array(np.nan_to_num(values), mask=np.isnan(values)),
        "pandas": frame,
        "Int64": frame.astype("Int64"),
        "double[pyarrow]": frame.astype("double[pyarrow]"),
        "NaT": pd.DataFrame(values.astype("M8[us]"), columns=frame.columns),
        "Polars": pl.from_pandas(frame),
        "Arrow": pa.Table.from_pandas(frame),
        "CSR": sparse.csr_array(values),
        "CSC": sparse.csc_matrix(values),
        "COO": sparse.coo_array(values),
    }


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize(
    ("filled", "missing_share"), [(0.6, 0), (0.6, 0.1), (0.2, 0), (0.15, 0.05)]
)
def test_every_container_gives_the_same_model(estimator, filled, missing_share):
    random = np.random.default_rng(0)
    values = random.integers(-9, 30, (300, 4)) * (random.random((300, 4)) < filled) + 0.0
    y = (values[:, 0] > 3) + random.integers(2, size=300)
    values[random.random(values.shape) < missing_share] = NAN
    expected = fit(estimator, values, y)
    for name, X in containers(values).items():
        model = fit(estimator, X, y)
        if name == "NaT":  # a threshold between times need not suit float32
            assert_array_equal(model.apply(X), expected.apply(values))
        else:
            assert_same_trees(model, expected, name)
        assert_array_equal(predictions(model, X), predictions(expected, values), name)


@each(CLASSIFIERS)
def test_every_frame_library_gives_the_same_model_of_text(estimator):
    X, y = mixed_table(0, 300)
    X = X.assign(**{name: X[name].map("v{}".format, "ignore") for name in X if "c" in name})
    text = X.astype({name: "string" for name in X if "c" in name})
    expected = fit(estimator, text, y)
    for other in (text.astype(object), pl.from_pandas(text), pa.Table.from_pandas(text)):
        assert_same_trees(fit(estimator, other, y), expected)
        assert_array_equal(expected.predict_proba(other), expected.predict_proba(X))


@pytest.mark.parametrize(
    "levels",
    [
        [3, 1, 2**70],
        [0.5, -1.5, INF],
        [date(2020, 1, day) for day in (1, 2, 3)],
        [Decimal("1.10"), Decimal(2), Decimal(3)],
        [b"a", (1, 2), "c"],
        list(pd.interval_range(0, 3)),
    ],
)
def test_categories_need_not_be_text(levels, tmp_path):
    X, y = pd.DataFrame({"k": pd.Series(levels, dtype=object).astype("category")}), [0, 1, 2]
    tf.DecisionTreeClassifier().fit(X, y).save(tmp_path / "model")
    loaded = tf.load(tmp_path / "model")
    assert loaded.predict(X).tolist() == y
    assert [loaded.scorer().predict_one({"k": level}) for level in levels] == y


def test_names_and_categories_are_kept_as_given():
    names = ["distance, km", "age (years)", "年齡"]
    X = pd.DataFrame(np.eye(5, 3), columns=names).assign(name=[*"aaa", "O'Brien", "a"])
    model = tf.DecisionTreeClassifier().fit(X, range(5))
    assert model.feature_names_in_.tolist() == [*names, "name"]
    assert all(name in to_text(model) and name in to_dot(model) for name in names)
    X.to_sql("people", database := sqlite3.connect(":memory:"))
    found = database.execute(f"SELECT {to_sql(model, 'sqlite')} FROM people").fetchall()
    database.close()
    assert found == [(label,) for label in range(5)]


def test_being_missing_can_be_the_split():
    X, y = column(5, 5, 5, NAN, NAN), [0, 0, 0, 1, 1]
    model = tf.DecisionTreeClassifier(missing="learn").fit(X, y)
    assert (model.get_n_leaves(), model.predict(X).tolist()) == (2, y)
    assert "x0 is missing" in to_text(model)


@each(TREES)
@pytest.mark.parametrize("missing", ["random", "learn"])
@pytest.mark.parametrize("y", [[0, 0, 0, 1], [1, 0, 0, 0]])
def test_a_first_missing_value_follows_the_heavier_child(estimator, missing, y):
    model = fit(estimator, np.c_[[NAN] * 4, range(4)], y, missing=missing)
    assert model.tree_.feature[0] == 1
    assert model.apply([[7, NAN]]) == model.tree_.missing_child[0]
    assert model.predict([[7, NAN]]) == 0


def test_rows_never_left_out_stay_out_of_the_score():
    X, y = column(*range(40)), np.arange(40) // 10 % 2
    model = tf.RandomForestClassifier(1, oob_score=True).fit(X, y)
    is_drawn = np.isin(range(40), model.estimators_samples_[0])
    assert_array_equal(np.isnan(model.oob_decision_function_).all(axis=1), is_drawn)
    assert model.oob_score_ == pytest.approx(model.score(X[~is_drawn], y[~is_drawn]))


@each(CLASSIFIERS + REGRESSORS)
def test_rows_without_weight_have_no_say(estimator):
    X = column(0, 1, 2, 3)
    assert fit(estimator, X, [5, 6, 7, 8], [1, 0, 0, 0]).predict(X).tolist() == [5] * 4


@each(TREES)
def test_a_weight_of_two_is_the_row_repeated(estimator):
    X, y = mixed_table(1, 200, missing_share=0)
    weights = np.arange(200) % 2 + 1
    weighted = fit(estimator, X, y, weights)
    repeated = fit(estimator, X.loc[X.index.repeat(weights)], y.repeat(weights))
    for name in ("feature", "threshold", "levels", "flat_value", "weighted_n_node_samples"):
        assert_allclose(getattr(weighted.tree_, name), getattr(repeated.tree_, name), atol=1e-12)


def test_class_weights_go_by_label():
    model = tf.DecisionTreeClassifier(class_weight={-2: 4}).fit(column(1, 1, 1), [7, 7, -2])
    assert model.classes_.tolist() == [-2, 7]
    assert_allclose(model.predict_proba(column(1)), [[2 / 3, 1 / 3]])


@each(
    [
        *CLASSIFIERS,
        *REGRESSORS,
        tf.DecisionTreeClassifier(splitter="random", max_features=5, missing="learn"),
        tf.DecisionTreeRegressor(max_leaf_nodes=500),
        tf.RandomForestRegressor(5, max_features=3, categorical_split="subset"),
    ]
)
@pytest.mark.parametrize("missing_share", [0, 0.05])
def test_threads_change_no_bit(estimator, missing_share):
    X, y = mixed_table(2, 25_000, missing_share)  # enough cells to share out one tree
    random = np.random.default_rng(0)
    y = y if estimator._is_classifier else y + random.random(len(y))
    weights = random.random(len(y)) if missing_share else None
    first, *others = [fit(estimator, X, y, weights, n_jobs=n_jobs) for n_jobs in (1, 2, 8)]
    rows = pd.concat([X] * 5)
    expected = predictions(first, rows)
    for other in others:
        assert_same_trees(other, first)
        assert_array_equal(predictions(other, rows), expected)


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize(
    ("x", "y"), [([1], [3]), ([1, 2, 3], [3, 3, 3]), ([1, 1, 1], [3, 3, 4]), ([NAN] * 2, [3, 4])]
)
def test_nothing_to_learn_gives_a_constant_model(estimator, x, y):
    model = fit(estimator, column(*x), y)
    assert model.model_.forest.node_count == len(model.model_.forest)
    assert model.feature_importances_.tolist() == [0]
    (prediction,) = set(model.predict(column(-5, 1, NAN)))
    database = sqlite3.connect(":memory:")
    assert database.execute(f"SELECT {to_sql(model, 'sqlite')}").fetchone() == (prediction,)
    database.close()
    assert to_text(model, tree=0).startswith("all rows")
    assert len(to_rules(model, tree=0)) == 1
    assert "->" not in to_dot(model, tree=0)


def test_a_small_threshold_prints_with_its_digits():
    assert "x0 <= 0.002" in to_text(tf.DecisionTreeClassifier().fit(column(0.001, 0.003), [0, 1]))


def test_a_tree_of_depth_1499_is_pruned_and_exported():
    X, y = column(*range(1500)), np.arange(1500) % 2
    model = tf.DecisionTreeClassifier().fit(X, y)
    assert (model.get_depth(), len(to_rules(model)), model.score(X, y)) == (1499, 1500, 1)
    assert len(to_text(model).splitlines()) == 2999
    alpha = model.cost_complexity_pruning_path(X, y).ccp_alphas[-1]
    assert fit(model, X, y, ccp_alpha=alpha * 1.001).get_n_leaves() == 1


@pytest.mark.parametrize("split", ["one_vs_rest", "subset", "multiway"])
@pytest.mark.parametrize("n_levels", [64, 65, 255, 256, 257, 1000])
def test_levels_past_a_word_or_a_byte_stay_apart(split, n_levels):
    X = pd.DataFrame({"k": [f"v{level}" for level in range(n_levels)] * 5})
    y = np.tile(np.random.default_rng(0).integers(3, size=n_levels), 5)
    for estimator in (tf.DecisionTreeClassifier(), tf.ExtraTreesClassifier(4)):
        assert_array_equal(fit(estimator, X, y, categorical_split=split).predict(X), y)


def test_a_sparse_table_of_over_2_to_the_31_cells():
    size = 70_000  # its square is over 2**32 too
    rows = np.arange(size - 100, size)
    X, y = sparse.csr_array((rows + 0.5, (rows, [size - 1] * 100)), (size, size)), np.zeros(size)
    y[rows] = 1 + rows % 2
    assert_array_equal(tf.DecisionTreeClassifier().fit(X, y).predict(X), y)


def test_a_dense_table_of_over_2_to_the_31_cells():
    n_rows, n_columns = 2**20 + 100, 2**11
    series = np.random.default_rng(0).random(n_rows + n_columns - 1)
    X = np.lib.stride_tricks.sliding_window_view(series, n_columns)  # rows share their memory
    model = tf.DecisionTreeClassifier().fit(X[:200], X[:200, -1] > 0.5)
    assert model.tree_.feature.tolist() == [n_columns - 1, -2, -2]
    assert_array_equal(model.predict(X), X[:, -1] > model.tree_.threshold[0])


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1, NAN], None, "y contains NaN"),
        ([0, 1, 1], [1, -1, 1], "Negative values in sample_weight"),
        ([0, 1, 1], [0, 0, 0], "sample_weight is zero"),
        ([0, 1], None, "X has 3 rows, y has 2"),
    ],
)
def test_bad_targets_and_weights_are_named(estimator, y, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(estimator, column(1, 2, 3), y, weights)
