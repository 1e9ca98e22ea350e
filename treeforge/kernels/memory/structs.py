"""Structs: named numbers, spans, other structs and kernels, at one address."""

import collections.abc
import ctypes
import functools
import mmap
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from numba import config, types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

from treeforge.kernels.memory.spans import (
    WORD,
    SpanType,
    check_span,
)

_CACHE_LINE = 64
_HUGE_PAGE = 1 << 21


def aligned_empty(size: int, dtype: Any) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    block = np.empty(size * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(block, dtype, size, -_address(block) % _CACHE_LINE)


def _address(block: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(block))  # quicker than `block.ctypes`


class RoutineType(types.Callable):
    """The Numba type of a struct field that holds a kernel, to be called through its address."""

    def __init__(self, signature: Any) -> None:
        self.signature = signature
        super().__init__(f"Routine[{signature}]")

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        return self.signature.replace(recvr=self)

    def get_call_signatures(self) -> Any:
        return [self.signature], False

    def get_impl_key(self, signature: Any) -> str:
        return "treeforge.routine"


@lower_builtin("treeforge.routine", RoutineType, types.VarArg(types.Any))
def _call_routine(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    convention, result, parameters = context.call_conv, signature.return_type, signature.args[1:]
    pointer = convention.get_function_type(result, parameters).as_pointer()
    callee = builder.bitcast(args[0], pointer)
    status, value = convention.call_function(builder, callee, result, parameters, args[1:])
    if config.BOUNDSCHECK:  # nothing else raises in a kernel
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
    return value


class StructType(types.Type):
    """The Numba type of a `Struct` subclass."""

    def __init__(self, python_class: type) -> None:
        self.python_class = python_class
        super().__init__(f"{python_class.__module__}.{python_class.__name__}")


register_model(StructType)(models.OpaqueModel)
register_model(RoutineType)(models.OpaqueModel)

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
_C_SCALARS = {types.float64: ctypes.c_double, types.boolean: ctypes.c_bool}


def numba_type(annotation: Any) -> Any:
    """The Numba type that a parameter, result or field annotation stands for."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return parts[1]
    if origin is tuple:
        return types.Tuple([numba_type(part) for part in parts])
    if origin is collections.abc.Callable:
        return RoutineType(numba_type(parts[1] or type(None))(*map(numba_type, parts[0])))
    return _SCALARS[annotation] if annotation in _SCALARS else StructType(annotation)


@functools.cache
def _layout(struct_class: type) -> tuple[dict[str, Any], Any]:
    hints = get_type_hints(struct_class, include_extras=True)
    fields = {name: numba_type(hint) for name, hint in hints.items()}
    members = [
        (name, ctypes.c_int64 * 2)
        if isinstance(field, SpanType)
        else (name, _C_SCALARS.get(field, ctypes.c_int64))
        for name, field in fields.items()
    ]
    return fields, type("Memory", (ctypes.Structure,), {"_fields_": members})


class Struct:
    """State shared by Python and kernels. A subclass lists its fields as annotations.

    A field is an int, float, bool, span, other struct or kernel, and starts as zero. The struct
    keeps alive what Python puts into it. Kernels may assign to any field, but Python sees only
    their changes to numbers and to the contents of spans.
    """

    def __init__(self, **values: Any) -> None:
        fields, memory_class = _layout(type(self))  # type: ignore[arg-type]
        memory = memory_class()
        self.__dict__.update(
            _fields=fields, _memory=memory, _blocks={}, address=ctypes.addressof(memory)
        )
        for name, value in values.items():
            self.__setattr__(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(field := self._fields[name])
        if kind is SpanType:
            check_span(name, value, field)
            self.__dict__[name] = value
            self._blocks.pop(name, None)
            value = (value.ctypes.data, value.size)
        elif kind is StructType or kind is RoutineType:
            self.__dict__[name] = value
            value = value.address
        setattr(self._memory, name, value)

    def allocate(self, sizes: dict[str, int], zeroed: bool = False, sparing: bool = False) -> None:
        """Give span fields this many places each, aligned for vectors, in one new block.

        `sparing` is for worst-case sizes. NumPy asks for huge pages for a large array, and then
        touching the start of each span would take up megabytes.
        """
        fields, memory, attributes = self._fields, self._memory, self.__dict__
        starts, end = [], 0
        for name, size in sizes.items():
            starts.append(end)
            end += size * fields[name].item_size + _CACHE_LINE - 1 & -_CACHE_LINE
        if sparing and end > _HUGE_PAGE:
            block = np.frombuffer(
                mmap.mmap(-1, end + _CACHE_LINE, access=mmap.ACCESS_COPY), np.uint8
            )
        else:
            block = (np.zeros if zeroed else np.empty)(end + _CACHE_LINE, np.uint8)
        address = _address(block) + _CACHE_LINE - 1 & -_CACHE_LINE
        for (name, size), start in zip(sizes.items(), starts, strict=True):
            setattr(memory, name, (address + start, size))
            attributes.pop(name, None)
        self._blocks.update(dict.fromkeys(sizes, block))

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._memory, name)
        if name in self._blocks:  # most allocated spans are never looked at from Python
            block, (address, size) = self._blocks[name], value
            offset = address - _address(block)
            value = self.__dict__[name] = np.frombuffer(
                block, self._fields[name].numpy_dtype, size, offset
            )
        return value

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} holds addresses, so it cannot be pickled or copied")


@unbox(StructType)
def _unbox_struct(struct: StructType, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer, is_error=cgutils.is_null(c.builder, pointer))


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return _layout(struct.python_class)[0].get(name)


def _field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    fields, memory_class = _layout(struct.python_class)
    pointer = builder.gep(base, [WORD(getattr(memory_class, name).offset)], inbounds=True)
    return fields[name], builder.bitcast(pointer, context.get_data_type(fields[name]).as_pointer())


@imputils.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    return context.unpack_value(builder, *_field(context, builder, struct, base, name))


@imputils.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    field, pointer = _field(context, builder, signature.args[0], args[0], name)
    value = context.cast(builder, args[1], signature.args[1], field)
    context.pack_value(builder, field, value, pointer)
