"""One cell reads the same in a frame, a list of records and a single row."""

import json
import pickle
from collections import namedtuple
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from treeforge import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.data.names import row_values
from treeforge.data.schema import Column, Conventions, Schema
from treeforge.data.source import bind, encode_training, infer_schema
from treeforge.data.targets import decode_bytes

NAN = np.nan


def assert_reads(schema, values, codes):
    """Few cells and many take different code, as do objects and typed arrays."""
    assert_array_equal([schema.columns[0].encode_value(value) for value in values], codes)
    for repeats in 1, 40:
        cells = list(values) * repeats
        tables = [pd.DataFrame({"a": pd.Series(cells, dtype=d)}) for d in (object, "category")]
        for X in *tables, [{"a": value} for value in cells]:
            assert_array_equal(bind(schema, X).dense()[:, 0], list(codes) * repeats)


def schema_of(values, **options):
    schema = infer_schema(pd.DataFrame({"a": values}), **options)
    return Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False)))


def assert_scores(model, frame, y, rows=None):
    rows = rows or frame.to_dict("records")
    assert_array_equal(model.predict(frame), y)
    assert_array_equal(model.predict(rows), y)
    assert_array_equal(list(map(model.scorer().predict_one, rows)), y)


def test_text_matches_without_regard_to_case_padding_and_typography():
    schema = schema_of(["No", "Yes", "it's café", "x-ray"])
    spellings = ["YES", "no", "No ", "\u00a0IT’S CAFE\u0301", "X–ray", "Yes", "Maybe", "N o"]
    assert_reads(schema, [*spellings, None, " "], [1, 0, 0, 2, 3, 1, -1, -1, NAN, NAN])


def test_an_exact_spelling_wins_and_then_the_commonest():
    assert_reads(schema_of(["WD", "wd ", "wd ", "Wd"]), ["WD", "Wd", "wD", "wd"], [0, 1, 2, 2])
    assert_reads(schema_of(["WD", "wd"]), ["Wd"], [0])
    assert_reads(schema_of(["", "x"]), ["", " ", None], [0, 0, NAN])


def test_space_and_typography_do_not_split_a_training_category():
    cities = ["O’Fallon", "O'Fallon", "Paris ", "Paris ", " Paris", "Köln", "Ko\u0308ln"]
    schema, source = encode_training(pd.DataFrame({"a": cities}))
    assert schema.columns[0].categories == ("Köln", "O'Fallon", "Paris ")
    assert schema.columns[0].counts == (2, 2, 3)
    assert source.dense()[:, 0].tolist() == [1, 1, 2, 2, 2, 0, 0]
    assert_reads(schema, cities, [1, 1, 2, 2, 2, 0, 0])


def test_a_model_scores_other_spellings_alike():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"a": ["Yes", "No", "Maybe"]}), [1, 2, 3])
    assert_scores(model, pd.DataFrame({"a": ["YES", "no", "No ", " maybe"]}), [1, 2, 2, 3])


def test_the_markers_of_a_training_file_stay_missing():
    conventions = Conventions(("-999", "-99,9", "?"), decimal=",")
    numbers = schema_of([1.0, 2.0]).with_conventions(conventions)
    numbers = pickle.loads(pickle.dumps(Schema.from_json(numbers.to_json())))
    assert numbers.conventions == conventions
    assert numbers == schema_of([5.0])
    assert_reads(numbers, [-999, -99.9, 3.0], [NAN, NAN, 3])
    for dtype in "f4", "f8":
        X = np.array([[-999], [-99.9], [3]], dtype)
        assert_array_equal(bind(numbers, X).dense()[:, 0], [NAN, NAN, 3])
    text = schema_of(["x", "y"]).with_conventions(conventions, {"a": ["NA"]})
    assert_reads(text, [" ?", "NA", "y", "null"], [NAN, NAN, 1, -1])


