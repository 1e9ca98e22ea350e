"""The order in which nodes are examined. Both kernels return early, and go on when called again.

They return FULL when an array must be enlarged, and PAUSED now and then so that Ctrl-C is heard.
"""

import math

from treeforge._jit.compile import brief_kernel, inline, kernel
from treeforge._jit.memory import F64s, I64s
from treeforge._jit.scalars import float_bits
from treeforge._jit.simd import load, store
from treeforge.kernels.grow.state import (
    CONSTANTS,
    DEPTH,
    DONE,
    FULL,
    INTERACTIONS,
    LOWER,
    NODE,
    PAUSED,
    START,
    STOP,
    TASK_WORDS,
    UPPER,
    Grower,
    has_room,
    rows_at,
    task_at,
)
from treeforge.kernels.heap import heap_pop, heap_push
from treeforge.kernels.trees import LEAF, RECORDED

_WORK_BETWEEN_PAUSES = 1 << 22  # rows times features


@inline
def plant_rows(grower: Grower, weights: F64s) -> None:
    """Forget the last tree, and make the first task of the rows of positive weight."""
    queue, draft = grower.queue, grower.draft
    draft.n_nodes = draft.n_entries = draft.n_codes = 0
    (rows, kept_weights, targets), count, whole = rows_at(grower, 0, 0), 0, 0.0
    numbers, n_outputs = grower.splitter.targets.numbers, grower.splitter.targets.n_outputs
    for row in range(len(weights)):
        rows[count], kept_weights[count] = row, weights[row]
        targets[count] = numbers[row * n_outputs]
        count += weights[row] > 0
        whole += weights[row]
    grower.splitter.options.min_weight = grower.limits.min_weight_share * whole
    grower.min_gain = grower.limits.min_impurity_decrease * whole
    root = task_at(queue.tasks, 0)
    root[START] = root[DEPTH] = root[CONSTANTS] = root[INTERACTIONS] = 0
    root[STOP], root[LOWER], root[UPPER] = count, float_bits(-math.inf), float_bits(math.inf)


@inline
def add_root(grower: Grower, seed: int) -> None:
    """Give the first task a new node of the draft, and make it the only one."""
    queue, draft = grower.queue, grower.draft
    queue.tasks[NODE], draft.n_nodes = draft.n_nodes, draft.n_nodes + 1
    queue.n_tasks = queue.stop_task = queue.n_leaves = 1
    queue.next_task = grower.splitter.n_draws = 0
    grower.splitter.seed = seed


@brief_kernel
def start_tree(grower: Grower, weights: F64s, seed: int) -> None:
    """Begin a tree on these rows or, without `weights`, add a subtree from the first task."""
    if len(weights):
        plant_rows(grower, weights)
    add_root(grower, seed)


@inline
def _work(grower: Grower, task: I64s) -> int:
    return (task[STOP] - task[START]) * grower.splitter.options.max_features


@kernel
def grow_depth_first(grower: Grower) -> int:
    """`tasks` is a stack, so a subtree is finished while its rows are in the cache."""
    queue = grower.queue
    work = 0
    while queue.n_tasks:
        if not has_room(grower):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        queue.n_tasks -= 1
        task = task_at(queue.tasks, queue.n_tasks)
        if queue.min_deferred_rows <= task[STOP] - task[START] < queue.max_deferred_rows:
            store(queue.deferred, queue.n_deferred * TASK_WORDS, load(task, 0, TASK_WORDS))
            queue.n_deferred += 1
        else:
            work += _work(grower, task)
            grower.examine(grower, task)
    return DONE


@kernel
def grow_best_first(grower: Grower) -> int:
    """A split waits until it has the highest gain. Only then are its children examined."""
    queue = grower.queue
    draft, work = grower.draft, 0
    while queue.next_task < queue.stop_task or queue.n_waiting:
        if not has_room(grower):
            return FULL
        if work > _WORK_BETWEEN_PAUSES:
            return PAUSED
        if queue.next_task < queue.stop_task:
            task = task_at(queue.tasks, queue.next_task)
            if grower.examine(grower, task):
                heap_push(queue.waiting, queue.n_waiting, grower.splitter.best.gain, task[NODE])
                queue.n_waiting += 1
            queue.next_task += 1
            work += _work(grower, task)
            continue
        node = heap_pop(queue.waiting, queue.n_waiting)
        queue.n_waiting -= 1
        if queue.n_leaves + draft.n_children[node] - 1 <= grower.limits.max_leaves:
            queue.n_leaves += draft.n_children[node] - 1
            queue.next_task = draft.left[node]  # no task is removed, so they count as nodes do
            queue.stop_task = draft.left[node] + draft.n_children[node]
        else:
            draft.flags[node] = LEAF | RECORDED
    return DONE
