"""Calls that scripts written for scikit-learn make. bench/compatibility.py runs its own tests."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn import tree as sklearn_tree
from sklearn.ensemble import HistGradientBoostingRegressor

import treeforge

X = np.arange(12, dtype=np.float32).reshape(-1, 1)
LABELS = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 1])


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize("y", [LABELS, np.c_[LABELS, LABELS > 0]], ids=["one", "two"])
def test_the_calls_of_tree_(name, y):
    model = getattr(treeforge, name)(max_depth=2).fit(X, y)
    theirs = getattr(sklearn_tree, name)(max_depth=2).fit(X, y).tree_
    for tree in (model.tree_, pickle.loads(pickle.dumps(model.tree_))):
        np.testing.assert_allclose(tree.predict(X), theirs.predict(X), strict=True)
        assert_array_equal(tree.apply(csr_array(X)), model.apply(X), strict=True)
        assert_array_equal(tree.decision_path(X).toarray(), model.decision_path(X).toarray())


def test_a_bag_of_other_estimators_takes_every_form_of_rows():
    frame = pd.DataFrame({"a": X[:, 0].astype(float), "b": [np.nan, *range(11)]})
    member = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1)
    bag = treeforge.BaggingRegressor(member, 2).fit(frame, LABELS)
    expected, records = bag.predict(frame), frame.to_dict("records")
    records[0]["b"] = None
    for rows in (records, frame.to_dict("list"), pa.table(frame).to_reader()):
        assert_array_equal(bag.predict(rows), expected)
    assert [bag.predict(record)[0] for record in records] == expected.tolist()
