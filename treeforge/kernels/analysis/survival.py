"""Hazards of right-censored times: in a node, in a leaf, and among a row's neighbours.

A row's *bin* is the number of event times up to its own time, so it is at risk at the first `bin`
of them. Its *code* is `2 * bin + event`.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, downcast
from treeforge._jit.scalars import lowest_bit
from treeforge.kernels.analysis.neighbours import Members, Mixture, mix, open_leaves
from treeforge.kernels.split.data import Samples
from treeforge.kernels.split.state import Extension


class LifeTable(Extension):
    """Some rows' weights by code. All are zero between uses, and unused bins cost little."""

    weights: F64s
    is_used: I64s  # a bit for each bin
    bins: I32s  # those that were used, rising
    hazards: F64s  # by bin


_as_table = downcast(LifeTable)


@inline
def _enter(table: LifeTable, code: int, weight: float) -> None:
    table.weights[code] += weight
    table.is_used[code >> 7] |= 1 << (code >> 1 & 63)


@inline
def _find_hazards(table: LifeTable) -> int:
    """List the used bins with their hazards, empty the table, and return their number."""
    weights, bins, n_used, at_risk = table.weights, table.bins, 0, 0.0
    for word in range(len(table.is_used)):
        bits, table.is_used[word] = table.is_used[word], 0
        while bits:
            bins[n_used] = 64 * word + lowest_bit(bits)
            bits, n_used = bits & bits - 1, n_used + 1
    for index in range(n_used - 1, -1, -1):
        at = bins[index]
        at_risk += weights[2 * at] + weights[2 * at + 1]
        table.hazards[at] = weights[2 * at + 1] / at_risk
        weights[2 * at] = weights[2 * at + 1] = 0.0
    return n_used


@kernel
def log_rank_scores(samples: Samples, state: Extension) -> None:
    """Each sample's event, less the node's Nelson-Aalen hazard up to its time. Targets are codes.

    The scores on one side of a split add up to the numerator of its log-rank statistic.
    """
    table, codes, cumulative = _as_table(state), samples.target, 0.0
    for sample in range(samples.count):
        _enter(table, int(codes[sample]), samples.weight[sample])
    for index in range(_find_hazards(table)):
        at = table.bins[index]
        cumulative = table.hazards[at] = cumulative + table.hazards[at]
    for sample in range(samples.count):
        code = int(codes[sample])
        samples.response[sample] = (code & 1) - table.hazards[code >> 1]


@kernel
def add_leaf_risks(
    rows: I32s, codes: I32s, n_times: int, leaves: I32s, weights: F64s, at_risk: F64s, risks: F64s
) -> None:
    """Add to `risks[leaf]` its Nelson-Aalen hazard, summed over all `n_times` event times.

    `rows` and their `codes` come by falling bin. `at_risk` has a zero for each node of the tree.
    """
    first = 0
    for index in range(len(rows)):
        at_risk[leaves[rows[index]]] += weights[rows[index]]
        if index + 1 == len(rows) or codes[index + 1] != codes[index]:
            n_later = n_times + 1 - (codes[index] >> 1)
            for tied in range(first, index + 1 if codes[index] & 1 else first):
                leaf, weight = leaves[rows[tied]], weights[rows[tied]]
                risks[leaf] += n_later * weight / (at_risk[leaf] + (weight == 0.0))
            first = index + 1


@kernel
def find_curves(
    members: Members,
    mixture: Mixture,
    table: LifeTable,
    leaves: I32s,
    codes: I32s,
    wanted: I32s,
    is_survival: bool,
    curves: F64s,
) -> None:
    """Fill `curves[row]` from that row's neighbours, at the rising bins `wanted`.

    They are Kaplan-Meier's survival, or else Nelson-Aalen's cumulative hazard.
    """
    for row in range(len(leaves) // len(mixture.nodes)):
        open_leaves(members, mixture, leaves, row)
        for index in range(mix(members, mixture)[0]):
            other = mixture.neighbours[index]
            _enter(table, codes[other], mixture.mass[other])
            mixture.mass[other] = 0.0
        n_used, index, value = _find_hazards(table), 0, 1.0 * is_survival
        for column in range(len(wanted)):
            while index < n_used and table.bins[index] <= wanted[column]:
                hazard, index = table.hazards[table.bins[index]], index + 1
                value = value * (1.0 - hazard) if is_survival else value + hazard
            curves[row * len(wanted) + column] = value


@kernel
def weigh_earlier_and_lower(
    keys: I64s, ranks: I64s, weights: F64s, sums: F64s, found: F64s
) -> None:
    """For each row, the weight of those with a lower key and a lower rank. Equal ranks count half.

    `keys` rise. `sums` is a Fenwick tree over the ranks, and begins as zeros.
    """
    n_added = 0
    for row in range(len(keys)):
        while keys[n_added] < keys[row]:
            at = ranks[n_added] + 1
            while at < len(sums):
                sums[at] += weights[n_added]
                at += at & -at
            n_added += 1
        total = 0.0
        for end in range(ranks[row], ranks[row] + 2):
            at = end
            while at:
                total, at = total + sums[at], at & at - 1
        found[row] = total / 2
