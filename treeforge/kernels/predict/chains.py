"""Walk sparse rows, passing quickly over the nodes at which a row is zero.

A *chain* is the path that zeros take from the root, or from a child that zeros do not go to. Its
features lie side by side, so a walk only scans them for one that the row has.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import lowest_bit, on_stack
from treeforge.kernels.trees import KIND, LEAF, TreeArrays, route

SCAN = 16  # nodes that one stop looks at
_GROUP = 32  # trees that stay in the cache for all rows


class Chains(Struct):
    """Each tree's nodes in another order: chain after chain."""

    trees: TreeArrays
    n_features: int
    place: I32s  # by node; -1 before `link_chains`
    node: I32s  # by place, as is the next
    feature: I32s  # `n_features` at the leaf that ends a chain; `SCAN` more places follow the last


@kernel
def link_chains(chains: Chains) -> None:
    """Fill `chains`. Parents come before their children, so a node without a place is a head."""
    trees, place = chains.trees, 0
    for tree in range(len(trees.node_start) - 1):
        root = trees.node_start[tree]
        for head in range(trees.node_start[tree + 1] - root):
            node = head
            while chains.place[root + node] < 0:
                is_leaf = trees.flags[root + node] & KIND == LEAF
                chains.place[root + node], chains.node[place] = place, node
                chains.feature[place] = chains.n_features if is_leaf else trees.feature[root + node]
                place, node = place + 1, node if is_leaf else route(trees, tree, node, 0.0)


@inline
def _walk(
    chains: Chains, first: int, stop: int, values: F64s, is_stored: U8s, ends: I32s
) -> tuple[int, int]:
    """Take a row down these trees in turns, so that their cache misses overlap."""
    trees, features, count, n_stops = chains.trees, chains.feature, stop - first, 0
    own_trees, places, n_steps = on_stack(np.int64, _GROUP), on_stack(np.int64, _GROUP), 0
    for index in range(count):
        own_trees[index], places[index] = first + index, trees.node_start[first + index]
    while count:
        for index in range(count):
            place, found = places[index], 1 << SCAN - 1
            for ahead in range(SCAN - 1):
                found |= is_stored[features[place + ahead]] << ahead
            places[index] = place + lowest_bit(found)
            n_steps += lowest_bit(found) + 1
        kept, n_stops = 0, n_stops + count
        for index in range(count):
            tree, place = own_trees[index], places[index]
            ends[tree - first] = chains.node[place]
            own_trees[kept], places[kept] = tree, place
            kept += features[place] != chains.n_features
        count = kept
        for index in range(count):
            tree, place = own_trees[index], places[index]
            child = route(trees, tree, chains.node[place], values[features[place]])
            places[index] = chains.place[trees.node_start[tree] + child]
    return n_steps, n_stops


@kernel
def find_sparse_leaves(
    chains: Chains,
    row_start: I64s,
    columns: I32s,
    stored: F64s,
    values: F64s,
    is_stored: U8s,
    leaves: I32s,
) -> tuple[int, int]:
    """As `walk.find_leaves`, for compressed rows; count the nodes passed, and the stops made.

    `values` and `is_stored` have a zero for each feature, and the latter then a 1.
    """
    n_trees, n_rows = len(chains.trees.node_start) - 1, len(row_start) - 1
    n_steps = n_stops = 0
    ends = on_stack(np.int32, _GROUP)
    for first_tree in range(0, n_trees, _GROUP):
        for row in range(n_rows):
            for at in range(row_start[row], row_start[row + 1]):
                values[columns[at]], is_stored[columns[at]] = stored[at], 1
            stop = min(first_tree + _GROUP, n_trees)
            steps, stops = _walk(chains, first_tree, stop, values, is_stored, ends)
            n_steps, n_stops = n_steps + steps, n_stops + stops
            for tree in range(first_tree, stop):
                leaves[tree * n_rows + row] = ends[tree - first_tree]
            for at in range(row_start[row], row_start[row + 1]):
                values[columns[at]], is_stored[columns[at]] = 0.0, 0
    return n_steps, n_stops
