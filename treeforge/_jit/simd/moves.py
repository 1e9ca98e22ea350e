"""Moving vectors between memory and registers, and lanes within them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils

from treeforge._jit.memory import WORD, item_pointer
from treeforge._jit.scalars import call_llvm, primitive
from treeforge._jit.simd.kinds import (
    LANE_INDEX,
    VectorType,
    shuffle,
    sized_signature,
    type_suffix,
)


def _vector_pointer(context: Any, builder: Any, vector: VectorType, span: Any, index: Any) -> Any:
    pointer = item_pointer(context, builder, span, index, vector.lanes)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@primitive(lambda span, index, lanes: sized_signature(span.item, lanes, span, types.int64))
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
        shuffle(builder, items, items, range(first, whole.lanes, size)) for first in range(size)
    ]
    return context.make_tuple(builder, signature.return_type, parts)


def _has(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _compress_by_table(builder: Any, vector: VectorType, values: Any, mask: Any) -> Any:
    """AVX2 has no such instruction, but can permute 32 bytes by a row looked up for their mask."""
    words = vector.item.bitwidth // 32
    lanes, piece = 8 // words, ir.VectorType(LANE_INDEX, 8)
    rows = [
        sorted(range(8), key=lambda word: ~bits >> word // words & 1) for bits in range(1 << lanes)
    ]
    name, orders = f"compress.{lanes}", ir.ArrayType(piece, len(rows))([piece(row) for row in rows])
    table = builder.module.globals.get(name) or cgutils.global_constant(builder, name, orders)
    packed = cgutils.alloca_once(builder, values.type)
    target = builder.bitcast(packed, values.type.element.as_pointer())
    for first in range(0, vector.lanes, lanes):
        part, chosen = (
            shuffle(builder, whole, whole, range(first, first + lanes)) for whole in (values, mask)
        )
        bits = builder.zext(builder.bitcast(chosen, ir.IntType(lanes)), WORD)
        order = builder.load(builder.gep(table, [WORD(0), bits]))
        moved = call_llvm(
            builder, "llvm.x86.avx2.permd", piece, [builder.bitcast(part, piece), order]
        )
        builder.store(moved, builder.bitcast(target, piece.as_pointer()), align=1)
        target = builder.gep(target, [builder.ctpop(bits)])
    return builder.load(packed)


def _compress(builder: Any, vector: VectorType, values: Any, mask: Any) -> Any:
    name = f"llvm.experimental.vector.compress.{type_suffix(vector)}"
    return call_llvm(builder, name, values.type, [values, mask, values.type(None)])


@primitive(lambda vector, mask: vector(vector, mask))
def compress(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`compress(integers, mask)`: the chosen lanes, moved to the front; the rest is arbitrary."""
    by_table = _has(context, "avx2") and not _has(context, "avx512f")
    return (_compress_by_table if by_table else _compress)(builder, signature.return_type, *args)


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
    """`gather(span, indices, dtype)`: the numbers of that type that begin at the indices."""
    span, indices, vector = args[0], args[1], signature.return_type
    lanes, result = vector.lanes, context.get_value_type(vector)
    if config.BOUNDSCHECK:
        count = vector.item.bitwidth // signature.args[0].item.bitwidth
        for lane in range(lanes):
            index = builder.zext(builder.extract_element(indices, LANE_INDEX(lane)), WORD)
            item_pointer(context, builder, span, index, count)
    # Signed 32-bit indices are what CPUs gather by; callers keep theirs below 2³¹.
    offsets = builder.sext(indices, ir.VectorType(WORD, lanes))
    pointers = _LaneAddresses(builder.block, builder.extract_value(span, 0), offsets)
    builder._insert(pointers)
    every = ir.VectorType(ir.IntType(1), lanes)([1] * lanes)
    name = f"llvm.masked.gather.{type_suffix(vector)}.v{lanes}p0"
    return call_llvm(builder, name, result, [pointers, LANE_INDEX(1), every, result(None)])


@primitive(lambda span, index, vector, mask: types.none(span, types.int64, vector, mask))
def store_chosen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_chosen(span, index, vector, mask)`: the chosen lanes side by side, and no more."""
    span, index, values, mask = args
    vector = signature.args[2]
    count = builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(vector.lanes)), WORD))
    target = item_pointer(context, builder, span, index, count)
    if _has(context, "avx512f"):
        packed = _compress(builder, vector, values, mask)
        bits = builder.trunc(
            builder.sub(builder.shl(WORD(1), count), WORD(1)), ir.IntType(vector.lanes)
        )
        operands = [packed, target, LANE_INDEX(1), builder.bitcast(bits, mask.type)]
        call_llvm(builder, f"llvm.masked.store.{type_suffix(vector)}.p0", ir.VoidType(), operands)
    else:  # LLVM's own fallback would branch on every lane
        discarded = cgutils.alloca_once(builder, values.type.element)
        for lane in map(LANE_INDEX, range(vector.lanes)):
            is_chosen = builder.extract_element(mask, lane)
            place = builder.select(is_chosen, target, discarded)
            builder.store(builder.extract_element(values, lane), place)
            target = builder.gep(target, [builder.zext(is_chosen, WORD)])
    return context.get_dummy_value()


@primitive(lambda span, index, *vectors: types.none(span, types.int64, *vectors))
def store_groups(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_groups(span, index, a, b, c, d)`: the reverse of `load_groups` with a size of 4."""
    front, back = (shuffle(builder, args[part], args[part + 1], range(16)) for part in (2, 4))
    items = shuffle(builder, front, back, np.arange(32).reshape(4, 8).T.ravel().tolist())
    whole = VectorType(signature.args[0].item, 32)
    builder.store(items, _vector_pointer(context, builder, whole, *args[:2]), align=1)
    return context.get_dummy_value()
