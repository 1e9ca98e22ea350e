"""One thread's memory for growing trees. It is sized for the root and reused by every tree.

Arrays are sized for the worst case: pages that are never written to cost nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.memory import Struct
from treeforge.kernels.grow.state import TASK_WORDS, Draft, Grower, Rows
from treeforge.kernels.search.buckets import COPIES, MAX_COPIED_BUCKETS
from treeforge.kernels.search.cuts import MAX_BUCKETS, MAX_CHANNEL_CELLS
from treeforge.kernels.search.levels import LEVEL_COLUMNS
from treeforge.kernels.search.pairs import LANES
from treeforge.kernels.search.sorting import MAX_DIGIT_BITS
from treeforge.kernels.search.state import PADDING, Items, Search, Split, Summary, Targets
from treeforge.kernels.search.subsets import MAX_EXHAUSTED_LEVELS
from treeforge.kernels.trees import LEVEL_HEADER
from treeforge.learn.contest import make_contest
from treeforge.learn.recipe import Recipe
from treeforge.learn.strategies import grower_parts, has_channels, search_parts
from treeforge.learn.training import Training

NODE_FIELDS = (
    *("feature", "threshold", "low_key", "high_key", "left", "n_children", "flags"),
    *("rows", "weight", "impurity", "entry_at", "entry_count", "source", "spare"),
)
ENTRY_FIELDS = ("entry_column", "entry_value")
_FIRST_TASKS = 256


@dataclass(frozen=True, eq=False)
class Plan:
    """What all the threads of a fit share."""

    training: Training
    recipe: Recipe
    targets: Targets

    @cached_property
    def search_parts(self) -> dict[str, Any]:
        """See `strategies.search_parts`."""
        return search_parts(self.training, self.recipe)

    @cached_property
    def n_level_keys(self) -> int:
        """More than the highest key of any categorical column."""
        columns = self.training.columns
        if "search_levels" not in self.search_parts:
            return 2
        return int(np.diff(columns.value_start)[columns.is_categorical.view(bool)].max()) + 1


def _allocate(struct: Struct, zeroed: bool = False, **sizes: int) -> None:
    struct.allocate(sizes, zeroed, sparing=True, padding=PADDING)


def _items_and_summary(plan: Plan, owns_rows: bool) -> tuple[Items, Summary]:
    n_rows, n_outputs = plan.training.y.shape
    items, summary, width = Items(), Summary(), sum(plan.training.n_classes)
    _allocate(
        items,
        key=n_rows,
        moments=4 * n_rows,
        channel=n_rows * n_outputs,
        amount=n_rows * (n_outputs + (n_outputs > 1)),
    )
    _allocate(summary, answer_column=width, answer_value=width)
    if owns_rows:
        _allocate(items, row=n_rows, weight=n_rows)
    if has_channels(plan.training):
        _allocate(summary, channel_total=width, channel_mean=width, channel_factor=width)
    if plan.search_parts["is_median"]:
        places = (n_rows + 1) * n_outputs
        _allocate(summary, median_place=places, median_value=places, median_sums=4 * places)
    return items, summary


def _make_search(plan: Plan) -> Search:
    training, parts, n_keys = plan.training, plan.search_parts, plan.n_level_keys
    n_rows, width = training.source.n_rows, sum(training.n_classes)
    search = Search(columns=training.columns, targets=plan.targets, best=Split(), **parts)
    search.items, search.summary = _items_and_summary(plan, owns_rows=False)
    n_buckets = max(min(MAX_BUCKETS, 2 * n_rows), n_keys)
    n_copied = COPIES * min(MAX_COPIED_BUCKETS, n_buckets)
    _allocate(search, zeroed=True, buckets=4 * max(n_buckets, n_copied), prefix=4 * n_buckets)
    _allocate(
        search,
        edge_scores=n_buckets,
        inner_scores=n_buckets,
        is_open=n_buckets,
        kept_keys=n_rows,
        order=n_rows,
        spare_order=n_rows,
        digit_counts=1 << MAX_DIGIT_BITS,
        level_heap=2 * n_keys,
    )
    if "search_gaps" in parts or training.source.is_sparse:
        search.spare_items, search.spare_summary = _items_and_summary(plan, owns_rows=True)
        search.place_of_row = np.zeros(n_rows * training.source.is_sparse, np.uint32)
    if has_channels(training):
        cells = max(min(MAX_CHANNEL_CELLS, 16 * n_rows), LANES * width)
        _allocate(search, zeroed=True, channel_buckets=cells, class_weight=width)
        search.allocate({"class_bits": width // 64 + 1, "class_channel": width}, zeroed=True)
        _allocate(search, channel_prefix=cells + width, left_channels=width)
    if "search_levels" in parts:
        _allocate(search, level_table=LEVEL_COLUMNS * n_keys, level_order=n_rows, key_table=n_keys)
        _allocate(search, level_sums=MAX_EXHAUSTED_LEVELS * (width + PADDING))
        _allocate(search.best, levels=n_keys)
    if plan.recipe.c45:
        search.contest = make_contest(training, plan.recipe.c45)
    return search


def make_rows(n_rows: int) -> Rows:
    """Room for one tree's rows."""
    rows = Rows()
    _allocate(rows, even_row=n_rows, even_weight=n_rows, odd_row=n_rows, odd_weight=n_rows)
    return rows


def make_grower(plan: Plan) -> Grower:
    """A grower for the plan, without rows or features."""
    recipe, n_keys = plan.recipe, plan.n_level_keys
    n_rows, n_outputs = plan.training.y.shape
    grower = Grower(
        search=_make_search(plan),
        draft=Draft(),
        max_children=n_keys if recipe.categorical_split == "multiway" else 2,
        max_entries=sum(plan.training.n_classes) + 2,
        max_levels=n_keys + LEVEL_HEADER,
        **grower_parts(plan.search_parts, recipe),
    )
    n_nodes = 2 * n_rows + grower.max_children
    _allocate(grower.draft, **dict.fromkeys(NODE_FIELDS, n_nodes), levels=grower.max_levels)
    _allocate(grower.draft, **dict.fromkeys(ENTRY_FIELDS, 2 * n_nodes * n_outputs))
    _allocate(grower, tasks=_FIRST_TASKS * TASK_WORDS, deferred=TASK_WORDS)
    _allocate(grower, branch_stop=n_keys, branch_weight=n_keys, branch=n_rows)
    if recipe.max_leaf_nodes is not None:
        _allocate(grower, waiting=2 * n_rows)
    return grower


def enlarge(struct: Struct, names: tuple[str, ...], needed: int) -> None:
    """Make each of the named arrays hold `needed` places, keeping what it has."""
    for name in names:
        old: NDArray[Any] = getattr(struct, name)
        if len(old) < needed:
            new = np.empty(needed + needed // 2, old.dtype)
            new[: len(old)] = old
            setattr(struct, name, new)


def make_room(grower: Grower) -> None:
    """Answer a kernel's FULL."""
    draft = grower.draft
    enlarge(draft, NODE_FIELDS, draft.n_nodes + grower.max_children)
    enlarge(draft, ENTRY_FIELDS, draft.n_entries + grower.max_entries)
    enlarge(draft, ("levels",), draft.n_levels + grower.max_levels)
    enlarge(grower, ("tasks",), (grower.n_tasks + grower.max_children) * TASK_WORDS)
    enlarge(grower, ("deferred",), (grower.n_deferred + 1) * TASK_WORDS)
