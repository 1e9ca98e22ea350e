"""A tree or a forest as an ONNX model that computes in float64.

A leaf of `TreeEnsemble` holds one number. Here that is a row in a table of answers, which are
then looked up, and added in tree order as `predict` adds them.
"""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import plain
from treeforge.data.schema import Column, Schema
from treeforge.export.conditions import Condition, Interval
from treeforge.export.onnx_columns import (
    MATRIX,
    input_names,
    input_type,
    input_values,
    takes_matrix,
)
from treeforge.export.view import TreeView, require_single_paths
from treeforge.lazy import require
from treeforge.model.fitted import Model, model_of

MAX_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB
_BYTES_PER_NODE = 30
_ML, _IR_VERSION = "ai.onnx.ml", 10
_AT_MOST, _EQUAL, _MEMBER = 0, 4, 6  # the modes of TreeEnsemble's nodes
_NO_CODE = -2.0


def to_onnx(model: Any, *, missing_text: str = "") -> Any:
    """An `onnx.ModelProto` whose outputs equal the model's.

    A model fitted on an array takes the matrix "X". One fitted on a frame takes a vector for each
    column, by name; there a gap in text is `missing_text`. `onnx_inputs` prepares either. The
    outputs are "prediction" and, for a classifier, "probabilities"; with several targets their
    names end in `_0`, `_1`...
    """
    model = model_of(model)
    require_single_paths(model, "ONNX")
    graph = _Graph(model.schema)
    graph.reserve(model.forest.node_count * _BYTES_PER_NODE)
    ensemble, tables = _Ensemble(), []
    for index in range(len(model.forest)):
        view = TreeView(model, index)
        ends = ensemble.add(view)
        answers, rows = np.unique(view.votes[ends], axis=0, return_inverse=True)
        ensemble.lists["leaf_weights"] += rows.ravel().tolist()
        tables.append(graph.constant(answers))
    found = graph.add(
        "TreeEnsemble", _features(graph, model.schema, missing_text), **ensemble.attributes()
    )
    found = graph.add("Cast", found, to=graph.onnx.TensorProto.INT64)
    total = ""
    for index, table in enumerate(tables):
        answer = graph.add("Gather", table, graph.column(found, index))
        total = graph.add("Add", total, answer) if total else answer
    _answer(graph, model, graph.add("Div", total, graph.constant(np.float64(len(tables)))))
    return graph.finish()


class _Graph:
    def __init__(self, schema: Schema) -> None:
        self.onnx = require("onnx", "onnx")
        self._taken, self._serial, self._size = set(map(str, schema.names)), count(), 0
        self._parts: dict[str, list[Any]] = {
            part: [] for part in ("nodes", "inputs", "outputs", "initializer")
        }

    def _name(self, wanted: str = "") -> str:
        """Inputs, outputs and all between share one namespace, where the columns come first."""
        name = wanted or f"t{next(self._serial)}"
        while name in self._taken:
            name += "_"
        return name

    def _declare(self, part: str, name: str, dtype: Any, shape: tuple[int, ...]) -> str:
        element = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._parts[part].append(
            self.onnx.helper.make_tensor_value_info(name, element, ["N", *shape])
        )
        return name

    def reserve(self, n_bytes: int) -> None:
        self._size += n_bytes
        if self._size > MAX_BYTES:
            raise ValueError(
                "The model is too large for ONNX, which holds 2 GiB. Fit fewer or shallower "
                "trees, or use model.scorer()."
            )

    def input(self, name: str, dtype: Any, *shape: int) -> str:
        return self._declare("inputs", name, dtype, shape)

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        name = self._declare("outputs", self._name(name), dtype, shape)
        self._parts["nodes"].append(self.onnx.helper.make_node("Identity", [value], [name]))

    def constant(self, values: Any) -> str:
        values, name = np.asarray(values), self._name()
        self.reserve(values.nbytes)
        self._parts["initializer"].append(self.onnx.numpy_helper.from_array(values, name))
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self._name()
        domain = _ML if operator in ("TreeEnsemble", "LabelEncoder") else None
        node = self.onnx.helper.make_node(operator, inputs, [name], domain=domain)
        for key, value in attributes.items():
            is_tensor = isinstance(value, np.ndarray)
            value = self.onnx.numpy_helper.from_array(value) if is_tensor else value
            node.attribute.append(self.onnx.helper.make_attribute(key, value))
        self._parts["nodes"].append(node)
        return name

    def column(self, matrix: str, index: Any) -> str:
        return self.add("Gather", matrix, self.constant(np.asarray(index, np.int64)), axis=1)

    def finish(self) -> Any:
        opsets = [self.onnx.helper.make_opsetid("", 21), self.onnx.helper.make_opsetid(_ML, 5)]
        graph = self.onnx.helper.make_graph(name="treeforge", **self._parts)
        return self.onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="treeforge"
        )


