"""Filled leaves, a forest's weights on its rows and the little bags' variance, done naively."""

import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import erfcx

from treeforge import RandomForestRegressor
from treeforge.data.source import bind
from treeforge.estimators.record import FitRecord
from treeforge.estimators.sampling import plan_little_bags
from treeforge.explain import shap_values
from treeforge.learn import leaves as leaves_module
from treeforge.learn.growing import grow_forest
from treeforge.learn.leaves import fill_leaves, mean_above_zero, variance_of_mean
from treeforge.learn.neighbours import Query, keep_filling_rows, members_of
from treeforge.model.fitted import Model
from treeforge.model.validation import validate
from treeforge.predict.predictor import predictor_of

N_ROWS = 240
GROUPS = np.arange(N_ROWS) % 60
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 1, 3], N_ROWS)
DRAWS = {
    "plain": (None, None),
    "weighted": (WEIGHTS, None),
    "grouped": (None, GROUPS),
    "both": (WEIGHTS, GROUPS),
}


def table(seed, n_rows=N_ROWS):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    X["kind"] = rng.choice([*"pqrstuvw"], n_rows)
    y = X["a"] + X["kind"].isin([*"pqu"]) + rng.normal(size=n_rows)
    return X.assign(b=X["b"].mask(rng.random(n_rows) < 0.1)), y.to_numpy()


def grow(X, y, weights=None, groups=None, is_honest=True, n_trees=12, seed=0, **parameters):
    estimator = RandomForestRegressor(n_trees, random_state=seed, **parameters)
    training = estimator.encode(X, y)
    recipe, sampling = estimator.plan(training, weights, groups)
    if is_honest:
        sampling = plan_little_bags(estimator, len(y), weights, groups)
    grown = Model(training.schema, grow_forest(training, recipe, sampling, range(n_trees)), None)
    weights_of = partial(sampling.filling_weights, y=training.y)

    def fill(values, n_threads=1):
        forest = fill_leaves(grown.forest, training.source, values, weights_of, n_threads)
        return replace(grown, forest=forest)

    return SimpleNamespace(
        grown=grown, training=training, sampling=sampling, weights_of=weights_of, fill=fill
    )


def naive_end(tree, cells, is_filled=None):
    """The nodes on a row's path. With `is_filled`, it avoids the empty side of a binary split."""
    path = [0]
    while not tree.is_leaf[node := path[-1]]:
        cell, codes, left = cells[tree.feature[node]], list(tree.levels_at(node)), tree.left[node]
        is_multiway = tree.kind[node] == 3
        if np.isnan(cell):
            child = tree.missing_child[node]
        elif is_multiway:
            child = left + codes.index(cell) if cell in codes else None
        else:
            child = left + (cell not in codes if codes else cell > tree.threshold[node])
        if child is not None and is_filled is not None and not is_filled[child]:
            child = None if is_multiway else 2 * left + 1 - child
        if child is None:
            break
        path.append(child)
    return path


@pytest.mark.parametrize("style", ["subset", "multiway"])
@pytest.mark.parametrize("draws", ["plain", "both"])
def test_leaves_hold_the_means_of_the_rows_that_fill_them(draws, style, seed, monkeypatch):
    X, y = table(seed)
    fit = grow(X, y, *DRAWS[draws], n_trees=6, categorical_split=style)
    values = np.column_stack([y, y > 1, np.full(N_ROWS, 0.1)])
    model, new = fit.fill(values), bind(fit.grown.schema, table(seed + 1, 50)[0])
    validate(model)
    assert model.forest.node_count < fit.grown.forest.node_count
    for number, forest in enumerate(model.forest.each()):
        tree, weights = fit.grown.tree(number), fit.weights_of(number)
        passes = np.zeros((tree.node_count, N_ROWS))
        for row, cells in enumerate(fit.training.source.dense()):
            passes[naive_end(tree, cells), row] = weights[row]
        ends = [naive_end(tree, cells, passes.any(axis=1))[-1] for cells in new.dense()]
        expected = passes[ends] @ values / passes[ends].sum(axis=1, keepdims=True)
        found = predictor_of(replace(model, forest=forest)).answers(new)
        assert_allclose(found, expected, atol=1e-12)
        assert (found[:, 2] == 0.1).all()
        root, mean = model.tree(number), np.average(values, 0, weights)
        assert root.n_node_samples[0] == np.count_nonzero(weights)
        assert root.weighted_n_node_samples[0] == pytest.approx(weights.sum())
        assert root.impurity[0] == pytest.approx(
            np.average((values - mean) ** 2, 0, weights).mean()
        )
        assert style == "multiway" or root.n_node_samples.all()
    monkeypatch.setattr(leaves_module, "_TASK_CELLS", 1)
    for name, array in fit.fill(values, n_threads=3).forest.arrays.items():
        assert_array_equal(array, model.forest.arrays[name])


