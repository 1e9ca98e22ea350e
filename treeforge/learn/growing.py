"""Run the growing kernels: many trees on many threads, or one tree's subtrees on many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from treeforge.kernels.grow.finish import finish
from treeforge.kernels.grow.order import grow_best_first, grow_depth_first, plant, restart
from treeforge.kernels.grow.state import DONE, FULL, NODE, START, STOP, TASK_WORDS, Draft, Grower
from treeforge.kernels.trees import TreeArrays
from treeforge.learn.contest import check_room, row_room, splits_rows
from treeforge.learn.grafting import copy_draft, graft
from treeforge.learn.pruning import prune_forest
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import SPLITS, Sampling, derive_seed
from treeforge.learn.strategies import make_targets
from treeforge.learn.training import Training
from treeforge.learn.workspace import Plan, enlarge, make_grower, make_room, make_rows
from treeforge.model.forest import ARRAY_GROUPS, Arrays, Forest, join_arrays
from treeforge.progress import Progress, Verbose
from treeforge.threads import ordered_map

_ROWS_PER_BATCH = 1 << 17  # trees on few rows are grown in batches, to spare the interpreter
_BATCHES_PER_THREAD = 3
_CELLS_PER_THREAD = 10_000  # less work than this does not repay starting a thread
_MIN_SHARED_CELLS = 60_000


class _Nursery:
    """Gives each thread its own grower, and stops them all when the fit is left."""

    def __init__(self, training: Training, recipe: Recipe, sampling: Sampling) -> None:
        targets = make_targets(training, recipe, sampling.has_whole_weights)
        self.plan, self.sampling = Plan(training, recipe, targets), sampling
        self.cells = training.source.n_rows * self.plan.search_parts["max_features"]
        self._local, self.is_abandoned = threading.local(), False

    def grower(self) -> Grower:
        if not hasattr(self._local, "grower"):
            self._local.grower = make_grower(self.plan)
        return self._local.grower

    def plant(self, grower: Grower, tree: int) -> None:
        recipe, training, search = self.plan.recipe, self.plan.training, grower.search
        if "rows" not in vars(grower):
            grower.rows = make_rows(row_room(training, recipe))
        weight = plant(grower, self.sampling.row_weights(tree, training.y))
        search.min_weight = recipe.min_weight_fraction_leaf * weight
        grower.min_gain = recipe.min_impurity_decrease * weight
        search.features = self.sampling.features(tree, training.source.n_columns)

    def grow(self, grower: Grower, seed: int) -> None:
        """Grow from the grower's first task until no task is left."""
        limit = self.plan.recipe.max_leaf_nodes
        grow = grow_depth_first if limit is None else grow_best_first
        restart(grower, seed, (limit or 1) - 1)
        while (status := grow(grower)) != DONE:
            if self.is_abandoned:
                raise InterruptedError
            if status == FULL:
                make_room(grower)
        if self.plan.recipe.c45:
            check_room(self.plan.training, self.plan.recipe, grower.search.contest)


@contextmanager
def _nursery(training: Training, recipe: Recipe, sampling: Sampling) -> Iterator[_Nursery]:
    nursery = _Nursery(training, recipe, sampling)
    try:
        yield nursery
    finally:
        nursery.is_abandoned = True


class _Harvest:
    """Finished trees, end to end."""

    def __init__(self, plan: Plan, n_trees: int) -> None:
        self._columns, self._n_trees, self._count = plan.training.columns, n_trees, 0
        self._trees = TreeArrays(**{name: np.zeros(n_trees + 1, np.int64) for name in ARRAY_GROUPS})
        self._room = [0] * len(ARRAY_GROUPS)

    def add(self, draft: Draft) -> None:
        sizes = (draft.n_nodes, draft.n_levels, draft.n_nodes, draft.n_entries)
        if not self._count:
            for size, group in zip(sizes, ARRAY_GROUPS.values(), strict=True):
                self._trees.allocate(dict.fromkeys(group, size * (2 * self._n_trees - 1)))
            self._room = [size * (2 * self._n_trees - 1) for size in sizes]
        self._room = [room - size for room, size in zip(self._room, sizes, strict=True)]
        if min(self._room) < 0:
            for size, (start, group) in zip(sizes, ARRAY_GROUPS.items(), strict=True):
                enlarge(self._trees, tuple(group), getattr(self._trees, start)[self._count] + size)
        finish(draft, self._columns, self._trees, self._count, np.empty(2 * sizes[0], np.int32))
        self._count += 1

    def arrays(self) -> Arrays:
        arrays = {}
        for start_name, group in ARRAY_GROUPS.items():
            starts = arrays[start_name] = getattr(self._trees, start_name)
            arrays.update({name: getattr(self._trees, name)[: starts[-1]] for name in group})
        return arrays


