from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from treeforge.data.targets import MAX_CLASSES, encode_classes, encode_numbers, encode_weights


@pytest.mark.parametrize(
    "dtype", ["i1", "u1", "i8", "u8", "f4", "?", "U4", "S4", "O", "M8[ns]", "M8[D]"]
)
@pytest.mark.parametrize("scale", [1, 10**6])
def test_classes_equal_numpy_unique(dtype, scale):
    y = (np.random.default_rng(0).integers(-128, 128, 99) * scale).astype(dtype)
    codes, (classes,) = encode_classes(y)
    expected, inverse = np.unique(y, return_inverse=True)
    assert_array_equal(classes, expected)
    assert_array_equal(codes[:, 0], inverse)
    assert classes.dtype == (np.int64 if dtype == "O" else y.dtype)


@pytest.mark.parametrize("labels", [["b", "a", "b"], [7, -2, 7], [True, False, True]])
@pytest.mark.parametrize("make", [list, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array])
def test_labels_from_any_container(labels, make):
    codes, (classes,) = encode_classes(make(labels))
    assert codes.tolist() == [[1], [0], [1]]
    assert classes.dtype == {str: object, int: np.int64, bool: bool}[type(labels[0])]
    assert classes.tolist() == sorted(set(labels))


def test_several_outputs():
    codes, classes = encode_classes(pd.DataFrame({"a": ["y", "x"], "b": [1, 5]}))
    assert codes.tolist() == [[1, 0], [0, 1]]
    assert [labels.tolist() for labels in classes] == [["x", "y"], [1, 5]]
    assert encode_numbers([[1, Decimal("2.5")]]).tolist() == [[1, 2.5]]


@pytest.mark.parametrize("encode", [encode_classes, encode_numbers])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ([], "empty"),
        (3, "1d array"),
        ([1, np.nan], "contains NaN.*row 1"),
        ([1, None], "contains NaN.*row 1"),
        (pd.array([1, None]), "contains NaN.*row 1"),
        ([1, np.inf], "infinity"),
        ([1j, 2], "Complex data not supported"),
        (sparse.eye(2), "Sparse y"),
        ([1, 2, 3], "X has 2 rows, y has 3"),
    ],
)
def test_bad_targets(encode, y, message):
    with pytest.raises(ValueError, match=message):
        encode(y, 2)


def test_the_wrong_task_is_named():
    for y in [0.5, 1], pd.array([0.5, 1]):
        with pytest.raises(ValueError, match=r"Unknown label type: continuous.*regressor"):
            encode_classes(y)
    with pytest.raises(ValueError, match="the limit is 10,000"):
        encode_classes(np.arange(MAX_CLASSES + 1))
    with pytest.raises(ValueError, match=r"text 'a'.*classifier"):
        encode_numbers(["a", "b"])


def test_weights():
    given = np.array([1.0, 0.0])
    assert not np.shares_memory(encode_weights(given, 2), given)
    assert encode_weights(None, 2) is None
    assert encode_weights(2, 2).tolist() == [2, 2]
    assert encode_weights(pl.Series([1, 3]), 2).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Negative"),
        ([1, np.nan], "NaN"),
        ([0, 0], "weight is zero"),
        ([1], "shape"),
        ([[1], [1]], "shape"),
        (["a", "b"], "must hold numbers"),
        ([1e308, 1e308], "too large"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        encode_weights(weights, 2)
