"""Build the table of the values that a forest's nodes predict."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.outputs import Outputs, tabulate
from treeforge.model.forest import Forest

_NARROW = 4  # a row this wide is one vector add
_CELLS_PER_ENTRY = 6  # adding a dense row beats adding its entries up to this sparsity


def _stride(width: int) -> int:
    lanes = 1 if width <= 2 else 4 if width <= 8 else 16
    return -(-width // lanes) * lanes


def tabulate_values(forest: Forest, hard_voting: bool) -> tuple[Outputs, NDArray[np.int32]]:
    """The table in compressed rows, and each leaf's or multiway node's row in its tree's part."""
    width, unit_rows = forest.width, len(forest) * forest.width
    n_entries = unit_rows + len(forest.arrays["entry_value"])
    row_start = np.empty(unit_rows + len(forest.arrays["entry_count"]) + 2, np.int64)
    outputs = Outputs(
        width=width,
        stride=width,
        first_row=np.empty(len(forest), np.int64),
        row_start=row_start,
        column=np.empty(n_entries, np.uint16),
        value=np.empty(n_entries),
    )
    vote_ends = np.cumsum(forest.n_classes if hard_voting else (), dtype=np.int64)
    row_of_node = np.empty(forest.node_count, np.int32)
    n_rows = tabulate(forest.native, vote_ends, outputs, row_of_node)
    n_entries = row_start[n_rows]
    outputs.update(  # copies, so that the room for the worst case is given back
        {
            "row_start": row_start[: n_rows + 1].copy(),
            "column": outputs.column[:n_entries].copy(),
            "value": outputs.value[:n_entries].copy(),
        }
    )
    return outputs, row_of_node


def _dense_table(
    width: int, first_row: NDArray, counts: NDArray, columns: NDArray, values: NDArray
) -> Outputs:
    stride = _stride(width)
    outputs = Outputs(width=width, stride=stride, first_row=first_row)
    if len(values) == len(counts) * stride:
        outputs.dense = values
    else:
        outputs.allocate({"dense": len(counts) * stride}, zeroed=True)
        outputs.dense[np.arange(0, len(counts) * stride, stride).repeat(counts) + columns] = values
    return outputs


def table_by_record(forest: Forest) -> Outputs:
    """A regressor's table: a row for each record. It is mostly the forest's own array of values."""
    entries = (forest.arrays[name] for name in ("entry_count", "entry_column", "entry_value"))
    return _dense_table(forest.width, forest.arrays["record_start"][:-1], *entries)


def join_tables(parts: Sequence[Outputs]) -> Outputs:
    """One table from those of `tabulate_values`, in the form that is quicker to add up."""
    width, sizes = parts[0].width, [len(part.row_start) - 1 for part in parts]
    ends = np.cumsum(sizes)
    first_row = np.concatenate(
        [p.first_row + at for p, at in zip(parts, ends - sizes, strict=True)]
    )
    counts = np.concatenate([part.row_start[1:] - part.row_start[:-1] for part in parts])
    column = np.concatenate([part.column for part in parts])
    value = np.concatenate([part.value for part in parts])
    if width <= _NARROW or len(counts) * _stride(width) <= _CELLS_PER_ENTRY * len(value):
        return _dense_table(width, first_row, counts, column, value)
    starts = np.append(0, counts.cumsum())
    return Outputs(
        width=width, stride=width, first_row=first_row, row_start=starts, column=column, value=value
    )
