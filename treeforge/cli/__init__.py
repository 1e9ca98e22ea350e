"""The `treeforge` command. Each subcommand imports what it needs when it runs."""

import io
import signal
import sys
import threading
import warnings
from typing import NoReturn

from treeforge.cli.commands import app

_USERS_ERRORS = (ValueError, TypeError, OSError, ModuleNotFoundError, MemoryError)


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit: with 1 if it failed, with 2 if it was misused."""
    if threading.current_thread() is threading.main_thread():
        # Unwinding removes a half-written output.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # names and categories may be in any script
    warnings.formatwarning = lambda message, *_, **__: f"treeforge: warning: {message}\n"
    # The commands judge the whole table, where an estimator would judge each batch.
    warnings.filterwarnings("ignore", "(?s).*explain.check_data")
    try:
        status = app(sys.argv[1:] or ["--help"], "treeforge", standalone_mode=False)
    except _USERS_ERRORS as error:
        _fail(_message(error), 1)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's releases differ in its errors' class
            raise
        _fail(f"{error.format_message()} See --help.", 2)
    sys.exit(status or 0)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory."
    first, *others = str(error).strip().splitlines() or [type(error).__name__]
    return f"{first}\n{' '.join(others)}".strip()


def _fail(message: str, status: int) -> NoReturn:
    print(f"treeforge: {message}", file=sys.stderr)
    sys.exit(status)
