"""Hierarchical shrinkage of binary trees, and their errors at every node size and shrinkage.

One walk down a tree gives a row's prediction at all of these. Shrinkage keeps back a part of each
step from a parent's value to its child's; `withheld` is the sum of those parts along a path.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.simd import load, splat, store
from treeforge.kernels.nodes import Nodes
from treeforge.kernels.trees import KIND, LEAF, route

N_SHRINKAGES = 8  # one in each lane of a vector


class GridSums(Struct):
    """Each row's errors, summed over the trees for which it is held out."""

    sizes: I64s  # falling: a node of fewer rows does not split
    shrinkages: F64s
    width: int
    truth: F64s  # [row, column]
    votes: I32s  # by row: the number of those trees
    errors: F64s  # [row, size, column, shrinkage]; a further column holds the sum of all squares


@inline
def _add_errors(grid: GridSums, row: int, size: int, value: F64s, withheld: F64s) -> None:
    width, errors, squares = grid.width, grid.errors, splat(0.0, N_SHRINKAGES)
    at = (row * len(grid.sizes) + size) * (width + 1) * N_SHRINKAGES
    for column in range(width):
        whole = splat(value[column] - grid.truth[row * width + column], N_SHRINKAGES)
        error = whole - load(withheld, column * N_SHRINKAGES, N_SHRINKAGES)
        store(errors, at, load(errors, at, N_SHRINKAGES) + error)
        squares += error * error
        at += N_SHRINKAGES
    store(errors, at, load(errors, at, N_SHRINKAGES) + squares)


@inline
def _walk(
    grid: GridSums, nodes: Nodes, tree: int, row: int, cells: F64s, step: int, withheld: F64s
) -> None:
    trees, width, value, sizes = nodes.trees, nodes.width, nodes.value, grid.sizes
    shrinkages = load(grid.shrinkages, 0, N_SHRINKAGES)
    for column in range(width):
        store(withheld, column * N_SHRINKAGES, splat(0.0, N_SHRINKAGES))
    at = base = trees.node_start[tree]
    for size in range(len(sizes)):
        while trees.flags[at] & KIND != LEAF and nodes.rows[at] >= sizes[size]:
            child = base + route(trees, tree, at - base, cells[trees.feature[at] * step])
            share = shrinkages / (shrinkages + nodes.weight[at])
            for column in range(width):
                change = share * (value[child * width + column] - value[at * width + column])
                place = column * N_SHRINKAGES
                store(withheld, place, load(withheld, place, N_SHRINKAGES) + change)
            at = child
        _add_errors(grid, row, size, value[at * width :], withheld)


@kernel
def add_trees(
    grid: GridSums,
    nodes: Nodes,
    is_held_out: U8s,
    start: int,
    stop: int,
    cells: F64s,
    row_step: int,
    column_step: int,
    withheld: F64s,
) -> None:
    """Add the trees' errors, in order, to each row of a tile that `is_held_out[tree, row]`.

    `withheld` is room for a vector for each column.
    """
    for tree in range(len(nodes.trees.node_start) - 1):
        for row in range(start, stop):
            if is_held_out[tree * len(grid.votes) + row]:
                grid.votes[row] += 1
                own = cells[(row - start) * row_step :]
                _walk(grid, nodes, tree, row, own, column_step, withheld)


@kernel
def sum_losses(
    grid: GridSums, weight: F64s, block: I32s, limit: F64s, overlap: F64s, variance: F64s
) -> None:
    """Add up, over the rows with two votes or more, what gives the loss of any number of trees.

    `limit` is the squared error of infinitely many trees: the mean product of the errors of two
    different ones. `overlap` is the product of error and truth. Both are [block, size, shrinkage].
    `variance` is that of a single tree, [size, shrinkage].
    """
    width, n_sizes = grid.width, len(grid.sizes)
    for row in range(len(grid.votes)):
        votes = grid.votes[row]
        if votes < 2:
            continue
        for_pairs, for_trees = weight[row] / (votes * (votes - 1)), weight[row] / votes
        for size in range(n_sizes):
            errors = grid.errors[(row * n_sizes + size) * (width + 1) * N_SHRINKAGES :]
            products = with_truth = splat(0.0, N_SHRINKAGES)
            for column in range(width):
                total = load(errors, column * N_SHRINKAGES, N_SHRINKAGES)
                products += total * total
                with_truth += total * grid.truth[row * width + column]
            squares = load(errors, width * N_SHRINKAGES, N_SHRINKAGES)
            shared = (products - squares) * for_pairs
            at = (block[row] * n_sizes + size) * N_SHRINKAGES
            store(limit, at, load(limit, at, N_SHRINKAGES) + shared)
            store(overlap, at, load(overlap, at, N_SHRINKAGES) + with_truth * for_trees)
            at = size * N_SHRINKAGES
            store(variance, at, load(variance, at, N_SHRINKAGES) + squares * for_trees - shared)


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
