"""Divide a node's rows so that those with a gap go down every branch, each with a share."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I64s
from treeforge.kernels.c45.state import LEAST_WEIGHT
from treeforge.kernels.grow.divide import assign_known, enter_split
from treeforge.kernels.grow.state import DEPTH, NODE, START, Grower, rows_at
from treeforge.kernels.search.state import ANY_BRANCH, PADDING


@kernel
def divide_fractionally(grower: Grower, task: I64s, low: int, high: int) -> int:
    """Like `divide_any`. Without room for the children, it ends the growing and names the feature.

    The children may reach past the node's range: depth first, no waiting node lies beyond it.
    """
    search, items, places = grower.search, grower.search.items, grower.branch_stop
    n_branches, n_gaps, known = assign_known(grower), items.count, 0.0
    for index in range(n_branches):
        n_gaps, known = n_gaps - places[index], known + grower.branch_weight[index]
    child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
    if items.count + n_gaps * (n_branches - 1) + PADDING > len(child_rows):
        search.contest.crowded_feature, grower.n_tasks = search.best.feature, 0
        return 0
    enter_split(grower, task[NODE], n_branches)

    place, gaps, n_listed = 0, search.order, 0
    for index in range(n_branches):
        places[index], place = place, place + places[index] + n_gaps
    branch, rows, weights = grower.branch, items.row, items.weight
    for item in range(items.count):
        if branch[item] == ANY_BRANCH:
            gaps[n_listed], n_listed = item, n_listed + 1
        else:
            place = places[branch[item]]
            child_rows[place], child_weights[place] = rows[item], weights[item]
            places[branch[item]] = place + 1
    for index in range(n_branches):
        place, share = places[index], grower.branch_weight[index] / known
        for gap in range(n_gaps):
            child_rows[place + gap] = rows[gaps[gap]]
            child_weights[place + gap] = max(weights[gaps[gap]] * share, LEAST_WEIGHT)
        places[index] = place + n_gaps
    return n_branches
