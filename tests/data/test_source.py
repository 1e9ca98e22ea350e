from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind, encode_training, infer_schema

NAN = np.nan
DAY = 86_400e6


def pandas_as(dtype):
    return lambda values: pd.DataFrame({"a": pd.Series(values, dtype=dtype)})


def arrow_as(kind):
    def make(values):
        cells = pa.array(values, kind)
        return pa.table({"a": pa.chunked_array([cells[:2], cells[2:]])})

    return make


def polars_as(dtype):
    return lambda values: pl.DataFrame({"a": pl.Series(values, dtype=dtype)})


def arrow_dictionaries(values):
    chunks = [pa.array(part).dictionary_encode() for part in (values[:2], values[2:])]
    return pa.table({"a": pa.chunked_array(chunks)})


def masked(values):
    return np.ma.array([[v or 0] for v in values], mask=[[v is None] for v in values])


ANY = [pandas_as(object), arrow_as(None), polars_as(None), lambda vs: [[v] for v in vs]]
FORMS = [
    (
        ["b", None, "a", "é"],
        ("category", [1, NAN, 0, 2]),
        [
            *map(pandas_as, ["str", "string[python]", "category", pd.ArrowDtype(pa.string())]),
            pandas_as(pd.CategoricalDtype(["é", "unused", "b", "a"])),
            *(arrow_as(pa.string_view()), arrow_dictionaries, polars_as(pl.Categorical)),
        ],
    ),
    (
        [3, None, 0, 7],
        ("number", [3, NAN, 0, 7]),
        [
            *map(pandas_as, ["Int64", "UInt8", "Float32", "double[pyarrow]", "float16"]),
            *(pandas_as(pd.SparseDtype(float)), polars_as(pl.Int128), masked),
        ],
    ),
    ([0.1, None, NAN, -np.inf], ("number", [0.1, NAN, NAN, -np.inf]), []),
    ([Decimal("0.1"), None, Decimal("2.5")], ("number", [0.1, NAN, 2.5]), []),
    ([True, None, False], ("boolean", [1, NAN, 0]), [pandas_as("boolean")]),
    ([date(1970, 1, 2), None, date(1969, 12, 31)], ("datetime", [DAY, NAN, -DAY]), []),
    (
        [datetime(1970, 1, 2), None, datetime(2024, 1, 1)],
        ("datetime", [DAY, NAN, 19723 * DAY]),
        [pandas_as(f"M8[{unit}]") for unit in ("s", "ms", "us", "ns")],
    ),
    (
        [datetime(1970, 1, 2, tzinfo=UTC), None, datetime(1970, 1, 1, tzinfo=UTC)],
        ("datetime", [DAY, NAN, 0]),
        [pandas_as("datetime64[ns, Asia/Tokyo]")],
    ),
    ([timedelta(1), None, timedelta(-2)], ("duration", [DAY, NAN, -2 * DAY]), [pandas_as("m8[s]")]),
]


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(("values", "expected", "special"), FORMS)
def test_every_container_gives_the_same_numbers(values, expected, special, repeats):
    kind, numbers = expected[0], expected[1] * repeats
    values = values * repeats
    reference = infer_schema(pandas_as(object)(values))
    assert_array_equal([reference.columns[0].encode_value(v) for v in values], numbers)
    for make in ANY + special:
        X = make(values)
        schema, source = encode_training(X)
        assert schema.columns[0].kind == kind
        assert schema.columns[0].categories == reference.columns[0].categories
        assert_array_equal(source.dense()[:, 0], numbers)
        bound = bind(reference, X)
        assert_array_equal(bound.dense()[:, 0], numbers)
        assert_array_equal(bound.dense(1, len(values) - 1)[:, 0], numbers[1:-1])
        assert bound.dense(0, 0).shape == (0, 1)