@pytest.mark.parametrize(
    "make",
    [
        lambda hours: pd.DataFrame({"a": [time(hour, 30) for hour in hours]}),
        lambda hours: pa.table({"a": pa.array([time(hour, 30) for hour in hours], pa.time32("s"))}),
        lambda hours: pl.DataFrame({"a": [time(hour, 30) for hour in hours]}),
        lambda months: pd.DataFrame({"a": [pd.Period("2023-06", "M") + k for k in months]}),
        lambda days: pa.table(pd.DataFrame({"a": [pd.Period("2023-06-25") + k for k in days]})),
    ],
)
def test_times_and_periods_are_ordered(make):
    model = DecisionTreeClassifier(max_depth=1).fit(make([2, 4, 6, 8, 14, 16]), [0] * 4 + [1] * 2)
    new = make([1, 5, 9, 13, 23])
    rows = (new if isinstance(new, pd.DataFrame) else new.to_pandas()).to_dict("records")
    assert_scores(model, new, [0, 0, 0, 1, 1], rows)


def test_iso_text_is_read_for_dates_and_times():
    day = 86_400e6
    texts = ["1970-01-02", "1970-01-02T12:00:00.000", "1970-02", ""]
    assert_reads(schema_of([date(2024, 1, 1)]), texts, [day, 1.5 * day, 31 * day, NAN])
    zoned = schema_of(pd.to_datetime(["2024-01-01"], utc=True))
    assert_reads(zoned, ["1970-01-02T00:00:00Z", "1970-01-02T02:00:00+02:00"], [day, day])
    assert_reads(schema_of([time(1)]), ["12:00", "06:00:00"], [day / 2, day / 4])
    holidays = schema_of([date(2024, 1, 1), date(2024, 5, 1)], categorical_features=["a"])
    assert_reads(holidays, ["2024-05-01", "2024-05-02"], [1, -1])
    for text in "31/01/2024", "2024-01-01":
        with pytest.raises(ValueError, match="Column 'a' was fitted on zoned datetime"):
            zoned.columns[0].encode_value(text)


@pytest.mark.parametrize("edges", [[0, 18, 65, 120], [0, 18, 65, np.inf], [-0.5, 18, 65, 120]])
def test_bins_survive_records_with_a_missing_value(edges):
    frame = pd.DataFrame({"a": pd.cut([5, 30, 80, NAN], edges)})
    model = DecisionTreeRegressor().fit(frame[:3], [1, 2, 3])
    assert_scores(model, frame, [1, 2, 3, model.predict([[None]])[0]])
    model.fit(frame.to_dict("records")[:3], [1, 2, 3])
    assert_scores(model, frame[:3], [1, 2, 3])


def test_large_integer_categories_stay_exact_or_are_refused():
    ids = [2**60 + 1, 2**60 + 2, 2**63 + 5]
    for X in [{"a": n} for n in [*ids, None]], {"a": pd.array([*ids, None], "UInt64")}:
        schema = infer_schema(X, ["a"])
        assert_array_equal(bind(schema, X).dense()[:, 0], [0, 1, 2, NAN])
    assert_reads(schema, [*ids, 2**60], [0, 1, 2, -1])
    with pytest.raises(ValueError, match="Column 'a' was fitted on integers too large"):
        bind(schema, pd.DataFrame({"a": [ids[0], None]})).dense()
    assert_reads(schema_of([ids[0], 5, None], categorical_features=["a"]), [ids[0]], [1])


def test_fractional_categories_match_in_any_precision():
    forms = [[0.1, 0.7], np.array([0.1, 0.7], "f4"), [Decimal("0.1"), Decimal("0.7")]]
    for fitted in forms:
        schema = schema_of(fitted, categorical_features=["a"])
        assert_reads(schema, [0.7, float(np.float32(0.1)), 0.1000001], [1, 0, -1])
    identifiers = schema_of([123456790.0, 7.0], categorical_features=["a"])
    assert_reads(identifiers, [float(np.float32(123456790))], [-1])


Row = namedtuple("Row", "c b a")


