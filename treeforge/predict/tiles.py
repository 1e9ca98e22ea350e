"""Cut a table into ranges for threads, and those into tiles that fit the cache."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source, copy_cells
from treeforge.kernels.predict.lowered import BLOCK
from treeforge.progress import Verbose, run_on_rows

_TASK_ROWS = 1 << 16
_TASK_CELLS = 1 << 22  # of input or of output
_TILE_CELLS = 1 << 17
_MOST_TILE_CELLS = 1 << 30  # kernels hold a place in 32 bits
_SPARSE_TILE_ROWS = 16  # fewer would leave too few walks to overlap


class Tile(NamedTuple):
    """Rows `start` to `stop`; `cells.flat[row * row_step + column * column_step]` is a value."""

    start: int
    stop: int
    cells: NDArray[Any]
    row_step: int
    column_step: int


def _sparse_tiles(block: Any, start: int) -> Iterator[Tile]:
    n_rows, n_columns = block.shape
    fewest = min(_SPARSE_TILE_ROWS, _TASK_CELLS // n_columns)
    size = min(n_rows, max(1, fewest, _TILE_CELLS // n_columns))
    cells = np.zeros(size * n_columns)
    places = np.repeat(np.arange(n_rows) % size * n_columns, np.diff(block.indptr)) + block.indices
    for first in range(0, n_rows, size):
        last = min(first + size, n_rows)
        stored = slice(block.indptr[first], block.indptr[last])
        cells[places[stored]] = block.data[stored]
        yield Tile(start + first, start + last, cells, n_columns, 1)
        cells[places[stored]] = 0.0


def tiles(
    source: Source, start: int, stop: int, min_rows: int = BLOCK, keeps_float32: bool = False
) -> Iterator[Tile]:
    """Rows `start` to `stop` of `source` as float64, or with `keeps_float32` as a matrix has them.

    A tile is valid until the next one is asked for.
    """
    block = source.block(start, stop)
    if source.is_sparse:
        yield from _sparse_tiles(block, start)
        return
    n_columns = source.n_columns
    size = max(min_rows, _TILE_CELLS // n_columns // BLOCK * BLOCK)
    size = max(1, min(size, _MOST_TILE_CELLS // n_columns))
    dtype = block.dtype if keeps_float32 and type(block) is not list else np.float64
    room = np.empty(min(size, stop - start) * n_columns, dtype)
    for first in range(0, stop - start, size):
        last = min(first + size, stop - start)
        if type(block) is list:
            cells, by_column = copy_cells([column[first:last] for column in block], room), True
        else:
            by_column = block.strides[0] < block.strides[1]
            cells = block[first:last].T if by_column else block[first:last]
            if cells.dtype != dtype or not cells.flags.c_contiguous:
                cells = copy_cells(cells, room)
        steps = (1, last - first) if by_column else (n_columns, 1)
        yield Tile(start + first, start + last, cells, *steps)


def as_one_tile(source: Source, keeps_float32: bool) -> tuple[NDArray[Any], int, int]:
    """The cells and steps of a few dense rows. Setting up `tiles` would outlast their walk."""
    block = source.block(0, source.n_rows)
    if type(block) is list:
        return np.array(block, np.float64), 1, source.n_rows
    return np.ascontiguousarray(block, None if keeps_float32 else np.float64), source.n_columns, 1


def for_row_ranges(
    work: Callable[[int, int], None], n_rows: int, row_cells: int, n_threads: int, verbose: Verbose
) -> None:
    """Call `work(start, stop)` on ranges that cover the rows, the same number for each thread."""
    if n_rows == 0:
        return
    largest = max(BLOCK // 2, min(_TASK_ROWS, _TASK_CELLS // row_cells))
    rounds = -(-n_rows // (largest * n_threads))
    size = -(-n_rows // (rounds * n_threads))
    run_on_rows(work, n_rows, size, n_threads, verbose)
