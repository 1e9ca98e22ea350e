"""A forest's out-of-bag predictions, plain and with each group of columns shuffled."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.explain.grids import Floats
from treeforge.kernels.analysis.permutation import Shuffling, add_shuffled
from treeforge.learn.sampling import Sampling
from treeforge.model.fitted import Model
from treeforge.predict.shapes import used_features
from treeforge.predict.values import tabulate_values
from treeforge.threads import run_all

_HELD_CELLS = 1 << 24  # predictions held at once, unless one group alone has more
_TASK_ROWS = 1024
_SHARE_DIGITS = 12  # keeps tied shares tied, though one is summed from changes


def _table(source: Source) -> dict[str, NDArray[Any]]:
    if not source.is_sparse:
        row_start, columns = np.empty(0, np.int64), np.empty(0, np.int32)
        return {"cells": source.dense(), "row_start": row_start, "columns": columns}
    return {
        "cells": np.ascontiguousarray(source.matrix.data),
        "row_start": np.ascontiguousarray(source.matrix.indptr, np.int64),
        "columns": np.ascontiguousarray(source.matrix.indices, np.int32),
    }


class Shuffler:
    """In each tree, a row takes values from a row that it also left out. A repeat has one seed.

    The last `n_additive` trees are terms of a sum that no row can do without, so all count for all.
    """

    def __init__(
        self,
        model: Model,
        source: Source,
        sampling: Sampling,
        seeds: NDArray[Any],
        n_threads: int,
        n_additive: int = 0,
    ) -> None:
        self._model, self._n_threads, self._n_repeats = model, n_threads, len(seeds)
        forest, n_rows, cells = model.forest, source.n_rows, _table(source)
        n_drawn, self._votes = len(forest) - n_additive, np.zeros(n_rows, np.int32)
        left_out = np.empty((len(forest), -(-n_rows // 8)), np.uint8)
        left_out[n_drawn:] = np.packbits(np.ones(n_rows, bool), bitorder="little")
        for tree, bits in enumerate(left_out[:n_drawn]):
            is_out = np.zeros(n_rows, bool)
            is_out[sampling.left_out(tree)] = True
            bits[:] = np.packbits(is_out, bitorder="little")
            self._votes += is_out
        self.rows = np.flatnonzero(self._votes)
        """Those that some tree left out. All predictions are for them."""

        def prepare(start: int, stop: int) -> Shuffling:
            part = forest.select(start, stop)
            outputs, value_of_node = tabulate_values(part, model.hard_voting)
            return Shuffling(
                trees=part.native,
                outputs=outputs,
                value_of_node=value_of_node,
                left_out=left_out[start:stop],
                n_columns=source.n_columns,
                n_rows=n_rows,
                seeds=seeds,
                **cells,
            )

        self._drawn, self._drawn_share = prepare(0, n_drawn), n_drawn / len(forest)
        self._additive = prepare(n_drawn, len(forest)) if n_additive else None

    def _totals(self, slots: NDArray[np.int32]) -> Floats:
        """The means, times each row's votes."""
        totals = self._add_up(self._drawn, slots)
        if self._additive is not None:
            totals *= self._drawn_share
            factors = self._votes[:, None, None] / len(self._model.forest)
            totals += factors * self._add_up(self._additive, slots)
        return totals

    def _add_up(self, table: Shuffling, slots: NDArray[np.int32]) -> Floats:
        n_rows, n_variants = len(self._votes), (slots.max() + 1) * self._n_repeats
        totals = np.zeros((n_rows, 1 + n_variants, self._model.forest.width))

        def run(start: int) -> None:
            room = np.zeros(self._n_repeats + n_variants, np.int64)
            add_shuffled(table, start, min(start + _TASK_ROWS, n_rows), slots, room, totals)

        run_all(run, range(0, n_rows, _TASK_ROWS), self._n_threads)
        return totals

    def _answers(self, totals: Floats) -> Floats:
        means = totals / self._votes[self.rows, None]
        if self._model.classes is not None:
            means = means.round(_SHARE_DIGITS) + 0.0  # and no -0.0
        return self._model.finished(means)

    def plain(self) -> Floats:
        """The predictions with nothing shuffled, of shape (rows, `Model.width`)."""
        nothing = np.full(self._model.forest.n_features, -1, np.int32)
        return self._answers(self._totals(nothing)[self.rows, 0])

    def used(self, group_of_column: NDArray[np.intp]) -> NDArray[np.intp]:
        """The groups that some node tests. Shuffling another changes nothing."""
        return np.unique(group_of_column[used_features(self._model.forest)])

    def shuffled(self, group_of_column: NDArray[np.intp], groups: NDArray[Any]) -> Iterator[Floats]:
        """For each of `groups` in turn, predictions of shape (repeats, rows, `Model.width`)."""
        n_repeats = self._n_repeats
        size = max(1, _HELD_CELLS // (len(self._votes) * n_repeats * self._model.forest.width))
        for start in range(0, len(groups), size):
            held = groups[start : start + size]
            slot_of_group = np.full(group_of_column.max() + 1, -1, np.int32)
            slot_of_group[held] = np.arange(len(held))
            totals = self._totals(slot_of_group[group_of_column])
            plain = totals[self.rows, 0]
            for first in range(1, totals.shape[1], n_repeats):
                changes = totals[self.rows, first : first + n_repeats].transpose(1, 0, 2)
                yield self._answers(np.add(plain, changes, order="C"))
