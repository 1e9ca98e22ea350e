"""Structs, as Python and kernels see them."""

import os
import pickle
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, Struct, U8s, downcast


class Inner(Struct):
    count: int
    step: Callable[[int], int]


class Outer(Struct):
    is_on: bool
    values: F64s
    scale: float
    flags: U8s
    inner: Inner
    advance: Callable[[Inner], None]


@kernel
def double(count: int) -> int:
    return 2 * count


@kernel
def halve(count: int) -> float:
    return count / 2


@inline
def _stepped(inner: Inner) -> int:
    return inner.step(inner.count)


@kernel
def advance(inner: Inner) -> None:
    inner.count = _stepped(inner)


@kernel
def run(outer: Outer) -> None:
    outer.advance(outer.inner)
    for index in range(len(outer.values)):
        outer.values[index] *= outer.scale
    outer.scale, outer.is_on = -outer.scale, not outer.is_on


def test_python_and_kernels_share_every_kind_of_field():
    inner = Inner(count=-(2**40), step=double)
    outer = Outer(values=np.arange(5.0), scale=0.1, inner=inner, advance=advance)
    run(outer)
    np.testing.assert_array_equal(outer.values, np.arange(5.0) * 0.1)
    assert (outer.scale, outer.is_on, inner.count) == (-0.1, True, -(2**41))


class Weighted(Inner):
    weight: float


as_weighted = downcast(Weighted)


@kernel
def weigh(outer: Outer) -> float:
    weighted = as_weighted(outer.inner)
    return weighted.weight * _stepped(weighted)


def test_a_subclass_stands_for_its_base_and_is_found_again():
    assert weigh(Outer(inner=Weighted(count=3, step=double, weight=0.25))) == 1.5


def test_calling_an_unset_kernel_stops_all_its_callers():
    outer = Outer(inner=Inner(), scale=1.0)
    with pytest.raises(RuntimeError, match="called an unset kernel"):
        run(outer)
    outer.advance = advance
    with pytest.raises(RuntimeError, match="called an unset kernel"):
        run(outer)
    assert outer.scale == 1.0


@pytest.mark.parametrize("wrong", [halve, advance, _stepped, Inner(), None])
def test_a_kernel_must_have_its_fields_signature(wrong):
    with pytest.raises(TypeError, match=r"Inner.step must be a Routine\[\(int64,\) -> int64\]"):
        Inner(step=wrong)


@pytest.mark.parametrize(
    "wrong", [{"inner": Outer()}, {"values": np.arange(3)}, {"values": np.arange(6.0)[::2]}]
)
def test_a_struct_or_span_must_have_its_fields_layout(wrong):
    with pytest.raises(TypeError, match=f"{next(iter(wrong))} must be a"):
        Outer(**wrong)


def test_allocated_spans_are_aligned_and_apart():
    outer = Outer()
    outer.allocate({"flags": 3, "values": 9}, zeroed=True, padding=2)
    assert (outer.flags.tolist(), outer.values.tolist()) == ([0] * 5, [0.0] * 11)
    assert outer.flags.ctypes.data % 64 == outer.values.ctypes.data % 64 == 0
    assert not np.shares_memory(outer.flags, outer.values)


def test_a_struct_is_not_pickled():
    with pytest.raises(TypeError, match="holds addresses"):
        pickle.dumps(Inner())


@pytest.mark.skipif(
    not os.path.exists("/sys/kernel/mm/transparent_hugepage"), reason="needs Linux's huge pages"
)
def test_a_sparing_block_gets_no_huge_pages_whatever_the_system_is_set_to():
    outer = Outer()
    outer.allocate({"values": 1 << 20}, sparing=True)
    maps = Path("/proc/self/smaps").read_text("utf-8", "replace")
    (flags,) = [
        flags.split()
        for start, end, flags in re.findall(r"(?ms)^(\w+)-(\w+) .*?^VmFlags:(.*?)$", maps)
        if int(start, 16) <= outer.values.ctypes.data < int(end, 16)
    ]
    assert "nh" in flags
