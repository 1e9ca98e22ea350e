"""What a benchmark row is, and how its sides are measured against each other."""

import gc
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal

OURS = "treeforge"
SKLEARN = "scikit-learn"
INTELEX = "intelex"
YDF = "YDF"
ONNX = "ONNX Runtime"
FALLS_BACK = "falls back to scikit-learn"

SHORTEST_SAMPLE = 0.03  # seconds; quicker calls are repeated within a sample
LONG_RUN = 0.3  # seconds; past this, the first-call costs of a compiled peer no longer matter
OUT_OF_THE_RACE = 2.0  # times the fastest peer in the heat


class LeftOut(Exception):
    """A side that takes no part in a row; the message says why."""


@dataclass(frozen=True)
class Reading:
    """What a job returns if it measures itself, in place of being timed from outside."""

    value: float
    facts: dict[str, float] = field(default_factory=dict)


def timed(call: Callable[[], Any]) -> Reading:
    """Time one call, for a job that has something to prepare before each."""
    start = time.perf_counter()
    call()
    return Reading(time.perf_counter() - start)


@dataclass(frozen=True)
class Job:
    """The work to time, and how to get facts (score, nodes) from its outcome, untimed."""

    run: Callable[[], Any]
    describe: Callable[[Any], dict[str, float]] = lambda outcome: {}
    # A small run first, so that imports and worker pools cannot cost a peer the heat.
    rehearse: Callable[[], Any] = lambda: None


@dataclass(frozen=True)
class Row:
    """One workload. Lower values are better, and the ratio is the best peer's over ours."""

    name: str
    about: str
    job: Callable[[str, int], Job]  # from a side and a thread count; untimed
    peers: Sequence[str]
    unit: Literal["s", "B", "B a node", "B a row"] = "s"
    threads: Literal["each", "one", "most"] = "each"
    serial: Sequence[str] = ()  # sides without threads: their runs serve every thread count
    not_run: Sequence[str] = ()  # peers too slow for this row
    against: str | None = None  # the peer in the ratio, where a target names one
    floor: float | None = None  # the least ratio, if not that of the group
    limit: float | None = None  # the most that our own figure may be, in place of a floor
    warm_up: bool = True
    quick: bool = False

    def thread_counts(self, asked: Sequence[int]) -> Sequence[int]:
        """Those of the thread counts that this row is measured on."""
        return {"each": asked, "one": [1], "most": [max(asked)]}[self.threads]


@contextmanager
def refusing_fallback() -> Iterator[None]:
    """Stop scikit-learn-intelex when it logs that it hands a forest to scikit-learn."""

    def inspect(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if "ensemble" in message and "fallback" in message:
            raise LeftOut(FALLS_BACK)
        return False

    logger = logging.getLogger("sklearnex")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(inspect)
    try:
        yield
    finally:
        logger.removeFilter(inspect)
        logger.setLevel(level)


@dataclass
class Runner:
    """One side of a row on one thread count, with its samples so far."""

    row: Row
    side: str
    threads: int
    samples: list[Reading] = field(default_factory=list)
    facts: dict[str, float] = field(default_factory=dict)
    status: str = ""
    calls: int = 1
    seconds: float = 0.0
    once: bool = False

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except LeftOut as reason:
            self.status = str(reason)
        except ModuleNotFoundError as error:
            self.status = f"absent: no module {error.name}"
        except Exception as error:
            logging.getLogger("bench").debug("%s failed", self.side, exc_info=True)
            self.status = f"failed: {type(error).__name__}: {' '.join(str(error).split())[:100]}"

    def _sample(self) -> Any:
        run = self.job.run
        gc.disable()
        try:
            cpu, start = time.process_time(), time.perf_counter()
            for _ in range(self.calls):
                outcome = run()
            self.seconds = time.perf_counter() - start
            cores = (time.process_time() - cpu) / self.seconds
        finally:
            gc.enable()
        timed = Reading(self.seconds / self.calls, {"cores": cores})
        self.samples.append(outcome if isinstance(outcome, Reading) else timed)
        return outcome

    def heat(self) -> None:
        """Prepare, warm up and take the first sample."""
        with self._recording_failure():
            if self.side in self.row.not_run:
                raise LeftOut("not run")
            self.job = self.row.job(self.side, self.threads)
            with refusing_fallback():
                self.job.rehearse()
                self.facts = self.job.describe(self._sample())
            if self.row.warm_up and (self.side.startswith(OURS) or self.seconds < LONG_RUN):
                self.samples.clear()
                self._sample()
                if self.seconds < SHORTEST_SAMPLE and "cores" in self.samples[0].facts:
                    self.calls = math.ceil(SHORTEST_SAMPLE / self.seconds)
                    self.samples.clear()
                    self._sample()

    def again(self) -> None:
        """Take another sample, if still in the race."""
        if not self.status and not self.once:
            with self._recording_failure():
                self._sample()

    def result(self) -> dict[str, Any]:
        """The medians, or why there are none."""
        if self.status:
            return {"status": self.status}
        values = [sample.value for sample in self.samples]
        facts = {
            name: median(sample.facts[name] for sample in self.samples)
            for name in self.samples[0].facts
        }
        return {"value": median(values), "samples": values, "once": self.once} | facts | self.facts


def _retire_slow_peers(races: Mapping[int, Mapping[str, Runner]]) -> None:
    for race in races.values():
        peers = [runner for side, runner in race.items() if side != OURS and not runner.status]
        for peer in peers:
            fastest = min(other.samples[0].value for other in peers)
            peer.once = (
                peer.seconds > LONG_RUN and peer.samples[0].value > OUT_OF_THE_RACE * fastest
            )


def _results(races: Mapping[int, Mapping[str, Runner]], threads: int) -> dict[str, Any]:
    """Every side's result. A peer that threads only slow down gets its one-thread figure."""
    sides = {side: runner.result() for side, runner in races[threads].items()}
    for side, runner in races.get(1, {}).items():
        alone = runner.result()
        if side != OURS and alone.get("value", math.inf) < sides[side].get("value", 0):
            sides[side] = alone | {"one_thread": True}
    return sides


def measure(row: Row, threads: Sequence[int], ours_only: bool = False) -> list[dict[str, Any]]:
    """Run the sides in turn, round after round; return a record for each thread count."""
    peers = [peer for peer in row.peers if not ours_only or peer.startswith(OURS)]
    runners: dict[tuple[str, int], Runner] = {}
    races: dict[int, dict[str, Runner]] = {}
    for count in row.thread_counts(threads):
        for side in [OURS, *peers]:
            key = (side, 1 if side in row.serial else count)
            races.setdefault(count, {})[side] = runners.setdefault(key, Runner(row, *key))
    gc.collect()
    for runner in runners.values():
        runner.heat()
    if row.unit == "s":  # sizes in bytes hardly vary, and are read once
        _retire_slow_peers(races)
        rounds = 3 if sum(runner.seconds for runner in runners.values()) > 0.4 else 5
        for _ in range(rounds - 1):
            for runner in runners.values():
                runner.again()
    kept = "name", "about", "unit", "against", "floor", "limit"
    shared = {key: getattr(row, key) for key in kept}
    return [shared | {"threads": count, "sides": _results(races, count)} for count in races]
