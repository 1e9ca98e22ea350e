"""Path-dependent SHAP values by quadrature, for `LANES` rows at once.

Take a leaf, and a column j on its path. Let z be the share of the training weight that follows the
path at j's splits, o be 1 if the row follows it at all of them and else 0, and f = z + t (o - z).
The leaf adds to j's value its prediction times the integral over t in [0, 1] of (o - z) / f times
the product of all columns' f. That is a polynomial, so Gauss-Legendre points integrate it exactly.
Each step down multiplies the product by a number in [0, 1], so no precision is lost at any depth.

A set of rows is an integer with a bit for each lane.
"""

from typing import Annotated, Any

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge._jit.simd import bits_mask, load, mask_bits, splat, store, vector_type, where
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.predict.paths import count_children
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MISSING_RIGHT,
    RECORDED,
    THRESHOLD,
    TreeArrays,
    route,
)

LANES = 32
POINT_LANES = 8  # tables by point are padded to a multiple of this
_ALL_ROWS = (1 << LANES) - 1
_Rows = Annotated[Any, vector_type(np.float64, LANES)]

# A waiting edge: its child, the child's depth, the parent, and the rows that take it. An edge from
# a multiway node to itself stands for the categories that have no branch there.
EDGE_SIZE = 4


class Game(Struct):
    """A forest, and the quadrature rule that is exact for it."""

    trees: TreeArrays
    outputs: Outputs
    value_of_node: I32s
    fraction: F64s  # each node's share of its parent's weight
    fractional: bool
    n_features: int
    n_points: int
    points: F64s
    point_weights: F64s
    off_path_gain: F64s  # by point: its weight times (o - z) / f where o is 0


class Trail(Struct):
    """One thread's path from the root. Depth 0 stands for "no split on this column yet"."""

    edges: I64s
    # By depth, for the edge that leads there:
    feature: I64s
    previous: I64s  # the depth of the edge before it on the same column
    rows: I64s  # those with o = 1
    share: F64s  # z
    # By depth and point:
    inverse: F64s  # 1 / f where o is 1
    gain: F64s  # the point's weight times (o - z) / f where o is 1
    product: F64s  # and by lane
    # The columns on the path, in order of appearance, and each column's last depth:
    columns: I64s
    n_columns: int
    latest: I64s
    ratios: F64s  # by point: for rows that stay on the path, then for those that leave it here


@kernel
def weigh_nodes(game: Game, reach: F64s, depth: I32s, expected: F64s) -> int:
    """Fill `game.fraction`, add up the trees' mean predictions, and return the greatest depth.

    `reach` and `depth` are scratch for the largest tree.
    """
    trees, outputs, deepest = game.trees, game.outputs, 0
    for tree in range(len(trees.node_start) - 1):
        base, record = trees.node_start[tree], trees.record_start[tree + 1]
        size, fraction = trees.node_start[tree + 1] - base, game.fraction[base:]
        for node in range(size - 1, -1, -1):  # `fraction` holds weights until the parent is met
            first, count = trees.left[base + node], count_children(trees, tree, node)
            weight = 0.0
            for child in range(first, first + count):
                weight += fraction[child]
            record -= trees.flags[base + node] & RECORDED != 0
            if count == 0 or game.fractional:  # fractional descent divides by the recorded weight
                weight = trees.weight[record]
            for child in range(first, first + count):
                fraction[child] = fraction[child] / weight if weight > 0 else 1 / count
            fraction[node] = weight
        reach[0], depth[0] = 1.0, 0
        for node in range(size):
            first, count = trees.left[base + node], count_children(trees, tree, node)
            for child in range(first, first + count):
                reach[child], depth[child] = reach[node] * fraction[child], depth[node] + 1
            if count == 0:
                deepest = max(deepest, depth[node])
                value_row = outputs.first_row[tree] + game.value_of_node[base + node]
                for entry in range(outputs.row_start[value_row], outputs.row_start[value_row + 1]):
                    expected[outputs.column[entry]] += reach[node] * outputs.value[entry]
    return deepest


@inline
def _missing_rows(cells: F64s, feature: int) -> int:
    values = load(cells, feature * LANES, LANES)
    return _ALL_ROWS ^ mask_bits(values == values)


@inline
def _push_edges(
    trees: TreeArrays, tree: int, node: int, depth: int, cells: F64s, edges: I64s
) -> int:
    """Write the edges that leave `node`, the first child last, and count them."""
    at = trees.node_start[tree] + node
    flags, first, feature = trees.flags[at], trees.left[at], trees.feature[at]
    count = count_children(trees, tree, node)
    for branch in range(count + 1):
        edge = edges[EDGE_SIZE * branch :]
        edge[0] = first + count - 1 - branch if branch < count else node
        edge[1], edge[2], edge[3] = depth + 1, node, 0
    if flags & KIND == THRESHOLD:
        rows = mask_bits(load(cells, feature * LANES, LANES) > trees.threshold[at])
        rows |= _missing_rows(cells, feature) * (flags & MISSING_RIGHT != 0)
        edges[3], edges[EDGE_SIZE + 3] = rows, _ALL_ROWS ^ rows
        return 2
    for row in range(LANES):
        child = route(trees, tree, node, cells[feature * LANES + row])
        branch = count if child == node else first + count - 1 - child
        edges[EDGE_SIZE * branch + 3] |= 1 << row
    return count + (edges[EDGE_SIZE * count + 3] != 0)


