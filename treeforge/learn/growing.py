"""Grow many trees on many threads, or one tree's subtrees on many threads."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from treeforge.kernels.grow.batch import TreeBatch, grow_batch
from treeforge.kernels.grow.finish import finish
from treeforge.kernels.grow.order import start_tree
from treeforge.kernels.grow.state import NODE, START, STOP, TASK_WORDS, Draft, Grower
from treeforge.kernels.trees import TreeArrays
from treeforge.learn.builder import Builder, filled_arrays
from treeforge.learn.c45.growing import splits_rows
from treeforge.learn.grafting import graft
from treeforge.learn.monotonic import make_monotonic
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import SPLITS, Sampling, derive_seed
from treeforge.learn.training import Training
from treeforge.model.forest import Arrays, Forest, join_arrays
from treeforge.progress import Progress, Verbose
from treeforge.threads import ordered_map, shrinking_shares

_BATCH_CELLS = 50_000, 200_000
_FEWEST_DEFERRED_ROWS = 64
_CELLS_PER_THREAD = 100_000  # less work than this does not repay starting a thread


def _grow_batch(builder: Builder, numbers: range) -> TreeArrays:
    training, sampling = builder.training, builder.sampling
    grower, room = builder.growers.take(builder.new_grower, True), builder.weights.take(np.empty, 0)
    if len(room) < len(numbers) > 1:
        room = np.empty((len(numbers), sampling.n_rows))
    # One tree's weights are read before its first split writes to that place.
    odd_half = grower.rows.weight[None, grower.rows.half :]
    weights = room[: len(numbers)] if len(room) else odd_half[:, : sampling.n_rows]
    for tree, own in zip(numbers, weights, strict=True):
        sampling.row_weights(tree, training.y, own)
    features = [sampling.features(tree, training.source.n_columns) for tree in numbers]
    batch = TreeBatch(
        seeds=np.array([derive_seed(sampling.seed, tree, SPLITS) for tree in numbers]),
        weights=weights,
        features=np.concatenate(features),
        feature_start=np.array([0, *accumulate(map(len, features))]),
        grow=builder.grow,
        finish=finish,
        trees=builder.room_for(grower.draft, len(numbers)),
    )
    builder.run(grow_batch, grower, batch)
    builder.growers.give_back(grower)
    builder.weights.give_back(room)
    return batch.trees


def grow_in(builder: Builder, trees: range, verbose: Verbose = False) -> Forest:
    """Grow the trees with these numbers. A tree does not depend on which others are grown."""
    training = builder.training
    n_threads = max(1, min(training.n_threads, builder.cells * len(trees) // _CELLS_PER_THREAD))
    tree_cells = builder.cells + training.source.n_columns
    fewest, most = (max(1, cells // tree_cells) for cells in _BATCH_CELLS)
    tasks = list(shrinking_shares(trees, 2 * n_threads, fewest if n_threads > 1 else most, most))

    def grown() -> Iterator[Arrays]:
        with Progress(len(trees), "trees", verbose) as progress:
            for batch in ordered_map(partial(_grow_batch, builder), tasks, n_threads):
                progress.advance(len(batch.node_start) - 1)
                yield filled_arrays(batch)
                builder.outputs.give_back(batch)  # it has been copied by now

    forest, recipe = builder.forest(join_arrays(grown(), len(trees))), builder.wiring.recipe
    return make_monotonic(forest, recipe.monotonic_cst, recipe.fits_monotonic_leaves, n_threads)


def grow_forest(
    training: Training, recipe: Recipe, sampling: Sampling, trees: range, verbose: Verbose = False
) -> Forest:
    """`grow_in` a builder of their own."""
    with Builder(training, recipe, sampling) as builder:
        return grow_in(builder, trees, verbose)


def _grow_deferred(builder: Builder, top: Grower, verbose: Verbose) -> None:
    """Grow the subtrees that `top` left out, largest first, and graft them on."""
    tasks = top.queue.deferred[: top.queue.n_deferred * TASK_WORDS].reshape(-1, TASK_WORDS)
    tasks = tasks[np.argsort(tasks[:, START] - tasks[:, STOP], kind="stable")]
    sizes, training = (tasks[:, STOP] - tasks[:, START]).tolist(), builder.training
    top.queue.update({"n_deferred": 0, "max_deferred_rows": 0})

    def grow_subtree(index: int) -> tuple[Draft, int]:
        grower = builder.growers.take(builder.new_grower, False)
        grower.rows, grower.min_gain = top.rows, top.min_gain  # subtrees own disjoint ranges
        grower.splitter.options.min_weight = top.splitter.options.min_weight
        grower.splitter.options.features = builder.sampling.features(0, training.source.n_columns)
        grower.queue.tasks[:TASK_WORDS] = tasks[index]
        root = grower.draft, grower.draft.n_nodes
        start_tree(grower, np.empty(0), derive_seed(builder.sampling.seed, index + 1, SPLITS))
        builder.run(builder.grow, grower)
        builder.growers.give_back(grower)
        return root

    roots: list[tuple[Draft, int]] = []
    with Progress(sum(sizes), "rows", verbose) as progress:
        for root in ordered_map(grow_subtree, range(len(tasks)), training.n_threads, len(tasks)):
            progress.advance(sizes[len(roots)])
            roots.append(root)
    graft(top.draft, tasks[:, NODE], roots)


def grow_tree(
    training: Training, recipe: Recipe, sampling: Sampling, verbose: Verbose = False
) -> Forest:
    """Grow one tree. It is cut into subtrees by size alone, so threads do not change it.

    Its nodes hold their rows' own values, also under monotonic constraints: see `constrain_tree`.
    """
    with Builder(training, recipe, sampling) as builder:
        top = builder.new_grower(with_rows=True)
        top.splitter.options.features = sampling.features(0, training.source.n_columns)
        start_tree(top, sampling.row_weights(0, training.y), derive_seed(sampling.seed, 0, SPLITS))
        is_divisible = recipe.max_leaf_nodes is None and not (recipe.c45 and splits_rows(training))
        if builder.is_worth_sharing and is_divisible:
            n_rows = int(top.queue.tasks[STOP])
            top.queue.min_deferred_rows = max(n_rows // 64, _FEWEST_DEFERRED_ROWS)
            top.queue.max_deferred_rows = n_rows * 3 // 8
        builder.run(builder.grow, top)
        builder.growers.give_back(top)
        if top.queue.n_deferred:
            _grow_deferred(builder, top, verbose)
        trees = builder.room_for(top.draft, 1)
        finish(top.draft, training.columns, trees, 0)
        return builder.forest(filled_arrays(trees))
