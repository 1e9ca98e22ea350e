"""Every walker, and every form of node in the lowered layout, against a naive walk."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.random_trees import as_frame, naive_leaf, random_model, random_rows
from treeforge import RandomForestClassifier, RandomForestRegressor, Scorer
from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind
from treeforge.kernels.predict.walk import find_chosen_values
from treeforge.kernels.trees import LEAF, MULTIWAY, SUBSET, THRESHOLD
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.model.tree import Tree
from treeforge.predict import layouts, shapes
from treeforge.predict.predictor import predict_source, predictor_of
from treeforge.predict.walkers import CrownWalker, LoweredWalker, StoredWalker

NEVER = 10**9
SETTINGS = {
    StoredWalker: {"_SMALL_FOREST": 0, "_ROWS_PER_NODE_TO_LOWER": NEVER, "_ROWS_TO_CROWN": NEVER},
    LoweredWalker: {"_SMALL_FOREST": NEVER, "_ROWS_TO_CROWN": NEVER},
    CrownWalker: {"_ROWS_TO_CROWN": 0, "_ROWS_PER_NODE_TO_CROWN": 0, "_MIN_CROWN_ROWS": 0},
}


@pytest.fixture(params=SETTINGS, ids=lambda kind: kind.__name__)
def walker(request, monkeypatch):
    for name, value in SETTINGS[request.param].items():
        monkeypatch.setattr(layouts, name, value)
    return request.param


def assert_walks_naively(model, X, rows, walker):
    trees = list(map(model.tree, range(len(model.forest))))
    leaves = np.array([[naive_leaf(tree, row) for tree in trees] for row in rows])
    means = sum(tree.flat_value[ends] for tree, ends in zip(trees, leaves.T, strict=True)) / len(
        trees
    )
    source, predictor = bind(model.schema, X), predictor_of(model)
    assert type(predictor.layouts.for_values(source, 1)) is walker
    assert_array_equal(predictor.leaves(source), leaves)
    assert_array_equal(predictor.answers(source), means)
    assert_array_equal(predict_source(model, source), model.decide(means))
    return means


@pytest.mark.parametrize("links_hold_features", [True, False])
@pytest.mark.parametrize("n_classes", [None, 2, 3, 40])
def test_every_kind_of_node(n_classes, links_hold_features, walker, monkeypatch, seed):
    monkeypatch.setattr(shapes, "_TASK_NODES", 150)
    if not links_hold_features:
        monkeypatch.setattr(layouts, "_LINK_BITS", 0)
    model, rows = random_model(seed, 9, n_splits=25, n_classes=n_classes), random_rows(seed, 70)
    means = assert_walks_naively(model, as_frame(rows), rows, walker)
    scorer = Scorer(model)
    assert bool(len(predictor_of(model).lowered.features)) != links_hold_features
    for copy in (scorer, pickle.loads(pickle.dumps(scorer))):
        scores = list(map(copy.predict_one, as_frame(rows).to_dict("records")))
        assert_array_equal(scores, model.decide(means))


def stump(kind, threshold=np.nan, codes=(), missing_branch=0):
    """Its leaves predict 1, 2, ... and its root 0."""
    n = 1 + (len(codes) if kind == MULTIWAY else 2)

    def column(at_root, at_leaves, dtype=np.int32):
        return np.array([at_root] + [at_leaves] * (n - 1), dtype)

    return Tree(
        feature=column(0, -2),
        threshold=column(threshold, -2, float),
        left=column(1, -1),
        right=column(n - 1, -1),
        flat_value=np.arange(n, dtype=float)[:, None],
        kind=column(kind, LEAF, np.uint8),
        missing_child=column(1 + missing_branch, -1),
        level_start=np.array([0] + [len(codes)] * n),
        levels=np.array(codes, np.int32),
        n_node_samples=column(n - 1, 1),
        weighted_n_node_samples=column(n - 1, 1, float),
        impurity=np.zeros(n),
        n_classes=np.array([1]),
        n_features=1,
    )


def assert_stumps_walk_naively(stumps, values, walker):
    """Category codes are read as plain numbers, so that they can be large."""
    model = Model(Schema((Column("x0", "number"),), False), pack(stumps, "squared_error"), None)
    X = np.resize(values, max(len(values), 513))[:, None]  # more than a tiny batch
    means = assert_walks_naively(model, X, X.astype(float), walker)
    assert_array_equal(list(map(Scorer(model).predict_one, X)), means[:, 0])


@pytest.mark.parametrize("kind", [SUBSET, MULTIWAY])
def test_lists_of_any_length_and_size_of_code(kind, walker):
    lists = [[0], [1023], [1024], [0, 1], [5, 700, 1023], [5, 1024], [0, 31, 32, 63], [3, 10**6]]
    lists += [list(range(0, 900, 31)), [2**22 - 1], [2**22], [2**24 + 1], [7, 2**31 - 2]]
    stumps = [
        stump(kind, codes=codes, missing_branch=number % min(2, len(codes) + (kind == SUBSET)))
        for number, codes in enumerate(lists)
    ]
    codes = np.concatenate(lists)
    values = np.concatenate([codes - 1, codes, codes + 1, codes + 1024, [np.nan]])
    assert_stumps_walk_naively(stumps, values, walker)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_round_to_a_threshold_are_told_apart(dtype, walker):
    single = float(np.float32(0.3))
    sizes = np.array([0, 1e-300, 1e-45, 1e-40, 0.1, single, 4, 2**24 + 1, 3.5e38, 1e300, np.inf])
    cuts = np.concatenate([sizes, -sizes])
    stumps = [stump(THRESHOLD, cut, missing_branch=number % 2) for number, cut in enumerate(cuts)]
    with np.errstate(over="ignore"):
        near = cuts.astype(dtype)
    sides = [np.nextafter(near, dtype(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([near, *sides, [dtype(np.nan)]])
    assert_stumps_walk_naively(stumps, values, walker)


def test_chosen_rows_may_lie_far_apart_and_in_any_order():
    model = Model(None, pack([stump(THRESHOLD, 0.5)], "squared_error"), None)
    cells = (np.arange(1_200_000) % 3 == 0).astype(float)
    rows = np.concatenate([np.arange(0, len(cells), 97), [5, 1_100_001, 3]])
    found, predictor = np.empty(len(rows), np.int32), predictor_of(model)
    find_chosen_values(predictor.lowered, 0, cells, 1, 1, rows, found)
    assert_array_equal(predictor.outputs.dense[found], 1 + cells[rows])


@pytest.mark.parametrize("estimator", [RandomForestClassifier, RandomForestRegressor])
def test_a_model_moves_to_faster_walkers_and_makes_room_without_changing(estimator, monkeypatch):
    monkeypatch.setattr(layouts, "LARGE_FOREST", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    fitted = estimator(10, n_jobs=1).fit(X, rng.integers(4, size=len(X)))
    model = fitted.model_
    before = {name: array.copy() for name, array in model.forest.arrays.items()}
    kinds, results, predictor = [], [], predictor_of(model)
    for n_rows in (20, 1000, 6000, 20):
        source = bind(model.schema, X[:n_rows])
        results.append(predictor.answers(source)[:20])
        kinds.append(type(predictor.layouts.for_values(source, 1)))
    assert kinds == [StoredWalker, LoweredWalker, CrownWalker, LoweredWalker]
    assert_array_equal(results, [results[0]] * 4)
    fitted.predict(X)  # which also looks for broken columns
    assert [model.forest.arrays.data[name].values.itemsize for name in ("weight", "feature")] == [
        1,
        1,
    ]
    np.testing.assert_equal(dict(model.forest.arrays), before)
