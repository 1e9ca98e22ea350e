"""Files of a user's own classes and criteria, and files whose estimator's state is not whole."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.model.frozen.make import FOLDER
from tests.model.test_file import header_of, rewrite
from treeforge import RandomForestClassifier, RandomForestRegressor, Scorer, export, load
from treeforge.estimators.record import extra
from treeforge.kernels.criteria import CRITERIA, criterion_named

X = np.random.default_rng(0).normal(size=(80, 3))


class Oddness(RandomForestRegressor):
    """Has no target, parameters and arrays of its own, and a finish."""

    centre_ = extra("The mean row.")

    def __init__(self, n_estimators, scale=2.0):
        super().__init__(n_estimators)
        self.scale = scale

    def fit(self, X):
        forest = RandomForestRegressor(self.n_estimators).fit(X, abs(X))
        model = forest.model_.with_finish(lambda mean: mean.max() / self.scale)
        extras = {"centre_": X.mean(axis=0), "_limits": {"low": X.min(axis=0)}}
        return self.adopt(replace(forest.fit_record_, model=model, extras=extras))


def test_a_subclass_is_saved_without_its_code(tmp_path):
    forest = Oddness(3, scale=4.0).fit(X)
    forest.save(path := tmp_path / "model.tforge")
    assert Scorer.load(path).predict_one(X[0]) == forest.predict(X)[0]
    same = load(path, Oddness)
    assert (type(same), same.scale, same.n_outputs_) == (Oddness, 4.0, 1)
    np.testing.assert_equal([same.centre_, same.predict(X)], [X.mean(axis=0), forest.predict(X)])
    with pytest.raises(ValueError, match="your own class Oddness: pass"):
        load(path)
    with pytest.raises(ValueError, match="not a RandomForestRegressor"):
        load(path, RandomForestRegressor)


def test_a_subclass_that_predicts_by_its_own_code_is_refused(tmp_path):
    class Doubled(RandomForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(TypeError, match="predicts in its own way"):
        Doubled(2).fit(X, X[:, 0]).save(tmp_path / "model.tforge")


def test_a_forest_of_a_users_criterion_works_in_a_process_that_lacks_it(tmp_path, monkeypatch):
    monkeypatch.setitem(CRITERIA, "mine", None)  # so that it is forgotten afterwards

    class Mine(type(criterion_named("gini"))):
        name = "mine"

    forest = RandomForestClassifier(4, criterion="mine").fit(X, X[:, 0] * X[:, 1] > 0)
    forest.save(path := tmp_path / "model.tforge")
    script = f"""
import json, sys, treeforge
forest, row = treeforge.load(sys.argv[1]), {X[0].tolist()}
shares = treeforge.Scorer.load(sys.argv[1]).predict_proba_one(row), forest.predict_proba([row])[0]
arrays = *shares, forest.feature_importances_
print(json.dumps([treeforge.export.to_sql(forest), *(array.tolist() for array in arrays)]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, path])
    sql, *shares, importances = json.loads(printed)
    assert shares == [forest.predict_proba(X)[0].tolist()] * 2
    assert sql == export.to_sql(forest)
    np.testing.assert_allclose(importances, forest.feature_importances_)


def without_each_key(path):
    """Rewrite the file with each key of its state left out in turn, and yield that key."""
    header = header_of(path)
    state = dict(header["estimator"]["dict"])["state"]["dict"]
    for items in state, *(part["dict"] for _, part in state if str(part).startswith("{'dict'")):
        for place, item in enumerate(items):
            del items[place]
            rewrite(path, {"treeforge.json": json.dumps(header)})
            items.insert(place, item)
            yield item[0]


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("kind", ["tuned-regressor", "forest-quantiles", "forest-out-of-bag"])
def test_a_file_that_lacks_a_key_of_its_state_is_refused(kind, tmp_path):
    load(FOLDER / "v2" / f"{kind}.tforge").save(path := tmp_path / "model.tforge")
    n_refused = 0
    for key in without_each_key(path):
        with pytest.raises(ValueError, match=f"is damaged: '{key}' is absent"):
            load(path)
        n_refused += 1
    assert n_refused > 5


@pytest.mark.parametrize(
    ("kind", "needed"),
    [
        ("tuned-regressor", {"best_params_", "oob_loss_", "_tuning_results"}),
        ("forest-quantiles", {"targets", "weights", "leaves", "seed", "checksum"}),
    ],
)
def test_a_file_of_version_2_that_lacks_a_needed_key_is_refused(kind, needed, tmp_path):
    (path := tmp_path / "model.tforge").write_bytes((FOLDER / "v2" / f"{kind}.tforge").read_bytes())
    refused = set()
    for key in without_each_key(path):
        try:
            load(path)
        except ValueError:
            refused.add(key)
    assert needed <= refused
