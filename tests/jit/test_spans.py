"""Spans and scalar primitives, against NumPy and Python."""

import numpy as np
import pytest

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F32s, F64s, I16s, I32s, I64s, U8s, U16s, U32s
from treeforge._jit.scalars import (
    below,
    bit_length,
    bits_float,
    count_bits,
    float_bits,
    lowest_bit,
    on_stack,
    pick,
    random_bits,
)

INTEGERS = {"u1": U8s, "i2": I16s, "u2": U16s, "i4": I32s, "u4": U32s, "i8": I64s}


def integer_copier(span):
    @kernel
    def copy(values: I64s, narrow: span, lessened: I64s) -> None:
        for index in range(len(narrow)):
            narrow[index] = values[index]
            lessened[index] = narrow[index] - 1

    return copy


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_stored_as_numpy_casts_them_and_read_as_int64(dtype, seed):
    values = np.append(np.random.default_rng(seed).integers(-(2**63), 2**63, 50), [0, -(2**63)])
    narrow, lessened = np.empty(len(values), dtype), np.empty_like(values)
    integer_copier(INTEGERS[dtype])(values, narrow, lessened)
    np.testing.assert_array_equal(narrow, values.astype(dtype))
    np.testing.assert_array_equal(lessened, narrow.astype(np.int64) - 1)


@kernel
def divide(dividends: F32s, divisors: F32s, quotients: F64s) -> None:
    for index in range(len(quotients)):
        quotients[index] = dividends[index] / divisors[index]


def test_floats_are_read_as_float64_and_may_be_divided_by_zero():
    operands, quotients = np.float32([[1, 0.1, -1, 0], [3, 0.7, 0, 0]]), np.empty((2, 2))
    divide(*operands, quotients)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(quotients.ravel(), np.divide(*operands, dtype=np.float64))


@kernel
def mark_slices(values: I32s, start: int, stop: int) -> tuple[int, int, int]:
    middle, head, tail = values[start:stop], values[:start], values[stop:]
    for index in range(len(middle[1:])):
        middle[1:][index] += 100
    return len(head), len(middle), len(tail)


@pytest.mark.parametrize(("start", "stop"), [(0, 9), (2, 3), (3, 7), (8, 9)])
def test_slices_are_views(start, stop):
    values, wanted = np.arange(9, dtype=np.int32), np.arange(9)
    wanted[start:stop][1:] += 100
    assert mark_slices(values, start, stop) == (start, stop - start, 9 - stop)
    np.testing.assert_array_equal(values, wanted)


@pytest.mark.parametrize("wrong", [np.arange(4), np.ones(8, "i4")[::2], np.ones(4, ">i4")])
def test_an_array_that_would_be_misread_is_refused(wrong):
    with pytest.raises(TypeError, match="values must be a contiguous int32 array"):
        mark_slices(wrong, 0, 1)


@kernel
def describe_bits(number: int) -> tuple[int, int, int, int, float]:
    kept = on_stack(np.float64, 3)
    kept[2] = bits_float(number)
    sign = pick(number & 1 == 1, -1, kept[2])
    return bit_length(number), lowest_bit(number), count_bits(number), float_bits(kept[2]), sign


@pytest.mark.parametrize("number", [0, 1, 12, 2**40 + 2**7, 2**62 - 1])
def test_the_bits_of_a_number(number):
    lowest = (number & -number).bit_length() - 1 if number else 64
    picked = -1 if number % 2 else np.int64(number).view(np.float64)
    assert describe_bits(number) == (
        number.bit_length(),
        lowest,
        number.bit_count(),
        number,
        picked,
    )


@kernel
def draw(seed: int, counter: int, limit: int) -> tuple[int, int]:
    bits = random_bits(seed, counter)
    return bits, below(bits, limit)


def test_random_bits_are_splitmix64s():
    for counter, output in enumerate((0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F)):
        assert draw(0, counter, 10**15) == (output >> 1, (output >> 1) * 10**15 >> 63)


@kernel
def extremes(a: float, b: int, c: float) -> tuple[float, float, int]:
    return min(a, b, c), max(a, b, c), max(b, 2, b > 0)


@pytest.mark.parametrize(
    "numbers", [(1.5, 2, -3.0), (np.nan, 1, 2.0), (0.5, -7, np.nan), (0, 9, 9)]
)
def test_min_and_max_are_pythons(numbers):
    wanted = min(numbers), max(numbers), max(numbers[1], 2)
    np.testing.assert_array_equal(extremes(*numbers), wanted)
