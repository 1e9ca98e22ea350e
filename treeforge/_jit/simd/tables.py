"""Filling eight lanes by ordinary loads, which on most CPUs beat the gather instruction."""

from typing import Any

from llvmlite import ir
from numba import types

from treeforge._jit.memory import WORD, item_pointer
from treeforge._jit.scalars import primitive
from treeforge._jit.simd.kinds import LANE_INDEX, VectorType, shuffle

_LANES = 8


def _vector_of(builder: Any, items: list[Any]) -> Any:
    vector = ir.VectorType(items[0].type, len(items))(None)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, LANE_INDEX(lane))
    return vector


def _indices(context: Any, builder: Any, span: Any, first: Any) -> list[Any]:
    place = item_pointer(context, builder, span, first, _LANES)
    loaded = [builder.load(builder.gep(place, [WORD(lane)])) for lane in range(_LANES)]
    return [builder.zext(index, WORD) for index in loaded]


@primitive(lambda table, indices: VectorType(table.item, _LANES)(table, indices))
def look_up(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`look_up(table, indices)`: `table[indices[:8]]`, for a span of indices."""
    indices = _indices(context, builder, args[1], WORD(0))
    places = [item_pointer(context, builder, args[0], index) for index in indices]
    return _vector_of(builder, [builder.load(place) for place in places])


def _pairs_signature(table: Any, indices: Any, first: Any, mask: Any, count: Any) -> Any:
    result = types.UniTuple(VectorType(table.item, _LANES), 2)
    is_constant = isinstance(count, types.IntegerLiteral)
    return result(table, indices, types.int64, types.int64, count) if is_constant else None


@primitive(_pairs_signature)
def look_up_pairs(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`look_up_pairs(table, indices, first, mask, COUNT)`: both columns of a table of pairs.

    Its rows are `indices[first : first + COUNT] & mask`, repeated to fill eight lanes.
    """
    pair = context.get_value_type(VectorType(signature.args[0].item, 2))
    parts = []
    for index in _indices(context, builder, args[1], args[2])[: signature.args[4].literal_value]:
        start = builder.shl(builder.and_(index, args[3]), WORD(1))
        place = item_pointer(context, builder, args[0], start, 2)
        parts.append(builder.load(builder.bitcast(place, pair.as_pointer()), align=1))
    # In this order, parting the columns moves nothing between the halves of a register.
    is_single = signature.args[0].item.bitwidth == 32
    order = (0, 1, 4, 5, 2, 3, 6, 7) if is_single else (0, 2, 1, 3, 4, 6, 5, 7)
    parts = [parts[lane % len(parts)] for lane in order]
    while len(parts) > 2:
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in halves]
    firsts = [2 * order.index(lane) for lane in range(_LANES)]
    low, high = parts
    columns = [shuffle(builder, low, high, [at + column for at in firsts]) for column in (0, 1)]
    return context.make_tuple(builder, signature.return_type, columns)


@primitive(lambda span, index, *vectors: types.none(span, types.int64, *vectors))
def store_pairs(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_pairs(table, row, a, b)`: eight rows of a table of pairs."""
    items = shuffle(
        builder, args[2], args[3], [at // 2 + at % 2 * _LANES for at in range(2 * _LANES)]
    )
    place = item_pointer(context, builder, args[0], builder.shl(args[1], WORD(1)), 2 * _LANES)
    builder.store(items, builder.bitcast(place, items.type.as_pointer()), align=1)
    return context.get_dummy_value()


def _words_signature(span: Any, start: Any, offsets: Any) -> Any:
    return VectorType(types.uint32, offsets.lanes)(span, types.int64, offsets)


@primitive(_words_signature)
def read_words(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`read_words(bytes, start, offsets)`: `read_four_bytes` at `start` plus each int64 offset."""
    words = []
    for lane in range(signature.args[2].lanes):
        offset = builder.extract_element(args[2], LANE_INDEX(lane))
        item_pointer(context, builder, args[0], builder.add(args[1], offset), 4)  # checks bounds
        place = builder.gep(builder.gep(builder.extract_value(args[0], 0), [args[1]]), [offset])
        words.append(builder.load(builder.bitcast(place, LANE_INDEX.as_pointer()), align=1))
    return _vector_of(builder, words)
