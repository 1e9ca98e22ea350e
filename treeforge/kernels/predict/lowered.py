"""The layout that batches and single rows walk: two 32-bit words for each node of the forest.

| Node | First word | Second word, the *link* |
|---|---|---|
| leaf | its row in its tree's table of values | 0 |
| threshold | the threshold, see `rounding` | step, feature, `COMPARES`, `MISSING_GOES_RIGHT` |
| categorical | its categories, see `categories` | step, feature, `MISSING_GOES_RIGHT` |

The step leads from the node to its first child. Nodes keep their positions in the forest's arrays.
"""

from collections.abc import Callable

from treeforge._jit.compile import inline
from treeforge._jit.memory import F32s, F64s, I32s, I64s, Struct

MISSING_GOES_RIGHT, COMPARES = 1, 2
FLAG_BITS = 2
LOW_HALF = 0xFFFFFFFF
BLOCK = 512  # rows that are worked on together

# A walk takes one row down one tree. Its id is its row << WALK_BITS | its number.
WALK_BITS = 12
MAX_WALKS = 1 << WALK_BITS

Cells = tuple[F32s, int, int, F64s, int, int]
"""Rows as float32 and as float64, each with its steps from row to row and from column to column.

One of the two may be empty. If neither is, the float32 are the float64 rounded to odd.
"""


class Lowered(Struct):
    """A forest in this layout."""

    start: I64s  # by tree
    words: I32s
    step_shift: int
    feature_mask: int
    features: I32s  # by node, and only if a link has no room for its feature
    thresholds: F64s  # in full, by half the position of the node's first child
    tables: I32s  # for nodes whose categories do not fit a word
    origin: I32s  # for each leaf after the forest's own nodes: the multiway node that it stands for
    has_categories: bool
    follow_categories: Callable[["Lowered", Cells, I32s, I32s, I32s, F32s], None]
    descend: Callable[["Lowered", Cells, I32s, I32s, bool, I32s], None]


@inline
def feature_of(lowered: Lowered, node: int, link: int) -> int:
    """The column that a node with this link reads; the first for a leaf."""
    if len(lowered.features):
        return lowered.features[node]
    return link >> FLAG_BITS & lowered.feature_mask


@inline
def step_of(lowered: Lowered, link: int) -> int:
    """How far after a node its first child lies."""
    return (link & LOW_HALF) >> lowered.step_shift


@inline
def cell_in_full(cells: Cells, walk_id: int, feature: int) -> float:
    """A value as the caller gave it."""
    singles, single_row_step, single_column_step, doubles, row_step, column_step = cells
    row = walk_id >> WALK_BITS
    if len(doubles):
        return doubles[row * row_step + feature * column_step]
    return singles[row * single_row_step + feature * single_column_step]
