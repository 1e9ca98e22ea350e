"""Choose the walker for a batch. A faster one is built once enough rows have come to repay it."""

from treeforge.data.source import Source
from treeforge.lazy import cached_property
from treeforge.model.forest import Forest
from treeforge.model.narrowing import return_free_memory
from treeforge.predict.crowns import build_crown
from treeforge.predict.lowering import lower_forest
from treeforge.predict.walkers import (
    CrownWalker,
    FractionalWalker,
    LoweredWalker,
    SparseWalker,
    StoredWalker,
    Walker,
)
from treeforge.threads import thread_count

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
