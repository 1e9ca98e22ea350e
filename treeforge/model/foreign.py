"""scikit-learn's tree arrays as ours. Reads fitted objects only, so it imports no scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.names import default_names
from treeforge.data.scalars import is_missing, plain
from treeforge.data.schema import Column, Schema
from treeforge.kernels.criteria import criterion_named
from treeforge.kernels.trees import (
    LEAF,
    LIST_HEADER,
    MISSING_RIGHT,
    NO_CHILD,
    NO_FEATURE,
    RECORDED,
    SUBSET,
    THRESHOLD,
)
from treeforge.model.archive import require
from treeforge.model.decisions import positive_class
from treeforge.model.fitted import Model
from treeforge.model.forest import Arrays, Forest, join_arrays
from treeforge.model.packing import runs
from treeforge.model.validation import validate
from treeforge.model.weighting import Weighting

MAX_LISTED = 2**28
"""Of categorical nodes times their columns' categories."""
_NUMERIC, _BITSET, _HASH = range(3)
_BITSET_SIZE = 256
_KNOWN_FIELDS = {
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
    "left_cat_bitset",
    "split_kind",
}


def category_codes(estimator: Any) -> dict[int, list[Any]]:
    """For each categorical feature, the values in the order of their codes. None may come last."""
    mask = getattr(estimator, "is_categorical_", None)
    if mask is None:
        return {}
    encoder = estimator._categorical_encoder  # scikit-learn has no public way to the categories
    require(encoder is not None, "a forest's member has no categories; convert the whole forest")
    categories = {}
    for feature, values in zip(np.flatnonzero(mask).tolist(), encoder.categories_, strict=True):
        require(
            sum(map(is_missing, values)) < 2,
            f"feature {feature} had both None and NaN, which treeforge does not tell apart; "
            "fit it with NaN alone",
        )
        categories[feature] = [value for value in values if value is None or not is_missing(value)]
    return categories


def require_room(trees: list[Any], categories: dict[int, list[Any]]) -> None:
    """Refuse hashed splits on so many categories that their lists would not fit in memory."""
    size = sum(
        np.count_nonzero(tree.feature == feature) * len(values)
        for tree in trees
        for feature, values in categories.items()
    )
    require(
        size <= MAX_LISTED,
        f"its splits would list {size:,} categories, and the limit is {MAX_LISTED:,}; merge rare "
        "categories, or fit it with treeforge",
    )


