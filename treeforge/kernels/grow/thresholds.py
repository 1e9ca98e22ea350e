"""Where a threshold lies between the two training values that it parts."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, U8s
from treeforge._jit.scalars import bits_float, float_bits, pick

_SPARE_BITS = 29  # that a float64 has beyond a float32
_LEAST_NORMAL, _LARGEST = 2.0**-125, 2.0**127  # of float32, roughly
_ROUNDER = 1.5 * 2.0**52  # adding and subtracting it rounds to a whole number


@inline
def midpoint(below: float, above: float) -> float:
    """A threshold t with below <= t < above, halfway where floats allow."""
    middle = below / 2 + above / 2
    return pick((below <= middle) & (middle < above), middle, below)


@inline
def _last_like(value: float) -> float:
    """The largest float64 that rounds to the same float32. Ties round to an even one."""
    nearest = np.float64(np.float32(value))
    bits = float_bits(nearest)
    step = (1 << _SPARE_BITS - 1) - (bits >> _SPARE_BITS & 1)
    is_normal = (abs(nearest) >= _LEAST_NORMAL) & (abs(nearest) <= _LARGEST)
    return pick(is_normal, bits_float(bits + pick(bits < 0, -step, step)), value)


@inline
def _is_whole(value: float) -> bool:
    return value + _ROUNDER - _ROUNDER == value


@inline
def between_float32(below: float, threshold: float, above: float, is_short: bool) -> float:
    """Move the threshold to where rounding to float32 carries no value across it, if there is room.

    Between whole numbers, a threshold that is itself a float32 stays: 2.5 is what people expect.

    A moved threshold is printed as the float32 that it rounds to. If `below` rounds to it too, and
    may exceed that short text (it `is_short` if not), a step of one float64 asks for all digits.
    """
    near, lowest = _last_like(threshold), _last_like(below)
    moved = pick(near < above, near, pick(lowest < above, lowest, threshold))
    is_marked = (moved == lowest) & (below < lowest) & (not is_short)
    bits = float_bits(moved)
    moved = pick(is_marked, bits_float(bits + pick(bits < 0, 1, -1)), moved)
    stays = _is_whole(below) & _is_whole(above) & (np.float32(threshold) == threshold)
    return pick(stays, threshold, moved)


@kernel
def lowest_thresholds(below: F64s, above: F64s, is_short: U8s, thresholds: F64s) -> None:
    """The thresholds that lie at `below`, as far as `between_float32` allows."""
    for at in range(len(below)):
        thresholds[at] = between_float32(below[at], below[at], above[at], is_short[at] != 0)
