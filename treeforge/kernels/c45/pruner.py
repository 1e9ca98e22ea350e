"""A tree as pruning holds it, and the way back to nodes whose children are adjacent.

Children form a linked list, since raising brings categories that a node had no branch for.
"""

from collections.abc import Callable

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U16s, U32s
from treeforge.kernels.split.data import Columns, Samples
from treeforge.kernels.split.state import Sorter
from treeforge.kernels.trees import LEAF, MULTIWAY

NONE = 0  # the root is nobody's child


class LinkedTree(Struct):
    """A tree under pruning. Arrays start as zeros."""

    n_nodes: int
    kind: U8s
    feature: I32s
    threshold: F64s
    label: I32s  # which branch of its parent a node is: the category code, or the side
    first_child: I32s
    sibling: I32s
    n_rows: I32s
    node_weight: F64s
    entry_start: I64s  # a node's range of entries, which comes before those of its subtree
    entry_stop: I64s

    n_entries: int  # one for each class that a node has
    entry_class: U16s
    entry_weight: F64s


class Walk(Struct):
    """Where the pruning stands, and what it has found, by node."""

    node: int
    is_entering: bool
    trial: int  # the child on trial, or NONE
    parent: I32s
    start: I64s  # a node's range of `row` and `weight`; once divided, missing values last
    stop: I64s
    missing_start: I64s
    free: I64s  # no node above it has rows from here on
    known_start: I64s  # the range that it has among its parent's rows
    known_stop: I64s
    share: F64s
    heaviest: I32s
    leaf_errors: F64s
    errors: F64s  # of the subtree
    settled_errors: F64s  # the same, untouched by trials


class Pruner(Struct):
    """The rules of pruning, and the training rows that it carries down the tree."""

    tree: LinkedTree
    walk: Walk
    confidence: float  # 0 leaves the tree as it is
    z: float
    raises_subtrees: bool
    has_missing: bool

    columns: Columns
    gather: Callable[[Columns, Samples, Sorter, int], None]
    samples: Samples
    sorter: Sorter
    classes: I32s  # by row
    n_classes: int

    row: U32s
    weight: F64s
    spare_row: U32s
    spare_weight: F64s
    child_of_sample: I32s
    child_of_label: I32s  # NONE between uses
    class_weight: F64s  # zero between uses
    class_bits: I64s  # which classes have a weight


@kernel
def lay_out(pruner: Pruner, n_categories: I64s, keeps_empty: bool, table: I32s, stack: I32s) -> int:
    """Number the remaining nodes, siblings together; return how many, or 0 if they do not fit.

    Each has three places in `table`: its old number (-1 for an empty branch), parent and label.
    """
    tree = pruner.tree
    table[0], table[1], table[2], stack[0] = 0, -1, 0, 0
    count, top = 1, int(tree.kind[0] != LEAF)
    while top:
        top -= 1
        number, first = stack[top], count
        node = table[3 * number]
        child = tree.first_child[node]
        while child != NONE:
            pruner.child_of_label[tree.label[child]], child = child, tree.sibling[child]
        n_branches = n_categories[tree.feature[node]] if tree.kind[node] == MULTIWAY else 2
        for label in range(n_branches):
            child, pruner.child_of_label[label] = pruner.child_of_label[label], NONE
            is_empty = child == NONE or tree.n_rows[child] == 0
            if (keeps_empty or not is_empty) and 3 * count < len(table):
                table[3 * count] = -1 if is_empty else child
                table[3 * count + 1], table[3 * count + 2] = number, label
                count += 1
        if 3 * count == len(table):
            return 0
        for number in range(count - 1, first - 1, -1):
            if table[3 * number] >= 0 and tree.kind[table[3 * number]] != LEAF:
                stack[top], top = number, top + 1
    return count
