"""What a long call tells its user: a progress bar, once work has proved long, and warnings."""

import functools
import inspect
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, Self

from treeforge.forks import hold_across_forks
from treeforge.threads import ordered_map

Verbose = bool | int | str

_PATIENCE_SECONDS = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@functools.cache
def _bar_class() -> Any:
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    class Bar(tqdm):
        """Takes tqdm's lock for threads, but not that for processes, which a fork can jam."""

    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    hold_across_forks(Bar.get_lock())
    return Bar


class Progress:
    """A context manager that counts work done.

    `verbose="auto"` shows a bar for long work on a terminal or in a notebook; otherwise `verbose`
    is a truth value.
    """

    def __init__(self, total: int | None, unit: str, verbose: Verbose) -> None:
        self._total, self._unit, self._verbose = total, unit, verbose
        self._due = time.monotonic() + (_PATIENCE_SECONDS if verbose == "auto" else 0.0)
        self._done = 0
        self._bar: Any = None

    def advance(self, amount: int) -> None:
        """Count `amount` more units as done."""
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif self._verbose and time.monotonic() >= self._due:
            if self._verbose != "auto" or _is_watched():
                unit = f" {self._unit}"
                self._bar = _bar_class()(total=self._total, initial=self._done, unit=unit)
            self._verbose = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()


def run_on_rows(
    work: Callable[[int, int], None], n_rows: int, size: int, n_threads: int, verbose: Verbose
) -> None:
    """Call `work(start, stop)` on threads for each run of `size` rows, and show the progress."""

    def run(start: int) -> int:
        stop = min(start + size, n_rows)
        work(start, stop)
        return stop - start

    with Progress(n_rows, "rows", verbose) as progress:
        for done in ordered_map(run, range(0, n_rows, size), n_threads):
            progress.advance(done)


def warn_caller(message: str) -> None:
    """Give a warning that points at the line which called into treeforge."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("treeforge."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
