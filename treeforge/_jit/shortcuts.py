"""Work that Numba does for any function, and that kernels can do without."""

import contextlib
import copy
import functools
import gc
import operator
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target

from treeforge._jit.memory import builtin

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


def _extreme(beats: Any) -> Any:
    """Python's `min` or `max` of numbers. Numba compiles a function for each mix of their types."""

    def signature_for(*args: Any) -> Any:
        number = cpu_target.typing_context.unify_types(*args)
        return (
            number(*[number] * len(args))
            if isinstance(number, types.Number | types.Boolean)
            else None
        )

    def extreme(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = context.get_function(beats, types.boolean(*[signature.return_type] * 2))
        return functools.reduce(
            lambda best, other: builder.select(compare(builder, (other, best)), other, best), args
        )

    builtin(extreme, signature_for)(extreme)
    return extreme


_STAND_INS = {id(min): _extreme(operator.lt), id(max): _extreme(operator.gt)}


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
    context.resolve_value_type = lambda value: original.resolve_value_type(
        _STAND_INS.get(id(value), value)
    )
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
