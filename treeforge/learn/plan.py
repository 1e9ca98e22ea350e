"""What a recipe means for a table of some shape: the kernels, and the limits."""

import functools

from treeforge.kernels.criteria import Criterion, Task
from treeforge.kernels.grow import widening
from treeforge.kernels.grow.state import Grower, Limits
from treeforge.kernels.split.block import N_SLOTS
from treeforge.kernels.split.state import CutMethods, FeatureMethods
from treeforge.kernels.trees import LIST_HEADER
from treeforge.learn.recipe import NO_LIMIT, Recipe
from treeforge.learn.strategies import Shape, cut_methods, feature_methods, subtree_kernel
from treeforge.threads import Spares


class Plan:
    """What all the threads of a fit share, apart from the data."""

    def __init__(self, shape: Shape, recipe: Recipe, criterion: Criterion, task: Task) -> None:
        self.shape, self.recipe, self.criterion, self.task = shape, recipe, criterion, task
        self.max_features = min(recipe.max_features, shape.n_columns)
        self.n_category_ranks = shape.max_category_rank + 2
        self.methods = feature_methods(shape, recipe, criterion)
        self.grow_subtree = subtree_kernel(shape, recipe, criterion, task)
        self.has_special_features = shape.has_missing or shape.max_category_rank > 0
        sees_small_nodes = self.has_special_features or not self.grow_subtree
        self.cut_methods = cut_methods(criterion, task, sees_small_nodes)
        if recipe.splitter == "random" and not shape.max_category_rank:
            self.cut_methods = {"sort": self.cut_methods["sort"]}
        self.kernels = {
            "criterion": criterion.kernels(task),
            "methods": FeatureMethods(**self.methods),
            "cut_methods": CutMethods(**self.cut_methods),
        }
        self.limits = self._limits()
        self.growers: Spares[Grower] = Spares()
        """Those that earlier fits left, if making one takes a good part of a fit."""

    def _limits(self) -> Limits:
        recipe, n_ranks, width = self.recipe, self.n_category_ranks, sum(self.task.n_classes)
        block_rows = N_SLOTS if self.grow_subtree else 0
        n_nodes = 2 * block_rows or 1  # that one step may settle
        is_multiway = recipe.categorical_split == "multiway" and not block_rows
        return Limits(
            max_depth=recipe.max_depth,
            min_split_rows=max(recipe.min_samples_split, 2 * recipe.min_samples_leaf),
            min_impurity=recipe.min_impurity,
            min_weight_share=recipe.min_weight_fraction_leaf,
            min_impurity_decrease=recipe.min_impurity_decrease,
            max_leaves=recipe.max_leaf_nodes or 0,
            widening_depth=NO_LIMIT if recipe.c45 else widening.FIRST_DEPTH,
            max_block_rows=block_rows,
            has_plateaus=self.criterion.has_plateaus,
            sends_missing_by_rows=recipe.missing == "learn",
            records_inner_nodes=recipe.records_inner_nodes,
            max_children=n_ranks if is_multiway else n_nodes + 1,
            max_entries=n_nodes * (min(width, block_rows or width) + 2),
            max_codes=n_ranks + n_nodes * (min(n_ranks, block_rows) + LIST_HEADER),
        )


plan_for = functools.lru_cache(maxsize=8)(Plan)
