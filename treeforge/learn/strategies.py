"""Put a split search together from a recipe. Only the kernels named here get compiled."""

from typing import Any, NamedTuple

from treeforge.kernels.c45.choose import choose_as_c45
from treeforge.kernels.criteria import CRITERIA, Criterion, Task
from treeforge.kernels.grow.subtree import subtree_grower
from treeforge.kernels.split import (
    categories,
    cuts,
    drawn,
    features,
    histogram,
    missing,
    pairs,
    sorting,
    sparse,
    subsets,
)
from treeforge.learn.recipe import Recipe

Kernels = dict[str, Any]
_FEW_OUTPUTS = 3  # with more, sorting a small node beats comparing its samples in pairs


class Shape(NamedTuple):
    """All that the kernels and their memory depend on in a table."""

    n_rows: int
    n_columns: int
    is_sparse: bool
    has_missing: bool
    max_category_rank: int
    """0 if no column is categorical."""


def cut_methods(criterion: Criterion, task: Task, sees_small_nodes: bool) -> Kernels:
    """The fields of `CutMethods`: each exact search that the criterion allows."""
    of_moments, of_components = criterion.sweeps(task)
    methods = {"search_cuts": cuts.search_cuts, "sweep_moments": of_moments}
    of_wide = {"sweep_components": of_components}
    is_narrow = len(task.n_classes) <= _FEW_OUTPUTS
    if criterion.scaled_spread == "is the gain" and is_narrow and sees_small_nodes:
        methods["search_pairs"] = pairs.search_pairs
        of_wide["search_component_pairs"] = pairs.search_component_pairs
    if criterion.scaled_spread != "says nothing" and (
        criterion.is_for_classes or not task.has_components
    ):
        methods["search_histogram"] = histogram.search_histogram
        of_wide["fill_component_buckets"] = histogram.fill_component_buckets
    return methods | {"sort": sorting.sort_order} | (of_wide if task.has_components else {})


def _category_methods(recipe: Recipe) -> Kernels:
    methods = {
        "list_categories": categories.list_categories,
        "score_categories": categories.score_categories,
    }
    if recipe.categorical_split == "multiway":
        return methods | {"search_categories": categories.search_multiway}
    if recipe.splitter == "random":
        return methods | {"search_categories": subsets.search_drawn_subset}
    is_grouped = recipe.categorical_split == "subset"
    return methods | {
        "search_categories": subsets.search_subsets if is_grouped else subsets.search_one_or_group,
        "search_one_vs_rest": categories.search_one_vs_rest,
        "search_subsets": subsets.search_subsets,
    }


def _missing_methods(recipe: Recipe) -> Kernels:
    if recipe.missing == "learn":
        return {"search_missing": missing.search_both_directions}
    if recipe.missing == "random" or recipe.c45:
        return {"search_missing": missing.search_known}
    return {
        "search_missing": missing.search_as_needed,
        "search_known": missing.search_known,
        "search_both_directions": missing.search_both_directions,
    }


def feature_methods(shape: Shape, recipe: Recipe, criterion: Criterion) -> Kernels:
    """The fields of `FeatureMethods` that these columns need."""
    choose = choose_as_c45 if recipe.c45 else criterion.choose
    if shape.is_sparse:
        methods = {"choose": sparse.choose_sparse, "choose_located": choose}
        methods.update(try_feature=sparse.try_sparse_feature, gather=sparse.gather_sparse)
    else:
        methods = {"choose": choose}
        methods.update(try_feature=features.try_feature, gather=features.gather_dense)
    is_drawn = recipe.splitter == "random"
    methods["search_numbers"] = drawn.search_drawn_cut if is_drawn else cuts.search_cuts
    if shape.max_category_rank:
        methods |= _category_methods(recipe)
    if shape.has_missing:
        methods |= _missing_methods(recipe)
    return methods


def subtree_kernel(shape: Shape, recipe: Recipe, criterion: Criterion, task: Task) -> Any:
    """The kernel that grows small subtrees in a block, or None where that does not apply."""
    is_multiway = recipe.categorical_split == "multiway" and shape.max_category_rank
    is_plain = recipe.splitter == "best" and recipe.max_leaf_nodes is None
    if is_multiway or not is_plain or recipe.monotonic_cst or shape.is_sparse:
        return None
    sums = criterion.block_sums(task) if task.has_whole_weights else None
    return sums and subtree_grower(sums)


def make_all_kernels() -> None:
    """Have every kernel factory make what a fit could ask of it, so that all can be compiled."""
    for criterion in CRITERIA.values():
        shapes = ((2,), (3,), (2, 2)) if criterion.is_for_classes else ((1,), (1, 1))
        for task in (Task(n_classes, has_whole_weights=True) for n_classes in shapes):
            criterion.summariser(task)
            if sums := criterion.block_sums(task):
                subtree_grower(sums)
