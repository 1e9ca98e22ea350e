import re

import numpy as np
import pandas as pd
import pytest

from tests.export.models import CASES, case, leaves, means, number_chain, predictions
from tests.random_trees import as_frame, random_model, random_rows
from treeforge import DecisionTreeClassifier
from treeforge.data.source import bind
from treeforge.export import conditions_for, to_rules
from treeforge.export.conditions import Interval
from treeforge.export.rules import merged_paths
from treeforge.export.view import TreeView


def holds(condition, row):
    """Read a printed condition as a person would."""
    condition = condition.strip("()")
    name = re.search(r"\b(x|y|colour|shape)\b", condition)[1]
    value = row[name]
    if pd.isna(value):
        return condition.endswith(("or missing", "is missing"))
    condition = condition.removesuffix(" or missing")
    if " is " in condition:
        return condition.endswith("not missing")
    if name in "xy":
        return eval(condition, {"inf": np.inf, name: value})
    _, operator, listed = re.split(" (=|!=|in|not in) ", condition)
    return (value in listed.strip("{}").split(", ")) == (operator in ("=", "in"))


def passes(condition, values):
    if isinstance(condition, Interval):
        inside = (values <= condition.high) & (condition.low is None or values > condition.low)
    else:
        inside = np.isin(values, list(condition.codes), invert=condition.negated)
    return np.where(np.isnan(values), condition.missing, inside)


@pytest.mark.parametrize("seed", range(6))
def test_each_row_meets_the_printed_rule_of_its_leaf_and_no_other(seed):
    model, frame = random_model(seed, n_splits=15), as_frame(random_rows(seed, 100))
    rules = to_rules(model, frame)["rule"]
    for row, leaf in zip(frame.to_dict("records"), leaves(model, frame)[:, 0], strict=True):
        met = [n for n, rule in rules.items() if all(holds(c, row) for c in rule.split(" and "))]
        assert met == [leaf]


@pytest.mark.parametrize("name", CASES)
def test_merged_conditions_route_as_the_model_does(name):
    model, frame = case(name)
    cells = dict(zip(model.schema.names, bind(model.schema, frame).dense().T, strict=True))
    for tree, expected in enumerate(leaves(model, frame).T[:3]):
        for node, path in merged_paths(TreeView(model, tree)):
            met = np.ones(len(frame), bool)
            for condition in path:
                met &= passes(condition, cells[condition.column.name])
            assert (met == (expected == node)).all()
        assert to_rules(model, frame, tree=tree)["rows"].sum() == len(frame)


def test_the_table():
    rules = to_rules(number_chain([30.0, 45.0]), show_missing=False)
    assert rules.to_dict("list") == {
        "rule": ["x <= 30", "30 < x <= 45", "x > 45"],
        "rows": [1, 1, 1],
        "share": [1 / 3] * 3,
        "prediction": ["no", "yes", "no"],
        "probability": [1, 1, 1],
    }
    assert to_rules(random_model(0, n_splits=0))["rule"].tolist() == ["all rows"]


def test_a_spreadsheet_takes_no_rule_for_a_formula():
    rules = to_rules(number_chain([-3.0, 5.0]), show_missing=False)["rule"]
    assert rules.tolist() == ["x <= -3", "(-3 < x <= 5)", "x > 5"]
    grades = ["a", "b", "+SUM(A1)", "c", "d", "e"]
    X = pd.DataFrame({"grade": pd.Categorical(grades, grades, ordered=True)})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1, 2, 2])
    assert "(+SUM(A1) <= grade <= c)" in to_rules(model, show_missing=False)["rule"].tolist()


def test_recounting_classes():
    X, y = pd.DataFrame({"x": [1, 2, 3, 40]}), ["no", "yes", "new", "yes"]
    rules = to_rules(number_chain([30.0, 45.0]), X, y, sample_weight=[2, 1, 1, 4])
    assert rules["rows"].tolist() == [3, 1, 0]
    assert rules["share"].tolist() == [0.75, 0.25, 0]
    assert rules["weighted_share"].tolist() == [0.5, 0.5, 0]
    np.testing.assert_array_equal(rules["accuracy"], [1 / 3, 1, np.nan])
    np.testing.assert_array_equal(rules["weighted_accuracy"], [0.5, 1, np.nan])


def test_recounting_values_of_two_outputs():
    model, frame = case("two values")
    y = np.random.default_rng(0).normal(size=(len(frame), 2))
    rules = to_rules(model, frame, y, tree=2)
    for leaf, values in pd.Series(y[:, 1]).groupby(leaves(model, frame)[:, 2]):
        rule = rules.loc[leaf]
        assert rule["mean_1"] == pytest.approx(values.mean())
        assert rule["rmse_1"] ** 2 == pytest.approx(((values - rule["prediction_1"]) ** 2).mean())


def test_a_fractional_tree_counts_parts_of_rows():
    model, frame = random_model(1, fractional=True), as_frame(random_rows(1, 200))
    rules, value = to_rules(model, frame), model.tree().flat_value
    np.testing.assert_allclose(rules["rows"] @ value[rules.index], means(model, frame).sum(axis=0))
    steps = conditions_for(model, dict.fromkeys(frame.columns))
    ends = steps[model.tree().is_leaf[steps.index]]
    assert len(ends) == model.tree().n_leaves
    assert ends["weight"].sum() == pytest.approx(1)


def test_one_rows_conditions_hold_and_end_at_its_prediction():
    model, frame = case("tree")
    expected = zip(leaves(model, frame)[:40, 0], predictions(model, frame)[0], strict=False)
    for position, (leaf, prediction) in enumerate(expected):
        row = frame.iloc[position]
        forms = (row, row.to_dict(), row.tolist(), frame.iloc[[position]])
        steps = conditions_for(model, forms[position % 4])
        assert all(holds(condition, row) for condition in steps["condition"].iloc[1:])
        assert (steps.index[-1], steps["prediction"].iloc[-1]) == (leaf, prediction)
    assert len(conditions_for(case("deep")[0], [2000])) == 1500


def test_steps_show_the_rows_own_values():
    model = case("tree")[0]
    row = {"shape": "blob", "extra": 1, "colour": None, "y": 2.0, "x": 1.0}
    assert conditions_for(model, row)["value"].tolist() == [None, "blob"]
    assert conditions_for(model, row | {"shape": "b"})["value"].tolist()[:3] == [None, "b", 1.0]


def test_bad_input():
    model, X = number_chain([0.5]), pd.DataFrame({"x": [0, 1]})
    with pytest.raises(ValueError, match="none of the model's classes"):
        to_rules(model, X, [0, 1])
    with pytest.raises(ValueError, match="X is None"):
        to_rules(model, y=["no"])
    with pytest.raises(ValueError, match="2 output"):
        to_rules(model, X, [["no", "no"]] * 2)
    with pytest.raises(ValueError, match="one row, not 2"):
        conditions_for(model, X)
