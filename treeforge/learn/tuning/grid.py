"""The loss of grown trees at every node size and shrinkage, for any number of trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.nodes import Nodes
from treeforge.kernels.tuning.grid import (
    N_SHRINKAGES,
    GridSums,
    add_trees,
    count_splits,
    sum_losses,
)
from treeforge.learn.tuning.judging import N_BLOCKS, JudgedSample
from treeforge.model.forest import Forest
from treeforge.model.nodes import summarise
from treeforge.predict.tiles import tiles
from treeforge.threads import run_all

_TASK_ROWS = 2048  # their sums stay in the cache from tree to tree
_PIECE_CELLS = 1 << 15

Floats = NDArray[np.float64]


class GridLosses(NamedTuple):
    """n trees whose values are multiplied by a step have the loss `limit + variance / n`."""

    limit: Floats
    """[block, size, shrinkage, step]. The blocks' parts add up to the mean over all rows."""
    variance: Floats
    """[size, shrinkage, step]"""


def _new_sums(truth: Floats, sizes: NDArray[np.int64], shrinkages: Floats) -> GridSums:
    n_rows, width = truth.shape
    return GridSums(
        sizes=sizes,
        shrinkages=shrinkages,
        width=width,
        truth=truth,
        votes=np.zeros(n_rows, np.int32),
        errors=np.zeros((n_rows, len(sizes), width + 1, N_SHRINKAGES)),
    )


def _walk(
    sums: GridSums, nodes: Nodes, source: Source, is_held_out: NDArray[np.bool_], n_threads: int
) -> None:
    def walk(start: int) -> None:
        room = np.empty(sums.width * N_SHRINKAGES)
        for tile in tiles(source, start, min(start + _TASK_ROWS, source.n_rows)):
            add_trees(sums, nodes, is_held_out.view(np.uint8), *tile, room)

    run_all(walk, range(0, source.n_rows, _TASK_ROWS), n_threads)


class LossGrid:
    """What the trees added so far predict for the validation rows. `sizes` are in falling order."""

    def __init__(
        self, sample: JudgedSample, truth: Floats, sizes: NDArray[np.int64], shrinkages: Floats
    ) -> None:
        self.sample, self.sizes, self.n_trees = sample, sizes, 0
        self._sums = _new_sums(truth, sizes, shrinkages)
        self._splits, self._visits = np.zeros((2, len(sizes)), np.int64)

    def add(self, forest: Forest, is_held_out: NDArray[np.bool_], n_threads: int) -> None:
        """Add trees, each of which is scored on the rows that `is_held_out[tree]` marks."""
        nodes = summarise(forest, self.sample.first_column)
        for tree in range(len(forest)):
            count_splits(nodes, tree, self.sizes, self._splits, self._visits)
        _walk(self._sums, nodes, self.sample.source, is_held_out, n_threads)
        self.n_trees += len(forest)

    def narrow(self, count: int) -> None:
        """Keep the first `count` sizes, so that further trees need not be as deep."""
        if count < len(self.sizes):
            self.sizes = self.sizes[:count]
            self._splits, self._visits = self._splits[:count], self._visits[:count]
            self._sums.update({"sizes": self.sizes, "errors": self._sums.errors[:, :count].copy()})

    @property
    def nodes(self) -> Floats:
        """A tree's mean number of nodes at each size."""
        return 1 + 2 * self._splits.cumsum() / self.n_trees

    @property
    def visits(self) -> Floats:
        """The rows of all a tree's splits, at each size: a count of the work of growing it."""
        return self._visits.cumsum() / self.n_trees

    def losses(self, steps: tuple[float, ...] = (1.0,)) -> GridLosses:
        """The weighted mean squared errors, summed over the columns."""
        sample, shape = self.sample, (len(self.sizes), N_SHRINKAGES, 1)
        weights = np.where(self._sums.votes > 1, sample.weights, 0.0)
        weights /= weights.sum() or 1.0
        (limit, overlap), variance = np.zeros((2, N_BLOCKS, *shape)), np.zeros(shape)
        sum_losses(self._sums, weights, sample.block, limit, overlap, variance)
        squares = weights * np.square(self._sums.truth).sum(axis=1)
        truth, step = np.bincount(sample.block, squares, N_BLOCKS), np.array(steps)
        # With a step a, the error e of a prediction for y becomes a e + (a - 1) y.
        limit = step**2 * limit + 2 * step * (step - 1) * overlap
        limit += (step - 1) ** 2 * truth[:, None, None, None]
        return GridLosses(limit, step**2 * np.maximum(variance, 0.0))

    def predictions(self, size: int, shrinkage: int) -> Floats:
        """Each row's mean prediction at these places of the grid; NaN if it was never held out."""
        return _means(self._sums, size, shrinkage)


def _means(sums: GridSums, size: int, shrinkage: int) -> Floats:
    votes = np.where(sums.votes, sums.votes, np.nan)
    return sums.truth + sums.errors[:, size, :-1, shrinkage] / votes[:, None]


def predict_cut_back(
    forest: Forest,
    size: int,
    shrinkage: float,
    source: Source,
    is_held_out: NDArray[np.bool_],
    n_threads: int,
) -> Floats:
    """Each row's mean over the trees that hold it out, at one size and shrinkage; else NaN."""
    nodes, means = summarise(forest), np.empty((source.n_rows, forest.width))
    piece = max(1, _PIECE_CELLS // forest.width)
    for start in range(0, source.n_rows, piece):
        stop = min(start + piece, source.n_rows)
        zeros = np.zeros_like(means[start:stop])
        sums = _new_sums(zeros, np.array([size]), np.full(N_SHRINKAGES, shrinkage))
        _walk(sums, nodes, source.part(start, stop), is_held_out[:, start:stop].copy(), n_threads)
        means[start:stop] = _means(sums, 0, 0)
    return means
