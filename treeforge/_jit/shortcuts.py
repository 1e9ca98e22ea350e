"""Work that Numba does for any function, and that kernels can do without."""

import contextlib
import copy
import functools
import gc
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target

# For closures, `with`, `raise`, unrolled tuples and reports; and for freeing what was allocated.
_NEEDLESS_PASSES = {
    "AnnotateTypes",
    "DumpParforDiagnostics",
    "FindLiterallyCalls",
    "IRLegalization",
    "InlineClosureLikes",
    "InlineInlinables",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "MakeFunctionToJitFunction",
    "NoPythonSupportedFeatureValidation",
    "RewriteDynamicRaises",
    "WithLifting",
}


class LeanCompiler(compiler.CompilerBase):
    """Numba's pipeline without the passes for what no kernel contains."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            each for each in pipeline.passes if each[0].__name__ not in _NEEDLESS_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


@functools.cache
def typing_context() -> Any:
    """Numba's own, but it remembers signatures. Typing one `+` tries dozens of templates."""
    original = cpu_target.typing_context
    remembered = functools.cache(
        lambda callee, args: original.resolve_function_type(callee, args, {})
    )

    def resolve(callee: Any, args: Any, keywords: Any) -> Any:
        if keywords or not isinstance(callee, types.Function):
            return original.resolve_function_type(callee, args, keywords)
        return remembered(callee, tuple(args))

    context = copy.copy(original)  # which shares all its tables
    context.resolve_function_type = resolve
    return context


@contextlib.contextmanager
def paused_collector() -> Iterator[None]:
    """Compiling makes millions of objects, which would set off scans of the whole heap."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
