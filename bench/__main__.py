"""Measure treeforge against its peers."""

import argparse
import logging
import os
import sys
import time
import warnings
from pathlib import Path

from bench import results, summary, tables
from bench.datasets import SCALE_VARIABLE
from bench.measure import OURS, measure
from bench.rows import select


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="globs or parts of row names, such as 'forest-fit/*' or adult")
    add(
        "--threads",
        type=lambda text: sorted({int(count) for count in text.split(",")}),
        default=f"1,{os.cpu_count()}",
        help="thread counts (default: %(default)s)",
    )
    add("--quick", action="store_true", help="only a selection that takes a few minutes")
    add("--list", action="store_true", help="name the rows and stop")
    add("--ours-only", action="store_true", help="run no peers, for tuning")
    add("--scale", type=float, default=1.0, help="multiply all row counts, for a smoke test")
    add("--results", type=Path, help="the folder for results (default: bench/results)")
    add("--tracebacks", action="store_true", help="show where a side failed")
    return parser


def main() -> int:
    """Run the chosen rows, and fail if treeforge failed in any."""
    parser = _parser()
    options = parser.parse_args()
    for pattern in options.rows:
        if not select([pattern], options.quick):
            parser.error(f"no row matches {pattern!r}; see --list")
    rows = select(options.rows, options.quick)
    if options.list:
        print("\n".join(f"{row.name:<40} {row.about}" for row in rows))
        return 0
    if options.tracebacks:
        logging.getLogger("bench").addHandler(logging.StreamHandler())
        logging.getLogger("bench").setLevel(logging.DEBUG)
    warnings.simplefilter("ignore")
    os.environ[SCALE_VARIABLE] = str(options.scale)
    # Shrunken or one-sided runs must not replace figures that get published.
    trial = options.ours_only or options.scale != 1
    folder = options.results or (results.FOLDER / "trial" if trial else results.FOLDER)
    machine, records = results.machine(), []
    for row in rows:
        start = time.perf_counter()
        for record in measure(row, options.threads, options.ours_only):
            took = time.perf_counter() - start
            results.save(record | {"machine": machine, "took": took}, folder)
            print(f"[{took:3.0f} s] {tables.progress(record)}", file=sys.stderr, flush=True)
            records.append(record)
    print(f"\n{tables.details(records)}\n\n{summary.tables_of(records)}")
    return int(any("status" in record["sides"][OURS] for record in records))


if __name__ == "__main__":
    sys.exit(main())
