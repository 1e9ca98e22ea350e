"""The statistics of every node of a tree: read from its record, or merged from its children's."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, Struct
from treeforge._jit.scalars import pick
from treeforge.kernels.trees import KIND, LEAF, MULTIWAY, RECORDED, TreeArrays, category_list


class Nodes(Struct):
    """Trees, and the statistics of their nodes for `width` columns from `first_column` on."""

    trees: TreeArrays
    first_column: int
    width: int
    per_output: float  # impurity is a mean over the outputs
    rows: I32s
    weight: F64s
    cost: F64s  # weight times impurity; the costs of adjacent ranges of columns add up
    value: F64s  # [node, column]
    order: I32s  # scratch, for lists of one tree's nodes


@inline
def merge(nodes: Nodes, at: int, first: int, weight: float, value: F64s, width: int) -> None:
    """Give node `at` the statistics of node `first` and of a `weight` at `value`, but for `rows`.

    The cost rises by the squared distance between the two, which is exact for the squared error
    and for Gini's impurity. Equal values merge without rounding.
    """
    total, squares = nodes.weight[first] + weight, 0.0
    share = pick(total > 0, weight / total, 0.0)
    for column in range(width):
        mean = nodes.value[first * width + column]
        step = value[column] - mean
        nodes.value[at * width + column] = mean + share * step
        squares += step * step
    nodes.cost[at] = nodes.cost[first] + squares * (nodes.weight[first] * share * nodes.per_output)
    nodes.weight[at] = total


@inline
def merge_nodes(nodes: Nodes, at: int, first: int, second: int, width: int) -> None:
    """Give node `at`, which may be `first`, the statistics of two nodes together."""
    merge(nodes, at, first, nodes.weight[second], nodes.value[second * width :], width)
    nodes.rows[at] = nodes.rows[first] + nodes.rows[second]
    nodes.cost[at] += nodes.cost[second]


@inline
def _list_nodes(nodes: Nodes, tree: int) -> None:
    """Fill `order`: recorded nodes first, rising, then the others, falling. It saves a branch."""
    trees, order = nodes.trees, nodes.order
    root, size = trees.node_start[tree], trees.node_start[tree + 1] - trees.node_start[tree]
    flags, n_recorded = trees.flags[root:], 0
    for node in range(size):
        order[n_recorded] = order[size - 1 - node + n_recorded] = node
        n_recorded += flags[node] & RECORDED != 0


@inline
def _summarise_tree(nodes: Nodes, tree: int, width: int) -> None:
    trees, value, order, first_column = nodes.trees, nodes.value, nodes.order, nodes.first_column
    root, first, entry = trees.node_start[tree], trees.record_start[tree], trees.entry_start[tree]
    n_records = trees.record_start[tree + 1] - first
    rows, weight, cost, counts = nodes.rows, nodes.weight, nodes.cost, trees.entry_count
    columns, values = trees.entry_column, trees.entry_value
    for record in range(first, first + n_records):
        at = root + order[record - first]
        rows[at], weight[at] = trees.rows[record], trees.weight[record]
        cost[at] = weight[at] * trees.impurity[record] * (first_column == 0)
        for column in range(width):
            value[at * width + column] = 0.0
        for place in range(entry, entry + counts[record]):
            column = columns[place] - first_column
            if 0 <= column < width:
                value[at * width + column] = values[place]
        entry += counts[record]
    for index in range(n_records, trees.node_start[tree + 1] - root):
        at = root + order[index]
        left = root + trees.left[at]
        # Starting from the heavier child keeps its digits when the other is light and far away.
        is_right_heavier = weight[left + 1] > weight[left]
        merge_nodes(nodes, at, left + is_right_heavier, left + 1 - is_right_heavier, width)


@kernel
def summarise_nodes(nodes: Nodes) -> None:
    """Fill in the statistics of all the trees."""
    for tree in range(len(nodes.trees.node_start) - 1):
        _list_nodes(nodes, tree)
        if nodes.width == 1:  # a constant unrolls the loops
            _summarise_tree(nodes, tree, 1)
        elif nodes.width == 2:
            _summarise_tree(nodes, tree, 2)
        else:
            _summarise_tree(nodes, tree, nodes.width)


@kernel
def sum_gains(nodes: Nodes, gains: F64s) -> None:
    """Add the cost that each split removes to `gains[tree, feature]`."""
    trees, splits, n_trees = nodes.trees, nodes.order, len(nodes.trees.node_start) - 1
    for tree in range(n_trees):
        root, own, n_splits = trees.node_start[tree], gains[tree * (len(gains) // n_trees) :], 0
        flags, cost = trees.flags[root : trees.node_start[tree + 1]], nodes.cost[root:]
        lefts, features = trees.left[root:], trees.feature[root:]
        for node in range(len(flags)):  # listing them first saves a branch
            splits[n_splits] = node
            n_splits += flags[node] & KIND != LEAF
        for index in range(n_splits):
            node = splits[index]
            left = lefts[node]
            if flags[node] & KIND == MULTIWAY:
                below = 0.0
                for child in range(left, left + len(category_list(trees, tree, node)[0])):
                    below += cost[child]
            else:
                below = cost[left] + cost[left + 1]
            own[features[node]] += cost[node] - below
