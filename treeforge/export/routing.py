"""Follow rows through one tree, by the rule that `predict` follows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.export.conditions import Condition
from treeforge.export.view import TreeView
from treeforge.kernels.trees import route_values
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.predictor import predictor_of


class Step(NamedTuple):
    """A branch that `parts` of some `rows` take. Only C4.5 has parts other than 1."""

    parent: int
    child: int
    condition: Condition
    rows: NDArray[np.intp]
    parts: NDArray[np.float64]


class Arrivals(NamedTuple):
    """Rows, the nodes where they end, and the part of each row that ends there."""

    rows: NDArray[np.intp]
    nodes: NDArray[np.intp]
    parts: NDArray[np.float64]


def children_taken(
    forest: Forest, tree: int, node: int, values: NDArray[np.float64]
) -> NDArray[np.int32]:
    """The child of an inner `node` that each encoded value goes to, or else the node itself."""
    children = np.empty(len(values), np.int32)
    route_values(forest.native, tree, node, np.ascontiguousarray(values), children)
    return children


def _steps_from(
    view: TreeView,
    node: int,
    encoded: NDArray[np.float64],
    rows: NDArray[np.intp],
    parts: NDArray[np.float64],
) -> Iterator[Step]:
    """The last branch first."""
    if view.tree.is_leaf[node]:
        return
    forest, weight = view.model.forest, view.tree.weighted_n_node_samples
    values = encoded[rows, view.tree.feature[node]]
    is_shared = np.isnan(values) & forest.fractional
    children = np.where(is_shared, -1, children_taken(forest, view.index, node, values))
    order = np.argsort(children, kind="stable")
    ascending, shared = children[order].astype(np.intp), np.flatnonzero(is_shared)
    for child, condition in reversed(view.branches(node)):
        taken = order[slice(*ascending.searchsorted([child, child + 1]))]
        taken_parts = parts[taken]
        if len(shared) and child != node and weight[child] > 0:
            taken = np.append(taken, shared)
            taken_parts = np.append(taken_parts, parts[shared] * (weight[child] / weight[node]))
        if len(taken):
            yield Step(node, child, condition, rows[taken], taken_parts)


def steps_taken(view: TreeView, encoded: NDArray[np.float64]) -> Iterator[Step]:
    """Each branch that any of the rows takes, in reading order."""
    pending = list(_steps_from(view, 0, encoded, np.arange(len(encoded)), np.ones(len(encoded))))
    while pending:
        step = pending.pop()
        yield step
        if step.child != step.parent:
            pending += _steps_from(view, step.child, encoded, step.rows, step.parts)


def arrivals_of(view: TreeView, source: Source) -> Arrivals:
    """Where the rows of `source` end."""
    model = view.model
    if model.forest.fractional and view.tree.node_count > 1 and source.n_rows:
        ends = [
            (step.rows, np.full(len(step.rows), step.child), step.parts)
            for step in steps_taken(view, source.dense())
            if step.child == step.parent or view.tree.is_leaf[step.child]
        ]
        return Arrivals(*map(np.concatenate, zip(*ends, strict=True)))
    if len(model.forest) > 1:
        model = Model(model.schema, model.forest.select(view.index, view.index + 1), model.classes)
    nodes = predictor_of(model).leaves(source)[:, 0].astype(np.intp)
    return Arrivals(np.arange(source.n_rows), nodes, np.ones(source.n_rows))
