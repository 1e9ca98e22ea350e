"""Looking lanes up in a table that fits four registers."""

from typing import Any

from numba import types

from treeforge._jit.memory import WORD
from treeforge._jit.scalars import call_llvm, primitive
from treeforge._jit.simd.kinds import VectorType, as_vector
from treeforge._jit.simd.moves import emit_gather, vector_pointer
from treeforge._jit.target import has

TABLE_SIZE = 64


@primitive(lambda span, indices: VectorType(span.item, 16)(span, indices))
def look_up(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`look_up(span, indices)`: 16 of the first 64 four-byte integers; indices wrap round."""
    span, indices, vector = args[0], args[1], signature.return_type

    def masked(bits: int) -> Any:
        return builder.and_(indices, as_vector(context, builder, WORD(bits), types.int64, vector))

    if not has("avx512f"):
        return emit_gather(context, builder, vector, 1, span, masked(TABLE_SIZE - 1))
    parts = [
        builder.load(vector_pointer(context, builder, vector, span, WORD(first)), align=1)
        for first in range(0, TABLE_SIZE, 16)
    ]
    low, high = (
        call_llvm(
            builder, "llvm.x86.avx512.vpermi2var.d.512", indices.type, [first, indices, second]
        )
        for first, second in (parts[:2], parts[2:])
    )
    return builder.select(builder.icmp_unsigned("==", masked(32), indices.type(None)), low, high)
