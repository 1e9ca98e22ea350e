"""What waits until it is needed: attributes, a package's names, and optional libraries."""

import functools
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import treeforge.forks  # noqa: F401 (a fork must not meet one of these imports half done)

# This cannot wait. A local Dask cluster sets it to 1 for its workers and leaves it so, perhaps
# between `import treeforge`, which runs this module, and the first use of threads.
OMP_NUM_THREADS = os.environ.get("OMP_NUM_THREADS", "")

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """The standard one without Python 3.11's lock, which a fork can inherit held.

        Threads that ask at once may each compute the value, but all get the first that is stored.
        """

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


def lazy_names(
    package: str, homes: Mapping[str, str], modules: tuple[str, ...] = ()
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` maps each name to the module that has it.

    `dir` leaves out the `modules`: `help` fetches all that it lists, and one may need an extra.
    """

    def find(name: str) -> Any:
        if name in modules:
            return import_module(f"{package}.{name}")
        if name in homes:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: list(homes)


def require(module: str, extra: str | None = None) -> Any:
    """An optional module, or an error that says how to install it or the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        library = module.partition(".")[0]
        advice = f"Run: pip install {library}"
        if extra:  # cmd.exe knows no single quotes
            advice = (
                f'Run pip install ".[{extra}]" in a clone of treeforge, or '
                f'pip install "treeforge[{extra}] @ git+URL" with the repository\'s URL.'
            )
        raise ModuleNotFoundError(f"This needs {library}. {advice}", name=error.name) from error
