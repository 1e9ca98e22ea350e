"""Logarithms and exponentials with the same bits on every platform, unlike the system's own.

They use only operations that IEEE 754 rounds exactly, in a fixed order and never fused. `log` and
`log2` take a number or a vector of float64, and a lane gets the bits that the number would.
"""

import math
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import ArrayLike, NDArray

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import WORD, F64s
from treeforge._jit.scalars import bits_float, primitive
from treeforge._jit.simd import as_floats, as_integers, load, store, vector_type, where
from treeforge._jit.simd.kinds import VectorType

LN_2 = 0.6931471805599453
_LN_2_HEAD, _LN_2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # exponent * head is exact
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LEAST_NORMAL_BITS, _INFINITY_BITS = 1 << 52, 0x7FF << 52
# 2/3 + 2z/5 + 2z²/7 + ..., interpolated at Chebyshev's nodes for z up to (3 - 2√2)².
_SERIES = (
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043403,
)
_WHOLE = 1.5 * 2**52  # adding it rounds to a whole number, which then stands in the low bits
_INVERSE_FACTORIALS = tuple(1 / math.factorial(n) for n in range(13, 1, -1))

Eight = Annotated[Any, vector_type(np.float64, 8)]


def _like(value: Any, item: Any) -> Any:
    """The LLVM type of `item`, in as many lanes as `value` has."""
    return ir.VectorType(item, value.type.count) if isinstance(value.type, ir.VectorType) else item


def _constant(like: Any, number: float) -> Any:
    is_vector = isinstance(like.type, ir.VectorType)
    return like.type([number] * like.type.count if is_vector else number)


def _take_apart(builder: Any, x: Any) -> tuple[Any, Any]:
    """Emit k and f with x = 2ᵏ (1 + f), √½ ≤ 1 + f < √2. Where log x is not finite, k is log x."""
    bits = builder.bitcast(x, _like(x, WORD))

    def parts(bits: Any) -> tuple[Any, Any]:
        shift = _constant(bits, 52)
        k = builder.ashr(builder.sub(bits, _constant(bits, _SQRT_HALF_BITS)), shift)
        fraction = builder.bitcast(builder.sub(bits, builder.shl(k, shift)), x.type)
        return builder.sitofp(builder.trunc(k, _like(x, ir.IntType(32))), x.type), fraction

    usual, usual_block = parts(bits), builder.block
    is_rare = builder.icmp_unsigned(
        ">=",
        builder.sub(bits, _constant(bits, _LEAST_NORMAL_BITS)),
        _constant(bits, _INFINITY_BITS - _LEAST_NORMAL_BITS),
    )
    lanes = builder.bitcast(is_rare, ir.IntType(getattr(x.type, "count", 1)))
    with builder.if_then(builder.icmp_unsigned("!=", lanes, lanes.type(0)), likely=False):
        scaled = builder.bitcast(builder.fmul(x, _constant(x, 2.0**52)), bits.type)
        k, fraction = parts(
            builder.select(is_rare, builder.sub(scaled, _constant(bits, 52 << 52)), bits)
        )
        for holds, result in (
            (builder.fcmp_unordered("<", x, _constant(x, 0.0)), math.nan),
            (builder.fcmp_ordered("==", x, _constant(x, 0.0)), -math.inf),
            (builder.fcmp_ordered("==", x, _constant(x, math.inf)), math.inf),
        ):
            k = builder.select(holds, _constant(x, result), k)
        rare, rare_block = (k, fraction), builder.block
    k, fraction = merged = builder.phi(x.type), builder.phi(x.type)
    for phi, usual_value, rare_value in zip(merged, usual, rare, strict=True):
        phi.add_incoming(usual_value, usual_block)
        phi.add_incoming(rare_value, rare_block)
    return k, builder.fsub(fraction, _constant(x, 1.0))


def _log_of_one_plus(builder: Any, f: Any, addend: Any) -> Any:
    """Emit log(1 + f) + a small addend, as 2 artanh(s) for s = f / (2 + f). Only f is large."""
    add, times = builder.fadd, builder.fmul
    s = builder.fdiv(f, add(f, _constant(f, 2.0)))
    power = z = times(s, s)
    terms = [_constant(f, coefficient) for coefficient in _SERIES]
    while len(terms) > 1:  # in pairs, since a chain of sums would wait on itself
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[len(terms) & -2 :]
        terms = [add(low, times(high, power)) for low, high in pairs] + odd_one
        power = times(power, power)
    half_square = times(times(f, f), _constant(f, 0.5))
    small = add(times(times(s, z), terms[0]), add(times(s, half_square), addend))
    return builder.fsub(f, builder.fsub(half_square, small))


def _float_signature(x: Any) -> Any:
    if isinstance(x, VectorType):
        return x(x) if x.item == types.float64 else None
    return types.float64(types.float64)


@primitive(_float_signature)
def log(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`log(x)`: the natural logarithm, within one unit in the last place."""
    k, f = _take_apart(builder, args[0])
    rest = _log_of_one_plus(builder, f, builder.fmul(k, _constant(k, _LN_2_TAIL)))
    return builder.fadd(builder.fmul(k, _constant(k, _LN_2_HEAD)), rest)


@primitive(_float_signature)
def log2(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`log2(x)`: exact for powers of two, and otherwise within two units in the last place."""
    k, f = _take_apart(builder, args[0])
    rest = _log_of_one_plus(builder, f, _constant(f, -0.0))
    return builder.fadd(k, builder.fmul(rest, _constant(k, 1 / LN_2)))


@inline
def expm1(x: float) -> float:
    """eˣ - 1, within two units in the last place."""
    if not -40 < x < 710:
        return -1.0 if x < 0 else x * math.inf
    k = int(x / LN_2)
    r = x - k * _LN_2_HEAD - k * _LN_2_TAIL
    series = 0.0
    for n in range(19, 1, -1):
        series = (1 + series) * r / n
    half = bits_float(k + 1022 << 52)  # of 2ᵏ, which itself may overflow
    return 2 * (half * (r + r * series) + (half - 0.5))


@inline
def _power_of_two(k: Eight) -> Eight:
    return as_floats(as_integers(k + _WHOLE) + 1023 << 52)


@inline
def exp(x: Eight) -> Eight:
    """eˣ for a vector of eight, within one unit in the last place."""
    x = where(x < -746.0, -746.0, where(x > 710.0, 710.0, x))
    k = x * (1 / LN_2) + _WHOLE - _WHOLE
    r = x - k * _LN_2_HEAD - k * _LN_2_TAIL
    series = r * 0.0
    for coefficient in _INVERSE_FACTORIALS:
        series = (series + coefficient) * r
    half = k * 0.5 + _WHOLE - _WHOLE  # 2ᵏ itself may be out of range
    return (series * r + r + 1.0) * _power_of_two(half) * _power_of_two(k - half)


@kernel
def _take_logs(values: F64s) -> None:
    whole = len(values) & -8
    for first in range(0, whole, 8):
        store(values, first, log(load(values, first, 8)))
    for index in range(whole, len(values)):
        values[index] = log(values[index])


def logs(values: ArrayLike) -> NDArray[np.float64]:
    """`np.log` for use outside kernels, with the bits of `log`. It never warns."""
    result = np.array(values, np.float64, order="C")
    _take_logs(result.reshape(-1))
    return result
