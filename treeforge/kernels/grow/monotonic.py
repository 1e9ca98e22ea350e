"""Keep values monotonic: the children of a constrained split share out their parent's range."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import float_bits
from treeforge.kernels.grow.state import LOWER, UPPER, Grower, task_at
from treeforge.kernels.split.data import RESIDUAL, WEIGHT
from treeforge.kernels.split.moments import need_moments


@kernel
def bound_children(grower: Grower, task: I64s) -> None:
    """Part the range midway between the two sides' means. The samples have the split's ranks."""
    splitter, samples, queue = grower.splitter, grower.splitter.samples, grower.queue
    need_moments(splitter)
    left_weight = left_residual = right_weight = right_residual = 0.0
    for sample in range(samples.count):
        weight = samples.moments[4 * sample + WEIGHT]
        residual = samples.moments[4 * sample + RESIDUAL]
        if samples.rank[sample] <= splitter.best.rank:
            left_weight, left_residual = left_weight + weight, left_residual + residual
        else:
            right_weight, right_residual = right_weight + weight, right_residual + residual
    middle = (
        splitter.totals.mean + (left_residual / left_weight + right_residual / right_weight) / 2
    )
    bound = float_bits(min(max(middle, splitter.node.lower_bound), splitter.node.upper_bound))
    left, right = task_at(queue.tasks, queue.n_tasks - 2), task_at(queue.tasks, queue.n_tasks - 1)
    if splitter.options.directions[splitter.best.feature] > 0:
        left[UPPER] = right[LOWER] = bound
    else:
        left[LOWER] = right[UPPER] = bound
