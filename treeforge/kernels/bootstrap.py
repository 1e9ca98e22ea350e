"""Draw rows, as a count for each row."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, U8s
from treeforge._jit.scalars import below, pick, random_bits
from treeforge._jit.simd import splat, store

LEFT_OUT_SHARE = 0.368
"""The share of rows that a bootstrap of equal chances leaves out: 1/e."""


@inline
def _uniform(seed: int, number: int) -> float:
    return (random_bits(seed, number) >> 10) * 2.0**-53


@inline
def _add_up(weights: F64s, running: F64s) -> float:
    total = 0.0
    for row in range(len(weights)):
        total += weights[row]
        running[row] = total
    return total


@inline
def _add_up_kept(seed: int, n_draws: int, weights: F64s, running: F64s) -> float:
    """Cumulative weights, after some heavy rows are dropped at random so that they are out of bag.

    A row is heavy if it expects over one draw. Its weight is divided by its chance to be kept, so
    it expects as many draws as before.
    """
    one_draw, total = _add_up(weights, running) / n_draws, 0.0
    for row in range(len(weights)):
        rarity = one_draw / max(weights[row], one_draw)
        kept = 1.0 - LEFT_OUT_SHARE * (1.0 - rarity * rarity)
        total += pick(_uniform(seed, n_draws + row) < kept, weights[row] / kept, 0.0)
        running[row] = total
    return total


@kernel
def draw_by_weight(
    seed: int,
    n_draws: int,
    sets_aside: int,
    weights: F64s,
    running: F64s,
    guide: I32s,
    counts: F64s,
) -> None:
    """Add to the zeroed `counts`. `running` is scratch, and `guide` holds 2**k + 1 zeros."""
    total = _add_up_kept(seed, n_draws, weights, running) if sets_aside else 0.0
    if total == 0.0:
        total = _add_up(weights, running)
    # guide[i] becomes the first row whose running chance exceeds i / size.
    size = len(guide) - 1
    for row in range(len(weights)):
        running[row] /= total
        place = running[row] * size
        guide[int(place) + (place > int(place))] += 1
    for index in range(1, size):
        guide[index] += guide[index - 1]
    for draw in range(n_draws):
        point = _uniform(seed, draw)
        row = guide[int(point * size)]
        row += running[row] <= point
        while running[row] <= point:
            row += 1
        counts[row] += 1.0


@kernel
def draw_counts(seed: int, n_draws: int, tally: U8s, counts: F64s) -> None:
    """Fill `counts`. All rows are equally likely. The zeroed bytes of `tally` stay in the cache."""
    for row in range(len(counts)):
        counts[row] = 0.0
    for draw in range(n_draws):
        row = below(random_bits(seed, draw), len(counts))
        tally[row] += 1
        if tally[row] == 0:
            counts[row] += 256.0
    for row in range(len(counts)):
        counts[row] += tally[row]


@kernel
def list_drawn(counts: F64s, rows: I32s) -> None:
    """Each row as often as it was drawn. `rows` has eight spare places."""
    at = 0
    for row in range(len(counts)):
        for first in range(0, max(int(counts[row]), 1), 8):
            store(rows, at + first, splat(np.int32(row), 8))
        at += int(counts[row])


@kernel
def keep_at_random(seed: int, n_kept: int, counts: F64s) -> None:
    """Zero all but `n_kept` of the positive `counts`. Every choice of them is equally likely."""
    n_left = 0
    for row in range(len(counts)):
        n_left += counts[row] > 0.0
    for row in range(len(counts)):
        is_kept = (below(random_bits(seed, row), n_left) < n_kept) & (counts[row] > 0.0)
        n_left, n_kept = n_left - (counts[row] > 0.0), n_kept - is_kept
        counts[row] = pick(is_kept, counts[row], 0.0)
