"""Prediction: batches of arrays and frames, and single rows."""

import time
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

from bench.datasets import load, scaled, text, varied_rows
from bench.measure import ONNX, OURS, SKLEARN, YDF, Job, Reading, Row
from bench.models import FOREST_PEERS, Fitted, Spec, forest, shared, tree, with_threads

SIZES = {"100": 100, "10k": 10_000, "1m": 1_000_000, "10m": 10_000_000}
SHALLOW, FULL = forest("adult", 12, max_depth=8), forest("adult", 12)
SERVED = {"shallow": forest("adult", 100, max_depth=8), "full": forest("adult", 100)}
LARGE = forest("large-regression", 24, max_features=3)  # three million nodes
REQUESTS = 3_000


def batch_row(case: str, spec: Spec, size: str, container: str, **options: Any) -> Row:
    """Probabilities, or a regressor's means, for one batch; small batches differ each call."""
    from_array = container.startswith("float")
    fitted_on = "matrix" if from_array else container

    def job(side: str, threads: int) -> Job:
        rows = scaled(SIZES[size])
        pool = varied_rows(spec.data, max(rows, scaled(200_000)), container)
        batches = cycle([pool[at : at + rows] for at in range(0, len(pool) - rows + 1, rows)])
        fitted, split = shared(spec, side, threads, fitted_on), load(spec.data).split(fitted_on)
        method = "predict" if split.regression else "predict_proba"

        def run() -> Any:
            with_threads(fitted.model, threads)
            return fitted.call(method, next(batches))

        return Job(run, lambda output: fitted.facts(split), lambda: fitted.call(method, pool[:100]))

    group = "predict" if from_array else "frame-predict"
    sides = {"peers": [*FOREST_PEERS, ONNX]}
    if spec.family == "DecisionTree":
        sides = {"peers": [SKLEARN, ONNX], "serial": [SKLEARN]}
    return Row(f"{group}/{case}-{size}-{container}", str(spec), job, **sides | options)


def _latency(score: Callable[[Any], Any], requests: list[Any]) -> Reading:
    clock, nanoseconds = time.perf_counter_ns, []
    for request in requests:
        start = clock()
        score(request)
        nanoseconds.append(clock() - start)
    p50, p99 = np.percentile(nanoseconds, [50, 99]) / 1e9
    return Reading(p50, {"p99": p99})


def _onnx_scorer(fitted: Fitted, data: str, from_dict: bool) -> Callable[[Any], Any]:
    """The leanest way to call ONNX Runtime: text goes through plain dictionaries."""
    run, outputs, table = fitted.model.session.run, fitted.model.outputs[-1:], load(data).table
    if not from_dict:
        return lambda row: run(outputs, {"X": row})
    codes = {
        name: {value: code for code, value in enumerate(sorted(set(table[name])))}
        for name in text(table)
    }
    columns = [(name, codes.get(name)) for name in table]

    def score(row: dict[str, Any]) -> Any:
        values = [lookup[row[name]] if lookup else row[name] for name, lookup in columns]
        return run(outputs, {"X": np.array([values], np.float32)})

    return score


def one_row(case: str, spec: Spec, from_dict: bool) -> Row:
    """The median time to score one row, over varied rows."""

    def job(side: str, threads: int) -> Job:
        container = "pandas" if from_dict and side == OURS else "matrix"
        fitted = shared(spec, side, threads, container)
        if from_dict:
            requests = varied_rows(spec.data, scaled(REQUESTS), "pandas").to_dict("records")
        else:
            matrix = varied_rows(spec.data, scaled(REQUESTS), "float32")
            requests = list(matrix if side == OURS else matrix[:, None, :])
        if side == OURS:
            score = fitted.model.scorer().predict_proba_one
        else:
            score = _onnx_scorer(fitted, spec.data, from_dict)
        split = load(spec.data).split(container)
        return Job(lambda: _latency(score, requests), lambda reading: fitted.facts(split))

    name = f"{'one-dict' if from_dict else 'one-row'}/{case}"
    return Row(name, str(spec), job, [ONNX], serial=[OURS], quick=case == "shallow")


SLOW_AT_10M = [SKLEARN, ONNX]  # the rows of a million show where they stand

ROWS = [
    *(
        batch_row(case, spec, size, dtype, quick=size != "1m" and dtype == "float32")
        for size in ("100", "10k", "1m")
        for dtype in ("float32", "float64")
        for case, spec in (("shallow", SHALLOW), ("full", FULL))
    ),
    batch_row("100-shallow", SERVED["shallow"], "1m", "float32"),
    batch_row("100-full", SERVED["full"], "1m", "float32", not_run=[ONNX]),
    batch_row("100-flights", forest("flights", 100), "1m", "float32", not_run=[ONNX, YDF]),
    batch_row("large", LARGE, "100", "float32", not_run=[ONNX, YDF]),
    batch_row("large", LARGE, "10k", "float32", not_run=[ONNX, YDF]),
    batch_row("one-tree", tree("adult"), "1m", "float32", quick=True),
    batch_row("one-tree", tree("adult"), "1m", "float64"),
    batch_row("flights", forest("flights", 8), "1m", "float32"),
    batch_row("regression", forest("regression", 8), "1m", "float64"),
    batch_row("many-class", forest("many-class", 8, max_depth=10), "1m", "float32"),
    batch_row("shallow", forest("adult", 8, max_depth=8), "10m", "float64", not_run=SLOW_AT_10M),
    batch_row("full", forest("adult", 8), "10m", "float32", not_run=[*SLOW_AT_10M, YDF]),
    batch_row("full", FULL, "10k", "pandas", quick=True),
    batch_row("full", FULL, "10k", "polars"),
    batch_row("diamonds", forest("diamonds", 8, max_depth=10), "1m", "pandas"),
    batch_row("diamonds", forest("diamonds", 8, max_depth=10), "1m", "polars"),
    *(one_row(case, spec, mapping) for mapping in (False, True) for case, spec in SERVED.items()),
]
