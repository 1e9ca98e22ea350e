"""Making vectors, and computing with them."""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from treeforge._jit.memory import WORD, builtin
from treeforge._jit.scalars import call_llvm, primitive
from treeforge._jit.simd.kinds import (
    LANE_INDEX,
    VectorType,
    as_vector,
    shuffle,
    sized_signature,
    type_suffix,
)


def _vector_among(*args: Any) -> Any:
    return next((arg for arg in args if isinstance(arg, VectorType)), None)


def _operands(context: Any, builder: Any, given: Any, args: Any) -> tuple[Any, list[Any]]:
    vector = _vector_among(*given)
    pairs = zip(args, given, strict=True)
    return vector, [as_vector(context, builder, arg, kind, vector) for arg, kind in pairs]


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
    (operator.mul, operator.imul): ("fmul", "mul"),
    (operator.truediv,): ("fdiv", "sdiv"),
    (operator.and_, operator.iand): ("", "and_"),
    (operator.or_, operator.ior): ("", "or_"),
    (operator.xor, operator.ixor): ("", "xor"),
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


@primitive(
    lambda value, lanes: sized_signature(types.unliteral(value), lanes, types.unliteral(value))
)
def splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`splat(value, LANES)`: copies of one number."""
    return as_vector(context, builder, args[0], signature.args[0], signature.return_type)


@primitive(lambda *args: VectorType(types.float64, len(args))(*[types.float64] * len(args)))
def vector_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`vector_of(a, b, ...)`: these floats, a lane each."""
    vector = context.get_value_type(signature.return_type)(None)
    for lane, value in enumerate(args):
        vector = builder.insert_element(vector, value, LANE_INDEX(lane))
    return vector


@primitive(lambda dtype, lanes: sized_signature(dtype.dtype, lanes, dtype))
def lane_numbers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lane_numbers(np.int32, LANES)`: 0, 1, 2, ..."""
    vector = signature.return_type
    return context.get_value_type(vector)(list(range(vector.lanes)))


@primitive(lambda vector, dtype: VectorType(dtype.dtype, vector.lanes)(vector, dtype))
def convert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`convert(vector, dtype)`: as `astype`, for numbers that fit. Integers are not negative."""
    source, target = signature.args[0].item, signature.return_type.item
    if source == target:
        return args[0]
    result = context.get_value_type(signature.return_type)
    if isinstance(source, types.Float):
        if isinstance(target, types.Integer):
            return builder.fptosi(args[0], result)
        return (builder.fptrunc if target.bitwidth < source.bitwidth else builder.fpext)(
            args[0], result
        )
    if isinstance(target, types.Float):
        return builder.sitofp(args[0], result)
    is_narrowed = target.bitwidth < args[0].type.element.width
    return (builder.trunc if is_narrowed else builder.zext)(args[0], result)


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
            value = combine(builder, vector, *(shuffle(builder, value, value, h) for h in halves))
        result = builder.extract_element(value, LANE_INDEX(0))
        return context.cast(builder, result, vector.item, signature.return_type)

    return reduce


def _add(builder: Any, vector: VectorType, first: Any, second: Any) -> Any:
    return (builder.fadd if isinstance(vector.item, types.Float) else builder.add)(first, second)


maximum, minimum = _lanewise_extreme(">"), _lanewise_extreme("<")
largest = _reduction(lambda builder, *args: _extreme(builder, ">", *args))
smallest = _reduction(lambda builder, *args: _extreme(builder, "<", *args))
total = _reduction(_add)


@primitive(lambda vector, index: vector.item(vector, types.int64))
def lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lane(vector, index)`."""
    return builder.extract_element(*args)


@primitive(lambda mask: types.int64(mask))
def mask_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`mask_bits(mask)`: an integer with a bit for each lane, the first lane lowest."""
    return builder.zext(builder.bitcast(args[0], ir.IntType(signature.args[0].lanes)), WORD)


@primitive(lambda bits, lanes: sized_signature(types.boolean, lanes, types.int64))
def bits_mask(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`bits_mask(bits, LANES)`: the reverse of `mask_bits`."""
    bits = builder.trunc(args[0], ir.IntType(signature.return_type.lanes))
    return builder.bitcast(bits, context.get_value_type(signature.return_type))


def _reinterpret_signature(vector: VectorType, dtype: Any) -> Any:
    lanes = vector.lanes * vector.item.bitwidth // dtype.dtype.bitwidth
    return VectorType(dtype.dtype, lanes)(vector, dtype)


@primitive(_reinterpret_signature)
def reinterpret(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`reinterpret(vector, dtype)`: the same bytes as other numbers, as `view` gives."""
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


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
    return call_llvm(builder, f"llvm.sqrt.{type_suffix(signature.args[0])}", args[0].type, args)


@primitive(lambda vector: vector(vector))
def absolute(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`absolute(vector)`."""
    return call_llvm(builder, f"llvm.fabs.{type_suffix(signature.args[0])}", args[0].type, args)
