"""How many threads to use, and running work on them in a fixed order."""

import functools
import numbers
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 2
_MAX_THREADS = 4096
# Read once, as OpenMP does: a local Dask cluster sets it to 1 for its workers, and leaves it so.
_SHARE = os.environ.get("OMP_NUM_THREADS", "")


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
        if _SHARE.isdecimal() and int(_SHARE) > 0:
            return min(int(_SHARE), _usable_cores())
        return 1 if _in_joblib_thread() else _usable_cores()
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """Starts threads on demand and keeps them, since starting one costs as much as a small job."""
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="treeforge")


if hasattr(os, "register_at_fork"):  # a child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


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


def call_interruptibly(function: Callable[[], Result]) -> Result:
    """Call `function` while the main thread only waits, and so hears Ctrl-C during a kernel."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    return _pool().submit(function).result()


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
    function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> Iterator[Result]:
    """`map` on threads, the caller's included. Few results wait at a time, so memory stays flat."""
    n_helpers = min(n_threads, len(tasks)) - 1
    if n_helpers < 1:
        yield from map(function, tasks)
        return
    unsent, unbegun = iter(tasks), SimpleQueue[Any]()
    waiting: deque[Future[Result]] = deque()
    helpers: list[Future[None]] = []
    try:
        for _ in tasks:
            for task in islice(unsent, _TASKS_PER_THREAD * n_threads - len(waiting)):
                waiting.append(Future())
                unbegun.put((task, waiting[-1]))
            helpers = [helper for helper in helpers if not helper.done()]
            with suppress(RuntimeError):  # the pool is closed once the main thread has ended
                for _ in range(min(n_helpers - len(helpers), unbegun.qsize())):
                    helpers.append(_pool().submit(_help, function, unbegun))
            for task, future in _take_all(unbegun, until=waiting[0].done):
                future.set_result(function(task))
            yield waiting.popleft().result()
    finally:
        # After Ctrl-C, running tasks end by themselves; they own all that they write to.
        list(_take_all(unbegun))


def shrinking_shares(
    numbers: range, divisor: int, fewest: int, most: int = sys.maxsize
) -> Iterator[range]:
    """Each share is a fixed part of what is left, so that workers that take turns end together."""
    while numbers:
        size = min(max(len(numbers) // divisor, fewest), most)
        yield numbers[:size]
        numbers = numbers[size:]
