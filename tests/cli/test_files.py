"""Files as they come from other programs, through the commands."""

import lzma
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import treeforge
from treeforge.data.files import delimited, parquet, read_training


def names_in(path):
    return treeforge.load(path).model_.schema.names


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_an_array_saved_without_a_header(run, attempt, delimiter):
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = treeforge.DecisionTreeRegressor().fit(X, X[:, 0])
    model.save("m")
    np.savetxt("X.txt", X, delimiter=delimiter)
    assert "--no-header" in attempt("predict m X.txt -o out.parquet").err
    run("predict m X.txt -o out.parquet --no-header")
    assert_array_equal(pd.read_parquet("out.parquet")["prediction"], X[:, 0])
    np.savetxt("yX.txt", np.c_[X[:, 0], X], delimiter=delimiter)
    assert "R2: 1.0000" in run("evaluate m yX.txt -t x0 --no-header")


@pytest.mark.parametrize("target", ["income", "<=50K", "x3"])
def test_a_census_file_without_a_header(run, attempt, target):
    jobs = ["State-gov", "Private", "Private", "?"]
    rows = [
        f"{39 + k}, {jobs[k % 4]}, {77516 + k}, {'>50K' if k % 3 else '<=50K'}\n" for k in range(30)
    ]
    Path("census.data").write_text("".join(rows) + "\n")
    assert "--no-header" in attempt(f"fit census.data -t {target} -o m").err
    assert "30 rows" in run("fit census.data -t x3 -a cart -o m --no-header")
    assert "Accuracy: 1.0000" in run("evaluate m census.data --no-header")


@pytest.mark.parametrize(
    "text",
    [
        "country,2019,2020,y\nDE,1,2,a\nFR,3,4,b\n",
        "0,1,y\n0,1,y\n1,0,n\n0,0,y\n",
        "400.5,401.5,y\n0.1,0.2,a\n0.3,0.1,b\n",
        "a,b,y\nu,v,y\nv,u,n\n",
    ],
)
def test_a_header_may_hold_numbers_or_a_value(run, text):
    Path("t.csv").write_text(text)
    run("fit t.csv -t y -a cart -o m")
    assert names_in("m") == tuple(text.split(",y")[0].split(","))


def test_a_last_cell_may_hold_lines_and_commas(tmp_path):
    frame = pd.DataFrame({"y": [0, 1], "address": ["x", "1 Main St\nSpringfield, IL, USA"]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    found = read_training(tmp_path / "t.csv", "y").features["address"]
    assert found.to_pylist() == list(frame["address"])


def test_a_stray_quote_in_the_middle_is_refused(attempt):
    Path("t.csv").write_text('x,name,y\n1,a,0\n2,"b,1\n3,"c",0\n4,d,1\n')
    assert "quote in line 3" in attempt("fit t.csv -t y -o m").err


@pytest.mark.parametrize("n_rows", range(30, 42))
def test_a_row_of_totals_is_refused_wherever_a_block_ends(attempt, monkeypatch, n_rows):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    Path("t.csv").write_text("shop,x,y\n" + "a,2,1\n" * n_rows + f"Total,{2 * n_rows},{n_rows}\n")
    assert "row of totals" in attempt("fit t.csv -t y -o m").err


def test_xz_is_read_and_damage_is_named(run, attempt, people):
    packed = lzma.compress(Path("people.csv").read_bytes())
    Path("people.csv.xz").write_bytes(packed)
    assert read_training("people.csv.xz", "left") == read_training("people.csv", "left")
    Path("cut.csv.xz").write_bytes(packed[:-40])
    assert "cut.csv.xz: Compressed file ended" in attempt("fit cut.csv.xz -t left -o m").err


def test_int96_timestamps_keep_their_year(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31), datetime(2024, 1, 1)], "y": [0, 1]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read_training(tmp_path / "t.parquet", "y").features["until"] == table["until"]


@pytest.mark.parametrize("folder", ["lake", "lake/left=no"])
@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/0", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_refused(attempt, people, log, folder):
    people.to_parquet("lake", partition_cols=["left"])
    Path("lake", log).parent.mkdir()
    Path("lake", log).touch()
    assert "deleted rows" in attempt(f"fit {folder} -t spend -o m").err


@pytest.mark.parametrize(
    "index", [pd.Index(np.arange(400) ** 2, name="key"), pd.RangeIndex(900, 100, -2, name="key")]
)
def test_a_pandas_index_is_no_feature_but_can_be_kept(run, people, monkeypatch, index):
    monkeypatch.setattr(parquet, "_MAX_BATCH_ROWS", 150)
    people[["age", "left"]].set_axis(index).to_parquet("t.parquet")
    assert "Left out 'key'" in run("fit t.parquet -t left -a cart -o m")
    assert names_in("m") == ("age",)
    run("predict m t.parquet -o out.parquet --keep key")
    assert_array_equal(pd.read_parquet("out.parquet")["key"], index)


@pytest.mark.parametrize("second_type", ["category", "string"])
@pytest.mark.parametrize("nothing", [None, np.nan])
def test_the_files_of_a_folder_may_differ_in_type(run, second_type, nothing):
    Path("parts").mkdir()
    shops = [f"shop {a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghij"]
    first = {"shop": pd.Categorical(shops[:100]), "note": nothing, "y": 0}
    second = {"shop": pd.Series(shops[100:], dtype=second_type), "note": "new", "y": 1}
    for number, columns in enumerate([first, second]):
        pd.DataFrame(columns).to_parquet(f"parts/{number}.parquet")
    assert "category (200)" in run("fit parts -t y -a cart --drop note -o m")
    run("predict m parts -o out.parquet --keep note --keep shop")
    expected = {"note": [None] * 100 + ["new"] * 100, "shop": shops}
    assert pq.read_table("out.parquet").to_pydict() == expected | {
        "prediction": [0] * 100 + [1] * 100
    }


def test_files_that_disagree_name_the_column(attempt, people):
    Path("parts").mkdir()
    people.to_parquet("parts/1.parquet")
    people.assign(age="old").to_parquet("parts/2.parquet")
    assert "type of column 'age'" in attempt("fit parts -t left -o m").err


@pytest.mark.parametrize("row", ["1,2,3", "old,a"])
def test_an_error_ends_the_process_while_a_file_is_read_ahead(run, row):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n")
    run("fit t.csv -t y -a cart -o m")
    rows = f"1,{'a' * 60}\n" * 20_000
    Path("t.csv.xz").write_bytes(lzma.compress(f"x,y\n{rows}{row}\n{rows * 50}".encode(), preset=0))
    files = [Path(name).resolve() for name in ("m", "t.csv.xz", "out.csv")]
    command = [sys.executable, "-m", "treeforge", "predict", *files[:2], "-o", files[2]]
    root = Path(treeforge.__file__).parent.parent
    done = subprocess.run(command, capture_output=True, text=True, cwd=root, timeout=120)
    assert done.returncode == 1
    assert row[:3] in done.stderr
