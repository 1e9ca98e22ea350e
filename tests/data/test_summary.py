import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from treeforge.data.describing import columns_table
from treeforge.data.pooling import learn_part, pool
from treeforge.data.schema import Schema
from treeforge.data.source import infer_schema

FRAME = pd.DataFrame(
    {
        "age": [30, None, np.inf, 4],
        "plan": [None, None, "pro", "basic"],
        "size": pd.Categorical(["M", "L", "M", "M"], ["S", "M", "L"], ordered=True),
        "day": [date(2024, 1, 5), date(2024, 1, 1), None, date(2024, 1, 2)],
        "store": [7, 7, 9, 7],
    }
)


@pytest.mark.parametrize("shape", [(5, 3), (3001, 7), (9000, 3), (40, 700)])
@pytest.mark.parametrize(
    "make", [np.array, np.asfortranarray, sparse.csr_array, lambda X: dict(enumerate(X.T))]
)
def test_the_summary_is_that_of_pandas(shape, make):
    rng = np.random.default_rng(0)
    X = rng.random(shape) + 1
    X[rng.random(shape[0]) < 0.3, 1], X[:, 2], X[-1, 0], X[0, 1] = np.nan, np.nan, 5, 0
    frame, given = pd.DataFrame(X), make(X)
    if isinstance(given, dict):
        given = pd.DataFrame(given).astype({0: "Float64"})
    summary = infer_schema(given).summary
    assert summary.n_rows == shape[0]
    assert_array_equal(summary.figures, [frame.min(), frame.max(), frame.isna().sum()])


def test_a_tiny_fit_describes_the_data_as_it_was_and_stores_no_rows():
    X = np.array([[1.0], [2.5], [4.0]])
    schema = infer_schema(X)
    X[:] = 0
    assert np.float64(2.5).tobytes() not in pickle.dumps(schema)
    assert_array_equal(schema.summary.figures, [[1], [4], [0]])


def test_the_table_of_columns():
    schema = infer_schema(FRAME, ["store"])
    table = columns_table(Schema.from_json(schema.to_json()))
    assert table.T.to_dict("list") == {
        "age": ["number", (), 4, np.inf, 0.25],
        "plan": ["category", ("basic", "pro"), None, None, 0.5],
        "size": ["ordered", ("S", "M", "L"), "M", "L", 0],
        "day": ["datetime", (), date(2024, 1, 1), date(2024, 1, 5), 0.25],
        "store": ["category", (7, 9), None, None, 0],
    }
    assert columns_table(schema.select([3, 0])).equals(table.iloc[[3, 0]])
    assert columns_table(Schema(schema.columns, True))["missing"].isna().all()


def test_other_rows_of_the_same_columns_give_an_equal_schema():
    first, second = infer_schema(FRAME), infer_schema(FRAME.iloc[[2, 3, 3]])
    assert (first, hash(first)) == (second, hash(second))


def test_partitions_pool_to_the_whole():
    whole = infer_schema(FRAME, ["store"])
    parts = [learn_part(FRAME[rows], {"store"}, False) for rows in np.s_[:2, 2:3, 3:]]
    assert pool(Schema(whole.columns, True), parts, {"store"}).to_json() == whole.to_json()
    assert [column.counts for column in whole.columns] == [(), (1, 1), (0, 3, 1), (), (3, 1)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["summary"]["low"].pop(),
        lambda data: data["summary"].update(n_rows=0),
        lambda data: data["summary"].update(n_missing=[9] * 5),
        lambda data: data.update(summary=[]),
        lambda data: data.update(conventions={"decimal": ";"}),
        lambda data: data["columns"][1].update(counts=[1]),
        lambda data: data["columns"][1].update(markers=[None]),
    ],
)
def test_a_damaged_memory_is_refused(damage):
    damage(data := infer_schema(FRAME).to_json())
    with pytest.raises(ValueError, match="Invalid schema"):
        Schema.from_json(data)
