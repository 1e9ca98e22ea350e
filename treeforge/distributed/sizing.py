"""How many rows a worker can train on."""

from numbers import Integral
from typing import Any

from treeforge.distributed.survey import Layout
from treeforge.estimators.ensemble import Ensemble
from treeforge.learn.training import MAX_ROWS

_USABLE_SHARE = 0.7  # Dask pauses a worker at 0.8 of its limit, and kills it at 0.95
_IDLE_BYTES = 400e6  # the interpreter, its libraries, the compiler and a partition being read
_BYTES_PER_CELL = 32  # pieces held and fetched (12), their matrix (8), ranks and values (12)
_BYTES_PER_THREAD = 160  # a grower's arrays, for each row
_BYTES_PER_PREDICTION = 24  # out-of-bag totals and means, for each row and class
_BYTES_PER_LEAF = 66  # two nodes, a record and an entry
_FOREST_COPIES = 3  # while it is scored: as sent, as arrays, and laid out for walking


def usable_bytes(workers: dict[str, Any]) -> float:
    """What the smallest worker has to spare."""
    limit = min(worker["memory_limit"] or float("inf") for worker in workers.values())
    return max(_USABLE_SHARE * limit - _IDLE_BYTES, 0.1 * limit)


def rows_that_fit(estimator: Ensemble, layout: Layout, workers: dict[str, Any]) -> int:
    """The rows of the largest training set that every worker can hold."""
    n_threads = max(worker["nthreads"] for worker in workers.values())
    width = len(layout.targets) if layout.classes is None else sum(map(len, layout.classes))
    row_bytes = _BYTES_PER_CELL * len(layout.schema.columns) + _BYTES_PER_THREAD * n_threads
    row_bytes += _BYTES_PER_PREDICTION * width * bool(estimator.oob_score)
    return max(1, int(min(usable_bytes(workers) / row_bytes, MAX_ROWS)))


def rows_for_scorable_forest(estimator: Ensemble, workers: dict[str, Any]) -> int:
    """The rows a tree may see if the forest is to fit a worker, however noisy the target."""
    parameters = estimator.tree_parameters()
    leaf_bytes = _FOREST_COPIES * _BYTES_PER_LEAF * parameters["n_estimators"]
    n_leaves = min(usable_bytes(workers) / leaf_bytes, MAX_ROWS)
    by_depth = 2 ** min(parameters["max_depth"] or 62, 62)
    if parameters["categorical_split"] == "multiway":
        by_depth = MAX_ROWS
    leaf_size = parameters["min_samples_leaf"]
    most_leaves = min(by_depth, parameters["max_leaf_nodes"] or MAX_ROWS)
    if most_leaves <= n_leaves or not isinstance(leaf_size, Integral):
        return MAX_ROWS
    distinct_share = 0.64 if parameters["bootstrap"] else 1.0
    return max(1, int(n_leaves * int(leaf_size) / distinct_share))
