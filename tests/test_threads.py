"""Mapping on threads: order, errors, how many run at once, and how many are asked for."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Future

import pytest

from treeforge.threads import call_interruptibly, ordered_map, shrinking_shares


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_results_keep_their_order_and_threads_their_number(n_threads):
    running, crowds = set(), []

    def square(number):
        running.add(threading.get_ident())
        crowds.append(len(running))
        time.sleep(number % 3 / 1000)
        running.remove(threading.get_ident())
        return number * number

    assert list(ordered_map(square, range(40), n_threads)) == [n * n for n in range(40)]
    assert max(crowds) <= n_threads


def test_an_error_is_raised_and_later_tasks_are_dropped():
    begun = []

    def invert(number):
        begun.append(number)
        return 1 / (number - 3)

    with pytest.raises(ZeroDivisionError):
        list(ordered_map(invert, range(1000), 3))
    assert len(begun) < 20


def test_shares_cover_all_numbers_and_shrink():
    shares = list(shrinking_shares(range(5, 105), 4, 3, 20))
    assert [number for share in shares for number in share] == list(range(5, 105))
    assert list(map(len, shares)) == [20, 20, 15, 11, 8, 6, 5, 3, 3, 3, 3, 3]


def test_no_wait_is_untimed_and_a_tasks_own_timeout_gets_through(monkeypatch):
    """Only a timed wait lets Windows hear Ctrl-C."""
    timeouts, wait = [], threading.Condition.wait

    def noting_wait(condition, timeout=None):
        if isinstance(sys._getframe(1).f_locals.get("self"), Future):
            timeouts.append(timeout)
        return wait(condition, timeout)

    def time_out():
        time.sleep(0.25)
        raise TimeoutError("the task's")

    def keep_the_caller_waiting(number):
        time.sleep(0.02 if threading.current_thread() is threading.main_thread() else 0.2)

    monkeypatch.setattr(threading.Condition, "wait", noting_wait)
    with pytest.raises(TimeoutError, match="the task's"):
        call_interruptibly(time_out)
    list(ordered_map(keep_the_caller_waiting, range(2), 2))
    assert timeouts
    assert None not in timeouts


@pytest.mark.processes
def test_a_share_set_for_child_processes_does_not_slow_their_parent():
    code = """
import os, treeforge
os.environ["OMP_NUM_THREADS"] = "1"
from treeforge.threads import thread_count
assert thread_count(None) == thread_count(-1)
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"OMP_NUM_THREADS": ""}, check=True
    )


@pytest.mark.processes
@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_fork_meets_no_idle_threads_and_both_sides_go_on():
    code = """
import os, threading, time
from treeforge.threads import ordered_map
for _ in range(20):
    list(ordered_map(time.sleep, [0.001] * 8, 4))
    assert threading.active_count() > 1
    if not (child := os.fork()):
        os._exit(sum(ordered_map(abs, range(4), 3)))
    assert threading.active_count() == 1
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6
"""
    command = [sys.executable, "-W", "always", "-c", code]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.processes
def test_a_worker_keeps_to_the_share_that_it_was_started_with():
    code = "from treeforge.threads import thread_count; assert thread_count(None) == 1"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True
    )


ABANDONED = "kept = ordered_map(abs, range(99), 2); next(kept); print('ended')"
OUTLIVING = """
def work():
    threading.main_thread().join()
    print(*ordered_map(str, ['ended', ''], 2))
list(ordered_map(abs, range(9), 2))
threading.Thread(target=work).start()
"""


@pytest.mark.processes
@pytest.mark.parametrize("script", [ABANDONED, OUTLIVING])
def test_the_end_of_the_main_thread_neither_hangs_nor_breaks_a_map(script):
    code = f"import threading; from treeforge.threads import ordered_map\n{script}"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (ran.stdout.strip(), ran.stderr) == ("ended", "")
