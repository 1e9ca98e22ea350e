"""Dask: a Parquet set beyond the workers' memory, the gain from a second worker, and the overhead.

Run `python -m bench.distributed`. At scale 1 it needs 5 GB of disk and, for the local fit that it
compares with, 14 GB of memory.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from bench.processes import peak_memory, reset_peak_memory, scratch
from bench.results import FOLDER, machine
from treeforge import RandomForestClassifier, distributed

WORKER_BYTES = 700_000_000
N_COLUMNS = 20
PART_ROWS = 125_000
GROUPS = 4
LONGER = 4  # times the rows, to show which overheads are fixed
NAMES = [f"x{column}" for column in range(N_COLUMNS)]


def make_rows(n_rows: int, seed: int, label: int | None = None) -> pd.DataFrame:
    """Two overlapping classes, in values that do not compress. By default the labels are mixed."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows) if label is None else np.full(n_rows, label)
    X = rng.random((N_COLUMNS, n_rows))
    X[:4] += 0.15 * y
    X[4] += 0.4 * y * (X[5] > 0.5)
    return pd.DataFrame(X.T, columns=NAMES).assign(y=y)


def write_parts(name: str, n_parts: int, part_rows: int, is_sorted: bool) -> Path:
    """A folder of Parquet. If `is_sorted`, each file holds one class."""
    folder = scratch() / name
    folder.mkdir()
    for part in range(n_parts):
        rows = make_rows(part_rows, part + 1, 2 * part // n_parts if is_sorted else None)
        rows.to_parquet(folder / f"{part:05}.parquet", compression=None, use_dictionary=False)
    return folder


@contextmanager
def cluster_of(n_workers: int, memory_limit: int) -> Iterator[Client]:
    """Single-thread worker processes on loopback, with their kernels and readers loaded."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(rehearse)
        small = write_parts(f"rehearsal-{client.id}", 2 * n_workers, 1000, False)
        share_of_ones(
            distributed.fit(RandomForestClassifier(4), dd.read_parquet(small), "y"), small
        )
        yield client


def rehearse() -> None:
    """Import and load all that a fit and a prediction need."""
    rows = make_rows(20_000, 0)
    forest = RandomForestClassifier(40, oob_score=True, min_samples_leaf=5, n_jobs=1)
    forest.fit(rows[NAMES], rows["y"]).predict(rows)
    distributed.predict(forest, dd.from_pandas(rows, 1))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def share_of_ones(forest: Any, folder: Path) -> float:
    """Score every row on the cluster; only the mean comes back."""
    return float(distributed.predict(forest, dd.read_parquet(folder)).mean().compute())


def read_matrix(folder: Path, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """All rows, with no second copy."""
    X, y, start = np.empty((n_rows, N_COLUMNS), order="F"), np.empty(n_rows, np.int8), 0
    for path in sorted(folder.iterdir()):
        part = pd.read_parquet(path)
        X[start : start + len(part)], y[start : start + len(part)] = part[NAMES], part["y"]
        start += len(part)
    return X, y


def beyond_memory(scale: float) -> dict[str, Any]:
    """Fit and score a set that is sorted by label and, at scale 1, thrice the workers' memory."""
    n_parts = 2 * int(np.ceil(scale * 3 * WORKER_BYTES / (8 * N_COLUMNS * PART_ROWS)))
    folder, n_rows = write_parts("large", n_parts, PART_ROWS, True), n_parts * PART_ROWS
    size = sum(path.stat().st_size for path in folder.iterdir())
    settings = {"n_estimators": 20, "min_samples_leaf": 20}
    forest = RandomForestClassifier(oob_score=True, **settings)
    with cluster_of(2, WORKER_BYTES) as client:
        workers, idle = set(client.nthreads()), reset_peak_memory()
        _, fit_seconds = timed(
            lambda: distributed.fit(forest, dd.read_parquet(folder), "y", groups=GROUPS)
        )
        _, score_seconds = timed(lambda: share_of_ones(forest, folder))
        figures = {
            **settings,
            "groups": GROUPS,
            "rows": n_rows,
            "parquet_bytes": size,
            "times_the_workers_memory": size / (2 * WORKER_BYTES),
            "fit_seconds": fit_seconds,
            "predict_seconds": score_seconds,
            "workers_lost": len(workers - set(client.nthreads())),
            "worker_limit_bytes": WORKER_BYTES,
            "worker_peak_bytes": max(client.run(peak_memory).values()),
            "client_growth_bytes": peak_memory() - idle,
            "sampling_rate": forest.sampling_rate_,
            "out_of_bag_accuracy": forest.oob_score_,
        }
    local = RandomForestClassifier(max_samples=forest.sampling_rate_, **settings)
    _, local_seconds = timed(lambda: local.fit(*read_matrix(folder, n_rows)))
    test = make_rows(200_000, 0)
    ours, theirs = (model.predict(test[NAMES]) == test["y"] for model in (forest, local))
    return figures | {
        "local_fit_seconds": local_seconds,
        "test_accuracy": ours.mean(),
        "local_test_accuracy": theirs.mean(),
        "standard_error_of_the_difference": (ours.astype(int) - theirs).sem(),
    }


def scaling(scale: float) -> dict[str, Any]:
    """The same work on one and two workers, and on as many local threads. All read the files."""
    train = write_parts(f"train-{scale}", 4, max(500, int(scale * 75_000)), False)
    fresh = write_parts(f"fresh-{scale}", 16, max(500, int(scale * PART_ROWS)), False)

    def fit_here(n_jobs: int) -> Any:
        rows = pd.read_parquet(train)
        return RandomForestClassifier(min_samples_leaf=5, n_jobs=n_jobs).fit(rows[NAMES], rows["y"])

    def fit_there() -> Any:
        return distributed.fit(
            RandomForestClassifier(min_samples_leaf=5), dd.read_parquet(train), "y"
        )

    def measure(count: int) -> dict[str, float]:
        local, local_fit = timed(lambda: fit_here(count))
        _, local_predict = timed(
            lambda: [local.predict(pd.read_parquet(p)) for p in fresh.iterdir()]
        )
        with cluster_of(count, 4 * WORKER_BYTES):
            forest, fit = timed(fit_there)
            _, predict = timed(lambda: share_of_ones(forest, fresh))
        test = make_rows(1000, 0)
        if not np.array_equal(forest.predict_proba(test), local.predict_proba(test)):
            raise AssertionError("The cluster's forest differs from the local one.")
        return {
            "fit_seconds": fit,
            "local_fit_seconds": local_fit,
            "fit_overhead": fit / local_fit - 1,
            "predict_seconds": predict,
            "local_predict_seconds": local_predict,
            "predict_overhead": predict / local_predict - 1,
        }

    rounds = [(measure(1), measure(2)) for _ in range(3)]
    one, two = (
        {name: float(np.median([run[name] for run in runs])) for name in runs[0]}
        for runs in zip(*rounds, strict=True)
    )
    gains = {
        f"{job}_speed_up": one[f"{job}_seconds"] / two[f"{job}_seconds"]
        for job in ("fit", "predict")
    }
    return {"one_worker": one, "two_workers": two, **gains}


def idle_cores(scale: float) -> float:
    """The CPU that the scheduler and two workers use with nothing to do."""
    with cluster_of(2, WORKER_BYTES) as client:

        def used() -> float:
            return time.process_time() + sum(client.run(time.process_time).values())

        before, (_, seconds) = used(), timed(lambda: time.sleep(5 * scale))
        return (used() - before) / seconds


def main() -> None:
    """Measure, print and store."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    scale = parser.parse_args().scale
    if scale <= 0:
        parser.error("--scale must be above 0")
    rehearse()
    figures = {"scale": scale, "machine": machine(), "scaling": scaling(scale)}
    figures["scaling_longer"], figures["idle_cores"] = scaling(LONGER * scale), idle_cores(scale)
    print(json.dumps(figures, indent=1), flush=True)
    figures["beyond_memory"] = beyond_memory(scale)
    print(json.dumps({"beyond_memory": figures["beyond_memory"]}, indent=1))
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "distributed.json").write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
