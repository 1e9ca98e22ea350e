"""Make the values of grown trees keep their monotonic constraints."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.monotonic import (
    ANY_VALUE,
    Order,
    bound_values,
    enforce_pairs,
    fit_to_pairs,
    list_pairs,
)
from treeforge.kernels.trees import KIND, LEAF, MULTIWAY, RECORDED, sum_subtrees
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.model.nodes import entries_of, summarise
from treeforge.model.packing import pack
from treeforge.model.tree import Tree
from treeforge.threads import ordered_map

Floats = NDArray[np.float64]

_MOST_PAIRS = 1 << 24  # in one tree; each takes 20 bytes
_FEWEST_SCANS, _PAIRS_SCANNED = 2, 100_000
_TOLERANCE = 1e-13  # of the values' range


def _values_of(forest: Forest) -> Floats:
    """Each node's number, or its share of the second class."""
    return summarise(forest, forest.width - 1).value[: forest.node_count].copy()


def _with_values(forest: Forest, values: Floats) -> Forest:
    """The impurities stay those of the rows."""
    table = np.c_[1 - values, values][forest.arrays["flags"] & RECORDED != 0, -forest.width :]
    return forest.with_arrays(forest.arrays | entries_of(table, forest.arrays["record_start"]))


def _order_of(tree: Forest, directions: tuple[int, ...]) -> Order:
    size, n_features, left = tree.node_count, tree.n_features, tree.arrays["left"]
    # The children of a node stand together, so each has the parent of the last first child.
    splits, first_child = np.flatnonzero(left > 0), np.zeros(size, np.int32)
    parent = np.zeros(size, np.int32)
    parent[left[splits]], first_child[left[splits]] = splits, left[splits]
    order = Order(
        tree=tree.native,
        directions=np.array(directions, np.int32),
        lower=np.full(n_features, -np.inf),
        upper=np.full(n_features, np.inf),
        possible=np.full(n_features, ANY_VALUE),
        parent=parent[np.maximum.accumulate(first_child)],
        n_steps=0,
        n_pairs=0,
        pairs_per_leaf=4 * _MOST_PAIRS // size,
    )
    n_steps, n_pairs = 4 * size + 4, min(size**2, _MOST_PAIRS)
    order.allocate({"step_words": 5 * n_steps, "step_ends": 2 * n_steps, "pairs": 2 * n_pairs})
    return order


def _fitted(tree: Forest, order: Order, observed: Floats) -> Floats:
    nodes, size, kind = summarise(tree), tree.node_count, tree.arrays["flags"] & KIND
    pairs, n_pairs, weight = order.pairs[: 2 * order.n_pairs], order.n_pairs, nodes.weight[:size]
    # Where only new categories end, a value counts as one row does.
    is_filled = (kind == LEAF) & (weight > 0)
    ease = 1 / np.where(is_filled, weight, weight[0] / nodes.rows[0])
    values, n_scans = observed.copy(), max(_FEWEST_SCANS, _PAIRS_SCANNED // (n_pairs + 100))
    flows, active = np.zeros(n_pairs), np.empty(n_pairs, np.int32)
    fit_to_pairs(pairs, ease, values, flows, active, n_scans, _TOLERANCE * np.ptp(observed))
    lowered = values.copy()
    enforce_pairs(pairs, values, lowered)
    values = (values + lowered) / 2
    moved = (values - observed) * weight * is_filled
    sum_subtrees(order.parent, np.ones(size, np.uint8), moved)
    is_end = (kind == LEAF) | (kind == MULTIWAY)
    values = np.where(is_end, values, observed + moved / np.where(weight > 0, weight, 1))
    return values.clip(observed.min(), observed.max())


def make_monotonic(
    forest: Forest, directions: tuple[int, ...], fits_leaves: bool = True, n_threads: int = 1
) -> Forest:
    """The trees with leaves as near to their present values as `directions` allow.

    An inner node moves by the mean of what its leaves move, so a tree that is cut back must be
    fitted again. Without `fits_leaves`, all of one side of a constrained split is kept below all of
    the other. That moves values further, but lasts through pruning and shrinkage. It also serves a
    tree with too many pairs of leaves to list.
    """
    if not directions:
        return forest

    def constrain(tree: Forest) -> Floats:
        order, values = _order_of(tree, directions), _values_of(tree)
        if fits_leaves and list_pairs(order):
            return _fitted(tree, order, values)
        bound_values(order, values, np.full(len(values), -np.inf), np.full(len(values), np.inf))
        return values

    by_tree = ordered_map(constrain, list(forest.each()), n_threads)
    return _with_values(forest, np.concatenate(list(by_tree)))


def constrain_tree(
    model: Model, directions: tuple[int, ...], observed: Floats | None = None
) -> Model:
    """A single tree that keeps `directions`, and remembers its nodes' `observed` values.

    By default these are the values that it has now.
    """
    if not directions:
        return model
    observed = _values_of(model.forest) if observed is None else observed
    forest = make_monotonic(_with_values(model.forest, observed), directions)
    return replace(model, forest=forest, monotonic=True, directions=directions, observed=observed)


def with_subtree(model: Model, subtree: Tree) -> Model:
    """The model of a tree that was cut back to `subtree`, with monotonic leaves fitted anew."""
    forest = pack([subtree], model.forest.criterion, model.forest.fractional)
    if model.observed is None:
        return replace(model, forest=make_monotonic(forest, model.directions))
    # Each node's number in the whole tree. A parent comes before its children.
    first_child, numbers = model.forest.arrays["left"].tolist(), [0]
    for node, parent in enumerate(subtree.parent[1:].tolist(), 1):
        numbers.append(first_child[numbers[parent]] + node - subtree.left.item(parent))
    cut_back = replace(model, forest=forest, observed=None)
    return constrain_tree(cut_back, model.directions, model.observed[numbers])
