"""Helpers that are written once for several types of vector."""

import functools
from types import FunctionType
from typing import Annotated, Any

from treeforge._jit import cache, machine_code
from treeforge._jit.compile import Function
from treeforge._jit.memory import builtin
from treeforge._jit.target import IS_UNCOMPILED

if IS_UNCOMPILED:
    from treeforge._jit.uncompiled import functions as uncompiled


def generic(function: Function) -> Function:
    """As `inline`, but for any types of arguments. The result has the type of the first."""

    @functools.cache
    def typed(kinds: tuple[Any, ...]) -> Any:
        code = function.__code__
        copy = FunctionType(code, function.__globals__, closure=function.__closure__)
        names = (*code.co_varnames[: code.co_argcount], "return")
        hints = [Annotated[Any, kind] for kind in (*kinds, kinds[0])]
        copy.__annotations__ = dict(zip(names, hints, strict=True))
        return machine_code.linkable(copy)

    if IS_UNCOMPILED:
        return uncompiled.as_generic_helper(function)
    cache.note_source(function)

    @builtin(function, lambda *kinds: kinds[0](*kinds))
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        library, description = typed(signature.args)
        context.add_linking_libs([library])
        return context.call_internal(builder, description, signature, args)

    return function
