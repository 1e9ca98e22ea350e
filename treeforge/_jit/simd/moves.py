"""Moving vectors between memory and registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types

from treeforge._jit.memory import WORD, item_pointer
from treeforge._jit.scalars import call_llvm, primitive
from treeforge._jit.simd.kinds import (
    LANE_INDEX,
    VectorType,
    shuffle,
    sized_signature,
    type_suffix,
)


def vector_pointer(context: Any, builder: Any, vector: VectorType, span: Any, index: Any) -> Any:
    pointer = item_pointer(context, builder, span, index, vector.lanes)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@primitive(lambda span, index, lanes: sized_signature(span.item, lanes, span, types.int64))
def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load(span, index, LANES)`."""
    return builder.load(vector_pointer(context, builder, signature.return_type, *args[:2]), align=1)


@primitive(lambda span, index, vector: types.none(span, types.int64, vector))
def store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store(span, index, vector)`."""
    builder.store(args[2], vector_pointer(context, builder, signature.args[2], *args[:2]), align=1)
    return context.get_dummy_value()


def _groups_signature(span: Any, index: Any, size: Any, lanes: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral) or not isinstance(lanes, types.IntegerLiteral):
        return None
    parts = types.UniTuple(VectorType(span.item, lanes.literal_value), size.literal_value)
    return parts(span, types.int64, size, lanes)


@primitive(_groups_signature)
def load_groups(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load_groups(span, index, SIZE, LANES)`: adjacent groups, as their firsts, seconds, ..."""
    size, part = len(signature.return_type), signature.return_type.dtype
    whole = VectorType(part.item, part.lanes * size)
    items = builder.load(vector_pointer(context, builder, whole, *args[:2]), align=1)
    parts = [
        shuffle(builder, items, items, range(first, whole.lanes, size)) for first in range(size)
    ]
    return context.make_tuple(builder, signature.return_type, parts)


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


def emit_gather(
    context: Any, builder: Any, vector: VectorType, count: int, span: Any, indices: Any
) -> Any:
    """Emit a vector whose lanes each take up `count` items of `span`, from their index on."""
    lanes, result = vector.lanes, context.get_value_type(vector)
    if config.BOUNDSCHECK:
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


@primitive(_gather_signature)
def gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`gather(span, indices, dtype)`: the numbers of that type that begin at the indices."""
    vector = signature.return_type
    count = vector.item.bitwidth // signature.args[0].item.bitwidth
    return emit_gather(context, builder, vector, count, *args[:2])


@primitive(lambda span, index, *vectors: types.none(span, types.int64, *vectors))
def store_groups(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_groups(span, index, a, b, c, d)`: the reverse of `load_groups` with a size of 4."""
    front, back = (shuffle(builder, args[part], args[part + 1], range(16)) for part in (2, 4))
    items = shuffle(builder, front, back, np.arange(32).reshape(4, 8).T.ravel().tolist())
    whole = VectorType(signature.args[0].item, 32)
    builder.store(items, vector_pointer(context, builder, whole, *args[:2]), align=1)
    return context.get_dummy_value()
