"""One thread's memory for growing trees. It is sized for the root and reused by every tree.

Arrays are sized for the worst case: pages that are never written to cost nothing.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.memory import Struct
from treeforge.kernels.c45.divide import divide_fractionally
from treeforge.kernels.grow import divide, monotonic, nodes, subtree, widening
from treeforge.kernels.grow.state import TASK_WORDS, Branches, Draft, Grower, Queue, Rows
from treeforge.kernels.split import block, buckets, cuts, scratch, sorting
from treeforge.kernels.split.categories import TABLE_WIDTH
from treeforge.kernels.split.data import PADDING, Samples
from treeforge.kernels.split.pairs import LANES
from treeforge.kernels.split.state import (
    Attempt,
    Left,
    Node,
    Options,
    Split,
    Splitter,
)
from treeforge.kernels.split.subsets import MAX_EXHAUSTED_CATEGORIES
from treeforge.learn.plan import Plan

NODE_FIELDS = (
    *("feature", "threshold", "low_rank", "high_rank", "left", "n_children", "flags"),
    *("rows", "weight", "impurity", "entry_at", "entry_count", "source", "spare"),
)
ENTRY_FIELDS = ("entry_column", "entry_value")
_FIRST_TASKS = 256
Record = TypeVar("Record", bound=Struct)


def _sized(plan: Plan, record: Record, zeroed: bool = False, **sizes: int) -> Record:
    # A single tree has no later ones to repay the slow first touch of small pages.
    record.allocate(sizes, zeroed, sparing=plan.recipe.in_ensemble, padding=PADDING)
    return record


def _samples(plan: Plan, **more: int) -> Samples:
    n_rows, n_outputs = plan.shape.n_rows, len(plan.task.n_classes)
    return _sized(
        plan,
        Samples(),
        False,
        rank=n_rows,
        moments=4 * n_rows,
        counts=n_rows,
        component=n_rows * n_outputs,
        amount=n_rows * n_outputs,
        **more,
    )


def _histogram(plan: Plan) -> scratch.Histogram:
    if "search_histogram" not in plan.cut_methods:
        return scratch.Histogram()
    n_rows, width = plan.shape.n_rows, sum(plan.task.n_classes)
    n_buckets = max(min(cuts.MAX_BUCKETS, 2 * n_rows), plan.n_category_ranks)
    n_copied = buckets.COPIES * min(buckets.MAX_COPIED_BUCKETS, n_buckets)
    sizes = dict.fromkeys(("edge_scores", "inner_scores", "count_prefix"), n_buckets)
    sizes.update(count_buckets=max(n_buckets, n_copied), near_samples=n_rows)
    sizes.update(buckets=4 * max(n_buckets, n_copied), prefix=4 * n_buckets)
    if plan.task.has_components:
        cells = min(cuts.MAX_COMPONENT_CELLS, 16 * n_rows)
        sizes.update(component_buckets=cells, component_prefix=cells + width)
    return _sized(plan, scratch.Histogram(max_buckets=cuts.MAX_BUCKETS), True, **sizes)


def _block(plan: Plan) -> scratch.Block:
    n_features = plan.shape.n_columns
    by_slot = ("row", "weight", "side", "node_rows", "node_weights", "by_slot")
    return _sized(
        plan,
        scratch.Block(),
        True,
        **dict.fromkeys(by_slot, block.N_SLOTS),
        **dict.fromkeys(("gains", "scored"), block.MAX_SCORES),
        left_sums=2 * block.MAX_SCORES,
        by_sample=4 * block.N_SLOTS,
        lists=(block.N_SLOTS + 1) * subtree.LIST_SIZE,
        ranks=n_features * block.N_SLOTS,
        notes=n_features,
    )


def _scratch(plan: Plan) -> dict[str, Struct]:
    """The working memory of the methods that the plan uses."""
    n_rows, n_ranks = plan.shape.n_rows, plan.n_category_ranks
    width, n_digits = sum(plan.task.n_classes), 1 << sorting.MAX_DIGIT_BITS
    pairs = scratch.Pairs(
        max_samples=cuts.MAX_PAIRED_SAMPLES * ("search_pairs" in plan.cut_methods)
    )
    parts: dict[str, Struct] = {
        "sorter": _sized(
            plan, scratch.Sorter(), order=n_rows, spare_order=n_rows, digit_counts=n_digits
        ),
        "histogram": _histogram(plan),
        "pairs": pairs,
    }
    if plan.task.has_components:
        _sized(plan, pairs, True, component_sums=LANES * width)
        parts["class_table"] = table = scratch.ClassTable()
        table.allocate({"weight": width, "is_present": width // 64 + 1, "component": width}, True)
    if "search_categories" in plan.methods:
        n_sums = MAX_EXHAUSTED_CATEGORIES * (width + PADDING)
        parts.update(
            categories=_sized(
                plan, scratch.Categories(), table=TABLE_WIDTH * n_ranks, gain_alone=n_ranks
            ),
            subsets=_sized(
                plan, scratch.Subsets(), place=n_ranks, order=n_rows, heap=2 * n_ranks, sums=n_sums
            ),
        )
    if plan.grow_subtree:
        parts["block"] = _block(plan)
    if plan.recipe.splitter == "random":
        parts["drawn"] = _sized(plan, scratch.Drawn(), left_samples=n_rows)
    if "search_missing" in plan.methods:
        parts["missing"] = scratch.Missing(
            samples=_samples(plan, row=n_rows, weight=n_rows),
            totals=plan.criterion.totals(n_rows, plan.task),
        )
    if plan.shape.is_sparse:
        sparse = scratch.Sparse(merged=_samples(plan))
        parts["sparse"] = _sized(plan, sparse, True, place_of_row=n_rows, entries=n_rows)
    return parts


def _splitter(plan: Plan) -> Splitter:
    recipe, shape = plan.recipe, plan.shape
    options = Options(
        min_rows=recipe.min_samples_leaf,
        allows_small_branches=bool(recipe.c45),
        groups_categories=recipe.categorical_split == "subset",
        max_features=plan.max_features,
        shuffles_features=recipe.in_ensemble or recipe.max_features < shape.n_columns,
    )
    if recipe.monotonic_cst:
        options.directions = np.array(recipe.monotonic_cst, np.int32)
    left = Left()
    if plan.task.has_components:
        _sized(plan, left, components=sum(plan.task.n_classes))
    return Splitter(
        options=options,
        node=Node(),
        samples=_samples(plan),
        totals=plan.criterion.totals(shape.n_rows, plan.task),
        best=_sized(plan, Split(), categories=plan.n_category_ranks, kept_ranks=shape.n_rows),
        attempt=Attempt(),
        left=left,
        **plan.kernels,
        **_scratch(plan),
    )


def make_rows(plan: Plan, n_rows: int) -> Rows:
    """Room for one tree's rows."""
    return _sized(
        plan, Rows(), even_row=n_rows, even_weight=n_rows, odd_row=n_rows, odd_weight=n_rows
    )


