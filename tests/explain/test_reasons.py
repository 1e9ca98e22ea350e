import numpy as np
import pandas as pd
import pytest

from tests.explain.loans import loans
from treeforge import DecisionTreeRegressor, RandomForestClassifier
from treeforge.explain import shap_values, top_reasons

X, LATE, RISK = loans(80)


@pytest.mark.parametrize(
    ("y", "target"), [(LATE, None), (LATE, "good"), (pd.qcut(RISK, 3, labels=False), None)]
)
def test_reasons_are_the_largest_shap_values(y, target):
    model = RandomForestClassifier(5).fit(X, y)
    found = top_reasons(model, X, 2, target=target, direction="both")
    values = shap_values(model, X).values
    explained = model.classes_.searchsorted([target] * len(X) if target else model.predict(X))
    assert found.index.equals(X.index)
    for row, own, output in zip(found.itertuples(index=False), values, explained, strict=True):
        pairs = sorted(zip(X.columns, own[:, output], strict=True), key=lambda pair: -abs(pair[1]))
        assert row == (*pairs[0], *pairs[1])


def test_a_column_without_effect_is_no_reason():
    found = top_reasons(DecisionTreeRegressor(max_depth=1).fit(X, RISK), X, 99)
    assert found.shape == (len(X), 2 * X.shape[1])
    assert found["reason_1"].notna().all()
    assert found["reason_2"].isna().all()


def test_one_of_several_outputs_must_be_chosen():
    model = DecisionTreeRegressor(max_depth=2).fit(X, np.column_stack([RISK, -RISK]))
    first, second = (top_reasons(model, X, target=output)["shap_1"] for output in (0, 1))
    np.testing.assert_allclose(first, -second)
    assert top_reasons(model, X[:0], target=0).shape == (0, 6)
    with pytest.raises(ValueError, match="target="):
        top_reasons(model, X)
