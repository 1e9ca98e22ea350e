"""How many threads to use, and running work on them in a fixed order."""

import functools
import numbers
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from treeforge.lazy import OMP_NUM_THREADS

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 2
_MAX_THREADS = 4096
_THREAD_NAME = "treeforge"
_SECONDS_BETWEEN_SIGNALS = 0.1
_SECONDS_TO_END = 0.5


@functools.cache
def _usable_cores() -> int:
    import joblib  # knows about affinity masks and container quotas

    return int(joblib.cpu_count())


def _in_joblib_thread() -> bool:
    joblib = sys.modules.get("joblib")
    return joblib is not None and bool(joblib.parallel.get_active_backend()[0].nesting_level)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for; negative values count back from all cores.

    None means the cores available to this process. Workers of joblib and Dask announce their share
    in `OMP_NUM_THREADS`.
    """
    if n_jobs is None:
        if OMP_NUM_THREADS.isdecimal() and int(OMP_NUM_THREADS) > 0:
            return min(int(OMP_NUM_THREADS), _usable_cores())
        return 1 if _in_joblib_thread() else _usable_cores()
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """Starts threads on demand and keeps them, since starting one costs as much as a small job."""
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix=_THREAD_NAME)


def _end_idle_threads() -> None:
    """Python warns about a fork while other threads exist. Busy ones are left to their work."""
    _pool().shutdown(wait=False)
    _pool.cache_clear()
    deadline = time.monotonic() + _SECONDS_TO_END
    for thread in threading.enumerate():
        if thread.name.startswith(f"{_THREAD_NAME}_") and thread is not threading.current_thread():
            # Linux counts a thread for a moment after it could be joined.
            listing = f"/proc/self/task/{thread.native_id}"
            while (thread.is_alive() or os.path.exists(listing)) and time.monotonic() < deadline:
                time.sleep(1e-4)


if hasattr(os, "register_at_fork"):  # a child would inherit a pool without its threads
    os.register_at_fork(before=_end_idle_threads, after_in_child=_pool.cache_clear)


def _result(future: Future[Result]) -> Result:
    """Waits in short spells, since Windows does not break off a wait for Ctrl-C."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_SECONDS_BETWEEN_SIGNALS)
    return future.result()


class Spares(Generic[Result]):
    """Working memory that threads take turns with, since fresh pages are slow.

    What a failed task took is not given back, so nothing is reused in a half-changed state.
    """

    def __init__(self) -> None:
        self._idle: list[Result] = []
        self.give_back = self._idle.append

    def take(self, make: Callable[..., Result], *arguments: Any) -> Result:
        """An idle one, or else `make(*arguments)`."""
        try:
            return self._idle.pop()
        except IndexError:
            pass
        return make(*arguments)

    def take_all(self) -> Iterator[Result]:
        """The idle ones, each of which is no longer offered to other threads."""
        with suppress(IndexError):
            while True:
                yield self._idle.pop()


def call_interruptibly(function: Callable[[], Result]) -> Result:
    """Call `function` while the main thread only waits, and so hears Ctrl-C during a kernel."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    try:
        future = _pool().submit(function)
    except RuntimeError:  # the pool is closed during a fork, and at exit
        return function()
    return _result(future)


def _help(function: Callable[[Task], Result], unbegun: SimpleQueue[Any]) -> None:
    """Never waits for more tasks: a map that its caller abandons would hold up the exit."""
    for task, future in _take_all(unbegun):
        try:
            future.set_result(function(task))
        except BaseException as error:
            future.set_exception(error)


def _take_all(
    unbegun: SimpleQueue[Any], until: Callable[[], bool] = lambda: False
) -> Iterator[Any]:
    with suppress(Empty):
        while not until():
            yield unbegun.get_nowait()


def ordered_map(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_threads: int,
    ahead: int = _TASKS_PER_THREAD,
) -> Iterator[Result]:
    """`map` on threads, the caller's included. At most `ahead` results a thread wait in memory."""
    n_helpers = min(n_threads, len(tasks)) - 1
    if n_helpers < 1:
        yield from map(function, tasks)
        return
    unsent, unbegun = iter(tasks), SimpleQueue[Any]()
    waiting: deque[Future[Result]] = deque()
    helpers: list[Future[None]] = []
    try:
        for _ in tasks:
            for task in islice(unsent, ahead * n_threads - len(waiting)):
                waiting.append(Future())
                unbegun.put((task, waiting[-1]))
            helpers = [helper for helper in helpers if not helper.done()]
            with suppress(RuntimeError):  # the pool is closed once the main thread has ended
                for _ in range(min(n_helpers - len(helpers), unbegun.qsize())):
                    helpers.append(_pool().submit(_help, function, unbegun))
            for task, future in _take_all(unbegun, until=waiting[0].done):
                future.set_result(function(task))
            yield _result(waiting.popleft())
    finally:
        # After Ctrl-C, running tasks end by themselves; they own all that they write to.
        list(_take_all(unbegun))


def run_all(function: Callable[[Task], object], tasks: Sequence[Task], n_threads: int) -> None:
    """Call `function` for its effects. No result waits, so no thread waits for a slower one."""
    for _ in ordered_map(function, tasks, n_threads, len(tasks)):
        pass


def shrinking_shares(
    numbers: range, divisor: int, fewest: int, most: int = sys.maxsize
) -> Iterator[range]:
    """Each share is a fixed part of what is left, so that workers that take turns end together."""
    while numbers:
        size = min(max(len(numbers) // divisor, fewest), most)
        yield numbers[:size]
        numbers = numbers[size:]
