"""Peak memory of a fit, and how time and memory grow with ten times the rows."""

import json
import time
from dataclasses import replace

from bench.datasets import load
from bench.measure import OURS, SKLEARN, Job, Reading, Row, refusing_fallback
from bench.models import FOREST_PEERS, fit, forest, node_count, trees_of
from bench.processes import call_afresh, peak_memory, reset_peak_memory

IN_PROPORTION = f"{OURS}, a tenth of the rows, in proportion"
SMALL, LARGE = forest("20k-rows", 8), forest("200k-rows", 8)


def print_fit_memory(side: str, data: str, trees: int, threads: int) -> None:
    """In a fresh process: how far a fit raises the peak, with data loaded and code warm."""
    spec, split = forest(data, trees), load(data).split()
    with refusing_fallback():
        fit(spec, side, split.head(2000), threads)
    before = reset_peak_memory()
    fitted = fit(spec, side, split, threads)
    growth = peak_memory() - before
    print(json.dumps({"bytes": growth} | fitted.facts(split)))


def _fit_memory(side: str, data: str, trees: int, threads: int) -> Reading:
    facts = call_afresh(print_fit_memory, threads, side, data, trees, threads)
    return Reading(facts.pop("bytes"), facts)


def memory_row(data: str, trees: int) -> Row:
    """The growth of peak resident memory during a forest's fit."""
    return Row(
        f"memory/{data}-{trees}-trees",
        str(forest(data, trees)),
        lambda side, threads: Job(lambda: _fit_memory(side, data, trees, threads)),
        FOREST_PEERS,
        unit="B",
        threads="most",
        against=SKLEARN,
        warm_up=False,
        quick=(data, trees) == ("adult", 40),
    )


def _work_growth(threads: int) -> dict[str, float]:
    small, large = (fit(s, OURS, load(s.data).split(), threads).model for s in (SMALL, LARGE))
    paths = [sum(int(t.n_node_samples.sum()) for t in trees_of(model)) for model in (small, large)]
    return {"path": paths[1] / paths[0], "size": node_count(large) / node_count(small)}


def _time_growth(side: str, threads: int) -> Job:
    spec, factor = (LARGE, 1.0) if side == OURS else (SMALL, _work_growth(threads)["path"])
    split = load(spec.data).split()

    def run() -> Reading:
        start = time.perf_counter()
        fitted = fit(spec, OURS, split, threads)
        return Reading(factor * (time.perf_counter() - start), fitted.facts(split))

    return Job(run)


def _memory_growth(side: str, threads: int) -> Job:
    spec, factor = (LARGE, 1.0) if side == OURS else (SMALL, _work_growth(threads)["size"])

    def run() -> Reading:
        reading = _fit_memory(OURS, spec.data, dict(spec.parameters)["n_estimators"], threads)
        return replace(reading, value=factor * reading.value)

    return Job(run)


def _thread_scratch() -> Reading:
    one, two = (_fit_memory(OURS, "1m-rows", 4, threads).value for threads in (1, 2))
    return Reading((two - one) / load("1m-rows").training_rows)


ROWS = [
    Row(
        "resident/thread-scratch",
        f"what a second thread adds to the peak of {forest('1m-rows', 4)}",
        lambda side, threads: Job(_thread_scratch),
        [],
        unit="B a row",
        threads="most",
        limit=50,
        warm_up=False,
    ),
    memory_row("adult", 40),
    memory_row("flights", 8),
    memory_row("adult", 100),
    memory_row("flights", 100),
    Row(
        "scaling/time",
        f"{LARGE}, against a tenth of the rows times the growth in total path length",
        _time_growth,
        [IN_PROPORTION],
        threads="most",
    ),
    Row(
        "scaling/memory",
        f"{LARGE}, against a tenth of the rows times the growth in nodes",
        _memory_growth,
        [IN_PROPORTION],
        unit="B",
        threads="most",
        warm_up=False,
    ),
]