def _features(graph: _Graph, schema: Schema, missing_text: str) -> str:
    """The matrix of encoded cells."""
    if takes_matrix(schema):
        matrix = graph.input(MATRIX, np.float64, len(schema.columns))
        if not any(column.is_coded for column in schema.columns):
            return matrix
        vectors = [graph.column(matrix, index) for index in range(len(schema.columns))]
    else:
        vectors = list(map(graph.input, input_names(schema), map(input_type, schema.columns)))
    axis = graph.constant(np.array([1], np.int64))
    encoded = [
        _codes(graph, column, vector, missing_text) if column.is_coded else vector
        for column, vector in zip(schema.columns, vectors, strict=True)
    ]
    return graph.add("Concat", *(graph.add("Unsqueeze", v, axis) for v in encoded), axis=1)


def _codes(graph: _Graph, column: Column, vector: str, missing_text: str) -> str:
    keys = input_values(column, missing_text)
    places = graph.add(
        "LabelEncoder",
        vector,
        keys_tensor=keys,
        values_tensor=np.arange(len(keys), dtype=np.int64),
        default_tensor=np.array([len(keys)], np.int64),
    )
    codes = np.array([*range(len(column.categories)), np.nan, column.unseen])
    return graph.add("Gather", graph.constant(codes), places)


def _answer(graph: _Graph, model: Model, means: str) -> None:
    first = 0
    for output, width in enumerate(model.forest.n_classes):
        suffix = f"_{output}" if model.n_outputs > 1 else ""
        if model.classes is None:
            graph.output("prediction" + suffix, graph.column(means, first), np.float64)
        else:
            shares = graph.column(means, range(first, first + width))
            labels = _labels(model.classes[output])
            winners = graph.add("ArgMax", shares, axis=1, keepdims=0)
            chosen = graph.add("Gather", graph.constant(labels), winners)
            graph.output("prediction" + suffix, chosen, labels.dtype)
            graph.output("probabilities" + suffix, shares, np.float64, width)
        first += width


def _labels(classes: NDArray[Any]) -> NDArray[Any]:
    if classes.dtype == object and set(map(type, classes)) in ({bool}, {int}, {float}):
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "biuf":
        return classes
    labels = [str(plain(label)) for label in classes]
    if len(set(labels)) < len(labels):
        raise ValueError("ONNX gives these classes as text, where two of them read the same.")
    return np.array(labels, dtype=object)


class _Ensemble:
    """The attributes of `TreeEnsemble`, whose tests have two outcomes each."""

    def __init__(self) -> None:
        self.lists: dict[str, list[Any]] = defaultdict(list)

    def add(self, view: TreeView) -> list[int]:
        """Add a tree. Returns the nodes where rows end, in the order of their `leaf_weights`."""
        lists = self.lists
        first_test, first_leaf = len(lists["nodes_modes"]), len(lists["leaf_targetids"])
        inner = np.flatnonzero(~view.tree.is_leaf)
        branches = [view.branches(node) for node in inner.tolist()]
        starts = first_test + np.cumsum([0] + [len(ways) - 1 for ways in branches])
        test_of = dict(zip(inner.tolist(), starts.tolist(), strict=False))
        ends: list[int] = []

        def link(side: str, child: int, node: int) -> None:
            is_end = child == node or child not in test_of
            lists[f"nodes_{side}leafs"].append(int(is_end))
            lists[f"nodes_{side}nodeids"].append(
                first_leaf + len(ends) if is_end else test_of[child]
            )
            if is_end:
                ends.append(child)

        lists["tree_roots"].append(first_test)
        if not branches:  # a root must be a test
            self._test(0, Interval(view.model.schema.columns[0], False))
            link("true", 0, 0)
            link("false", 0, 0)
        for node, ways in zip(test_of, branches, strict=True):
            # The branch that takes "all other values" cannot be listed, so it comes last.
            *tested, rest = sorted(ways, key=lambda way: getattr(way.condition, "negated", False))
            for position, (child, condition) in enumerate(tested, 1):
                self._test(int(view.tree.feature[node]), condition)
                link("true", child, node)
                if position == len(tested):
                    link("false", rest.child, node)
                else:
                    lists["nodes_falseleafs"].append(0)
                    lists["nodes_falsenodeids"].append(test_of[node] + position)
        lists["leaf_targetids"] += [view.index] * len(ends)
        return ends

    def _test(self, feature: int, condition: Condition) -> None:
        if isinstance(condition, Interval):
            mode, split = _AT_MOST, condition.high
        elif len(condition.codes) <= 1:
            mode, split = _EQUAL, min(condition.codes, default=_NO_CODE)
        else:
            mode, split = _MEMBER, 0.0
            self.lists["membership_values"] += [*sorted(condition.codes), np.nan]
        self.lists["nodes_featureids"].append(feature)
        self.lists["nodes_modes"].append(mode)
        self.lists["nodes_splits"].append(split)
        self.lists["nodes_missing_value_tracks_true"].append(int(condition.missing))

    def attributes(self) -> dict[str, Any]:
        tensors = dict.fromkeys(("nodes_splits", "leaf_weights", "membership_values"), "f8")
        tensors["nodes_modes"] = "u1"
        attributes = {
            name: np.array(values, tensors[name]) if name in tensors else values
            for name, values in self.lists.items()
        }
        return {**attributes, "n_targets": len(self.lists["tree_roots"])}
