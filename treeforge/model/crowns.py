"""Build and run the byte layout with which `treeforge.kernels.crown` predicts large batches."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.compact import Compact, shorten_nodes
from treeforge.kernels.crown import FAN, Crown, add_crowned_answers, encode_tile
from treeforge.kernels.crown_layout import EXITS, CrownLayout, lay_out_crowns
from treeforge.kernels.descent import BLOCK
from treeforge.kernels.lowering import Lowered
from treeforge.kernels.memory import aligned_empty
from treeforge.kernels.outputs import Outputs
from treeforge.kernels.trees import NO_FEATURE
from treeforge.model.forest import Forest
from treeforge.model.tiles import Tile

_MAX_FEATURES = 4096  # a block of short keys is then 8 MB
_MIN_TREES = 3
_FEATURES_PER_TREE = 6  # a crown saves about as much as encoding so many features costs
_WALKS_BETWEEN_PAUSES = 1 << 22  # so that Ctrl-C is heard
_RANKS_PER_BYTE = 255


def _search_levels(thresholds: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """A search tree over sorted thresholds, root first. Each level ends in +inf."""
    levels = [thresholds]
    while True:
        padding = np.full(FAN - len(levels[0]) % FAN, np.inf)
        levels[0] = np.concatenate([levels[0], padding])
        if len(levels[0]) == FAN:
            return levels
        levels.insert(0, levels[0][FAN - 1 : -1 : FAN])


def _lay_out(forest: Forest, answer_of_node: NDArray[np.int32]) -> CrownLayout:
    layout, n_trees = CrownLayout(), len(forest)
    by_test = ("first_exit", "right_exit", "feature", "value", "is_level", "gaps_go_right")
    layout.allocate(dict.fromkeys((*by_test, "exit_node", "exit_answer"), n_trees * EXITS))
    layout.allocate({"test_start": n_trees + 1, "is_whole": n_trees})
    weights = np.empty(np.diff(forest.arrays["node_start"]).max())
    lay_out_crowns(forest.native, answer_of_node, layout, weights)
    return layout


def _link_bits(forest: Forest) -> int:
    return (2 * forest.n_features - 1).bit_length()


def _used_features(forest: Forest) -> NDArray[np.int64]:
    is_used = np.zeros(forest.n_features - NO_FEATURE, bool)  # leaves mark a spare place
    is_used[forest.arrays["feature"]] = True
    return np.flatnonzero(is_used[:NO_FEATURE])


def build_crown(
    forest: Forest, lowered: Lowered, answer_of_node: NDArray[np.int32]
) -> Crown | None:
    """The crowns of all trees; None if too few trees would share the cost of encoding a row."""
    fits_compact_nodes = int(np.diff(lowered.start).max()) << _link_bits(forest) < 2**31
    if len(forest) < _MIN_TREES or forest.n_features > _MAX_FEATURES or not fits_compact_nodes:
        return None
    features = _used_features(forest)
    if len(features) > _FEATURES_PER_TREE * len(forest):
        return None
    layout = _lay_out(forest, answer_of_node)
    tests = slice(layout.test_start[-1])
    value, is_level = layout.value[tests], layout.is_level[tests].view(bool)
    index = features.searchsorted(layout.feature[tests])
    by_feature = np.split(index.argsort(), np.bincount(index, minlength=len(features)).cumsum())[
        :-1
    ]

    rank, levels, search_start = np.empty(len(value), np.int64), [], [0]
    for chosen in by_feature:
        # A level is the one code above the threshold before it and up to its own.
        thresholds = np.union1d(value[chosen], value[chosen][is_level[chosen]] - 1)
        rank[chosen] = thresholds.searchsorted(value[chosen])
        levels += _search_levels(thresholds)
        search_start.append(len(levels))

    byte = np.where(is_level, 0, rank % _RANKS_PER_BYTE)
    keys = index << 34 | (rank - byte) << 2 | is_level << 1 | layout.gaps_go_right[tests]
    columns, test_column = np.unique(keys, return_inverse=True)
    compact, is_whole = (
        Compact(lowered=lowered, link_bits=_link_bits(forest)),
        layout.is_whole.all(),
    )
    if not is_whole:
        compact.words = np.empty(2 * lowered.start[-1], np.int32)
        shorten_nodes(compact)
    return Crown(
        layout=layout,
        compact=compact,
        n_key_columns=0 if is_whole else forest.n_features,
        test_column=test_column.astype(np.int32),
        test_byte=byte.astype(np.uint8),
        feature=features.astype(np.int64),
        search_start=np.array(search_start),
        column_start=(columns >> 34).searchsorted(np.arange(len(features) + 1)),
        search_trees=np.concatenate([np.empty(0), *levels]),
        level_start=np.cumsum([0, *map(len, levels)]),
        first_rank=columns >> 2 & 0xFFFFFFFF,
        is_level=(columns >> 1 & 1).astype(np.uint8),
        gaps_go_right=(columns & 1).astype(np.uint8),
    )


def add_through_crown(
    crown: Crown, outputs: Outputs, tile: Tile, totals: NDArray[np.float64]
) -> None:
    """Add all trees' answers to `totals`."""
    n_rows, n_trees = len(totals), len(outputs.first_row)
    blocks = aligned_empty((n_rows + BLOCK) * len(crown.first_rank), np.uint8)
    keys = aligned_empty((n_rows + BLOCK) * crown.n_key_columns, np.int32)
    encode_tile(crown, *tile[2:], n_rows, blocks, keys)
    group = max(1, _WALKS_BETWEEN_PAUSES // n_rows)
    for first in range(0, n_trees, group):
        trees = (first, min(first + group, n_trees))
        add_crowned_answers(crown, outputs, *trees, blocks, keys, *tile[2:], totals)
