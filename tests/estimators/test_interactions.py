"""`interaction_cst`: what its forms stand for, and that the trees keep to it."""

import numpy as np
import pandas as pd
import pytest

import treeforge as tf

X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcd"])
Y = X["a"] * X["b"] + X["c"] * X["d"] + X.sum(axis=1)


def resolved(constraints):
    forest = tf.RandomForestRegressor(interaction_cst=constraints)
    return forest.plan(forest.encode(X, Y))[0].interaction_cst


@pytest.mark.parametrize(
    ("constraints", "groups"),
    [
        (None, ()),
        ([], ()),
        ([[0], [*"abcd"]], ()),
        ("no_interactions", ((0,), (1,), (2,), (3,))),
        ("pairwise", ((0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3))),
        ([["c"], {"a", 2}], ((0, 2), (1, 3), (2,))),
    ],
)
def test_the_groups_cover_all_columns(constraints, groups):
    assert resolved(constraints) == groups


@pytest.mark.parametrize("constraints", ["pairs", ["a", "b"], [["e"]], [[4]], [[-1]], [[True]], 2])
def test_wrong_groups_are_refused(constraints):
    with pytest.raises(ValueError, match="interaction_cst"):
        resolved(constraints)


@pytest.mark.parametrize("constraints", ["no_interactions", "pairwise", [["a", "b"], ["b", "c"]]])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (tf.DecisionTreeClassifier(), Y > 0),
        (tf.RandomForestRegressor(3), Y),
        (tf.ExtraTreesClassifier(3), Y > 0),
        (tf.TunedForestRegressor(n_estimators=20), Y),
    ],
)
def test_each_path_stays_within_a_group(model, y, constraints, tmp_path):
    model.set_params(interaction_cst=constraints).fit(X, y).save(tmp_path / "m")
    loaded, groups = tf.load(tmp_path / "m"), list(map(set, resolved(constraints)))
    assert loaded.interaction_cst == constraints
    for number in range(len(loaded.model_.forest)):
        tree, above = loaded.model_.tree(number), [set()]
        for parent in tree.parent[1:]:
            above.append(above[parent] | {tree.feature[parent]})
        assert all(any(columns <= group for group in groups) for columns in above)
