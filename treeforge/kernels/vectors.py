"""SIMD vectors for kernels, as plain LLVM vectors.

LLVM maps them onto whatever registers the CPU has. Lane counts and the order of sums are fixed
here, so every CPU gives the same bits. Arithmetic, comparison and `&`, `|` work lane by lane; a
number stands for a vector of copies.
"""

import operator
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, register_model

from treeforge.kernels.memory import WORD, builtin, item_pointer
from treeforge.kernels.scalars import call_llvm, primitive

_LANE = ir.IntType(32)


class VectorType(types.Type):
    """The Numba type of a vector; a vector of booleans is a mask."""

    def __init__(self, item: Any, lanes: int) -> None:
        self.item, self.lanes = item, lanes
        super().__init__(f"Vector[{lanes} x {item}]")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        item = manager.lookup(vector.item).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


Doubles = Annotated[Any, VectorType(types.float64, 8)]
Quad = Annotated[Any, VectorType(types.float64, 4)]


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_LANE, len(lanes))(lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = context.get_value_type(wanted)(None)
    one = builder.insert_element(empty, context.cast(builder, value, given, wanted.item), _LANE(0))
    return _shuffle(builder, one, one, [0] * wanted.lanes)


def _vector_among(*args: Any) -> Any:
    return next((arg for arg in args if isinstance(arg, VectorType)), None)


def _operands(context: Any, builder: Any, given: Any, args: Any) -> tuple[Any, list[Any]]:
    vector = _vector_among(*given)
    pairs = zip(args, given, strict=True)
    return vector, [_as_vector(context, builder, arg, kind, vector) for arg, kind in pairs]


def _compare(builder: Any, symbol: str, vector: VectorType, first: Any, second: Any) -> Any:
    if isinstance(vector.item, types.Float):
        return builder.fcmp_ordered(symbol, first, second)
    compare = builder.icmp_signed if vector.item.signed else builder.icmp_unsigned
    return compare(symbol, first, second)


def _define_operator(function: Any, on_floats: str, on_integers: str = "") -> None:
    is_comparison = not on_integers

    def signature_for(*args: Any) -> Any:
        if (vector := _vector_among(*args)) is None:
            return None
        return (VectorType(types.boolean, vector.lanes) if is_comparison else vector)(*args)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, operands = _operands(context, builder, signature.args, args)
        if is_comparison:
            return _compare(builder, on_floats, vector, *operands)
        name = on_floats if isinstance(vector.item, types.Float) else on_integers
        return getattr(builder, name)(*operands)

    builtin(function, signature_for, VectorType, types.Any)(emit)
    builtin(function, lambda *args: None, types.Number, VectorType)(emit)


for _functions, _names in {
    (operator.add, operator.iadd): ("fadd", "add"),
    (operator.sub, operator.isub): ("fsub", "sub"),
    (operator.mul,): ("fmul", "mul"),
    (operator.truediv,): ("fdiv", "sdiv"),
    (operator.and_, operator.iand): ("", "and_"),
    (operator.or_,): ("", "or_"),
    (operator.rshift,): ("", "lshr"),
    (operator.lshift,): ("", "shl"),
    (operator.lt,): ("<",),
    (operator.le,): ("<=",),
    (operator.gt,): (">",),
    (operator.ge,): (">=",),
    (operator.eq,): ("==",),
}.items():
    for _function in _functions:
        _define_operator(_function, *_names)


def _sized(item: Any, lanes: Any, *args: Any) -> Any:
    is_constant = isinstance(lanes, types.IntegerLiteral)
    return VectorType(item, lanes.literal_value)(*args, lanes) if is_constant else None


def _vector_pointer(context: Any, builder: Any, vector: VectorType, span: Any, index: Any) -> Any:
    pointer = item_pointer(context, builder, span, index, vector.lanes)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@primitive(lambda span, index, lanes: _sized(span.item, lanes, span, types.int64))
def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load(span, index, LANES)`."""
    return builder.load(
        _vector_pointer(context, builder, signature.return_type, *args[:2]), align=1
    )


@primitive(lambda span, index, vector: types.none(span, types.int64, vector))
def store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store(span, index, vector)`."""
    builder.store(args[2], _vector_pointer(context, builder, signature.args[2], *args[:2]), align=1)
    return context.get_dummy_value()


@primitive(lambda value, lanes: _sized(types.unliteral(value), lanes, types.unliteral(value)))
def splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`splat(value, LANES)`: copies of one number."""
    return _as_vector(context, builder, args[0], signature.args[0], signature.return_type)


@primitive(lambda *args: VectorType(types.float64, len(args))(*[types.float64] * len(args)))
def vector_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`vector_of(a, b, ...)`: these floats, a lane each."""
    vector = context.get_value_type(signature.return_type)(None)
    for lane, value in enumerate(args):
        vector = builder.insert_element(vector, value, _LANE(lane))
    return vector


@primitive(lambda dtype, lanes: _sized(dtype.dtype, lanes, dtype))
def lane_numbers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lane_numbers(np.int32, LANES)`: 0, 1, 2, ..."""
    vector = signature.return_type
    return context.get_value_type(vector)(list(range(vector.lanes)))


@primitive(lambda vector, dtype: VectorType(dtype.dtype, vector.lanes)(vector, dtype))
def convert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`convert(vector, dtype)`: non-negative integers as floats, or at another width."""
    source, target = signature.args[0].item, signature.return_type.item
    result = context.get_value_type(signature.return_type)
    if isinstance(target, types.Float):
        return builder.sitofp(args[0], result)
    return (builder.trunc if target.bitwidth < source.bitwidth else builder.zext)(args[0], result)


@primitive(lambda mask, first, second: _vector_among(first, second)(mask, first, second))
def where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`where(mask, a, b)`: as `np.where`."""
    return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:])[1])


