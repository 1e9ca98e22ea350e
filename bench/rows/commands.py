"""The commands that read a model and a Parquet file, in this process and so without start-up."""

import contextlib
import io
from functools import cache

from bench.datasets import load, scaled, varied_rows
from bench.measure import OURS, Job, Row
from bench.models import Spec, forest, shared
from bench.processes import scratch
from bench.rows.predicting import SHALLOW

RANGES = forest("diamonds", 8, min_samples_leaf=5, quantiles=True)


@cache
def _files(spec: Spec, rows: int) -> tuple[str, str]:
    model, table = (scratch() / f"{spec.data}-{rows}.{kind}" for kind in ("tforge", "parquet"))
    shared(spec, OURS, 1, "pandas").model.save(model)
    frame = varied_rows(spec.data, scaled(rows), "pandas")
    target = load(spec.data).target
    frame.assign(outcome=target.take(range(len(frame)), mode="wrap")).to_parquet(table)
    return str(model), str(table)


def _row(case: str, spec: Spec, rows: int, command: str, *options: str) -> Row:
    def job(side: str, threads: int) -> Job:
        from treeforge.cli.commands import app

        output = ["-o", str(scratch() / "scores.parquet")] * (command == "predict")
        arguments = [command, *_files(spec, rows), *options, *output]

        def run() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                if status := app(arguments, "treeforge", standalone_mode=False):
                    raise RuntimeError(f"exit status {status}")

        return Job(run)

    about = f"treeforge {' '.join([command, *options])}, {rows:,} rows, {spec}"
    return Row(f"own/command-{case}-{rows}", about, job, [], threads="most")


ROWS = [
    row
    for rows in (1_000, 100_000)
    for row in (
        _row("evaluate", SHALLOW, rows, "evaluate", "--target", "outcome"),
        _row("check", SHALLOW, rows, "check"),
        _row("reasons", SHALLOW, rows, "predict", "--reasons", "3"),
        _row("interval", RANGES, rows, "predict", "--interval", "0.9"),
    )
]
