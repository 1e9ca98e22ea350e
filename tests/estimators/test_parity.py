"""Each parameter against scikit-learn on data without ties, or against its own definition."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone

import treeforge
from tests.estimators.samples import numbers, target_for
from treeforge import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

CRITERIA = [("Classifier", name) for name in ("gini", "entropy", "log_loss")] + [
    ("Regressor", name) for name in ("squared_error", "poisson", "absolute_error")
]
LIMITS = [
    {"max_depth": 3},
    {"min_samples_leaf": 25},
    {"min_samples_leaf": 0.07},
    {"min_samples_split": 0.3},
    {"max_leaf_nodes": 9},
    {"max_leaf_nodes": 9, "max_depth": 3},
    {"min_weight_fraction_leaf": 0.06},
    {"min_impurity_decrease": 0.02},
    {"ccp_alpha": 0.015},
]
STATISTICS = ("n_node_samples", "weighted_n_node_samples", "impurity", "value")


def preorder(arrays):
    order, stack = [], [0]
    while stack:
        order.append(node := stack.pop())
        if arrays.children_left[node] >= 0:
            stack += [arrays.children_right[node], arrays.children_left[node]]
    return np.array(order)


def assert_same_tree(ours, theirs, X):
    mine, peer = preorder(ours.tree_), preorder(theirs.tree_)
    for name in ("feature", "threshold", *STATISTICS):
        found, expected = getattr(ours.tree_, name)[mine], getattr(theirs.tree_, name)[peer]
        assert_allclose(found, expected, atol=1e-7, err_msg=name)
    assert_array_equal(mine.argsort()[ours.apply(X)], peer.argsort()[theirs.apply(X)])
    assert (ours.decision_path(X)[:, mine] != theirs.decision_path(X)[:, peer]).nnz == 0
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X))


def skip_inexact_peer(criterion):
    if criterion == "absolute_error" and sklearn.__version__.startswith(("1.6.", "1.7.")):
        pytest.skip("scikit-learn's weighted absolute error is inexact before 1.8")


def compare(task, parameters, X, y, weights):
    # Two columns often cut a small node alike, and the libraries break such ties differently.
    # scikit-learn also splits pure nodes whose impurity rounds to just above zero.
    parameters = {"min_samples_leaf": 12, "min_impurity_decrease": 1e-12} | parameters
    ours, theirs = (
        getattr(library, f"DecisionTree{task}")(**parameters).fit(X, y, sample_weight=weights)
        for library in (treeforge, tree)
    )
    assert ours.get_n_leaves() > 1
    assert_same_tree(ours, theirs, X)
    return ours, theirs


@pytest.mark.parametrize("limit", LIMITS, ids=str)
@pytest.mark.parametrize(("task", "criterion"), CRITERIA)
def test_limits_and_criteria(task, criterion, limit):
    skip_inexact_peer(criterion)
    X, amounts, labels, weights = numbers()
    if criterion == "absolute_error":  # moving two rows across a cut can leave the sum unchanged
        limit = {"min_samples_split": 60} | limit
    y = labels if task == "Classifier" else amounts
    compare(task, {"criterion": criterion} | limit, X, y, weights)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_regression_without_weights(criterion):
    X, amounts, *_ = numbers()
    compare("Regressor", {"criterion": criterion}, X, amounts, None)


def test_absolute_error_leaves_hold_medians():
    X, amounts, *_ = numbers()
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=4).fit(X, amounts)
    medians = pd.Series(amounts).groupby(model.apply(X)).transform("median")
    assert_allclose(model.predict(X), medians)


def test_poisson_refuses_negative_targets():
    X, amounts, *_ = numbers()
    with pytest.raises(ValueError, match=r"(?i)poisson"):
        DecisionTreeRegressor(criterion="poisson").fit(X, amounts - amounts.mean())


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0}, {0: 0.5, 1: 2, 2: 7}], ids=str)
def test_class_weight(class_weight):
    X, _, labels, weights = numbers()
    ours, theirs = compare("Classifier", {"class_weight": class_weight}, X, labels, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X))


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 2}, {0: 1, 1: 3}]], ids=str)
def test_several_class_outputs(class_weight):
    X, _, labels, weights = numbers()
    y = np.c_[labels, X[:, 3] + X[:, 0] > 0.5]
    ours, theirs = compare("Classifier", {"class_weight": class_weight}, X, y, weights)
    for found, expected in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
        assert_allclose(found, expected)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_several_number_outputs(criterion):
    skip_inexact_peer(criterion)
    X, amounts, _, weights = numbers()
    y = np.c_[amounts, np.exp(X[:, 3])]
    compare("Regressor", {"criterion": criterion, "max_depth": 3}, X, y, weights)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_input(layout):
    X, amounts, _, weights = numbers()
    X = np.where(abs(X) > 0.6, X, 0)
    compare("Regressor", {}, layout(X), amounts, weights)
    dense, thin = (RandomForestRegressor(9, oob_score=True).fit(x, amounts) for x in (X, layout(X)))
    assert_array_equal(thin.predict(layout(X)), dense.predict(X))
    assert thin.oob_score_ == dense.oob_score_


@pytest.mark.parametrize("max_features", ["sqrt", "log2", 0.5, 2, None])
def test_max_features(max_features):
    X, amounts, *_ = numbers()
    ours, theirs = (
        library.DecisionTreeRegressor(max_features=max_features).fit(X, amounts)
        for library in (treeforge, tree)
    )
    assert ours.max_features_ == theirs.max_features_


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_monotonic_trees_have_scikit_learns_splits_and_nearer_values(task):
    X, amounts, labels, weights = numbers()
    y = labels > 0 if task == "Classifier" else amounts
    parameters = {"monotonic_cst": [1, -1, 1, 0, 0], "max_depth": 4, "min_samples_leaf": 12}
    splits, errors = [], []
    for library in treeforge, tree:
        model = getattr(library, f"DecisionTree{task}")(**parameters, min_impurity_decrease=1e-12)
        arrays = model.fit(X, y * 1, weights).tree_
        splits.append(np.c_[arrays.feature, arrays.threshold][preorder(arrays)])
        errors.append(weights @ np.square(arrays.value[model.apply(X), 0, -1] - y))
    assert_allclose(*splits, atol=1e-7)
    assert errors[0] < errors[1]


@pytest.mark.parametrize("missing", [None, "random", "learn"])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeRegressor(),
        DecisionTreeRegressor(max_leaf_nodes=40),
        DecisionTreeRegressor(criterion="absolute_error"),
        DecisionTreeRegressor(criterion="poisson", ccp_alpha=0.001),
        RandomForestClassifier(4),
        ExtraTreesRegressor(4),
    ],
    ids=repr,
)
def test_monotonic_over_a_grid(model, missing, seed):
    X, amounts, labels, _ = numbers(seed)
    if missing:
        X[np.random.default_rng(seed).random(X.shape) < 0.15] = np.nan
    frame, is_classifier = pd.DataFrame(X, columns=list("abcde")), hasattr(model, "predict_proba")
    model = clone(model).set_params(monotonic_cst={"a": 1, "b": -1}, missing=missing or "random")
    model.fit(frame, labels > 0 if is_classifier else amounts)
    grid = np.linspace(-3, 3, 40)
    for name, direction in model.monotonic_cst.items():
        rows = frame.iloc[np.arange(100).repeat(len(grid))].assign(**{name: np.tile(grid, 100)})
        scores = model.predict_proba(rows)[:, 1] if is_classifier else model.predict(rows)
        steps = direction * np.diff(scores.reshape(100, -1))
        assert steps.min() >= -1e-12
        assert steps.max() > 0


@pytest.mark.parametrize(("task", "criterion"), CRITERIA)
def test_node_statistics_in_a_forest_describe_the_rows_that_arrive(task, criterion):
    X, amounts, labels, _ = numbers()
    y = labels if task == "Classifier" else amounts
    forest = getattr(treeforge, f"RandomForest{task}")(3, criterion=criterion).fit(X, y)
    for member, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert len(drawn) == len(X)
        paths = member.decision_path(X[drawn]).toarray().astype(bool)
        for node in range(0, member.tree_.node_count, 5):
            rows = drawn[paths[:, node]]
            stump = getattr(tree, f"DecisionTree{task}")(criterion=criterion, min_samples_split=999)
            counts = np.bincount(rows, minlength=len(X))
            expected = stump.fit(X, y, sample_weight=counts).tree_
            for name in STATISTICS:
                found = getattr(member.tree_, name)[node]
                assert_allclose(found, getattr(expected, name)[0], atol=1e-7, err_msg=name)


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="it balances unweighted rows")
def test_a_forest_without_randomness_equals_scikit_learns():
    X, _, labels, weights = numbers()
    fixed = {"bootstrap": False, "max_features": None, "max_depth": 2, "class_weight": "balanced"}
    ours, theirs = (
        library.RandomForestClassifier(2, **fixed).fit(X, labels, sample_weight=weights)
        for library in (treeforge, ensemble)
    )
    assert_same_tree(ours[1], theirs[1], X)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_a_forest_is_the_sum_of_its_members():
    X, _, labels, _ = numbers()
    forest = RandomForestClassifier(6, max_depth=4).fit(X, labels)
    assert_allclose(forest.predict_proba(X), np.mean([t.predict_proba(X) for t in forest], axis=0))
    assert_array_equal(forest.apply(X).T, [t.apply(X) for t in forest])
    paths, starts = forest.decision_path(X)
    assert (paths != sparse.hstack([t.decision_path(X) for t in forest])).nnz == 0
    assert_array_equal(np.diff(starts), [t.tree_.node_count for t in forest])
    votes = np.mean([np.eye(3)[t.predict(X)] for t in forest], axis=0)
    hard = clone(forest).set_params(voting="hard").fit(X, labels)
    assert_allclose(hard.predict_proba(X), votes)
    assert_array_equal(hard.predict(X), votes.argmax(axis=1))


def test_editing_the_members_changes_the_forest():
    X, amounts, *_ = numbers()
    forest, other = (RandomForestRegressor(3, random_state=k).fit(X, amounts) for k in (1, 2))
    expected = (forest.predict(X) + other.predict(X)) / 2
    forest.estimators_ += other.estimators_
    assert_allclose(forest.predict(X), expected)
    del forest.estimators_[:3]
    assert_allclose(forest.predict(X), other.predict(X))


@pytest.mark.parametrize(("max_samples", "n_drawn"), [(0.25, 100), (30, 30)])
def test_max_samples(max_samples, n_drawn):
    X, amounts, *_ = numbers()
    forest = RandomForestRegressor(2, max_samples=max_samples).fit(X, amounts)
    assert [len(rows) for rows in forest.estimators_samples_] == [n_drawn] * 2
    assert [member.tree_.weighted_n_node_samples[0] for member in forest] == [n_drawn] * 2


def test_weights_are_chances_of_being_drawn():
    X, amounts, *_ = numbers()
    weights = np.arange(len(X)) % 4
    forest = RandomForestRegressor(50, max_depth=1).fit(X, amounts, sample_weight=weights)
    drawn = weights[np.concatenate(forest.estimators_samples_)]
    assert_allclose(np.bincount(drawn) / len(drawn), np.arange(4) / 6, rtol=0.05)


def test_balanced_subsample_evens_out_each_root():
    X, _, labels, _ = numbers()
    forest = RandomForestClassifier(4, class_weight="balanced_subsample").fit(X, labels)
    assert_allclose([member.tree_.value[0, 0] for member in forest], 1 / 3)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging"])
def test_warm_start_equals_a_fresh_fit(family, task):
    options = {"bootstrap": True, "oob_score": True, "max_features": 3}
    fresh = getattr(treeforge, family + task)(n_estimators=7, **options)
    X, y = numbers()[0], target_for(fresh)
    warm = clone(fresh).set_params(n_estimators=3, warm_start=True).fit(X, y)
    warm.set_params(n_estimators=7).fit(X, y)
    assert_array_equal(warm.apply(X), fresh.fit(X, y).apply(X))
    assert_array_equal(warm.predict(X), fresh.predict(X))
    assert warm.oob_score_ == fresh.oob_score_
    with pytest.raises(ValueError, match="n_estimators=2"):
        warm.set_params(n_estimators=2).fit(X, y)
    assert len(warm) == 7


def test_extra_trees_draw_thresholds_evenly_over_the_range_of_values():
    x = np.linspace(0, 1, 200) ** 4  # even over the ranks would crowd near zero
    forest = ExtraTreesRegressor(400, max_depth=1).fit(x[:, None], x)
    thresholds = np.sort([member.tree_.threshold[0] for member in forest])
    assert len(set(thresholds)) == 400
    assert_allclose(thresholds, np.linspace(0, 1, 400), atol=0.09)


def test_extra_trees_fit_their_rows_exactly():
    X, amounts, *_ = numbers()
    assert_allclose(ExtraTreesRegressor(3).fit(X, amounts).predict(X), amounts)


def test_check_input_is_accepted_and_never_routed():
    X, _, labels, _ = numbers()
    model = DecisionTreeClassifier().fit(X, labels, check_input=False)
    assert_array_equal(model.predict(X, check_input=False), labels)
    assert_array_equal(model.apply(X, check_input=False), model.apply(X))
    assert "check_input" not in str(model.get_metadata_routing())


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="it grows another tree")
def test_learned_missing_directions_equal_scikit_learns():
    X, amounts, *_ = numbers()
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    ours = DecisionTreeRegressor(min_samples_leaf=12, missing="learn").fit(X, amounts)
    assert_same_tree(ours, tree.DecisionTreeRegressor(min_samples_leaf=12).fit(X, amounts), X)


def test_min_impurity_stops_exactly_the_nodes_below_it():
    X, _, labels, _ = numbers()
    arrays = DecisionTreeClassifier(min_impurity=0.3).fit(X, labels).tree_
    assert_array_equal(arrays.is_leaf, arrays.impurity < 0.3)
    assert arrays.impurity[arrays.is_leaf].max() > 0.2
