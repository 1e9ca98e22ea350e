"""Weighted quantiles of the targets of a row's neighbours (Meinshausen, 2006).

The members' rows are numbered in the order of their targets, so a row's number is its rank.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge._jit.scalars import lowest_bit, pick
from treeforge.kernels.analysis.neighbours import (
    NO_GROUP,
    Members,
    Mixture,
    mix,
    open_leaves,
    weight_at,
)

_ROUNDING = 1e-12
_FEW_PER_LEAF = 4  # bisection ends here
_MANY_PER_LEAF = 12  # for each quantile: mixing more rows than this costs more than bisection


class LeafTargets(Struct):
    """The targets in each leaf, and an index of their cumulative weights."""

    members: Members
    targets: F64s  # rising
    running: F64s  # by member: its node's weight up to and with it; empty if all weights are 1
    # By node, its members below each multiple of `2 ** step_bits`. There are `2 ** grid_bits`.
    step_bits: int
    grid_bits: int
    n_below: I32s


class RankMixture(Mixture):
    """With two levels of bitmap, zero between rows, by which to visit the neighbours in order."""

    rank_bits: I64s
    word_bits: I64s
    middle: I64s  # by tree, for bisection
    sizes: I64s


@kernel
def index_targets(known: LeafTargets) -> None:
    """Fill `running` and the zeroed `n_below`."""
    members, starts, size = known.members, known.members.start, 1 << known.grid_bits
    for node in range(len(known.n_below) >> known.grid_bits):
        counts, so_far = known.n_below[node * size :], 0
        for at in range(starts[node], starts[node + 1]):
            counts[members.rows[at] >> known.step_bits] += 1
        for point in range(size):
            counts[point], so_far = so_far, so_far + counts[point]
    for node in range(len(starts) - 1 if len(known.running) else 0):
        total = 0.0
        for at in range(starts[node], starts[node + 1]):
            total += weight_at(members, at)
            known.running[at] = total


@inline
def _find_rank(ranks: I32s, mixture: RankMixture, rank: int) -> None:
    """Set `middle` to each leaf's first selected member from `rank` on.

    The leaves take turns at their binary searches, so that their reads from memory overlap.
    """
    middle, sizes, longest = mixture.middle, mixture.sizes, 0
    for tree in range(len(middle)):
        middle[tree], sizes[tree] = mixture.first[tree], mixture.stop[tree] - mixture.first[tree]
        longest = max(longest, sizes[tree])
    while longest:
        for tree in range(len(middle)):
            at, step = middle[tree], (sizes[tree] + 1) >> 1
            middle[tree] = at + pick(ranks[max(at + step - 1, 0)] < rank, step, 0)
            sizes[tree] -= step
        longest >>= 1


@inline
def _mass_below(known: LeafTargets, mixture: RankMixture, rank: int) -> float:
    """The weight of the lower ranks."""
    members, point, mass = known.members, rank >> known.step_bits, 0.0
    is_on_grid = point << known.step_bits == rank
    if not is_on_grid:
        _find_rank(members.rows, mixture, rank)
    for tree in range(len(mixture.nodes)):
        node = mixture.nodes[tree]
        if is_on_grid:
            on_grid = known.n_below[node << known.grid_bits | point]
            mixture.middle[tree] = members.start[node] + on_grid
        at = mixture.middle[tree]
        n_below = at - members.start[node]
        if n_below:
            weight = known.running[at - 1] if len(known.running) else float(n_below)
            mass += weight / members.node_weight[node]
    return mass


@inline
def _bisect(known: LeafTargets, mixture: RankMixture, n_members: int, goal: float) -> float:
    """Select few members, around the one that reaches `goal`; return the weight below them."""
    n_trees, below = len(mixture.nodes), 0.0
    low, high = 0, 1 << known.step_bits + known.grid_bits  # so that halves lie on the grid
    while n_members > _FEW_PER_LEAF * n_trees:
        rank = (low + high) >> 1
        mass = _mass_below(known, mixture, rank)
        if mass >= goal and mass > 0.0:
            high, moved = rank, mixture.stop
        else:
            low, below, moved = rank, mass, mixture.first
        n_members = 0
        for tree in range(n_trees):
            moved[tree] = mixture.middle[tree]
            n_members += mixture.stop[tree] - mixture.first[tree]
    return below


@inline
def _mark_neighbours(mixture: RankMixture, n_neighbours: int) -> None:
    for index in range(n_neighbours):
        rank = mixture.neighbours[index]
        mixture.rank_bits[rank >> 6] |= 1 << (rank & 63)
        mixture.word_bits[rank >> 12] |= 1 << (rank >> 6 & 63)


@inline
def _read_off(
    targets: F64s, mixture: RankMixture, so_far: float, total: float, shares: F64s, found: F64s
) -> None:
    """Go through the marked ranks in order, and clear them."""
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
    known: LeafTargets,
    mixture: RankMixture,
    leaves: I32s,
    left_out: I32s,
    shares: F64s,
    found: F64s,
) -> None:
    """Fill a row of `found` for each row of `leaves` that has neighbours outside `left_out[row]`.

    A quantile is the lowest target at which the weight so far reaches one of the rising `shares`.
    Small leaves are mixed once for all of them. Large ones are bisected for each, so that a row
    does not cost more as the training data grows; but the index cannot leave a group out.
    """
    members, n_trees, n_shares = known.members, len(mixture.nodes), len(shares)
    for row in range(len(left_out)):
        done = 0
        while done < n_shares:
            n_members, below, step = open_leaves(members, mixture, leaves, row), 0.0, n_shares
            if n_members > _MANY_PER_LEAF * n_trees * n_shares and left_out[row] == NO_GROUP:
                n_filled, step = 0, 1
                for tree in range(n_trees):
                    n_filled += mixture.first[tree] < mixture.stop[tree]
                below = _bisect(known, mixture, n_members, (shares[done] - _ROUNDING) * n_filled)
            n_neighbours, total = mix(members, mixture, left_out[row])
            _mark_neighbours(mixture, n_neighbours)
            own = found[row * n_shares + done :]
            _read_off(known.targets, mixture, below, total, shares[done : done + step], own)
            done += step
