"""Quantile regression forests: keep the training targets by leaf, and read quantiles from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.analysis.neighbours import Members
from treeforge.kernels.analysis.quantiles import (
    LeafTargets,
    RankMixture,
    find_quantiles,
    index_targets,
)
from treeforge.learn.neighbours import Kept, Query, members_of, new_mixture
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of

_FEW_TREES = 8


def _rows_by_target(training: Training, weights: NDArray[np.float64] | None) -> NDArray[np.intp]:
    order = np.argsort(training.y[:, 0], kind="stable")
    return order if weights is None else order[weights[order] > 0]


def keep_targets(
    model: Model, training: Training, weights: NDArray[np.float64] | None
) -> dict[str, NDArray[Any]]:
    """The targets in rising order, with their rows' weights and their leaves in each tree."""
    order = _rows_by_target(training, weights)
    leaves = predictor_of(model).leaves(training.source, training.n_threads).T
    return {
        "targets": training.y[order, 0],
        "weights": np.empty(0) if weights is None else weights[order],
        "leaves": leaves.take(order, axis=1),
    }


def _leaf_targets(model: Model, kept: Kept) -> LeafTargets:
    """What `keep_targets` gave, by leaf. It may come from a file, so it is checked."""
    members, targets = members_of(model.forest, kept), np.array(kept["targets"], np.float64)
    if targets.shape != kept["leaves"].shape[1:] or not members.weights.all():
        raise ValueError("The targets kept for quantiles do not belong to this model's trees.")
    # The grid takes no more memory than the members do, so only large leaves get one.
    size, n_nodes = len(members.rows), model.forest.node_count
    grid_bits = max(1, size // n_nodes).bit_length() - 1
    known = LeafTargets(
        members=members,
        targets=targets,
        running=np.empty(size if len(members.weights) or len(members.counts) else 0),
        step_bits=targets.size.bit_length() - grid_bits,
        grid_bits=grid_bits,
        n_below=np.zeros(n_nodes + 1 << grid_bits if grid_bits else 0, np.int32),
    )
    index_targets(known)
    return known


def _similar_rows_together(members: Members, leaves: NDArray[np.int32]) -> NDArray[np.intp]:
    """Order rows by their leaves' medians in a few trees. Shared leaves then stay in the cache."""
    nodes = leaves[:, :_FEW_TREES] + members.node_start[:-1][:_FEW_TREES]
    middles = (members.start[nodes] + members.start[nodes + 1]) // 2
    return members.rows.take(middles, mode="clip").sum(axis=1).argsort()


def _quantiles(
    model: Model, kept: Kept, query: Query, shares: NDArray[Any], n_threads: int
) -> NDArray[np.float64]:
    """A column for each of `shares`; NaN for a row without neighbours."""
    if "leaf_targets" not in model.derived:
        model.derived["leaf_targets"] = _leaf_targets(model, kept)
    known, n_trees = model.derived["leaf_targets"], len(model.forest)
    order, n_ranks = np.argsort(shares), len(known.targets)
    found, rising = np.empty((query.n_rows, len(shares))), shares[order]
    sizes = {"rank_bits": n_ranks // 64 + 1, "word_bits": n_ranks // 4096 + 1}

    def work(rows: slice, leaves: NDArray[np.int32], left_out: NDArray[np.int32]) -> None:
        mixture = new_mixture(RankMixture, n_trees, n_ranks, query.groups)
        mixture.allocate(sizes | {"middle": n_trees, "sizes": n_trees}, zeroed=True)
        alike = _similar_rows_together(known.members, leaves)
        leaves, own = np.ascontiguousarray(leaves[alike]), np.full_like(found[rows], np.nan)
        find_quantiles(known, mixture, leaves, left_out[alike], rising, own)
        found[rows.start + alike] = own

    query.run(work, n_trees, n_threads)
    return found[:, np.argsort(order)]


def interval_ends(coverage: float) -> NDArray[np.float64]:
    """The shares whose quantiles bound a central interval."""
    return np.array([(1 - coverage) / 2, (1 + coverage) / 2])


def predict_quantiles(
    model: Model, kept: Kept, source: Source, shares: NDArray[Any], n_threads: int
) -> NDArray[np.float64]:
    """A column for each of `shares`. `kept` is what `keep_targets` gave for this model."""
    found = _quantiles(model, kept, Query.of(model, source), shares, n_threads)
    # A leaf grown from rows with missing values may hold none once all go one way.
    if (is_alone := np.isnan(found).any(axis=1)).any():
        found[is_alone] = predictor_of(model).answers(source, n_threads)[is_alone]
    return found


def out_of_bag_quantiles(
    model: Model, kept: Kept, training: Training, sampling: Sampling, shares: NDArray[Any]
) -> NDArray[np.float64]:
    """Each training row's quantiles, by the trees that did not draw it and without its group.

    NaN for a row that weighs nothing or was never out of bag.
    """
    rows = _rows_by_target(training, sampling.given_weights)
    query = Query.out_of_bag(kept["leaves"], sampling, rows)
    found = np.full((sampling.n_rows, len(shares)), np.nan)
    found[rows] = _quantiles(model, kept, query, shares, training.n_threads)
    return found
