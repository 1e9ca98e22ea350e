"""`treeforge warmup`."""

import importlib
import pkgutil

from treeforge import kernels
from treeforge._jit import cache
from treeforge._jit.compile import Kernel
from treeforge.progress import Progress


def all_kernels() -> list[Kernel]:
    """Every entry point of the compiled code."""
    names = (info.name for info in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."))
    members = (value for name in names for value in vars(importlib.import_module(name)).values())
    return list(dict.fromkeys(value for value in members if isinstance(value, Kernel)))


def warm_up() -> None:
    """Compile what the cache lacks, and fail if the result could not be kept."""
    found = all_kernels()
    with Progress(len(found), "kernels", "auto") as progress:
        for kernel in found:
            if cache.load(kernel.name) is None:
                _ = kernel.unchecked
            if cache.load(kernel.name) is None:
                raise OSError(
                    f"Cannot write to {cache.folder()}. Set TREEFORGE_CACHE_DIR to another folder."
                )
            progress.advance(1)
    print(f"{len(found)} kernels are compiled, in {cache.folder()}")
