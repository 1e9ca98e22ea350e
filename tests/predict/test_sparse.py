"""Sparse rows, by either way of walking them, against the same rows made dense."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from treeforge import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from treeforge.data.source import bind
from treeforge.predict import layouts, walkers
from treeforge.predict.predictor import predictor_of


def table(rng, n_rows, density):
    """With negative, missing and stored zero values, and an empty row."""
    X = sparse.random_array((n_rows, 60), density=density, format="csr", random_state=rng)
    X.data = rng.choice([-2, -1, 0, 0.5, 3, np.nan], X.nnz)
    return sparse.vstack([X, sparse.csr_array((1, 60))], format="csr")


@pytest.mark.parametrize(("density", "uses_chains"), [(0.03, True), (0.9, False)])
@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier, RandomForestRegressor, BaggingClassifier]
)
def test_sparse_rows_predict_as_dense_ones(estimator, density, uses_chains, monkeypatch, seed):
    monkeypatch.setattr(layouts, "_ROWS_PER_NODE_TO_LOWER", 0)
    monkeypatch.setattr(walkers, "_WALKS", 5000)
    rng = np.random.default_rng(seed)
    model = estimator(n_estimators=35).fit(table(rng, 399, density), rng.integers(5, size=400))
    X, predictor = table(rng, 300, density), predictor_of(model.model_)
    source, dense = bind(model.model_.schema, X), bind(model.model_.schema, X.toarray())
    for method in (predictor.answers, predictor.winners, predictor.leaves):
        assert_array_equal(method(source), method(dense))
    walker = predictor.layouts.for_values(source, 1)
    assert isinstance(walker, walkers.SparseWalker) == uses_chains
