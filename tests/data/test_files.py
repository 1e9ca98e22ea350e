import gzip
import weakref
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from treeforge import DecisionTreeClassifier
from treeforge.data.files import (
    ReadOptions,
    delimited,
    read_training,
    stream,
    streaming,
    write_table,
)
from treeforge.data.schema import Column, Conventions, Schema
from treeforge.data.source import bind, encode_training, infer_schema

CLEAN = "price,day,country,code,y\n1234.5,2024-01-31,NA,007,a\n,2024-02-01,DE,012,b\n"
TYPED = {
    "price": [1234.5, None],
    "day": [date(2024, 1, 31), date(2024, 2, 1)],
    "country": ["NA", "DE"],
    "code": ["007", "012"],
}
SEMICOLONS = CLEAN.replace(",", ";")


def respell(first, second):
    return SEMICOLONS.replace("2024-01-31", first).replace("2024-02-01", second)


@pytest.fixture
def save(tmp_path):
    def save(text, name="data[1].csv"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


def streamed(path, schema, **options):
    batches = stream(path, schema, ReadOptions(**options))
    return np.vstack([bind(schema, batch.features).dense() for batch in batches])


def one_column(values, separator=";"):
    return f"x{separator}y\n" + "".join(f"{value}{separator}1\n" for value in values)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",y\n", ", Y\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        "Sales, by day\n\n" + CLEAN,
        "y,,,,\nMade on,Monday,,,\n,,,,\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("\n", "\n\n,,,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1234.5", '"$1,234.50"'),
        *(CLEAN.replace("\n,", f"\n{marker},") for marker in ("NA", "#N/A", "null", "?")),
        *(
            SEMICOLONS.replace("1234.5", n)
            for n in ("1234,5", "1.234,5", "1\xa0234,5 €", "1'234.5")
        ),
        respell("31/01/2024", "01/02/2024"),
        respell("1/31/2024", "2/1/2024"),
        respell("31.1.2024", "1.2.2024"),
        respell("2024/1/31", "2024/2/1"),
        respell("31-Jan-24", "February 1, 2024"),
    ],
)
def test_files_as_people_save_them(save, text):
    data = read_training(save(text), "y")
    assert data.features.to_pydict() == TYPED
    assert data.target.to_pylist() == ["a", "b"]
    schema, source = encode_training(pa.table(TYPED))
    assert_array_equal(streamed(save(text), schema), source.dense())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(3)", "−4", "5-", "+6"], [-3, -4, -5, 6]),
        (["0.7%", "1e3", "-inf"], [0.007, 1000, -np.inf]),
        (["1,234", "12,34,567"], [1234, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["1/31/2024 12:05 AM", "2/1/2024"], [datetime(2024, 1, 31, 0, 5), datetime(2024, 2, 1)]),
        (["2024-01-01T01:00:00+01:00"], [datetime(2024, 1, 1, tzinfo=UTC)]),
        (["1 days 02:00:00", ""], [timedelta(hours=26), None]),
        (["3-Jan-1970", "3-Jan-2067"], [date(1970, 1, 3), date(2067, 1, 3)]),
        (["1:15:00 PM", "12:00:00 AM"], [time(13, 15), time(0)]),
        (["1/31/24", "2/1/24"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1", "2", "3", "136A"], ["1", "2", "3", "136A"]),
        (["a", "b", "1"], ["a", "b", "1"]),
    ],
)
def test_spellings(save, cells, expected):
    assert read_training(save(one_column(cells)), "y").features["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "flag", "options", "expected"),
    [
        (["1,234"], "--decimal", {"decimal": ","}, 1.234),
        (["1.234"], "--decimal", {"decimal": ","}, 1234),
        (["-", "1", "2"], "--na-values", {"na_values": ("-",)}, None),
        (["-"] * 9 + ["1", "2", "3"], "--na-values", {"na_values": ("-",)}, None),
        (["0x1F", "1", "2"], "--categorical", {"categorical": ("x",)}, "0x1F"),
        (["01/02/2024"], "--date-order", {"date_order": "mdy"}, date(2024, 1, 2)),
        (["13/02/24"], "--date-order", {"date_order": "ymd"}, date(2013, 2, 24)),
        (["2024-01-01 25:00"], "--na-values", {"na_values": ("2024-01-01 25:00",)}, None),
    ],
)
def test_doubt_names_column_value_and_the_option_that_mends_it(
    save, cells, flag, options, expected
):
    path = save(one_column(cells))
    with pytest.raises(ValueError, match="Column 'x'") as error:
        read_training(path, "y")
    assert flag in str(error.value)
    assert repr(cells[0]) in str(error.value)
    assert read_training(path, "y", ReadOptions(**options)).features["x"][0].as_py() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y", "no rows"),
        ("x,y\n\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("x,ys\n1,2\n", "Did you mean 'ys'"),
        ("id,x,y\na,1,u\nb,2,v\nTotal,3,\n", "row of totals"),
        ("x,y\n$5,a\n6,b\n€5,a\n", r"'x' holds '€5', but its other amounts are in \$"),
        ('x,y\n2.5,a\n"1,5",b\n', "'1,5', but the decimal mark is '.'"),
        ("x   z    y\n1   2.5  a\n10  3    b\n", "aligned with runs of spaces"),
        ("  1.0  2.0\n 11.0  3.5\n", "aligned with runs of spaces"),
        ('"x,z,y"\n"1,2,a"\n"3,4,b"\n', "each line in quotes"),
        ("id,x,y\n,Response,Response\n" + "1,u,a\n2,v,b\n" * 3, "second header.* line 2"),
        ("x,z,y\nkg,m2,\n1,2,a\n3,4,b\n", "row of units, in line 2: 'kg,m2,'"),
        ("x,y\n1,2,a\n2,3,b\n", "row 2 has 3 field"),
        ("x,y\n3-Jan-70,a\n3-Jan-67,b\n", "1967 or 2067"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        ("x,y\n1,a\n1,5,b\n", "row 3 has 3 field"),
        ('x,y\n1,"a\n2,b\n', "quote"),
        ("x,y\né,1\n".encode("cp1252"), "--encoding"),
        ("x,y\n1,1\n".encode("utf-16"), "--encoding"),
    ],
)
def test_broken_files(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_training(save(text), "y")


def test_encodings_compression_and_row_labels(save):
    text = ",x,y\n0,é,1\n"
    for path, encoding in [
        (save(text.encode("utf-16")), "utf-16"),
        (save(gzip.compress(text.encode("cp1252")), "data.csv.gz"), "cp1252"),
    ]:
        data = read_training(path, "y", ReadOptions(encoding=encoding))
        assert data.features.to_pydict() == {"x": ["é"]}


def test_a_marker_among_numbers_is_missing_in_text_too(save):
    data = read_training(save("n,sex,y\nNA,NA,1\n2,male,0\n"), "y")
    assert data.features["sex"].to_pylist() == [None, "male"]


def test_space_that_is_part_of_a_value_is_kept_and_layout_is_not(save):
    path = save("sale,job,y\nWD , a,1\nWD , b,0\nWD, a,1\nNew, b,0\nNew , a,0\nCOD, b,1\n")
    features = read_training(path, "y").features
    assert features["sale"].to_pylist() == ["WD "] * 3 + ["New", "New", "COD"]
    assert features["job"].to_pylist() == ["a", "b"] * 3


def test_typography_does_not_split_a_category(save):
    cities = ["O'Fallon", "O’Fallon", "New\u00a0York", "New York", "Köln", "Ko\u0308ln", "m²", "m2"]
    path = save("city,y\n" + "".join(f"{city},1\n" for city in cities))
    found = read_training(path, "y").features["city"].to_pylist()
    assert found == ["O'Fallon"] * 2 + ["New York"] * 2 + ["Köln"] * 2 + ["m²", "m2"]


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_parquet_text_matches_categories_despite_space(tmp_path, dtype):
    schema = Schema((Column("c", "category", (" a", "WD ", "a", "b")),), named=True)
    cells = pd.Series(["WD", "WD ", " b ", "a", " a", "NA", None], dtype=dtype)
    cells.to_frame("c").to_parquet(tmp_path / "c.parquet")
    assert_array_equal(streamed(tmp_path / "c.parquet", schema)[:, 0], [1, 1, 3, 2, 0, -1, np.nan])


def test_a_spreadsheets_day_numbers_are_named_as_such(save):
    schema = Schema((Column("d", "datetime"),), named=True)
    with pytest.raises(ValueError, match=r"'45368'.*Format the column as dates"):
        streamed(save("id,d\na,45368\n"), schema)


def test_late_evidence_settles_early_batches(save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    monkeypatch.setattr(streaming, "_MAX_BATCH_BYTES", 256)
    schema = Schema((Column("x", "number"), Column("d", "datetime")), named=True)
    rows = "".join(f"{i:04};1.234;02/01/1970\n" for i in range(200))
    path = save(f"id;x;d\n{rows} x ;0,5;13/01/1970\n")
    batches = list(stream(path, schema, keep=["id"]))
    assert len(batches) > 10
    assert streamed(path, schema)[:200].tolist() == [[1234, 86_400e6]] * 200
    ids = [cell for batch in batches for cell in batch.kept["id"].to_pylist()]
    assert ids == [f"{i:04}" for i in range(200)] + [" x "]


def test_a_model_fitted_on_a_frame_reads_its_csv(tmp_path):
    frame = pd.DataFrame(
        {
            "int": pd.Categorical([7, 8, None]),
            "decimal": pd.Categorical([Decimal("0.1"), Decimal("2"), None]),
            "mixed": [1, "NA", None],
            " spaced": [" a", "a", "b,\n"],
            "cut": pd.cut([1, 15, 5], [0, 10, 20]),
            "flag": [True, False, None],
            "when": pd.to_datetime(["2024-01-01 01:02:03.5", None, None]).tz_localize("Asia/Tokyo"),
            "span": pd.to_timedelta(["-1h", "3 days", None]),
            5: [0.1, 1e-300, np.inf],
        }
    )
    schema, source = encode_training(frame)
    frame.to_csv(tmp_path / "frame.csv")
    assert_array_equal(streamed(tmp_path / "frame.csv", schema), source.dense())


def test_streaming_targets_positions_and_lost_zeros(save):
    unnamed = infer_schema(np.ones((1, 2)))
    (batch,) = stream(save("a,y,b\n1,7,2\n"), unnamed, target=Column("y", "category", ("7",)))
    assert bind(unnamed, batch.features).dense().tolist() == [[1, 2]]
    assert batch.target.to_pylist() == ["7"]
    assert streamed(save("a,b\n"), unnamed).shape == (0, 2)
    with pytest.raises(ValueError, match="leading zeros"):
        streamed(save("c\n7\n"), Schema((Column("c", "category", ("007",)),), named=True))


def test_typography_does_not_hide_a_category(save):
    schema = Schema((Column("c", "category", ("O'Brien", "a b", "é")),), named=True)
    path = save("C\nO’Brien\na\xa0b\ne\u0301\nnew\nNA\n")
    assert_array_equal(streamed(path, schema)[:, 0], [0, 1, 2, -1, np.nan])


def test_parquet_folder(tmp_path):
    (tmp_path / "year=2024").mkdir()
    (tmp_path / "_SUCCESS").touch()
    for part in (10, 2):
        pq.write_table(pa.table({"x": [part], "y": ["a"]}), tmp_path / f"year=2024/{part}.parquet")
    data = read_training(tmp_path, "y", ReadOptions(categorical=("x",)))
    assert data.features.to_pydict() == {"x": [2, 10], "year": [2024, 2024]}
    assert streamed(tmp_path, infer_schema(data.features)).tolist() == [[0, 2024], [1, 2024]]
    (tmp_path / "year=2024/3.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match=r"3\.parquet is not sound"):
        read_training(tmp_path, "y")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_written_tables_read_back_exactly(tmp_path, suffix):
    scores = np.random.default_rng(0).random(2)
    labels = np.array(['a,"b"', "-"], dtype=object)
    with write_table(tmp_path / f"out{suffix}") as write:
        for _ in range(2):
            write({"id": pa.array(["007", "010"]), "score": scores, "y": labels})
    data = read_training(tmp_path / f"out{suffix}", "y")
    assert data.features.to_pydict() == {"id": ["007", "010"] * 2, "score": [*scores] * 2}
    assert data.target.to_pylist() == [*labels] * 2


def test_formulas_stay_text(tmp_path):
    harmless = ["-5", "-1e+05", "+1 (555) 123", "@name", "-"]
    with write_table(tmp_path / "out.csv") as write:
        write({"a": pa.array(["=1+1", "@SUM(A1)", "-A1", "+2*3", *harmless])})
    escaped = ["'=1+1", "'@SUM(A1)", "'-A1", "'+2*3"]
    assert pd.read_csv(tmp_path / "out.csv")["a"].tolist() == escaped + harmless


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interrupted_write_leaves_the_old_file(save, name):
    path = save("old", name)

    def interrupted():
        with write_table(path) as write:
            write({"a": [1]})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_the_input_is_never_written_over(save, tmp_path):
    source = save(CLEAN)
    (tmp_path / "link.csv").hardlink_to(source)
    for path, protected in [(source, source), ("link.csv", source), ("new.csv", tmp_path)]:
        with (
            pytest.raises(ValueError, match="the input"),
            write_table(tmp_path / path, [protected]),
        ):
            pass
    assert source.read_text() == CLEAN


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd"), ("lz4", "lz4")]
)
def test_each_compression_reads_like_plain_text(tmp_path, suffix, codec):
    path = tmp_path / f"t.csv.{suffix}"
    with pa.output_stream(str(path), codec) as file:
        file.write(CLEAN.encode())
    assert read_training(path, "y").features.to_pydict() == TYPED


def test_a_fit_in_python_remembers_how_its_file_was_read(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("price;day;y\n1,5;31/01/2024;a\n2,5;31/01/2024;b\n-9;31/01/2024;b\n")
    data = read_training(path, "y", ReadOptions(na_values=("-9",)))
    model = DecisionTreeClassifier(missing="learn").fit(data.features, data.target)
    assert model.model_.schema.conventions == Conventions(("-9",), ",", "dmy")
    rows = pd.DataFrame({"price": [-9, -8], "day": date(2024, 1, 31)})
    assert model.predict(rows).tolist() == ["b", "a"]


@pytest.mark.parametrize("separator", " ,\t")
def test_the_row_names_of_r_are_left_out(save, separator):
    path = save('"a" "b" "y"\n"1" 2.5 3 "no"\n"2" NA 4 "yes"\n'.replace(" ", separator))
    data = read_training(path, "y")
    assert data.features.to_pydict() == {"a": [2.5, None], "b": [3, 4]}
    assert data.target.to_pylist() == ["no", "yes"]
    assert_array_equal(streamed(path, infer_schema(data.features)), [[2.5, 3], [np.nan, 4]])


def test_a_row_like_a_second_header_can_be_declared_data(save):
    path = save("x,y\nrare,rare\n" + "u,a\nv,b\n" * 3)
    with pytest.raises(ValueError, match="--skip-rows 0 if it is data"):
        read_training(path, "y")
    assert read_training(path, "y", ReadOptions(skip_rows=0)).target[0].as_py() == "rare"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_arrow_holds_no_python_object_once_a_file_is_refused(save, monkeypatch, encoding):
    """One that its threads drop while the interpreter exits aborts the process."""
    handlers, parse_options = [], delimited.arrow_csv.ParseOptions

    def watched(**options):
        handlers.append(weakref.ref(options["invalid_row_handler"]))
        return parse_options(**options)

    monkeypatch.setattr(delimited.arrow_csv, "ParseOptions", watched)
    path = save("x,y\n" + "1,2,a\n" * 8000)
    for _ in range(20):
        with pytest.raises(ValueError, match="has 3 field"):
            read_training(path, "y", ReadOptions(encoding=encoding))
        assert handlers[-1]() is None


def test_parquet_parts_with_more_categories_than_their_codes_hold(tmp_path):
    words = [f"w{k:03}" for k in range(200)]
    for part in range(2):
        cells = (
            pa.array(words[part::2]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string()))
        )
        pq.write_table(pa.table({"x": cells, "y": [part] * 100}), tmp_path / f"{part}.parquet")
    data = read_training(tmp_path, "y")
    for X in data.features, pq.read_table(tmp_path).drop_columns("y"):
        schema, source = encode_training(X)
        assert schema.columns[0].categories == tuple(words)
        assert source.dense()[:, 0].tolist() == [*range(0, 200, 2), *range(1, 200, 2)]
    assert_array_equal(streamed(tmp_path, schema), source.dense())


def test_dictionaries_with_nulls_and_string_views():
    chunks = [["b", None], [None, "a", "b"]]
    coded = [pa.array(chunk).dictionary_encode(null_encoding="encode") for chunk in chunks]
    views = pa.chunked_array(chunks, pa.string_view())
    for X in (
        pa.table({"x": pa.chunked_array(coded)}),
        pa.table({"x": views}),
        pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(views)}),
    ):
        schema, source = encode_training(X)
        assert_array_equal(source.dense()[:, 0], [1, np.nan, np.nan, 0, 1])
        assert_array_equal(bind(schema, X).dense(2, 4)[:, 0], [np.nan, 0])


def test_parquet_text_is_read_as_a_frame_is_but_with_the_options(tmp_path):
    days = [date(2000 + k, k % 12 + 1, 5) for k in range(30)]
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"x": [f"{day:%d/%m/%Y}" for day in days], "y": range(30)}), path)
    with pytest.raises(ValueError, match="--date-order"):
        read_training(path, "y")
    features = read_training(path, "y", ReadOptions(date_order="dmy")).features
    assert features["x"].to_pylist() == days
    schema, source = encode_training(features)
    assert_array_equal(streamed(path, schema), source.dense())
