import tracemalloc

import numpy as np
import pytest

from tests.explain.loans import loans
from treeforge import ID3Classifier, RandomForestClassifier, RandomForestRegressor
from treeforge.explain import proximity, similar_rows

X, LATE, RISK = loans()
NEW = loans(30, seed=1)[0].assign(purpose=["boat", "car", None] * 10)


def all_proximities(model, rows, reference):
    leaves, known = (model.apply(table).reshape(len(table), -1) for table in (rows, reference))
    return (leaves[:, None] == known[None]).mean(axis=2)


@pytest.mark.parametrize("k", [1, 7, 199])
@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(15), RandomForestRegressor(3), ID3Classifier(max_depth=3)],
    ids=repr,
)
def test_matches_equal_those_of_the_whole_matrix(model, k, monkeypatch):
    monkeypatch.setattr(proximity, "_TASK_ROWS", 11)
    model.fit(X, RISK if isinstance(model, RandomForestRegressor) else LATE)
    among_themselves = all_proximities(model, X, X) - 2 * np.eye(len(X))
    for found, matrix in (
        (similar_rows(model, NEW, X, k, n_jobs=2), all_proximities(model, NEW, X)),
        (similar_rows(model, X, k=k), among_themselves),
    ):
        expected = np.argsort(-matrix, axis=1, kind="stable")[:, :k]
        np.testing.assert_array_equal(found.rows, expected)
        np.testing.assert_array_equal(found.shares, np.take_along_axis(matrix, expected, axis=1))


def test_memory_does_not_grow_with_rows_times_rows():
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    model = RandomForestRegressor(2, max_depth=8, n_jobs=1).fit(rows, rows[:, 0])
    similar_rows(model, rows[:9])
    tracemalloc.start()
    similar_rows(model, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(rows)


def test_no_rows_and_too_few():
    model = RandomForestClassifier(2).fit(X, LATE)
    assert similar_rows(model, X[:0], X).rows.shape == (0, 5)
    with pytest.raises(ValueError, match="only 4 rows"):
        similar_rows(model, X[:5])
    with pytest.raises(ValueError, match="k must be"):
        similar_rows(model, X, X, 0)
