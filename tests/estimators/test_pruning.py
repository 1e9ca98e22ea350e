import numpy as np
import pytest
from sklearn import tree as peer
from sklearn.model_selection import KFold, cross_val_predict

from tests.tables import mixed_table
from treeforge import DecisionTreeRegressor, ID3Classifier, RandomForestRegressor

X = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
y = X[:, 0] + np.random.default_rng(1).normal(size=300)


def test_path_and_ccp_alpha_equal_scikit_learns():
    ours, theirs = (
        kind(min_samples_leaf=3) for kind in (DecisionTreeRegressor, peer.DecisionTreeRegressor)
    )
    for name, values in theirs.cost_complexity_pruning_path(X, y).items():
        np.testing.assert_allclose(ours.cost_complexity_pruning_path(X, y)[name], values)
    expected = theirs.set_params(ccp_alpha=0.01).fit(X, y).predict(X)
    forest = RandomForestRegressor(2, bootstrap=False, min_samples_leaf=3)
    for model in (ours, forest):
        np.testing.assert_allclose(model.set_params(ccp_alpha=0.01).fit(X, y).predict(X), expected)


def test_validation_errors_are_those_of_the_pruned_trees():
    table, labels = mixed_table(0)
    model, held_out = ID3Classifier().fit(table[:400], labels[:400]), (table[400:], labels[400:])
    path = model.pruning_path(*held_out)
    for row in path.itertuples():
        pruned = model.prune(alpha=row.alpha)
        assert pruned.get_n_leaves() == row.n_leaves
        assert 1 - pruned.score(*held_out) == pytest.approx(row.error)
    assert model.prune_reduced_error(*held_out).score(*held_out) >= model.prune(*held_out).score(
        *held_out
    )
    assert model.get_n_leaves() == path["n_leaves"][0]


def test_cross_validation_equals_refitting():
    path = DecisionTreeRegressor().fit(X, y).pruning_path(X, y, cv=KFold(3))
    model = DecisionTreeRegressor(ccp_alpha=np.sqrt(path["alpha"].iloc[-4:-2].prod()))
    squares = (cross_val_predict(model, X, y, cv=KFold(3)) - y) ** 2
    expected = [squares.mean(), squares.std() / np.sqrt(300)]
    np.testing.assert_allclose(path[["error", "error_se"]].iloc[-4], expected)


def test_a_pruned_monotonic_tree_is_monotonic():
    model = DecisionTreeRegressor(monotonic_cst=[1, 0, 0]).fit_pruned(X, y)
    assert 1 < model.get_n_leaves() < 20
    assert (model.predict(X + np.array([0.5, 0, 0])) >= model.predict(X)).all()
    assert "<svg" in model._repr_mimebundle_()["text/html"]
