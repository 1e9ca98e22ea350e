"""Numbers, dates and times as text: each is compared with the typed values it was written from."""

import json
import pickle
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from treeforge import DecisionTreeRegressor, explain, export
from treeforge.data.files import ReadOptions, read_training, stream
from treeforge.data.schema import Schema
from treeforge.data.source import bind, encode_training, infer_schema

NUMBERS = np.random.default_rng(0).integers(1, 1_000_000, 120).tolist()
CENTS = [n / 100 for n in NUMBERS]
DAYS = pd.date_range("2024-01-01", periods=120, freq="5D")
MOMENTS = pd.date_range("2024-01-01", periods=120, freq="30011s")
MONTHS = pd.date_range("1990-01-01", periods=120, freq="QS")
TIMES = [time(n % 24, n % 59) for n in NUMBERS]
LAPS = [timedelta(seconds=n % 3000) for n in NUMBERS]
SPANS = pd.to_timedelta(np.array(NUMBERS) - 500_000, "s")
SWAP = str.maketrans(",.", ".,")
WRITTEN = [
    ([str(x) for x in CENTS], CENTS),
    ([f"${x:,.2f}" for x in CENTS], CENTS),
    ([f"${n:,}" for n in range(900, 9000, 70)], list(range(900, 9000, 70))),
    ([f"R$ {x:.2f}" for x in CENTS], CENTS),
    ([f"(USD {x:,.2f})" for x in CENTS], [-x for x in CENTS]),
    ([f"{x:,.2f}\u00a0€".translate(SWAP) for x in CENTS], CENTS),
    ([f"{x:.2f}".translate(SWAP) for x in CENTS], CENTS),
    ([f"{n}%" for n in NUMBERS], CENTS),
    ([f"{n}kg" for n in NUMBERS], NUMBERS),
    ([f"{x} acres" for x in CENTS], CENTS),
    *(
        (DAYS.strftime(form).tolist(), DAYS)
        for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%a, %d %b %Y", "%B %d, %Y")
    ),
    *(
        (MOMENTS.strftime(form).tolist(), MOMENTS)
        for form in ("%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y/%m/%d %H:%M:%S")
    ),
    ([f"{t.month}/{t.day}/{t.year} {t.hour}:{t:%M:%S}" for t in MOMENTS], MOMENTS),
    ([f"{t.day}.{t.month}.{t.year}" for t in DAYS], DAYS),
    ([f"{-x:,.2f}".translate(SWAP) for x in CENTS], [-x for x in CENTS]),
    *(
        (MOMENTS.strftime(form).tolist(), MOMENTS.tz_localize("Etc/GMT+5"))
        for form in ("%Y-%m-%d %H:%M:%S-05:00", "%d %b %Y %H:%M:%S -0500")
    ),
    *((MONTHS.strftime(form).tolist(), MONTHS) for form in ("%Y-%m", "%b %Y", "%Y %b")),
    ([f"{month.year} Q{month.quarter}" for month in MONTHS], MONTHS),
    *(([t.strftime(form) for t in TIMES], TIMES) for form in ("%H:%M", "%I:%M:%S %p")),
    ([f"{lap.seconds // 60}:{lap.seconds % 60:02}" for lap in LAPS], LAPS),
    (list(map(str, SPANS)), SPANS),
]