def test_the_rows_that_shaped_a_tree_fill_it_as_it_grew():
    X, y = table(0)
    fit = grow(X.fillna(0), y, WEIGHTS, is_honest=False, min_samples_leaf=3)
    for name, array in fit.fill(y[:, None]).forest.arrays.items():
        assert_allclose(array, fit.grown.forest.arrays[name], atol=1e-9, err_msg=name)


def test_filling_refuses_what_has_no_mean():
    fit = grow(*table(0))
    with pytest.raises(ValueError, match="finite values"):
        fit.fill(np.full((N_ROWS, 1), np.nan))
    with pytest.raises(ValueError, match="Tree 0 has no rows"):
        fill_leaves(fit.grown.forest, fit.training.source, fit.training.y, lambda _: 0 * WEIGHTS)


def out_of_bag_leaves(known, sampling):
    is_drawn = np.array([sampling.counts(tree) > 0 for tree in range(known.shape[1])]).T
    return np.where(is_drawn, -1, known)


@pytest.mark.parametrize("is_honest", [False, True])
@pytest.mark.parametrize("draws", DRAWS)
def test_the_kept_rows_reproduce_the_leaves_means(draws, is_honest, seed):
    X, y = table(seed)
    fit = grow(X, y, *DRAWS[draws], is_honest, n_trees=6, min_samples_leaf=3)
    model, source = fit.fill(y[:, None]), fit.training.source
    kept = keep_filling_rows(model, source, fit.sampling, 1)
    members, roots = members_of(model.forest, kept), model.forest.arrays["node_start"]
    weights = members.counts * (members.weights[members.rows] if len(members.weights) else 1)
    nodes = np.repeat(np.arange(len(members.start) - 1), np.diff(members.start))
    sums = np.bincount(nodes, weights * y[members.rows])
    new = bind(model.schema, table(seed + 1, 600)[0])
    ends = predictor_of(model).leaves(new) + roots[:-1]
    means = (sums[ends] / members.node_weight[ends]).mean(axis=1)
    assert_allclose(means, predictor_of(model).answers(new)[:, 0])
    with pytest.raises(ValueError, match="do not belong"):
        members_of(model.forest.select(0, 5), kept)


@pytest.mark.parametrize("prior", [np.inf, 0.1])
def test_the_variance_follows_its_definition(prior):
    X, y = table(0)
    fit = grow(X, y, n_trees=13)
    model, source = fit.fill(np.column_stack([y, y**2])), fit.training.source
    coefficients = np.random.default_rng(0).normal(size=(N_ROWS, 2))
    known = predictor_of(model).leaves(source)
    outputs = np.array([model.tree(k).flat_value[known[:, k]] for k in range(12)]) * coefficients
    for query, leaves in (
        (Query.of(model, source), known),
        (Query.out_of_bag(known.T, fit.sampling), out_of_bag_leaves(known, fit.sampling)),
    ):
        found = variance_of_mean(model, query, 2, coefficients, 2, prior)
        for row in range(40):
            bags = outputs[:, row].sum(axis=1)[leaves[row, :12] >= 0].reshape(-1, 2)
            if len(bags) < 2:
                assert np.isnan(found[row])
                continue
            between, noise = bags.mean(axis=1).var(ddof=1), bags.var(axis=1, ddof=1).mean() / 2
            centre, error = between - noise, max(between, noise) * (2 / len(bags)) ** 0.5
            centre -= error**2 / max(prior * noise, centre / 2)
            expected = stats.truncnorm.mean(-centre / error, np.inf, centre, error)
            assert found[row] == pytest.approx(expected + between / len(bags))
    constant = fit.fill(np.ones((N_ROWS, 1)))
    assert not variance_of_mean(constant, Query.of(constant, source), 2).any()
    with pytest.raises(ValueError, match="two little bags"):
        variance_of_mean(model, query, 7)


@pytest.mark.parametrize("style", ["subset", "multiway"])
def test_a_filled_forest_is_scored_and_explained_like_any_other(style):
    X, y = table(0)
    model = grow(X, y, categorical_split=style).fill(y[:, None])
    estimator, new = RandomForestRegressor().adopt(FitRecord(model)), table(1, 3000)[0]
    expected = estimator.predict(new)
    scorer = pickle.loads(pickle.dumps(estimator)).scorer()
    assert_array_equal([*map(scorer.predict_one, new[:50].to_dict("records"))], expected[:50])
    shap = shap_values(estimator, new[:50])
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, expected[:50])


def test_the_mean_of_a_truncated_normal_is_scipys():
    centre = np.linspace(-30, 20, 5001)
    expected = centre + np.sqrt(2 / np.pi) / erfcx(-centre / np.sqrt(2))
    assert_allclose(mean_above_zero(centre), expected, rtol=1e-9)
