"""The life of one node: summarise its samples, decide whether it splits, and make its children."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import bits_float, float_bits
from treeforge.kernels.grow.state import (
    CONSTANTS,
    DEPTH,
    INTERACTIONS,
    LOWER,
    NODE,
    START,
    STOP,
    UPPER,
    Grower,
    rows_at,
    task_at,
)
from treeforge.kernels.grow.widening import may_widen
from treeforge.kernels.split.sparse import locate_samples
from treeforge.kernels.split.state import ANY_BRANCH, AUTO, NO_GAIN
from treeforge.kernels.trees import LEAF, MULTIWAY, RECORDED


@inline
def _record(grower: Grower, node: int) -> None:
    """Enter the summarised node's rows, weight, impurity and value in the draft."""
    draft, splitter, totals = grower.draft, grower.splitter, grower.splitter.totals
    draft.flags[node] |= RECORDED
    draft.rows[node], draft.weight[node] = splitter.samples.count, totals.weight
    draft.impurity[node] = totals.cost / totals.weight
    entry = draft.entry_at[node] = draft.n_entries
    for index in range(totals.n_values):
        draft.entry_column[entry] = totals.value_column[index]
        draft.entry_value[entry] = totals.value[index]
        entry += totals.value[index] != 0
    draft.entry_count[node], draft.n_entries = entry - draft.n_entries, entry


@inline
def _may_split(grower: Grower, depth: int) -> bool:
    """Whether the limits let the summarised node look for a split."""
    splitter, limits, totals = grower.splitter, grower.limits, grower.splitter.totals
    return not (
        totals.is_pure
        | (depth >= limits.max_depth)
        | (splitter.samples.count < limits.min_split_rows)
        | (totals.weight < 2 * splitter.options.min_weight)
        | (totals.cost < limits.min_impurity * totals.weight)
    )


@inline
def _is_worthwhile(grower: Grower) -> bool:
    """Whether a split was found that gains enough."""
    best = grower.splitter.best
    return best.gain > NO_GAIN and max(best.gain, 0.0) + best.tolerance >= grower.min_gain


@inline
def _finds_split(grower: Grower, depth: int) -> bool:
    if not _may_split(grower, depth):
        return False
    splitter, best = grower.splitter, grower.splitter.best
    if len(splitter.sorter.place_of_row):
        locate_samples(splitter.samples, splitter.sorter)
    splitter.methods.choose(splitter)
    is_drawn = best.has_missing and best.missing_branch == ANY_BRANCH
    if is_drawn and splitter.options.missing_rule == AUTO:
        splitter.methods.learn_if_blurred(splitter)
    if may_widen(splitter, grower.limits, depth):
        grower.widen(splitter, grower.limits, depth)
    return _is_worthwhile(grower)


@inline
def _add_children(grower: Grower, task: I64s, n_children: int) -> None:
    """The first may take the place of their parent's task."""
    draft, queue, node = grower.draft, grower.queue, grower.splitter.node
    feature = grower.splitter.best.feature
    first, start, depth = task[START], task[START], task[DEPTH] + 1
    draft.feature[task[NODE]], draft.left[task[NODE]] = feature, draft.n_nodes
    draft.n_children[task[NODE]] = n_children
    interactions, row = grower.splitter.options.interactions, node.interaction_row
    if len(interactions):
        row = interactions[row + feature]
    for index in range(n_children):
        child = task_at(queue.tasks, queue.n_tasks + index)
        child[NODE], child[DEPTH], child[START] = draft.n_nodes + index, depth, start
        child[STOP] = start = first + grower.branches.stop[index]
        child[CONSTANTS], child[INTERACTIONS] = node.constant_features, row
        if len(grower.splitter.options.directions):
            child[LOWER], child[UPPER] = float_bits(node.lower_bound), float_bits(node.upper_bound)
    draft.n_nodes += n_children
    queue.n_tasks += n_children


@inline
def _divide(grower: Grower, task: I64s) -> int:
    """Carry out the best split, and return the number of children."""
    best = grower.splitter.best
    is_fractional = grower.limits.splits_rows & best.has_missing
    if (best.kind == MULTIWAY) | (best.n_categories > 1) | is_fractional:
        return grower.divide_any(grower, task)
    grower.divide_in_two(grower, task)
    return 2


@kernel
def examine(grower: Grower, task: I64s) -> int:
    """Settle one node. If it splits, add its children's tasks and return their number."""
    splitter, samples, node = grower.splitter, grower.splitter.samples, grower.splitter.node
    samples.row, samples.weight, samples.target = rows_at(grower, task[DEPTH], task[START])
    splitter.totals.rows = samples.count = task[STOP] - task[START]
    node.constant_features, node.interaction_row = task[CONSTANTS], task[INTERACTIONS]
    directions, number = splitter.options.directions, task[NODE]
    if len(directions):
        node.lower_bound, node.upper_bound = bits_float(task[LOWER]), bits_float(task[UPPER])
    splitter.criterion.summarise(splitter)
    grower.draft.flags[task[NODE]], n_children, best = LEAF, 0, splitter.best
    if _finds_split(grower, task[DEPTH]):
        n_children = _divide(grower, task)
        _add_children(grower, task, n_children)
        if len(directions) and directions[best.feature]:
            grower.bound_children(grower)
    if n_children == 0 or grower.limits.records_inner_nodes or best.kind == MULTIWAY:
        _record(grower, number)
    return n_children
