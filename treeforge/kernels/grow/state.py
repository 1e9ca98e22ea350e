"""The state of a growing tree."""

from collections.abc import Callable

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U16s, U32s
from treeforge.kernels.search.state import Search

# A task is a node that awaits its turn. The bounds are floats, kept as their bits.
NODE, START, STOP, DEPTH, CONSTANTS, LOWER, UPPER = range(7)
TASK_WORDS = 8

# Why a growing kernel returned.
DONE, PAUSED, FULL = range(3)


class Draft(Struct):
    """A tree in the making. Fields are as in `Forest`, but all by node, and nodes in any order."""

    n_nodes: int
    feature: I32s
    threshold: F64s
    low_key: U32s  # the keys around a cut whose midpoint is yet to be looked up; else 0
    high_key: U32s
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
    n_levels: int
    levels: I32s


class Rows(Struct):
    """A tree's rows and their weights. A node owns a range, in the copy of its depth's parity."""

    even_row: U32s
    even_weight: F64s
    odd_row: U32s
    odd_weight: F64s


class Grower(Struct):
    """One thread's tree growing."""

    search: Search
    rows: Rows
    draft: Draft

    max_depth: int
    min_split_rows: int
    min_impurity: float
    min_weight_share: float
    min_impurity_decrease: float
    min_gain: float  # that decrease, times the tree's weight
    records_inner_nodes: bool
    min_deferred_rows: int  # a node with a number of rows in this range is left for another grower
    max_deferred_rows: int
    max_leaves: int
    widens_splits: bool
    has_plateaus: bool

    examine: Callable[["Grower", I64s], int]
    divide_any: Callable[["Grower", I64s, int, int], int]  # given the lowest and the highest key
    bound_children: Callable[["Grower", I64s], None]

    # The room that one node may need
    max_children: int
    max_entries: int
    max_levels: int

    n_tasks: int
    tasks: I64s
    n_deferred: int
    deferred: I64s
    next_task: int  # best first: the children being examined
    stop_task: int
    n_leaves: int
    n_waiting: int
    waiting: F64s  # best first: a heap of nodes that have found a split

    branch: I32s  # by item
    branch_stop: I64s  # where each child's rows end, counted from the node's start
    branch_weight: F64s


@inline
def task_at(tasks: I64s, index: int) -> I64s:
    """One task's words."""
    return tasks[index * TASK_WORDS : (index + 1) * TASK_WORDS]


@inline
def rows_at(grower: Grower, depth: int, start: int) -> tuple[U32s, F64s]:
    """The rows and weights from `start` on, for nodes at `depth`."""
    rows = grower.rows
    if depth & 1:
        return rows.odd_row[start:], rows.odd_weight[start:]
    return rows.even_row[start:], rows.even_weight[start:]


@inline
def has_room(grower: Grower) -> bool:
    """Whether the arrays can take whatever one more node may add."""
    draft, children = grower.draft, grower.max_children
    return (
        (draft.n_nodes + children <= len(draft.flags))
        & (draft.n_entries + grower.max_entries <= len(draft.entry_value))
        & (draft.n_levels + grower.max_levels <= len(draft.levels))
        & ((grower.n_tasks + children) * TASK_WORDS <= len(grower.tasks))
        & ((grower.n_deferred + 1) * TASK_WORDS <= len(grower.deferred))
    )
