"""How kernels see memory: flat spans of numbers, and structs that are passed by address.

Numba's own arrays and tuples are copied field by field into every call and counted by reference,
which costs more than splitting a small node does, and makes compiling several times slower.

A span is a C-contiguous NumPy array seen flat. It has `len`, indexing and `span[a:b]`; negative
indices do not wrap. Integers are always read as int64 and floats as float64, so mixed signedness
never arises. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import collections.abc
import ctypes
import functools
import mmap
import operator
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

WORD = ir.IntType(64)
_CACHE_LINE = 64
_HUGE_PAGE = 1 << 21


def builtin(function: Any, signature_for: Any, *patterns: Any) -> Any:
    """Make `function` callable in kernels; the decorated function emits its LLVM code.

    `signature_for` takes argument types and gives a signature, or None where it does not apply.
    """

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return None if keywords else signature_for(*args)

    templates.infer_global(function, types.Function(Template))
    return lower_builtin(function, *(patterns or [types.VarArg(types.Any)]))


class SpanType(types.Type):
    """The Numba type of a span."""

    def __init__(self, item: Any) -> None:
        self.item = item
        self.numpy_dtype = np.dtype(item.name)
        self.item_size = self.numpy_dtype.itemsize
        self.read_as = types.float64 if isinstance(item, types.Float) else types.int64
        super().__init__(f"Span[{item}]")


F64s = Annotated[NDArray[np.float64], SpanType(types.float64)]
I64s = Annotated[NDArray[np.int64], SpanType(types.int64)]
I32s = Annotated[NDArray[np.int32], SpanType(types.int32)]
U32s = Annotated[NDArray[np.uint32], SpanType(types.uint32)]
U16s = Annotated[NDArray[np.uint16], SpanType(types.uint16)]
U8s = Annotated[NDArray[np.uint8], SpanType(types.uint8)]


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.item)), ("size", types.intp)])


def check_span(name: str, array: Any, span: SpanType) -> None:
    """Refuse an array that a kernel would misread."""
    if array.dtype != span.numpy_dtype or not array.flags.c_contiguous:
        raise TypeError(f"{name} must be a contiguous {span.item} array, not {array.dtype}")


@unbox(SpanType)
def _unbox_span(span: SpanType, array: Any, c: Any) -> Any:
    buffer = c.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(c.builder, c.pyapi.get_buffer(array, buffer))
    words = c.builder.bitcast(buffer, WORD.as_pointer())  # Py_buffer begins: data, owner, bytes
    data, size = (c.builder.load(cgutils.gep(c.builder, words, word)) for word in (0, 2))
    with c.builder.if_then(c.builder.not_(failed)):
        c.pyapi.release_buffer(buffer)  # the caller's reference keeps the data alive
    data = c.builder.inttoptr(data, c.context.get_value_type(span).elements[0])
    size = c.builder.udiv(size, WORD(span.item_size))
    return NativeValue(cgutils.make_anonymous_struct(c.builder, [data, size]), is_error=failed)


def item_pointer(context: Any, builder: Any, span: Any, index: Any, count: Any = 1) -> Any:
    """Emit the address of `count` items of `span` from `index` on."""
    if config.BOUNDSCHECK:
        count = WORD(count) if isinstance(count, int) else count
        size = builder.extract_value(span, 1)
        outside = builder.or_(
            builder.icmp_unsigned(">", index, size),
            builder.icmp_unsigned(">", count, builder.sub(size, index)),
        )
        with builder.if_then(outside, likely=False):
            message = f"index out of bounds in {builder.function.name}"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


def _read_signature(span: Any, index: Any) -> Any:
    if not isinstance(span, SpanType):
        return None
    if isinstance(index, types.SliceType):
        return span(span, types.slice2_type)
    return span.read_as(span, types.int64) if isinstance(index, types.Integer) else None


@builtin(operator.getitem, _read_signature, SpanType, types.Any)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span, index = signature.args
    if isinstance(index, types.Integer):
        item = builder.load(item_pointer(context, builder, *args))
        return context.cast(builder, item, span.item, span.read_as)
    bounds = context.make_helper(builder, index, args[1])
    size = builder.extract_value(args[0], 1)
    is_open = builder.icmp_signed("==", bounds.stop, WORD(types.int64.maxval))
    count = builder.sub(builder.select(is_open, size, bounds.stop), bounds.start)
    data = item_pointer(context, builder, args[0], bounds.start, count)
    return cgutils.make_anonymous_struct(builder, [data, count])


def _write_signature(span: Any, index: Any, value: Any) -> Any:
    applies = isinstance(span, SpanType) and isinstance(index, types.Integer)
    return types.none(span, types.int64, span.item) if applies else None


@builtin(operator.setitem, _write_signature, SpanType, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], item_pointer(context, builder, args[0], args[1]))
    return context.get_dummy_value()


@builtin(len, lambda span: types.int64(span) if isinstance(span, SpanType) else None, SpanType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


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