@pytest.mark.parametrize("dtype", ["M8[ns]", "M8[us]", "M8[s]", "m8[ns]"])
def test_single_times_agree_with_the_batch_bit_for_bit(dtype):
    limit = 2**35 if dtype == "M8[s]" else 2**57
    ticks = np.random.default_rng(0).integers(-limit, limit, 200).astype(dtype)
    frame = pd.DataFrame({"a": ticks})
    schema, source = encode_training(frame)
    for cells in (ticks, frame["a"]):
        assert_array_equal([schema.columns[0].encode_value(c) for c in cells], source.dense()[:, 0])


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        (Column("a", "number"), "1"),
        (Column("a", "number"), date(2024, 1, 1)),
        (Column("a", "category", ("1", "2")), 1),
        (Column("a", "category", (1, 2)), "1"),
        (Column("a", "category", (1, "x")), "1"),
        (Column("a", "datetime"), 5),
        (Column("a", "datetime"), datetime(2024, 1, 1, tzinfo=UTC)),
        (Column("a", "datetime", time_zone="UTC"), datetime(2024, 1, 1)),
        (Column("a", "duration"), datetime(2024, 1, 1)),
    ],
)
def test_a_changed_type_is_an_error_but_missing_values_of_any_type_pass(column, value, repeats):
    schema = Schema((column,), named=True)
    with pytest.raises(ValueError, match="Column 'a' was fitted on"):
        column.encode_value(value)
    for make in [*ANY, pandas_as(None), pandas_as("category")]:
        X = make([value] * 3 * repeats + [None] * 3 * repeats)
        with pytest.raises(ValueError, match="Column 'a' was fitted on"):
            bind(schema, X).dense()
        assert np.isnan(bind(schema, X).dense(3 * repeats)).all()


@pytest.mark.parametrize("repeats", [1, 40])
def test_categories_match_by_value(repeats):
    schema = infer_schema(pd.DataFrame({"s": list("abc"), "i": [5, 7, 2**60 + 1]}), ["i"])
    new = pd.DataFrame({"s": ["c", "new", None] * repeats, "i": [7.0, 6.0, NAN] * repeats})
    assert_array_equal(bind(schema, new).dense(), [[2, 1], [-1, -1], [NAN, NAN]] * repeats)
    big = pd.DataFrame({"s": "a", "i": pd.array([2**60 + 1, 2**60, None] * repeats, "Int64")})
    assert_array_equal(bind(schema, big).dense()[:, 1], [2, -1, NAN] * repeats)


@pytest.mark.parametrize(
    "make", [pandas_as(pd.CategoricalDtype(list("zyx"), True)), polars_as(pl.Enum(list("zyx")))]
)
def test_ordered_and_declared_categories(make):
    for declared, kind in [(False, "ordered"), (True, "category")]:
        schema, source = encode_training(make(["x", "z", None]), keep_declared=declared)
        assert schema.columns == (Column("a", kind, tuple("zyx")),)
        assert_array_equal(source.dense()[:, 0], [2, 0, NAN])


def test_intervals_and_mixed_objects_are_categories():
    frame = pd.DataFrame(
        {
            "cut": pd.cut([1, 15, 5], [0, 10, 20]),
            "mixed": ["x", 2, date(2024, 1, 1)],
        }
    )
    schema = Schema.from_json(infer_schema(frame).to_json())
    assert_array_equal(bind(schema, frame).dense(), [[0, 2], [1, 1], [0, 0]])


@pytest.mark.parametrize("other", [1, 2.5, True, b"a", date(2024, 1, 1), ("a",), 2**70])
def test_one_object_among_text_keeps_its_type(other):
    for values in ["a"] * 40 + [other], [other] + ["a"] * 40:
        assert set(infer_schema(pandas_as(object)(values)).columns[0].categories) == {"a", other}


@pytest.mark.parametrize("chosen", [["b"], [1], [-1], [False, True], np.array([False, True])])
def test_categorical_features(chosen):
    schema = infer_schema(pd.DataFrame({"a": [1, 2], "b": [4, 3]}), chosen)
    assert schema.columns == (Column("a", "number"), Column("b", "category", (3, 4)))


