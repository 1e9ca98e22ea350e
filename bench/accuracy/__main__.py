"""Measure held-out loss and fitting time against scikit-learn's default forest.

Peers' results are saved and reused. treeforge's are measured anew unless --reuse says otherwise.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from bench.accuracy.report import report
from bench.accuracy.sides import BASELINE, OURS, SIDES, Record
from bench.accuracy.tables import N_FOLDS, SETS, TABLES, Fold

_WARM_UP_ROWS = 300

Key = tuple[str, int, str, int]
"""Table, fold, side and threads."""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    add = parser.add_argument
    add("--tables", nargs="+", choices=[*SETS, *TABLES], default=list(SETS), metavar="NAME")
    add("--sides", nargs="+", choices=SIDES, default=[s for s in SIDES if s != "search"])
    add("--folds", type=int, choices=range(1, N_FOLDS + 1), default=N_FOLDS)
    add("--threads", type=int, default=1)
    add("--results", type=Path, default=Path("bench/results/accuracy.jsonl"))
    add("--reuse", choices=("nothing", "peers", "all"), default="peers")
    add("--clock", choices=("seconds", "cpu_seconds"), default="seconds")
    return parser.parse_args()


def _read(path: Path) -> dict[Key, Record]:
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {(r["table"], r["fold"], r["side"], r["threads"]): r for r in records}


def _warm_up(side: str, fold: Fold, threads: int, baseline: Record) -> None:
    """Load or compile the kernels that the fold needs, before the clock runs."""
    firsts = np.unique(fold.y, return_index=True)[1] if not fold.is_regression else []
    rows = np.union1d(np.arange(_WARM_UP_ROWS), firsts).astype(int)
    SIDES[side](fold._replace(X=fold.X.iloc[rows], y=fold.y[rows]), threads, baseline)


def main() -> None:
    """Measure what is asked for and not saved, and print the tables."""
    options = _arguments()
    names = [t.name for name in options.tables for t in SETS.get(name) or [TABLES[name]]]
    reused = {"nothing": (), "peers": set(SIDES) - set(OURS), "all": SIDES}[options.reuse]
    saved, shown = _read(options.results), []
    options.results.parent.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(names):
        for number, fold in zip(range(options.folds), TABLES[name].folds(), strict=False):
            for side in dict.fromkeys([BASELINE, *options.sides]):
                key = (name, number, side, options.threads)
                if side not in reused or key not in saved:
                    baseline = saved.get((name, number, BASELINE, options.threads), {})
                    if side in OURS and number == 0:
                        _warm_up(side, fold, options.threads, baseline)
                    saved[key] = dict(zip(("table", "fold", "side", "threads"), key, strict=True))
                    saved[key] |= SIDES[side](fold, options.threads, baseline)
                    with options.results.open("a") as file:
                        print(json.dumps(saved[key]), file=file)
                shown.append(saved[key])
        print(name, file=sys.stderr)
    print(report(shown, options.clock))


if __name__ == "__main__":
    main()
