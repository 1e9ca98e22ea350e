"""Filling lanes by ordinary loads, and helpers for several types of vector."""

import numpy as np
from numpy.testing import assert_array_equal

from treeforge._jit.compile import kernel
from treeforge._jit.generic import generic
from treeforge._jit.memory import F32s, F64s, I64s, U8s, U32s
from treeforge._jit.scalars import read_four_bytes
from treeforge._jit.simd import load, look_up, look_up_pairs, read_words, store, store_pairs


@generic
def twice(vector):
    return vector + vector


@kernel
def reorder_pairs(singles: F32s, doubles: F64s, keys: U32s) -> None:
    first, second = look_up_pairs(singles, keys, 1, 15, 8)
    store_pairs(singles, 16, twice(first), second)
    third, fourth = look_up_pairs(doubles, keys, 1, 15, 8)
    store_pairs(doubles, 16, twice(third), fourth)
    first, second = look_up_pairs(singles, keys, 1, 15, 4)
    store_pairs(singles, 24, first, second)


@kernel
def read_fields(record: U8s, offsets: I64s, chosen: U32s, found: U32s) -> None:
    store(found, 0, read_words(record, 3, look_up(offsets, chosen)))
    store(found, 8, read_words(record, 0, load(offsets, 0, 8)))
    found[16] = read_four_bytes(record, 5)


def test_pairs_are_found_by_the_low_bits_of_keys(seed):
    rng = np.random.default_rng(seed)
    keys, doubles = rng.integers(2**32, size=9).astype(np.uint32), rng.normal(size=(32, 2))
    singles = doubles.astype(np.float32)
    reorder_pairs(singles, doubles, keys)
    for table in singles, doubles:
        assert_array_equal(table[16:24], table[keys[1:] & 15] * [2, 1])
    assert_array_equal(singles[24:], singles[np.tile(keys[1:5] & 15, 2)])


def test_words_are_read_at_any_offset(seed):
    rng = np.random.default_rng(seed)
    record, offsets = rng.integers(256, size=40).astype(np.uint8), rng.integers(30, size=20)
    chosen, found = rng.integers(20, size=8).astype(np.uint32), np.zeros(17, np.uint32)
    read_fields(record, offsets, chosen, found)
    starts = [*offsets[chosen] + 3, *offsets[:8], 5]
    assert found.tolist() == [int.from_bytes(record[at : at + 4], "little") for at in starts]
