"""Structs: named numbers, spans, other structs and kernels, at one address."""

import ctypes
import functools
import mmap
from array import array
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numba import config, types
from numba.core import cgutils, imputils
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

from treeforge._jit.layout import ARRAY_DATA
from treeforge._jit.memory.spans import (
    WORD,
    SpanType,
    builtin,
    check_span,
)

Subclass = TypeVar("Subclass")

_CACHE_LINE = 64
_HUGE_ARRAY = 1 << 22  # NumPy asks for huge pages from this size on
_pointer_at = ctypes.c_size_t.from_address


def _address(block: NDArray[Any]) -> int:
    return _pointer_at(id(block) + ARRAY_DATA).value  # `block.ctypes` is slow


def _in_small_pages(n_bytes: int) -> NDArray[np.uint8]:
    pages = mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):  # Linux can be set to give huge pages unasked
        with suppress(OSError):  # or be built without them
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def _as_floats(words: Any) -> Any:
    return memoryview(words).cast("B").cast("d")


class RoutineType(types.Callable):
    """The Numba type of a struct field that holds a kernel, to be called through its address."""

    def __init__(self, signature: Any) -> None:
        self.signature = signature
        super().__init__(f"Routine[{signature}]")

    def admits(self, value: Any) -> bool:
        """Whether `value` is a kernel with this very signature."""
        return getattr(value, "routine_type", None) is self  # Numba makes each type once

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        return self.signature.replace(recvr=self)

    def get_call_signatures(self) -> Any:
        return [self.signature], False

    def get_impl_key(self, signature: Any) -> str:
        return "treeforge.routine"


def _refuse_unset(context: Any, builder: Any, pointer: Any, fault: str) -> None:
    with builder.if_then(cgutils.is_null(builder, pointer), likely=False):
        message = f"{context.fndesc.qualname} {fault}"
        context.call_conv.return_user_exc(builder, RuntimeError, (message,))


@lower_builtin("treeforge.routine", RoutineType, types.VarArg(types.Any))
def _call_routine(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    convention, result, parameters = context.call_conv, signature.return_type, signature.args[1:]
    pointer = convention.get_function_type(result, parameters).as_pointer()
    _refuse_unset(context, builder, args[0], f"called an unset kernel: {signature.args[0]}")
    callee = builder.bitcast(args[0], pointer)
    status, value = convention.call_function(builder, callee, result, parameters, args[1:])
    with builder.if_then(builder.icmp_signed(">", status.code, status.code.type(0)), likely=False):
        convention.return_status_propagate(builder, status)  # only exceptions have positive codes
    return value


class StructType(types.Type):
    """The Numba type of a `Struct` subclass."""

    def __init__(self, python_class: type) -> None:
        self.python_class = python_class
        super().__init__(f"{python_class.__module__}.{python_class.__name__}")

    def admits(self, value: Any) -> bool:
        """Whether `value` has this layout."""
        return isinstance(value, self.python_class)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        is_base = isinstance(other, StructType) and issubclass(
            self.python_class, other.python_class
        )
        return Conversion.safe if is_base else None


@imputils.lower_cast(StructType, StructType)
def _as_base(context: Any, builder: Any, given: StructType, base: StructType, address: Any) -> Any:
    return address


def downcast(subclass: type[Subclass]) -> Callable[["Struct"], Subclass]:
    """A function for kernels that sees a struct as this subclass, which it must be. It is free."""

    def as_subclass(struct: Any) -> Any:
        """Runs only in uncompiled kernels, which see a struct through a view of its address."""
        return struct if isinstance(struct, subclass) else type(struct)(subclass, struct.address)

    def signature_for(base: Any) -> Any:
        is_base = isinstance(base, StructType) and issubclass(subclass, base.python_class)
        return StructType(subclass)(base) if is_base else None

    builtin(as_subclass, signature_for)(lambda context, builder, signature, args: args[0])
    return as_subclass


register_model(StructType)(models.OpaqueModel)
register_model(RoutineType)(models.OpaqueModel)

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}


def numba_type(annotation: Any) -> Any:
    """The Numba type that a parameter, result or field annotation stands for."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return parts[1]
    if origin is tuple:
        return types.Tuple([numba_type(part) for part in parts])
    if origin is Callable:
        return RoutineType(numba_type(parts[1] or type(None))(*map(numba_type, parts[0])))
    return _SCALARS[annotation] if annotation in _SCALARS else StructType(annotation)


@functools.cache
def layout_of(struct_class: type) -> tuple[dict[str, tuple[Any, int]], int]:
    """Each field's type and first 64-bit word; and the number of words. A span takes two."""
    fields, n_words = {}, 0
    for name, hint in get_type_hints(struct_class, include_extras=True).items():
        fields[name] = (field := numba_type(hint), n_words)
        n_words += 2 if isinstance(field, SpanType) else 1
    return fields, n_words


