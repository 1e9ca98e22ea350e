"""Rank the training columns, once for all trees."""

import threading
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.data.source import Source, copy_cells
from treeforge.kernels.ranks import RankedBlock, finish_ranking, prepare_ranking, store_by_row
from treeforge.kernels.split.data import NO_RANK, Columns
from treeforge.threads import Spares, ordered_map, run_all

_BLOCK_CELLS = 1 << 14, 1 << 16
_KEPT_CELLS = 1 << 20  # malloc would keep a smaller block resident for the rest of the fit
_SPARE_BYTES = 3  # ranks are read and written four bytes at a time
_CACHE_LINE = 64
_BINS = 16, 254  # the fewest and the most, for a column of many values
_ROWS_PER_BIN = 24
_SPARSE_SHARE = 0.25  # of cells that are not zero; a fuller matrix is searched as a dense one

Ranked = tuple[NDArray[Any], ...]
"""Some columns' packed ranks, values and edges; and by column its bytes, values and bins."""


def _max_bins(n_rows: int) -> int:
    return min(max(n_rows // _ROWS_PER_BIN, _BINS[0]), _BINS[1])


def _make_block(n_rows: int, n_columns: int) -> RankedBlock:
    block, n_cells = RankedBlock(n_rows=n_rows, max_bins=_max_bins(n_rows)), n_rows * n_columns
    block.allocate({"rank_of_number": 2 * n_rows + 2}, zeroed=True)
    sizes = dict.fromkeys(("lowest", "lost_bits", "rank_bytes", "n_values", "n_bins"), n_columns)
    sizes |= {"edges": n_columns * (block.max_bins + 2), "bin_of_run": n_rows + 2}
    sizes |= {"cells": n_cells, "order": n_cells, "sorted_keys": n_rows, "ranks": n_rows}
    sizes |= {"packed_ranks": 5 * n_cells + _SPARE_BYTES, "values": n_cells + 3 * n_columns}
    block.allocate(sizes, sparing=n_cells < _KEPT_CELLS)
    return block


def _rank_block(block: RankedBlock, columns: Any) -> Ranked:
    n_columns, n_rows = len(columns), block.n_rows
    block.update({"n_columns": n_columns, "row_mask": (1 << n_rows.bit_length()) - 1})
    copy_cells(columns, block.cells)
    order = block.order[: prepare_ranking(block) * n_rows].reshape(-1, n_rows)
    order.sort(axis=1)
    if not finish_ranking(block):
        block.row_mask = 0
        prepare_ranking(block)
        order[:] = order.argsort(axis=1)
        finish_ranking(block)
    sizes, n_values = block.rank_bytes[:n_columns], block.n_values[:n_columns]
    sizes = n_rows * (sizes + (sizes > 1))
    edges = block.edges[: n_columns * (block.max_bins + 2)].reshape(n_columns, -1)
    ranks, values = block.packed_ranks[: sizes.sum()], block.values[: n_values.sum()]
    return ranks, values, edges, sizes, n_values, block.n_bins[:n_columns]


def _starts(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    starts = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=starts[1:])
    return starts


class _Joined:
    """Blocks end to end, in the order in which threads finish them, so that none waits."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        # Room for the worst case is free until it is written to.
        self.ranks = np.empty(5 * n_rows * n_columns + _SPARE_BYTES, np.uint8)
        self.values = np.empty((n_rows + 1) * n_columns)
        self.by_column = np.empty((4, n_columns), np.int64)
        self.edges = np.empty((n_columns, _max_bins(n_rows) + 2), np.uint32)
        self._filled, self._lock = (0, 0), threading.Lock()

    def add(self, first: int, ranked: Ranked) -> None:
        ranks, values, edges, sizes, n_values, n_bins = ranked
        with self._lock:
            rank_at, value_at = self._filled
            self._filled = rank_at + len(ranks), value_at + len(values)
        self.ranks[rank_at : rank_at + len(ranks)] = ranks
        self.values[value_at : value_at + len(values)] = values
        own = self.by_column[:, first : first + len(n_values)]
        own[0], own[1] = n_bins, rank_at + _starts(sizes)[:-1]
        self.edges[first : first + len(edges)] = edges
        own[2], own[3] = n_values, value_at + _starts(n_values)[:-1]

    def fields(self, n_rows: int) -> dict[str, Any]:
        """Those of `Columns`, with room for the ranks and bins by row."""
        n_bins, _, n_values, value_start = self.by_column
        bits = np.frexp(n_values - 1)[1]
        sizes, n_columns = (bits + 7) // 8, len(bits)
        wide_start = n_columns + _starts(sizes * (sizes > 1))
        # Where few ranks are long, they share a row with the bins, which serve as the short ones.
        is_shared = wide_start[-1] <= max(min(2 * n_columns, _CACHE_LINE), n_columns)
        rank_start = _starts(sizes)[:-1]
        if is_shared:
            rank_start = np.where(sizes > 1, wide_start[:-1], np.arange(n_columns))
        row_bytes = int(rank_start.max()) + 1 + _SPARE_BYTES
        ranks = np.empty(n_rows * row_bytes, np.uint8)
        return {
            "values": self.values[: self._filled[1]],
            "n_values": n_values,
            "value_start": value_start,
            "ranks": ranks,
            "row_bytes": row_bytes,
            "rank_start": rank_start,
            "spare_bits": (32 - bits).astype(np.uint32),
            "bins": ranks if is_shared else np.empty(n_rows * n_columns, np.uint8),
            "bin_bytes": row_bytes if is_shared else n_columns,
            "n_bins": n_bins,
            "edges": self.edges,
            "n_edges": self.edges.shape[1],
        }


def _rank_dense(source: Source, whole: Any, n_threads: int) -> Columns:
    n_rows, n_columns = source.n_rows, source.n_columns
    by_column = whole if isinstance(whole, list) else whole.T
    fewest, most = (max(1, cells // n_rows) for cells in _BLOCK_CELLS)
    size = min(max(-(-n_columns // n_threads), fewest), most)
    blocks: Spares[RankedBlock] = Spares()
    joined = _Joined(n_rows, n_columns)
    n_filled: list[Any] = []

    def rank(first: int) -> None:
        block = blocks.take(_make_block, n_rows, min(size, n_columns))
        joined.add(first, _rank_block(block, by_column[first : first + size]))
        n_filled.append(np.count_nonzero(block.cells[: block.n_columns * n_rows] != 0))
        blocks.give_back(block)

    run_all(rank, range(0, n_columns, size), n_threads)
    list(blocks.take_all())  # their memory is free for the rows
    columns = Columns(n_rows=n_rows, **joined.fields(n_rows))
    columns.is_mostly_zero = sum(n_filled) < _SPARSE_SHARE * n_rows * n_columns
    step = _KEPT_CELLS // 4 // n_columns + 128

    def store(first: int) -> None:
        store_by_row(columns, joined.ranks, joined.by_column[1], first, min(first + step, n_rows))

    run_all(store, range(0, n_rows, step), n_threads)
    return columns


def _rank_stored(matrix: Any, columns: range) -> tuple[NDArray[Any], ...]:
    """Some sparse columns' ranks of entries and of zero, their values, and numbers of values."""
    starts, n_columns = matrix.indptr[columns.start : columns.stop + 1], len(columns)
    every_column = np.arange(n_columns)
    column = np.concatenate([every_column, every_column.repeat(np.diff(starts))])
    stored = matrix.data[starts[0] : starts[-1]]
    value = np.concatenate([np.zeros(n_columns), stored])  # every column has a zero
    distinct, rank = np.unique(value, return_inverse=True)
    pairs, place = np.unique(column * len(distinct) + rank, return_inverse=True)
    pair_column = pairs // len(distinct)
    n_values = np.bincount(pair_column) + 1
    value_start = _starts(n_values)
    values = np.full(value_start[-1], np.nan)
    values[np.arange(len(pairs)) + pair_column + 1] = distinct[pairs % len(distinct)]
    rank = place + column + 1 - value_start[column]
    return rank[n_columns:].astype(np.uint32), rank[:n_columns], values, n_values


def _rank_sparse(source: Source, n_threads: int) -> Columns:
    matrix, n_columns = source.matrix.tocsc(copy=True), source.n_columns
    matrix.eliminate_zeros()
    firsts = matrix.indptr.searchsorted(range(0, matrix.nnz or 1, _BLOCK_CELLS[1]))
    blocks = [range(*ends) for ends in pairwise(np.union1d(firsts, n_columns).tolist())]
    ranked = zip(*ordered_map(partial(_rank_stored, matrix), blocks, n_threads), strict=True)
    stored_rank, zero_rank, values, n_values = map(np.concatenate, ranked)
    return Columns(
        n_rows=source.n_rows,
        is_sparse=True,
        is_mostly_zero=True,
        stored_row=matrix.indices.astype(np.uint32),
        stored_rank=stored_rank,
        zero_rank=zero_rank,
        rank_start=matrix.indptr.astype(np.int64),
        values=values,
        value_start=_starts(n_values)[:-1],
        n_values=n_values,
        n_bins=n_values,
    )


def rank_columns(schema: Schema, source: Source, n_threads: int) -> Columns:
    """The columns of `source` as the split search reads them."""
    whole, n_cells = source.block(0, source.n_rows), source.n_rows * source.n_columns
    if source.is_sparse and np.count_nonzero(whole.data) < _SPARSE_SHARE * n_cells:
        columns = _rank_sparse(source, n_threads)
    else:
        columns = _rank_dense(source, whole.toarray("F") if source.is_sparse else whole, n_threads)
    last = columns.n_values - 1
    missing_rank = np.where(np.isnan(columns.values[columns.value_start + last]), last, NO_RANK)
    kinds = np.array([column.kind for column in schema.columns])
    is_categorical = kinds == "category"
    columns.n_bins[is_categorical] = columns.n_values[is_categorical]
    columns.update(
        {
            "has_missing": missing_rank.max() != NO_RANK,
            "max_category_rank": last[is_categorical].max(initial=0),
            "is_categorical": is_categorical.view(np.uint8),
            "is_number": (kinds == "number").view(np.uint8),
            "missing_rank": missing_rank,
        }
    )
    return columns
