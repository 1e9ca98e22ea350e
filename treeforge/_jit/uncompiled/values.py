"""What stands for spans, vectors and structs in uncompiled kernels. They share the real memory."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from treeforge._jit.cpython import Object
from treeforge._jit.memory import RoutineType, SpanType, StructType, numba_type
from treeforge._jit.memory.structs import layout_of

ROUTINES: dict[int, Callable[..., Any]] = {}
"""Uncompiled kernels by the number that a struct's field holds for them."""


@functools.cache
def _pointer_type(dtype: np.dtype[Any]) -> Any:
    return ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype))


class Span:
    """Every index is checked. `array` shows the contents."""

    def __init__(self, kind: SpanType, address: int, size: int, owner: Any = None) -> None:
        self.kind, self.address, self.size, self._owner = kind, address, size, owner
        self._items = ctypes.cast(address, _pointer_type(kind.numpy_dtype))

    @property
    def array(self) -> NDArray[Any]:
        if not self.size:
            return np.empty(0, self.kind.numpy_dtype)
        return np.ctypeslib.as_array(self._items, (self.size,))

    def _check(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.size:
            raise IndexError(f"[{start}:{stop}] lies outside a span of {self.size}")

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            self._check(index, index + 1)
            return self._items[int(index)]
        start, stop = int(index.start or 0), self.size if index.stop is None else int(index.stop)
        self._check(start, stop)
        address = self.address + start * self.kind.item_size
        return Span(self.kind, address, stop - start, self._owner)

    def __setitem__(self, index: int, value: Any) -> None:
        self._check(index, index + 1)
        self._items[int(index)] = as_kind(self.kind.read_as, value)

    def __repr__(self) -> str:
        return f"Span({self.array})"


class StructView:
    """A struct's fields as a kernel sees them, with what kernels have assigned."""

    def __init__(self, python_class: type, address: int) -> None:
        vars(self).update(_class=python_class, address=address)

    def _field(self, name: str) -> tuple[Any, Any]:
        if name not in (fields := layout_of(self._class)[0]):
            raise AttributeError(f"{self._class.__name__} has no field {name}")
        if not self.address:
            raise RuntimeError(f"used the field {name} of an unset {self._class.__name__}")
        kind, at = fields[name]
        word = ctypes.c_double if kind == types.float64 else ctypes.c_int64
        return kind, (word * 2).from_address(self.address + 8 * at)

    def __getattr__(self, name: str) -> Any:
        kind, words = self._field(name)
        if isinstance(kind, SpanType):
            return Span(kind, *words)
        if isinstance(kind, RoutineType):
            return ROUTINES.get(words[0]) or functools.partial(_refuse_unset, name)
        return (
            StructView(kind.python_class, words[0])
            if isinstance(kind, StructType)
            else as_kind(kind, words[0])
        )

    def __setattr__(self, name: str, value: Any) -> None:
        kind, words = self._field(name)
        if isinstance(kind, SpanType):
            words[:] = value.address, value.size
        elif isinstance(kind, RoutineType):
            words[0] = id(value) if id(value) in ROUTINES else 0
        else:
            words[0] = value.address if isinstance(kind, StructType) else as_kind(kind, value)

    def __dir__(self) -> list[str]:
        return list(layout_of(self._class)[0])

    def __repr__(self) -> str:
        return f"<{self._class.__name__} at {self.address:#x}>"


def _refuse_unset(name: str, *args: Any) -> None:
    raise RuntimeError(f"called an unset kernel: {name}")


def as_kind(kind: Any, value: Any) -> Any:
    """`value` as a parameter, result or field of this Numba type holds it."""
    if isinstance(kind, types.Integer):
        return (int(value) + 2**63) % 2**64 - 2**63
    if isinstance(kind, types.Float):
        return float(value)
    if isinstance(kind, types.Boolean):
        return bool(value)
    if isinstance(kind, types.BaseTuple):
        return tuple(map(as_kind, kind, value))
    if isinstance(kind, SpanType) and isinstance(value, np.ndarray):
        return Span(kind, value.ctypes.data, value.size, value)
    return StructView(kind.python_class, value.address) if isinstance(kind, StructType) else value


def as_argument(kind: Any, value: Any) -> Any:
    """What a kernel receives for a value from Python."""
    return id(value) if kind == numba_type(Object) else as_kind(kind, value)


def as_result(kind: Any, value: Any) -> Any:
    """What Python receives for a kernel's result."""
    if kind != numba_type(Object):
        return as_kind(kind, value)
    instance = ctypes.cast(value, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(value))  # the kernel's own reference
    return instance
