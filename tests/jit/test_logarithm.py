"""The portable logarithms, against decimal arithmetic."""

import hashlib
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from treeforge._jit.compile import kernel
from treeforge._jit.logarithm import expm1, log, log2, logs


@kernel
def log_of(x: float) -> float:
    return log(x)


@kernel
def log2_of(x: float) -> float:
    return log2(x)


@kernel
def expm1_of(x: float) -> float:
    return expm1(x)


def positive_numbers(seed):
    rng = np.random.default_rng(seed)
    any_size = rng.integers(1, 0x7FF << 52, 500).view(np.float64)
    subnormal = rng.integers(1, 1 << 52, 50).view(np.float64)
    near_one = 1 + np.ldexp(rng.uniform(-1, 1, 300), -rng.integers(0, 45, 300))
    return np.concatenate([any_size, subnormal, near_one, rng.uniform(0.5, 2, 1500), range(2, 99)])


def worst_error(function, exact, numbers):
    """In units of the last place."""
    with localcontext(prec=60):
        pairs = [(function(x), exact(Decimal(x))) for x in numbers.tolist()]
        return max(abs(Decimal(got) - true) / Decimal(math.ulp(true)) for got, true in pairs)


def test_log_is_within_one_unit(seed):
    assert worst_error(log_of, Decimal.ln, positive_numbers(seed)) < 1


def test_log2_is_within_two_units_and_exact_for_powers_of_two(seed):
    assert worst_error(log2_of, lambda x: x.ln() / Decimal(2).ln(), positive_numbers(seed)) < 2
    assert all(log2_of(math.ldexp(1, k)) == k for k in range(-1074, 1024))


def test_expm1_is_within_two_units(seed):
    rng = np.random.default_rng(seed)
    numbers = np.ldexp(rng.uniform(-1, 1, 2000), rng.integers(-8, 7, 2000))
    numbers = np.append(numbers, [1e-20, -1e-20, 709.7, -800])
    assert worst_error(expm1_of, lambda x: x.exp() - 1, numbers) < 2


@pytest.mark.parametrize(
    ("ours", "numpys"), [(log_of, np.log), (log2_of, np.log2), (expm1_of, np.expm1)]
)
def test_the_ends_of_the_range_are_numpys(ours, numpys):
    for x in (0.0, -0.0, -800.0, -1e300, math.inf, -math.inf, math.nan, -math.nan):
        with np.errstate(all="ignore"):
            np.testing.assert_equal(ours(x) + 0.0, numpys(x) + 0.0)


def test_arrays_get_the_bits_of_single_numbers(seed):
    numbers = np.append(positive_numbers(seed), [0, -1, np.inf, np.nan, 1])
    np.random.default_rng(seed).shuffle(numbers)
    np.testing.assert_array_equal(logs(numbers), [log_of(x) for x in numbers])
    table = numbers[:12].reshape(3, 4).T
    np.testing.assert_array_equal(logs(table), logs(numbers[:12]).reshape(3, 4).T)


def test_the_bits_never_change():
    """Saved models derive their entropies from these."""
    digest = hashlib.sha256(logs(np.arange(1, 100_000) / 977)).hexdigest()
    assert digest[:16] == "052125d9101bf002"
