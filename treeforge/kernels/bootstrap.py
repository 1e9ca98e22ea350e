"""Draw rows with replacement, as a count for each row."""

from treeforge._jit.compile import brief_kernel, inline, kernel
from treeforge._jit.memory import F64s, I64s
from treeforge._jit.scalars import below, random_bits


@inline
def _draw(seed: int, n_draws: int, running: F64s, guide: I64s, counts: F64s) -> None:
    """Fill `counts`. Rows are equally likely if `running` is empty.

    Otherwise it holds their running chances, ending at 1, and `guide[i]` is the first row whose
    running chance exceeds `i / len(guide)`.
    """
    for row in range(len(counts)):
        counts[row] = 0.0
    if len(running) == 0:
        for draw in range(n_draws):
            counts[below(random_bits(seed, draw), len(counts))] += 1.0
        return
    for draw in range(n_draws):
        point = (random_bits(seed, draw) >> 10) * 2.0**-53
        row = guide[int(point * len(guide))]
        row += running[row] <= point
        while running[row] <= point:
            row += 1
        counts[row] += 1.0


@kernel
def draw_counts(seed: int, n_draws: int, running: F64s, guide: I64s, counts: F64s) -> None:
    """See `_draw`."""
    _draw(seed, n_draws, running, guide, counts)


@brief_kernel
def draw_few_counts(seed: int, n_draws: int, running: F64s, guide: I64s, counts: F64s) -> None:
    """The same for so few rows that threads would lose more by handing over the GIL."""
    _draw(seed, n_draws, running, guide, counts)
