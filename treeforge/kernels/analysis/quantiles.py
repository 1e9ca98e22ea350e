"""Quantiles of the training targets that share leaves with a row (Meinshausen, 2006)."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge._jit.scalars import lowest_bit, pick

_ROUNDING = 1e-12
_FEW_PER_LEAF = 4  # bisection ends here
_MANY_PER_LEAF = 12  # for each quantile: mixing more rows than this costs more than bisection


class Neighbours(Struct):
    """The training rows of each leaf. A row is known by the rank of its target."""

    targets: F64s
    weights: F64s  # empty if all are 1
    node_start: I64s  # by tree
    member_start: I64s  # by node, through all trees
    members: I32s  # rising within a node
    running: F64s  # by member: its node's weight up to and with it; empty if all weights are 1
    node_weight: F64s
    # By node, its members below each multiple of `2 ** step_bits`. There are `2 ** grid_bits`.
    step_bits: int
    grid_bits: int
    n_below: I32s


class Mixture(Struct):
    """A weight for each rank, and two levels of bitmap to find them in order. Zero between rows."""

    mass: F64s
    rank_bits: I64s
    word_bits: I64s
    first: I64s  # by tree: the members that may still hold the quantile start here
    stop: I64s
    middle: I64s
    sizes: I64s


@inline
def _count_below_grid(neighbours: Neighbours) -> None:
    starts, size = neighbours.member_start, 1 << neighbours.grid_bits
    for node in range(len(neighbours.n_below) >> neighbours.grid_bits):
        counts, so_far = neighbours.n_below[node * size :], 0
        for at in range(starts[node], starts[node + 1]):
            counts[neighbours.members[at] >> neighbours.step_bits] += 1
        for point in range(size):
            counts[point], so_far = so_far, so_far + counts[point]


@kernel
def group_by_leaf(neighbours: Neighbours, leaves: I32s) -> None:
    """Fill the zeroed lists from each tree's leaf for each rank. `member_start` has a spare end."""
    n_rows, starts = len(neighbours.targets), neighbours.member_start
    for tree in range(len(neighbours.node_start) - 1):
        root, own = neighbours.node_start[tree], leaves[tree * n_rows : (tree + 1) * n_rows]
        for rank in range(n_rows):
            weight = neighbours.weights[rank] if len(neighbours.weights) else 1.0
            starts[root + own[rank]] += 1
            neighbours.node_weight[root + own[rank]] += weight
        end = tree * n_rows
        for node in range(root, neighbours.node_start[tree + 1]):
            end += starts[node]
            starts[node] = end
        for rank in range(n_rows - 1, -1, -1):
            starts[root + own[rank]] -= 1
            neighbours.members[starts[root + own[rank]]] = rank
    starts[len(starts) - 1] = len(leaves)
    _count_below_grid(neighbours)
    if len(neighbours.running):
        for node in range(len(starts) - 1):
            so_far = 0.0
            for at in range(starts[node], starts[node + 1]):
                so_far += neighbours.weights[neighbours.members[at]]
                neighbours.running[at] = so_far


@inline
def _open_leaves(neighbours: Neighbours, mixture: Mixture, leaves: I32s) -> int:
    """Put all rows of `leaves` in play, and count them."""
    n_members = 0
    for tree in range(len(leaves)):
        node = neighbours.node_start[tree] + leaves[tree]
        mixture.first[tree] = neighbours.member_start[node]
        mixture.stop[tree] = neighbours.member_start[node + 1]
        n_members += mixture.stop[tree] - mixture.first[tree]
    return n_members


@inline
def _find_rank(members: I32s, mixture: Mixture, rank: int) -> None:
    """Set `middle` to each leaf's first member in play from `rank` on.

    The leaves take turns at their binary searches, so that their reads from memory overlap.
    """
    middle, sizes, longest = mixture.middle, mixture.sizes, 0
    for tree in range(len(middle)):
        middle[tree], sizes[tree] = mixture.first[tree], mixture.stop[tree] - mixture.first[tree]
        longest = max(longest, sizes[tree])
    while longest:
        for tree in range(len(middle)):
            at, step = middle[tree], (sizes[tree] + 1) >> 1
            middle[tree] = at + pick(members[max(at + step - 1, 0)] < rank, step, 0)
            sizes[tree] -= step
        longest >>= 1


