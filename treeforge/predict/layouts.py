"""Choose the walker for a batch. A faster one is built once enough rows have come to repay it."""

import numpy as np

from treeforge.data.source import Source
from treeforge.kernels.predict.categories import (
    TABLE_WORDS_PER_ENTRY,
    follow_categories,
    lower_categories,
)
from treeforge.kernels.predict.descent import descend
from treeforge.kernels.predict.lowered import FLAG_BITS, Lowered, lower
from treeforge.kernels.predict.outputs import Outputs
from treeforge.kernels.trees import KIND, MULTIWAY
from treeforge.lazy import cached_property
from treeforge.model.forest import Forest
from treeforge.model.narrowing import return_free_memory
from treeforge.predict.crowns import build_crown
from treeforge.predict.shapes import largest_tree, tree_groups
from treeforge.predict.values import join_tables, table_by_record, tabulate_values
from treeforge.predict.walkers import (
    CrownWalker,
    FractionalWalker,
    LoweredWalker,
    SparseWalker,
    StoredWalker,
    Walker,
)
from treeforge.threads import ordered_map, thread_count

_SMALL_FOREST = 20_000  # nodes; lowering these is quicker than loading the stored walker
LARGE_FOREST = 500_000  # nodes; a larger forest narrows its own arrays once it is lowered
_ROWS_PER_CALL = 32  # the least that a call counts for, so that single rows add up
_ROWS_PER_NODE_TO_LOWER = 0.1  # of one tree
_ROWS_PER_NODE_TO_CROWN = 2
_ROWS_TO_CROWN = 4096
_MIN_CROWN_ROWS = 64
_SAMPLE_ROWS = 64

LeafFinder = StoredWalker | LoweredWalker | SparseWalker


class Layouts:
    """What has been derived from a forest so far. Threads may share it: at worst, two build."""

    def __init__(self, forest: Forest, hard_voting: bool) -> None:
        self._forest, self._hard_voting, self._rows_seen = forest, hard_voting, 0
        tree_size = forest.node_count // len(forest)
        walks_stored = forest.node_count >= _SMALL_FOREST and not hard_voting
        self._rows_to_lower = _ROWS_PER_NODE_TO_LOWER * tree_size * walks_stored
        self._rows_to_crown = max(_ROWS_TO_CROWN, _ROWS_PER_NODE_TO_CROWN * tree_size)
        self._stored: StoredWalker | None = StoredWalker(forest)
        self._lowered: LoweredWalker | None = None
        self.for_large_batches: Walker | None = None
        self._sparse: SparseWalker | None = None
        self._may_try_sparse = len(forest.arrays["levels"]) == 0
        self._needs_room = False

    @cached_property
    def fractional(self) -> FractionalWalker:
        """The walker for a fractional forest's values."""
        return FractionalWalker(self._forest, self._hard_voting)

    def lowered(self, n_jobs: int | None = 1) -> LoweredWalker:
        """The walker of lowered trees, built now if need be."""
        if self._lowered is None:
            built = lower_forest(self._forest, self._hard_voting, thread_count(n_jobs))
            self._lowered, self._stored, self._needs_room = LoweredWalker(*built), None, True
        return self._lowered

    def _from_roots(self, source: Source, n_jobs: int | None) -> LeafFinder:
        if (stored := self._stored) and self._rows_seen < self._rows_to_lower:
            return stored
        if not source.is_sparse:
            return self.lowered(n_jobs)
        # The first sizable batch decides whether the sparse walker pays.
        if self._may_try_sparse and source.n_rows >= _SAMPLE_ROWS:
            walker, self._may_try_sparse = SparseWalker(self._forest, self._hard_voting), False
            self._sparse = walker if walker.pays_for(source.block(0, _SAMPLE_ROWS)) else None
        return self._sparse or self.lowered(n_jobs)

    def _crowned(self, n_jobs: int | None) -> Walker:
        if self.for_large_batches is None:
            walker = self.lowered(n_jobs)
            crown = build_crown(self._forest, walker.lowered)
            crowned = CrownWalker(self._forest, crown, walker.outputs) if crown else walker
            self.for_large_batches, self._needs_room = crowned, True
        return self.for_large_batches

    def _make_room(self) -> None:
        self._needs_room = False
        if self._forest.node_count >= LARGE_FOREST and not self._forest.fractional:
            self._forest.shrink()
            return_free_memory()

    def for_leaves(self, source: Source, n_jobs: int | None) -> LeafFinder:
        """The walker that should find the leaves of these rows."""
        self._rows_seen += max(source.n_rows, _ROWS_PER_CALL)
        walker = self._from_roots(source, n_jobs)
        if self._needs_room:
            self._make_room()
        return walker

    def for_values(self, source: Source, n_jobs: int | None) -> Walker:
        """The walker that should predict these rows."""
        if self._forest.fractional:
            return self.fractional
        self._rows_seen += max(source.n_rows, _ROWS_PER_CALL)
        is_large = source.n_rows >= _MIN_CROWN_ROWS and not source.is_sparse
        is_repaid = is_large and self._rows_seen >= self._rows_to_crown
        walker = self._crowned(n_jobs) if is_repaid else self._from_roots(source, n_jobs)
        if self._needs_room:
            self._make_room()
        return walker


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
