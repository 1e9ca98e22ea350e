"""Find the columns that may have arrived broken, from a few of a batch's rows."""

from treeforge._jit.compile import brief_kernel
from treeforge._jit.memory import F64s, I64s, Struct, U8s

_DOUBTFUL_SHARE = 0.3  # of a few rows, which may understate a half


class Usual(Struct):
    """What is usual in each watched column."""

    position: I64s
    is_filled: U8s  # few of its cells are missing
    is_closed: U8s  # few of its categories are unseen, which have a negative code
    low: F64s  # most of its numbers lie between these two
    high: F64s


@brief_kernel
def next_doubtful(usual: Usual, cells: F64s, n_rows: int, first: int) -> int:
    """The next of the watched columns whose cells are unusual, or -1. `cells` is by column."""
    for watched in range(first, len(usual.position)):
        start, low, high = usual.position[watched] * n_rows, usual.low[watched], usual.high[watched]
        n_missing = n_negative = n_below = n_above = 0
        for place in range(start, start + n_rows):
            cell = cells[place]
            n_missing += cell != cell
            n_negative += cell < 0
            n_below += cell < low
            n_above += cell > high
        is_empty = usual.is_filled[watched] and n_missing > _DOUBTFUL_SHARE * n_rows
        is_new = usual.is_closed[watched] and n_negative > _DOUBTFUL_SHARE * (n_rows - n_missing)
        if is_empty or is_new or 2 * max(n_below, n_above) >= n_rows:
            return watched
    return -1