@inline
def _mass_below(neighbours: Neighbours, mixture: Mixture, leaves: I32s, rank: int) -> float:
    """The weight of the lower ranks."""
    point, mass = rank >> neighbours.step_bits, 0.0
    is_on_grid = point << neighbours.step_bits == rank
    if not is_on_grid:
        _find_rank(neighbours.members, mixture, rank)
    for tree in range(len(leaves)):
        node = neighbours.node_start[tree] + leaves[tree]
        if is_on_grid:
            on_grid = neighbours.n_below[node << neighbours.grid_bits | point]
            mixture.middle[tree] = neighbours.member_start[node] + on_grid
        at = mixture.middle[tree]
        n_below = at - neighbours.member_start[node]
        if n_below:
            weight = neighbours.running[at - 1] if len(neighbours.running) else float(n_below)
            mass += weight / neighbours.node_weight[node]
    return mass


@inline
def _narrow(neighbours: Neighbours, mixture: Mixture, leaves: I32s, goal: float) -> float:
    """Leave few rows in play, around the one that reaches `goal`; return the weight below them."""
    n_members, below = _open_leaves(neighbours, mixture, leaves), 0.0
    low, high = 0, 1 << neighbours.step_bits + neighbours.grid_bits  # so halves lie on the grid
    while n_members > _FEW_PER_LEAF * len(leaves):
        rank = (low + high) >> 1
        mass = _mass_below(neighbours, mixture, leaves, rank)
        if mass >= goal and mass > 0.0:
            high, moved = rank, mixture.stop
        else:
            low, below, moved = rank, mass, mixture.first
        n_members = 0
        for tree in range(len(leaves)):
            moved[tree] = mixture.middle[tree]
            n_members += mixture.stop[tree] - mixture.first[tree]
    return below


@inline
def _mix(neighbours: Neighbours, mixture: Mixture, leaves: I32s) -> None:
    """Add up the weights of the rows in play. All the rows of a leaf would weigh 1."""
    for tree in range(len(leaves)):
        node = neighbours.node_start[tree] + leaves[tree]
        for at in range(mixture.first[tree], mixture.stop[tree]):
            rank = neighbours.members[at]
            weight = neighbours.weights[rank] if len(neighbours.weights) else 1.0
            mixture.mass[rank] += weight / neighbours.node_weight[node]
            mixture.rank_bits[rank >> 6] |= 1 << (rank & 63)
            mixture.word_bits[rank >> 12] |= 1 << (rank >> 6 & 63)


@inline
def _read_off(
    targets: F64s, mixture: Mixture, so_far: float, total: float, shares: F64s, found: F64s
) -> None:
    """Go through the mixed ranks in order, and clear them."""
    n_found, rank = 0, -1
    for group in range(len(mixture.word_bits)):
        while mixture.word_bits[group]:
            word = group << 6 | lowest_bit(mixture.word_bits[group])
            mixture.word_bits[group] &= mixture.word_bits[group] - 1
            while mixture.rank_bits[word]:
                rank = word << 6 | lowest_bit(mixture.rank_bits[word])
                mixture.rank_bits[word] &= mixture.rank_bits[word] - 1
                so_far += mixture.mass[rank]
                mixture.mass[rank] = 0.0
                while n_found < len(shares) and so_far >= (shares[n_found] - _ROUNDING) * total:
                    found[n_found] = targets[rank]
                    n_found += 1
    if rank >= 0:
        for unreached in range(n_found, len(shares)):
            found[unreached] = targets[rank]


@kernel
def find_quantiles(
    neighbours: Neighbours, mixture: Mixture, leaves: I32s, shares: F64s, found: F64s
) -> None:
    """Fill a row of `found` for each row of `leaves`, unless its leaves are empty.

    A quantile is the lowest target at which the weight so far reaches one of the rising `shares`.
    Small leaves are mixed once for all of them. Large ones are bisected for each, so that a row
    does not cost more as the training data grows.
    """
    n_trees, n_shares = len(neighbours.node_start) - 1, len(shares)
    for row in range(len(leaves) // n_trees):
        own = leaves[row * n_trees : (row + 1) * n_trees]
        is_small = _open_leaves(neighbours, mixture, own) <= _MANY_PER_LEAF * n_trees * n_shares
        total = 0.0
        for tree in range(n_trees):
            total += mixture.first[tree] < mixture.stop[tree]
        done, step = 0, n_shares if is_small else 1
        while done < n_shares:
            goal, at = (shares[done] - _ROUNDING) * total, row * n_shares + done
            below = 0.0 if is_small else _narrow(neighbours, mixture, own, goal)
            _mix(neighbours, mixture, own)
            wanted = shares[done : done + step]
            _read_off(neighbours.targets, mixture, below, total, wanted, found[at : at + step])
            done += step
