"""The state of a growing tree."""

from collections.abc import Callable

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U16s, U32s
from treeforge.kernels.split.state import Splitter

# A task is a node that awaits its turn. The bounds are floats, kept as their bits.
NODE, START, STOP, DEPTH, CONSTANTS, LOWER, UPPER, INTERACTIONS = range(8)
TASK_WORDS = 8

# Why a growing kernel returned.
DONE, PAUSED, FULL = range(3)


class Draft(Struct):
    """A tree in the making. Fields are as in `Forest`, but all by node, and nodes in any order."""

    n_nodes: int
    is_in_order: bool  # whether nodes keep their numbers: depth first, from the last child on
    feature: I32s
    threshold: F64s  # NaN stands for the midpoint
    low_rank: U32s  # the ranks around a cut, whose values are yet to be looked up
    high_rank: U32s
    left: I32s
    n_children: I32s
    flags: U8s
    rows: I32s
    weight: F64s
    impurity: F64s
    entry_at: I64s
    entry_count: U16s
    source: I32s  # this and the next are scratch for `finish`
    spare: I32s
    n_entries: int
    entry_column: U16s
    entry_value: F64s
    n_codes: int
    codes: I32s  # the lists of categorical nodes


class Rows(Struct):
    """A tree's samples, twice over. A node owns a range, in the half of its depth's parity."""

    half: int
    row: U32s
    weight: F64s
    target: F64s


class GrowthLimits(Struct):
    """When a node is split, and how much room that may take."""

    max_depth: int
    min_split_rows: int
    min_impurity: float
    min_weight_share: float
    min_impurity_decrease: float
    max_leaves: int
    widening_depth: int  # see `widening`
    has_plateaus: bool
    records_inner_nodes: bool
    sends_missing_by_rows: bool  # see `divide.default_branch`
    splits_rows: bool  # whether those without a value go down every branch
    max_children: int
    max_entries: int
    max_codes: int


class Queue(Struct):
    """The nodes that await their turn."""

    n_tasks: int
    tasks: I64s
    # Depth first: a node with a number of rows in this range is left for another grower.
    min_deferred_rows: int
    max_deferred_rows: int
    n_deferred: int
    deferred: I64s
    # Best first: the children being examined, and a heap of the nodes that have found a split.
    next_task: int
    stop_task: int
    n_leaves: int
    n_waiting: int
    waiting: F64s


class Branches(Struct):
    """How a split divides the node's samples."""

    of_sample: I32s
    of_rank: I32s
    stop: I64s  # where each child's rows end, counted from the node's start
    weight: F64s
    running_weight: F64s


class Grower(Struct):
    """One thread's tree growing."""

    splitter: Splitter
    limits: GrowthLimits
    min_gain: float  # the least decrease in impurity, times the tree's weight
    rows: Rows
    draft: Draft
    queue: Queue
    branches: Branches
    examine: Callable[["Grower", I64s], int]
    widen: Callable[[Splitter, GrowthLimits, int], None]
    divide_in_two: Callable[["Grower", I64s], None]
    divide_any: Callable[["Grower", I64s], int]
    bound_children: Callable[["Grower"], None]


@inline
def task_at(tasks: I64s, index: int) -> I64s:
    """One task's words."""
    return tasks[index * TASK_WORDS : (index + 1) * TASK_WORDS]


@inline
def rows_at(grower: Grower, depth: int, start: int) -> tuple[U32s, F64s, F64s]:
    """The rows, weights and targets from `start` on, for nodes at `depth`."""
    rows = grower.rows
    start += rows.half * (depth & 1)
    return rows.row[start:], rows.weight[start:], rows.target[start:]


@inline
def has_room(grower: Grower) -> bool:
    """Whether the arrays can take whatever one more node may add."""
    draft, limits, queue = grower.draft, grower.limits, grower.queue
    return (
        (draft.n_nodes + limits.max_children <= len(draft.flags))
        & (draft.n_entries + limits.max_entries <= len(draft.entry_value))
        & (draft.n_codes + limits.max_codes <= len(draft.codes))
        & ((queue.n_tasks + limits.max_children) * TASK_WORDS <= len(queue.tasks))
        & ((queue.n_deferred + 1) * TASK_WORDS <= len(queue.deferred))
    )
