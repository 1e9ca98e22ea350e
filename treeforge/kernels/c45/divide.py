"""Divide a node's samples so that those without a value go down every branch, each with a share."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I64s
from treeforge.kernels.c45.choose import as_c45_chooser
from treeforge.kernels.c45.tolerances import LEAST_WEIGHT
from treeforge.kernels.grow.divide import assign_known, enter_split, hand_to_known
from treeforge.kernels.grow.state import DEPTH, NODE, START, Grower, rows_at
from treeforge.kernels.split.data import PADDING
from treeforge.kernels.split.state import ANY_BRANCH


@kernel
def divide_fractionally(grower: Grower, task: I64s) -> int:
    """Like `divide_any`. Without room for the children, it ends the growing and names the feature.

    The children may reach past the node's range: depth first, no waiting node lies beyond it.
    """
    splitter, samples, branches = grower.splitter, grower.splitter.samples, grower.branches
    n_branches, n_missing = assign_known(grower)
    if task[START] + samples.count + n_missing * (n_branches - 1) + PADDING > grower.rows.half:
        as_c45_chooser(splitter.chooser).crowded_feature = splitter.best.feature
        grower.queue.n_tasks = 0
        return 0
    enter_split(grower, task[NODE], n_branches)
    hand_to_known(grower, task, n_branches, n_missing)
    (rows, weights, targets), known = rows_at(grower, task[DEPTH] + 1, task[START]), 0.0
    for index in range(n_branches):
        known += branches.weight[index]
    for sample in range(samples.count):
        for index in range(n_branches * (branches.of_sample[sample] == ANY_BRANCH)):
            place, share = branches.stop[index], branches.weight[index] / known
            rows[place], targets[place] = samples.row[sample], samples.target[sample]
            weights[place] = max(samples.weight[sample] * share, LEAST_WEIGHT)
            branches.stop[index] = place + 1
    return n_branches
