import signal
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from treeforge.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def attempt(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def attempt(line):
        monkeypatch.setattr(sys, "argv", ["treeforge", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return attempt


@pytest.fixture
def run(attempt):
    def run(line):
        outcome = attempt(line)
        assert outcome.status == 0, outcome.err
        return outcome.out

    return run


@pytest.fixture
def people(tmp_path):
    """Also saved as people.csv and people.parquet."""
    rng = np.random.default_rng(0)
    n = 400
    frame = pd.DataFrame(
        {
            "id": [f"{k:04}" for k in range(n)],
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(40, 9, n).round(1)),
            "plan": rng.choice(["basic", "plus ", "pro", None], n),
            "since": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D"),
        }
    )
    frame["spend"] = (frame["age"].fillna(40) + 20 * (frame["plan"] == "pro")) / 3
    frame["left"] = np.where(frame["spend"] + rng.normal(size=n) > 14, "yes", "no")
    frame.to_csv(tmp_path / "people.csv", index=False)
    frame.to_parquet(tmp_path / "people.parquet")
    return frame
