"""The order in which nodes are examined. Both kernels return early, and go on when called again.

They return FULL when an array must be enlarged, and PAUSED now and then so that Ctrl-C is heard.
"""

import math

import numpy as np

from treeforge._jit.compile import brief_kernel, inline, kernel
from treeforge._jit.memory import F64s, I64s
from treeforge._jit.scalars import float_bits, on_stack
from treeforge.kernels.grow.state import (
    CONSTANTS,
    DEPTH,
    DONE,
    FULL,
    LOWER,
    NODE,
    PAUSED,
    START,
    STOP,
    TASK_WORDS,
    UPPER,
    Grower,
    has_room,
    task_at,
)
from treeforge.kernels.heap import heap_pop, heap_push
from treeforge.kernels.trees import LEAF, RECORDED

_WORK_BETWEEN_PAUSES = 1 << 22  # rows times features


@inline
def plant_rows(grower: Grower, weights: F64s) -> None:
    """Make the first task of the rows of positive weight."""
    rows, kept_weights, count = grower.rows.even_row, grower.rows.even_weight, 0
    whole = 0.0
    for row in range(len(weights)):
        rows[count], kept_weights[count] = row, weights[row]
        count += weights[row] > 0
        whole += weights[row]
    grower.search.min_weight = grower.min_weight_share * whole
    grower.min_gain = grower.min_impurity_decrease * whole
    root = task_at(grower.tasks, 0)
    root[START] = root[DEPTH] = root[CONSTANTS] = 0
    root[STOP], root[LOWER], root[UPPER] = count, float_bits(-math.inf), float_bits(math.inf)


@inline
def restart_draft(grower: Grower, seed: int) -> None:
    """Forget the last tree, and make the first task the root of a new draft."""
    draft, grower.tasks[NODE] = grower.draft, 0
    draft.n_nodes = grower.n_tasks = grower.stop_task = grower.n_leaves = 1
    draft.n_entries = draft.n_levels = grower.next_task = grower.search.draws = 0
    grower.search.seed = seed


@brief_kernel
def start_tree(grower: Grower, weights: F64s, seed: int) -> None:
    """Begin a tree on these rows or, without `weights`, a subtree from the first task."""
    if len(weights):
        plant_rows(grower, weights)
    restart_draft(grower, seed)


@inline
def _copy_task(source: I64s, target: I64s) -> None:
    for word in range(UPPER + 1):
        target[word] = source[word]


@inline
def _work(grower: Grower, task: I64s) -> int:
    return (task[STOP] - task[START]) * grower.search.max_features


@kernel
def grow_depth_first(grower: Grower) -> int:
    """`tasks` is a stack, so a subtree is finished while its rows are in the cache."""
    task, work = on_stack(np.int64, TASK_WORDS), 0
    while grower.n_tasks:
        if not has_room(grower):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        grower.n_tasks -= 1
        _copy_task(task_at(grower.tasks, grower.n_tasks), task)
        if grower.min_deferred_rows <= task[STOP] - task[START] < grower.max_deferred_rows:
            _copy_task(task, task_at(grower.deferred, grower.n_deferred))
            grower.n_deferred += 1
        else:
            grower.examine(grower, task)
            work += _work(grower, task)
    return DONE


@kernel
def grow_best_first(grower: Grower) -> int:
    """A split waits until it has the highest gain. Only then are its children examined."""
    draft, work = grower.draft, 0
    while grower.next_task < grower.stop_task or grower.n_waiting:
        if not has_room(grower):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        if grower.next_task < grower.stop_task:
            task = task_at(grower.tasks, grower.next_task)
            if grower.examine(grower, task):
                heap_push(grower.waiting, grower.n_waiting, grower.search.best.gain, task[NODE])
                grower.n_waiting += 1
            grower.next_task += 1
            work += _work(grower, task)
            continue
        node = heap_pop(grower.waiting, grower.n_waiting)
        grower.n_waiting -= 1
        if grower.n_leaves + draft.n_children[node] - 1 <= grower.max_leaves:
            grower.n_leaves += draft.n_children[node] - 1
            grower.next_task = draft.left[node]  # no task is removed, so they count as nodes do
            grower.stop_task = draft.left[node] + draft.n_children[node]
        else:
            draft.flags[node] = LEAF | RECORDED
    return DONE
