"""Encoded rows of one partition, and the training set that many such pieces make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treeforge.data.schema import numeric_schema
from treeforge.data.source import bind
from treeforge.data.targets import encode_classes, encode_numbers, find_labels
from treeforge.distributed.survey import FrameLayout
from treeforge.learn.training import Training

_ROW_BITS = 36


class Piece(NamedTuple):
    """`ids` ascend, and tell each row from all others in the frame."""

    ids: NDArray[np.int64]
    columns: list[NDArray[Any]]
    y: NDArray[Any]
    weights: NDArray[Any] | None


@dataclass(frozen=True)
class Draw:
    """Sample number `number`: a share `rate` of each partition, without replacement."""

    seed: int
    number: int
    rate: float

    def rows(self, partition: int, n_rows: int) -> NDArray[np.int64]:
        """The rows that it takes from a partition, in order. A task run twice takes the same."""
        generator = np.random.default_rng([self.seed, self.number, partition])
        size = min(n_rows, int(n_rows * self.rate + generator.random()))  # unbiased rounding
        return np.sort(generator.choice(n_rows, size, replace=False, shuffle=False))


def cut_piece(part: pd.DataFrame, partition: int, layout: FrameLayout, draw: Draw) -> Piece | None:
    """The rows that `draw` takes from a partition, if any."""
    rows = np.arange(len(part)) if draw.rate >= 1 else draw.rows(partition, len(part))
    if not len(rows):
        return None
    if len(rows) < len(part):
        part = part.take(rows)
    block = bind(layout.schema, part).block(0, len(rows))
    # Copies, since a view would keep the whole partition alive.
    columns = [np.array(cells) for cells in (block if isinstance(block, list) else block.T)]
    weights = None
    if layout.weight is not None:
        weights = part[layout.weight].to_numpy(np.float64, na_value=np.nan, copy=True)
    return Piece(rows + (partition << _ROW_BITS), columns, _targets(part, layout), weights)


def _targets(part: pd.DataFrame, layout: FrameLayout) -> NDArray[Any]:
    y = part[list(layout.targets)]
    if layout.classes is None:
        return encode_numbers(y)
    codes, found = encode_classes(y)
    for output, classes in enumerate(layout.classes):
        positions = find_labels(found[output], classes)
        if positions.min() < 0:
            raise ValueError(
                f"The target {layout.targets[output]!r} changed between two passes over the frame."
            )
        codes[:, output] = positions[codes[:, output]]
    return codes


@dataclass(frozen=True, eq=False)
class JoinedPieces:
    """Pieces end to end, with a row of `matrix` for each column."""

    ids: NDArray[np.int64]
    matrix: NDArray[Any]
    y: NDArray[Any]
    weights: NDArray[np.float64] | None

    def training(self, layout: FrameLayout, n_threads: int) -> Training:
        """These rows as a fit takes them."""
        source = bind(numeric_schema(layout.schema.names, named=False), self.matrix.T)
        return Training(layout.schema, source, self.y, layout.classes, n_threads)


def assemble(pieces: Sequence[Piece | None]) -> JoinedPieces:
    """Join the pieces in order."""
    found = [piece for piece in pieces if piece is not None]
    if not found:
        raise ValueError("A sample came out empty. Raise sample_rows or max_samples.")
    ids = np.concatenate([piece.ids for piece in found])
    is_narrow = all(cells.dtype == np.float32 for piece in found for cells in piece.columns)
    matrix = np.empty((len(found[0].columns), len(ids)), np.float32 if is_narrow else np.float64)
    for position, cells in enumerate(matrix):
        np.concatenate([piece.columns[position] for piece in found], out=cells)
    y = np.concatenate([piece.y for piece in found])
    weights = [piece.weights for piece in found if piece.weights is not None]
    return JoinedPieces(ids, matrix, y, np.concatenate(weights) if weights else None)
