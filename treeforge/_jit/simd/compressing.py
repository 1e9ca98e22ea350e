"""Moving the chosen lanes of a vector together.

AVX-512 has an instruction for it. AVX2 and NEON permute 32 bytes at a time, in an order that is
looked up for their mask. Any other target stores lane by lane, without a branch. LLVM's own
fallback is never used: it branches on every lane, and for SVE it is wrong.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from treeforge._jit.memory import WORD, item_pointer
from treeforge._jit.scalars import call_llvm, primitive
from treeforge._jit.simd.kinds import LANE_INDEX, VectorType, shuffle, type_suffix
from treeforge._jit.target import has

_BYTE = ir.IntType(8)
_PIECE = ir.VectorType(LANE_INDEX, 8)  # 32 bytes, as eight words
Order = Callable[[list[int]], list[int]]


def _in_front(chosen: list[int]) -> list[int]:
    return chosen + [0] * (8 - len(chosen))


def _before_the_rest(chosen: list[int]) -> list[int]:
    return chosen + [word for word in range(8) if word not in chosen]


def _has_pieces(vector: VectorType) -> bool:
    fits = vector.item.bitwidth >= 32 and vector.lanes * vector.item.bitwidth % 256 == 0
    return fits and (has("avx2") or has("neon"))


def _as_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), WORD)


def _look_up(builder: Any, name: str, rows: list[list[int]], bits: Any) -> Any:
    """Emit row number `bits` of a constant table of bytes."""
    size, row = len(rows) * len(rows[0]), ir.VectorType(_BYTE, len(rows[0]))
    if name not in builder.module.globals:
        content = bytearray(byte for entries in rows for byte in entries)
        table = cgutils.global_constant(builder, name, ir.ArrayType(_BYTE, size)(content))
        table.align, table.unnamed_addr = 32, True  # so that the copies of inlined helpers merge
    table = builder.bitcast(builder.module.globals[name], row.as_pointer())
    return builder.load(builder.gep(table, [bits]), align=1)


def _permute(builder: Any, name: str, rows: list[list[int]], piece: Any, bits: Any) -> Any:
    if has("avx2"):
        order = builder.zext(_look_up(builder, name, rows, bits), _PIECE)
        return call_llvm(builder, "llvm.x86.avx2.permd", _PIECE, [piece, order])
    in_bytes = [[4 * word + byte for word in row for byte in range(4)] for row in rows]
    order = _look_up(builder, name, in_bytes, bits)
    source, halves = builder.bitcast(piece, order.type), (range(16), range(16, 32))
    sources, orders = ([shuffle(builder, v, v, half) for half in halves] for v in (source, order))
    name = "llvm.aarch64.neon.tbl2.v16i8"
    lower, upper = [call_llvm(builder, name, half.type, [*sources, half]) for half in orders]
    return builder.bitcast(shuffle(builder, lower, upper, range(32)), _PIECE)


def _pieces(
    builder: Any, vector: VectorType, values: Any, mask: Any, order: Order
) -> Iterator[tuple[Any, Any]]:
    """Emit each 32 bytes of `values` in this order of their chosen words, and their count."""
    lanes = 256 // vector.item.bitwidth
    chosen = [[w for w in range(8) if bits >> w * lanes // 8 & 1] for bits in range(1 << lanes)]
    name, rows = f"compress.{order.__name__}.{lanes}", list(map(order, chosen))
    for first in range(0, vector.lanes, lanes):
        span = range(first, first + lanes)
        if has("avx2"):
            bits = _as_bits(builder, shuffle(builder, mask, mask, span))
            count = builder.mul(builder.ctpop(bits), WORD(8 // lanes))
        else:  # for NEON a mask's bits are dear, and so is counting them
            bits = builder.lshr(_as_bits(builder, mask), WORD(first))
            bits = builder.and_(bits, WORD((1 << lanes) - 1))
            counts = _look_up(builder, f"compress.count.{lanes}", [[len(c)] for c in chosen], bits)
            count = builder.zext(builder.bitcast(counts, _BYTE), WORD)
        piece = builder.bitcast(shuffle(builder, values, values, span), _PIECE)
        yield _permute(builder, name, rows, piece, bits), count


def _put(builder: Any, value: Any, place: Any) -> None:
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=1)


def _has_instruction(vector: VectorType) -> bool:
    return has("avx512f" if vector.item.bitwidth >= 32 else "avx512vbmi2")


def _registers(
    builder: Any, vector: VectorType, values: Any, mask: Any
) -> Iterator[tuple[VectorType, Any, Any]]:
    """Emit each 64 bytes of `values` compressed, and its count. LLVM splits wider ones wrongly."""
    part = VectorType(vector.item, min(vector.lanes, 512 // vector.item.bitwidth))
    name = f"llvm.experimental.vector.compress.{type_suffix(part)}"
    for first in range(0, vector.lanes, part.lanes):
        span = range(first, first + part.lanes)
        lanes, chosen = (shuffle(builder, whole, whole, span) for whole in (values, mask))
        packed = call_llvm(builder, name, lanes.type, [lanes, chosen, lanes.type(None)])
        yield part, packed, builder.ctpop(_as_bits(builder, chosen))


def _store_loosely(builder: Any, vector: VectorType, place: Any, values: Any, mask: Any) -> None:
    if _has_instruction(vector):
        for _, packed, count in _registers(builder, vector, values, mask):
            _put(builder, packed, place)
            place = builder.gep(place, [count])
    elif _has_pieces(vector):
        place = builder.bitcast(place, LANE_INDEX.as_pointer())
        for piece, count in _pieces(builder, vector, values, mask, _in_front):
            _put(builder, piece, place)
            place = builder.gep(place, [count])
    else:
        for lane in map(LANE_INDEX, range(vector.lanes)):
            builder.store(builder.extract_element(values, lane), place)
            place = builder.gep(place, [builder.zext(builder.extract_element(mask, lane), WORD)])


@primitive(lambda vector, mask: vector(vector, mask))
def partition(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`partition(vector, mask)`: of four 64-bit lanes, the chosen ones and then the others."""
    vector, (values, mask) = signature.return_type, args
    if _has_pieces(vector):
        [(piece, _)] = _pieces(builder, vector, values, mask, _before_the_rest)
        return builder.bitcast(piece, values.type)
    room = cgutils.alloca_once(builder, values.type.element, 8)
    _store_loosely(builder, vector, room, values, mask)
    rest = builder.gep(room, [builder.ctpop(_as_bits(builder, mask))])
    _store_loosely(builder, vector, rest, values, builder.xor(mask, mask.type([1] * 4)))
    return builder.load(builder.bitcast(room, values.type.as_pointer()), align=1)


@primitive(lambda vector, mask: vector(vector, mask))
def compress(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`compress(vector, mask)`: the chosen lanes, moved to the front; the rest is arbitrary."""
    packed = cgutils.alloca_once(builder, args[0].type)
    place = builder.bitcast(packed, args[0].type.element.as_pointer())
    _store_loosely(builder, signature.return_type, place, *args)
    return builder.load(packed)


def _store_signature(span: Any, index: Any, vector: Any, mask: Any) -> Any:
    return types.none(span, types.int64, vector, mask)


@primitive(_store_signature)
def store_compressed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_compressed(span, index, vector, mask)`: a quicker `store` of `compress`."""
    span, index, values, mask = args
    vector = signature.args[2]
    place = item_pointer(context, builder, span, index, vector.lanes)
    place = builder.bitcast(place, values.type.element.as_pointer())
    _store_loosely(builder, vector, place, values, mask)
    return context.get_dummy_value()
