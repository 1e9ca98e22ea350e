"""What growing one tree and growing many have in common: growers for threads, and their output."""

from typing import Any, Self

import numpy as np

from treeforge._jit.compile import Kernel
from treeforge.kernels.criteria import criterion_named
from treeforge.kernels.grow.order import grow_best_first, grow_depth_first
from treeforge.kernels.grow.state import DONE, FULL, Draft, Grower
from treeforge.kernels.split.data import MAX_BINS, Columns, Targets
from treeforge.kernels.split.state import Extension
from treeforge.kernels.trees import TreeArrays
from treeforge.learn.c45.growing import check_room, make_chooser, row_room, splits_rows
from treeforge.learn.pruning import prune_forest
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.learn.wiring import Shape, wiring_for
from treeforge.learn.workspace import enlarge, make_grower, make_room, make_rows
from treeforge.model.forest import ARRAY_GROUPS, Arrays, Forest
from treeforge.threads import Spares, call_interruptibly

_MIN_SHARED_CELLS = 60_000
"""A smaller tree is not cut into subtrees for threads, and its grower serves the next such fit."""
_LIGHT_WEIGHT = 32
_ROW_CELLS = 4  # so that a kept grower of a narrow table stays small too
_NO_DATA = {"columns": Columns(), "targets": Targets()}

_SLOW_NODE_CELLS = 30_000_000  # kernels pause between nodes only, and such a root takes too long
_SLOW_CELL = 200  # in ordinary cells: where features are sorted one by one


def _shape_of(training: Training, recipe: Recipe, sampling: Sampling) -> Shape:
    columns, source, weights = training.columns, training.source, sampling.given_weights
    is_whole = sampling.has_whole_weights and not (recipe.c45 and splits_rows(training))
    heaviest = 1.0 if sampling.n_draws is None else max(1.0, sampling.n_draws / sampling.n_rows)
    if is_whole and weights is not None:
        heaviest *= weights.max() / (1 if sampling.n_draws is None else min(1, weights.mean()))
    return Shape(
        source.n_rows,
        source.n_columns,
        bool(columns.is_sparse),
        bool(columns.is_mostly_zero),
        bool(columns.has_missing),
        columns.max_category_rank,
        32 - int(columns.n_values.max() - 1).bit_length(),
        int(np.minimum(columns.n_bins, MAX_BINS).sum()) // source.n_columns,
        training.n_classes,
        is_whole,
        is_whole and heaviest <= _LIGHT_WEIGHT,
        training.response and training.response.respond,
    )


class Builder:
    """A context for one fit. It has growers for the threads, and stops them all when it is left."""

    def __init__(self, training: Training, recipe: Recipe, sampling: Sampling) -> None:
        source, criterion = training.source, criterion_named(recipe.criterion)
        shape = _shape_of(training, recipe, sampling)
        targets = criterion.targets(training.y, training.n_classes, shape.has_whole_weights)
        self._data = {"columns": training.columns, "targets": targets}
        self.training, self.sampling = training, sampling
        self.wiring = wiring_for(shape, recipe, criterion)
        self.cells = source.n_rows * self.wiring.max_features
        self.is_worth_sharing = self.cells >= _MIN_SHARED_CELLS
        size = source.n_rows * (source.n_columns + sum(training.n_classes) + _ROW_CELLS)
        self._keeps_growers = size < _MIN_SHARED_CELLS and not recipe.c45
        self.grow = grow_depth_first if recipe.max_leaf_nodes is None else grow_best_first
        self.growers: Spares[Grower] = Spares()
        self.weights: Spares[Any] = Spares()  # of the rows, for each tree of a batch
        self.outputs: Spares[TreeArrays] = Spares()
        self._is_left = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._is_left = True
        for grower in self.growers.take_all() if self._keeps_growers else ():
            grower.splitter.update(_NO_DATA)
            grower.splitter.methods.response_state = Extension()
            self.wiring.growers.give_back(grower)

    def new_grower(self, with_rows: bool) -> Grower:
        """A grower; one without rows works on those of another."""
        wiring, training = self.wiring, self.training
        grower = wiring.growers.take(self._make_grower, with_rows)
        grower.splitter.update(self._data)
        if wiring.recipe.c45:
            grower.splitter.chooser = make_chooser(training, wiring.recipe.c45)
        if training.response:
            grower.splitter.methods.response_state = training.response.make_state()
        return grower

    def _make_grower(self, with_rows: bool) -> Grower:
        grower = make_grower(self.wiring)
        if with_rows:
            grower.rows = make_rows(self.wiring, row_room(self.training, self.wiring.recipe))
        return grower

    def room_for(self, draft: Draft, n_trees: int) -> TreeArrays:
        """Empty arrays that are likely to hold `n_trees` trees like `draft`."""
        trees = self.outputs.take(_new_output, draft, n_trees)
        starts = np.zeros((len(ARRAY_GROUPS), n_trees + 1), np.int64)
        trees.update(dict(zip(ARRAY_GROUPS, starts, strict=True)))
        return trees

    def run(self, kernel: Kernel, grower: Grower, batch: Any = None) -> None:
        """Call a growing kernel until it is done, enlarging arrays when it asks."""
        is_slow = self.wiring.sorts_numbers
        if self.cells * (_SLOW_CELL if is_slow else 1) < _SLOW_NODE_CELLS:
            self._run(kernel, grower, batch)
        else:
            call_interruptibly(lambda: self._run(kernel, grower, batch))

    def _run(self, kernel: Kernel, grower: Grower, batch: Any) -> None:
        while (status := kernel(grower) if batch is None else kernel(grower, batch)) != DONE:
            if self._is_left:
                raise InterruptedError
            if status == FULL:
                make_room(grower)
                if batch is not None:
                    make_room_for(grower.draft, batch.trees, batch.n_finished)
        if self.wiring.recipe.c45:
            check_room(self.training, self.wiring.recipe, grower.splitter.chooser)

    def forest(self, arrays: Arrays) -> Forest:
        """The grown trees, pruned as the recipe says."""
        training, recipe = self.training, self.wiring.recipe
        forest = Forest(arrays, training.source.n_columns, training.n_classes, recipe.impurity)
        return prune_forest(forest, recipe.ccp_alpha)


def _sizes(draft: Draft) -> dict[str, int]:
    sizes = (draft.n_nodes, draft.n_codes, draft.n_nodes, draft.n_entries)
    return dict(zip(ARRAY_GROUPS, sizes, strict=True))


def _new_output(draft: Draft, n_trees: int) -> TreeArrays:
    trees, sizes, copies = TreeArrays(), _sizes(draft).items(), 2 * n_trees - 1
    trees.allocate({name: size * copies for start, size in sizes for name in ARRAY_GROUPS[start]})
    return trees


def make_room_for(draft: Draft, trees: TreeArrays, tree: int) -> None:
    """Enlarge `trees` to take `draft` as tree number `tree`, and others like it after that."""
    for start, size in _sizes(draft).items():
        starts = getattr(trees, start)
        enlarge(trees, tuple(ARRAY_GROUPS[start]), starts[tree] + size * (len(starts) - 1 - tree))


def filled_arrays(trees: TreeArrays) -> Arrays:
    """Views of the parts that trees have been written to."""
    arrays = {}
    for start, group in ARRAY_GROUPS.items():
        starts = arrays[start] = getattr(trees, start)
        arrays.update({name: getattr(trees, name)[: starts[-1]] for name in group})
    return arrays
