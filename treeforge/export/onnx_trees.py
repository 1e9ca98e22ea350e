"""Trees as the attributes of ONNX's `TreeEnsemble`, whose tests have two outcomes each."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from treeforge.export.view import TreeView
from treeforge.kernels.trees import MULTIWAY, THRESHOLD

MAX_DEPTH = 1500
"""Of tests on one path. ONNX Runtime loads a tree by recursion; this many fit a stack of 1 MB."""
_AT_MOST, _EQUAL, _MEMBER = 0, 4, 6  # the modes of the nodes


class _Test(NamedTuple):
    """An outcome is a child of the node, or a further test."""

    mode: int
    values: list[float]
    takes_missing: bool
    if_true: Any
    if_false: Any


def _halving(codes: list[int], first_child: int, node: int, missing_child: int) -> _Test:
    """A multiway split as a balanced search, since a test for each branch in turn is too deep."""
    spans: list[tuple[Any, float, bool]] = []  # an outcome, its last code, and if it takes NaN
    for child, code in enumerate(codes, first_child):
        if not spans or spans[-1][1] < code - 1:
            spans.append((node, code - 1, False))
        spans.append((child, code, child == missing_child))
    spans.append((node, np.inf, False))
    while len(spans) > 1:
        spans = [
            (_Test(_AT_MOST, [low[1]], low[2], low[0], high[0]), high[1], low[2] or high[2])
            for low, high in zip(spans[::2], spans[1::2], strict=False)
        ] + spans[len(spans) // 2 * 2 :]
    return spans[0][0]


def _tests_of(view: TreeView, node: int) -> _Test:
    tree = view.tree
    left, missing_child = int(tree.left[node]), int(tree.missing_child[node])
    if tree.kind[node] == MULTIWAY:
        return _halving(tree.levels_at(node).tolist(), left, node, missing_child)
    if tree.kind[node] == THRESHOLD:
        mode, values = _AT_MOST, [float(tree.threshold[node])]
    else:
        values = tree.levels_at(node).tolist()
        mode = _EQUAL if len(values) == 1 else _MEMBER
    return _Test(mode, values, missing_child == left, left, left + 1)


class OnnxTrees:
    """The attributes of the trees added so far, and the category codes that they tell apart."""

    def __init__(self) -> None:
        self.lists: dict[str, list[Any]] = defaultdict(list)
        self.tested_codes: dict[int, set[int]] = defaultdict(set)

    def add(self, view: TreeView) -> list[int]:
        """Add a tree. Returns the nodes where rows end, in the order of their `leaf_weights`."""
        lists, tree = self.lists, view.tree
        first_test, first_leaf = len(lists["nodes_modes"]), len(lists["leaf_targetids"])
        lists["tree_roots"].append(first_test)
        # A root must be a test. The queue grows while it is read.
        root = _Test(_AT_MOST, [np.inf], False, 0, 0) if tree.is_leaf[0] else self._tests(view, 0)
        queue = [(root, 0, 1)]
        ends: list[int] = []
        for test, node, depth in queue:
            if depth > MAX_DEPTH:
                raise ValueError(
                    f"Tree {view.index} is {tree.max_depth:,} levels deep, and ONNX Runtime may "
                    f"crash past {MAX_DEPTH:,} tests in a row. Set max_depth, or use to_sql."
                )
            self._enter(test, max(0, int(tree.feature[node])))
            for side, outcome in (("true", test.if_true), ("false", test.if_false)):
                is_further = isinstance(outcome, _Test)
                is_end = not is_further and (outcome == node or bool(tree.is_leaf[outcome]))
                lists[f"nodes_{side}leafs"].append(int(is_end))
                place = first_leaf + len(ends) if is_end else first_test + len(queue)
                lists[f"nodes_{side}nodeids"].append(place)
                if is_end:
                    ends.append(outcome)
                elif is_further:
                    queue.append((outcome, node, depth + 1))
                else:
                    queue.append((self._tests(view, outcome), outcome, depth + 1))
        lists["leaf_targetids"] += [view.index] * len(ends)
        return ends

    def _tests(self, view: TreeView, node: int) -> _Test:
        feature = int(view.tree.feature[node])
        column = view.model.schema.columns[feature]
        if column.is_coded:
            is_ordered = column.kind == "ordered"  # there, an unseen text is missing
            codes = range(len(column.categories)) if is_ordered else view.tree.levels_at(node)
            self.tested_codes[feature].update(map(int, codes))
        return _tests_of(view, node)

    def _enter(self, test: _Test, feature: int) -> None:
        if test.mode == _MEMBER:
            self.lists["membership_values"] += [*test.values, np.nan]
        self.lists["nodes_featureids"].append(feature)
        self.lists["nodes_modes"].append(test.mode)
        self.lists["nodes_splits"].append(0.0 if test.mode == _MEMBER else test.values[0])
        self.lists["nodes_missing_value_tracks_true"].append(int(test.takes_missing))

    def attributes(self) -> dict[str, Any]:
        """As `make_node` takes them."""
        tensors = dict.fromkeys(("nodes_splits", "leaf_weights", "membership_values"), "f8")
        tensors["nodes_modes"] = "u1"
        attributes = {
            name: np.array(values, tensors[name]) if name in tensors else values
            for name, values in self.lists.items()
        }
        return {**attributes, "n_targets": len(self.lists["tree_roots"])}