@inline
def _extend(
    game: Game, trail: Trail, depth: int, feature: int, fraction: float, rows: int, cells: F64s
) -> None:
    """Add an edge that `rows` and `fraction` of the weight take."""
    previous, padded, n_points = trail.latest[feature], len(game.points), game.n_points
    before = trail.rows[previous]
    if game.fractional:  # a missing value has f = z, which shrinks just as it does off the path
        before &= ~_missing_rows(cells, feature)
    rows, share = rows & before, trail.share[previous] * fraction
    trail.feature[depth], trail.previous[depth], trail.latest[feature] = feature, previous, depth
    trail.rows[depth], trail.share[depth] = rows, share
    trail.columns[trail.n_columns] = feature
    trail.n_columns += previous == 0

    ratios = trail.ratios
    for point in range(0, padded, POINT_LANES):
        t = load(game.points, point, POINT_LANES)
        replaced = load(trail.inverse, previous * padded + point, POINT_LANES)
        off_path = (1.0 - t) * share
        inverse = 1.0 / (off_path + t)
        store(ratios, point, (off_path + t) * replaced)
        store(ratios, padded + point, off_path * replaced)
        store(trail.inverse, depth * padded + point, inverse)
        gain = load(game.point_weights, point, POINT_LANES) * (1.0 - share) * inverse
        store(trail.gain, depth * padded + point, gain)
    stays, was_on_path = bits_mask(rows, LANES), bits_mask(before, LANES)
    product = trail.product[(depth - 1) * n_points * LANES :]
    for point in range(n_points):
        leaving = where(was_on_path, splat(ratios[padded + point], LANES), fraction)
        factor = where(stays, ratios[point], leaving)
        store(product, (n_points + point) * LANES, load(product, point * LANES, LANES) * factor)


@inline
def _retreat(trail: Trail, depth: int, wanted: int) -> None:
    for last in range(depth, wanted, -1):
        trail.latest[trail.feature[last]] = trail.previous[last]
        trail.n_columns -= trail.previous[last] == 0


@inline
def _integrate(product: F64s, gain: F64s, n_points: int) -> _Rows:
    total = load(product, 0, LANES) * gain[0]
    for point in range(1, n_points):
        total += load(product, point * LANES, LANES) * gain[point]
    return total


@inline
def _credit(game: Game, trail: Trail, depth: int, value_row: int, values: F64s) -> None:
    """Share out a leaf's prediction among the columns on its path."""
    outputs, n_points, padded = game.outputs, game.n_points, len(game.points)
    first, end = outputs.row_start[value_row], outputs.row_start[value_row + 1]
    entry_columns, entry_values = outputs.column[first:end], outputs.value[first:end]
    product, width = trail.product[depth * n_points * LANES :], outputs.width
    columns, latest, rows, gain = trail.columns, trail.latest, trail.rows, trail.gain
    off_path = _integrate(product, game.off_path_gain, n_points)
    for index in range(trail.n_columns):
        feature = columns[index]
        last = latest[feature]
        on_path = _integrate(product, gain[last * padded :], n_points)
        credit = where(bits_mask(rows[last], LANES), on_path, off_path)
        for entry in range(end - first):
            at = (feature * width + entry_columns[entry]) * LANES
            store(values, at, load(values, at, LANES) + credit * entry_values[entry])


@inline
def _add_tree(game: Game, trail: Trail, tree: int, cells: F64s, values: F64s) -> None:
    trees, edges, base = game.trees, trail.edges, game.trees.node_start[tree]
    node = depth = top = 0
    ends = trees.flags[base] & KIND == LEAF
    while True:
        if ends:
            value_row = game.outputs.first_row[tree] + game.value_of_node[base + node]
            _credit(game, trail, depth, value_row, values)
        else:
            top += EDGE_SIZE * _push_edges(trees, tree, node, depth, cells, edges[top:])
        if top == 0:
            break
        top -= EDGE_SIZE
        _retreat(trail, depth, edges[top + 1] - 1)
        node, depth, parent = edges[top], edges[top + 1], edges[top + 2]
        fraction = 0.0 if node == parent else game.fraction[base + node]
        _extend(game, trail, depth, trees.feature[base + parent], fraction, edges[top + 3], cells)
        ends = node == parent or trees.flags[base + node] & KIND == LEAF
    _retreat(trail, depth, 0)


@kernel
def add_shap_values(game: Game, trail: Trail, cells: F64s, values: F64s) -> None:
    """Add all trees to `values[block, column, output, lane]` for `cells[block, column, lane]`."""
    size = game.n_features * LANES
    for block in range(len(cells) // size):
        for tree in range(len(game.outputs.first_row)):
            block_values = values[block * size * game.outputs.width :]
            _add_tree(game, trail, tree, cells[block * size :], block_values)
