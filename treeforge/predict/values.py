"""Build the table of the values that a forest's nodes predict."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.outputs import Outputs, tabulate
from treeforge.model.forest import Forest

_NARROW = 4  # a row this wide is one vector add
_CELLS_PER_ENTRY = 6  # adding a dense row beats adding its entries up to this sparsity


def tabulate_values(forest: Forest, hard_voting: bool) -> tuple[Outputs, NDArray[np.int32]]:
    """The table, and for each leaf or multiway node its row in its tree's part of the table."""
    width, unit_rows = forest.width, len(forest) * forest.width
    n_entries = unit_rows + len(forest.arrays["entry_value"])
    outputs = Outputs(
        width=width,
        stride=width,
        first_row=np.empty(len(forest), np.int64),
        row_start=np.empty(unit_rows + len(forest.arrays["rows"]) + 2, np.int64),
        column=np.empty(n_entries, np.uint16),
        value=np.empty(n_entries),
    )
    vote_ends = np.cumsum(forest.n_classes if hard_voting else (), dtype=np.int64)
    row_of_node = np.empty(forest.node_count, np.int32)
    n_rows = tabulate(forest.native, vote_ends, outputs, row_of_node)
    starts = outputs.row_start = outputs.row_start[: n_rows + 1]
    lanes = 1 if width <= 2 else 4 if width <= 8 else 16
    stride = -(-width // lanes) * lanes
    if width <= _NARROW or n_rows * stride <= _CELLS_PER_ENTRY * starts[-1]:
        outputs.allocate({"dense": n_rows * stride}, zeroed=True)
        dense, outputs.stride = outputs.dense, stride
        places = np.repeat(np.arange(0, len(dense), stride), np.diff(starts))
        dense[places + outputs.column[: starts[-1]]] = outputs.value[: starts[-1]]
    return outputs, row_of_node


def tabulate_predictions(outputs: Outputs, forest: Forest, is_voting: bool) -> NDArray[np.float64]:
    """For each row of the table and each output: its number, or the class that it votes for."""
    n_classes, starts = np.array(forest.n_classes), outputs.row_start
    columns = outputs.column[: starts[-1]]
    output = np.repeat(np.arange(len(n_classes)), n_classes)[columns]
    first_column = np.cumsum(n_classes) - n_classes
    table = np.zeros((len(starts) - 1, len(n_classes)))
    table[np.repeat(np.arange(len(table)), np.diff(starts)), output] = (
        columns - first_column[output] if is_voting else outputs.value[: starts[-1]]
    )
    return table
