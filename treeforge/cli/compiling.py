"""`treeforge warmup`."""

import importlib
import pkgutil

from treeforge import kernels
from treeforge._jit import cache
from treeforge._jit.compile import KERNELS, Kernel
from treeforge.learn.wiring import make_all_kernels
from treeforge.progress import Progress


def all_kernels() -> list[Kernel]:
    """Every entry point of the compiled code."""
    names = [info.name for info in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}.")]
    for name in (*names, "treeforge._jit.logarithm"):
        importlib.import_module(name)
    make_all_kernels()
    return [kernel for kernel in KERNELS if kernel.name.startswith("treeforge.")]


def warm_up() -> None:
    """Compile what the cache lacks, and fail if the result could not be kept."""
    found = all_kernels()
    with Progress(len(found), "kernels", "auto") as progress:
        for kernel in found:
            if not kernel.keep():
                raise OSError(
                    f"Cannot write to {cache.folder()}. Set TREEFORGE_CACHE_DIR to another folder."
                )
            progress.advance(1)
    print(f"{len(found)} kernels are compiled, in {cache.folder()}")
