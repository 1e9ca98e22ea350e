"""Calling one primitive from Python: its values pass through the slots of a buffer."""

import contextlib
import functools
import operator
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, typeof, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from treeforge._jit import machine_code, scalars
from treeforge._jit.memory import WORD, SpanType, StructType, U8s, builtin
from treeforge._jit.simd.kinds import VectorType
from treeforge._jit.uncompiled.values import Span, StructView, as_kind

_SLOT_BYTES = 512


def _comparison(function: Callable[..., Any]) -> Any:
    return lambda vector, other: call(function, vector, other)


class Vector:
    """`lanes` shows the contents. Its arithmetic is in `functions`."""

    __array_ufunc__ = None
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )

    def __init__(self, kind: VectorType, lanes: NDArray[Any]) -> None:
        self.kind, self.lanes = kind, lanes

    def __repr__(self) -> str:
        return f"Vector({self.lanes})"


def _kind_of(value: Any) -> Any:
    if type(value) is int:
        return types.int64
    if isinstance(value, Span | Vector):
        return value.kind
    return StructType(value._class) if isinstance(value, StructView) else typeof(value)


def _to_bytes(value: Any) -> bytes:
    if isinstance(value, Vector):
        is_mask = value.lanes.dtype == bool
        return (np.packbits(value.lanes, bitorder="little") if is_mask else value.lanes).tobytes()
    if isinstance(value, Span):
        return struct.pack("qq", value.address, value.size)
    if isinstance(value, StructView | int):
        return struct.pack("q", as_kind(types.int64, getattr(value, "address", value)))
    return b"" if isinstance(value, type) else np.asarray(value).tobytes()


def _from_bytes(kind: Any, slot: NDArray[np.uint8]) -> Any:
    if isinstance(kind, VectorType):
        if kind.item == types.boolean:
            return Vector(kind, np.unpackbits(slot, count=kind.lanes, bitorder="little").view(bool))
        return Vector(kind, slot.view(kind.item.name)[: kind.lanes])
    if isinstance(kind, SpanType):
        return Span(kind, *struct.unpack_from("qq", slot.data))
    if isinstance(kind, StructType):
        return StructView(kind.python_class, *struct.unpack_from("q", slot.data))
    if kind == types.boolean:
        return bool(slot[0] & 1)
    if kind.bitwidth < 64:
        return slot.view(kind.name)[0]
    return slot.view(np.float64 if kind == types.float64 else np.int64)[0].item()


def _parts(result: Any) -> list[Any]:
    return (
        list(result) if isinstance(result, types.BaseTuple) else [result] * (result != types.none)
    )


@functools.cache
@global_compiler_lock
def _stub(function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any] | None:
    """The machine code and the type of its result; None if the primitive takes no such values."""
    cpu_target.target_context.refresh()
    callee, signature = cpu_target.typing_context.resolve_value_type(function), None
    with contextlib.suppress(Exception):
        signature = cpu_target.typing_context.resolve_function_type(callee, kinds, {})
    if signature is None:
        return None

    def through_slots(slots: U8s) -> None:
        """Given its code below."""

    @builtin(through_slots, lambda slots: types.none(slots))
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def slot(number: int, kind: Any) -> Any:
            place = builder.gep(builder.extract_value(args[0], 0), [WORD(number * _SLOT_BYTES)])
            return builder.bitcast(place, context.get_value_type(kind).as_pointer())

        passed = [
            context.cast(builder, builder.load(slot(number, kind), align=1), kind, wanted)
            for number, (kind, wanted) in enumerate(zip(kinds, signature.args, strict=True))
        ]
        result = context.get_function(callee, signature)(builder, passed)
        is_tuple = isinstance(signature.return_type, types.BaseTuple)
        for number, kind in enumerate(_parts(signature.return_type)):
            part = builder.extract_value(result, number) if is_tuple else result
            builder.store(part, slot(number, kind), align=1)
        return context.get_dummy_value()

    def stub(slots: U8s) -> None:
        through_slots(slots)

    code = machine_code.load(machine_code.storable(stub, holds_gil=True))
    return code.entry_point, signature.return_type


def call(function: Any, *args: Any) -> Any:
    """What the primitive or operator gives in a kernel."""
    if function.__name__ == "on_stack":  # a stub's stack would not outlive the call
        return as_kind(SpanType(from_dtype(np.dtype(args[0]))), np.empty(args[1], args[0]))
    kinds = list(map(_kind_of, args))
    # Some integers must be constants, such as a count of lanes. They come last.
    integers = [position for position, arg in enumerate(args) if type(arg) is int]
    while (found := _stub(function, tuple(kinds))) is None:
        if not integers:
            raise TypeError(f"{function.__name__} does not take {', '.join(map(str, kinds))}")
        position = integers.pop()
        kinds[position] = types.literal(args[position])
    code, result = found
    slots = np.zeros((max(len(args), len(_parts(result))), _SLOT_BYTES), np.uint8)
    for slot, content in zip(slots, map(_to_bytes, args), strict=False):
        slot.data[: len(content)] = content
    code(slots)
    parts = tuple(map(_from_bytes, _parts(result), slots))
    return parts if isinstance(result, types.BaseTuple) else next(iter(parts), None)


scalars.call_from_python = call
