"""Operations on single numbers that Numba lacks, or would compile to a branch."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from treeforge._jit.memory import WORD, SpanType, builtin, item_pointer
from treeforge._jit.target import IS_UNCOMPILED

call_from_python: Any = None
"""How uncompiled kernels call a primitive. `uncompiled.stubs`, which is built on them, sets it."""


def _call_uncompiled(emit: Any, *args: Any) -> Any:
    return call_from_python(emit, *args)


def primitive(signature_for: Any) -> Any:
    """Define a function for kernels by the LLVM code that the decorated function emits."""

    def define(emit: Any) -> Any:
        builtin(emit, signature_for)(emit)
        return functools.partial(_call_uncompiled, emit) if IS_UNCOMPILED else emit

    return define


def call_llvm(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    """Emit a call to an LLVM intrinsic."""
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _pick_signature(condition: Any, first: Any, second: Any) -> Any:
    number = types.float64 if types.float64 in (first, second) else types.int64
    return number(types.boolean, number, number)


@primitive(_pick_signature)
def pick(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`pick(condition, a, b)`: `a if condition else b`, without a branch to mispredict."""
    chosen = builder.select(*args)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@primitive(lambda value: types.int64(types.int64))
def bit_length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`bit_length(n)`: as `int.bit_length`."""
    return builder.sub(WORD(64), builder.ctlz(args[0], cgutils.false_bit))


@primitive(lambda value: types.int64(types.int64))
def lowest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lowest_bit(n)`: the position of the lowest set bit; 64 for zero."""
    return builder.cttz(args[0], cgutils.false_bit)


@primitive(lambda value: types.int64(types.int64))
def count_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`count_bits(n)`: as `int.bit_count`."""
    return builder.ctpop(args[0])


@primitive(lambda value: types.int64(types.float64))
def float_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`float_bits(x)`: the 64 bits of a float."""
    return builder.bitcast(args[0], WORD)


@primitive(lambda value: types.float64(types.int64))
def bits_float(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`bits_float(n)`: the float with these 64 bits."""
    return builder.bitcast(args[0], ir.DoubleType())


@primitive(lambda seed, counter: types.int64(types.int64, types.int64))
def random_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`random_bits(seed, k)`: 63 bits of output number `k` of the SplitMix64 generator."""
    state = builder.add(
        args[0], builder.mul(builder.add(args[1], WORD(1)), WORD(0x9E3779B97F4A7C15))
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = builder.mul(builder.xor(state, builder.lshr(state, WORD(shift))), WORD(factor))
    return builder.lshr(state, WORD(1))


@primitive(lambda bits, limit: types.int64(types.int64, types.int64))
def below(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`below(bits, n)`: 63 random bits scaled to an integer in [0, n)."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
    return builder.trunc(builder.lshr(product, wide(63)), WORD)


def _stack_signature(dtype: Any, size: Any) -> Any:
    return SpanType(dtype.dtype)(dtype, size) if isinstance(size, types.IntegerLiteral) else None


@primitive(_stack_signature)
def on_stack(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`on_stack(np.int32, SIZE)`: a small uninitialised span that lives until the function ends."""
    item, size = signature.return_type.item, signature.args[1].literal_value
    with builder.goto_entry_block():
        data = builder.alloca(context.get_data_type(item), size)
        data.align = 64
    return cgutils.make_anonymous_struct(builder, [data, WORD(size)])


@primitive(lambda span, offset, value: types.none(span, types.int64, types.uint32))
def write_four_bytes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`write_four_bytes(bytes, offset, n)`: store an unsigned number, aligned or not."""
    pointer = item_pointer(context, builder, args[0], args[1], 4)
    builder.store(args[2], builder.bitcast(pointer, ir.IntType(32).as_pointer()), align=1)
    return context.get_dummy_value()


@primitive(lambda span, offset: types.int64(span, types.int64))
def read_four_bytes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`read_four_bytes(bytes, offset)`: the reverse of `write_four_bytes`."""
    pointer = item_pointer(context, builder, args[0], args[1], 4)
    word = builder.load(builder.bitcast(pointer, ir.IntType(32).as_pointer()), align=1)
    return builder.zext(word, WORD)


@primitive(lambda span, index: types.none(span, types.int64))
def prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`prefetch(span, index)`: start to bring this place into the second-level cache."""
    place = builder.bitcast(
        builder.gep(builder.extract_value(args[0], 0), [args[1]]), cgutils.voidptr_t
    )
    reading, second_level, data = map(ir.IntType(32), (0, 2, 1))
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [place, reading, second_level, data])
    return context.get_dummy_value()
