"""skops is MLflow's default format. It reads an object's state, and not its `__reduce__`."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io

import treeforge
from treeforge.explain import shap_values

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"size": RANDOM.normal(size=200), "kind": RANDOM.choice(["a", "b", "c"], 200)})
y = (X["size"] > 0.3) ^ (X["kind"] == "a")


@pytest.mark.parametrize(
    "model",
    [
        treeforge.DecisionTreeClassifier(decision_threshold=0.2, class_weight="balanced"),
        treeforge.C45Classifier(),
        treeforge.RandomForestClassifier(40, oob_score=True),
        treeforge.RandomForestRegressor(5, quantiles=True),
        treeforge.BaggingClassifier(),
        treeforge.TunedForestClassifier(n_estimators=30),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_was_used_comes_back(model):
    many = pd.concat([X] * 200)
    expected = model.fit(X, y).predict(many)
    model.scorer(), shap_values(model, X[:2]), model.feature_importances_
    data = skops.io.dumps(model)
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert (loaded.predict(many) == expected).all()
    pd.testing.assert_frame_equal(loaded.columns_, model.columns_)


def test_no_training_cells_are_stored():
    data = skops.io.dumps(treeforge.DecisionTreeClassifier(max_depth=1).fit(X, y))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    n_stored = sum(value.tobytes() in content for value in X["size"].to_numpy())
    assert n_stored == 2 + 9  # its range and its deciles
