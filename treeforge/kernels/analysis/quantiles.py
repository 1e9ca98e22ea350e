"""Weighted quantiles of the targets of a row's neighbours (Meinshausen, 2006).

The members' rows are numbered in the order of their targets, so a row's number is its rank.
"""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, I32s, I64s
from treeforge._jit.scalars import lowest_bit
from treeforge.kernels.analysis.neighbours import Members, Mixture, mix, open_leaves

_ROUNDING = 1e-12


@kernel
def find_quantiles(
    members: Members,
    mixture: Mixture,
    marks: I64s,
    leaves: I32s,
    targets: F64s,
    shares: F64s,
    found: F64s,
) -> None:
    """Fill a row of `found` for each row of `leaves` that has neighbours.

    A quantile is the lowest target at which the weight so far reaches one of the rising `shares`.
    `marks` is a zeroed bit for each rank, by which the neighbours are visited in order.
    """
    for row in range(len(leaves) // len(mixture.nodes)):
        open_leaves(members, mixture, leaves, row)
        n_neighbours, total = mix(members, mixture)
        for index in range(n_neighbours):
            marks[mixture.neighbours[index] >> 6] |= 1 << (mixture.neighbours[index] & 63)
        own, n_found, rank, so_far = found[row * len(shares) :], 0, 0, 0.0
        for word in range(len(marks)):
            while marks[word]:
                rank = word << 6 | lowest_bit(marks[word])
                marks[word] &= marks[word] - 1
                so_far += mixture.mass[rank]
                mixture.mass[rank] = 0.0
                while n_found < len(shares) and so_far >= (shares[n_found] - _ROUNDING) * total:
                    own[n_found] = targets[rank]
                    n_found += 1
        for unreached in range(n_found, len(shares) if n_neighbours else 0):
            own[unreached] = targets[rank]
