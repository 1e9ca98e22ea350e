import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.tables import assert_same_trees, mixed_table, weather
from tests.weka import assert_same_tree, branches, j48, needs_weka, read_example
from treeforge import C45Classifier, DecisionTreeClassifier, ID3Classifier, RandomForestClassifier
from treeforge.learn.c45 import growing, pruning
from treeforge.model.validation import validate


@pytest.mark.parametrize(
    "model",
    [
        ID3Classifier(),
        C45Classifier(),
        C45Classifier(pruning=False, extra_rules=False, min_samples_branch=1),
        DecisionTreeClassifier(criterion="gain_ratio", categorical_split="multiway"),
    ],
    ids=repr,
)
def test_weather_tree(model):
    X, y = weather()
    tree = model.fit(X, y).tree_
    assert list(X.columns[tree.feature[~tree.is_leaf]]) == ["outlook", "windy", "humidity"]
    assert tree.n_leaves == 5
    assert tree.impurity[0] == pytest.approx(0.9403, abs=1e-4)
    assert list(model.predict(X)) == list(y)


def test_id3_gives_each_ordered_level_a_branch():
    X = pd.DataFrame({"size": pd.Categorical(list("smlsml"), list("sml"), ordered=True)})
    assert len(ID3Classifier().fit(X, [0, 1, 1, 0, 1, 1]).tree_.children_of(0)) == 3


