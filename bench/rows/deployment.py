"""Whole processes and files: start-up, model size, and the command line."""

import json
import pickle
import zlib
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bench.datasets import load, scaled, varied_rows
from bench.measure import OURS, SKLEARN, Job, Reading, Row
from bench.models import Spec, shared
from bench.processes import last_json, run_python, scratch
from bench.rows.predicting import FULL, SERVED, SHALLOW

A_TENTH = f"{OURS}, a tenth of the rows"

SMALL_SCRIPT = """
import numpy as np
from {} import RandomForestClassifier
X = np.random.default_rng(0).normal(size=(1000, 10))
RandomForestClassifier(n_jobs=-1).fit(X, X[:, 0] + X[:, 1] > 0).predict(X)
"""
FIRST_SCORE = {
    OURS: """
import json, sys
from treeforge import Scorer
Scorer.load(sys.argv[1]).predict_proba_one(json.loads(sys.argv[2]))
""",
    SKLEARN: """
import json, pickle, sys
with open(sys.argv[1], "rb") as file:
    _, model = pickle.load(file)
model.set_params(n_jobs=1).predict_proba([json.loads(sys.argv[2])])
""",
}
PREDICT_FILE = {
    OURS: """
import sys
from treeforge.cli import main
sys.argv = ["treeforge", "predict", sys.argv[1], sys.argv[2], "-o", sys.argv[3]]
main()
""",
    SKLEARN: """
import pickle, sys
import pandas as pd
with open(sys.argv[1], "rb") as file:
    encoder, model = pickle.load(file)
rows = encoder.transform(pd.read_parquet(sys.argv[2]))
pd.DataFrame({"prediction": model.set_params(n_jobs=-1).predict(rows)}).to_parquet(sys.argv[3])
""",
}
PRINT_PEAK_AT_EXIT = """
import atexit, json
from bench.processes import peak_memory
atexit.register(lambda: print(json.dumps({"bytes": peak_memory()})))
"""


def _fresh_folder() -> Path:
    return Path(mkdtemp(dir=scratch()))


@cache
def _model_file(spec: Spec, side: str, container: str) -> Path:
    fitted, path = shared(spec, side, 1, container), _fresh_folder() / "model.tforge"
    if side == OURS:
        fitted.model.set_params(n_jobs=None).save(path)
    else:
        path = path.with_suffix(".pickle")
        path.write_bytes(pickle.dumps((fitted.encoder, fitted.model), pickle.HIGHEST_PROTOCOL))
    return path


def _facts(spec: Spec, side: str, container: str) -> dict[str, float]:
    return shared(spec, side, 1, container).facts(load(spec.data).split(container))


@cache
def _parquet_file(millions: int) -> Path:
    table = pa.Table.from_pandas(varied_rows("adult", scaled(1_000_000), "pandas"))
    path = _fresh_folder() / "rows.parquet"
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(millions):
            writer.write_table(table)
    return path


def _row(name: str, about: str, job: Any, **options: Any) -> Row:
    return Row(name, about, job, **{"peers": [SKLEARN], "threads": "most"} | options)


def script_row(case: str, cold: bool, floor: float) -> Row:
    """A small script from start to exit, with the compile cache filled or empty."""

    def job(side: str, threads: int) -> Job:
        script = SMALL_SCRIPT.format("treeforge" if side == OURS else "sklearn.ensemble")
        if cold:
            return Job(
                lambda: run_python(script, threads, TREEFORGE_CACHE_DIR=str(_fresh_folder()))
            )
        return Job(lambda: run_python(script, threads))

    about = "a script that fits and predicts 100 trees on 1,000 rows"
    return _row(f"start-up/{case}", about, job, floor=floor, warm_up=not cold, quick=not cold)


def first_score_row(case: str, spec: Spec) -> Row:
    """From the start of a process to its first score from a saved model."""

    def job(side: str, threads: int) -> Job:
        path, row = _model_file(spec, side, "matrix"), load(spec.data).numbers[-1].tolist()
        return Job(
            lambda: run_python(FIRST_SCORE[side], threads, path, json.dumps(row)),
            lambda output: _facts(spec, side, "matrix"),
        )

    return _row(f"start-up/first-score-{case}", str(spec), job, floor=1 / 0.6)


def file_size_row(case: str, spec: Spec) -> Row:
    """Our model file against scikit-learn's pickle, deflated at joblib's usual level."""

    def job(side: str, threads: int) -> Job:
        content = _model_file(spec, side, "matrix").read_bytes()
        size = len(content if side == OURS else zlib.compress(content, 3))
        return Job(lambda: Reading(size, _facts(spec, side, "matrix")))

    return _row(f"file-size/{case}", str(spec), job, unit="B", warm_up=False, quick=True)


def _predict_file(spec: Spec, side: str, millions: int, threads: int, prelude: str = "") -> Job:
    files = _model_file(spec, side, "pandas"), _parquet_file(millions)
    script = prelude + PREDICT_FILE[side]
    return Job(
        lambda: run_python(script, threads, *files, _fresh_folder() / "out.parquet"),
        lambda output: _facts(spec, side, "pandas"),
    )


def _command_memory(side: str, threads: int) -> Job:
    _predict_file(SHALLOW, OURS, 1, threads).run()  # compiling must not count as memory
    job = _predict_file(SHALLOW, OURS, 50 if side == OURS else 5, threads, PRINT_PEAK_AT_EXIT)
    return Job(lambda: Reading(last_json(job.run())["bytes"]))


ROWS = [
    script_row("warm-cache", cold=False, floor=1 / 1.5),
    script_row("cold-cache", cold=True, floor=1 / 10),
    *(first_score_row(case, spec) for case, spec in SERVED.items()),
    *(file_size_row(case, spec) for case, spec in SERVED.items()),
    _row(
        "command-line/predict",
        f"a million Parquet rows, against a pandas script; {FULL}",
        lambda side, threads: _predict_file(FULL, side, 1, threads),
        threads="each",
    ),
    _row(
        "command-line/memory",
        f"peak memory for 50 million Parquet rows, against 5 million; {SHALLOW}",
        _command_memory,
        peers=[A_TENTH],
        unit="B",
        floor=1 / 1.5,
        warm_up=False,
    ),
]
