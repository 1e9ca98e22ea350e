"""Mapping on threads: order, errors, how many run at once, and how many are asked for."""

import os
import subprocess
import sys
import threading
import time

import pytest

from treeforge.threads import ordered_map, shrinking_shares, thread_count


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


def test_a_share_set_for_child_processes_does_not_slow_their_parent(monkeypatch):
    before = thread_count(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == before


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
