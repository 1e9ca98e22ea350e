"""The weights that a forest gives the rows in its leaves, and the heaviest.

Each tree shares a weight of 1 among the members of the leaf in which a row ends. The members of
these leaves are the row's neighbours.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct

NO_LEAF = -1
ROW_BITS = 32  # a match is its count << ROW_BITS | LAST_ROW - its row, so earlier rows win ties
LAST_ROW = (1 << ROW_BITS) - 1


class Members(Struct):
    """The rows in each leaf. Nodes count through all trees, and a spare last one has no rows."""

    node_start: I64s  # by tree
    start: I64s  # by node: its first place in `rows`
    rows: I32s  # rising within a node
    counts: I32s  # by place in `rows`: how often the tree drew that row; empty if once
    weights: F64s  # by row; empty if all are 1
    node_weight: F64s  # empty if each member is to count 1, whatever the size of its leaf


class Mixture(Struct):
    """One row's neighbours. `mass` is zero between rows."""

    nodes: I64s  # by tree: the row's leaf
    first: I64s  # by tree: the range of that leaf's members that is to be mixed
    stop: I64s
    mass: F64s  # by member row
    neighbours: I32s  # the rows with any mass, and a spare place


@inline
def weight_at(members: Members, at: int) -> float:
    """The weight in its tree of the row at this place."""
    weight = members.weights[members.rows[at]] if len(members.weights) else 1.0
    return weight * members.counts[at] if len(members.counts) else weight


@kernel
def list_members(members: Members, tree: int, leaves: I32s, counts: I32s) -> None:
    """Sort one tree's rows by leaf, after the trees before it. `start` begins as zeros.

    `counts` has how often the tree drew each row; if it is empty, every row is a member.
    """
    root, end = members.node_start[tree], members.node_start[tree + 1]
    starts, size = members.start[root:], end - root
    for row in range(len(leaves)):
        starts[leaves[row]] += len(counts) == 0 or counts[row] > 0
    for node in range(1, size + 1):
        starts[node] += starts[node - 1]
    for row in range(len(leaves) - 1, -1, -1):
        if len(counts) == 0 or counts[row] > 0:
            at = starts[leaves[row]] = starts[leaves[row]] - 1
            members.rows[at] = row
            if len(counts):
                members.counts[at] = counts[row]
    for node in range(size if len(members.node_weight) else 0):
        total = float(starts[node + 1] - starts[node])
        if len(members.weights) or len(counts):
            total = 0.0
            for at in range(starts[node], starts[node + 1]):
                total += weight_at(members, at)
        members.node_weight[root + node] = total


@inline
def open_leaves(members: Members, mixture: Mixture, leaves: I32s, row: int) -> int:
    """Select all members of the leaves `leaves[row, tree]` for mixing, and count them."""
    n_trees, n_members = len(mixture.nodes), 0
    for tree in range(n_trees):
        leaf = leaves[row * n_trees + tree]
        node = members.node_start[n_trees] if leaf == NO_LEAF else members.node_start[tree] + leaf
        mixture.nodes[tree] = node
        mixture.first[tree], mixture.stop[tree] = members.start[node], members.start[node + 1]
        n_members += mixture.stop[tree] - mixture.first[tree]
    return n_members


@inline
def _add(masses: F64s, neighbours: I32s, n_neighbours: int, row: int, mass: float) -> int:
    """Add a positive `mass` to a row's, and count the row if it had none."""
    neighbours[n_neighbours], before = row, masses[row]
    masses[row] = before + mass
    return n_neighbours + (before == 0.0)


@inline
def mix(members: Members, mixture: Mixture) -> tuple[int, float]:
    """Add up the weights of the selected members.

    Returns the number of neighbours, and the number of trees that have any.
    """
    rows, n_neighbours, n_trees = members.rows, 0, 0.0
    masses, neighbours = mixture.mass, mixture.neighbours
    are_equal = len(members.weights) + len(members.counts) == 0
    for tree in range(len(mixture.nodes)):
        first, stop = mixture.first[tree], mixture.stop[tree]
        total = members.node_weight[mixture.nodes[tree]] if len(members.node_weight) else 1.0
        if total == 0.0:
            continue
        n_trees += 1.0
        if are_equal:
            for at in range(first, stop):
                n_neighbours = _add(masses, neighbours, n_neighbours, rows[at], 1.0 / total)
        else:
            for at in range(first, stop):
                mass = weight_at(members, at) / total
                if mass > 0.0:
                    n_neighbours = _add(masses, neighbours, n_neighbours, rows[at], mass)
    return n_neighbours, n_trees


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
    members: Members, mixture: Mixture, leaves: I32s, first_own: int, matches: I64s
) -> None:
    """Fill `matches[row]`, which begin as -1, with the members that share most leaves with it.

    Unless `first_own` is negative, the rows are the members from there on, and none matches itself.
    """
    n_rows, mass = len(leaves) // len(mixture.nodes), mixture.mass
    k = len(matches) // n_rows
    for row in range(n_rows):
        open_leaves(members, mixture, leaves, row)
        n_neighbours, best = mix(members, mixture)[0], matches[row * k : (row + 1) * k]
        own = first_own + row if first_own >= 0 else -1
        for other in range(min(k + 1, len(mass)) if n_neighbours <= k else 0):  # to fill the places
            mixture.neighbours[n_neighbours] = other
            n_neighbours += mass[other] == 0.0
        for index in range(n_neighbours):
            other = mixture.neighbours[index]
            if other != own:
                _offer(best, int(mass[other]) << ROW_BITS | LAST_ROW - other)
            mass[other] = 0.0
