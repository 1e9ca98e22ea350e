"""Make a fork wait until no other thread is at work in treeforge under a process-wide lock.

A child has only the thread that forked, so a lock that another thread held stays held for ever.
"""

import _imp

# These hold locks of their own across a fork. Hooks run in reverse order, so ours, which waits for
# threads that may need those locks, has to be registered after theirs.
import concurrent.futures.thread  # noqa: F401
import functools
import logging  # noqa: F401
import os
import sys
import threading
import time
from contextlib import AbstractContextManager, ExitStack
from types import FrameType
from typing import Any

_PATIENCE_SECONDS = 60.0  # the other thread may be waiting for the one that forks
_SECONDS_BETWEEN_TRIES = 0.005

_locks: list[AbstractContextManager[Any]] = []
_this_thread = threading.local()


def hold_across_forks(lock: AbstractContextManager[Any]) -> None:
    """Have each fork take this reentrant lock, after those that were named earlier."""
    if lock not in _locks:
        _locks.append(lock)


def _holds_hidden_lock(frame: FrameType | None) -> bool:
    """Whether treeforge has led a thread into an import, or into a library's cached property.

    Python locks each module while it is imported, and in 3.11 each such property while it runs.
    """
    is_locked = False
    while frame is not None:
        code = frame.f_code
        is_locked |= code.co_filename.startswith("<frozen importlib") or code.co_name == "<module>"
        is_locked |= code is functools.cached_property.__get__.__code__
        if is_locked and str(frame.f_globals.get("__name__")).partition(".")[0] == "treeforge":
            return True
        frame = frame.f_back
    return False


def _take_locks() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with ExitStack() as held:
            for lock in _locks:
                held.enter_context(lock)
            _imp.acquire_lock()  # no import can begin now
            held.callback(_imp.release_lock)
            frames = sys._current_frames()
            del frames[threading.get_ident()]
            if not any(map(_holds_hidden_lock, frames.values())) or time.monotonic() > deadline:
                _this_thread.held = held.pop_all()
                return
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _release_locks() -> None:
    vars(_this_thread).pop("held", ExitStack()).close()  # Ctrl-C may have broken off the taking


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
