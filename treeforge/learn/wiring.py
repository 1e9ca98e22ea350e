"""The one place that turns a recipe and a table into kernels. Only those named here compile."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import Kernel
from treeforge.kernels.c45.choose import choose_as_c45
from treeforge.kernels.c45.divide import divide_fractionally
from treeforge.kernels.criteria import CRITERIA, Criterion
from treeforge.kernels.grow import divide, monotonic, nodes, widening
from treeforge.kernels.grow.state import Grower, GrowthLimits
from treeforge.kernels.split import (
    buckets,
    categories,
    drawn,
    histogram,
    lanes,
    missing,
    network,
    sorting,
    sparse,
    subsets,
    sweep,
)
from treeforge.kernels.split.features import choose_by_gain
from treeforge.kernels.split.state import LANES
from treeforge.kernels.trees import LIST_HEADER
from treeforge.learn.recipe import NO_LIMIT, Recipe
from treeforge.threads import Spares

Kernels = dict[str, Any]

MAX_BINNED_CLASSES = 128
MAX_INTERACTION_CELLS = 50_000_000
_SMALL_NODES = 32, 2048  # the range of the largest node that is sorted in lanes


class Shape(NamedTuple):
    """All that the kernels and their memory depend on, in a table and its targets and weights."""

    n_rows: int
    n_columns: int
    is_sparse: bool
    is_mostly_zero: bool
    has_missing: bool
    max_category_rank: int
    """0 if no column is categorical."""
    spare_bits: int
    """Of 32, above the highest rank."""
    mean_bins: int
    n_classes: tuple[int, ...]
    """The columns that each output has in a node's value: 1 in regression."""
    has_whole_weights: bool
    has_light_weights: bool
    """Whether they are whole and small, so that float32 can add up a small node."""
    respond: Kernel | None

    @property
    def has_components(self) -> bool:
        """Whether the target needs more than one number for each row."""
        return self.n_classes not in ((1,), (2,))


def interaction_table(groups: tuple[tuple[int, ...], ...], n_columns: int) -> NDArray[np.int32]:
    """`SplitRules.interactions`. A state is the set of groups that hold all features on a path."""
    groups_of: list[set[int]] = [set() for _ in range(n_columns)]
    for number, group in enumerate(groups):
        for feature in group:
            groups_of[feature].add(number)
    states = [frozenset(range(len(groups)))]
    numbers, rows = {states[0]: 0}, []
    for state in states:  # which grows as new ones are found
        if len(states) * n_columns > MAX_INTERACTION_CELLS:
            raise ValueError(
                f"interaction_cst has too many overlapping groups ({len(groups):,}) for "
                f"{n_columns:,} columns. Merge groups, or leave out columns."
            )
        rows.append(np.full(n_columns, -1, np.int32))
        for feature in sorted({feature for number in state for feature in groups[number]}):
            below = state & groups_of[feature]
            if numbers.setdefault(below, len(states)) == len(states):
                states.append(below)
            rows[-1][feature] = numbers[below] * n_columns
    return np.concatenate(rows)