def _goes_left(nodes: NDArray[Any], n_categories: int) -> NDArray[np.bool_]:
    """A row for each node, and a column for each category code."""
    codes, words = np.arange(n_categories, dtype=np.uint32), nodes["left_cat_bitset"]
    if (nodes["split_kind"] == _BITSET).all() and n_categories <= _BITSET_SIZE:
        return (words[:, codes // 32] >> codes % 32 & 1).astype(bool)
    require((nodes["split_kind"] == _HASH).all(), "it has a kind of split that is not known")
    mixed = words[:, :1] ^ codes  # Chris Wellons's lowbias32, of the node's seed and the code
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return ((mixed ^ mixed >> 16) & 1).astype(bool)


class CategoricalSplits:
    """A tree's `nodes` with their children in our order, and the `position` of each in `lists`."""

    def __init__(self, nodes: NDArray[Any], categories: dict[int, list[Any]]) -> None:
        self.nodes, self.position = nodes.copy(), np.full(len(nodes), -1)
        self.lists = np.empty(0, np.int32)
        is_other = nodes["left_child"] >= 0
        for feature, values in categories.items():
            at = np.flatnonzero(is_other & (nodes["feature"] == feature))
            is_other[at] = False
            if len(at):
                self._add(at, _goes_left(nodes[at], len(values)), values[-1] is None)
        if "split_kind" in (nodes.dtype.names or ()):
            is_known = (nodes["split_kind"][is_other] == _NUMERIC).all()
            require(is_known, "it has a kind of split that is not known")

    def _add(self, at: NDArray[np.intp], goes_left: NDArray[np.bool_], has_none: bool) -> None:
        nodes = self.nodes
        swaps = nodes["missing_go_to_left"][at].astype(bool)
        is_listed, missing_branch = goes_left ^ swaps[:, None], np.ones(len(at), np.int32)
        if has_none:  # a category to scikit-learn, and missing here
            is_listed, missing_branch = is_listed[:, :-1], 1 - is_listed[:, -1]
        sizes = is_listed.sum(axis=1)
        has_list = sizes > 0  # otherwise it sets None apart, which a threshold of infinity does
        nodes["threshold"][at], nodes["missing_go_to_left"][at] = np.inf, False
        swapped = at[swaps == has_list]
        left, right = nodes["left_child"], nodes["right_child"]
        left[swapped], right[swapped] = right[swapped], left[swapped]

        sizes = sizes[has_list]
        starts = np.cumsum(sizes + LIST_HEADER) - sizes - LIST_HEADER
        lists = np.empty((sizes + LIST_HEADER).sum(), np.int32)
        lists[starts], lists[starts + 1] = sizes, missing_branch[has_list]
        lists[runs(starts + LIST_HEADER, sizes)] = np.nonzero(is_listed)[1]
        self.position[at[has_list]] = len(self.lists) + starts
        self.lists = np.append(self.lists, lists)


def widen_thresholds(thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each t, the largest float64 x with `float32(x) <= t`, which is scikit-learn's test."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
        above = np.nextafter(below, np.inf)
        # Rounding treats infinity as the next power of two.
        low, high = np.clip(np.array([below, above], np.float64), -(2.0**128), 2.0**128)
        middle = (low + high) / 2
        rounds_up = middle.astype(np.float32) > thresholds
    middle[rounds_up] = np.nextafter(middle[rounds_up], -np.inf)
    return np.where(thresholds == np.inf, np.inf, middle)


def _adjacent_order(nodes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """The nodes in an order that puts siblings side by side, and each one's new first child."""
    inner = np.flatnonzero(nodes["left_child"] != NO_CHILD)
    order = np.zeros(2 * len(inner) + 1, np.intp)
    order[1::2], order[2::2] = nodes["left_child"][inner], nodes["right_child"][inner]
    is_complete = len(order) == len(nodes) and 0 <= order.min() <= order.max() < len(nodes)
    require(is_complete and np.bincount(order).max() == 1, "its nodes do not form a tree")
    left = np.full(len(nodes), NO_CHILD, np.int32)
    left[inner] = np.arange(1, len(nodes), 2)
    return order, left[order]


def _nodes_of(tree: Any) -> NDArray[Any]:
    nodes = tree.__getstate__()["nodes"]
    unknown = sorted(set(nodes.dtype.names) - _KNOWN_FIELDS)
    require(not unknown, f"its nodes have fields that treeforge does not know: {unknown}")
    return nodes


def _tree_arrays(
    tree: Any, categories: dict[int, list[Any]], n_classes: tuple[int, ...], record_all: bool
) -> Arrays:
    """The arrays of a forest of one scikit-learn `Tree`. Only leaves need a record."""
    splits = CategoricalSplits(_nodes_of(tree), categories)
    nodes = splits.nodes
    order, left = _adjacent_order(nodes)
    is_leaf = left == NO_CHILD
    inner = order[~is_leaf]
    recorded = order if record_all else order[is_leaf]

    threshold = np.full(len(order), float(NO_FEATURE))
    threshold[~is_leaf] = widen_thresholds(nodes["threshold"][inner])
    flags = np.full(len(order), LEAF | RECORDED, np.uint8)
    missing = np.where(nodes["missing_go_to_left"][inner], 0, MISSING_RIGHT)
    flags[~is_leaf] = THRESHOLD | RECORDED * record_all | missing
    is_listed = splits.position[order] >= 0
    threshold[is_listed] = splits.position[order][is_listed]
    flags[is_listed] = SUBSET | RECORDED * record_all
    is_class = np.arange(max(n_classes)) < np.array(n_classes)[:, None]
    value = tree.value[recorded].reshape(len(recorded), -1)[:, is_class.ravel()]
    record_of_entry, entry_column = np.nonzero(value)
    return {
        "node_start": np.array([0, len(order)]),
        "feature": np.where(is_leaf, NO_FEATURE, nodes["feature"][order]).astype(np.int32),
        "threshold": threshold,
        "left": left,
        "flags": flags,
        "level_start": np.array([0, len(splits.lists)]),
        "levels": splits.lists,
        "record_start": np.array([0, len(recorded)]),
        "rows": nodes["n_node_samples"][recorded].astype(np.int32),
        "weight": nodes["weighted_n_node_samples"][recorded],
        "impurity": nodes["impurity"][recorded],
        "entry_count": np.bincount(record_of_entry, minlength=len(recorded)).astype(np.uint16),
        "entry_start": np.array([0, len(entry_column)]),
        "entry_column": entry_column.astype(np.uint16),
        "entry_value": value[record_of_entry, entry_column],
    }


def _schema(estimator: Any, categories: dict[int, list[Any]]) -> Schema:
    names = getattr(estimator, "feature_names_in_", None)
    labels = default_names(estimator.n_features_in_) if names is None else names
    columns = [Column(str(label), "number") for label in labels]
    for feature, values in categories.items():
        known = tuple(plain(value) for value in values if value is not None)
        columns[feature] = Column(columns[feature].name, "category", known)
    return Schema(tuple(columns), names is not None)


def sklearn_model(estimator: Any) -> Model:
    """The checked model of a fitted scikit-learn tree or forest."""
    categories = category_codes(estimator)
    schema = _schema(estimator, categories)
    classes, n_classes = None, (1,) * estimator.n_outputs_
    if hasattr(estimator, "classes_"):
        outputs = estimator.classes_ if estimator.n_outputs_ > 1 else [estimator.classes_]
        classes = tuple(np.array(labels) for labels in outputs)
        n_classes = tuple(map(len, classes))
    criterion = criterion_named(estimator.criterion).name
    # Monotonic constraints clip values, so that a node is no longer the mean of its children.
    is_summable = criterion_named(criterion).is_summable and estimator.monotonic_cst is None
    record_all = not (is_summable and hasattr(estimator, "estimators_"))
    members = getattr(estimator, "estimators_", [estimator])
    require(members, "it has no trees")
    require_room([member.tree_ for member in members], categories)
    arrays = join_arrays(
        (_tree_arrays(member.tree_, categories, n_classes, record_all) for member in members),
        len(members),
    )
    model = Model(
        schema,
        Forest(arrays, len(schema.columns), n_classes, criterion),
        classes,
        weighting=None if getattr(estimator, "class_weight", None) is None else Weighting(),
        monotonic=estimator.monotonic_cst is not None,
        positive_class=positive_class(None, classes),
    )
    validate(model)
    return model
