"""Between floats and whole numbers, eight at a time. Few CPUs convert or round such vectors.

From 2⁵² on, floats are one apart, so the low bits of such a float count whole numbers.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.simd import as_floats, as_integers, vector_type

Floats = Annotated[Any, vector_type(np.float64, 8)]
Integers = Annotated[Any, vector_type(np.int64, 8)]

WHOLE, WHOLE_BITS = 2.0**52, 0x433 << 52
_MIDDLE, _MIDDLE_BITS = 1.5 * WHOLE, WHOLE_BITS + (1 << 51)  # leaves room for either sign


@inline
def rounded(values: Floats) -> Floats:
    """The nearest whole numbers, for magnitudes below 2⁵¹."""
    return values + _MIDDLE - _MIDDLE


@inline
def nearest_integers(values: Floats) -> Integers:
    """`rounded`, as integers."""
    return as_integers(values + _MIDDLE) - _MIDDLE_BITS


@inline
def whole_floats(numbers: Integers) -> Floats:
    """Numbers from 0 to below 2⁵², as floats."""
    return as_floats(numbers | WHOLE_BITS) - WHOLE
