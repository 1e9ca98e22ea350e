"""Build the layout with which `treeforge.kernels.predict.crown` predicts batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.predict.crown import GROUP, ROUND, TEST_WORDS, Crown, Pass
from treeforge.kernels.predict.crown_layout import MAX_EXITS, CrownLayout, lay_out_crowns
from treeforge.kernels.predict.lowered import BLOCK, Lowered
from treeforge.kernels.predict.row_sets import (
    FAN,
    HIGH,
    LOW,
    MISSING_DIGIT,
    SET_WORDS,
    Block,
    RowSets,
    sort_into_sets,
)
from treeforge.kernels.trees import NO_FEATURE
from treeforge.model.forest import Forest
from treeforge.predict.shapes import largest_tree

_MAX_FEATURES = 4096  # a block of rounded values is then 8 MB
_MIN_TREES = 2
_FEATURES_PER_TREE = 10  # a crown saves about as much as encoding so many features costs
_MIN_SHARE = 0.007  # a test on all rows costs as much as walking this share of them a level
_ENCODING_SHARE = 0.03  # and its threshold so much more, which the trees share
_MAX_TESTS = MAX_EXITS - 1
_TOP_THRESHOLDS = 24  # comparing with each of so few is quicker than another tier of search
_NO_DIGIT = MISSING_DIGIT - 1  # no row has this high digit
_MAX_RANK = (_NO_DIGIT << 8) - 1
CACHED_NODES = 100_000
_PASS_BYTES = 4 << 20

Numbers = NDArray[np.int64]


def _lay_out(forest: Forest, max_tests: int) -> CrownLayout:
    n_trees = len(forest)
    layout = CrownLayout(max_tests=max_tests, min_share=_MIN_SHARE + _ENCODING_SHARE / n_trees)
    by_test = ("depth", "first_exit", "right_exit", "stop_exit", "exit_node", "feature", "value")
    n_exits = min(n_trees * (max_tests + 1), forest.node_count)
    layout.allocate(dict.fromkeys((*by_test, "is_category", "missing_goes_right"), n_exits))
    layout.allocate({"test_start": n_trees + 1})
    largest = largest_tree(forest)
    layout.allocate(dict.fromkeys(("weight", "node_depth", "first_below", "n_below"), largest))
    lay_out_crowns(forest.native, layout)
    return layout


def _used_features(forest: Forest) -> Numbers:
    is_used = np.zeros(forest.n_features - NO_FEATURE, bool)  # leaves mark a spare place
    is_used[forest.arrays["feature"]] = True
    return np.flatnonzero(is_used[:NO_FEATURE])


def _search_tiers(thresholds: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """A search tree over sorted thresholds, top first. Each lower tier ends in +inf."""
    tiers = [thresholds]
    while len(tiers[0]) > _TOP_THRESHOLDS:
        padding = np.full(FAN - len(tiers[0]) % FAN, np.inf)
        tiers[0] = np.concatenate([tiers[0], padding])
        tiers.insert(0, tiers[0][FAN - 1 : -1 : FAN])
    return tiers


def _rank_tests(
    layout: CrownLayout, index: Numbers, n_features: int
) -> tuple[Numbers, list[NDArray[np.float64]]]:
    """The rank of each test's value among its feature's thresholds; and those."""
    rank, by_feature = np.empty(len(index), np.int64), []
    for tests in np.split(index.argsort(), np.bincount(index, minlength=n_features).cumsum())[:-1]:
        # A category is the one code above the threshold before it and up to its own.
        value = layout.value[tests]
        by_feature.append(np.union1d(value, value[layout.is_category[tests] == 1] - 1))
        rank[tests] = by_feature[-1].searchsorted(value)
    return rank, by_feature


def _digit_ranges(layout: CrownLayout, rank: Numbers, low_bits: Numbers) -> NDArray[np.int64]:
    """Each test's three sets, as digit << 16 | lowest << 8 | highest.

    A threshold passes the ranks above its own, to the right; a category its own, to the left.
    """
    is_category, missing_goes_right = (
        layout.is_category[: len(rank)] == 1,
        layout.missing_goes_right[: len(rank)],
    )
    high, low = np.divmod(rank + ~is_category, 1 << low_bits)
    top = np.where(missing_goes_right != is_category, MISSING_DIGIT, _NO_DIGIT)
    ranges: list[tuple[int, Any, Any]] = [
        (HIGH, np.where(is_category, _NO_DIGIT, high + 1), top),
        (HIGH, high, np.where(is_category, high, top)),
        (LOW, low, np.where(is_category, low, 255)),
    ]
    return np.stack([digit << 16 | lowest << 8 | highest for digit, lowest, highest in ranges], 1)


def _as_row_sets(layout: CrownLayout, features: Numbers) -> tuple[RowSets, Numbers] | None:
    """The sets, and the three that each test reads; None if two digits cannot hold the ranks."""
    index = features.searchsorted(layout.feature[: layout.test_start[-1]])
    rank, thresholds = _rank_tests(layout, index, len(features))
    if max(map(len, thresholds), default=0) > _MAX_RANK:
        return None
    # There are two sets for each high digit, and one for each low one.
    low_bits = np.array([min(8, len(part).bit_length() // 2 + 1) for part in thresholds], np.int64)
    ranges = index[:, None] << 24 | _digit_ranges(layout, rank, low_bits[index])
    distinct, numbers = np.unique(ranges.ravel(), return_inverse=True)
    searches = list(map(_search_tiers, thresholds))
    tiers = [tier for search in searches for tier in search]
    sets = RowSets(
        feature=features,
        low_bits=low_bits,
        search_start=np.cumsum([0, *map(len, searches)]),
        set_start=(distinct >> 24).searchsorted(np.arange(len(features) + 1)),
        tier_start=np.cumsum([0, *map(len, tiers)]),
        search_trees=np.concatenate([np.empty(0), *tiers]),
        digit=(distinct >> 16).astype(np.uint8),
        lowest=(distinct >> 8).astype(np.uint8),
        highest=distinct.astype(np.uint8),
    )
    return sets, numbers.reshape(-1, 3)


def _in_rounds(layout: CrownLayout) -> tuple[Numbers, Numbers]:
    """The tests by tree and depth, some repeated to fill a round; and where each tree starts."""
    starts = layout.test_start
    level = (
        np.arange(len(starts) - 1).repeat(np.diff(starts)) * MAX_EXITS + layout.depth[: starts[-1]]
    )
    sizes, repeats = np.unique(level, return_counts=True)[1], np.ones(len(level), np.int64)
    repeats[sizes.cumsum() - 1] += -sizes % ROUND
    return level.argsort(kind="stable").repeat(repeats), np.append(0, repeats.cumsum())[starts]


def _tests(layout: CrownLayout, set_numbers: Numbers) -> dict[str, Any]:
    order, starts = _in_rounds(layout)
    ends = layout.first_exit[order], layout.stop_exit[order]
    copied = np.where(layout.is_category[order], ends[::-1], ends)
    offsets = np.column_stack([set_numbers[order], *copied, layout.right_exit[order]]) * SET_WORDS
    return {"tests": np.ascontiguousarray(offsets, np.uint32), "test_start": starts * TEST_WORDS}


def build_crown(forest: Forest, lowered: Lowered) -> Crown | None:
    """The crowns of all trees; None if too few trees would share the cost of encoding a row."""
    n_trees = len(forest)
    if n_trees < _MIN_TREES or forest.n_features > _MAX_FEATURES:
        return None
    features, max_tests = _used_features(forest), _MAX_TESTS
    if len(features) > _FEATURES_PER_TREE * n_trees:
        return None
    layout = _lay_out(forest, max_tests)
    while (found := _as_row_sets(layout, features)) is None:
        layout = _lay_out(forest, max_tests := max_tests // 2)
    exit_start = layout.test_start + np.arange(n_trees + 1)
    crown = Crown(
        sets=found[0],
        **_tests(layout, found[1]),
        exit_start=exit_start,
        lowered=lowered,
        sort_into_sets=sort_into_sets,
    )
    exits = layout.exit_node[: exit_start[-1]] + lowered.start[:-1].repeat(np.diff(exit_start))
    if lowered.words[2 * exits + 1].any():
        crown.exit_target, crown.n_rounded_columns = exits.astype(np.int32), forest.n_features
    else:
        crown.exit_target = lowered.words[2 * exits]
    return crown


def make_pass(crown: Crown, forest: Forest, stride: int) -> Pass:
    """Room for a thread. A forest beyond the cache is read in each pass, so those are long."""
    sizes = {
        "words": len(crown.sets.digit) * SET_WORDS,
        "rounded": crown.n_rounded_columns * BLOCK,
        "totals": stride * BLOCK,
    }
    room = Pass(n_blocks=1, block=Block())
    if forest.node_count > CACHED_NODES and len(forest) > GROUP:
        affordable = _PASS_BYTES // (8 * sum(sizes.values()) - 4 * sizes["rounded"])
        room.n_blocks = max(1, min(2 * forest.node_count // len(forest) // BLOCK, affordable))
    room.allocate({name: size * room.n_blocks for name, size in sizes.items()}, zeroed=True)
    return room
