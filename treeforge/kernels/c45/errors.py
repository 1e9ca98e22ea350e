"""The errors that C4.5 expects of a leaf: an upper confidence limit on its training errors."""

import math

from treeforge._jit.compile import inline
from treeforge._jit.logarithm import expm1, log


@inline
def _added_errors(weight: float, errors: float, z: float) -> float:
    corrected = errors + 0.5
    if corrected >= weight:
        return max(weight - errors, 0.0)
    spread = z * math.sqrt(corrected * (1 - corrected / weight) + z * z / 4)
    return weight * (corrected + z * z / 2 + spread) / (weight + z * z) - errors


@inline
def estimated_errors(weight: float, errors: float, confidence: float, z: float) -> float:
    """`z` is the normal deviate that is exceeded with the probability `confidence`."""
    if weight <= 0:
        return 0.0
    if errors >= 1:
        return errors + _added_errors(weight, errors, z)
    flawless = -weight * expm1(log(confidence) / weight)
    return errors + flawless + errors * (_added_errors(weight, 1.0, z) - flawless)
