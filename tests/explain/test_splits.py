import numpy as np
import pandas as pd
import pytest
from sklearn import tree as peer

from tests.tables import mixed_table, weather
from treeforge import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
)
from treeforge.explain import split_table


@pytest.mark.parametrize("kind", [ID3Classifier, C45Classifier])
def test_weather_values(kind):
    X, y = weather()
    model = kind().fit(X, y)
    table = split_table(model, X, y)
    assert list(table["gain"]) == pytest.approx([0.2467, 0.0292, 0.1518, 0.0481], abs=1e-4)
    assert table.loc[table["won"], "gain_ratio"].item() == pytest.approx(0.1564, abs=1e-4)
    assert table.loc["outlook", "split"] == "overcast | rainy | sunny"
    assert split_table(model, X, y, 3).loc["humidity", "counts"] == [[3, 0], [0, 2]]


def test_carts_first_split_of_the_weather():
    X, y = weather()
    row = split_table(DecisionTreeClassifier().fit(X, y), X, y).loc["outlook"]
    assert list(row[["split", "counts"]]) == ["overcast | not overcast", [[0, 4], [5, 5]]]
    assert list(row[["gini", "decrease"]]) == pytest.approx([5 / 14, 45 / 98 - 5 / 14])


def test_a_missing_value_dilutes_the_gain_in_c45():
    X, y = weather()
    X.loc[11, "outlook"] = None
    row = split_table(C45Classifier().fit(X, y), X, y).loc["outlook"]
    assert list(row[["gain", "split_information"]]) == pytest.approx([0.199, 1.809], abs=1e-3)


def test_best_cut_of_a_runner_up():
    X, y = [[0, 1], [0, 2], [1, 3], [1, 4]], [0, 0, 1, 1]
    table = split_table(DecisionTreeClassifier().fit(X, y), X, y)
    assert list(table.loc["x1", ["split", "gini", "won"]]) == ["<= 2.5 | > 2.5", 0, False]


def decrease_at(tree, node):
    cost = tree.weighted_n_node_samples * tree.impurity
    children = slice(tree.children_left[node], tree.children_right[node] + 1)
    return (cost[node] - cost[children].sum()) / tree.weighted_n_node_samples[node]


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "absolute_error", "poisson"]
)
def test_each_row_is_scikit_learns_stump(criterion, n_outputs, seed):
    if criterion == "absolute_error":  # its weighted median was inexact before
        pytest.importorskip("sklearn", minversion="1.8")
    random = np.random.default_rng(seed)
    X, weights = random.normal(size=(120, 3)).astype(np.float32), random.integers(1, 4, 120)
    y = random.integers(1, 4, (120, n_outputs)).squeeze()
    settings = {"criterion": criterion, "min_samples_leaf": 25, "max_depth": 1}
    ours, theirs = DecisionTreeRegressor, peer.DecisionTreeRegressor
    if criterion in ("gini", "entropy"):
        ours, theirs = DecisionTreeClassifier, peer.DecisionTreeClassifier
        settings["class_weight"] = "balanced"
    table = split_table(ours(**settings).fit(X, y, weights), X, y, sample_weight=weights)
    stumps = [theirs(**settings).fit(X[:, [k]], y, weights).tree_ for k in range(3)]
    assert list(table["decrease"]) == pytest.approx([decrease_at(stump, 0) for stump in stumps])


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("categorical_split", ["one_vs_rest", "subset", "multiway"])
@pytest.mark.parametrize("limit", [{"min_samples_leaf": 20}, {"min_weight_fraction_leaf": 0.04}])
def test_no_runner_up_beats_the_winner(kind, categorical_split, limit, seed):
    X, y = mixed_table(seed, n_classes=2)
    # Among more categories, a subset must also beat what chance would gain.
    X = X[[name for name, cells in X.items() if cells.dtype.kind == "f" or cells.nunique() <= 12]]
    model = kind(categorical_split=categorical_split, missing="learn", max_depth=3, **limit)
    tree = model.fit(X, y).tree_
    for node in np.flatnonzero(~tree.is_leaf):
        table = split_table(model, X, y, node)
        own = table.loc[table["won"], "decrease"].item()
        assert own == pytest.approx(decrease_at(tree, node))
        assert own == pytest.approx(table["decrease"].max())


def test_runners_up_use_subsets_and_keep_their_direction():
    y = np.array([0, 0, 4, 4])
    X = pd.DataFrame({"first": y, "kind": list("abcd"), "falling": -y})
    model = DecisionTreeRegressor(categorical_split="subset", monotonic_cst={"falling": 1})
    table = split_table(model.fit(X, y), X, y)
    assert table["decrease"].dropna().to_dict() == {"first": 4, "kind": 4}
    assert sorted(table.loc["kind", "values"]) == [0, 4]
    assert table.loc["falling", "ruled_out"].startswith("monotonic_cst")
    assert split_table(model, X, y, node=1)["ruled_out"].str.contains("same target").all()


