"""Divide a node's samples so that those without a value go down every branch, each with a share."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import pick
from treeforge.kernels.c45.choose import as_c45_chooser
from treeforge.kernels.c45.tolerances import LEAST_WEIGHT
from treeforge.kernels.grow.divide import (
    assign_known,
    enter_categories,
    enter_cut,
    hand_to_known,
    missing_branch_of,
)
from treeforge.kernels.grow.state import DEPTH, NODE, START, Grower, rows_at
from treeforge.kernels.split.data import PADDING
from treeforge.kernels.split.state import ANY_BRANCH
from treeforge.kernels.trees import MULTIWAY


@inline
def _enter_split(grower: Grower, node: int, missing_branch: int) -> None:
    best, samples, below, above = grower.splitter.best, grower.splitter.samples, 0, 1 << 32
    if best.kind == MULTIWAY:
        enter_categories(grower, node, missing_branch)
        return
    for sample in range(samples.count):
        rank = samples.rank[sample]
        below = max(below, pick(rank <= best.rank, rank, 0))
        above = min(above, pick(rank <= best.rank, above, rank))
    enter_cut(grower, node, below, above, missing_branch)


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
    _enter_split(grower, task[NODE], missing_branch_of(grower, n_branches))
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
