"""The life of one node: summarise its rows, decide whether it splits, and make its children."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import bits_float
from treeforge.kernels.grow.divide import divide_by_cut
from treeforge.kernels.grow.state import (
    CONSTANTS,
    DEPTH,
    LOWER,
    NODE,
    START,
    STOP,
    UPPER,
    Grower,
    rows_at,
    task_at,
)
from treeforge.kernels.search.features import forget_best
from treeforge.kernels.search.state import NO_GAIN, Search
from treeforge.kernels.trees import LEAF, MULTIWAY, RECORDED, SUBSET, THRESHOLD


@inline
def _clip_answer(search: Search) -> None:
    """Keep the number, or the second class's share, within the monotonic bounds."""
    answer, last = search.summary.answer_value, search.summary.n_answers - 1
    clipped = min(max(answer[last], search.lower_bound), search.upper_bound)
    if clipped != answer[last]:
        answer[0] = 1 - clipped
        answer[last] = clipped


@inline
def _record(grower: Grower, node: int) -> None:
    draft, summary = grower.draft, grower.search.summary
    if len(grower.search.directions):
        _clip_answer(grower.search)
    draft.flags[node] |= RECORDED
    draft.rows[node], draft.weight[node] = grower.search.items.count, summary.weight
    draft.impurity[node] = summary.cost / summary.weight
    entry = draft.entry_at[node] = draft.n_entries
    for answer in range(summary.n_answers):
        draft.entry_column[entry] = summary.answer_column[answer]
        draft.entry_value[entry] = summary.answer_value[answer]
        entry += summary.answer_value[answer] != 0
    draft.entry_count[node], draft.n_entries = entry - draft.n_entries, entry


@inline
def _widen(grower: Grower, depth: int) -> None:
    search, best, columns = grower.search, grower.search.best, grower.search.columns
    smaller = min(best.left_weight, best.known_weight - best.left_weight) / best.known_weight
    if grower.has_plateaus and best.gain <= search.tolerance and smaller < 1 / 64:
        best.gain = NO_GAIN
    elif best.kind == SUBSET:
        n_levels = columns.value_start[best.feature + 1] - columns.value_start[best.feature] - 1
        ramp = min(1.0, (depth - 8) / 8)
        share = 0.25 * ramp * (1 - 64 / n_levels)
        if share * search.items.count >= 1 and smaller < share:
            search.group_share = share
            search.try_feature(search, best.feature)
            search.group_share = 0.0
    elif best.kind == THRESHOLD and depth >= 1500 and smaller < 0.25:
        min_rows = search.min_rows
        search.min_rows = max(min_rows, search.items.count >> 2)
        forget_best(search)
        search.try_feature(search, best.feature)
        search.min_rows = min_rows
        if best.gain == NO_GAIN:
            search.try_feature(search, best.feature)


@inline
def _finds_split(grower: Grower, depth: int) -> bool:
    search, summary = grower.search, grower.search.summary
    if (
        summary.is_pure
        or depth >= grower.max_depth
        or search.items.count < grower.min_split_rows
        or summary.weight < 2 * search.min_weight
        or summary.cost < grower.min_impurity * summary.weight
    ):
        return False
    search.choose(search)
    if depth >= 8 and grower.widens_splits and search.best.gain > NO_GAIN:
        _widen(grower, depth)
    gain = search.best.gain
    return gain > NO_GAIN and max(gain, 0.0) + search.tolerance >= grower.min_gain


@inline
def _add_children(grower: Grower, task: I64s, n_children: int) -> None:
    draft, start = grower.draft, task[START]
    draft.feature[task[NODE]] = grower.search.best.feature
    draft.left[task[NODE]], draft.n_children[task[NODE]] = draft.n_nodes, n_children
    for index in range(n_children):
        child = task_at(grower.tasks, grower.n_tasks + index)
        child[NODE], child[DEPTH] = draft.n_nodes + index, task[DEPTH] + 1
        child[START] = start
        child[STOP] = start = task[START] + grower.branch_stop[index]
        child[CONSTANTS] = grower.search.constant_features
        child[LOWER], child[UPPER] = task[LOWER], task[UPPER]
    draft.n_nodes += n_children
    grower.n_tasks += n_children


@kernel
def examine(grower: Grower, task: I64s) -> int:
    """Settle one node. If it splits, add its children's tasks and return their number."""
    search, items, node = grower.search, grower.search.items, task[NODE]
    items.row, items.weight = rows_at(grower, task[DEPTH], task[START])
    items.count, search.constant_features = task[STOP] - task[START], task[CONSTANTS]
    search.lower_bound, search.upper_bound = bits_float(task[LOWER]), bits_float(task[UPPER])
    search.summarise(search)
    grower.draft.flags[node], n_children, best = LEAF, 0, search.best
    if _finds_split(grower, task[DEPTH]):
        low = high = 0
        if best.attempt == search.kept_attempt:
            items.key, search.kept_keys = search.kept_keys, items.key
        else:
            low, high = search.gather(search, best.feature)
        if best.kind == THRESHOLD and high != search.columns.gap_key[best.feature]:
            n_children = divide_by_cut(grower, task)
        else:
            n_children = grower.divide_any(grower, task, low, high)
        _add_children(grower, task, n_children)
        if len(search.directions) and search.directions[best.feature]:
            grower.bound_children(grower, task)
    if n_children == 0 or grower.records_inner_nodes or best.kind == MULTIWAY:
        _record(grower, node)
    return n_children
