"""Keep answers monotonic: the children of a constrained split share out their parent's range."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import float_bits
from treeforge.kernels.grow.state import LOWER, UPPER, Grower, task_at
from treeforge.kernels.search.state import RESIDUAL, WEIGHT


@kernel
def bound_children(grower: Grower, task: I64s) -> None:
    """Part the range midway between the means of the two sides. The items have the split's keys."""
    search, items = grower.search, grower.search.items
    left_weight = left_residual = right_weight = right_residual = 0.0
    for item in range(items.count):
        weight, residual = items.moments[4 * item + WEIGHT], items.moments[4 * item + RESIDUAL]
        if items.key[item] <= search.best.key:
            left_weight, left_residual = left_weight + weight, left_residual + residual
        else:
            right_weight, right_residual = right_weight + weight, right_residual + residual
    middle = search.summary.mean + (left_residual / left_weight + right_residual / right_weight) / 2
    bound = float_bits(min(max(middle, search.lower_bound), search.upper_bound))
    left = task_at(grower.tasks, grower.n_tasks - 2)
    right = task_at(grower.tasks, grower.n_tasks - 1)
    if search.directions[search.best.feature] > 0:
        left[UPPER] = right[LOWER] = bound
    else:
        left[LOWER] = right[UPPER] = bound
