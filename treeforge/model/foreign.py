"""scikit-learn's tree arrays as ours. Reads fitted objects only, so it imports no scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.names import default_names
from treeforge.data.schema import numeric_schema
from treeforge.kernels.trees import LEAF, MISSING_RIGHT, NO_CHILD, NO_FEATURE, RECORDED, THRESHOLD
from treeforge.model.fitted import Model
from treeforge.model.forest import Arrays, Forest, join_arrays
from treeforge.model.validation import SAME_CRITERION, require, validate

_SUMMABLE = ("gini", "entropy", "squared_error")
_KNOWN_FIELDS = {
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
}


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


def _tree_arrays(tree: Any, n_classes: tuple[int, ...], record_all: bool) -> Arrays:
    """The arrays of a forest of one scikit-learn `Tree`. Only leaves need a record."""
    nodes = tree.__getstate__()["nodes"]
    unknown = sorted(set(nodes.dtype.names) - _KNOWN_FIELDS)
    require(not unknown, f"its nodes have fields that treeforge does not know: {unknown}")
    order, left = _adjacent_order(nodes)
    is_leaf = left == NO_CHILD
    inner = order[~is_leaf]
    recorded = order if record_all else order[is_leaf]

    threshold = np.full(len(order), float(NO_FEATURE))
    threshold[~is_leaf] = widen_thresholds(nodes["threshold"][inner])
    flags = np.full(len(order), LEAF | RECORDED, np.uint8)
    gaps = np.where(nodes["missing_go_to_left"][inner], 0, MISSING_RIGHT)
    flags[~is_leaf] = THRESHOLD | RECORDED * record_all | gaps
    is_class = np.arange(max(n_classes)) < np.array(n_classes)[:, None]
    answer = tree.value[recorded].reshape(len(recorded), -1)[:, is_class.ravel()]
    record_of_entry, entry_column = np.nonzero(answer)
    return {
        "node_start": np.array([0, len(order)]),
        "feature": np.where(is_leaf, NO_FEATURE, nodes["feature"][order]).astype(np.int32),
        "threshold": threshold,
        "left": left,
        "flags": flags,
        "level_start": np.array([0, 0]),
        "levels": np.empty(0, np.int32),
        "record_start": np.array([0, len(recorded)]),
        "rows": nodes["n_node_samples"][recorded].astype(np.int32),
        "weight": nodes["weighted_n_node_samples"][recorded],
        "impurity": nodes["impurity"][recorded],
        "entry_count": np.bincount(record_of_entry, minlength=len(recorded)).astype(np.uint16),
        "entry_start": np.array([0, len(entry_column)]),
        "entry_column": entry_column.astype(np.uint16),
        "entry_value": answer[record_of_entry, entry_column],
    }


def sklearn_model(estimator: Any) -> Model:
    """The checked model of a fitted scikit-learn tree or forest."""
    names = getattr(estimator, "feature_names_in_", None)
    labels = default_names(estimator.n_features_in_) if names is None else names
    schema = numeric_schema(map(str, labels), names is not None)
    classes, n_classes = None, (1,) * estimator.n_outputs_
    if hasattr(estimator, "classes_"):
        outputs = estimator.classes_ if estimator.n_outputs_ > 1 else [estimator.classes_]
        classes = tuple(np.array(labels) for labels in outputs)
        n_classes = tuple(map(len, classes))
    criterion = SAME_CRITERION.get(estimator.criterion, estimator.criterion)
    # Monotonic constraints clip values, so that a node is no longer the mean of its children.
    is_summable = criterion in _SUMMABLE and estimator.monotonic_cst is None
    record_all = not (is_summable and hasattr(estimator, "estimators_"))
    members = getattr(estimator, "estimators_", [estimator])
    require(members, "it has no trees")
    arrays = join_arrays(
        (_tree_arrays(member.tree_, n_classes, record_all) for member in members), len(members)
    )
    model = Model(schema, Forest(arrays, len(labels), n_classes, criterion), classes)
    validate(model)
    return model
