"""Looking lanes up in a small table, which AVX-512 does in registers."""

import numpy as np

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I32s
from treeforge._jit.simd import TABLE_SIZE, load, look_up, store


@kernel
def look_all_up(table: I32s, indices: I32s, found: I32s) -> None:
    for first in range(0, len(indices), 16):
        store(found, first, look_up(table, load(indices, first, 16)))


def test_every_index_finds_its_entry_and_wraps_round(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(-(2**31), 2**31, TABLE_SIZE).astype(np.int32)
    indices = rng.permutation(np.arange(-TABLE_SIZE, 3 * TABLE_SIZE)).astype(np.int32)
    found = np.empty_like(indices)
    look_all_up(table, indices, found)
    np.testing.assert_array_equal(found, table[indices % TABLE_SIZE])
