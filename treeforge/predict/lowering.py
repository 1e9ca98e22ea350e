"""Build the layout of `treeforge.kernels.predict.lowered`, and the table that its leaves index."""

import numpy as np

from treeforge.kernels.predict.categories import (
    TABLE_WORDS_PER_ENTRY,
    follow_categories,
    lower_categories,
)
from treeforge.kernels.predict.descent import descend
from treeforge.kernels.predict.lowered import FLAG_BITS, Lowered
from treeforge.kernels.predict.lowering import lower
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.trees import KIND, MULTIWAY
from treeforge.model.forest import Forest
from treeforge.predict.shapes import largest_tree, tree_groups
from treeforge.predict.values import join_tables, table_by_record, tabulate_values
from treeforge.threads import ordered_map

_LINK_BITS = 32
_BY_RECORD = np.empty(0, np.int32)


def _room_for(forest: Forest) -> Lowered:
    start, n_nodes = forest.arrays["node_start"], forest.node_count
    has_categories = len(forest.arrays["levels"]) > 0
    n_multiway = (
        np.count_nonzero(forest.arrays["flags"] & KIND == MULTIWAY) if has_categories else 0
    )
    feature_bits = (forest.n_features - 1).bit_length()
    step_bits = largest_tree(forest).bit_length()
    holds_features = FLAG_BITS + feature_bits + step_bits <= _LINK_BITS
    feature_bits *= holds_features
    return Lowered(
        start=start,
        words=np.empty(2 * (n_nodes + n_multiway), np.int32),
        step_shift=FLAG_BITS + feature_bits,
        feature_mask=(1 << feature_bits) - 1,
        features=np.zeros(0 if holds_features else n_nodes + n_multiway, np.int32),
        thresholds=np.empty(n_nodes // 2 + 1),
        origin=np.empty(n_multiway, np.int32),
        has_categories=has_categories,
        descend=descend,
    )


def lower_forest(forest: Forest, hard_voting: bool, n_threads: int = 1) -> tuple[Lowered, Outputs]:
    """The forest as batches and single rows walk it."""
    lowered, groups = _room_for(forest), tree_groups(forest)
    is_by_record = max(forest.n_classes) == 1 and not hard_voting

    def lower_group(group: tuple[int, int]) -> Outputs | None:
        trees = forest.select(*group) if len(groups) > 1 else forest
        table, rows = (None, _BY_RECORD) if is_by_record else tabulate_values(trees, hard_voting)
        lower(trees.native, lowered.start[group[0]], rows, lowered)
        return table

    tables = [table for table in ordered_map(lower_group, groups, n_threads) if table is not None]
    if lowered.has_categories:
        lowered.tables = np.empty(TABLE_WORDS_PER_ENTRY * len(forest.arrays["levels"]), np.int32)
        if (n_words := lower_categories(forest.native, lowered)) < 0:
            raise ValueError("The trees list more categories than prediction can address.")
        lowered.tables = lowered.tables[:n_words].copy()
        lowered.follow_categories = follow_categories
    return lowered, table_by_record(forest) if is_by_record else join_tables(tables)
