"""The vector type, and helpers for emitting code that uses it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import models, register_model

LANE_INDEX = ir.IntType(32)


class VectorType(types.Type):
    """The Numba type of a vector; a vector of booleans is a mask."""

    def __init__(self, item: Any, lanes: int) -> None:
        self.item, self.lanes = item, lanes
        super().__init__(f"Vector[{lanes} x {item}]")


def vector_type(dtype: type, lanes: int) -> VectorType:
    """For annotations: `Annotated[Any, vector_type(np.float64, 8)]`."""
    return VectorType(from_dtype(np.dtype(dtype)), lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        item = manager.lookup(vector.item).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Emit a vector of these lanes of `first` and `second`, counted on from one to the other."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(LANE_INDEX, len(lanes))(lanes))


def as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    """Emit `value` as a vector: a number becomes copies of itself."""
    if isinstance(given, VectorType):
        return value
    empty = context.get_value_type(wanted)(None)
    one = builder.insert_element(
        empty, context.cast(builder, value, given, wanted.item), LANE_INDEX(0)
    )
    return shuffle(builder, one, one, [0] * wanted.lanes)


def sized_signature(item: Any, lanes: Any, *args: Any) -> Any:
    """The signature of a primitive whose last argument is its constant number of lanes."""
    is_constant = isinstance(lanes, types.IntegerLiteral)
    return VectorType(item, lanes.literal_value)(*args, lanes) if is_constant else None


def type_suffix(vector: VectorType) -> str:
    """How the names of LLVM's intrinsics spell the type."""
    letter = "f" if isinstance(vector.item, types.Float) else "i"
    return f"v{vector.lanes}{letter}{vector.item.bitwidth}"
