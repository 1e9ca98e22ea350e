"""The quantiles of models of 0.3.0, which keep their training targets by leaf, uncalibrated."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.analysis.quantiles import find_quantiles
from treeforge.learn.neighbours import Kept, Query, members_of, new_mixture
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of


def leaf_quantiles(
    model: Model, kept: Kept, source: Source, shares: NDArray[Any], n_threads: int
) -> NDArray[np.float64]:
    """A column for each of `shares`. `kept` also has its rows' `targets`, which rise."""
    if "leaf_members" not in model.derived:
        model.derived["leaf_members"] = members_of(model.forest, kept)
    members, targets = model.derived["leaf_members"], np.array(kept["targets"], np.float64)
    if targets.shape != kept["leaves"].shape[1:] or not members.weights.all():
        raise ValueError("The targets kept for quantiles do not belong to this model's trees.")
    order, n_trees = np.argsort(shares), len(model.forest)
    found, rising = np.full((source.n_rows, len(shares)), np.nan), shares[order]

    def work(rows: slice, leaves: NDArray[np.int32]) -> None:
        mixture = new_mixture(n_trees, len(targets))
        marks = np.zeros(len(targets) // 64 + 1, np.int64)
        leaves = np.ascontiguousarray(leaves)
        find_quantiles(members, mixture, marks, leaves, targets, rising, found[rows])

    Query.of(model, source).run(work, n_trees, n_threads)
    # A leaf grown from rows with missing values may hold none once all go one way.
    if (is_alone := np.isnan(found).any(axis=1)).any():
        found[is_alone] = predictor_of(model).answers(source, n_threads)[is_alone]
    return found[:, np.argsort(order)]
