"""Build the layout with which `treeforge.kernels.predict.crown` predicts batches."""

from typing import Any, NamedTuple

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
    RowBlock,
    RowSets,
    sort_into_sets,
)
from treeforge.model.forest import Forest
from treeforge.model.packing import runs
from treeforge.predict.shapes import largest_tree, used_features

_TOP_THRESHOLDS = 24  # up to this many, a linear search is quicker than another tier
_NO_DIGIT = MISSING_DIGIT - 1  # no row has this high digit
MAX_RANK = (_NO_DIGIT << 8) - 1

Numbers = NDArray[np.int64]
_MAX_FEATURES = 4096  # a block of rounded values is then 8 MB
_MIN_TREES = 2
_FEATURES_PER_TREE = 10  # with more, sorting rows into sets costs more than crowns save
# A node joins the crown if this share of the rows reaches it: testing all rows costs as much
# as moving that share down a level. Encoding a threshold adds a cost that the trees divide.
_MIN_SHARE, _ENCODING_SHARE = 0.007, 0.03
_MAX_TESTS = MAX_EXITS - 1
CACHED_NODES = 100_000
_PASS_BYTES = 4 << 20


class Terms(NamedTuple):
    """Questions about a row: whether a feature exceeds a value, or is that category."""

    feature: NDArray[np.int32]
    value: NDArray[np.float64]
    is_category: NDArray[np.bool_]
    missing_goes_right: NDArray[np.bool_]


