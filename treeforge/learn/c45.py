"""C4.5 after growing: collapse the tree, move its thresholds, prune it, add empty branches."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.c45.prune import prune_by_errors
from treeforge.kernels.c45.pruner import NONE, Pruner, lay_out
from treeforge.kernels.c45.state import TIE
from treeforge.kernels.grow.state import DONE, FULL
from treeforge.kernels.grow.thresholds import lowest_thresholds
from treeforge.kernels.search.features import gather_keys
from treeforge.kernels.search.sparse import gather_sparse_keys
from treeforge.kernels.search.state import PADDING, Items, Search
from treeforge.kernels.trees import (
    LEAF,
    MULTIWAY,
    NO_CHILD,
    NO_FEATURE,
    THRESHOLD,
    sum_subtrees,
)
from treeforge.learn.contest import has_gaps
from treeforge.learn.outlines import Entries, fill_in, outline_of
from treeforge.learn.pruning import cut, entropy_bits
from treeforge.learn.recipe import C45Rules
from treeforge.learn.training import Training
from treeforge.model.forest import Forest
from treeforge.model.packing import runs
from treeforge.model.tree import Tree

MAX_CELLS_WITH_EMPTY_BRANCHES = 4_000_000
"""A tree whose nodes × classes would exceed this goes without; it predicts the same."""

_COLLAPSE_SLACK = 1e-3
_NODE_ARRAYS = (
    *("kind", "feature", "threshold", "label", "first_child", "sibling", "n_rows", "parent"),
    *("start", "stop", "gap_start", "free", "known_start", "known_stop", "share", "heaviest"),
    *("leaf_errors", "errors", "settled_errors", "node_weight", "entry_start", "entry_stop"),
)
_ENTRY_ARRAYS = ("entry_class", "entry_weight")


def _collapse(tree: Tree, entries: Entries) -> Tree:
    """Make a leaf of each subtree that gets no more training rows right than a leaf would."""
    as_leaf = tree.weighted_n_node_samples * (1 - np.maximum.reduceat(entries.value, entries.start))
    as_tree = as_leaf * tree.is_leaf
    sum_subtrees(tree.parent, np.ones(tree.node_count, np.uint8), as_tree)
    return cut(tree, as_tree >= as_leaf - _COLLAPSE_SLACK)


def _distinct_values(training: Training, feature: int, is_used: NDArray[np.bool_]) -> NDArray:
    if is_used.all():
        starts = training.columns.value_start
        return training.columns.values[starts[feature] + 1 : starts[feature + 1]]
    block = training.source.block(0, len(is_used))
    column = block[feature] if isinstance(block, list) else block[:, [feature]]
    column = column.toarray() if training.source.is_sparse else column
    return np.unique(column.ravel()[is_used].astype(np.float64))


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
            lowest_thresholds(lowered, values[place], lowered)
        thresholds[nodes] = lowered
    return replace(tree, threshold=thresholds)


def _resize(pruner: Pruner, names: tuple[str, ...], size: int) -> None:
    for name in names:
        old = getattr(pruner, name)
        if len(old) < size:
            new = np.zeros(size, old.dtype)  # its pages cost nothing until they are written to
            new[: len(old)] = old
            setattr(pruner, name, new)


def _make_room(pruner: Pruner) -> None:
    n_nodes = pruner.n_nodes + len(pruner.child_of_label)
    if n_nodes > len(pruner.kind):
        _resize(pruner, _NODE_ARRAYS, n_nodes * 3 // 2)
    n_entries = pruner.n_entries + pruner.n_classes
    if n_entries > len(pruner.entry_class):
        _resize(pruner, _ENTRY_ARRAYS, 2 * max(n_entries, pruner.n_nodes))
    n_rows = pruner.free[pruner.node] + len(pruner.classes) + PADDING
    if n_rows > len(pruner.row):
        _resize(pruner, ("row", "weight"), n_rows * 3 // 2)


def _key_fetcher(training: Training) -> Search:
    n_rows, is_sparse = training.source.n_rows, training.source.is_sparse
    return Search(
        columns=training.columns,
        gather=gather_sparse_keys if is_sparse else gather_keys,
        items=Items(key=np.empty(n_rows + PADDING, np.uint32)),
        order=np.empty(n_rows + PADDING, np.int64),
        place_of_row=np.zeros(n_rows * is_sparse, np.uint32),
    )


def _make_pruner(
    tree: Tree, training: Training, weights: NDArray[np.float64], n_labels: int
) -> Pruner:
    rows, nodes = np.flatnonzero(weights).astype(np.uint32), np.arange(tree.node_count)
    pruner = Pruner(search=_key_fetcher(training), n_classes=training.n_classes[0])
    pruner.allocate(dict.fromkeys((*_NODE_ARRAYS, *_ENTRY_ARRAYS), 0))
    pruner.allocate(dict.fromkeys(("spare_row", "spare_weight", "child_of_item"), len(rows)))
    pruner.classes, pruner.row, pruner.weight = training.y.ravel(), rows, weights[rows]
    pruner.child_of_label = np.zeros(n_labels, np.int32)
    pruner.class_weight = np.zeros(pruner.n_classes)
    pruner.class_bits = np.zeros(pruner.n_classes // 64 + 1, np.int64)
    pruner.has_gaps = has_gaps(training)
    pruner.n_nodes, pruner.is_entering = tree.node_count, True
    _make_room(pruner)
    pruner.stop[0] = pruner.free[0] = len(rows)
    for name in ("kind", "feature", "threshold"):
        getattr(pruner, name)[nodes] = getattr(tree, name)
    pruner.first_child[nodes] = np.maximum(tree.left, NONE)
    children, parent = nodes[1:], tree.parent[1:]
    label, has_code = children - tree.left[parent], tree.kind[parent] == MULTIWAY
    label[has_code] = tree.levels[(tree.level_start[parent] + label)[has_code]]
    pruner.label[children] = label
    pruner.sibling[children] = np.where(children < tree.right[parent], children + 1, NONE)
    return pruner


def _remaining_nodes(pruner: Pruner, n_levels: NDArray[np.int64]) -> NDArray[np.int32]:
    stack, least = np.empty(pruner.n_nodes, np.int32), pruner.n_nodes + 1
    multiway = pruner.feature[pruner.kind == MULTIWAY]
    room = min(least + n_levels[multiway].sum(), MAX_CELLS_WITH_EMPTY_BRANCHES // pruner.n_classes)
    table = np.empty((max(least, room), 3), np.int32)
    count = lay_out(pruner, n_levels, True, table, stack)
    return table[: count or lay_out(pruner, n_levels, False, table, stack)]


def _answers(pruner: Pruner, nodes: NDArray[np.int32]) -> Entries:
    """The class shares of the pruner's `nodes`, in that order."""
    count = pruner.entry_stop[nodes] - pruner.entry_start[nodes]
    places = runs(pruner.entry_start[nodes], count)
    shares = pruner.entry_weight[places] / pruner.node_weight[nodes].repeat(count)
    return Entries(np.cumsum(count) - count, count, pruner.entry_class[places], shares)


