"""Sort eight lists at once, one in each lane, by a bitonic network. No branch depends on a key."""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import U32s
from treeforge._jit.scalars import bit_length
from treeforge._jit.simd import load, maximum, minimum, splat, store, vector_type

Keys = Annotated[Any, vector_type(np.uint32, 8)]
LAST_KEY = (1 << 32) - 1


@inline
def _ordered(a: Keys, b: Keys) -> tuple[Keys, Keys]:
    return minimum(a, b), maximum(a, b)


@inline
def _load_four(keys: U32s, at: int, step: int) -> tuple[Keys, Keys, Keys, Keys]:
    a, b = load(keys, at, 8), load(keys, at + step, 8)
    return a, b, load(keys, at + 2 * step, 8), load(keys, at + 3 * step, 8)


@inline
def _store_merged(keys: U32s, at: int, step: int, a: Keys, b: Keys, c: Keys, d: Keys) -> None:
    """Store four vectors in order, given that in each lane they rise and fall only once."""
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    store(keys, at, minimum(a, b))
    store(keys, at + step, maximum(a, b))
    store(keys, at + 2 * step, minimum(c, d))
    store(keys, at + 3 * step, maximum(c, d))


@inline
def _merge_runs(keys: U32s, end: int, size: int) -> None:
    """Merge sorted runs in pairs into runs of `size`, two or three stages to a load and store."""
    step, end = size >> 3, min(end, (end + (size >> 1) - 8) & -size)  # a lone run is done
    start = 0
    while start < end:  # a range with this step would divide
        for offset in range(0, step, 8):
            up, down = start + offset, start + (size >> 1) + step - 8 - offset
            (a, b, c, d), (e, f, g, h) = _load_four(keys, up, step), _load_four(keys, down, step)
            (a, h), (b, g) = _ordered(a, h), _ordered(b, g)
            (c, f), (d, e) = _ordered(c, f), _ordered(d, e)
            _store_merged(keys, up, step, a, b, c, d)
            _store_merged(keys, down, step, e, f, g, h)
        start += size
    while step >= 32:
        step >>= 2
        at = 0
        while at < end:
            a, b, c, d = _load_four(keys, at, step)
            _store_merged(keys, at, step, a, b, c, d)
            at = (at + 8 + 3 * step) & ~(3 * step)
    if step == 16:
        for at in range(0, end, 16):
            a, b = _ordered(load(keys, at, 8), load(keys, at + 8, 8))
            store(keys, at, a)
            store(keys, at + 8, b)


@kernel
def sort_lanes(keys: U32s, count: int) -> None:
    """Sort the first `count` vectors. There must be room for the next power of two, and four."""
    end, last = 8 * count, splat(np.uint32(LAST_KEY), 8)
    for spare in range(4):
        store(keys, end + 8 * spare, last)
    for at in range(0, end, 32):
        a, b, c, d = _load_four(keys, at, 8)
        (a, b), (d, c) = _ordered(a, b), _ordered(c, d)
        _store_merged(keys, at, 8, a, b, c, d)
    for at in range(end + 32, 8 << bit_length(count - 1), 8):
        store(keys, at, last)
    size = 64
    while size >> 1 < end:
        _merge_runs(keys, end, size)
        size *= 2
