import time
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from treeforge import RandomForestClassifier, RandomForestRegressor, distributed


@pytest.fixture(scope="module")
def forest(table):
    return RandomForestClassifier(8).fit(table.drop(columns="label"), table["label"])


def test_predictions_equal_local_ones(client, table, forest):
    frame = dd.from_pandas(table, 6)
    frame, table = frame[frame["label"] != "no"], table[table["label"] != "no"]  # empties some
    lazy = distributed.predict(forest, frame)
    expected = pd.Series(forest.predict(table), table.index, name="prediction")
    pd.testing.assert_series_equal(lazy.compute(), expected)
    assert lazy.dtype == expected.dtype
    shares = distributed.predict_proba(forest, frame).compute()
    assert list(shares.columns) == list(forest.classes_)
    np.testing.assert_array_equal(shares, forest.predict_proba(table))


@pytest.mark.parametrize("predict", [distributed.predict, distributed.predict_proba])
def test_a_broken_column_is_reported_on_the_client(client, table, forest, predict):
    lazy = predict(forest, dd.from_pandas(table.assign(a=np.nan), 2))
    with warnings.catch_warnings(record=True, action="always") as caught:
        lazy.compute()
        deadline = time.monotonic() + 30  # warnings travel apart from results
        while len(caught) < lazy.npartitions and time.monotonic() < deadline:
            time.sleep(0.01)
    assert any("Column 'a' is mostly missing" in str(warning.message) for warning in caught)


def test_scoring_needs_no_cluster(table):
    model = RandomForestRegressor(2, max_depth=3).fit(table[["plan"]], table[["a", "zip"]])
    values = distributed.predict(model, dd.from_pandas(table, 3)).compute()
    np.testing.assert_array_equal(values, model.predict(table))
    with pytest.raises(ValueError, match="plan"):
        distributed.predict(model, dd.from_pandas(table[["a"]], 3))
    with pytest.raises(ValueError, match="needs a classifier"):
        distributed.predict_proba(model, dd.from_pandas(table, 3))


def test_the_model_reaches_each_worker_once(client, table, forest):
    def slowly(number):
        time.sleep(0.15)  # long enough for Dask's memory manager to look for spare copies
        return table.iloc[number::40]

    def fetches(dask_worker):
        keys = [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]
        return sum("model-" in str(key) for key in keys)

    before = sum(client.run(fetches).values())
    frame = dd.from_map(slowly, range(40), meta=table.iloc[:0])
    assert len(distributed.predict(forest, frame).compute()) == len(table)
    assert sum(client.run(fetches).values()) - before == 1  # the other worker made it
