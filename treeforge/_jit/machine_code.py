"""From a Python function to machine code for the chosen target, through Numba's internals."""

import functools
from typing import Any, get_type_hints

from llvmlite import binding
from numba import config
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from treeforge._jit import shortcuts, target
from treeforge._jit.memory import mark_fields, numba_type


class _KernelLibrary(codegen.JITCodeLibrary):
    """Optimised once, after inlining. Loops that gain from vectors use them explicitly."""

    def add_ir_module(self, module: Any) -> None:
        # Most loops are short. Unrolled, each gains a remainder loop whose exit is mispredicted.
        loop = module.add_metadata([module.add_metadata(["llvm.loop.unroll.runtime.disable"])])
        loop.operands = (loop, *loop.operands)  # LLVM wants it to begin with itself
        for block in (block for function in module.functions for block in function.blocks):
            if block.terminator.opname == "br":
                block.terminator.metadata["llvm.loop"] = loop
        mark_fields(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module, generator = self._final_module, target.code_generator()
        module.triple, module.data_layout = target.triple(), str(generator.target_data)
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = False
        builder = binding.create_pass_builder(generator, options)
        builder.getModulePassManager().run(module, builder)

    def _finalize_final_module(self) -> None:
        """Numba's would compile for the exact model of this CPU, and load the code."""
        self._set_compiled_object(target.code_generator().emit_object(self._final_module.clone()))
        self._finalized = True


class _InlineLibrary(_KernelLibrary):
    """Only ever linked into a kernel, so neither optimised nor turned into machine code."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # the kernel gets Numba's runtime anyway
            super().add_linking_library(library)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def signature_of(function: Any) -> Any:
    """The one signature that the annotations give."""
    *parameters, result = map(numba_type, get_type_hints(function, include_extras=True).values())
    return result(*parameters)


def translate(function: Any, is_inline: bool, holds_gil: bool = False) -> Any:
    """Numba's result of compiling, of which nothing is loaded yet."""
    flags = compiler.Flags()
    flags.nrt = False
    flags.error_model = "numpy"
    flags.boundscheck = bool(config.BOUNDSCHECK)
    flags.no_cfunc_wrapper = flags.no_rewrites = flags.no_compile = True
    flags.no_cpython_wrapper = flags.forceinline = is_inline
    flags.release_gil = not holds_gil
    context, signature = cpu_target.target_context, signature_of(function)
    kind = _InlineLibrary if is_inline else _KernelLibrary
    library = kind(context.codegen(), function.__name__)
    library.enable_object_caching()
    return compiler.compile_extra(
        shortcuts.typing_context(),
        context,
        function,
        signature.args,
        signature.return_type,
        flags,
        locals={},
        library=library,
        pipeline_class=shortcuts.LeanCompiler,
    )


def linkable(function: Any) -> tuple[Any, Any]:
    """A helper's code, and how to call it."""
    result = translate(function, is_inline=True)
    result.fndesc.typemap = result.fndesc.calltypes = None  # large, and scanned by each collection
    return result.library, result.fndesc


def storable(function: Any, holds_gil: bool) -> Any:
    """A kernel's machine code and all that `load` needs with it, fit for pickling."""
    with shortcuts.paused_collector():
        return translate(function, False, holds_gil)._reduce()


def load(stored: Any) -> Any:
    """Numba's result of compiling, ready to run."""
    target.check_runnable()
    return compiler.CompileResult._rebuild(cpu_target.target_context, *stored)


def assembly(function: Any, holds_gil: bool) -> str:
    """A kernel's machine code as text."""
    library = translate(function, False, holds_gil).library
    library._ensure_finalized()
    return target.code_generator().emit_assembly(library._final_module)
