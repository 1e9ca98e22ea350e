import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score

import treeforge
from tests.model.frozen.make import KINDS, fit, table, table_for, targets
from treeforge import DecisionTreeClassifier, RandomForestClassifier, Scorer, load
from treeforge.model.file import read_model, write_model

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

X = table(0, 60)
TARGETS = targets(X)
Y = TARGETS["label"]
NEW = table(60, 200)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tforge"


def saved_and_loaded(model, path):
    model.save(path)
    return load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_fitted_loaded_and_scorer_agree_to_the_bit(kind, path):
    class_name, parameters, target = KINDS[kind]
    model = fit(getattr(treeforge, class_name)(**parameters), table_for(kind, 0, 60), target)
    loaded = saved_and_loaded(model, path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_equal(loaded.fit_record_.to_state(), model.fit_record_.to_state())
    np.testing.assert_array_equal(loaded.feature_names_in_, model.feature_names_in_)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    answer, new = "decision_function" if kind == "isolation" else method, table_for(kind, 60, 200)
    expected = getattr(model, answer)(new)
    np.testing.assert_array_equal(getattr(loaded, answer)(new), expected)
    for scorer in (model.scorer(), Scorer.load(path)):
        score = getattr(scorer, f"{method}_one")
        np.testing.assert_array_equal(list(map(score, new.to_dict("records"))), expected)


def test_a_tree_of_depth_1499(path):
    x = np.arange(1500.0)[:, None]
    loaded = saved_and_loaded(DecisionTreeClassifier().fit(x, x[:, 0] % 2), path)
    assert loaded.get_depth() == 1499
    assert list(map(loaded.scorer().predict_one, x)) == (x[:, 0] % 2).tolist()


def test_loaded_parameters_fit_the_same_model(path):
    model = RandomForestClassifier(
        np.int64(3),
        class_weight={np.str_("low"): np.float32(3)},
        categorical_features=X.columns[3:],
        random_state=np.random.RandomState(5),
    )
    loaded = saved_and_loaded(model.fit(X, Y), path)
    expected = model.fit(X, Y).predict_proba(NEW)
    np.testing.assert_array_equal(loaded.fit(X, Y).predict_proba(NEW), expected)


def test_a_function_is_left_out_and_a_new_fit_asks_for_it(path):
    model = RandomForestClassifier(9, oob_score=balanced_accuracy_score).fit(X, Y)
    loaded = saved_and_loaded(saved_and_loaded(model, path), path)
    assert loaded.oob_score_ == model.oob_score_
    np.testing.assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    with pytest.raises(ValueError, match=r"'oob_score'.*balanced_accuracy_score.*set it again"):
        loaded.fit(X, Y)


def test_what_cannot_be_saved_writes_nothing(path):
    class Custom(DecisionTreeClassifier):
        def predict(self, X):
            return super().predict(X)[::-1]

    with pytest.raises(NotFittedError):
        DecisionTreeClassifier().save(path)
    with pytest.raises(TypeError, match="joblib"):
        Custom().fit(X, Y).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class": "Scorer"}, "estimator 'Scorer'"),
        ({"class": "load"}, "estimator 'load'"),
        ({"class": "pathlib.Path"}, "estimator 'pathlib.Path'"),
        ({"parameters": {"novelty": {"value": 1}}}, "parameter 'novelty'.*newer"),
        ({"class": "DecisionTreeRegressor", "parameters": {}}, "damaged.*does not match"),
        ({"parameters": {"max_depth": 3}}, "damaged"),
        ({"parameters": {"random_state": {"random_state": {"state": {"pos": 9**9}}}}}, "damaged"),
        ({"state": {"_draws": {"seed": 1}}}, "damaged"),
        ({"state": {"_draws": {"weights": [1.0]}}}, "damaged.*rows that were drawn"),
        ({"state": 1}, "damaged"),
    ],
)
def test_a_wrong_description_is_refused(change, message, path):
    DecisionTreeClassifier().fit(X, Y).save(path)
    model, description = read_model(path)
    write_model(path, model, description | change)
    with pytest.raises(ValueError, match=message):
        load(path)