def test_every_node_of_c45_has_a_table():
    X, y = mixed_table(0, 150)
    model = C45Classifier(pruning=False, max_depth=3).fit(X, y)
    assert (model.tree_.weighted_n_node_samples == 0).any()
    for node, is_leaf in enumerate(model.tree_.is_leaf):
        assert split_table(model, X, y, node)["won"].sum() == (not is_leaf)


def test_c45_has_a_row_for_each_column_of_the_numeric_weather():
    X, y = weather()
    X["temperature"] = [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71]
    X["humidity"] = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91]
    X.loc[11, "outlook"] = None
    table = split_table(C45Classifier(pruning=False).fit(X, y), X, y)
    assert list(table.index) == list(X.columns)
    numeric = table.loc[["temperature", "humidity"]]
    assert numeric["ruled_out"].str.contains("penalty for choosing a cut").all()
    assert list(numeric["penalty"]) == pytest.approx(np.log2([9, 7]) / 14)
    assert list(numeric["gain"]) == pytest.approx([0.0453, 0.1518], abs=1e-4)
    assert "below the average" in table["ruled_out"].iloc[3]
    assert list(table.loc["outlook", ["won", "ruled_out"]]) == [True, ""]


def test_c45s_winner_has_the_best_ratio_of_the_columns_not_ruled_out(seed):
    X, y = mixed_table(seed, 200)
    model = C45Classifier(pruning=False, max_depth=3).fit(X, y)
    for node in np.flatnonzero(~model.tree_.is_leaf):
        table = split_table(model, X, y, node).query("ruled_out == ''")
        ratio = (table["gain"] - table["penalty"]) / table["split_information"]
        assert ratio[table["won"]].item() == pytest.approx(ratio.max(), abs=1e-5)


def test_each_reason_for_having_no_split():
    X = pd.DataFrame({"x": range(6), "flat": 1, "empty": np.nan, "rare": [1, 0, 0, 0, 0, 0]})
    y = [0, 0, 0, 1, 1, 1]
    table = split_table(DecisionTreeClassifier(min_samples_leaf=2).fit(X, y), X, y)
    assert table["ruled_out"].tolist() == [
        "",
        "it has one value at this node",
        "it has only missing values at this node",
        "min_samples_leaf allows no split that lowers the impurity",
    ]
    reason = split_table(C45Classifier().fit(X, y), X, y).loc["rare", "ruled_out"]
    assert reason == "no split gives two branches a weight of 2"


def test_the_default_counts_missing_values_where_predict_sends_them(seed):
    X, y = mixed_table(seed, n_classes=2)
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    reached = np.asarray(model.decision_path(X).sum(axis=0))[0]
    for node in np.flatnonzero(~model.tree_.is_leaf):
        counts = split_table(model, X, y, node).query("won")["counts"].item()
        assert list(map(sum, counts)) == reached[model.tree_.children_of(node)].tolist()


def test_weighted_counts_come_with_plain_rows():
    X, y = [[0], [0], [0], [1]], [0, 0, 0, 1]
    table = split_table(DecisionTreeClassifier(class_weight={1: 5}).fit(X, y), X, y)
    assert list(table.loc["x0", ["rows", "counts"]]) == [[3, 1], [[3, 0], [0, 5]]]


def test_what_is_refused():
    X, y = weather()
    model = ID3Classifier().fit(X, y)
    with pytest.raises(TypeError, match="single tree"):
        split_table(RandomForestClassifier(2).fit(X, y), X, y)
    with pytest.raises(ValueError, match="node must be"):
        split_table(model, X, y, 99)
    with pytest.raises(ValueError, match="'humidity' holds a category"):
        split_table(model, X.assign(humidity="dry"), y)
    with pytest.raises(ValueError, match="'outlook' holds a category"):
        split_table(model, X.assign(outlook="foggy"), y)
    with pytest.raises(ValueError, match="reaches node 3"):
        split_table(model, X.assign(outlook="rainy"), y, 3)


def test_forgotten_weights_are_refused():
    X, y, weights = [[0], [0], [1], [1]], ["a", "b", "a", "b"], [9, 1, 1, 9]
    model = DecisionTreeClassifier().fit(X, y, weights)
    with pytest.raises(ValueError, match=r"weigh 4, but .* weighed 20.*sample_weight"):
        split_table(model, X, y)
    assert split_table(model, X, y, sample_weight=weights).loc["x0", "counts"] == [[9, 1], [1, 9]]
