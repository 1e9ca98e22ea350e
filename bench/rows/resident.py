"""What a large model in use holds as resident memory, for each of its nodes."""

import json
from functools import cache

from bench.datasets import load, scaled, varied_rows
from bench.measure import OURS, Job, Reading, Row
from bench.models import fit, forest
from bench.processes import call_afresh, reset_peak_memory, resident_memory, scratch

SPEC, BATCH = forest("large-regression", 100, max_features=3), 500_000


def print_forest_memory(threads: int, small_file: str, large_file: str) -> None:
    """In a fresh process, with data loaded and code warm: what a fit and a batch leave behind."""
    split, rows = load(SPEC.data).split(), varied_rows(SPEC.data, scaled(BATCH), "float64")
    small = fit(SPEC, OURS, split.head(2000), threads).model
    small.predict(rows[:20_000])
    before = reset_peak_memory()
    model = fit(SPEC, OURS, split, threads).model
    model.predict(rows)
    growth = resident_memory() - before
    small.save(small_file)
    model.save(large_file)
    print(json.dumps({"bytes": growth, "nodes": model.model_.forest.node_count}))


def print_scorer_memory(small_file: str, large_file: str) -> None:
    """In a fresh process, with code warm: what loading a scorer and using it leave behind."""
    from treeforge import Scorer

    rows = varied_rows(SPEC.data, 1000, "float64")
    Scorer.load(small_file)
    before = reset_peak_memory()
    scorer = Scorer.load(large_file)
    for row in rows:
        scorer.predict_one(row)
    print(json.dumps({"bytes": resident_memory() - before}))


def _files() -> list[str]:
    return [str(scratch() / f"{size}.tforge") for size in ("small", "large")]


@cache
def _fitted(threads: int) -> dict[str, float]:
    return call_afresh(print_forest_memory, threads, threads, *_files())


def _forest(threads: int) -> Reading:
    return Reading(_fitted(threads)["bytes"] / _fitted(threads)["nodes"])


def _scorer(threads: int) -> Reading:
    nodes = _fitted(threads)["nodes"]
    return Reading(call_afresh(print_scorer_memory, threads, *_files())["bytes"] / nodes)


ROWS = [
    Row(
        f"resident/{case}",
        about,
        lambda side, threads, read=read: Job(lambda: read(threads)),
        [],
        unit="B a node",
        threads="most",
        limit=limit,
        warm_up=False,
    )
    for case, about, read, limit in [
        ("forest", f"after a fit and a batch of {BATCH:,} rows, {SPEC}", _forest, 36),
        ("scorer", f"a loaded Scorer, {SPEC}", _scorer, 20),
    ]
]
