"""Measure CausalForest's errors, intervals and fitting time against grf's and EconML's.

Peers' results are saved and reused. grf needs `Rscript` on the path, with its package installed.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.processes import output_of, peak_memory, reset_peak_memory, scratch

N_TREES, N_NEW_ROWS, Z_95 = 1000, 1000, 1.959964


class Table(NamedTuple):
    """Simulated rows, with the effect that made them."""

    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray


SIMULATIONS = {"steps": 5000, "no effect": 5000, "confounded": 5000, "dose": 2000, "rare": 2000}
"""Each one's training rows."""


def simulate(name: str, n_rows: int, seed: int) -> Table:
    """y = base + (treatment - 1/2) * effect + noise, on uniform columns."""
    rng = np.random.default_rng([seed, n_rows, list(SIMULATIONS).index(name)])
    X = rng.random((n_rows, 20 if name == "rare" else 10))
    x, noise = X.T, rng.normal(size=n_rows)
    wave, step = np.sin(np.pi * x[0] * x[1]), 1 + 1 / (1 + np.exp(-20 * (x[:2] - 1 / 3)))
    if name == "steps":
        effect, expected, base = step[0] * step[1], 0.5, 0.0
    elif name == "no effect":
        effect, expected, base = 0 * x[0], (1 + 20 * x[0] * (1 - x[0]) ** 3) / 4, 2 * x[0] - 1
    elif name == "confounded":
        effect, expected = (x[0] + x[1]) / 2, wave.clip(0.1, 0.9)
        base = wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2
    elif name == "dose":
        effect, expected, base = 2 * x[0] * x[1], 2 * x[2] + x[0], 3 * x[2] + np.abs(x[3] - 0.5)
    else:
        effect, expected, base = 1.0 * (x[0] > 0.6), 0.05 + 0.2 * x[1], 2 * x[1] + x[2]
        noise *= 0.5 + x[3]
    is_dose = name == "dose"
    treatment = expected + rng.normal(size=n_rows) if is_dose else rng.random(n_rows) < expected
    return Table(X, base + (treatment - 0.5) * effect + noise, 1.0 * treatment, effect)


_GRF = """
a <- commandArgs(TRUE); d <- as.matrix(read.csv(a[1])); threads <- as.integer(a[3])
invisible(loadNamespace("grf"))
t <- system.time(f <- grf::causal_forest(d[, -(1:2)], d[, 1], d[, 2],
    num.trees = as.integer(a[4]), num.threads = threads, seed = as.integer(a[5])))
p <- predict(f, as.matrix(read.csv(a[2])), estimate.variance = TRUE, num.threads = threads)
cat(t[["elapsed"]], t[["user.self"]] + t[["sys.self"]],
    p$predictions, sqrt(p$variance.estimates))
"""

Result = tuple[float, float, np.ndarray, np.ndarray]
"""Seconds and CPU seconds of the fit; the new rows' effects and standard errors."""


def _grf(table: Table, new: np.ndarray, threads: int, seed: int) -> Result:
    files = [str(scratch() / name) for name in ("fit.R", "rows.csv", "new.csv")]
    Path(files[0]).write_text(_GRF)
    pd.DataFrame(np.c_[table.y, table.treatment, table.X]).to_csv(files[1], index=False)
    pd.DataFrame(new).to_csv(files[2], index=False)
    printed = output_of(["Rscript", *files, str(threads), str(N_TREES), str(seed)])
    seconds, cpu_seconds, *by_row = map(float, printed.split())
    return seconds, cpu_seconds, *np.reshape(by_row, (2, -1))


def _timed(fit: Any, *arguments: Any, **options: Any) -> tuple[float, float]:
    start, cpu_start = time.perf_counter(), time.process_time()
    fit(*arguments, **options)
    return time.perf_counter() - start, time.process_time() - cpu_start