def _as_forest(plan: Plan, arrays: Arrays) -> Forest:
    training = plan.training
    forest = Forest(arrays, training.source.n_columns, training.n_classes, plan.recipe.impurity)
    return prune_forest(forest, plan.recipe.ccp_alpha)


def grow_forest(
    training: Training, recipe: Recipe, sampling: Sampling, trees: range, verbose: Verbose = False
) -> Forest:
    """Grow the trees with these numbers. A tree does not depend on which others are grown."""
    with _nursery(training, recipe, sampling) as nursery:
        n_threads = max(1, min(training.n_threads, nursery.cells * len(trees) // _CELLS_PER_THREAD))
        fair_share = (
            len(trees) if n_threads == 1 else len(trees) // (_BATCHES_PER_THREAD * n_threads)
        )
        size = max(1, min(_ROWS_PER_BATCH // training.source.n_rows, fair_share))

        def grow_batch(batch: range) -> Arrays:
            grower, harvest = nursery.grower(), _Harvest(nursery.plan, len(batch))
            for tree in batch:
                nursery.plant(grower, tree)
                nursery.grow(grower, derive_seed(sampling.seed, tree, SPLITS))
                harvest.add(grower.draft)
            return harvest.arrays()

        def batches() -> Iterator[Arrays]:
            tasks = [trees[first : first + size] for first in range(0, len(trees), size)]
            with Progress(len(trees), "trees", verbose) as progress:
                for arrays in ordered_map(grow_batch, tasks, n_threads):
                    progress.advance(len(arrays["node_start"]) - 1)
                    yield arrays

        return _as_forest(nursery.plan, join_arrays(batches(), -(-len(trees) // size)))


def _grow_deferred(nursery: _Nursery, top: Grower, verbose: Verbose) -> Draft:
    """Grow the subtrees that `top` left out, largest first, and graft them on."""
    tasks = top.deferred[: top.n_deferred * TASK_WORDS].reshape(-1, TASK_WORDS)
    tasks = tasks[np.argsort(tasks[:, START] - tasks[:, STOP], kind="stable")]
    sizes, training = (tasks[:, STOP] - tasks[:, START]).tolist(), nursery.plan.training

    def grow_subtree(index: int) -> Draft:
        grower = nursery.grower()
        grower.rows, grower.min_gain = top.rows, top.min_gain  # subtrees own disjoint ranges
        grower.search.min_weight = top.search.min_weight
        grower.search.features = nursery.sampling.features(0, training.source.n_columns)
        grower.tasks[:TASK_WORDS] = tasks[index]
        nursery.grow(grower, derive_seed(nursery.sampling.seed, index + 1, SPLITS))
        return copy_draft(grower.draft)

    subtrees = []
    with Progress(sum(sizes), "rows", verbose) as progress:
        for subtree in ordered_map(grow_subtree, range(len(tasks)), training.n_threads):
            progress.advance(sizes[len(subtrees)])
            subtrees.append(subtree)
    return graft(top.draft, tasks[:, NODE], subtrees)


def grow_tree(
    training: Training, recipe: Recipe, sampling: Sampling, verbose: Verbose = False
) -> Forest:
    """Grow one tree. It is cut into subtrees by size alone, so threads do not change it."""
    with _nursery(training, recipe, sampling) as nursery:
        top, harvest = make_grower(nursery.plan), _Harvest(nursery.plan, 1)
        nursery.plant(top, 0)
        is_divisible = recipe.max_leaf_nodes is None and not splits_rows(training, recipe)
        if nursery.cells >= _MIN_SHARED_CELLS and is_divisible:
            n_rows = int(top.tasks[STOP])
            top.min_deferred_rows, top.max_deferred_rows = n_rows // 64, n_rows * 3 // 8
        nursery.grow(top, derive_seed(sampling.seed, 0, SPLITS))
        harvest.add(_grow_deferred(nursery, top, verbose) if top.n_deferred else top.draft)
        return _as_forest(nursery.plan, join_arrays([harvest.arrays()]))
