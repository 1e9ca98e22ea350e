"""The compile policy: `@kernel` for entry points, `@inline` for their helpers.

Both take their one signature from the annotations (see `memory`). Compiled code allocates nothing,
raises nothing and holds no lock, and is built only when first used. A kernel is cached on its own;
another kernel calls it through a struct field, so that a fit compiles only the parts that it uses.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from numba import config
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from treeforge._jit import cache
from treeforge._jit.memory import SpanType, builtin, check_span, numba_type

Function = TypeVar("Function", bound=Callable[..., Any])


class _KernelLibrary(codegen.JITCodeLibrary):
    """Optimised once, after inlining. Loops that gain from vectors use them explicitly."""

    def add_ir_module(self, module: Any) -> None:
        # Most loops are short. Unrolled, each gains a remainder loop whose exit is mispredicted.
        loop = module.add_metadata([module.add_metadata(["llvm.loop.unroll.runtime.disable"])])
        loop.operands = (loop, *loop.operands)  # LLVM wants it to begin with itself
        for block in (block for function in module.functions for block in function.blocks):
            if block.terminator.opname == "br":
                block.terminator.metadata["llvm.loop"] = loop
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(
            loop_vectorize=False, slp_vectorize=False, opt=2
        )
        passes.run(self._final_module, builder)


class _InlineLibrary(_KernelLibrary):
    """Only ever linked into a kernel, so neither optimised nor turned into machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _signature(function: Any) -> Any:
    *parameters, result = map(numba_type, get_type_hints(function, include_extras=True).values())
    return result(*parameters)


def _compile(function: Any, is_inline: bool, holds_gil: bool = False) -> Any:
    flags = compiler.Flags()
    flags.nrt = False
    flags.error_model = "numpy"
    flags.boundscheck = bool(config.BOUNDSCHECK)
    flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.no_cpython_wrapper = flags.no_compile = flags.forceinline = is_inline
    flags.release_gil = not holds_gil
    target, signature = cpu_target.target_context, _signature(function)
    library = (_InlineLibrary if is_inline else _KernelLibrary)(target.codegen(), function.__name__)
    library.enable_object_caching()
    return compiler.compile_extra(
        cpu_target.typing_context,
        target,
        function,
        signature.args,
        signature.return_type,
        flags,
        locals={},
        library=library,
    )


def inline(function: Function) -> Function:
    """A helper whose code is placed into each kernel that calls it."""
    compiled = functools.cache(lambda: _compile(function, is_inline=True))

    @builtin(function, lambda *args: _signature(function))
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled().library])
        return context.call_internal(builder, compiled().fndesc, signature, args)

    return function


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("treeforge: compiling for this machine; later runs skip this.", file=sys.stderr)


class Kernel:
    """A function that is compiled, or read from the cache, on first use."""

    def __init__(self, function: Any, holds_gil: bool = False) -> None:
        self._function, self._holds_gil = function, holds_gil
        self._result: Any = None
        self.__doc__ = function.__doc__
        # A kernel made by a factory is told apart by the helpers that it closes over.
        helpers = [cell.cell_contents for cell in function.__closure__ or ()]
        function.__qualname__ = ".".join([function.__name__, *(h.__name__ for h in helpers)])
        self.name = f"{function.__module__}.{function.__qualname__}"
        self._modules = {part.__module__ for part in (function, *helpers)}
        for module in self._modules:
            cache.note_source(module)

    def _load(self) -> Any:
        with global_compiler_lock:
            name = f"{self.name}-{cache.fingerprint(self._modules)[:24]}"
            if self._result is None and (stored := cache.load(name)) is not None:
                self._result = compiler.CompileResult._rebuild(cpu_target.target_context, *stored)
            if self._result is None:
                _announce_compiling()
                self._result = _compile(self._function, False, self._holds_gil)
                cache.store(name, self._result._reduce())
            return self._result

    @functools.cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The compiled function itself, for callers that vouch for their arrays."""
        return self._load().entry_point

    @functools.cached_property
    def address(self) -> int:
        """Where other kernels call it."""
        result = self._load()
        with global_compiler_lock:
            return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    @functools.cached_property
    def _spans(self) -> list[tuple[int, SpanType]]:
        parameters = enumerate(self._load().signature.args)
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
