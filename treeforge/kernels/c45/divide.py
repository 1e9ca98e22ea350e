"""Divide a node's samples so that those without a value go down every branch, each with a share."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I64s
from treeforge.kernels.c45.choose import as_c45_chooser
from treeforge.kernels.c45.tolerances import LEAST_WEIGHT
from treeforge.kernels.grow.divide import assign_known, enter_split, hand_to_known, list_missing
from treeforge.kernels.grow.state import DEPTH, NODE, START, Grower, rows_at
from treeforge.kernels.split.data import PADDING


@kernel
def divide_fractionally(grower: Grower, task: I64s, low: int, high: int) -> int:
    """Like `divide_any`. Without room for the children, it ends the growing and names the feature.

    The children may reach past the node's range: depth first, no waiting node lies beyond it.
    """
    splitter, samples, branches = grower.splitter, grower.splitter.samples, grower.branches
    n_branches, known = assign_known(grower), 0.0
    n_missing = list_missing(samples, branches)
    child_rows, child_weights = rows_at(grower, task[DEPTH] + 1, task[START])
    if samples.count + n_missing * (n_branches - 1) + PADDING > len(child_rows):
        as_c45_chooser(splitter.chooser).crowded_feature = splitter.best.feature
        grower.queue.n_tasks = 0
        return 0
    enter_split(grower, task[NODE], n_branches)
    hand_to_known(grower, task, n_branches, n_missing)
    for index in range(n_branches):
        known += branches.weight[index]
    for index in range(n_branches):
        place, share = branches.stop[index], branches.weight[index] / known
        for number in range(n_missing):
            sample = branches.missing_samples[number]
            child_rows[place + number] = samples.row[sample]
            child_weights[place + number] = max(samples.weight[sample] * share, LEAST_WEIGHT)
        branches.stop[index] = place + n_missing
    return n_branches
