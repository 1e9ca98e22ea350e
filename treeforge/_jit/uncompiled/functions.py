"""A kernel's own lines as Python, with the arithmetic of machine code.

There, integers wrap round at 64 bits and dividing by zero raises nothing. So the right operand of
each operator is wrapped in an object that does the operation. Files and line numbers stay the same.
"""

import ast
import functools
import operator
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numba import types

from treeforge._jit.machine_code import signature_of
from treeforge._jit.uncompiled.stubs import Vector, call
from treeforge._jit.uncompiled.values import ROUTINES, as_argument, as_kind, as_result

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift"


def _widened(value: Any) -> Any:
    """NumPy would narrow the other operand instead."""
    return value.item() if isinstance(value, np.generic) else value


def _operate(function: Callable[..., Any], left: Any, right: Any) -> Any:
    if isinstance(left, Vector) or isinstance(right, Vector):
        return call(function, left, right)
    if not (isinstance(left, np.float32) and isinstance(right, np.float32)):
        left, right = _widened(left), _widened(right)
    if function in (operator.lshift, operator.rshift):
        right &= 63
    try:
        result = function(left, right)
    except (ZeroDivisionError, OverflowError):
        result = function(np.array(left), right).item()
    return as_kind(types.int64, result) if type(result) is int else result


class _Operand:
    __array_ufunc__ = None

    def __init__(self, value: Any) -> None:
        self.value = value


def _reflected(function: Callable[..., Any]) -> Any:
    return lambda right, left: _operate(function, left, right.value)


for _name in _OPERATORS.split():
    setattr(_Operand, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_code(constant)


def _through(function: str, value: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(function, ast.Load()), [value], []), value)


@functools.cache
def _rewritten(file: str) -> dict[tuple[str, int], CodeType]:
    tree = ast.parse(Path(file).read_bytes())
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.BinOp):
            node.right = _through("__operand__", node.right)
        elif isinstance(node, ast.AugAssign):
            node.value = _through("__operand__", node.value)
        elif isinstance(node, ast.Compare):
            sides = (node.left, *node.comparators)
            node.left, *node.comparators = (_through("__widened__", side) for side in sides)
    module = compile(ast.fix_missing_locations(tree), file, "exec")
    return {(code.co_name, code.co_firstlineno): code for code in _all_code(module)}


@functools.cache
def _body(function: Any) -> Callable[..., Any]:
    code, names = function.__code__, function.__globals__
    names.update(__operand__=_Operand, __widened__=_widened)
    code = _rewritten(code.co_filename)[code.co_name, code.co_firstlineno]
    return FunctionType(code, names, closure=function.__closure__)


def as_helper(function: Any) -> Any:
    """`function` for other uncompiled code to call."""

    @functools.wraps(function)
    def helper(*args: Any) -> Any:
        signature = signature_of(function)
        pairs = zip(signature.args, args, strict=True)
        return as_kind(signature.return_type, _body(function)(*(as_kind(*pair) for pair in pairs)))

    return helper


def as_generic_helper(function: Any) -> Any:
    """As `as_helper`, for a function that takes its arguments as they come."""
    return functools.wraps(function)(lambda *args: _body(function)(*args))


def as_entry_point(function: Any) -> Callable[..., Any]:
    """`function` for Python to call."""

    def entry_point(*args: Any) -> Any:
        signature = signature_of(function)
        pairs = zip(signature.args, args, strict=True)
        with np.errstate(all="ignore"):
            result = _body(function)(*(as_argument(*pair) for pair in pairs))
        return as_result(signature.return_type, result)

    return entry_point


def address_of(function: Any) -> int:
    """A number that stands for `function` in a struct's field."""
    helper = as_helper(function)
    ROUTINES[id(helper)] = helper
    return id(helper)