def test_gain_ratio_resists_an_identifier_in_forests():
    X = pd.DataFrame({"id": [f"r{k}" for k in range(64)], "x": np.arange(64) // 32})
    for criterion, root in (("entropy", 0), ("gain_ratio", 1)):
        forest = RandomForestClassifier(
            3, criterion=criterion, categorical_split="multiway", max_features=None, bootstrap=False
        )
        forest.fit(X, np.r_[1, X["x"][1:]])
        assert {member.tree_.feature[0] for member in forest.estimators_} == {root}


@needs_weka
@pytest.mark.parametrize(
    "name",
    [
        *("weather.nominal", "weather.numeric", "contact-lenses", "iris", "labor", "vote"),
        *("diabetes", "soybean", "breast-cancer", "credit-g", "glass", "ionosphere"),
        "segment-challenge",
    ],
)
def test_same_tree_as_j48_on_its_examples(name, tmp_path):
    X, y = read_example(name)
    if name == "glass":  # J48 will not cut between values within 1e-5 of each other
        X["x0"] *= 1000
    assert_same_tree(C45Classifier().fit(X, y), j48(tmp_path, X, y))


@pytest.mark.parametrize(("name", "right"), [("labor", 50), ("vote", 423), ("soybean", 658)])
def test_fractional_prediction_matches_j48(name, right):
    X, y = read_example(name)
    assert (C45Classifier().fit(X, y).predict(X) == y).sum() == right


OPTIONS = [
    ({}, ()),
    ({"pruning": False}, ("-U",)),
    ({"subtree_raising": False}, ("-S",)),
    ({"confidence": 0.1, "min_samples_branch": 5}, ("-C", "0.1", "-M", "5")),
]


@needs_weka
@pytest.mark.parametrize("seed", range(12))
def test_same_tree_as_j48_on_generated_tables(seed, tmp_path):
    levels = (2, 4, 9, 40, 300)[: 3 + seed % 3]
    X, y = mixed_table(seed, 900, (0, 0.05, 0.3)[seed // 4], 2 + seed % 3, levels)
    parameters, options = OPTIONS[seed % 4]
    model = C45Classifier(**parameters).fit(X, y)
    validate(model.model_)
    assert model.get_n_leaves() > 1
    assert_same_tree(model, j48(tmp_path, X, y, *options))


@needs_weka
@pytest.mark.parametrize("n_classes", [2, 5, 140])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_same_tree_as_j48_on_numbers_with_few_values(n_classes, missing, tmp_path):
    random, n_rows = np.random.default_rng(n_classes), 3000
    X = pd.DataFrame(
        {f"x{k}": random.integers(n, size=n_rows) for k, n in enumerate([2, 7, 60, 9])}
    )
    signal = (X / X.std()).sum(axis=1) + random.normal(0, 0.3, n_rows)
    y = np.array([f"c{code:03}" for code in pd.qcut(signal, n_classes, labels=False)])
    X["x3"] = X["x3"].mask(random.random(n_rows) < missing)  # so that the others meet fractions
    assert_same_tree(C45Classifier().fit(X, y), j48(tmp_path, X, y))


def test_a_weight_counts_as_repeated_rows():
    X, y = mixed_table(0)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.arange(len(y)).repeat(weights)
    repeated = C45Classifier().fit(X.iloc[rows], y[rows])
    assert_same_tree(C45Classifier().fit(X, y, weights), branches(repeated))


def test_weights_that_sum_to_one_grow_the_same_tree():
    X, y = mixed_table(1)
    scaled = C45Classifier().fit(X, y, np.full(len(y), 1 / len(y)))
    assert_same_tree(scaled, branches(C45Classifier().fit(X, y)))


@pytest.mark.parametrize(
    "pair", [(0, 1e-7), (1.7e9, 1.7e9 + 1), (-1e308, 1.7e308), (-np.inf, np.inf), (1, 1 + 2e-16)]
)
def test_any_two_values_are_told_apart(pair):
    X, y = np.repeat(pair, 5)[:, None], np.repeat([0, 1], 5)
    model = C45Classifier().fit(X, y)
    assert model.tree_.threshold[0] == pair[0]
    assert model.score(X, y) == 1


def test_sparse_input_and_threads_change_nothing():
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 8)) * (random.random((9000, 8)) < 0.3)
    y = X.sum(axis=1) + random.normal(size=9000) > 0
    expected = C45Classifier(n_jobs=1).fit(X, y).tree_
    for table in (X, sparse.csr_array(X)):
        tree = C45Classifier(n_jobs=2).fit(table, y).tree_
        np.testing.assert_array_equal(tree.threshold, expected.threshold)


@pytest.mark.parametrize("n_classes", [2, 7, 150])
def test_trials_with_only_the_new_rows_prune_as_trials_with_all(n_classes, seed, monkeypatch):
    X, y = mixed_table(seed, 3000, missing_share=0, n_classes=n_classes)
    weights = np.random.default_rng(seed).integers(1, 4, len(y))
    found = C45Classifier(extra_rules=False).fit(X, y, weights)
    unraised = C45Classifier(extra_rules=False, subtree_raising=False).fit(X, y, weights)
    assert found.tree_.node_count != unraised.tree_.node_count
    monkeypatch.setattr(pruning, "splits_rows", lambda training: True)
    assert_same_trees(found, C45Classifier(extra_rules=False).fit(X, y, weights))


def test_leaving_out_empty_branches_keeps_the_predictions(monkeypatch):
    X, y = mixed_table(2)
    full = C45Classifier(pruning=False).fit(X, y)
    monkeypatch.setattr(pruning, "MAX_CELLS_WITH_EMPTY_BRANCHES", 0)
    lean = C45Classifier(pruning=False).fit(X, y)
    assert lean.get_n_leaves() < full.get_n_leaves()
    other = mixed_table(3)[0]
    np.testing.assert_allclose(lean.predict_proba(other), full.predict_proba(other))


def test_too_many_fractions_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(growing, "SPARE_FRACTIONS", 0)
    codes = np.arange(2000) // 4
    X = pd.DataFrame({"customer": pd.Categorical(np.where(codes < 300, codes, np.nan))})
    with pytest.raises(ValueError, match="missing value in 'customer'"):
        C45Classifier().fit(X, codes % 2)


@pytest.mark.parametrize("y", [[0], [0, 0, 0], [0, 1, 0, 1, 1, 1]])
def test_nothing_to_learn_gives_one_leaf(y):
    model = C45Classifier().fit(np.full((len(y), 2), [1, np.nan]), y)
    assert model.tree_.node_count == 1
    assert model.predict([[0, 0]]) == y[-1]


@pytest.mark.parametrize("bad", [{"confidence": 0.6}, {"min_samples_branch": 0}, {"pruning": "no"}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        C45Classifier(**bad).fit(*weather())
