"""Quantiles of the training targets that share leaves with a row (Meinshausen, 2006)."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge._jit.scalars import lowest_bit

_ROUNDING = 1e-12


class Neighbours(Struct):
    """The training rows of each leaf. A row is known by the rank of its target."""

    targets: F64s
    weights: F64s  # empty if all are 1
    node_start: I64s  # by tree
    member_start: I64s  # by node, through all trees
    members: I32s
    node_weight: F64s


class Mixture(Struct):
    """A weight for each rank, and two levels of bitmap to find them in order. Zero between rows."""

    mass: F64s
    rank_bits: I64s
    word_bits: I64s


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


@inline
def _mix(neighbours: Neighbours, mixture: Mixture, leaves: I32s) -> int:
    """Give each leaf's rows a weight of 1 in all; count the leaves that have rows."""
    n_leaves = 0
    for tree in range(len(leaves)):
        node = neighbours.node_start[tree] + leaves[tree]
        n_leaves += neighbours.node_weight[node] > 0.0
        for at in range(neighbours.member_start[node], neighbours.member_start[node + 1]):
            rank = neighbours.members[at]
            weight = neighbours.weights[rank] if len(neighbours.weights) else 1.0
            mixture.mass[rank] += weight / neighbours.node_weight[node]
            mixture.rank_bits[rank >> 6] |= 1 << (rank & 63)
            mixture.word_bits[rank >> 12] |= 1 << (rank >> 6 & 63)
    return n_leaves


@kernel
def find_quantiles(
    neighbours: Neighbours, mixture: Mixture, leaves: I32s, levels: F64s, found: F64s
) -> None:
    """Fill a row of `found` for each row of `leaves`, unless its leaves are empty.

    A quantile is the lowest target at which the weight so far reaches one of the rising `levels`.
    """
    n_trees, n_levels = len(neighbours.node_start) - 1, len(levels)
    for row in range(len(leaves) // n_trees):
        total = _mix(neighbours, mixture, leaves[row * n_trees : (row + 1) * n_trees])
        level, so_far, rank = 0, 0.0, -1
        for group in range(len(mixture.word_bits)):
            while mixture.word_bits[group]:
                word = group << 6 | lowest_bit(mixture.word_bits[group])
                mixture.word_bits[group] &= mixture.word_bits[group] - 1
                while mixture.rank_bits[word]:
                    rank = word << 6 | lowest_bit(mixture.rank_bits[word])
                    mixture.rank_bits[word] &= mixture.rank_bits[word] - 1
                    so_far += mixture.mass[rank]
                    mixture.mass[rank] = 0.0
                    while level < n_levels and so_far >= (levels[level] - _ROUNDING) * total:
                        found[row * n_levels + level] = neighbours.targets[rank]
                        level += 1
        if rank >= 0:
            for unreached in range(level, n_levels):
                found[row * n_levels + unreached] = neighbours.targets[rank]
