"""The compile policy: `@kernel` for entry points, `@inline` for their helpers.

Both take their one signature from the annotations (see `memory`). Compiled code allocates nothing,
holds no lock, raises only for a bug, and is built when first used. A kernel is cached on its own;
another kernel calls it through a struct field, so that a fit compiles only the parts that it uses.
"""

import contextlib
import functools
import inspect
import signal
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from treeforge._jit import cache, machine_code
from treeforge._jit.machine_code import signature_of
from treeforge._jit.memory import RoutineType, SpanType, builtin, check_span
from treeforge._jit.target import IS_UNCOMPILED
from treeforge.forks import hold_across_forks
from treeforge.lazy import cached_property

if IS_UNCOMPILED:
    from treeforge._jit.uncompiled import functions as uncompiled

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: list["Kernel"] = []
"""Those of all the modules that have been imported."""

hold_across_forks(global_compiler_lock)
hold_across_forks(ffi.lib._lock)  # any thread takes it when it frees one of LLVM's objects


def inline(function: Function) -> Function:
    """A helper whose code is placed into each kernel that calls it."""
    if IS_UNCOMPILED:
        return uncompiled.as_helper(function)
    cache.note_source(function)
    compiled = functools.cache(lambda: machine_code.linkable(function))

    @builtin(function, lambda *args: signature_of(function))
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        library, description = compiled()
        context.add_linking_libs([library])
        return context.call_internal(builder, description, signature, args)

    return function


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("treeforge: compiling for this machine; later runs skip this.", file=sys.stderr)


@contextlib.contextmanager
def _using_llvm() -> Iterator[None]:
    """One thread at a time. Ctrl-C waits: llvmlite would free a half handed-over module twice."""
    with global_compiler_lock:
        handler, heard = signal.getsignal(signal.SIGINT), []
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield
            return
        signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if heard:
                handler(*heard[0])


def _ingredients(part: Any) -> Iterator[tuple[str | None, str]]:
    """The module and name of a function and of all that it closes over; for a constant, its text.

    They tell apart the kernels that one factory makes.
    """
    if isinstance(part, tuple):
        yield None, f"{len(part)} parts"
        for member in part:
            yield from _ingredients(member)
    elif inspect.isfunction(part):
        cache.note_source(part)
        code = part.__code__
        yield part.__module__, f"{code.co_qualname}:{code.co_firstlineno} {part.__annotations__}"
        yield from _ingredients(tuple(cell.cell_contents for cell in part.__closure__ or ()))
    else:
        yield None, repr(part)


class Kernel:
    """A function that is compiled, or read from the cache, on first use."""

    def __init__(self, function: Any, holds_gil: bool = False) -> None:
        self._function, self._holds_gil = function, holds_gil
        self._result: Any = None
        self.__doc__ = function.__doc__
        ingredients = list(_ingredients(function))
        self._description = repr(ingredients)
        self._modules = {module for module, _ in ingredients if module}
        if "<locals>" in function.__qualname__:  # loaded code is found by this name
            function.__qualname__ = f"{function.__name__}_{zlib.crc32(self._description.encode())}"
        KERNELS.append(self)

    @cached_property
    def name(self) -> str:
        """What the cache calls it. An edit to any source that it depends on changes the name."""
        key = cache.fingerprint(self._description, {__name__, *self._modules})
        return f"{self._function.__module__}.{self._function.__name__}-{key}"

    def _compile(self) -> Any:
        with _using_llvm():
            _announce_compiling()
            return machine_code.storable(self._function, self._holds_gil)

    def keep(self) -> bool:
        """Have it in the cache, without loading it. Returns whether that could be done."""
        return cache.load(self.name) is not None or cache.store(self.name, self._compile())

    def assembly(self) -> str:
        """Its machine code for the chosen target, as text."""
        with _using_llvm():
            return machine_code.assembly(self._function, self._holds_gil)

    def _load(self) -> Any:
        with _using_llvm():
            if self._result is None:
                if (stored := cache.load(self.name)) is None:
                    cache.store(self.name, stored := self._compile())
                self._result = machine_code.load(stored)
            return self._result

    @cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The compiled function itself, for callers that vouch for their arrays."""
        if IS_UNCOMPILED:
            return uncompiled.as_entry_point(self._function)
        return self._load().entry_point

    @cached_property
    def address(self) -> int:
        """Where other kernels call it."""
        if IS_UNCOMPILED:
            return uncompiled.address_of(self._function)
        result = self._load()
        with _using_llvm():
            return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    @cached_property
    def routine_type(self) -> RoutineType:
        """The type of the struct fields that can hold it."""
        return RoutineType(signature_of(self._function))

    @cached_property
    def _spans(self) -> list[tuple[int, SpanType]]:
        parameters = enumerate(signature_of(self._function).args)
        return [(position, kind) for position, kind in parameters if isinstance(kind, SpanType)]

    def __call__(self, *args: Any) -> Any:
        for position, span in self._spans:
            check_span(self._function.__code__.co_varnames[position], args[position], span)
        return self.unchecked(*args)


def kernel(function: Callable[..., Any]) -> Kernel:
    """An entry point. It releases the GIL while it runs."""
    return Kernel(function)


def brief_kernel(function: Callable[..., Any]) -> Kernel:
    """An entry point that keeps the GIL, because winning it back could take longer than the job."""
    return Kernel(function, holds_gil=True)
