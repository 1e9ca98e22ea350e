"""scikit-learn's trees split categories from version 1.10 on."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

from treeforge import from_sklearn, load
from treeforge.model import foreign

pytestmark = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="this scikit-learn has no categorical splits",
)
CODED = {"categorical_features": ["town", "grade", "flag"], "random_state": 0}


def table(seed, missing, n_towns=70, n_grades=4):
    rng, n = np.random.default_rng(seed), 600
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "town": pd.Series([f"t{k}" for k in rng.integers(n_towns, size=n)], dtype=object),
            "grade": rng.integers(n_grades, size=n) * 10.0,
            "flag": rng.random(n) < 0.5,
        }
    )
    y = frame["x"] + frame["town"].str[-1].astype(int) % 3 + (frame["grade"] == 10) + frame["flag"]
    if missing != "nothing":
        frame.loc[(rng.random(n) < 0.1) | (y > 4), "town"] = missing
        frame.loc[rng.random(n) < 0.1, ["x", "grade"]] = np.nan
    return frame, y


@pytest.mark.parametrize("missing", ["nothing", np.nan, None])
@pytest.mark.parametrize(
    "original",
    [
        lambda: tree.DecisionTreeClassifier(**CODED),
        lambda: tree.DecisionTreeRegressor(max_leaf_nodes=40, **CODED),
        lambda: tree.ExtraTreeRegressor(ccp_alpha=1e-3, **CODED),
        lambda: ensemble.RandomForestRegressor(5, **CODED),
        lambda: ensemble.ExtraTreesClassifier(5, **CODED),
    ],
)
def test_the_same_bits_for_seen_unseen_and_missing_categories(original, missing, tmp_path):
    original, (X, y) = original(), table(0, missing)
    method = "predict_proba" if hasattr(original, "predict_proba") else "predict"
    original.fit(X, y > 2 if method == "predict_proba" else y)
    from_sklearn(original).save(tmp_path / "model")
    converted = load(tmp_path / "model")
    rows = pd.concat([X, table(1, np.nan if missing == "nothing" else missing, 90, 6)[0]])
    expected = getattr(original, method)(rows)
    np.testing.assert_array_equal(getattr(converted, method)(rows), expected)
    np.testing.assert_allclose(converted.feature_importances_, original.feature_importances_)
    assert converted.feature_importances_[1] > 0


def test_hashed_splits_of_more_categories_than_a_bitset_holds(monkeypatch):
    X, y = table(0, np.nan, 2000)
    X = X.astype({"town": "category"})
    original = ensemble.ExtraTreesRegressor(2, categorical_features="from_dtype").fit(X, y)
    converted = from_sklearn(original)
    np.testing.assert_array_equal(converted.predict(X), original.predict(X))
    assert (converted.categorical_features, converted.categorical_split) == (["town"], "subset")
    monkeypatch.setattr(foreign, "MAX_LISTED", 1000)
    with pytest.raises(ValueError, match="merge rare categories"):
        from_sklearn(original)


def test_what_cannot_be_matched_is_refused():
    X, y = table(0, None)
    with pytest.raises(ValueError, match="convert the whole forest"):
        from_sklearn(ensemble.RandomForestRegressor(1, **CODED).fit(X, y).estimators_[0])
    X.loc[0, "town"] = np.nan
    with pytest.raises(ValueError, match="both None and NaN"):
        from_sklearn(tree.DecisionTreeRegressor(**CODED).fit(X, y))
