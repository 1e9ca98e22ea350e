"""Put a split search together from a recipe. Only the kernels named here get compiled."""

from typing import Any

import numpy as np

from treeforge._jit.logarithm import logs
from treeforge.kernels.c45.choose import choose_by_contest, search_cuts_in_order
from treeforge.kernels.c45.divide import divide_fractionally
from treeforge.kernels.grow import divide, monotonic, nodes
from treeforge.kernels.search import (
    buckets,
    cuts,
    drawn,
    features,
    gaps,
    levels,
    medians,
    pairs,
    ratio,
    sorting,
    sparse,
    subsets,
    summaries,
    sweep,
    tally,
)
from treeforge.kernels.search.state import Targets
from treeforge.learn.contest import splits_rows
from treeforge.learn.recipe import Recipe
from treeforge.learn.training import Training

_LEVEL_SEARCHES = {
    "one_vs_rest": levels.search_one_vs_rest,
    "subset": subsets.search_subsets,
    "multiway": levels.search_multiway,
}
_GAINS = {
    "gini": tally.quadratic_gain,
    "squared_error": tally.quadratic_gain,
    "entropy": tally.entropy_gain,
    "poisson": tally.poisson_gain,
    "absolute_error": medians.absolute_gain,
}
_LOG_TABLE_SIZE = 1 << 16
_FEW_CLASSES = 32


def has_channels(training: Training) -> bool:
    """Whether the target needs more than one number for each row."""
    return training.n_classes not in ((1,), (2,))


def make_targets(training: Training, recipe: Recipe, has_whole_weights: bool) -> Targets:
    """The targets in the form that the recipe's kernels read."""
    y = training.y
    targets = Targets(
        n_rows=len(y),
        n_outputs=y.shape[1],
        is_logarithmic=recipe.impurity in ("entropy", "poisson"),
    )
    if training.classes is None:
        targets.numbers = np.ascontiguousarray(y.T)
    elif has_channels(training):
        targets.classes = y + np.cumsum((0, *training.n_classes[:-1]), dtype=np.int32)
    else:
        targets.labels = np.zeros(len(y) + 3, np.uint8)
        targets.labels[: len(y)] = y[:, 0]
    if recipe.impurity == "absolute_error":
        targets.ranks = np.unique(targets.numbers.ravel(), return_inverse=True)[1].astype(np.int64)
    if recipe.impurity == "entropy" and has_whole_weights and not splits_rows(training, recipe):
        whole = np.arange(float(min(_LOG_TABLE_SIZE, len(y) + 2)))
        targets.x_log_x = whole * logs(np.maximum(whole, 1))
    if recipe.impurity == "poisson" and (y.min() < 0 or not y.any()):
        raise ValueError(
            "criterion='poisson' needs a y with no negative value and a positive sum, but its "
            f"lowest value is {y.min():g} and its sum {y.sum():g}."
        )
    return targets


def _criterion_parts(training: Training, recipe: Recipe) -> dict[str, Any]:
    is_wide, is_regression = has_channels(training), training.classes is None
    is_median = recipe.impurity == "absolute_error"
    if is_regression:
        summarise = summaries.summarise_numbers if is_wide else summaries.summarise_number
    else:
        summarise = summaries.summarise_classes if is_wide else summaries.summarise_two_classes
    parts: dict[str, Any] = {
        "summarise": summarise,
        "gain": _GAINS[recipe.impurity],
        "is_quadratic": _GAINS[recipe.impurity] is tally.quadratic_gain,
        "has_buckets": not (is_median or (is_wide and is_regression)),
        "is_poisson": recipe.impurity == "poisson",
        "is_median": is_median,
    }
    if is_median:
        parts.update(summarise=medians.summarise_medians, summarise_means=summarise)
        parts.update(track=medians.track_medians, sort=sorting.sort_order)
    return parts