class Struct:
    """State shared by Python and kernels. A subclass lists its fields as annotations.

    They follow those of its base, so it can stand for the base; `downcast` is the way back.

    A field is an int, float, bool, span, other struct or kernel, and starts as zero. The struct
    keeps alive what Python puts into it. Kernels may assign to any field, but Python sees only
    their changes to numbers and to the contents of spans. A kernel must have its field's signature,
    and calling one that is unset raises a RuntimeError.
    """

    def __init__(self, **values: Any) -> None:
        fields, n_words = layout_of(type(self))  # type: ignore[arg-type]
        words = array("q", bytes(8 * n_words))
        address = words.buffer_info()[0]
        self.__dict__.update(_fields=fields, _words=words, _blocks={}, address=address)
        if values:
            self.update(values)

    def update(self, values: dict[str, Any]) -> None:
        """Set several fields."""
        fields, words, attributes = self._fields, self._words, self.__dict__
        for name, value in values.items():
            field, at = fields[name]
            if (kind := type(field)) is SpanType:
                check_span(name, value, field)
                attributes[name], words[at], words[at + 1] = value, _address(value), value.size
                self._blocks.pop(name, None)
            elif kind is StructType or kind is RoutineType:
                if not field.admits(value):
                    given = getattr(value, "routine_type", type(value).__name__)
                    raise TypeError(f"{type(self).__name__}.{name} must be a {field}, not {given}")
                attributes[name], words[at] = value, value.address
            elif field is types.float64:
                _as_floats(words)[at] = value
            else:
                words[at] = bool(value) if field is types.boolean else value

    def __setattr__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def allocate(
        self, sizes: dict[str, int], zeroed: bool = False, sparing: bool = False, padding: int = 0
    ) -> None:
        """Give span fields this many places and `padding`, aligned for vectors, in one new block.

        The fields must be unset. `sparing` is for worst-case sizes. With huge pages, touching the
        start of each span would take up megabytes.
        """
        fields, words, places, end = self._fields, self._words, [], 0
        for name, size in sizes.items():
            field, at = fields[name]
            places.append((at, end))
            words[at + 1] = size = size + padding
            end += size * field.item_size + _CACHE_LINE - 1 & -_CACHE_LINE
        end += _CACHE_LINE
        if sparing and end >= _HUGE_ARRAY:
            block = _in_small_pages(end)
        else:
            block = (np.zeros if zeroed else np.empty)(end, np.uint8)
        first = (address := _address(block)) + _CACHE_LINE - 1 & -_CACHE_LINE
        for at, start in places:
            words[at] = first + start
        self._blocks.update(dict.fromkeys(sizes, (block, address)))

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        (field, at), words = self._fields[name], self._words
        if name not in self._blocks:
            return (_as_floats(words) if field is types.float64 else words)[at]
        block, address = self._blocks[name]  # most allocated spans are never looked at from Python
        span = np.frombuffer(block, field.numpy_dtype, words[at + 1], words[at] - address)
        self.__dict__[name] = span
        return span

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
        return layout_of(struct.python_class)[0].get(name, [None])[0]


def _field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    field, at = layout_of(struct.python_class)[0][name]
    if config.BOUNDSCHECK:
        _refuse_unset(context, builder, base, f"used the field {name} of an unset {struct}")
    pointer = builder.gep(base, [WORD(8 * at)], inbounds=True)
    pointer = builder.bitcast(pointer, context.get_data_type(field).as_pointer())
    pointer.field_word = at
    return field, pointer


def mark_fields(module: Any) -> None:
    """Tell LLVM that only a write to a field changes it, so that loops keep fields in registers."""
    root = module.add_metadata(["kernel memory"])

    @functools.cache
    def tag(word: int | None) -> Any:
        kind = module.add_metadata(["no field" if word is None else f"word {word}", root, WORD(0)])
        return module.add_metadata([kind, kind, WORD(0)])

    for block in (block for function in module.functions for block in function.blocks):
        for access in block.instructions:
            if access.opname in ("load", "store"):
                place = access.operands[-1]
                whole = getattr(place, "pointer", None)  # a span is read in two parts
                word = getattr(place, "field_word", getattr(whole, "field_word", None))
                access.metadata["tbaa"] = tag(word)


@imputils.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    return context.unpack_value(builder, *_field(context, builder, struct, base, name))


@imputils.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    field, pointer = _field(context, builder, signature.args[0], args[0], name)
    value = context.cast(builder, args[1], signature.args[1], field)
    context.pack_value(builder, field, value, pointer)
