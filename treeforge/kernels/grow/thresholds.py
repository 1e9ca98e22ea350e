"""Where a threshold lies between the two training values that it parts. Eight at a time."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge._jit.simd import absolute, as_floats, as_integers, convert, load, store, where
from treeforge.kernels.whole_numbers import Floats, rounded

_SPARE_BITS = 29  # that a float64 has beyond a float32
_LEAST_NORMAL, _LARGEST = 2.0**-125, 2.0**127  # of float32, roughly
_LONG = 2.0**23  # from here on a threshold is always printed with all its digits


@inline
def midpoint(below: Floats, above: Floats) -> Floats:
    """A threshold t with below <= t < above, halfway where floats allow."""
    middle = below * 0.5 + above * 0.5
    return where((below <= middle) & (middle < above), middle, below)


@inline
def as_float32(values: Floats) -> Floats:
    """The nearest float32."""
    return convert(convert(values, np.float32), np.float64)


@inline
def _last_like(values: Floats) -> Floats:
    """The largest float64 that rounds to the same float32. Ties round to an even one."""
    nearest = as_float32(values)
    bits = as_integers(nearest)
    step = (1 << _SPARE_BITS - 1) - (bits >> _SPARE_BITS & 1)
    is_normal = (absolute(nearest) >= _LEAST_NORMAL) & (absolute(nearest) <= _LARGEST)
    return where(is_normal, as_floats(where(bits < 0, bits - step, bits + step)), values)


@inline
def between_float32(below: Floats, threshold: Floats, above: Floats, printed: Floats) -> Floats:
    """Move the threshold to where rounding to float32 carries no value across it, if there is room.

    Between whole numbers, a threshold that is itself a float32 stays: 2.5 is what people expect.

    A moved threshold is printed as the float32 that it rounds to. If `below` rounds to that too,
    and exceeds `printed`, a step of one float64 tells the printer to give all digits.
    """
    near, lowest = _last_like(threshold), _last_like(below)
    moved = where(near < above, near, where(lowest < above, lowest, threshold))
    is_marked = (moved == lowest) & (below < lowest) & (below > printed) & (absolute(below) < _LONG)
    bits = as_integers(moved)
    moved = where(is_marked, as_floats(where(bits < 0, bits + 1, bits - 1)), moved)
    are_whole = (rounded(below) == below) & (rounded(above) == above)
    return where(are_whole & (as_float32(threshold) == threshold), threshold, moved)


@kernel
def lower_thresholds(below: F64s, above: F64s, printed: F64s) -> None:
    """Move `below` as little as `between_float32` allows. The length is a multiple of eight."""
    for at in range(0, len(below), 8):
        values = load(below, at, 8)
        store(below, at, between_float32(values, values, load(above, at, 8), load(printed, at, 8)))