def _search_tiers(thresholds: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """A search tree over sorted thresholds, top first. Each lower tier ends in +inf."""
    tiers = [thresholds]
    while len(tiers[0]) > _TOP_THRESHOLDS:
        padding = np.full(FAN - len(tiers[0]) % FAN, np.inf)
        tiers[0] = np.concatenate([tiers[0], padding])
        tiers.insert(0, tiers[0][FAN - 1 : -1 : FAN])
    return tiers


def _rounded_down(values: NDArray[np.float64]) -> NDArray[np.float32]:
    with np.errstate(over="ignore", under="ignore"):
        nearest = values.astype(np.float32)
        return np.where(nearest > values, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _rank_terms(
    terms: Terms, index: Numbers, n_features: int
) -> tuple[Numbers, list[NDArray[np.float64]]]:
    """The rank of each term's value among its feature's thresholds; and those."""
    rank, by_feature = np.empty(len(index), np.int64), []
    for own in np.split(index.argsort(), np.bincount(index, minlength=n_features).cumsum())[:-1]:
        # The category with code c is the interval from c - 1, exclusive, to c.
        value = terms.value[own]
        by_feature.append(np.union1d(value, value[terms.is_category[own]] - 1))
        rank[own] = by_feature[-1].searchsorted(value)
    return rank, by_feature


def _digit_ranges(terms: Terms, rank: Numbers, low_bits: Numbers) -> Numbers:
    """Each term's three sets, as digit << 16 | lowest << 8 | highest.

    A threshold passes the ranks above its own, to the right; a category its own, to the left.
    """
    is_category = terms.is_category
    high, low = np.divmod(rank + ~is_category, 1 << low_bits)
    top = np.where(terms.missing_goes_right != is_category, MISSING_DIGIT, _NO_DIGIT)
    ranges: list[tuple[int, Any, Any]] = [
        (HIGH, np.where(is_category, _NO_DIGIT, high + 1), top),
        (HIGH, high, np.where(is_category, high, top)),
        (LOW, low, np.where(is_category, low, 255)),
    ]
    return np.stack([digit << 16 | lowest << 8 | highest for digit, lowest, highest in ranges], 1)


def as_row_sets(terms: Terms, features: Numbers) -> tuple[RowSets, Numbers] | None:
    """The sets, and the three that each term reads; None if two digits cannot hold the ranks.

    A row passes a term if it is in the first set, or in both others.
    """
    index = features.searchsorted(terms.feature)
    rank, thresholds = _rank_terms(terms, index, len(features))
    if max(map(len, thresholds), default=0) > MAX_RANK:
        return None
    # There are two sets for each high digit, and one for each low one.
    low_bits = np.array([min(8, len(part).bit_length() // 2 + 1) for part in thresholds], np.int64)
    ranges = index[:, None] << 24 | _digit_ranges(terms, rank, low_bits[index])
    distinct, numbers = np.unique(ranges.ravel(), return_inverse=True)
    searches = list(map(_search_tiers, thresholds))
    tiers = [tier for search in searches for tier in search]
    search_trees = np.concatenate([np.empty(0), *tiers])
    sets = RowSets(
        feature=features,
        low_bits=low_bits,
        search_start=np.cumsum([0, *map(len, searches)]),
        set_start=(distinct >> 24).searchsorted(np.arange(len(features) + 1)),
        tier_start=np.cumsum([0, *map(len, tiers)]),
        search_trees=search_trees,
        rounded_down=_rounded_down(search_trees),
        digit=(distinct >> 16).astype(np.uint8),
        lowest=(distinct >> 8).astype(np.uint8),
        highest=distinct.astype(np.uint8),
    )
    return sets, numbers.reshape(-1, 3)


def _lay_out(forest: Forest, max_tests: int) -> CrownLayout:
    n_trees = len(forest)
    layout = CrownLayout(max_tests=max_tests, min_share=_MIN_SHARE + _ENCODING_SHARE / n_trees)
    by_test = ("depth", "first_exit", "right_exit", "stop_exit", "exit_node", "feature")
    n_exits = min(n_trees * (max_tests + 1), forest.node_count)
    layout.allocate(dict.fromkeys((*by_test, "is_category", "missing_goes_right"), n_exits))
    n_terms = n_exits + len(forest.arrays["levels"])
    layout.allocate({"test_start": n_trees + 1, "term_start": n_exits + 1, "value": n_terms})
    largest = largest_tree(forest) + 1
    layout.allocate(dict.fromkeys(("weight", "node_depth", "first_below", "n_below"), largest))
    lay_out_crowns(forest.native, layout)
    return layout


def _terms(layout: CrownLayout) -> Terms:
    n_tests = layout.test_start[-1]
    sizes = np.diff(layout.term_start[: n_tests + 1])
    return Terms(
        feature=layout.feature[:n_tests].repeat(sizes),
        value=layout.value[: layout.term_start[n_tests]],
        is_category=layout.is_category[:n_tests].repeat(sizes) == 1,
        missing_goes_right=layout.missing_goes_right[:n_tests].repeat(sizes) == 1,
    )


def _unions(layout: CrownLayout, term_sets: Numbers, n_sets: int) -> tuple[dict[str, Any], Numbers]:
    """The crown's fields for the tests of several terms; and the three sets of every test."""
    starts = layout.term_start[: layout.test_start[-1] + 1]
    test_sets, several = term_sets[starts[:-1]], np.flatnonzero(np.diff(starts) > 1)
    by_tree, n_terms = several.searchsorted(layout.test_start), np.diff(starts)[several]
    place = n_sets + np.arange(len(several)) - by_tree[:-1].repeat(np.diff(by_tree))
    at = np.append(0, np.cumsum(3 + 2 * n_terms))
    unions, first = np.empty(at[-1], np.uint32), at[:-1]
    unions[first], unions[first + 1] = place * SET_WORDS, at[1:]
    unions[first + 2] = test_sets[several, 0] * SET_WORDS
    pairs = term_sets[runs(starts[several], n_terms), 1:]
    unions[runs(first + 3, 2 * n_terms)] = pairs.ravel() * SET_WORDS
    test_sets[several] = place[:, None]
    n_sets += int(np.diff(by_tree).max())
    return {"unions": unions, "union_start": at[by_tree], "n_sets": n_sets}, test_sets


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
    features, max_tests = np.flatnonzero(used_features(forest)), _MAX_TESTS
    if len(features) > _FEATURES_PER_TREE * n_trees:
        return None
    layout = _lay_out(forest, max_tests)
    while (found := as_row_sets(_terms(layout), features)) is None:
        layout = _lay_out(forest, max_tests := max_tests // 2)
    sets, term_sets = found
    unions, test_sets = _unions(layout, term_sets, len(sets.digit))
    exit_start = layout.test_start + np.arange(n_trees + 1)
    crown = Crown(
        sets=sets,
        **unions,
        **_tests(layout, test_sets),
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
        "words": crown.n_sets * SET_WORDS,
        "rounded": crown.n_rounded_columns * BLOCK,
        "totals": stride * BLOCK,
    }
    room = Pass(n_blocks=1, block=RowBlock())
    if forest.node_count > CACHED_NODES and len(forest) > GROUP:
        affordable = _PASS_BYTES // (8 * sum(sizes.values()) - 4 * sizes["rounded"])
        room.n_blocks = max(1, min(2 * forest.node_count // len(forest) // BLOCK, affordable))
    room.allocate({name: size * room.n_blocks for name, size in sizes.items()}, zeroed=True)
    return room