class Wiring:
    """What all the threads of a fit share, apart from the data."""

    def __init__(self, shape: Shape, recipe: Recipe, criterion: Criterion) -> None:
        self.shape, self.recipe, self.criterion = shape, recipe, criterion
        self.max_features = min(recipe.max_features, shape.n_columns)
        self.n_category_ranks = shape.max_category_rank + 2
        self.width = sum(shape.n_classes)
        # A table that may be stored sparse must give the trees of a search in float64.
        is_single = shape.has_light_weights and not shape.is_mostly_zero
        offered = criterion.kernels(shape.n_classes, np.float32 if is_single else np.float64)

        # Which of the three searches apply, besides sorting each feature by itself.
        is_dense, uses_sums = not shape.is_sparse, not criterion.follows_samples
        is_best, is_one_output = recipe.splitter == "best", len(shape.n_classes) == 1
        self.draws = is_dense and uses_sums and not is_best
        self.has_bins = (
            is_dense and uses_sums and is_best and (is_one_output or criterion.is_for_classes)
        )
        self.choose = choose_as_c45 if recipe.c45 else criterion.choose
        self.has_lanes = is_dense and is_best and self.choose is choose_by_gain
        self.max_scanned_classes = -1
        if self.has_lanes and uses_sums and is_one_output:
            self.max_scanned_classes = lanes.MAX_CLASSES * ("scan_classes" in offered)
        self.max_small_samples = self._max_small_samples()
        self.lists_categories = recipe.categorical_split != "one_vs_rest" or not is_best
        is_limited = (
            recipe.min_weight_fraction_leaf or recipe.monotonic_cst or criterion.needs_positive_sums
        )
        self.parts_pairs = not (is_limited or shape.has_missing or self.lists_categories)
        can_widen = shape.max_category_rank > widening.FEW_CATEGORIES
        is_scanned = self.max_scanned_classes >= self.width * shape.has_components
        self.sorts_numbers = not (self.draws or (is_scanned and not recipe.monotonic_cst))
        self.sorts_categories = bool(shape.max_category_rank) and (
            self.sorts_numbers or self.lists_categories or can_widen
        )

        self.methods = self._searches() | self._one_feature_searches()
        self.criterion_kernels = self._needed(offered)
        self.grower_kernels = self._grower_kernels()
        self.limits = self._limits()
        self.interactions = np.empty(0, np.int32)
        if recipe.interaction_cst:
            self.interactions = interaction_table(recipe.interaction_cst, shape.n_columns)
        self.growers: Spares[Grower] = Spares()
        """Those that earlier fits left, if making one takes a good part of a fit."""

    def _max_small_samples(self) -> int:
        """Where sorting a node in lanes takes about as long as scoring its bins, as measured."""
        shape, n_features = self.shape, self.max_features
        if not self.has_bins:
            return min(_SMALL_NODES[1], 1 << shape.spare_bits)
        n_classes = self.width * shape.has_components
        by_feature = 200 + shape.mean_bins * (14 + 4 * (n_classes + 7 & -8))
        by_sample = -(-n_features // LANES) * (20 + 2 * min(n_classes, lanes.MAX_CLASSES))
        size = min(max(n_features * by_feature // by_sample, _SMALL_NODES[0]), _SMALL_NODES[1])
        return min(size, 1 << shape.spare_bits)

    def _searches(self) -> Kernels:
        """Those of the features in the lanes."""
        shape = self.shape
        found: Kernels = dict.fromkeys(("search_small", "search_large"), sweep.search_each_lane)
        found["choose"] = self.choose
        if shape.respond:
            found |= {"has_response": True, "respond": shape.respond}
        if shape.has_missing:
            found["search_missing"] = missing.search_missing
            found["learn_if_blurred"] = missing.learn_if_blurred
        if self.draws:
            found |= dict.fromkeys(("search_small", "search_large"), drawn.search_drawn_lanes)
            found["search_summed"] = drawn.offer_drawn_lane
        if self.has_lanes:
            found |= {"search_small": lanes.search_sorted_lanes, "sort_lanes": network.sort_lanes}
        if shape.has_missing and self.max_scanned_classes >= 0:
            found["scan_with_missing"] = missing.scan_with_missing
        if self.has_bins:
            found["search_large"] = histogram.search_binned_lanes
            found["search_together"] = histogram.search_together
            found["search_summed"] = histogram.search_buckets
            found["search_inside"] = histogram.search_inside
            found["add_up_moments"] = buckets.add_up_moments
        if self.has_bins and self.criterion.is_for_classes and shape.has_whole_weights:
            found["add_up_counts"] = buckets.add_up_counts
        if self.has_bins and shape.has_components:
            found["add_up_classes"] = buckets.add_up_classes
            found["score_class_buckets"] = histogram.score_class_buckets
        return found

    def _one_feature_searches(self) -> Kernels:
        shape, recipe = self.shape, self.recipe
        found = {"sort": sorting.sort_order}
        found["gather"] = sparse.gather_sparse if shape.is_sparse else sorting.gather_dense
        if self.sorts_numbers or self.sorts_categories:
            needs_zeros = shape.max_category_rank or recipe.c45 or self.criterion.follows_samples
            skips_zeros = shape.is_sparse and not needs_zeros
            found["list_samples"] = (
                sparse.list_stored_samples if skips_zeros else sorting.list_all_samples
            )
            found["search_listed"] = sweep.search_listed
        if self.sorts_numbers:
            found["search_cuts"] = (
                sweep.search_cuts if recipe.splitter == "best" else drawn.search_drawn_cut
            )
        if self.sorts_categories:
            found["score_categories"] = categories.score_categories
            if recipe.categorical_split == "multiway":
                found["search_categories"] = categories.search_multiway
            elif recipe.splitter == "random":
                found["search_categories"] = subsets.search_drawn_subset
            else:
                found["search_categories"] = subsets.search_subsets
                found["search_one_vs_rest"] = categories.search_one_vs_rest
        return found

    def _needed(self, offered: Kernels) -> Kernels:
        """Those of the criterion's kernels that the chosen searches can call."""
        shape, sweeps = self.shape, self.recipe.splitter == "best"
        is_needed = {
            "bound_gain": shape.has_missing,
            "scan_responses": self.max_scanned_classes >= 0,
            "scan_classes": self.max_scanned_classes > 0 and shape.has_components,
            "score_buckets": self.has_bins,
            "sweep_responses": sweeps,
            "sweep_components": sweeps and shape.has_components,
        }
        flags = {
            name: getattr(self.criterion, name) for name in ("orders_categories", "follows_samples")
        }
        return flags | {name: found for name, found in offered.items() if is_needed.get(name, True)}

    def _grower_kernels(self) -> Kernels:
        found = {
            "examine": nodes.examine,
            "widen": widening.widen,
            "divide_in_two": divide.divide_in_two,
        }
        if self.recipe.c45 and self.shape.has_missing:
            found["divide_any"] = divide_fractionally
        elif self.sorts_categories:
            found["divide_any"] = divide.divide_any
        if self.recipe.monotonic_cst:
            found["bound_children"] = monotonic.bound_children
        return found

    def _limits(self) -> GrowthLimits:
        recipe = self.recipe
        return GrowthLimits(
            max_depth=recipe.max_depth,
            min_split_rows=max(recipe.min_samples_split, 2 * recipe.min_samples_leaf),
            min_impurity=recipe.min_impurity,
            min_weight_share=recipe.min_weight_fraction_leaf,
            min_impurity_decrease=recipe.min_impurity_decrease,
            max_leaves=recipe.max_leaf_nodes or 0,
            widening_depth=NO_LIMIT if recipe.c45 else widening.FIRST_DEPTH,
            has_plateaus=self.criterion.has_plateaus,
            sends_missing_by_rows=recipe.missing == "learn",
            records_inner_nodes=recipe.records_inner_nodes,
            splits_rows=bool(recipe.c45),
            # One step settles one node: at most a child and a code for each category, and an entry
            # for each column of its value. A regression node, or a lone class, may write two.
            max_children=self.n_category_ranks if recipe.categorical_split == "multiway" else 2,
            max_entries=self.width + 2,
            max_codes=self.n_category_ranks + LIST_HEADER,
        )


wiring_for = functools.lru_cache(maxsize=8)(Wiring)


def make_all_kernels() -> None:
    """Have every kernel factory make what a fit could ask of it, so that all can be compiled."""
    for criterion in CRITERIA.values():
        for n_classes in (
            ((2,), (3,), (2, 2), (99,)) if criterion.is_for_classes else ((1,), (1, 1))
        ):
            for dtype in (np.float32, np.float64):
                criterion.kernels(n_classes, dtype)
