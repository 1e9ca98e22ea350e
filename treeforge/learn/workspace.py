"""One thread's memory for growing trees. It is sized for the root and reused by every tree.

Arrays are sized for the worst case: pages that are never written to cost nothing.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.memory import Struct
from treeforge.kernels.grow.state import TASK_WORDS, Branches, Draft, Grower, Queue, Rows
from treeforge.kernels.split import buckets, drawn, lanes, sorting, state
from treeforge.kernels.split.categories import TABLE_WIDTH
from treeforge.kernels.split.data import MAX_BINS, PADDING, Samples, Sums, Totals
from treeforge.kernels.split.state import LANES, Splitter
from treeforge.kernels.split.subsets import MAX_EXHAUSTED_CATEGORIES
from treeforge.learn.wiring import MAX_BINNED_CLASSES, Wiring

NODE_FIELDS = (
    *("feature", "threshold", "low_rank", "high_rank", "left", "n_children", "flags"),
    *("rows", "weight", "impurity", "entry_at", "entry_count", "source", "spare"),
)
ENTRY_FIELDS = ("entry_column", "entry_value")
_FIRST_TASKS = 256
Record = TypeVar("Record", bound=Struct)


def _sized(wiring: Wiring, record: Record, zeroed: bool = False, **sizes: int) -> Record:
    # A single tree has no later ones to repay the slow first touch of small pages.
    record.allocate(sizes, zeroed, sparing=wiring.recipe.in_ensemble, padding=PADDING)
    return record


def _totals(wiring: Wiring) -> Totals:
    names = ("value_column", "value", "component_total", "component_mean", "component_factor")
    return _sized(wiring, Totals(), True, **dict.fromkeys(names, wiring.width))


def _lanes(wiring: Wiring) -> state.Lanes:
    n_keys = 1 << (min(wiring.max_small_samples, wiring.shape.n_rows) - 1).bit_length()
    sizes = dict.fromkeys(("feature", "missing_branch", "gain", "left_weight", "rank"), LANES)
    if wiring.has_lanes:
        sizes |= dict.fromkeys(("singles", "doubles"), lanes.CLASS_ROOM + 2 * n_keys)
        sizes |= {
            "keys": LANES * n_keys,
            "missing_sums": lanes.MISSING_SUMS + LANES * lanes.MAX_CLASSES,
        }
    if wiring.draws:
        sizes["keys"] = LANES * wiring.shape.n_rows
        sizes["doubles"] = 2 * (drawn.COMPONENTS + LANES * wiring.width)
    record = state.Lanes(
        max_samples=wiring.max_small_samples,
        max_components=wiring.max_scanned_classes,
        parts_pairs=wiring.parts_pairs,
        index_mask=n_keys - 1,
    )
    return _sized(wiring, record, False, **sizes)


def _histogram(wiring: Wiring) -> state.Histogram:
    size = max(MAX_BINS, wiring.n_category_ranks) + 16
    n_buckets, width = max(LANES * buckets.SLOT_BINS, size), min(wiring.width, MAX_BINNED_CLASSES)
    record = state.Histogram(
        size=size, can_count="add_up_counts" in wiring.methods, max_components=width
    )
    if not wiring.has_bins or wiring.shape.n_rows <= wiring.max_small_samples:
        return record
    _sized(
        wiring,
        record,
        tables=LANES * buckets.N_COLUMNS * size,
        bins=LANES * size,
        bucket_counts=LANES,
    )
    n_rows = wiring.shape.n_rows
    _sized(wiring, record, sample_bins=LANES * (n_rows + 64), kept_ranks=n_rows)
    sizes = {"moment_buckets": 4 * n_buckets, "moment_prefix": 4 * size}
    sizes |= {"count_buckets": n_buckets, "count_prefix": size}
    if wiring.shape.has_components:
        sizes |= dict.fromkeys(
            ("component_buckets", "component_prefix"), (MAX_BINS + 2) * (width + 7)
        )
    return _sized(wiring, record, True, **sizes)


def _options(wiring: Wiring) -> state.SplitRules:
    recipe = wiring.recipe
    return state.SplitRules(
        min_rows=recipe.min_samples_leaf,
        allows_small_branches=bool(recipe.c45),
        lists_categories=wiring.lists_categories,
        groups_categories=recipe.categorical_split == "subset",
        missing_rule=state.RANDOM if recipe.c45 else state.MISSING_RULES.index(recipe.missing),
        max_features=wiring.max_features,
        shuffles_features=recipe.in_ensemble or recipe.max_features < wiring.shape.n_columns,
        directions=np.array(recipe.monotonic_cst, np.int32),
        interactions=wiring.interactions,
    )


def _splitter(wiring: Wiring) -> Splitter:
    shape, width, n_ranks = wiring.shape, wiring.width, wiring.n_category_ranks
    n_rows, n_outputs = shape.n_rows, len(shape.n_classes)
    by_output = dict.fromkeys(("component", "amount"), n_rows * n_outputs)
    orders = dict.fromkeys(("order", "spare_order"), n_rows)
    splitter = Splitter(
        criterion=state.CriterionKernels(
            state=wiring.criterion.state(n_rows, n_outputs), **wiring.criterion_kernels
        ),
        methods=state.Methods(**wiring.methods),
        options=_options(wiring),
        node=state.Node(),
        samples=_sized(wiring, Samples(), False, rank=n_rows, own_response=n_rows, **by_output),
        totals=_totals(wiring),
        best=_sized(wiring, state.Split(), categories=n_ranks),
        attempt=state.Attempt(),
        left=_sized(wiring, Sums(), components=width),
        missing=state.Missing(),
        lanes=_lanes(wiring),
        histogram=_histogram(wiring),
        sorter=_sized(
            wiring, state.Sorter(), False, digit_counts=1 << sorting.MAX_DIGIT_BITS, **orders
        ),
    )
    if shape.is_sparse:
        _sized(wiring, splitter.sorter, True, place_of_row=n_rows)
    if shape.has_missing:
        splitter.missing.update(
            {"sums": _sized(wiring, Sums(), components=width), "known": _totals(wiring)}
        )
    if shape.has_components:
        splitter.class_table = table = state.ClassTable()
        table.allocate({"weight": width, "is_present": width // 64 + 1, "component": width}, True)
    if wiring.sorts_categories:
        sizes = {
            "table": TABLE_WIDTH * n_ranks,
            "sums": MAX_EXHAUSTED_CATEGORIES * (width + PADDING),
        }
        sizes |= {"gain_alone": n_ranks}
        orders = dict.fromkeys(orders, n_ranks) | {"digit_counts": 1 << sorting.MAX_DIGIT_BITS}
        by_mean = _sized(wiring, state.Sorter(), False, **orders)
        splitter.categories = _sized(wiring, state.CategoryTable(by_mean=by_mean), False, **sizes)
    return splitter


def make_rows(wiring: Wiring, n_rows: int) -> Rows:
    """Room for one tree's samples."""
    half = n_rows + PADDING
    return _sized(wiring, Rows(half=half), row=2 * half, weight=2 * half, target=2 * half)


