"""Vectors, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treeforge._jit import simd
from treeforge._jit.compile import kernel
from treeforge._jit.memory import F32s, F64s, I32s, I64s, U8s, U32s
from treeforge._jit.simd import load, store


def float_arithmetic(span, lanes):
    @kernel
    def compute(operands: span, results: span) -> None:
        a, b = load(operands, 0, lanes), load(operands, lanes, lanes)
        store(results, 0, a * b + a)  # fused, this would round differently
        store(results, lanes, (0.1 - a) / b)
        store(results, 2 * lanes, simd.square_root(simd.absolute(a)))
        store(results, 3 * lanes, simd.maximum(a, b) - simd.minimum(a, 0.5))
        store(results, 4 * lanes, simd.where((a < b) | (a >= 1), a, 7))

    return compute


@pytest.mark.parametrize(("span", "dtype", "lanes"), [(F64s, "f8", 8), (F32s, "f4", 16)])
def test_arithmetic_on_floats(span, dtype, lanes, seed):
    a, b = operands = np.random.default_rng(seed).normal(size=(2, lanes)).astype(dtype)
    float_arithmetic(span, lanes)(operands, results := np.empty((5, lanes), dtype))
    extremes, chosen = np.maximum(a, b) - np.minimum(a, 0.5), np.where((a < b) | (a >= 1), a, 7)
    assert_array_equal(results, [a * b + a, (0.1 - a) / b, np.sqrt(abs(a)), extremes, chosen])


def integer_arithmetic(span):
    @kernel
    def compute(operands: span, results: span) -> tuple[int, int, int, int]:
        a, b = load(operands, 0, 16), load(operands, 16, 16)
        store(results, 0, a * b - a + 3)
        store(results, 16, (a & b | a << 3) ^ b)
        store(results, 32, a >> 5)
        store(results, 48, simd.maximum(a, b))
        return simd.largest(a), simd.smallest(a), simd.total(a & 255), simd.mask_bits(a <= b)

    return compute


@pytest.mark.parametrize(("span", "dtype"), [(I32s, "i4"), (U32s, "u4"), (I64s, "i8")])
def test_integers_wrap_compare_by_their_sign_and_shift_in_zeros(span, dtype, seed):
    a, b = operands = np.random.default_rng(seed).integers(-(2**63), 2**63, (2, 16)).astype(dtype)
    reduced = integer_arithmetic(span)(operands, results := np.empty((4, 16), dtype))
    shifted = (a.view(dtype.replace("i", "u")) >> 5).view(dtype)
    assert_array_equal(results, [a * b - a + 3, (a & b | a << 3) ^ b, shifted, np.maximum(a, b)])
    assert reduced == (a.max(), a.min(), (a & 255).sum(), (a <= b) @ 2 ** np.arange(16))


@kernel
def reduce_floats(values: F64s) -> tuple[float, int, int]:
    vector = load(values, 0, 8)
    return simd.total(vector), simd.mask_bits(vector > 0), simd.mask_bits(vector <= 0)


def test_a_total_adds_halves_and_no_comparison_holds_for_nan():
    halves = values = np.array([1e16, 1, 3, 0.1, -1e16, 1, -1e-3, 0.2])
    while len(halves) > 1:
        halves = np.add(*np.split(halves, 2))
    assert reduce_floats(values)[0] == halves[0] != sum(values.tolist(), 0.0)
    assert reduce_floats(np.array([np.nan, 1, 0, 0, 0, 0, 0, 0]))[1:] == (0b10, 0b11111100)


@kernel
def change_types(values: F64s, singles: F32s, bits: I32s, floats: F64s) -> float:
    vector = load(values, 0, 8)
    store(singles, 0, simd.convert(vector, np.float32))
    store(bits, 0, simd.reinterpret(vector, np.int32))
    whole = simd.convert(simd.convert(vector, np.int32) + simd.lane_numbers(np.int32, 8), np.int64)
    store(floats, 0, simd.convert(whole, np.float64))
    store(floats, 8, simd.as_floats(simd.as_integers(vector) + simd.splat(1, 8)))
    store(floats, 16, simd.convert(load(singles, 0, 8), np.float64))
    return simd.lane(simd.vector_of(values[3], values[5]), 1)


def test_conversions(seed):
    values = np.random.default_rng(seed).uniform(0, 1000, 8)
    singles, bits, floats = np.empty(8, "f4"), np.empty(16, "i4"), np.empty((3, 8))
    assert change_types(values, singles, bits, floats) == values[5]
    assert_array_equal(singles, values.astype("f4"))
    assert_array_equal(bits, values.view("i4"))
    assert_array_equal(floats, [values // 1 + range(8), np.nextafter(values, np.inf), singles])


@kernel
def gather_both(floats: F64s, octets: U8s, at: I32s, picked: F64s, words: U32s) -> None:
    store(picked, 0, simd.gather(floats, load(at, 0, 8), np.float64))
    store(words, 0, simd.gather(octets, load(at, 0, 16), np.uint32))


def test_a_gather_reads_any_type_from_any_place(seed):
    rng = np.random.default_rng(seed)
    floats, at = rng.normal(size=50), rng.integers(0, 50, 16, np.int32)
    picked, words, octets = np.empty(8), np.empty(16, "u4"), floats.view("u1")
    gather_both(floats, octets, at, picked, words)
    assert_array_equal(picked, floats[at[:8]])
    assert_array_equal(words, octets[at[:, None] + range(4)].view("u4").ravel())


@kernel
def reverse_groups(values: I64s, reversed_values: I64s) -> None:
    a, b, c, d = simd.load_groups(values, 1, 4, 8)
    simd.store_groups(reversed_values, 0, d, c, b, a)


def test_groups_are_taken_apart_and_put_together():
    values, reversed_values = np.arange(33), np.empty((8, 4), np.int64)
    reverse_groups(values, reversed_values)
    assert_array_equal(reversed_values, values[1:].reshape(8, 4)[:, ::-1])
