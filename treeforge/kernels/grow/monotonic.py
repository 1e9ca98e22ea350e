"""Keep values monotonic: the children of a constrained split share out their parent's range."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import float_bits
from treeforge.kernels.grow.state import DEPTH, LOWER, START, STOP, UPPER, Grower, rows_at, task_at


@inline
def _mean_excess(grower: Grower, task: I64s, origin: float) -> float:
    _, weights, targets = rows_at(grower, task[DEPTH], task[START])
    whole = excess = 0.0
    for sample in range(task[STOP] - task[START]):
        whole = whole + weights[sample]
        excess = excess + weights[sample] * (targets[sample] - origin)
    return excess / whole


@kernel
def bound_children(grower: Grower) -> None:
    """Part the range midway between the means of the two newest tasks."""
    splitter, queue, origin = grower.splitter, grower.queue, grower.splitter.totals.origin
    left, right = task_at(queue.tasks, queue.n_tasks - 2), task_at(queue.tasks, queue.n_tasks - 1)
    middle = origin + (_mean_excess(grower, left, origin) + _mean_excess(grower, right, origin)) / 2
    bound = float_bits(min(max(middle, splitter.node.lower_bound), splitter.node.upper_bound))
    if splitter.options.directions[splitter.best.feature] > 0:
        left[UPPER] = right[LOWER] = bound
    else:
        left[LOWER] = right[UPPER] = bound
