"""The exports of models that were really fitted, against the estimators' own methods."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import treeforge as tf
from treeforge.export import conditions_for, onnx_inputs, to_dot, to_onnx, to_rules, to_sql, to_text
from treeforge.plot import tree_svg


def table(seed, plans):
    rng, n = np.random.default_rng(seed), 300
    frame = pd.DataFrame(
        {
            "distance, km": rng.normal(size=n).round(2),
            "年齡": pd.array(rng.integers(18, 80, n)),
            "plan": rng.choice(plans, n),
            "size": pd.Categorical.from_codes(rng.integers(4, size=n), list("SMLX"), ordered=True),
            "member": pd.array(rng.random(n) < 0.5),
            "since": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9999, size=n), "h"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


PLANS = ["O'Brien", "a", "b", "c", "d"]
X, Y = table(0, PLANS), np.random.default_rng(0).integers(3, size=300)
NEW = pd.concat([X, table(1, [*PLANS, "unseen"])], ignore_index=True)


@pytest.fixture(
    scope="module",
    params=[
        tf.DecisionTreeClassifier(),
        tf.DecisionTreeClassifier(categorical_split="multiway", missing="learn"),
        tf.DecisionTreeRegressor(categorical_split="subset", missing="learn"),
        tf.RandomForestClassifier(4, max_depth=5, voting="hard", categorical_split="subset"),
        tf.ExtraTreesRegressor(4, max_depth=6),
        tf.TunedForestClassifier(n_estimators=8, max_nodes=600),
        tf.TunedForestRegressor(n_estimators=8, max_nodes=600),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def fitted(request):
    return request.param.fit(X, Y)


def test_sql(fitted, database):
    database.load(NEW)
    assert database.select(to_sql(fitted, database.dialect)) == fitted.predict(NEW).tolist()


def test_onnx(fitted):
    session = onnxruntime.InferenceSession(to_onnx(fitted).SerializeToString())
    predicted = session.run(["prediction"], onnx_inputs(fitted, NEW))[0]
    np.testing.assert_array_equal(predicted, fitted.predict(NEW))


def test_every_view_shows_the_last_tree(fitted):
    last = len(fitted.model_.forest) - 1
    assert all(" row" in view(fitted, tree=last) for view in (to_text, to_dot, tree_svg))


def test_a_tuned_threshold_ships(database):
    y = (X["distance, km"].fillna(0) + np.random.default_rng(1).normal(size=300)) > 1.8
    model = tf.TunedForestClassifier(scoring="f1", n_estimators=20, max_nodes=600).fit(X, y)
    expected = model.predict(NEW).tolist()
    assert expected != (model.predict_proba(NEW)[:, 1] > 0.5).tolist()
    database.load(NEW)
    assert database.select(to_sql(model, database.dialect)) == expected
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert session.run(["prediction"], onnx_inputs(model, NEW))[0].tolist() == expected


def test_rules_count_the_rows_that_apply_sends_there(fitted):
    rules = to_rules(fitted, NEW, tree=0).query("rows > 0")
    ends = pd.Series(fitted.apply(NEW).reshape(len(NEW), -1)[:, 0])
    assert rules["rows"].to_dict() == ends.value_counts().to_dict()


def test_a_split_on_missing_values_prints_as_one():
    x = pd.DataFrame({"x": [5, 5, 5, np.nan, np.nan]})
    model = tf.DecisionTreeClassifier(missing="learn").fit(x, [0, 0, 0, 1, 1])
    assert to_rules(model)["rule"].tolist() == ["x is not missing", "x is missing"]


def test_a_printed_threshold_separates_the_rows():
    model = tf.DecisionTreeClassifier().fit([[0.001], [0.003]], [0, 1])
    assert to_rules(model, show_missing=False)["rule"].tolist() == ["x0 <= 0.002", "x0 > 0.002"]


@pytest.mark.parametrize("estimator", [tf.DecisionTreeClassifier(), tf.DecisionTreeRegressor()])
def test_one_row_gives_valid_exports(estimator, database):
    model = estimator.fit(X[:1], [7])
    database.load(X[:2])
    assert database.select(to_sql(model, database.dialect)) == [7, 7]
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert session.run(["prediction"], onnx_inputs(model, X[:2]))[0].tolist() == [7, 7]
    assert all("1 row" in view(model) for view in (to_text, to_dot, tree_svg))


def test_c45s_rules_share_out_rows_with_missing_values_as_the_fit_did():
    model = tf.C45Classifier(pruning=False, max_depth=3).fit(X, Y)
    stored, recounted = to_rules(model), to_rules(model, X, Y)
    assert (stored["rows"] % 1 > 0).any()
    np.testing.assert_allclose(recounted["rows"][stored.index], stored["rows"], atol=1e-9)
    assert to_rules(model, NEW)["rows"].sum() == pytest.approx(len(NEW))


def test_c45s_steps_add_up_to_its_probabilities():
    model = tf.C45Classifier(pruning=False, max_depth=3).fit(X, Y)
    for position in range(30):
        steps = conditions_for(model, X.iloc[[position]])
        ends = steps[model.tree_.is_leaf[steps.index]]
        blend = ends["weight"].to_numpy() @ model.tree_.flat_value[ends.index]
        np.testing.assert_allclose(blend, model.predict_proba(X.iloc[[position]])[0])


def test_c45_is_shown_but_not_deployed():
    model = tf.C45Classifier(pruning=False, max_depth=2).fit(X, Y)
    for view in (to_text, to_dot, tree_svg):
        assert "goes down every branch" in view(model)
        assert "or missing" not in view(model)
    for export in (to_sql, to_onnx):
        with pytest.raises(ValueError, match=r"C4\.5"):
            export(model)


def test_a_pruned_trees_sql(database):
    grown = tf.ID3Classifier().fit(X, Y)
    model = grown.prune(alpha=grown.pruning_path()["alpha"].median())
    assert 1 < model.get_n_leaves() < grown.get_n_leaves()
    database.load(NEW)
    assert database.select(to_sql(model, database.dialect)) == model.predict(NEW).tolist()


def test_a_monotonic_trees_figures_are_its_predictions_and_say_so():
    # The rows at a = 0, b = 1 are all "yes", but may not rise above those at a = 1.
    X = pd.DataFrame({"a": [0] * 10 + [1] * 10, "b": [0] * 8 + [1] * 2 + [0] * 8 + [1] * 2})
    y = ["no"] * 8 + ["yes"] * 10 + ["no"] * 2
    model = tf.DecisionTreeClassifier(monotonic_cst={"a": 1}).fit(X, y)
    assert model.predict_proba(X)[8, 1] == pytest.approx(0.5)
    rule = to_rules(model, X, y).loc[model.apply(X)[18]]
    assert (rule["probability"], rule["accuracy"]) == pytest.approx((0.5, 1))
    assert "no (50%, observed 100%), 2 rows" in to_text(model)
    assert "no (100%), 8 rows" in to_text(model)
    assert all("observed 0%" in show(model) for show in (to_dot, tree_svg))
    values = tf.DecisionTreeRegressor(monotonic_cst={"a": 1}).fit(X, np.equal(y, "yes"))
    assert "0.5 (observed 1), 2 rows" in to_text(values)
    assert "observed 1" in tree_svg(values)
    assert "mean" not in tree_svg(values)
    for show in (to_text, to_dot, tree_svg):
        assert "the model's predictions" in show(model)
        assert "the model's predictions" not in show(tf.DecisionTreeClassifier().fit(X, y))