def _cut_parts(training: Training, criterion: dict[str, Any]) -> dict[str, Any]:
    parts = {"search_cuts": cuts.search_cuts, "sort": sorting.sort_order}
    is_wide = has_channels(training)
    if criterion["is_median"]:
        return parts | dict.fromkeys(("sweep_moments", "sweep_channels"), sweep.sweep_every_cut)
    parts["sweep_moments"] = sweep.sweep_moments
    if criterion["is_quadratic"]:
        parts["search_pairs"] = pairs.search_pairs
    if criterion["has_buckets"]:
        parts["search_buckets"] = buckets.search_buckets
    if is_wide:
        has_many = (
            criterion["gain"] is tally.entropy_gain and sum(training.n_classes) > _FEW_CLASSES
        )
        parts["sweep_channels"] = sweep.sweep_many_classes if has_many else sweep.sweep_channels
        if criterion["is_quadratic"]:
            parts["search_channel_pairs"] = pairs.search_channel_pairs
        if criterion["has_buckets"]:
            parts["fill_channel_buckets"] = buckets.fill_channel_buckets
    return parts


def search_parts(training: Training, recipe: Recipe) -> dict[str, Any]:
    """The fields of `Search` that say what it does."""
    columns, is_drawn = training.columns, recipe.splitter == "random"
    parts = _criterion_parts(training, recipe)
    has_levels = bool(columns.is_categorical.any())
    if has_levels or not is_drawn:
        parts |= _cut_parts(training, parts)
    parts["search_numbers"] = drawn.search_drawn_cut if is_drawn else cuts.search_cuts
    if has_levels:
        draws_levels = is_drawn and recipe.categorical_split != "multiway"
        parts.update(
            search_levels=drawn.search_drawn_levels
            if draws_levels
            else _LEVEL_SEARCHES[recipe.categorical_split],
            list_levels=levels.list_levels,
            score_levels=levels.score_levels,
            groups_levels=recipe.categorical_split == "subset",
        )
        if not draws_levels and recipe.categorical_split != "multiway":
            parts.update(
                search_singles=levels.search_one_vs_rest,
                search_groups=subsets.search_subsets,
                search_levels=subsets.search_singles_or_groups,
            )
    if columns.gap_key.max() > 0:
        known, learnt = gaps.search_known_rows, gaps.search_both_directions
        parts["search_gaps"] = learnt if recipe.missing == "learn" else known
        if recipe.missing == "auto" and not recipe.c45:
            parts.update(
                search_gaps=gaps.search_as_needed, search_known=known, search_learnt=learnt
            )
    choose = ratio.choose_by_ratio if recipe.criterion == "gain_ratio" else features.choose_by_gain
    if recipe.c45:
        choose = choose_by_contest
        parts.update(search_in_order=search_cuts_in_order, allows_small_branches=True)
    if training.source.is_sparse:
        parts.update(choose=sparse.choose_sparse, choose_located=choose)
        parts.update(try_feature=sparse.try_sparse_feature, gather=sparse.gather_sparse_keys)
    else:
        parts.update(choose=choose, try_feature=features.try_feature, gather=features.gather_keys)
    return parts | {
        "min_rows": recipe.min_samples_leaf,
        "max_features": min(recipe.max_features, training.source.n_columns),
        "shuffles_features": recipe.in_ensemble or recipe.max_features < training.source.n_columns,
        "directions": np.array(recipe.monotonic_cst, np.int32),
    }


def grower_parts(search: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """The fields of `Grower` that say what it does, given those of its search."""
    parts = {
        "examine": nodes.examine,
        "max_depth": recipe.max_depth,
        "min_split_rows": max(recipe.min_samples_split, 2 * recipe.min_samples_leaf),
        "max_leaves": recipe.max_leaf_nodes or 0,
        "min_weight_share": recipe.min_weight_fraction_leaf,
        "min_impurity": recipe.min_impurity,
        "min_impurity_decrease": recipe.min_impurity_decrease,
        "records_inner_nodes": recipe.records_inner_nodes,
    }
    if "search_levels" in search or "search_gaps" in search:
        parts["divide_any"] = divide.divide_any
    if recipe.c45 and "search_gaps" in search:
        parts["divide_any"] = divide_fractionally
    parts.update(widens_splits=not recipe.c45, has_plateaus=search["is_median"])
    if recipe.monotonic_cst:
        parts["bound_children"] = monotonic.bound_children
    return parts
