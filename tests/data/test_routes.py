"""Awkward tables, fitted by one route and scored by every other, give the same bits.

The only other outcome allowed is an error that names a column known to be hard for that route.
"""

import signal
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treeforge
from treeforge.cli import main

N_ROWS = 48
START = pd.Timestamp("2023-12-25")
WORDS = ["Yes", "no", "it's", "café", "a, b", 'say "hi"', "two\nlines", "x-ray", "年齡"]

# Each takes whole numbers from 0 to 29, and gives values and their dtype.
COLUMNS = {
    "float": lambda ks: ([(k - 9) / 7 * 10.0 ** (k % 5 - 2) for k in ks], float),
    "float32": lambda ks: ([k / 10 for k in ks], "float32"),
    "integer": lambda ks: ([k * k - 50 for k in ks], "Int64"),
    "decimal": lambda ks: ([Decimal(k) / 20 for k in ks], object),
    "boolean": lambda ks: ([k % 2 == 0 for k in ks], "boolean"),
    "words": lambda ks: ([WORDS[k % len(WORDS)] for k in ks], "str"),
    "cases": lambda ks: ([["WD", "wd", "Wd", "New", "COD"][k % 5] for k in ks], object),
    "countries": lambda ks: ([["NA", "DE", "FR"][k % 3] for k in ks], "category"),
    "blanks": lambda ks: ([["", "left", "right"][k % 3] for k in ks], object),
    "postcodes": lambda ks: ([f"{k * 731:05}" for k in ks], "str"),
    "dates": lambda ks: ([date(2024, 1, 20) + timedelta(k) for k in ks], object),
    "instants": lambda ks: ([START + pd.Timedelta(k * 7.25, "h") for k in ks], "M8[us]"),
    "zoned": lambda ks: ([START + pd.Timedelta(k, "h") for k in ks], "M8[ns, Asia/Tokyo]"),
    "durations": lambda ks: ([timedelta(hours=5 * k) for k in ks], "m8[us]"),
    "times": lambda ks: ([time(k % 24, k) for k in ks], object),
    "months": lambda ks: ([pd.Period("2023-01") + k for k in ks], "period[M]"),
    "text dates": lambda ks: ([f"{k + 1}/03/2024" for k in ks], "str"),
    "text times": lambda ks: ([f"{k % 12 + 1}:{k:02}:00 {'AP'[k % 2]}M" for k in ks], object),
    "amounts": lambda ks: ([f"${k * 99.5:,.2f}" for k in ks], "str"),
    "bins": lambda ks: (pd.cut(ks, [-1, 9, 18, 30]).rename_categories(str), "category"),
    "big ids": lambda ks: ([2**60 + k % 5 for k in ks], "Int64"),
    "unsigned ids": lambda ks: ([2**63 + k % 5 for k in ks], "UInt64"),
    "float32 codes": lambda ks: ([k % 5 / 10 for k in ks], "float32"),
}
CODES = {"big ids", "unsigned ids", "float32 codes"}
LOST_IN_CSV = CODES
"""A fit on CSV sees these as text. Nor can CSV tell a blank category from a missing one."""


def awkward_table(seed):
    """Every kind of column comes up in every five seeds."""
    rng = np.random.default_rng(seed)
    kinds = np.random.default_rng(seed // 5).permutation(list(COLUMNS))[seed % 5 :: 5]
    columns, y = {}, rng.random(N_ROWS)
    for kind in kinds.tolist():
        ks = rng.integers(30, size=N_ROWS).tolist()
        values, dtype = COLUMNS[kind](ks)
        is_present = rng.random(N_ROWS) >= rng.choice([0, 0.15])
        columns[kind] = pd.Series(values, dtype=dtype).where(is_present)
        y += rng.random(30)[ks]
    return pd.DataFrame(columns), y


def respelled(frame, rng):
    """The same table with its columns in another order, and its words in other spellings."""
    frame = frame[rng.permutation(frame.columns)]
    if "words" in frame:
        changes = [str, str.upper, " {} ".format, lambda word: word.replace("'", "’")]
        words = frame["words"].map(lambda word: rng.choice(changes)(word), na_action="ignore")
        frame = frame.assign(words=words)
    return frame


def records(frame):
    return frame.astype(object).to_dict("records")


def write(frame, path):
    (frame.to_csv if path.endswith("csv") else frame.to_parquet)(path, index=False)
    return path


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["treeforge", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        if stop.value.code:
            raise ValueError(capsys.readouterr().err)

    return run


def fit(route, frame, y, run):
    codes = [name for name in frame if name in CODES]
    if route in ("frame", "records"):
        model = treeforge.DecisionTreeRegressor(categorical_features=codes, random_state=0)
        model.fit(frame if route == "frame" else records(frame), y).save("model.tforge")
    else:
        flags = [part for name in codes for part in ("--categorical", name)]
        path = write(frame.assign(y=y), f"train.{route}")
        run("fit", path, "--target", "y", "-a", "cart", "-o", "model.tforge", "--no-score", *flags)
    return treeforge.load("model.tforge")


def score(route, model, frame, run):
    if route == "frame":
        return model.predict(frame)
    if route == "records":
        return model.predict(records(frame))
    if route == "rows":
        return np.array(list(map(model.scorer().predict_one, records(frame))))
    numbered = frame.assign(row=range(len(frame)))  # a CSV row of empty cells would be skipped
    run("predict", "model.tforge", write(numbered, f"new.{route}"), "-o", "scores.parquet")
    return pd.read_parquet("scores.parquet")["prediction"].to_numpy()


def compare_routes(fitted_by, frame, y, rng, run):
    model = fit(fitted_by, frame, y, run)
    expected = score(fitted_by, model, frame, run)
    assert len(set(expected)) > 1
    new = respelled(frame, rng)
    for route in "frame", "records", "rows", "parquet", "csv":
        np.testing.assert_array_equal(score(route, model, new, run), expected, route)


@pytest.mark.parametrize("fitted_by", ["frame", "records", "csv", "parquet"])
@pytest.mark.parametrize("seed", range(10))
def test_every_route_gives_the_same_bits(seed, fitted_by, run):
    frame, y = awkward_table(seed)
    while True:
        try:
            return compare_routes(fitted_by, frame, y, np.random.default_rng(seed), run)
        except ValueError as error:
            hard = LOST_IN_CSV if fitted_by == "csv" else {"blanks"}
            named = [name for name in frame if name in hard and f"Column {name!r}" in str(error)]
            if not named:
                raise
            frame = frame.drop(columns=named)  # the others must still agree


def test_pandas_may_keep_the_spaces_that_the_command_line_dropped(run):
    rng = np.random.default_rng(0)
    jobs = rng.choice(["Private", "State-gov", "Self-emp", "?"], N_ROWS)
    rows = [
        f"{k % 7}, {job}, 2024-01-{k % 28 + 1:02}, {rng.random()}" for k, job in enumerate(jobs)
    ]
    Path("train.csv").write_text("\n".join(["age, job, day, y", *rows]))
    run("fit", "train.csv", "-t", "y", "-a", "cart", "-o", "model.tforge", "--no-score")
    run("predict", "model.tforge", "train.csv", "-o", "scores.parquet")
    scores = treeforge.load("model.tforge").predict(pd.read_csv("train.csv"))
    np.testing.assert_array_equal(scores, pd.read_parquet("scores.parquet")["prediction"])
    assert len(set(scores)) > N_ROWS // 2
