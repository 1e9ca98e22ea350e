"""Parameters that could be misread are refused, by name."""

import numpy as np
import pandas as pd
import pytest

from treeforge import DecisionTreeClassifier, RandomForestClassifier

FRAME = pd.DataFrame({"a": [1, 2], "b": [1, 1]})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("monotonic_cst", pd.Series({"b": 0, "a": 1})),
        ("categorical_features", pd.Series({"b": False, "a": True})),
        ("class_weight", {0: "heavy"}),
        ("class_weight", {0: [1, 2]}),
        ("class_weight", {0: np.nan}),
        ("bootstrap", np.array([1, 0])),
        ("verbose", pd.NA),
    ],
)
def test_a_wrong_value_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        RandomForestClassifier(2, **{name: value}).fit(FRAME, [1, 0])


@pytest.mark.parametrize("index", [None, ["a", "b"]])
def test_a_series_in_the_order_of_the_columns_is_taken(index):
    rising = DecisionTreeClassifier(monotonic_cst=pd.Series([1, 0], index)).fit(FRAME, [1, 0])
    assert rising.get_n_leaves() == 1
    coded = DecisionTreeClassifier(categorical_features=pd.Series([True, False], index))
    columns = coded.fit(FRAME, [1, 0]).model_.schema.columns
    assert [column.kind for column in columns] == ["category", "number"]
