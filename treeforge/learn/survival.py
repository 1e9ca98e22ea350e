"""What a survival forest adds to the engine: its response, its leaves, curves and concordance."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.analysis.neighbours import NO_LEAF
from treeforge.kernels.analysis.survival import (
    LifeTable,
    add_leaf_risks,
    find_curves,
    log_rank_scores,
    weigh_earlier_and_lower,
)
from treeforge.learn.neighbours import Kept, Query, members_of, new_mixture
from treeforge.learn.training import Response, Training
from treeforge.model.forest import Forest
from treeforge.threads import run_all

Floats = NDArray[np.float64]

_SPLIT_BINS = 255  # splits tell this many event times apart; risks and curves, all of them
_MOST_JUDGES = 4000


def code_times(y: Floats, event_times: Floats) -> NDArray[np.int32]:
    """The codes of rows of time and event. `kernels.analysis.survival` defines them."""
    return (2 * event_times.searchsorted(y[:, 0], "right") + y[:, 1]).astype(np.int32)


def _life_table(n_times: int) -> LifeTable:
    table, size = LifeTable(), n_times + 1
    sizes = {"weights": 2 * size, "is_used": n_times // 64 + 1, "bins": size, "hazards": size}
    table.allocate(sizes, zeroed=True)
    return table


def with_log_rank_scores(training: Training) -> Training:
    """The same rows, to be split by the log-rank test. Their `y` holds time and event."""
    times = np.unique(training.y[training.y[:, 1] > 0, 0])
    if len(times) > _SPLIT_BINS:
        times = times[np.arange(_SPLIT_BINS) * len(times) // _SPLIT_BINS]
    codes = code_times(training.y, times).astype(np.float64)[:, None]
    response = Response(log_rank_scores, lambda: _life_table(len(times)))
    return replace(training, y=codes, response=response)


def node_risks(forest: Forest, kept: Kept, n_times: int, n_threads: int) -> Floats:
    """For each leaf, its rows' cumulative hazard summed over the event times; 0 for other nodes."""
    codes, starts = kept["codes"], forest.arrays["node_start"]
    rows = np.argsort(-(codes ^ 1), kind="stable").astype(np.int32)  # a bin's events come last
    ordered, (risks, at_risk) = codes[rows], np.zeros((2, forest.node_count))
    factors = kept["weights"] if len(kept["weights"]) else 1.0

    def add(tree: int) -> None:
        leaves, weights = kept["leaves"][tree].astype(np.int32), kept["counts"][tree] * factors
        nodes = slice(starts[tree], starts[tree + 1])
        add_leaf_risks(rows, ordered, n_times, leaves, weights, at_risk[nodes], risks[nodes])

    run_all(add, range(len(forest)), n_threads if len(rows) > 20_000 else 1)
    return risks


def out_of_bag_risks(forest: Forest, kept: Kept, risks: Floats) -> Floats:
    """Each training row's mean of `risks[node]` in the trees that left it out; NaN if none did."""
    totals, votes = np.zeros((2, len(kept["codes"])))
    for root, leaves, counts in zip(
        forest.arrays["node_start"], kept["leaves"], kept["counts"], strict=False
    ):
        totals += risks[root:].take(leaves) * (counts == 0)
        votes += counts == 0
    return totals / np.where(votes > 0, votes, np.nan)


