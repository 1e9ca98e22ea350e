"""Spans: flat arrays of numbers."""

import operator
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

WORD = ir.IntType(64)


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
F32s = Annotated[NDArray[np.float32], SpanType(types.float32)]
I64s = Annotated[NDArray[np.int64], SpanType(types.int64)]
I32s = Annotated[NDArray[np.int32], SpanType(types.int32)]
U32s = Annotated[NDArray[np.uint32], SpanType(types.uint32)]
U16s = Annotated[NDArray[np.uint16], SpanType(types.uint16)]
I16s = Annotated[NDArray[np.int16], SpanType(types.int16)]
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
