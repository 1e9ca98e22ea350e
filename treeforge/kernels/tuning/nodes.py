"""Statistics of every node of a tree, and hierarchical shrinkage of its values."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge.kernels.trees import KIND, LEAF, RECORDED, TreeArrays


class Nodes(Struct):
    """Trees with two children to a split, and each node's statistics, recorded or not."""

    trees: TreeArrays
    first_column: int  # of the values that are kept: two classes need only the second
    width: int
    rows: I32s
    weight: F64s
    value: F64s  # [node, column]


@kernel
def summarise_nodes(nodes: Nodes, tree: int) -> None:
    """Fill in one tree's statistics, leaves first."""
    trees, width, base = nodes.trees, nodes.width, nodes.trees.node_start[tree]
    rows, weight, value = nodes.rows, nodes.weight, nodes.value
    record, entry = trees.record_start[tree + 1], trees.entry_start[tree + 1]
    for at in range(trees.node_start[tree + 1] - 1, base - 1, -1):
        if trees.flags[at] & RECORDED:
            record -= 1
            rows[at], weight[at] = trees.rows[record], trees.weight[record]
            for column in range(width):
                value[at * width + column] = 0.0
            for _ in range(trees.entry_count[record]):
                entry -= 1
                column = trees.entry_column[entry] - nodes.first_column
                if column >= 0:
                    value[at * width + column] = trees.entry_value[entry]
        else:
            left = base + trees.left[at]
            rows[at], weight[at] = rows[left] + rows[left + 1], weight[left] + weight[left + 1]
            share = weight[left + 1] / weight[at]
            for column in range(width):
                low, high = value[left * width + column], value[(left + 1) * width + column]
                value[at * width + column] = low + share * (high - low)


@kernel
def count_splits(nodes: Nodes, tree: int, sizes: I64s, splits: I64s, visits: I64s) -> None:
    """Add up the splits, and their rows, under the first of the falling `sizes` that keeps them."""
    trees = nodes.trees
    for at in range(trees.node_start[tree], trees.node_start[tree + 1]):
        if trees.flags[at] & KIND != LEAF:
            size = len(sizes) - 1
            while size and nodes.rows[at] >= sizes[size - 1]:
                size -= 1
            splits[size] += 1
            visits[size] += nodes.rows[at]


@inline
def _hand_down(nodes: Nodes, at: int, left: int, shrinkage: float, withheld: F64s) -> None:
    width, share = nodes.width, shrinkage / (nodes.weight[at] + shrinkage)
    for child in range(left, left + 2):
        for column in range(width):
            step = nodes.value[child * width + column] - nodes.value[at * width + column]
            withheld[child * width + column] = withheld[at * width + column] + share * step


@kernel
def shrink_nodes(nodes: Nodes, tree: int, shrinkage: float, withheld: F64s) -> None:
    """Scale each step from a parent of weight w to its child by w / (w + shrinkage).

    `withheld` is zeroed room like `nodes.value`.
    """
    trees, width, base = nodes.trees, nodes.width, nodes.trees.node_start[tree]
    for at in range(base, trees.node_start[tree + 1]):
        if trees.flags[at] & KIND != LEAF:
            _hand_down(nodes, at, base + trees.left[at], shrinkage, withheld)
        for place in range(at * width, (at + 1) * width):
            nodes.value[place] -= withheld[place]