def make_grower(wiring: Wiring) -> Grower:
    """A grower without data, rows or features."""
    recipe, limits = wiring.recipe, wiring.limits
    n_rows, n_outputs = wiring.shape.n_rows, len(wiring.shape.n_classes)
    n_nodes = 2 * n_rows + limits.max_children
    draft = dict.fromkeys(NODE_FIELDS, n_nodes) | {"codes": limits.max_codes}
    branches = dict.fromkeys(
        ("of_rank", "stop", "weight", "running_weight"), wiring.n_category_ranks
    )
    n_waiting = 0 if recipe.max_leaf_nodes is None else 2 * n_rows
    return Grower(
        splitter=_splitter(wiring),
        limits=limits,
        draft=_sized(
            wiring,
            Draft(is_in_order=recipe.in_ensemble and recipe.max_leaf_nodes is None),
            False,
            **draft,
            **dict.fromkeys(ENTRY_FIELDS, 2 * n_nodes * n_outputs),
        ),
        queue=_sized(
            wiring, Queue(), tasks=_FIRST_TASKS * TASK_WORDS, deferred=TASK_WORDS, waiting=n_waiting
        ),
        branches=_sized(wiring, Branches(), False, of_sample=n_rows, **branches),
        **wiring.grower_kernels,
    )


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
