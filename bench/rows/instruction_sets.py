"""Some rows again with AVX2 alone, which is what most laptops have, against AVX-512."""

import atexit
import os
import subprocess
import sys
from functools import cache

from llvmlite.binding import get_host_cpu_features

from bench.measure import OURS, Job, LeftOut, Reading, Row, Runner
from bench.processes import ROOT

AVX512 = f"{OURS}, AVX-512"
CASES = (
    "forest-fit/adult",
    "forest-fit/diamonds",
    "predict/shallow-1m-float32",
    "predict/full-1m-float32",
)


def serve() -> None:
    """For each row's name on standard input, time treeforge once and print the seconds."""
    from bench.rows import ROWS

    runners = {row.name: Runner(row, OURS, 1) for row in ROWS}
    for line in sys.stdin:
        runner = runners[line.strip()]
        runner.again() if runner.samples else runner.heat()
        print(runner.status or runner.samples[-1].value, flush=True)


@cache
def _worker(side: str) -> subprocess.Popen[str]:
    """A process compiles for one instruction set, so each side has its own."""
    worker = subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=os.environ | {"TREEFORGE_TARGET": "avx2" if side == OURS else ""},
    )
    atexit.register(worker.communicate)
    return worker


def _row(name: str) -> Row:
    def job(side: str, threads: int) -> Job:
        if not get_host_cpu_features().get("avx512f"):
            raise LeftOut("absent: needs AVX-512")
        worker = _worker(side)

        def run() -> Reading:
            print(name, file=worker.stdin, flush=True)
            return Reading(float(worker.stdout.readline()))

        return Job(run)

    about = f"{name}, compiled for AVX2"
    return Row(f"avx2/{name.replace('/', '-')}", about, job, [AVX512], threads="one")


ROWS = list(map(_row, CASES))
