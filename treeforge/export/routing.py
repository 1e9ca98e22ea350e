"""Follow rows through one tree, with the kernels that `predict` uses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.export.view import TreeView
from treeforge.kernels.predict.fractional import list_fractional_ends
from treeforge.kernels.trees import route_values, sum_subtrees
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.model.tree import Tree
from treeforge.predict.predictor import predictor_of


class Arrivals(NamedTuple):
    """Rows, the nodes where they end, and the part of each row that ends there."""

    rows: NDArray[np.intp]
    nodes: NDArray[np.intp]
    parts: NDArray[np.float64]


def children_taken(forest: Forest, node: int, values: NDArray[np.float64]) -> NDArray[np.int32]:
    """The child of an inner `node` of one tree that each encoded value goes to, or the node."""
    children = np.empty(len(values), np.int32)
    route_values(forest.native, 0, node, np.ascontiguousarray(values), children)
    return children


def _fractional_arrivals(forest: Forest, cells: NDArray[np.float64]) -> Arrivals:
    counts, stack = np.zeros(len(cells), np.int64), np.empty(2 * forest.node_count + 2)
    for _ in range(2):  # the first pass only counts
        nodes, parts = np.empty(counts.sum(), np.int64), np.empty(counts.sum())
        list_fractional_ends(forest.native, cells.ravel(), counts, nodes, parts, stack)
    return Arrivals(np.arange(len(cells)).repeat(counts), nodes, parts)


def arrivals_of(view: TreeView, source: Source) -> Arrivals:
    """Where the rows of `source` end. Only C4.5 has parts other than 1."""
    model = view.model
    if len(model.forest) > 1:
        model = Model(model.schema, model.forest.select(view.index, view.index + 1), model.classes)
    if model.forest.fractional and source.n_rows:
        return _fractional_arrivals(model.forest, source.dense())
    nodes = predictor_of(model).leaves(source)[:, 0].astype(np.intp)
    return Arrivals(np.arange(source.n_rows), nodes, np.ones(source.n_rows))


def rows_through(tree: Tree, arrivals: Arrivals) -> NDArray[np.float64]:
    """For each node, the rows and parts of rows that reach it."""
    through = np.bincount(arrivals.nodes, arrivals.parts, tree.node_count).astype(np.float64)
    sum_subtrees(tree.parent, np.ones(tree.node_count, np.uint8), through)
    return through


def parts_reaching(tree: Tree, node: int, arrivals: Arrivals, n_rows: int) -> NDArray[np.float64]:
    """For each row, the part of it that reaches `node`."""
    is_below, pending = np.zeros(tree.node_count, bool), [node]
    while pending:
        is_below[pending[-1]] = True
        pending += tree.children_of(pending.pop())
    parts = arrivals.parts * is_below[arrivals.nodes]
    return np.bincount(arrivals.rows, parts, n_rows).astype(np.float64)