def _extreme(builder: Any, symbol: str, vector: VectorType, first: Any, second: Any) -> Any:
    return builder.select(_compare(builder, symbol, vector, first, second), first, second)


def _lanewise_extreme(symbol: str) -> Any:
    @primitive(lambda first, second: first(first, second))
    def extreme(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, operands = _operands(context, builder, signature.args, args)
        return _extreme(builder, symbol, vector, *operands)

    return extreme


def _reduction(combine: Any) -> Any:
    def signature_for(vector: VectorType) -> Any:
        return (types.float64 if isinstance(vector.item, types.Float) else types.int64)(vector)

    @primitive(signature_for)
    def reduce(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, value = signature.args[0], args[0]
        while (lanes := value.type.count) > 1:
            halves = (range(lanes // 2), range(lanes // 2, lanes))
            value = combine(builder, vector, *(_shuffle(builder, value, value, h) for h in halves))
        result = builder.extract_element(value, _LANE(0))
        return context.cast(builder, result, vector.item, signature.return_type)

    return reduce


maximum, minimum = _lanewise_extreme(">"), _lanewise_extreme("<")
largest = _reduction(lambda builder, *args: _extreme(builder, ">", *args))
smallest = _reduction(lambda builder, *args: _extreme(builder, "<", *args))
total = _reduction(lambda builder, vector, *halves: builder.fadd(*halves))


@primitive(lambda vector, index: vector.item(vector, types.int64))
def lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lane(vector, index)`."""
    return builder.extract_element(*args)


@primitive(lambda mask: types.int64(mask))
def mask_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`mask_bits(mask)`: an integer with a bit for each lane, the first lane lowest."""
    return builder.zext(builder.bitcast(args[0], ir.IntType(signature.args[0].lanes)), WORD)


def _groups_signature(span: Any, index: Any, size: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    return types.UniTuple(VectorType(span.item, 512 // span.item.bitwidth), size.literal_value)(
        span, types.int64, size
    )


@primitive(_groups_signature)
def load_groups(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load_groups(span, index, SIZE)`: adjacent groups, as 64 bytes of firsts, of seconds, ..."""
    size, part = len(signature.return_type), signature.return_type.dtype
    whole = VectorType(part.item, part.lanes * size)
    items = builder.load(_vector_pointer(context, builder, whole, *args[:2]), align=1)
    parts = [
        _shuffle(builder, items, items, range(first, whole.lanes, size)) for first in range(size)
    ]
    return context.make_tuple(builder, signature.return_type, parts)


def _compress(builder: Any, vector: VectorType, values: Any, mask: Any) -> Any:
    name = f"llvm.experimental.vector.compress.{_type_suffix(vector)}"
    return call_llvm(builder, name, values.type, [values, mask, values.type(None)])


@primitive(lambda vector, mask: vector(vector, mask))
def compress(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`compress(integers, mask)`: the chosen lanes, moved to the front; the rest is arbitrary."""
    return _compress(builder, signature.return_type, *args)


@primitive(lambda vector: VectorType(types.float64, vector.lanes)(vector))
def as_floats(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`as_floats(vector)`: the floats with the bits of these int64."""
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@primitive(lambda vector: VectorType(types.int64, vector.lanes)(vector))
def as_integers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`as_integers(vector)`: the bits of these floats."""
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@primitive(lambda vector: vector(vector))
def square_root(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`square_root(vector)`."""
    return call_llvm(builder, f"llvm.sqrt.v{signature.args[0].lanes}f64", args[0].type, args)


@primitive(lambda vector: vector(vector))
def absolute(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`absolute(vector)`."""
    return call_llvm(builder, f"llvm.fabs.v{signature.args[0].lanes}f64", args[0].type, args)


class _LaneAddresses(ir.Instruction):
    """`getelementptr` with a vector of offsets, which llvmlite cannot write."""

    def __init__(self, block: Any, data: Any, offsets: Any) -> None:
        result = ir.VectorType(data.type, offsets.type.count)
        super().__init__(block, result, "getelementptr", [data, offsets])

    def descr(self, text: list[str]) -> None:
        operands = ", ".join(f"{value.type} {value.get_reference()}" for value in self.operands)
        text.append(f"getelementptr {self.operands[0].type.pointee}, {operands}\n")


def _gather_signature(span: Any, indices: Any, dtype: Any) -> Any:
    return VectorType(dtype.dtype, indices.lanes)(span, indices, dtype)


@primitive(_gather_signature)
def gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`gather(span, indices, dtype)`: the numbers of that type that begin at each of the indices."""
    span, indices, vector = args[0], args[1], signature.return_type
    lanes, result = vector.lanes, context.get_value_type(vector)
    if config.BOUNDSCHECK:
        count = vector.item.bitwidth // signature.args[0].item.bitwidth
        for lane in range(lanes):
            index = builder.zext(builder.extract_element(indices, _LANE(lane)), WORD)
            item_pointer(context, builder, span, index, count)
    # Signed 32-bit indices are what CPUs gather by; callers keep theirs below 2³¹.
    offsets = builder.sext(indices, ir.VectorType(WORD, lanes))
    pointers = _LaneAddresses(builder.block, builder.extract_value(span, 0), offsets)
    builder._insert(pointers)
    every = ir.VectorType(ir.IntType(1), lanes)([1] * lanes)
    name = f"llvm.masked.gather.{_type_suffix(vector)}.v{lanes}p0"
    return call_llvm(builder, name, result, [pointers, _LANE(1), every, result(None)])


def _type_suffix(vector: VectorType) -> str:
    return f"v{vector.lanes}{'f' if isinstance(vector.item, types.Float) else 'i'}{vector.item.bitwidth}"


@primitive(lambda span, index, vector, mask: types.none(span, types.int64, vector, mask))
def store_chosen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_chosen(span, index, vector, mask)`: the chosen lanes side by side, and nothing else."""
    span, index, values, mask = args
    vector = signature.args[2]
    count = builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(vector.lanes)), WORD))
    target = item_pointer(context, builder, span, index, count)
    if "+avx512f" in context.codegen().magic_tuple()[2]:
        packed = _compress(builder, vector, values, mask)
        bits = builder.trunc(
            builder.sub(builder.shl(WORD(1), count), WORD(1)), ir.IntType(vector.lanes)
        )
        operands = [packed, target, _LANE(1), builder.bitcast(bits, mask.type)]
        call_llvm(builder, f"llvm.masked.store.{_type_suffix(vector)}.p0", ir.VoidType(), operands)
    else:  # LLVM's own fallback would branch on every lane
        discarded = cgutils.alloca_once(builder, values.type.element)
        for lane in map(_LANE, range(vector.lanes)):
            is_chosen = builder.extract_element(mask, lane)
            place = builder.select(is_chosen, target, discarded)
            builder.store(builder.extract_element(values, lane), place)
            target = builder.gep(target, [builder.zext(is_chosen, WORD)])
    return context.get_dummy_value()


@primitive(lambda span, index, *vectors: types.none(span, types.int64, *vectors))
def store_groups(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_groups(span, index, firsts, seconds, thirds, fourths)`: the reverse of `load_groups`."""
    front, back = (_shuffle(builder, args[part], args[part + 1], range(16)) for part in (2, 4))
    items = _shuffle(builder, front, back, np.arange(32).reshape(4, 8).T.ravel().tolist())
    whole = VectorType(signature.args[0].item, 32)
    builder.store(items, _vector_pointer(context, builder, whole, *args[:2]), align=1)
    return context.get_dummy_value()
