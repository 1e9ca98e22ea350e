"""Estimates from the rows that a tree never drew."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.outputs import add_chosen_outputs
from treeforge.kernels.walk import find_chosen_answers
from treeforge.learn.sampling import Sampling
from treeforge.model.fitted import Model
from treeforge.model.tiles import tiles
from treeforge.threads import ordered_map

_GROUP_CELLS = 1 << 22  # trees are walked in groups, so that a tile is prepared once for several
_MAX_GROUP = 8


def running_totals(
    model: Model, source: Source, sampling: Sampling, n_threads: int = 1
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.int32]]]:
    """After each tree: each row's summed answers from the trees that left it out, and their number.

    The same two arrays are updated and yielded every time.
    """
    predictor, n_rows, n_trees = model.predictor, source.n_rows, len(model.forest)
    size = max(2, min(_MAX_GROUP, _GROUP_CELLS // n_rows))

    def walk(first: int) -> list[tuple[int, NDArray[np.int64], NDArray[np.int32]]]:
        walks = []
        for tree in range(first, min(first + size, n_trees)):
            rows = np.flatnonzero(sampling.counts(tree) == 0)
            walks.append((tree, rows, np.empty(len(rows), np.int32)))
        for tile in tiles(
            source, 0, n_rows, min_rows=max(256, _GROUP_CELLS // 8 // source.n_columns)
        ):
            for tree, rows, answers in walks:
                inside = slice(*rows.searchsorted((tile.start, tile.stop)))
                chosen = rows[inside] - tile.start
                find_chosen_answers(predictor.lowered, tree, *tile[2:], chosen, answers[inside])
        return walks

    totals, votes = np.zeros((n_rows, predictor.outputs.stride)), np.zeros(n_rows, np.int32)
    for walks in ordered_map(walk, range(0, n_trees, size), n_threads):
        for tree, rows, answers in walks:
            add_chosen_outputs(predictor.outputs, tree, rows, answers, totals, votes)
            yield totals[:, : model.forest.width], votes
