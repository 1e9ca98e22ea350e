"""Tuned forests are explained like any other, be they one forest or a sum of several."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.metrics import roc_auc_score

from tests.explain.loans import loans
from treeforge import TunedForestClassifier, TunedForestRegressor
from treeforge.explain import (
    oob_permutation_importance,
    partial_dependence,
    shap_values,
    similar_rows,
    top_reasons,
)


def test_a_tuned_classifier():
    X, late, _ = loans(600)
    model = TunedForestClassifier(scoring="f1", max_nodes=3000, additive=0.5).fit(X, late)
    result = shap_values(model, X)
    totals = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(totals, model.predict_proba(X), atol=1e-12)
    expected = model.predict_proba(X.assign(purpose=None))[:, 1].mean()
    assert partial_dependence(model, X, "purpose")["prediction"].iloc[-1] == pytest.approx(expected)
    found, out_of_bag = oob_permutation_importance(model, X, late), model.oob_decision_function_
    assert found.baseline == pytest.approx(roc_auc_score(late, out_of_bag[:, 1]), abs=0.02)
    assert set(found.table.index[:3]) == {"rate", "purpose", "opened"}


def test_a_sum_of_forests():
    X, y = make_friedman1(500, noise=1.0, random_state=0)
    model = TunedForestRegressor().fit(X, y)
    assert model.best_params_["additive"] > 0
    result = shap_values(model, X[:20])
    np.testing.assert_allclose(
        result.base_values + result.values.sum(axis=1), model.predict(X[:20])
    )
    np.testing.assert_array_equal(
        abs(top_reasons(model, X[:20])["shap_1"]), abs(result.values).max(axis=1)
    )
    table = partial_dependence(model, X, 3, custom_values={3: [0.5]})
    expected = model.predict(np.where(np.arange(10) == 3, 0.5, X)).mean()
    assert table["prediction"].item() == pytest.approx(expected)
    assert similar_rows(model, X[:3], X, 1).rows.ravel().tolist() == [0, 1, 2]
    assert (
        oob_permutation_importance(model, X, y).table["above_noise"].tolist()
        == [True] * 5 + [False] * 5
    )