def _outline(pruner: Pruner, n_levels: NDArray[np.int64], like: Tree) -> tuple[Tree, Entries]:
    """The pruned tree. An empty branch answers as its parent does."""
    old, parent, label = _remaining_nodes(pruner, n_levels).T
    size, is_empty = len(old), old < 0
    kind = np.where(is_empty, LEAF, pruner.kind[old])
    entries = _answers(pruner, np.where(is_empty, old[parent], old))
    impurity = np.add.reduceat(entropy_bits(entries.value[:, None]), entries.start)
    weight = np.where(is_empty, 0.0, pruner.node_weight[old])

    left, right, missing_child = np.full((3, size), NO_CHILD, np.int32)
    first = np.flatnonzero(np.diff(parent)) + 1
    inner, n_children = parent[first], np.diff(first, append=size)
    left[inner], right[inner] = first, first + n_children - 1
    run = np.arange(len(first)).repeat(n_children)
    missing_child[inner] = np.lexsort((-weight[1:], run))[first - 1] + 1
    listed = np.flatnonzero(kind[parent[1:]] == MULTIWAY) + 1
    n_listed = np.where(kind == MULTIWAY, right - left + 1, 0)
    outline = replace(
        like,
        feature=np.where(kind == LEAF, NO_FEATURE, pruner.feature[old]),
        threshold=np.where(kind == LEAF, NO_FEATURE, pruner.threshold[old]),
        left=left,
        right=right,
        missing_child=missing_child,
        kind=kind,
        level_start=np.concatenate([[0], np.cumsum(n_listed)]),
        levels=label[listed[np.argsort(parent[listed], kind="stable")]],
        answer=np.arange(float(size))[:, None],
        n_node_samples=np.where(is_empty, 0, pruner.n_rows[old]),
        weighted_n_node_samples=weight,
        impurity=np.where(is_empty, 0.0, impurity),
    )
    return outline, entries


def prune_grown(
    grown: Forest, training: Training, weights: NDArray[np.float64], rules: C45Rules
) -> Forest:
    """The C4.5 tree that a tree grown on these rows leads to."""
    tree, entries = outline_of(grown)
    if rules.has_extra_rules:
        tree = _lower_thresholds(_collapse(tree, entries), training, weights)
    n_levels = np.array([len(column.categories) for column in training.schema.columns], np.int64)
    n_labels = n_levels[tree.feature[tree.kind == MULTIWAY]].max(initial=2)
    pruner = _make_pruner(tree, training, weights, n_labels)
    if rules.confidence is not None:
        pruner.confidence, pruner.z = rules.confidence, -NormalDist().inv_cdf(rules.confidence)
        pruner.raises_subtrees = rules.raises_subtrees
    while (status := prune_by_errors(pruner)) != DONE:
        if status == FULL:
            _make_room(pruner)
    return fill_in(*_outline(pruner, n_levels, tree), replace(grown, fractional=True))
