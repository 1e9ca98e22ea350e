import dask.dataframe as dd
import pytest

from treeforge import RandomForestClassifier, distributed


@pytest.mark.parametrize("options", [{}, {"sample_rows": 500}])
def test_a_model_remembers_all_partitions(client, table, options):
    forest = RandomForestClassifier(2, max_depth=2, categorical_features=["zip"])
    local = forest.fit(table.drop(columns="label"), table["label"]).model_.schema
    distributed.fit(forest, dd.from_pandas(table, 4), "label", **options)
    assert forest.model_.schema.to_json() == local.to_json()


def test_numbers_as_text_are_refused(client, table):
    frame = dd.from_pandas(table.assign(a=table["a"].round(2).astype(str)), 4)
    with pytest.raises(ValueError, match="Column 'a' holds numbers as text"):
        distributed.fit(RandomForestClassifier(2), frame, "label")