def _econml(table: Table, new: np.ndarray, threads: int, seed: int) -> Result:
    """Like the others, it centres with forests of a quarter as many trees in all."""
    from econml.dml import CausalForestDML
    from sklearn.ensemble import RandomForestRegressor

    centring = RandomForestRegressor(N_TREES // 8, min_samples_leaf=5, max_samples=0.5)
    centring.set_params(n_jobs=threads, random_state=seed)
    model = CausalForestDML(
        model_y=centring, model_t=centring, n_estimators=N_TREES, n_jobs=threads, random_state=seed
    )
    times = _timed(model.fit, table.y, table.treatment, X=table.X)
    return *times, model.effect(new), model.effect_inference(new).stderr


def _ours(threads: int, seed: int) -> Any:
    from treeforge import CausalForest

    return CausalForest(N_TREES, n_jobs=threads, random_state=seed)


def _treeforge(table: Table, new: np.ndarray, threads: int, seed: int) -> Result:
    model = _ours(threads, seed)
    times = _timed(model.fit, table.X, table.y, treatment=table.treatment)
    return *times, *model.predict(new, return_std=True)


SIDES = {"treeforge": _treeforge, "grf": _grf, "econml": _econml}


def _measure(side: str, name: str, seed: int, threads: int) -> dict[str, float]:
    table, new = simulate(name, SIMULATIONS[name], seed), simulate(name, N_NEW_ROWS, seed)
    seconds, cpu_seconds, effect, std = SIDES[side](table, new.X, threads, seed)
    miss = np.abs(effect - new.effect)
    return {
        "error": np.sqrt(np.mean(miss**2)),
        "cover": np.mean(miss <= Z_95 * std),
        "width": 2 * Z_95 * std.mean(),
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
    }


def effects(options: argparse.Namespace) -> pd.DataFrame:
    """Each side's error on new rows, the cover and width of its 95% intervals, and its time."""
    path, records = options.results, []
    path.parent.mkdir(parents=True, exist_ok=True)
    saved = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    for seed in range(options.seeds or 10):
        for name in options.simulations:
            for side in options.sides:
                key = {"side": side, "name": name, "seed": seed, "threads": options.threads}
                record = next((old for old in saved if key.items() <= old.items()), None)
                if record is None:
                    record = key | _measure(**key)
                    if side != "treeforge":
                        with path.open("a") as file:
                            print(json.dumps(record), file=file)
                records.append(record)
    by_side = pd.DataFrame(records).drop(columns=["seed", "threads"])
    return by_side.groupby(["name", "side"], sort=False).mean()


def averages(options: argparse.Namespace) -> pd.DataFrame:
    """How often the average effect's 95% interval holds the population's average effect."""
    rows = {}
    for name in options.simulations:
        truth, found = simulate(name, 10**6, 0).effect.mean(), []
        for seed in range(options.seeds or 200):
            table = simulate(name, options.rows or SIMULATIONS[name], seed)
            model = _ours(options.threads, seed).set_params(n_estimators=options.trees)
            average = model.fit(table.X, table.y, treatment=table.treatment).average_effect()
            found.append((average.effect - truth, average.std))
        miss, std = np.transpose(found)
        cover = np.mean(np.abs(miss) <= Z_95 * std)
        rows[name] = {"cover": cover, "bias": miss.mean(), "spread": miss.std(), "std": std.mean()}
    return pd.DataFrame(rows).T


def growth(options: argparse.Namespace) -> pd.DataFrame:
    """The time and memory of a fit, and of one on ten times the rows."""
    rows, fewer = {}, options.rows or 5000
    for n_rows in fewer, 10 * fewer:
        table = simulate("confounded", n_rows, 0)
        model = _ours(options.threads, 0).set_params(n_estimators=options.trees)
        before = reset_peak_memory()
        times = _timed(model.fit, table.X, table.y, treatment=table.treatment)
        rows[n_rows] = (*times, (peak_memory() - before) / 1e6)
    return pd.DataFrame(rows, index=["seconds", "cpu_seconds", "peak MB"]).T


def main() -> None:
    """Measure one part, and print its table."""
    parts = {part.__name__: part for part in (effects, averages, growth)}
    parser = argparse.ArgumentParser(prog="python -m bench.causal", description=__doc__)
    add = parser.add_argument
    add("part", nargs="?", choices=parts, default="effects")
    add("--simulations", nargs="+", choices=SIMULATIONS, default=list(SIMULATIONS))
    add("--sides", nargs="+", choices=SIDES, default=["treeforge", "grf"])
    add("--seeds", type=int, help="10 for effects, 200 for averages")
    add("--rows", type=int, help="for averages and growth")
    add("--trees", type=int, default=N_TREES, help="for averages and growth")
    add("--threads", type=int, default=1)
    add("--results", type=Path, default=Path("bench/results/causal.jsonl"))
    options = parser.parse_args()
    if "treeforge" in options.sides:  # load the kernels before the clock runs
        table = simulate("steps", 5000, 0)
        _ours(1, 0).set_params(n_estimators=8).fit(table.X, table.y, treatment=table.treatment)
    print(parts[options.part](options).round(3).to_string())


if __name__ == "__main__":
    main()
