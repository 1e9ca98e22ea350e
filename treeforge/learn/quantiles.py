"""Quantile regression forests: keep the training targets by leaf, and read quantiles from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.analysis.quantiles import Mixture, Neighbours, find_quantiles, group_by_leaf
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predictor_of
from treeforge.threads import run_all

_TASK_CELLS = 1 << 17, 1 << 21
_FEW_TREES = 8


def keep_targets(
    model: Model, training: Training, weights: NDArray[np.float64] | None
) -> dict[str, NDArray[Any]]:
    """The targets in rising order, with their rows' weights and their leaves in each tree."""
    order = np.argsort(training.y[:, 0], kind="stable")
    if weights is not None:
        order = order[weights[order] > 0]
    leaves = predictor_of(model).leaves(training.source, training.n_threads).T
    return {
        "targets": training.y[order, 0],
        "weights": np.empty(0) if weights is None else weights[order],
        "leaves": leaves.take(order, axis=1),
    }


def _index_targets(model: Model, kept: Mapping[str, NDArray[Any]]) -> Neighbours:
    """What `keep_targets` gave, by leaf. It may come from a file, so it is checked."""
    node_start = model.forest.arrays["node_start"]
    targets, weights = (np.array(kept[name], np.float64) for name in ("targets", "weights"))
    leaves = np.ascontiguousarray(kept["leaves"], np.int32)
    if not (
        leaves.shape == (len(model.forest), targets.size)
        and weights.size in (0, targets.size)
        and (weights > 0).all()
        and leaves.min() >= 0
        and (leaves.max(axis=1) < np.diff(node_start)).all()
    ):
        raise ValueError("The targets kept for quantiles do not belong to this model's trees.")
    # The grid takes no more memory than the members do, so only large leaves get one.
    grid_bits = max(1, leaves.size // int(node_start[-1])).bit_length() - 1
    neighbours = Neighbours(
        targets=targets,
        weights=weights,
        node_start=node_start,
        member_start=np.zeros(node_start[-1] + 1, np.int64),
        members=np.empty(leaves.size, np.int32),
        running=np.empty(leaves.size if weights.size else 0),
        node_weight=np.zeros(node_start[-1]),
        step_bits=targets.size.bit_length() - grid_bits,
        grid_bits=grid_bits,
        n_below=np.zeros(node_start[-1] << grid_bits if grid_bits else 0, np.int32),
    )
    group_by_leaf(neighbours, leaves)
    return neighbours


def _like_rows_together(neighbours: Neighbours, leaves: NDArray[np.int32]) -> NDArray[np.intp]:
    """Order rows by their leaves' medians in a few trees. Shared leaves then stay in the cache."""
    nodes = leaves[:, :_FEW_TREES] + neighbours.node_start[:-1][:_FEW_TREES]
    middles = (neighbours.member_start[nodes] + neighbours.member_start[nodes + 1]) // 2
    return neighbours.members.take(middles, mode="clip").sum(axis=1).argsort()


def interval_ends(coverage: float) -> NDArray[np.float64]:
    """The shares whose quantiles bound a central interval."""
    return np.array([(1 - coverage) / 2, (1 + coverage) / 2])


def predict_quantiles(
    model: Model,
    kept: Mapping[str, NDArray[Any]],
    source: Source,
    shares: NDArray[Any],
    n_threads: int,
) -> NDArray[np.float64]:
    """A column for each of `shares`. `kept` is what `keep_targets` gave for this model."""
    if "neighbours" not in model.derived:
        model.derived["neighbours"] = _index_targets(model, kept)
    neighbours = model.derived["neighbours"]
    order, n_ranks = np.argsort(shares), len(neighbours.targets)
    found, rising = np.empty((source.n_rows, len(shares))), shares[order]
    fewest, most = (max(256, cells // len(model.forest)) for cells in _TASK_CELLS)
    size = min(max(-(-source.n_rows // (2 * n_threads)), fewest), most)

    def work(first: int) -> None:
        rows = source.part(first, min(first + size, source.n_rows))
        leaves = predictor_of(model).leaves(rows, 1)
        alike = _like_rows_together(neighbours, leaves)
        mixture = Mixture(
            mass=np.zeros(n_ranks),
            rank_bits=np.zeros(n_ranks // 64 + 1, np.int64),
            word_bits=np.zeros(n_ranks // 4096 + 1, np.int64),
            **{
                name: np.empty(len(model.forest), np.int64)
                for name in ("first", "stop", "middle", "sizes")
            },
        )
        own = np.full((rows.n_rows, len(shares)), np.nan)
        find_quantiles(neighbours, mixture, np.ascontiguousarray(leaves[alike]), rising, own)
        # A leaf grown from rows with missing values may hold none once all go one way.
        if (is_alone := np.isnan(own).any(axis=1)).any():
            own[is_alone] = predictor_of(model).means(rows, 1)[alike[is_alone]]
        found[first + alike] = own

    run_all(work, range(0, source.n_rows, size), n_threads)
    return found[:, np.argsort(order)]
