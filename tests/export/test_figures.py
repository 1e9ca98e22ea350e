"""Weights, decision thresholds and missing values, as text, rules and pictures report them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treeforge as tf
from treeforge.export import conditions_for, to_dot, to_rules, to_text
from treeforge.plot import tree_svg

RNG = np.random.default_rng(0)
X = pd.DataFrame({"rate": RNG.integers(20, size=4000), "age": RNG.integers(50, size=4000)})
IS_BAD = RNG.random(4000) < np.where(X["rate"] > 13, 0.12, 0.02)
Y = np.where(IS_BAD, "bad", "good")
VIEWS = (to_text, to_dot, tree_svg)


def plain_figures(model, leaves):
    """Each leaf's rows, and the share of them that has the predicted class."""
    is_right = pd.Series(model.predict(X) == Y).groupby(leaves)
    return is_right.size(), is_right.mean()


@pytest.mark.parametrize("kind", [tf.DecisionTreeClassifier, tf.C45Classifier])
@pytest.mark.parametrize("by_row", [False, True])
def test_class_weights_are_named_and_the_plain_shares_given(kind, by_row, tmp_path):
    model = kind(max_depth=1, class_weight=None if by_row else "balanced")
    model.fit(X, Y, np.where(IS_BAD, 0.95, 0.05) if by_row else None).save(tmp_path / "model")
    model = tf.load(tmp_path / "model")
    rows, shares = plain_figures(model, model.apply(X))
    rules = to_rules(model)
    np.testing.assert_allclose(rules["rows"], rows)
    np.testing.assert_allclose(rules["share"], rows / len(X))
    np.testing.assert_allclose(rules["unweighted_probability"], shares)
    assert rules["weighted_share"][2] > rules["share"][2] + 0.1
    weighted, plain = f"{rules['probability'][2]:.0%} weighted", f"{shares[2]:.0%} unweighted"
    assert f"bad ({weighted}, {plain}), {rows[2]:,} rows" in to_text(model)
    assert all(weighted in view(model) and plain in view(model) for view in VIEWS)
    steps = conditions_for(model, {"rate": 19, "age": 0})
    assert steps["unweighted_probability"][2] == pytest.approx(shares[2])


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_a_forests_member_gives_estimates_of_the_plain_shares(class_weight):
    forest = tf.RandomForestClassifier(2, max_depth=1, max_features=None, class_weight=class_weight)
    member = forest.fit(X, Y).estimators_[1]
    shares = plain_figures(member, member.apply(X))[1]
    np.testing.assert_allclose(to_rules(member)["unweighted_probability"], shares, atol=0.03)
    assert to_text(member) == to_text(forest, tree=1)
    assert all("weighted, about " in view(member) for view in (to_text, to_dot))
    assert "are estimates" in tree_svg(member)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: tf.DecisionTreeClassifier(max_depth=1).fit(X, Y, X["age"] + 1),
        lambda: tf.C45Classifier(max_depth=1).fit(X, X["rate"] > 9, X["age"] + 1),
        lambda: tf.DecisionTreeRegressor(max_depth=1).fit(X, IS_BAD, X["age"] + 1),
        lambda: tf.RandomForestClassifier(1, max_depth=1).fit(X, Y),  # repeated draws are weights
    ],
)
@pytest.mark.parametrize("has_record", [True, False])
def test_other_weights_are_named_too(fit, has_record):
    model = fit().model_
    model = model if has_record else replace(model, weighting=None)
    *lines, _, advice = to_text(model).split("\n")
    assert len(lines) == 3
    assert all("weighted)" in line for line in lines)
    assert "to_rules(model, X, y)" in advice
    assert "weighted" in tree_svg(model)
    rules = to_rules(model)
    assert rules["rows"].sum() <= len(X)
    np.testing.assert_allclose(rules["share"], rules["rows"] / rules["rows"].sum())


@pytest.mark.parametrize("weights", [None, np.full(len(X), 0.3)])
def test_equal_weights_go_unmentioned(weights):
    model = tf.DecisionTreeClassifier(max_depth=2).fit(X, Y, weights)
    assert not any("eighted" in view(model) for view in VIEWS)
    assert list(to_rules(model)) == ["rule", "rows", "share", "prediction", "probability"]


def test_a_tuned_forests_shrunk_figures_say_so():
    model = tf.TunedForestRegressor(n_estimators=8, shrinkage=20, max_forests=1).fit(X, IS_BAD)
    assert all("the model's predictions" in view(model, tree=0) for view in VIEWS)
    assert "mean" not in tree_svg(model, tree=0)


def test_views_follow_the_decision_threshold():
    y = IS_BAD.astype(int)
    model = tf.DecisionTreeClassifier(max_depth=1).fit(X, y).model_.with_decision(0.1, 1)
    rules, risk = to_rules(model, X, y), y[X["rate"] > 13].mean()
    assert rules["prediction"].tolist() == [0, 1]
    assert list(rules.loc[2, ["probability", "accuracy"]]) == pytest.approx([risk, risk])
    assert f"rate > 13.5: 1 ({risk:.0%})" in to_text(model)
    assert all("1 from a probability of 0.1 up" in view(model) for view in VIEWS)


def test_or_missing_is_said_of_columns_that_had_missing_values():
    frame = X.assign(age=X["age"].mask(RNG.random(len(X)) < 0.1))
    model = tf.DecisionTreeClassifier(max_depth=2).fit(frame, (X["rate"] > 9) & (X["age"] > 9))

    def mentioned(model, **options):
        lines = to_text(model, **options).split("\n")
        return {line.lstrip("|`- ").split()[0] for line in lines if "or missing" in line}

    assert mentioned(model) == {"age"}
    assert mentioned(model, show_missing=True) == {"age", "rate"}
    unknown = replace(model.model_, schema=replace(model.model_.schema, summary=None))
    assert mentioned(unknown) == {"age", "rate"}
    assert "missing" not in to_rules(model)["rule"].iloc[0]
    assert "missing values go here" in tree_svg(model)
    assert "missing" not in tree_svg(model, max_depth=1)
    with pytest.raises(ValueError, match="show_missing must be"):
        to_text(model, show_missing="no")


@pytest.mark.parametrize("kind", [tf.DecisionTreeClassifier, tf.C45Classifier])
@pytest.mark.parametrize(("scale", "places"), [(1, 1), (1e3, 2), (1e-3, 6), (1e9, 0), (1e5, 0)])
def test_printed_thresholds_are_short_and_part_the_training_rows(kind, scale, places):
    x = (np.random.default_rng(1).normal(size=300) * scale).round(places)
    model = kind().fit(x[:, None], np.sin(5 * x / scale) > 0)
    leaves = model.apply(x[:, None])
    for leaf, rule in to_rules(model)["rule"].items():
        is_in_full = scale > 2**23 and kind is tf.C45Classifier  # float32 cannot hold its values
        assert is_in_full or max(map(len, rule.split())) <= 14
        assert [eval(rule, {"x0": value}) for value in x] == list(leaves == leaf)


@pytest.mark.parametrize("kind", [tf.DecisionTreeClassifier, tf.C45Classifier])
def test_printed_thresholds_part_values_closer_than_float32_can(kind):
    x = (40.7 + np.arange(400) * 1e-6).round(6)
    model = kind(**{"extra_rules": False} if kind is tf.C45Classifier else {})
    leaves = model.fit(x[:, None], np.arange(400) // 13 % 2).apply(x[:, None])
    for leaf, rule in to_rules(model)["rule"].items():
        assert [eval(rule, {"x0": value}) for value in x] == list(leaves == leaf)
