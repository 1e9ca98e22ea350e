"""Trees as kernels see them, and the rule by which a node routes a value."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U16s

# A node's flags: its kind in the low bits, and two marks.
LEAF, THRESHOLD, SUBSET, MULTIWAY = range(4)
KIND = 3
MISSING_RIGHT = 4
RECORDED = 8

# A category list holds its length, the branch that missing values follow, and the sorted codes.
LIST_HEADER = 2

NO_CHILD = -1
NO_FEATURE = -2


class TreeArrays(Struct):
    """The arrays of `treeforge.model.forest.Forest`, which documents them."""

    node_start: I64s
    feature: I32s
    threshold: F64s
    left: I32s
    flags: U8s
    level_start: I64s
    levels: I32s
    record_start: I64s
    rows: I32s
    weight: F64s
    impurity: F64s
    entry_count: U16s
    entry_start: I64s
    entry_column: U16s
    entry_value: F64s


@inline
def category_list(trees: TreeArrays, tree: int, node: int) -> tuple[I32s, int]:
    """The codes that a categorical node lists, and the branch that missing values follow."""
    at = trees.level_start[tree] + int(trees.threshold[trees.node_start[tree] + node])
    first = at + LIST_HEADER
    return trees.levels[first : first + trees.levels[at]], trees.levels[at + 1]


@inline
def position_of(codes: I32s, value: float) -> int:
    """Where `value` stands among the sorted `codes`, or -1."""
    low, high = 0, len(codes)
    while low < high:
        middle = (low + high) >> 1
        if codes[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < len(codes) and codes[low] == value else -1


@inline
def route(trees: TreeArrays, tree: int, node: int, value: float) -> int:
    """The child of inner `node` that `value` goes to, or `node` itself where it has no branch."""
    at = trees.node_start[tree] + node
    flags, left = trees.flags[at], trees.left[at]
    if flags & KIND == THRESHOLD:
        if value != value:
            return left + (flags & MISSING_RIGHT != 0)
        return left + (value > trees.threshold[at])
    codes, missing_branch = category_list(trees, tree, node)
    if value != value:
        return left + missing_branch
    position = position_of(codes, value)
    if flags & KIND == SUBSET:
        return left + (position < 0)
    return left + position if position >= 0 else node


@kernel
def route_values(trees: TreeArrays, tree: int, node: int, values: F64s, children: I32s) -> None:
    """`route` for each of `values`."""
    for row in range(len(values)):
        children[row] = route(trees, tree, node, values[row])


@kernel
def sum_subtrees(parent: I32s, is_summed: U8s, table: F64s) -> None:
    """Add each node's row of `table` to its parent's where that `is_summed`, leaves first."""
    width = len(table) // len(parent)
    for node in range(len(parent) - 1, 0, -1):
        if is_summed[parent[node]]:
            for column in range(width):
                table[parent[node] * width + column] += table[node * width + column]


@kernel
def node_depths(parent: I32s, depth: I32s) -> None:
    """Fill in the number of edges between each node and the root."""
    depth[0] = 0
    for node in range(1, len(parent)):
        depth[node] = depth[parent[node]] + 1
