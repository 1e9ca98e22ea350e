"""The Gauss–Legendre rule, with the same bits on every CPU."""

from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray


@lru_cache(maxsize=16)  # it costs more than explaining a few rows
def gauss_legendre(n_points: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """As `leggauss`. Its last bits come from LAPACK, so they are rounded off and found again."""
    x = np.round(leggauss(n_points)[0] * 2.0**32) / 2.0**32
    for _ in range(3):  # Newton's method, on the Legendre polynomial of degree `n_points`
        before, value = np.ones_like(x), x
        for n in range(2, n_points + 1):
            before, value = value, ((2 * n - 1) * x * value - (n - 1) * before) / n
        slope = n_points * (before - x * value) / (1 - x * x)
        x = x - value / slope
    return x, 2 / ((1 - x * x) * slope * slope)
