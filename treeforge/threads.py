"""How many threads to use, and running work on them in a fixed order."""

import functools
import numbers
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 3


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
        share = os.environ.get("OMP_NUM_THREADS", "")
        if share.isdecimal() and int(share) > 0:
            return min(int(share), _usable_cores())
        return 1 if _in_joblib_thread() else _usable_cores()
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


def call_interruptibly(function: Callable[[], Result]) -> Result:
    """Call `function` while the main thread only waits, and so hears Ctrl-C during a kernel."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    pool = ThreadPoolExecutor(1, thread_name_prefix="treeforge")
    try:
        return pool.submit(function).result()
    finally:
        pool.shutdown(wait=False)


def _take_over(
    function: Callable[[Task], Result], waiting: deque[tuple[Task, Future[Result]]]
) -> bool:
    """Run the first task that no thread has begun, if there is one."""
    for position, (task, future) in enumerate(waiting):
        if future.cancel():
            done: Future[Result] = Future()
            done.set_result(function(task))
            waiting[position] = task, done
            return True
    return False


def ordered_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> Iterator[Result]:
    """`map` on threads, the caller's included. Few results wait at a time, so memory stays flat.

    The threads live for this call alone: a pool kept across a fork would hang in the child.
    """
    if min(n_threads, len(tasks)) <= 1:
        yield from map(function, tasks)
        return
    pool = ThreadPoolExecutor(n_threads - 1, thread_name_prefix="treeforge")
    unsent = iter(tasks)
    waiting: deque[tuple[Task, Future[Result]]] = deque()
    try:
        for _ in tasks:
            for task in islice(unsent, _TASKS_PER_THREAD * n_threads - len(waiting)):
                waiting.append((task, pool.submit(function, task)))
            while not waiting[0][1].done() and _take_over(function, waiting):
                pass
            yield waiting.popleft()[1].result()
    finally:
        # After Ctrl-C, running tasks end by themselves; they own all that they write to.
        pool.shutdown(wait=not waiting, cancel_futures=True)
