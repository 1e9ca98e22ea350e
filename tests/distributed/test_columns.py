import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from treeforge import RandomForestClassifier, distributed


@pytest.mark.parametrize("options", [{}, {"sample_rows": 500}])
def test_a_model_remembers_all_partitions(client, table, options):
    forest = RandomForestClassifier(2, max_depth=2, categorical_features=["zip"])
    local = forest.fit(table.drop(columns="label"), table["label"]).model_.schema
    distributed.fit(forest, dd.from_pandas(table, 4), "label", **options)
    pooled = forest.model_.schema
    assert pooled.to_json()["columns"] == local.to_json()["columns"]
    assert pooled.summary.n_rows == local.summary.n_rows
    np.testing.assert_array_equal(pooled.summary.figures, local.summary.figures)


def test_quantities_as_text_are_read_as_in_one_frame(client):
    """Only the last partition shows the order of the dates."""
    days = pd.to_datetime([f"{2000 + k // 4}-03-{k // 16 + 1}" for k in range(240)])
    prices = [f"${k * 99.5:,.2f}" if k % 7 else "?" for k in range(240)]
    X, y = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "price": prices}), np.arange(240) // 120
    forest = RandomForestClassifier(2, random_state=0)
    local = forest.fit(X, y).model_.schema
    distributed.fit(forest, dd.from_pandas(X.assign(y=y), 4), "y")
    schema = forest.model_.schema
    assert [column.kind for column in schema.columns] == ["datetime", "number"]
    assert schema.to_json()["columns"] == local.to_json()["columns"]
    np.testing.assert_array_equal(schema.summary.figures, local.summary.figures)
    np.testing.assert_allclose(schema.summary.deciles[0], local.summary.deciles[0], rtol=0.2)
    scores = distributed.predict(forest, dd.from_pandas(X, 4)).compute()
    np.testing.assert_array_equal(scores, forest.predict(X.assign(day=days)))
