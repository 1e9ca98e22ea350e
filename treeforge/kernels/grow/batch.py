"""Grow several trees in one call, so that small ones do not wait for the interpreter."""

from collections.abc import Callable

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct
from treeforge.kernels.grow.order import add_root, plant_rows
from treeforge.kernels.grow.state import DONE, FULL, Draft, Grower
from treeforge.kernels.split.data import Columns
from treeforge.kernels.trees import TreeArrays


class TreeBatch(Struct):
    """Trees to grow, each with its own part of `weights` and `features`; and the finished ones."""

    seeds: I64s
    weights: F64s
    features: I32s
    feature_start: I64s
    grow: Callable[[Grower], int]
    finish: Callable[[Draft, Columns, TreeArrays, int], None]
    trees: TreeArrays
    n_finished: int
    is_planted: bool


@inline
def _can_take(trees: TreeArrays, tree: int, draft: Draft) -> bool:
    return (
        (trees.node_start[tree] + draft.n_nodes <= len(trees.flags))
        & (trees.level_start[tree] + draft.n_codes <= len(trees.levels))
        & (trees.record_start[tree] + draft.n_nodes <= len(trees.rows))
        & (trees.entry_start[tree] + draft.n_entries <= len(trees.entry_value))
    )


@kernel
def grow_batch(grower: Grower, batch: TreeBatch) -> int:
    """Returns early as the kernels in `order` do; FULL also when `batch.trees` is."""
    n_rows, starts = len(batch.weights) // len(batch.seeds), batch.feature_start
    for tree in range(batch.n_finished, len(batch.seeds)):
        if not batch.is_planted:
            plant_rows(grower, batch.weights[tree * n_rows : (tree + 1) * n_rows])
            grower.splitter.options.features = batch.features[starts[tree] : starts[tree + 1]]
            add_root(grower, batch.seeds[tree])
            batch.is_planted = True
        status = batch.grow(grower)
        if status != DONE:
            return status
        if not _can_take(batch.trees, tree, grower.draft):
            return FULL
        batch.finish(grower.draft, grower.splitter.columns, batch.trees, tree)
        batch.n_finished, batch.is_planted = tree + 1, False
    return DONE