def test_columns_match_by_name():
    frame = pd.DataFrame([[1.0, 2.0]], columns=["distance, km", "年齡"])
    schema = infer_schema(frame)
    for X in frame.iloc[:, ::-1], frame.assign(extra="x"), frame.values, pd.DataFrame(frame.values):
        assert_array_equal(bind(schema, X).dense(), [[1, 2]])
    with pytest.raises(ValueError, match="now missing:\n- 年齡"):
        bind(schema, frame.iloc[:, :1])
    with pytest.raises(ValueError, match="2 columns named '年齡'"):
        bind(schema, frame.iloc[:, [0, 1, 1]])
    with pytest.raises(ValueError, match="X has 3 features, but Tree is expecting 2 features"):
        bind(schema, np.ones((1, 3)), owner="Tree")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_matrices_are_not_copied(dtype):
    X = np.asfortranarray(np.ones((5, 3), dtype))
    for given in (X, pd.DataFrame(X, copy=False)):
        assert np.shares_memory(encode_training(given)[1].block(1, 3), X)


@pytest.mark.parametrize("dtype", [">f8", ">i4", "u8", "i1", "f2", "g", "?"])
def test_blocks_have_kernel_types(dtype):
    X = np.eye(3).astype(dtype)
    block = encode_training(X)[1].block(0, 3)
    assert block.dtype in (np.float32, np.float64)
    assert_array_equal(block, np.eye(3))


def test_sparse_input_is_made_canonical_on_a_copy():
    X = sparse.csr_matrix(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    source = encode_training(X)[1]
    assert source.is_sparse
    for rows in source.matrix, source.block(0, 1):
        assert (rows.indices.tolist(), rows.data.tolist()) == ([0, 2], [2, 4])
    assert X.indices.tolist() == [2, 0, 2]
    with pytest.raises(ValueError, match="sparse X holds numbers only"):
        encode_training(X, [0])


def test_threads_read_the_same_blocks():
    frame = pd.DataFrame({"a": np.random.default_rng(0).integers(0, 257, 8000).astype(str)})
    schema, source = encode_training(frame)
    bound = bind(schema, frame)
    with ThreadPoolExecutor(4) as pool:
        blocks = list(pool.map(lambda start: bound.dense(start, start + 500), range(0, 8000, 500)))
    assert_array_equal(np.vstack(blocks), source.dense())


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([1, 2], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "dim 3"),
        (np.ones((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.ones((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1"),
        (pd.DataFrame(index=[1]), ValueError, r"0 feature\(s\)"),
        (np.ones((2, 1), complex), ValueError, "Complex data not supported"),
        ([[1, 2], [3]], ValueError, "same length"),
        (np.array([[{}], [1.0]]), TypeError, "'x0': argument must be .* string.* number"),
        (pa.table({"tags": [[1], [2]]}), TypeError, "'tags'"),
        ([[10**400]], ValueError, "too large"),
    ],
)
def test_bad_input(X, error, message):
    with pytest.raises(error, match=message):
        encode_training(X)


@pytest.mark.parametrize("empty", [np.empty((3, 0)), pd.DataFrame(np.ones((3, 2))).iloc[:, :0]])
def test_a_frame_without_columns_is_refused(empty):
    with pytest.raises(ValueError, match="0 feature"):
        infer_schema(pd.DataFrame(empty))


@pytest.mark.parametrize("make", [*map(pandas_as, (object, "string")), arrow_as(None)])
def test_a_category_that_is_not_valid_unicode_leaves_the_others_usable(make):
    schema = Schema((Column("a", "category", ("a", "caf\udce9", "é")),), named=True)
    assert_array_equal(bind(schema, make(["é", "b", "a"] * 50)).dense()[:, 0], [2, -1, 0] * 50)