def make_grower(plan: Plan) -> Grower:
    """A grower for the plan, without data, rows or features."""
    recipe, limits = plan.recipe, plan.limits
    n_rows, n_outputs = plan.shape.n_rows, len(plan.task.n_classes)
    n_nodes = 2 * n_rows + limits.max_children
    draft = dict.fromkeys(NODE_FIELDS, n_nodes) | {"codes": limits.max_codes}
    branches = dict.fromkeys(("of_rank", "stop", "weight", "running_weight"), plan.n_category_ranks)
    n_waiting = 0 if recipe.max_leaf_nodes is None else 2 * n_rows
    grower = Grower(
        splitter=_splitter(plan),
        limits=limits,
        draft=_sized(
            plan,
            Draft(is_in_order=recipe.in_ensemble and recipe.max_leaf_nodes is None),
            False,
            **draft,
            **dict.fromkeys(ENTRY_FIELDS, 2 * n_nodes * n_outputs),
        ),
        queue=_sized(
            plan, Queue(), tasks=_FIRST_TASKS * TASK_WORDS, deferred=TASK_WORDS, waiting=n_waiting
        ),
        branches=_sized(
            plan, Branches(), False, of_sample=n_rows, missing_samples=n_rows, **branches
        ),
        examine=nodes.examine,
        widen=widening.widen,
        divide=nodes.divide,
    )
    if plan.grow_subtree:
        grower.grow_subtree = plan.grow_subtree
    if recipe.c45 and plan.shape.has_missing:
        grower.divide_any = divide_fractionally
    elif plan.has_special_features:
        grower.divide_any = divide.divide_any
    if recipe.monotonic_cst:
        grower.bound_children = monotonic.bound_children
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
    """Make room when a kernel returns FULL."""
    draft, limits, queue = grower.draft, grower.limits, grower.queue
    enlarge(draft, NODE_FIELDS, draft.n_nodes + limits.max_children)
    enlarge(draft, ENTRY_FIELDS, draft.n_entries + limits.max_entries)
    enlarge(draft, ("codes",), draft.n_codes + limits.max_codes)
    enlarge(queue, ("tasks",), (queue.n_tasks + limits.max_children) * TASK_WORDS)
    enlarge(queue, ("deferred",), (queue.n_deferred + 1) * TASK_WORDS)
