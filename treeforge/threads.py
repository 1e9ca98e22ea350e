"""How many threads to use, and running work on them in a fixed order."""

import functools
import numbers
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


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


def ordered_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> Iterator[Result]:
    """`map` on threads. Only a few results wait at a time, so memory stays flat.

    The threads live for this call alone: a pool kept across a fork would hang in the child.
    """
    if min(n_threads, len(tasks)) <= 1:
        yield from map(function, tasks)
        return
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="treeforge")
    waiting: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            waiting.append(pool.submit(function, task))
            if len(waiting) > 2 * n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        # After Ctrl-C, running tasks end by themselves; they own all that they write to.
        pool.shutdown(wait=not waiting, cancel_futures=True)
