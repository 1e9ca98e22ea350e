"""Walk sparse rows, passing quickly over the nodes at which a row is zero.

A *chain* is the path that zeros take from the root, or from a child that zeros do not go to. Its
features lie side by side, so a walk only scans them for one that the row has.
"""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import lowest_bit, on_stack, pick
from treeforge.kernels.trees import KIND, LEAF, TreeArrays, route

SCAN = 16  # nodes that one stop looks at
_GROUP = 32  # trees that stay in the cache for all rows
_LEFT, _RIGHT, _IF_MISSING, _NODE = range(4)  # the places of the children, and its own number
LINKS = 4


class Chains(Struct):
    """Each tree's nodes in another order: chain after chain."""

    start: I64s  # by tree
    n_features: int
    # By place:
    feature: I32s  # `n_features` at the leaf that ends a chain; `SCAN` more places follow the last
    threshold: F64s
    links: I32s  # `LINKS` each, side by side so that a stop misses the cache once


@inline
def _link_children(chains: Chains, trees: TreeArrays, tree: int, place_of_node: I32s) -> None:
    root = trees.node_start[tree]
    for node in range(trees.node_start[tree + 1] - root):
        place, left = place_of_node[node], trees.left[root + node]
        links, chains.threshold[place] = chains.links[LINKS * place :], trees.threshold[root + node]
        links[_NODE] = node
        if trees.flags[root + node] & KIND != LEAF:
            links[_LEFT], links[_RIGHT] = place_of_node[left], place_of_node[left + 1]
            links[_IF_MISSING] = place_of_node[route(trees, tree, node, math.nan)]


@kernel
def link_chains(chains: Chains, trees: TreeArrays, place_of_node: I32s) -> None:
    """Fill `chains`, given -1 for each node. Parents come first, so one still at -1 is a head."""
    for tree in range(len(trees.node_start) - 1):
        root = place = trees.node_start[tree]
        for head in range(trees.node_start[tree + 1] - root):
            node = head
            while place_of_node[root + node] < 0:
                is_leaf = trees.flags[root + node] & KIND == LEAF
                place_of_node[root + node] = place
                chains.feature[place] = chains.n_features if is_leaf else trees.feature[root + node]
                place, node = place + 1, node if is_leaf else route(trees, tree, node, 0.0)
        _link_children(chains, trees, tree, place_of_node[root:])


@inline
def _walk(
    chains: Chains, first: int, stop: int, values: F64s, is_stored: U8s, ends: I32s
) -> tuple[int, int]:
    """Take a row down these trees in turns, so that their cache misses overlap."""
    links, features, count, n_stops = chains.links, chains.feature, stop - first, 0
    own_trees, places, n_steps = on_stack(np.int64, _GROUP), on_stack(np.int64, _GROUP), 0
    for index in range(count):
        own_trees[index], places[index] = first + index, chains.start[first + index]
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
            value, ends[tree - first] = values[features[place]], links[LINKS * place + _NODE]
            side = pick(value == value, int(value > chains.threshold[place]), _IF_MISSING)
            own_trees[kept], places[kept] = tree, links[LINKS * place + side]
            kept += features[place] != chains.n_features
        count = kept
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

    `values` and `is_stored` have a zero for each feature, and then a place that marks the leaves.
    """
    n_trees, n_rows = len(chains.start) - 1, len(row_start) - 1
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
