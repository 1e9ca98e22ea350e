"""Check a model that came from outside, since kernels check nothing themselves."""

import numpy as np

from treeforge.data.scalars import is_missing
from treeforge.kernels.analysis.validation import FAULTS, Audit, find_fault
from treeforge.kernels.criteria import CRITERIA
from treeforge.model.archive import require
from treeforge.model.fitted import Model
from treeforge.model.forest import ARRAY_GROUPS, MAX_WIDTH, Forest

MAX_LOWERED_NODES = 2**31 - 1
MAX_TREES_TIMES_WIDTH = 2**27
"""The table of values has a row for each tree and column, however small the trees are."""


def _check_shapes(forest: Forest) -> None:
    arrays = forest.arrays
    require(all(array.ndim == 1 for array in arrays.values()), "a tree array is not flat")
    require(len(forest) > 0, "there are no trees")
    for start_name, group in ARRAY_GROUPS.items():
        starts = arrays[start_name]
        is_ordered = len(starts) == len(forest) + 1 and (starts[:-1] <= starts[1:]).all()
        require(is_ordered and starts[0] == 0, f"{start_name} does not mark out the trees")
        for name in group:
            require(len(arrays[name]) == starts[-1], f"{name} has the wrong length")
    require(np.diff(arrays["node_start"]).all(), "a tree has no nodes")
    lowered_nodes = forest.node_count + 4 * len(arrays["levels"])
    require(lowered_nodes <= MAX_LOWERED_NODES, "there are more nodes than can be addressed")


def _check_task(model: Model) -> None:
    forest, classes = model.forest, model.classes
    is_summed = len(forest.arrays["entry_count"]) < forest.node_count
    require(
        type(forest.criterion) is str and (forest.criterion in CRITERIA or not is_summed),
        f"the criterion {forest.criterion!r:.40} is unknown, and some nodes' impurity needs it",
    )
    require(forest.n_features == len(model.schema.columns), "the columns do not match the trees")
    is_counted = all(type(count) is int and count > 0 for count in forest.n_classes)
    require(is_counted and 0 < forest.width <= MAX_WIDTH, "the number of classes is out of range")
    require(
        len(forest) * forest.width <= MAX_TREES_TIMES_WIDTH,
        f"trees × classes exceeds {MAX_TREES_TIMES_WIDTH:,}",
    )
    if classes is None:
        require(max(forest.n_classes) == 1 and not model.hard_voting, "a regressor has classes")
    else:
        widths = model.output_widths if model.finish else forest.n_classes
        shapes = [labels.shape for labels in classes]
        require(shapes == [(n,) for n in widths], "the classes do not match the trees")
        require(not any(any(map(is_missing, labels)) for labels in classes), "a class is missing")


def _check_monotony(model: Model) -> None:
    forest, directions, observed = model.forest, model.directions, model.observed
    if directions:
        columns = zip(directions, model.schema.columns, strict=False)
        are_sound = all(way == 0 or (way in (-1, 1) and c.kind != "category") for way, c in columns)
        is_one_number = forest.n_classes in ((1,), (2,)) and len(directions) == forest.n_features
        require(are_sound and is_one_number, "the monotonic constraints are wrong")
    if observed is not None:
        is_by_node = np.shape(observed) == (forest.node_count,) and observed.dtype == np.float64
        require(directions and is_by_node, "the observed values do not match the tree")


def validate(model: Model) -> None:
    """Raise a ValueError that names the fault, unless every kernel can safely read `model`."""
    forest, columns = model.forest, model.schema.columns
    _check_shapes(forest)
    _check_task(model)
    _check_monotony(model)
    n_categories = np.array([len(column.categories) for column in columns], np.int32)
    levels = forest.arrays["levels"]
    # Lowering sizes its scratch by the largest entry, whether a node uses that entry or not.
    require(levels.max(initial=0) <= n_categories.max(), "a category code is out of range")
    audit = Audit(
        trees=forest.native,
        n_categories=n_categories,
        is_unordered=np.array([column.kind == "category" for column in columns], np.uint8),
        width=forest.width,
        share_total=0 if model.classes is None or model.finish else model.n_outputs,
        fractional=forest.fractional,
        has_parent=np.zeros(forest.node_count, np.uint8),
        is_listed=np.zeros(len(levels), np.uint8),
    )
    if fault := find_fault(audit):
        raise ValueError(f"in tree {audit.tree}, {FAULTS[fault]}")
