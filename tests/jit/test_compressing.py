"""Moving chosen lanes together, for every mask of eight lanes. Each target has its own code."""

import numpy as np
import pytest

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, I32s, U16s
from treeforge._jit.simd import bits_mask, compress, load, partition, store, store_compressed

SHAPES = {
    "8 x int32": (I32s, np.int32, 8),
    "16 x int32": (I32s, np.int32, 16),
    "8 x float64": (F64s, np.float64, 8),
    "16 x float64": (F64s, np.float64, 16),
    "4 x int32": (I32s, np.int32, 4),
    "32 x uint16": (U16s, np.uint16, 32),
}


def two_ways(span, lanes):
    @kernel
    def move(values: span, bits: int, packed: span, loose: span) -> None:
        vector, mask = load(values, 0, lanes), bits_mask(bits, lanes)
        store(packed, 3, compress(vector, mask))
        store_compressed(loose, 3, vector, mask)

    return move


@pytest.mark.parametrize("shape", SHAPES)
def test_the_chosen_lanes_come_first_and_nothing_else_is_touched(shape, seed):
    span, dtype, lanes = SHAPES[shape]
    move, rng = two_ways(span, lanes), np.random.default_rng(seed)
    values = rng.uniform(1, 60_000, lanes).astype(dtype)
    for bits in [*range(256), -1, *rng.integers(0, 1 << lanes, 200).tolist()]:
        wanted = values[bits >> np.arange(lanes) & 1 == 1]
        results = np.zeros((2, lanes + 9), dtype)
        move(values, bits, *results)
        assert (results[:, 3 : 3 + len(wanted)] == wanted).all()
        assert not results[:, :3].any()
        assert not results[:, 3 + lanes :].any()


@kernel
def part(values: F64s, bits: int) -> None:
    store(values, 0, partition(load(values, 0, 4), bits_mask(bits, 4)))


@pytest.mark.parametrize("bits", range(16))
def test_a_partition_keeps_every_lane(bits):
    part(values := np.arange(4.0), bits)
    assert values.tolist() == sorted(range(4), key=lambda lane: not bits >> lane & 1)
