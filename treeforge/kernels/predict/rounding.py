"""Round values and thresholds to float32, so that nodes and cells take half the memory.

Rounding is to the neighbour whose last bit is odd. Two numbers then compare as they did before,
unless they round to the same odd one. That is rare, and is settled on the numbers themselves.
"""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import F32s, F64s
from treeforge._jit.simd import absolute, convert, load, reinterpret, store, where

LANES = 16


@inline
def round_to_odd(doubles: F64s, count: int, singles: F32s) -> None:
    """Round the first `count`. Both spans have room for whole vectors."""
    for first in range(0, count, 8):
        value = load(doubles, first, 8)
        nearest = convert(value, np.float32)
        bits, back = reinterpret(nearest, np.int32), convert(nearest, np.float64)
        toward_zero = where(absolute(back) > absolute(value), bits - 1, bits)
        store(singles, first, reinterpret(where(back == value, bits, toward_zero | 1), np.float32))
