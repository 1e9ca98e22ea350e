"""C4.5 after growing: collapse the tree, move its thresholds, prune it, add empty branches."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.memory import Struct
from treeforge.kernels.c45.prune import prune_by_errors
from treeforge.kernels.c45.pruner import NONE, LinkedTree, Pruner, Walk, lay_out
from treeforge.kernels.c45.tolerances import TIE
from treeforge.kernels.criteria.deviance import Entropy
from treeforge.kernels.grow.state import DONE, FULL
from treeforge.kernels.grow.thresholds import lower_thresholds
from treeforge.kernels.split.data import PADDING, Samples
from treeforge.kernels.split.sorting import gather_dense
from treeforge.kernels.split.sparse import gather_sparse
from treeforge.kernels.split.state import Sorter
from treeforge.kernels.trees import (
    LEAF,
    MULTIWAY,
    NO_CHILD,
    NO_FEATURE,
    THRESHOLD,
    sum_subtrees,
)
from treeforge.learn.c45.growing import splits_rows
from treeforge.learn.pruning import cut
from treeforge.learn.recipe import C45Rules
from treeforge.learn.sparse_values import SparseValues, attach_values, detach_values
from treeforge.learn.training import Training
from treeforge.model.forest import Forest
from treeforge.model.packing import runs
from treeforge.model.tree import Tree

MAX_CELLS_WITH_EMPTY_BRANCHES = 4_000_000
"""A tree whose nodes × classes would exceed this goes without; it predicts the same."""

_COLLAPSE_SLACK = 1e-3
_TREE_ARRAYS = (
    *("kind", "feature", "threshold", "label", "first_child", "sibling", "n_rows"),
    *("node_weight", "entry_start", "entry_stop"),
)
_WALK_ARRAYS = (
    *("parent", "start", "stop", "missing_start", "free", "known_start", "known_stop", "share"),
    *("heaviest", "leaf_errors", "errors", "settled_errors"),
)
_ENTRY_ARRAYS = ("entry_class", "entry_weight")


def _collapse(tree: Tree, entries: SparseValues) -> Tree:
    """Make a leaf of each subtree that gets no more training rows right than a leaf would."""
    as_leaf = tree.weighted_n_node_samples * (1 - np.maximum.reduceat(entries.value, entries.start))
    as_tree = as_leaf * tree.is_leaf
    sum_subtrees(tree.parent, np.ones(tree.node_count, np.uint8), as_tree)
    return cut(tree, as_tree >= as_leaf - _COLLAPSE_SLACK)


def _distinct_values(training: Training, feature: int, is_used: NDArray[np.bool_]) -> NDArray:
    if is_used.all():
        columns = training.columns
        return columns.values[columns.value_start[feature] :][1 : columns.n_values[feature]]
    block = training.source.block(0, len(is_used))
    column = block[feature] if isinstance(block, list) else block[:, [feature]]
    column = column.toarray() if training.source.is_sparse else column
    return np.unique(column.ravel()[is_used].astype(np.float64))


def _spare_float32(below: NDArray[np.float64], above: NDArray[np.float64]) -> NDArray[np.float64]:
    """Thresholds at these training values, which a float32 copy of them does not pass."""
    with np.errstate(over="ignore"):
        printed = below.astype(np.float32).astype(str).astype(np.float64)
    rows = np.pad([below, above, printed], ((0, 0), (0, -len(below) % 8)))
    lower_thresholds(*rows)
    return rows[0, : len(below)]


def _lower_thresholds(tree: Tree, training: Training, weights: NDArray[np.float64]) -> Tree:
    """Move each threshold down to the largest training value that is not above it."""
    thresholds, is_cut = tree.threshold.copy(), tree.kind == THRESHOLD
    for feature in np.unique(tree.feature[is_cut]):
        nodes = is_cut & (tree.feature == feature)
        values, middle = _distinct_values(training, feature, weights > 0), thresholds[nodes]
        place = values.searchsorted(middle, side="right")
        below, above = values[place - 1], values[place]
        with np.errstate(over="ignore"):  # a midpoint may be rounded to just below a value
            place += (above - middle < TIE * above - TIE * below) & (place + 1 < len(values))
        lowered = values[place - 1]
        if training.columns.is_number[feature]:
            lowered = _spare_float32(lowered, values[place])
        thresholds[nodes] = lowered
    return replace(tree, threshold=thresholds)


def _resize(record: Struct, names: tuple[str, ...], size: int) -> None:
    for name in names:
        old = getattr(record, name)
        if len(old) < size:
            new = np.zeros(size, old.dtype)  # its pages cost nothing until they are written to
            new[: len(old)] = old
            setattr(record, name, new)


def _make_room(pruner: Pruner) -> None:
    tree, walk = pruner.tree, pruner.walk
    n_nodes = tree.n_nodes + len(pruner.child_of_label)
    if n_nodes > len(tree.kind):
        _resize(tree, _TREE_ARRAYS, n_nodes * 3 // 2)
        _resize(walk, _WALK_ARRAYS, n_nodes * 3 // 2)
    n_entries = tree.n_entries + pruner.n_classes
    if n_entries > len(tree.entry_class):
        _resize(tree, _ENTRY_ARRAYS, 2 * max(n_entries, tree.n_nodes))
    n_rows = walk.free[walk.node] + len(pruner.classes) + PADDING
    if n_rows > len(pruner.row):
        _resize(pruner, ("row", "weight"), n_rows * 3 // 2)


def _link(tree: Tree, linked: LinkedTree) -> None:
    nodes = np.arange(tree.node_count)
    for name in ("kind", "feature", "threshold"):
        getattr(linked, name)[nodes] = getattr(tree, name)
    linked.first_child[nodes] = np.maximum(tree.left, NONE)
    children, parent = nodes[1:], tree.parent[1:]
    label, has_code = children - tree.left[parent], tree.kind[parent] == MULTIWAY
    label[has_code] = tree.levels[(tree.level_start[parent] + label)[has_code]]
    linked.label[children] = label
    linked.sibling[children] = np.where(children < tree.right[parent], children + 1, NONE)


def _make_pruner(
    tree: Tree, training: Training, weights: NDArray[np.float64], n_labels: int
) -> Pruner:
    rows, n_classes = np.flatnonzero(weights).astype(np.uint32), training.n_classes[0]
    size, is_sparse = training.source.n_rows + PADDING, training.columns.is_sparse
    pruner = Pruner(
        tree=LinkedTree(n_nodes=tree.node_count),
        walk=Walk(is_entering=True),
        has_missing=splits_rows(training),
        columns=training.columns,
        gather=gather_sparse if is_sparse else gather_dense,
        samples=Samples(rank=np.empty(size, np.uint32)),
        sorter=Sorter(),
        classes=training.y.ravel(),
        n_classes=n_classes,
        row=rows,
        weight=weights[rows],
    )
    pruner.sorter.allocate(dict.fromkeys(("place_of_row", "order"), size * is_sparse), True)
    pruner.tree.allocate(dict.fromkeys((*_TREE_ARRAYS, *_ENTRY_ARRAYS), 0))
    pruner.walk.allocate(dict.fromkeys(_WALK_ARRAYS, 0))
    pruner.allocate(dict.fromkeys(("spare_row", "spare_weight", "child_of_sample"), len(rows)))
    sizes = {"child_of_label": n_labels, "class_weight": n_classes}
    pruner.allocate(sizes | {"class_bits": n_classes // 64 + 1}, zeroed=True)
    _make_room(pruner)
    pruner.walk.stop[0] = pruner.walk.free[0] = len(rows)
    _link(tree, pruner.tree)
    return pruner


def _remaining_nodes(pruner: Pruner, n_categories: NDArray[np.int64]) -> NDArray[np.int32]:
    tree = pruner.tree
    stack, least = np.empty(tree.n_nodes, np.int32), tree.n_nodes + 1
    multiway = tree.feature[tree.kind == MULTIWAY]
    room = min(
        least + n_categories[multiway].sum(), MAX_CELLS_WITH_EMPTY_BRANCHES // pruner.n_classes
    )
    table = np.empty((max(least, room), 3), np.int32)
    count = lay_out(pruner, n_categories, True, table, stack)
    return table[: count or lay_out(pruner, n_categories, False, table, stack)]


def _values(tree: LinkedTree, nodes: NDArray[np.int32]) -> SparseValues:
    """The class shares of these `nodes`, in that order."""
    count = tree.entry_stop[nodes] - tree.entry_start[nodes]
    places = runs(tree.entry_start[nodes], count)
    shares = tree.entry_weight[places] / tree.node_weight[nodes].repeat(count)
    return SparseValues(np.cumsum(count) - count, count, tree.entry_class[places], shares)


def _pruned_tree(
    pruner: Pruner, n_categories: NDArray[np.int64], like: Tree
) -> tuple[Tree, SparseValues]:
    """The pruned tree. An empty branch has its parent's value."""
    tree = pruner.tree
    old, parent, label = _remaining_nodes(pruner, n_categories).T
    size, is_empty = len(old), old < 0
    kind = np.where(is_empty, LEAF, tree.kind[old])
    entries = _values(tree, np.where(is_empty, old[parent], old))
    impurity = np.add.reduceat(Entropy().impurity(entries.value[:, None]), entries.start)
    weight = np.where(is_empty, 0.0, tree.node_weight[old])

    left, right, missing_child = np.full((3, size), NO_CHILD, np.int32)
    first = np.flatnonzero(np.diff(parent)) + 1
    inner, n_children = parent[first], np.diff(first, append=size)
    left[inner], right[inner] = first, first + n_children - 1
    run = np.arange(len(first)).repeat(n_children)
    missing_child[inner] = np.lexsort((-weight[1:], run))[first - 1] + 1
    listed = np.flatnonzero(kind[parent[1:]] == MULTIWAY) + 1
    n_listed = np.where(kind == MULTIWAY, right - left + 1, 0)
    pruned = replace(
        like,
        feature=np.where(kind == LEAF, NO_FEATURE, tree.feature[old]),
        threshold=np.where(kind == LEAF, NO_FEATURE, tree.threshold[old]),
        left=left,
        right=right,
        missing_child=missing_child,
        kind=kind,
        level_start=np.concatenate([[0], np.cumsum(n_listed)]),
        levels=label[listed[np.argsort(parent[listed], kind="stable")]],
        flat_value=np.arange(float(size))[:, None],
        n_node_samples=np.where(is_empty, 0, tree.n_rows[old]),
        weighted_n_node_samples=weight,
        impurity=np.where(is_empty, 0.0, impurity),
    )
    return pruned, entries


def _deviate(confidence: float) -> float:
    return round(-NormalDist().inv_cdf(confidence), 12)  # its last bits differ between platforms


def prune_grown(
    grown: Forest, training: Training, weights: NDArray[np.float64], rules: C45Rules
) -> Forest:
    """The C4.5 tree that a tree grown on these rows leads to."""
    tree, entries = detach_values(grown)
    if rules.has_extra_rules:
        tree = _lower_thresholds(_collapse(tree, entries), training, weights)
    n_categories = np.array(
        [len(column.categories) for column in training.schema.columns], np.int64
    )
    n_labels = n_categories[tree.feature[tree.kind == MULTIWAY]].max(initial=2)
    pruner = _make_pruner(tree, training, weights, n_labels)
    if rules.confidence is not None:
        pruner.confidence, pruner.z = rules.confidence, _deviate(rules.confidence)
        pruner.raises_subtrees = rules.raises_subtrees
    while (status := prune_by_errors(pruner)) != DONE:
        if status == FULL:
            _make_room(pruner)
    return attach_values(*_pruned_tree(pruner, n_categories, tree), replace(grown, fractional=True))
