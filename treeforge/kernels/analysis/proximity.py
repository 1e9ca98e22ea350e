"""For each row, the reference rows with which it shares the most leaves."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I32s, I64s, Struct

ROW_BITS = 32  # a match is its count << ROW_BITS | LAST_ROW - its row, so earlier rows win ties
LAST_ROW = (1 << ROW_BITS) - 1


class Residents(Struct):
    """The reference rows that end in each node of a forest."""

    node_start: I64s  # by tree
    start: I64s  # by node, counted through all trees, and two more
    rows: I32s


@kernel
def list_residents(residents: Residents, leaves: I32s) -> None:
    """Sort the rows by `leaves[tree, row]`. `residents.start` begins as zeros."""
    start, n_trees = residents.start, len(residents.node_start) - 1
    n_rows = len(leaves) // n_trees
    for tree in range(n_trees):
        for row in range(n_rows):
            start[residents.node_start[tree] + leaves[tree * n_rows + row] + 2] += 1
    for node in range(1, len(start)):
        start[node] += start[node - 1]
    for tree in range(n_trees):
        for row in range(n_rows):
            at = residents.node_start[tree] + leaves[tree * n_rows + row] + 1
            residents.rows[start[at]] = row
            start[at] += 1


@inline
def _offer(best: I64s, match: int) -> None:
    """Keep `match` in the min-heap `best`, if it beats the worst there."""
    if match <= best[0]:
        return
    at = 0
    while 2 * at + 1 < len(best):
        child = 2 * at + 1
        child += child + 1 < len(best) and best[child + 1] < best[child]
        if best[child] >= match:
            break
        best[at], at = best[child], child
    best[at] = match


@kernel
def find_nearest(
    residents: Residents, leaves: I32s, first_own: int, counts: I32s, met: I32s, matches: I64s
) -> None:
    """Fill `matches[row]`, which begin as -1, in no order, for the rows of `leaves[row, tree]`.

    Unless `first_own` is negative, these are the reference rows from there on, and none matches
    itself. `counts` has a zero for each reference row, and `met` one place more.
    """
    start, rows, n_trees = residents.start, residents.rows, len(residents.node_start) - 1
    n_rows = len(leaves) // n_trees
    k = len(matches) // n_rows
    for row in range(n_rows):
        n_met, best = 0, matches[row * k : (row + 1) * k]
        own = first_own + row if first_own >= 0 else -1
        for tree in range(n_trees):
            node = residents.node_start[tree] + leaves[row * n_trees + tree]
            for at in range(start[node], start[node + 1]):
                other = rows[at]
                met[n_met] = other
                n_met += counts[other] == 0
                counts[other] += 1
        for other in range(min(k + 1, len(counts)) if n_met <= k else 0):
            met[n_met] = other
            n_met += counts[other] == 0
        for index in range(n_met):
            other = met[index]
            if other != own:
                _offer(best, counts[other] << ROW_BITS | LAST_ROW - other)
            counts[other] = 0
