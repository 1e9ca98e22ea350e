import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from treeforge import from_sklearn, load
from treeforge.explain import shap_values

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5)) * [1, 1e-3, 1e6, 1, 1]
NUMBERS = X[:, 0] + 1e3 * X[:, 1] + RNG.normal(size=400)
LABELS = np.array(["low", "mid", "top"])[np.digitize(NUMBERS, [-1, 1])]
INCOMPLETE = np.where((RNG.random(X.shape) < 0.1) | (NUMBERS > 2)[:, None], np.nan, X)

CLASSIFIERS = [
    tree.DecisionTreeClassifier(random_state=0),
    tree.DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=20, random_state=0),
    tree.ExtraTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(7, class_weight="balanced", max_depth=5, random_state=0),
    ensemble.ExtraTreesClassifier(7, criterion="entropy", random_state=0),
]
REGRESSORS = [
    tree.DecisionTreeRegressor(ccp_alpha=0.01, random_state=0),
    tree.ExtraTreeRegressor(random_state=0),
    ensemble.RandomForestRegressor(7, random_state=0),
    ensemble.ExtraTreesRegressor(7, max_depth=4, random_state=0),
]


def members(model):
    return getattr(model, "estimators_", [model])


def rows_at_thresholds(*models):
    """Rows with a cell at, or one float64 beside, a threshold or its nearest float32."""
    rng, columns = np.random.default_rng(0), []
    trees = [member.tree_ for model in models for member in members(model)]
    for feature in range(X.shape[1]):
        cuts = np.concatenate([t.threshold[t.feature == feature] for t in trees] + [[0.0]])
        cuts = np.concatenate([cuts, cuts.astype(np.float32)])
        cuts = cuts[np.isfinite(cuts)]
        near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
        columns.append(np.where(rng.random(4000) < 0.05, np.nan, rng.choice(near, 4000)))
    return np.column_stack(columns)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("original", CLASSIFIERS + REGRESSORS, ids=lambda m: type(m).__name__)
def test_predictions_are_the_same_bits(original, n_outputs, has_missing):
    is_classifier = original in CLASSIFIERS
    y = LABELS if is_classifier else NUMBERS
    if n_outputs == 2:
        y = np.column_stack([y, np.where(X[:, 3] > 0, "a", "b") if is_classifier else X[:, 3]])
    converted = from_sklearn(original.fit(INCOMPLETE if has_missing else X, y))
    rows = rows_at_thresholds(original, converted)
    np.testing.assert_array_equal(converted.predict(rows), original.predict(rows))
    if is_classifier:
        np.testing.assert_equal(converted.predict_proba(rows), original.predict_proba(rows))
    importances = converted.feature_importances_
    np.testing.assert_allclose(importances, original.feature_importances_, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{"criterion": "poisson"}, {"criterion": "absolute_error"}, {"monotonic_cst": [1, 1, 0, 0, 0]}],
)
def test_statistics_that_are_not_sums_are_kept(options):
    original = ensemble.RandomForestRegressor(2, random_state=0, **options).fit(X, abs(NUMBERS))
    ours, theirs = from_sklearn(original).estimators_[1].tree_, original.estimators_[1].tree_
    for name in ("value", "impurity", "n_node_samples"):
        assert sorted(getattr(ours, name).flat) == sorted(getattr(theirs, name).flat)


def test_names_parameters_and_out_of_bag_scores_carry_over(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcde"))
    original = ensemble.RandomForestClassifier(30, max_depth=3, oob_score=True, random_state=1)
    from_sklearn(original.fit(frame, LABELS)).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.max_depth, loaded.oob_score_) == (3, original.oob_score_)
    np.testing.assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), original.predict(frame))
    assert loaded.fit(frame, LABELS).score(frame, LABELS) > 0.6


@pytest.mark.parametrize("original", [CLASSIFIERS[3], CLASSIFIERS[4], *REGRESSORS[::2]])
def test_shap_values_equal_those_of_the_shap_package(original):
    shap = pytest.importorskip("shap")
    original.fit(INCOMPLETE, LABELS if original in CLASSIFIERS else NUMBERS)
    expected = shap.TreeExplainer(original)(INCOMPLETE[:50])
    result = shap_values(from_sklearn(original), INCOMPLETE[:50])
    np.testing.assert_allclose(result.values, expected.values, atol=1e-10, strict=True)
    np.testing.assert_allclose(result.base_values, expected.base_values, atol=1e-10, strict=True)


@pytest.mark.parametrize(
    ("original", "y"),
    [
        (ensemble.RandomForestClassifier(10, random_state=0), LABELS),
        (ensemble.RandomForestClassifier(30, max_depth=5, random_state=0), NUMBERS > 0),
        (ensemble.RandomForestRegressor(10, random_state=0), NUMBERS),
    ],
)
def test_a_file_is_under_a_third_of_the_pickle(original, y, tmp_path):
    from_sklearn(original.fit(X, y)).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < len(pickle.dumps(original)) / 3


def test_other_models_are_refused():
    class Doubled(tree.DecisionTreeRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    boosted = ensemble.GradientBoostingRegressor(n_estimators=1)
    for other in (Doubled(), boosted, make_pipeline(tree.DecisionTreeRegressor())):
        with pytest.raises(TypeError, match=type(other).__name__):
            from_sklearn(other.fit(X, NUMBERS))
    with pytest.raises(NotFittedError):
        from_sklearn(ensemble.RandomForestRegressor())


@pytest.mark.parametrize(
    ("field", "value"),
    [("children_left", 0), ("children_right", 10**6), ("children_right", -1), ("feature", 5)],
)
def test_a_broken_tree_is_refused(field, value):
    original = tree.DecisionTreeRegressor(max_depth=3).fit(X, NUMBERS)
    getattr(original.tree_, field)[1] = value
    with pytest.raises(ValueError, match="cannot be converted"):
        from_sklearn(original)


def test_unknown_node_fields_are_refused():
    original = tree.DecisionTreeRegressor(max_depth=1).fit(X, NUMBERS)
    nodes = np.zeros(3, [("left_child", "i8"), ("category_bits", "u8")])
    original.tree_ = SimpleNamespace(__getstate__=lambda: {"nodes": nodes})
    with pytest.raises(ValueError, match="category_bits"):
        from_sklearn(original)
