"""A tree or a forest as an ONNX model that computes in float64.

A leaf of `TreeEnsemble` holds one number. Here that is a row in a table of values, which are
then looked up, and added in tree order as `predict` adds them.
"""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import plain
from treeforge.data.schema import Column, Schema
from treeforge.export.onnx_columns import (
    MATRIX,
    input_codes,
    input_names,
    input_type,
    takes_matrix,
)
from treeforge.export.onnx_trees import OnnxTrees
from treeforge.export.view import TreeView, require_single_paths
from treeforge.lazy import require
from treeforge.model.finish import Finish
from treeforge.model.fitted import Model, model_of

MAX_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB
_BYTES_PER_NODE = 30
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
}
_ML, _IR_VERSION = "ai.onnx.ml", 12
"""ONNX Runtime before 1.24 misroutes some rows and hangs on sets. It refuses this IR version."""


def to_onnx(model: Any, *, missing_text: str = "") -> Any:
    """An ONNX model whose outputs equal the model's, bit for bit.

    Only an exponential or a logarithm in the model's finish may differ, in its last bits.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or bagged trees, other than C4.5.
    missing_text : str, default ""
        The string that stands for a missing value in an input of text.

    Returns
    -------
    onnx.ModelProto
        A model fitted on an array takes the matrix "X"; one fitted on a frame takes a vector for
        each column, by name. `onnx_inputs` prepares either. The outputs are "prediction" and, for
        a classifier, "probabilities". With several targets their names end in `_0`, `_1` and so on.

    Raises
    ------
    ValueError
        If ONNX could not match the model, or ONNX Runtime could not load it.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1], [2], [6]], ["no", "no", "yes"])
    >>> [output.name for output in to_onnx(model).graph.output]
    ['prediction', 'probabilities']
    """
    model = model_of(model)
    require_single_paths(model, "ONNX")
    graph = _Graph(model.schema)
    graph.reserve(model.forest.node_count * _BYTES_PER_NODE)
    ensemble, tables = OnnxTrees(), []
    for index in range(len(model.forest)):
        view = TreeView(model, index)
        ends = ensemble.add(view)
        values, rows = np.unique(view.votes[ends], axis=0, return_inverse=True)
        ensemble.lists["leaf_weights"] += rows.ravel().tolist()
        tables.append(graph.constant(values))
    features = _features(graph, model.schema, ensemble.tested_codes, missing_text)
    found = graph.add("TreeEnsemble", features, **ensemble.attributes())
    found = graph.add("Cast", found, to=graph.onnx.TensorProto.INT64)
    total = ""
    for index, table in enumerate(tables):
        value = graph.add("Gather", table, graph.column(found, index))
        total = graph.add("Add", total, value) if total else value
    means = graph.add("Div", total, graph.constant(np.float64(len(tables))))
    _outputs(graph, model, means if model.finish is None else _finished(graph, model.finish, means))
    return graph.to_model()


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

    def to_model(self) -> Any:
        opsets = [self.onnx.helper.make_opsetid("", 21), self.onnx.helper.make_opsetid(_ML, 5)]
        graph = self.onnx.helper.make_graph(name="treeforge", **self._parts)
        return self.onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="treeforge"
        )


def _features(
    graph: _Graph, schema: Schema, tested_codes: dict[int, set[int]], missing_text: str
) -> str:
    """The matrix of encoded cells."""
    if takes_matrix(schema):
        matrix = graph.input(MATRIX, np.float64, len(schema.columns))
        if not any(column.is_coded or column.marker_numbers for column in schema.columns):
            return matrix
        vectors = [graph.column(matrix, index) for index in range(len(schema.columns))]
    else:
        vectors = list(map(graph.input, input_names(schema), map(input_type, schema.columns)))
    axis = graph.constant(np.array([1], np.int64))
    encoded = [
        _encoded(graph, column, vector, tested_codes[feature], missing_text)
        for feature, (column, vector) in enumerate(zip(schema.columns, vectors, strict=True))
    ]
    return graph.add("Concat", *(graph.add("Unsqueeze", v, axis) for v in encoded), axis=1)


def _encoded(
    graph: _Graph, column: Column, vector: str, tested: set[int], missing_text: str
) -> str:
    if not column.is_coded:
        for marker in column.marker_numbers * column.is_numeric:
            is_marker = graph.add("Equal", vector, graph.constant(np.float64(marker)))
            vector = graph.add("Where", is_marker, graph.constant(np.float64(np.nan)), vector)
        return vector
    keys, codes = input_codes(column, tested, missing_text)
    places = graph.add(
        "LabelEncoder",
        vector,
        keys_tensor=keys,
        values_tensor=np.arange(len(keys), dtype=np.int64),
        default_tensor=np.array([len(keys)], np.int64),
    )
    return graph.add("Gather", graph.constant(np.append(codes, column.unseen)), places)


def _finished(graph: _Graph, finish: Finish, means: str) -> str:
    """The answers. Each step's result is a matrix with a row for each input row."""
    results = [means]
    rows = graph.add("Shape", graph.column(means, [0]))
    for operation, operands, numbers in finish.steps:
        own = [results[operand] for operand in operands]
        if operation == "constant":
            result = graph.add("Expand", graph.constant([numbers]), rows)
        elif operation == "slice":
            result = graph.column(own[0], range(*numbers))
        elif operation == "join":
            result = graph.add("Concat", *own, axis=1)
        elif operation == "sum":  # ReduceSum adds in an order of its own
            result = graph.column(graph.add("CumSum", own[0], graph.constant(np.int64(1))), [-1])
        elif operation == "max":
            result = graph.add("ReduceMax", own[0], graph.constant(np.array([1], np.int64)))
        else:
            result = graph.add(_OPERATORS[operation], *own)
        results.append(result)
    return results[-1]


def _outputs(graph: _Graph, model: Model, answers: str) -> None:
    first = 0
    for output, width in enumerate(model.output_widths):
        suffix = f"_{output}" if model.n_outputs > 1 else ""
        if model.classes is None:
            graph.output("prediction" + suffix, graph.column(answers, first), np.float64)
        else:
            shares = graph.column(answers, range(first, first + width))
            labels = _labels(model.classes[output])
            chosen = graph.add("Gather", graph.constant(labels), _winners(graph, model, shares))
            graph.output("prediction" + suffix, chosen, labels.dtype)
            graph.output("probabilities" + suffix, shares, np.float64, width)
        first += width


def _winners(graph: _Graph, model: Model, shares: str) -> str:
    if model.decision_threshold is None:
        return graph.add("ArgMax", shares, axis=1, keepdims=0)
    threshold = graph.constant(np.float64(model.decision_threshold))
    is_positive = graph.add("GreaterOrEqual", graph.column(shares, model.shown_class), threshold)
    is_second = is_positive if model.shown_class else graph.add("Not", is_positive)
    return graph.add("Cast", is_second, to=graph.onnx.TensorProto.INT64)


def _labels(classes: NDArray[Any]) -> NDArray[Any]:
    if classes.dtype == object and set(map(type, classes)) in ({bool}, {int}, {float}):
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "biuf":
        return classes
    labels = [str(plain(label)) for label in classes]
    if len(set(labels)) < len(labels):
        raise ValueError("ONNX gives these classes as text, where two of them read the same.")
    return np.array(labels, dtype=object)