def letters(n):
    return chr(65 + n % 26) + chr(65 + n // 26 % 26)


def encoded(schema, X):
    return bind(schema, X).dense()[:, 0]


@pytest.mark.parametrize(("texts", "values"), WRITTEN, ids=[texts[0] for texts, _ in WRITTEN])
def test_text_reads_as_the_values_it_spells(texts, values, tmp_path):
    typed = pd.DataFrame({"a": values})
    expected = [*encode_training(typed)[1].dense()[:, 0], np.nan, np.nan]
    texts, path = [*texts, "?", None], tmp_path / "t.csv"
    pd.DataFrame({"a": texts, "y": 1}).to_csv(path, index=False)
    tables = [make({"a": texts}) for make in (pd.DataFrame, pl.DataFrame, pa.table)]
    for X in *tables, read_training(path, "y").features:
        schema, source = encode_training(X)
        assert_array_equal(source.dense()[:, 0], expected)
        schema = Schema.from_json(json.loads(json.dumps(schema.to_json())))
        assert_array_equal(encoded(schema, tables[0]), expected)
        assert_array_equal(list(map(schema.columns[0].encode_value, texts)), expected)
        assert_array_equal(encoded(schema, typed), expected[:-2])
        (batch,) = stream(path, schema)
        assert_array_equal(encoded(schema, batch.features), expected)


def test_a_categorical_dtype_or_the_parameter_keeps_text_as_categories():
    texts = WRITTEN[1][0]
    declared = [
        pd.DataFrame({"a": texts}, dtype="category"),
        pl.DataFrame({"a": texts}, {"a": pl.Categorical}),
        pa.table({"a": pa.array(texts).dictionary_encode()}),
    ]
    assert [infer_schema(X).columns[0].kind for X in declared] == ["category"] * 3
    assert infer_schema({"a": texts}, ["a"]).columns[0].kind == "category"


def test_a_marker_among_a_spreadsheets_numbers_is_missing():
    _, source = encode_training(pd.DataFrame({"a": [*CENTS, "?"]}))
    assert_array_equal(source.dense()[:, 0], [*CENTS, np.nan])


FIFTHS = pd.to_datetime([date(2000 + k, k % 12 + 1, 5) for k in range(30)])
THOUSANDS = [*range(1000, 31_000, 1000)]


def test_a_column_takes_the_order_that_the_others_show():
    X = pd.DataFrame({"a": FIFTHS.strftime("%d/%m/%Y"), "b": "31/01/2024"})
    assert infer_schema(X).columns[0].notation.date_order == "dmy"
    with pytest.raises(ValueError, match="Column 'a' holds"):
        infer_schema(X.assign(c="01/31/2024"))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ([*FIFTHS.strftime("%d/%m/%Y"), "?"], [*FIFTHS, None]),
        ([*FIFTHS.strftime("%d/%m/%y %H:%M")], FIFTHS),
        ([*(f"{n:,}" for n in THOUSANDS), "?"], [*THOUSANDS, None]),
        ([f"{n:,} €".translate(SWAP) for n in THOUSANDS], THOUSANDS),
        ([*map(str, THOUSANDS), "unknown", "-"], [*THOUSANDS, None, None]),
        ([*(f"${x:,.2f}" for x in CENTS), "unknown"], [*CENTS, None]),
    ],
)
def test_the_advice_for_ambiguous_text_works(texts, values):
    X = pd.DataFrame({"a": texts})
    with pytest.raises(ValueError, match=r"Column 'a' holds .*categorical_features") as caught:
        infer_schema(X)
    advice = re.search(r"use (.*\))[;.] ", str(caught.value))[1]
    mended = X.assign(a=eval(advice, {"pd": pd, "X": X}))
    expected = encode_training(pd.DataFrame({"a": values}))[1].dense()
    assert_array_equal(encode_training(mended)[1].dense(), expected)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([f"{n}{['kg', 'lb'][n % 2]}" for n in NUMBERS], "other amounts are in"),
        ([f"{n % 900}{'k' * (n % 2)}" for n in NUMBERS], "unit that its other numbers lack"),
        (MOMENTS.strftime("%Y-%m-%d %H:%M:%S CST"), "abbreviation"),
        (MONTHS.strftime("%b-%y"), "a day or a year"),
        ([f"{n % 20}:{n % 59:02}" for n in NUMBERS] + ["1:02:03"], "or minutes and seconds"),
    ],
)
def test_other_doubts_are_named(texts, cause):
    with pytest.raises(ValueError, match=f"Column 'a' holds .*{cause}"):
        infer_schema({"a": texts})


@pytest.mark.parametrize(
    "texts", [["1", "2", "4,6", "7", "12", "20,22", "NA"], ["1", "2", "3", "1,2", "1,3", "2,3"]]
)
def test_lists_among_whole_numbers_are_no_fractions(texts, tmp_path):
    assert infer_schema({"a": texts}).columns[0].kind == "category"
    many, path = [*texts, *map(str, range(30))], tmp_path / "t.csv"
    with pytest.raises(ValueError, match=r"Column 'a' holds .* a fraction or a list"):
        infer_schema({"a": many})
    assert infer_schema({"a": many, "b": ["7,25"] * len(many)}).columns[0].kind == "number"
    pd.DataFrame({"a": texts, "y": 1}).to_csv(path, index=False)
    with pytest.raises(ValueError, match=r"a fraction or a list.* --decimal"):
        read_training(path, "y")
    read = read_training(path, "y", ReadOptions(decimal=",")).features["a"].to_pylist()
    assert read[:6] == [float(text.replace(",", ".")) for text in texts[:6]]


@pytest.mark.parametrize("fractions", [["1,5", "2,5"], ["4,6", "7,2"], ["0,25"], ["1,05"]])
def test_a_few_fractions_among_whole_numbers_are_read(fractions):
    _, source = encode_training({"a": [*"1234567", *fractions]})
    assert source.dense()[7:, 0].tolist() == [float(t.replace(",", ".")) for t in fractions]


@pytest.fixture(scope="module")
def fitted():
    typed = pd.DataFrame({"day": DAYS, "price": CENTS})
    X = pd.DataFrame({"day": DAYS.strftime("%d/%m/%Y"), "price": WRITTEN[5][0]})
    y = np.arange(120.0) // 30 + 10 * (typed["price"] > 5000)
    return pickle.loads(pickle.dumps(DecisionTreeRegressor().fit(X, y))), X, typed, y