@pytest.mark.parametrize("make", [dict, pd.Series, lambda row: Row(**row)])
def test_named_rows_match_by_name(make):
    schema = infer_schema(pd.DataFrame({"a": [1], "b": [2], "c": [3]}))
    row = make({"c": 30, "b": 20, "a": 10})
    assert row_values(schema, row) == [10, 20, 30]
    for rows in [row, row], (row, {"b": 20, "a": 10, "c": 30, "extra": "x"}):
        assert_array_equal(bind(schema, rows).dense(), [[10, 20, 30]] * 2)
    other = infer_schema(pd.DataFrame({"a": [1], "b": [2], "d": [3]}))
    with pytest.raises(ValueError, match="now missing:\n- d"):
        bind(other, [row])
    with pytest.raises(ValueError, match="no key 'd'"):
        row_values(other, row)


def test_rows_of_itertuples_need_no_identifiers():
    frame = pd.DataFrame({"a": [1], "b c": [2]})
    schema, rows = infer_schema(frame), list(frame.itertuples(index=False))
    assert bind(schema, rows).dense().tolist() == [row_values(schema, rows[0])] == [[1, 2]]
    with pytest.raises(ValueError, match="b c"):
        bind(schema, list(frame.iloc[:, ::-1].itertuples(index=False)))


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [([0, 1, 2], ["2", "1", "0"]), (["0", "1", "2"], [2, 1, 0]), (list("abc"), ["c", " b", " a"])],
)
def test_names_match_as_files_spell_them(fitted, scored):
    schema = infer_schema(pd.DataFrame([[1, 2, 3]], columns=fitted))
    frame = pd.DataFrame([[30, 20, 10]], columns=scored)
    assert_array_equal(bind(schema, frame).dense(), [[10, 20, 30]])
    assert row_values(schema, frame.to_dict("records")[0]) == [10, 20, 30]


def test_two_names_spelled_alike_match_neither():
    with pytest.raises(ValueError, match="now missing:\n- a"):
        bind(infer_schema({"a": [1]}), {" a": [1], "a ": [2]})


def test_a_model_without_names_reads_mappings_by_its_default_names():
    schema, row = infer_schema(np.ones((1, 2))), {"x1": 2, "x0": 1}
    assert bind(schema, [row]).dense().tolist() == [row_values(schema, row)] == [[1, 2]]


def test_one_record_and_a_record_batch_reader_are_tables():
    table = pa.table({"a": [1, 2], "b": ["x", "y"]})
    model = DecisionTreeClassifier().fit(table.to_reader(), [5, 6])
    assert model.predict({"b": "y", "a": 2}).tolist() == [6]
    reader = table.to_reader(1)
    assert model.predict(reader).tolist() == [5, 6]
    with pytest.raises(ValueError, match="no rows left"):
        model.predict(reader)
    with pytest.raises(TypeError, match=r"pass list\(X\)"):
        model.predict(iter(table.to_pylist()))
    with pytest.raises(ValueError, match="row 1 has none"):
        model.predict([{"a": 1, "b": "x"}, [2, "y"]])


@pytest.mark.parametrize("dtype", [object, "S3"])
def test_bytes_labels_can_be_scored(dtype):
    X, y = [[0], [1], [2], [3]], np.array([b"no", b"no", b"yes", b"\xff"], dtype)
    assert decode_bytes(y).tolist() == ["no", "no", "yes", "ÿ"]
    assert DecisionTreeClassifier().fit(X, y).score(X, y[[0, 1, 2, 2]]) == 0.75


def test_text_categories_of_periods_in_an_older_model_still_match():
    schema = Schema((Column("a", "category", ("2024-01", "2024-02")),), named=True)
    frame = pd.DataFrame({"a": pd.PeriodIndex(["2024-02", None, "2024-03"] * 20, freq="M")})
    assert_array_equal(bind(schema, frame).dense()[:, 0], [1, NAN, -1] * 20)