class Curves:
    """Curves from a row's neighbours, drawn towards that of all rows as far as they overfit."""

    def __init__(self, forest: Forest, kept: Kept, n_times: int, n_threads: int) -> None:
        self._members, codes, weights = members_of(forest, kept), kept["codes"], kept["given"]
        # They may come from a file.
        if not (
            codes.shape == kept["leaves"].shape[1:]
            and codes.dtype == np.int32
            and 0 <= codes.min() <= codes.max() <= 2 * n_times + 1
            and weights.shape in ((0,), codes.shape)
        ):
            raise ValueError("The training times that were kept do not belong to this model.")
        weights = weights if len(weights) else np.ones(len(codes))
        by_bin = np.bincount(codes, weights, 2 * n_times + 2).reshape(-1, 2)
        self._events, self._at_risk = by_bin[:, 1], by_bin.sum(axis=1)[::-1].cumsum()[::-1]
        hazards = self._events / self._at_risk
        self._codes, self._overall = codes, (hazards.cumsum(), (1 - hazards).cumprod())
        self.own_share = self._fit_own_share(kept, weights, n_threads)
        """The weight of the neighbours' curve. That of all rows has the rest."""

    def _fit_own_share(self, kept: Kept, weights: Floats, n_threads: int) -> float:
        """The share with the least Brier score out of bag, at the deciles of the event times."""
        rows = np.flatnonzero((weights > 0) & ~kept["counts"].all(axis=0))
        if not len(rows):
            return 1.0
        if len(rows) > _MOST_JUDGES:  # half of them with events, however rare those are
            has_event, steps = self._codes[rows] & 1, np.ones(len(weights))
            parts = rows[has_event == 0], rows[has_event == 1]
            for part in parts:
                steps[part] = 1 + len(part) // (_MOST_JUDGES // 2)
            rows = np.concatenate([part[:: int(steps[part[0]])] for part in parts if len(part)])
            weights = weights * steps
        leaves = kept["leaves"][:, rows].astype(np.int32)
        leaves[kept["counts"][:, rows] > 0] = NO_LEAF
        events, survival = self._events.cumsum(), self._overall[True]
        bins = events.searchsorted(events[-1] * np.arange(1, 10) / 10)
        query = Query(len(rows), lambda start, stop: leaves[:, start:stop].T)
        deviations = self._of_neighbours(query, bins, True, n_threads) - survival[bins]
        own_bins, has_event = np.divmod(self._codes[rows, None], 2)
        has_ended = (has_event > 0) & (own_bins <= bins)
        # A row whose state is known also stands for those like it that were censored before.
        last = np.minimum(own_bins, bins)
        is_known = has_ended | (own_bins >= bins)
        counted = is_known * weights[rows, None] * survival[last - 1] / self._at_risk[last]
        spread = (counted * deviations * deviations).sum()
        agreement = (counted * deviations * (~has_ended - survival[bins])).sum()
        return float(np.clip(agreement / spread, 0, 1)) if spread else 1.0

    def _of_neighbours(
        self, query: Query, bins: NDArray[Any], is_survival: bool, n_threads: int
    ) -> Floats:
        members, codes, n_trees = self._members, self._codes, len(self._members.node_start) - 1
        wanted, curves = bins.astype(np.int32), np.empty((query.n_rows, len(bins)))

        def work(rows: slice, leaves: NDArray[np.int32]) -> None:
            room = new_mixture(n_trees, len(codes)), _life_table(len(self._events) - 1)
            leaves = np.ascontiguousarray(leaves)
            find_curves(members, *room, leaves, codes, wanted, is_survival, curves[rows])

        query.run(work, n_trees, n_threads)
        return curves

    def at(self, query: Query, bins: NDArray[Any], is_survival: bool, n_threads: int) -> Floats:
        """Survival or cumulative hazard after `bins` event times, of shape (query rows, bins)."""
        order = bins.argsort(kind="stable")
        curves = self._of_neighbours(query, bins[order], is_survival, n_threads)
        curves *= self.own_share
        curves += (1 - self.own_share) * self._overall[is_survival][bins[order]]
        return curves.take(order.argsort(), axis=1) if (np.diff(bins) < 0).any() else curves


def _earlier_and_lower(keys: NDArray[Any], ranks: NDArray[Any], weights: Floats) -> Floats:
    order, (found, by_row) = keys.argsort(kind="stable"), np.empty((2, len(keys)))
    sums = np.zeros(ranks.max() + 2)
    weigh_earlier_and_lower(keys[order], ranks[order], weights[order], sums, found)
    by_row[order] = found
    return by_row


def concordance(y: Floats, risks: Floats, weights: Floats | None = None) -> tuple[float, Floats]:
    """Harrell's C, and each row's influence on it. NaN if no two rows can be compared.

    Of the pairs in which one row is known to have had its event first, it is the share in which
    that row has the higher risk. Equal risks count half, and a pair weighs its rows' product.
    """
    weights = np.ones(len(y)) if weights is None else weights / (weights.max() or 1)
    events = weights * y[:, 1]
    keys = 2 * np.unique(y[:, 0], return_inverse=True)[1] + (y[:, 1] == 0)

    def concordant(ranks: NDArray[Any]) -> Floats:
        as_first = events * _earlier_and_lower(-keys, ranks, weights)
        return as_first + weights * _earlier_and_lower(keys, ranks.max() - ranks, events)

    won = concordant(np.unique(risks, return_inverse=True)[1])
    pairs = 2 * concordant(np.zeros_like(keys))
    if not pairs.any():
        return np.nan, pairs
    share = float(won.sum() / pairs.sum())
    return share, 2 * (won - share * pairs) / pairs.sum()