def test_every_route_reads_by_the_notation_of_the_fit(fitted):
    model, X, typed, y = fitted
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict(typed), y)
    assert_array_equal(list(map(model.scorer().predict_one, X.to_dict("records"))), y)
    assert_array_equal(list(map(model.scorer().predict_one, X.to_numpy().tolist())), y)
    pd.testing.assert_frame_equal(explain.check_data(model, X), explain.check_data(model, typed))
    assert_array_equal(*(explain.shap_values(model, rows).values for rows in (X, typed)))
    for name, cells in export.onnx_inputs(model, X).items():
        assert_array_equal(cells, export.onnx_inputs(model, typed)[name])


@pytest.mark.parametrize("n_rows", [1, 100])
def test_a_batch_never_changes_the_notation(fitted, n_rows, tmp_path):
    schema, path = fitted[0].model_.schema, tmp_path / "new.csv"
    new = pd.DataFrame({"day": ["02/01/1970"] * n_rows, "price": "1.234"})
    new.to_csv(path, index=False)
    for X in new, next(stream(path, schema)).features:
        assert bind(schema, X).dense().tolist() == [[86_400e6, 1234]] * n_rows
    for name, text in ("day", "01/31/2024"), ("price", "1.5"), ("price", "$1,50"):
        with pytest.raises(ValueError, match=f"Column '{name}' holds .* fitted on text such as"):
            bind(schema, new.assign(**{name: text})).dense()


def test_sql_asks_for_typed_columns(fitted):
    model, _, typed, y = fitted
    with pytest.raises(ValueError, match=r"'day' was read from text .* columns="):
        export.to_sql(model, dialect="sqlite")
    sql = export.to_sql(model, dialect="sqlite", columns={"day": "day", "price": "price"})
    with closing(sqlite3.connect(":memory:")) as database:
        typed.astype({"day": str}).to_sql("t", database)
        assert [score for (score,) in database.execute(f"SELECT {sql} FROM t")] == y.tolist()


def test_a_scorer_reads_text_without_a_frame_library(fitted, tmp_path):
    model, X, _, y = fitted
    model.save(tmp_path / "m.tforge")
    script = (
        "import sys, treeforge; scorer = treeforge.Scorer.load(sys.argv[1]);"
        f"print(scorer.predict_one({X.iloc[-1].to_dict()!a}),"
        "*{'pandas', 'pyarrow', 'sklearn'}.intersection(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.tforge"])
    assert printed.decode().split() == [str(y.iloc[-1])]


def test_a_schema_without_a_notation_takes_no_numbers_as_text():
    schema = Schema.from_json({"named": True, "columns": [{"name": "a", "kind": "number"}]})
    with pytest.raises(ValueError, match="fitted on number values, but holds the text"):
        encoded(schema, {"a": ["1.5"] * 50})


@pytest.mark.parametrize(
    "texts",
    [
        [f"{n:05}" for n in NUMBERS] + ["unknown"],
        [f"9{n % 10_000:04}" for n in NUMBERS] + ["", "90210-1234"],
        [f"{n % 9000 + 1000} {letters(n)}" for n in NUMBERS],
        [f"{letters(n)}{n % 20} {n % 9}{letters(n // 7)}" for n in NUMBERS],
        [f"{n % 900 + 100}-{n % 10_000:04}" for n in NUMBERS],
        [f"{n % 900 + 100} {n % 1000:03}" for n in NUMBERS],
        [str(n % 90) for n in NUMBERS],
        [f"SKU-{n}" for n in NUMBERS],
        [f"P{n}" for n in NUMBERS],
        [f"{n}-XL" for n in NUMBERS],
        [f"{n % 80_000 + 10_000}{'' if n % 9 else 'C'}" for n in NUMBERS],
        [f"Store {n % 300}" for n in NUMBERS],
        [f"E{n % 90 + 10}.{n % 7}" for n in NUMBERS],
        [f"{n % 40}{'ABC'[n % 3]}" for n in NUMBERS],
        [f"10.{n % 7}.{n % 200}.{n % 251}" for n in NUMBERS],
        [f"{n % 30 * 5}-{n % 30 * 5 + 4}" for n in NUMBERS],
        ["1", "2", "3", "4", "5", "6", "7+"],
        [f"{n % 44 + 1970}{['FAIL', 'PASS'][n % 2]}" for n in NUMBERS],
        [f"{n % 44 + 1970}FAIL" for n in NUMBERS],
        [f"{n % 44 + 1970} {['Spring', 'Fall'][n % 2]}" for n in NUMBERS],
        [str(n % 205) for n in NUMBERS] + ["136A"],
        [str(n % 1400) for n in NUMBERS] + ["c168", "C203"],
        [f"{n % 700 + 100}.{n % 9}" for n in NUMBERS] + ["V57", "?"],
        [f"{2000 + k}-{k + 1:02}" for k in range(11)],
        ["50-", "55-", "60-"],
        ["-1", "0.5", "1"],
        ["01/02/2024", "03/04/2024"],
        ["36 months", "60 months"],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_fit_as_they_are(texts):
    assert infer_schema({"a": texts}).columns[0].categories == tuple(sorted(set(texts)))
