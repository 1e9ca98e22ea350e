"""Which rows each tree of an ensemble sees. Tree number k's draw depends only on the seed and k.

A saved model keeps its seed in place of these rows, so an existing way to draw must never change.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.bootstrap import (
    LEFT_OUT_SHARE,
    draw_by_weight,
    draw_counts,
    keep_at_random,
    list_drawn,
)
from treeforge.lazy import cached_property

ROWS, SPLITS, FEATURES, MEMBER = range(4)
"""The uses of a tree's seeds."""

BY_ROW = ("weights", "factors", "groups", "sample_weight")
"""The fields of a `Sampling` that have a value for each row."""

_BAG, _TREE_OF_BAG, _HONEST_HALF = range(3)
_WORD = 2**64


def derive_seed(seed: int, number: int, use: int) -> int:
    """An independent 63-bit seed for one use in tree or subtree `number`."""
    state = (seed * 0xD1342543DE82EF95 + (4 * number + use + 1) * 0x9E3779B97F4A7C15) % _WORD
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % _WORD
    state = (state ^ state >> 27) * 0x94D049BB133111EB % _WORD
    return (state ^ state >> 31) >> 1


@dataclass(frozen=True, eq=False)
class Sampling:
    """With `n_draws`, a sample in which `weights` are chances; otherwise all rows, weighted."""

    seed: int
    n_rows: int
    n_draws: int | None = None
    weights: NDArray[np.float64] | None = None
    balances_classes: bool = False
    """Whether each bootstrap is reweighted so that its classes weigh the same."""
    repeats_rows: bool = True
    n_features: int | None = None
    """How many columns each tree draws; None for all."""
    repeats_features: bool = False
    factors: NDArray[np.float64] | None = None
    """What each row's count is multiplied by."""
    groups: NDArray[np.int32] | None = None
    """Each row's group, numbered from 0. Then whole groups are drawn, and `n_draws` counts them."""
    sets_aside: bool = True
    """Whether some trees leave heavy rows out, which otherwise would never be out of bag."""
    is_honest: bool = False
    """Whether half of the rows or groups that a tree draws shape it, and the others fill it."""
    bag_size: int = 1
    """The trees in a little bag. If there are several, they share one half of the rows or groups.

    They draw without replacement, and all rows or groups with any weight are equally likely.
    """
    sample_weight: NDArray[np.float64] | None = None
    """The user's own weights, without class weights. Scores count rows by them; draws do not."""

    @property
    def given_weights(self) -> NDArray[np.float64] | None:
        """Each row's weight in the fit, whether it acts as a chance or as a factor."""
        if self.weights is None or self.factors is None:
            return self.factors if self.weights is None else self.weights
        return self.weights * self.factors

    @cached_property
    def has_whole_weights(self) -> bool:
        """Whether every tree's row weights are integers."""
        factors = self.given_weights if self.n_draws is None else self.factors
        is_whole = factors is None or bool((factors == np.floor(factors)).all())
        return is_whole and not self.balances_classes

    @cached_property
    def _units(self) -> tuple[int, NDArray[np.float64] | None]:
        """The number of rows or groups, and their chances: equal for all groups with weight."""
        if self.groups is None:
            return self.n_rows, self.weights
        has_weight = np.bincount(self.groups, self.weights) > 0
        return len(has_weight), None if has_weight.all() else has_weight.astype(np.float64)

    def counts(self, tree: int, out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """How often the tree draws each row; if it draws none, each row's weight."""
        counts = np.empty(self.n_rows) if out is None else out
        if self.n_draws is None:
            counts[:] = 1.0 if self.weights is None else self.weights
            return counts
        draw = self._draw_repeating if self.repeats_rows else self._draw_distinct
        draw = self._draw_from_bag if self.bag_size > 1 else draw
        if self.groups is None:
            draw(tree, self.n_draws, counts)
        else:
            draw(tree, self.n_draws, by_group := np.empty(self._units[0]))
            by_group.take(self.groups, out=counts, mode="clip")
        return counts

    def _draw_repeating(self, tree: int, n_draws: int, counts: NDArray[np.float64]) -> None:
        (size, chances), seed = self._units, derive_seed(self.seed, tree, ROWS)
        if chances is not None:
            counts[:], sets_aside = 0.0, int(self.sets_aside)
            guide = np.zeros((1 << size.bit_length()) + 1, np.int32)  # its fractions are exact
            draw_by_weight(seed, n_draws, sets_aside, chances, np.empty(size), guide, counts)
        else:
            draw_counts(seed, n_draws, np.zeros(size, np.uint8), counts)

    def _draw_distinct(self, tree: int, n_draws: int, counts: NDArray[np.float64]) -> None:
        (size, chances), generator = self._units, self._generator(tree, ROWS)
        if chances is not None and self.sets_aside:
            usable, chances = chances.nonzero()[0], chances.copy()
            n_aside = math.ceil(min((len(usable) - n_draws) / 2, LEFT_OUT_SHARE * len(usable)))
            chances[generator.choice(usable, n_aside, replace=False)] = 0.0
        chances = None if chances is None else chances / chances.sum()
        counts[:] = 0.0
        counts[generator.choice(size, n_draws, False, chances)] = 1.0

    def _draw_from_bag(self, tree: int, n_draws: int, counts: NDArray[np.float64]) -> None:
        chances = self._units[1]
        counts[:] = 1.0 if chances is None else chances > 0
        half = int(counts.sum()) // 2
        keep_at_random(self._step_seed(tree // self.bag_size, _BAG), half, counts)
        if n_draws < half:
            keep_at_random(self._step_seed(tree, _TREE_OF_BAG), n_draws, counts)

    def _step_seed(self, number: int, step: int) -> int:
        return derive_seed(derive_seed(self.seed, number, ROWS), step, ROWS)

    def _shaping_half(self, tree: int, counts: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of the drawn rows shape an honest tree. A group or a repeated row stays whole."""
        units = counts.copy() if self.groups is None else np.bincount(self.groups, counts)
        half = (np.count_nonzero(units > 0) + 1) // 2
        keep_at_random(self._step_seed(tree, _HONEST_HALF), half, units)
        return units > 0 if self.groups is None else (units > 0)[self.groups]

    def filling_counts(self, tree: int) -> NDArray[np.float64]:
        """`counts` of the rows that fill the tree's leaves."""
        counts = self.counts(tree)
        if self.is_honest:
            counts *= ~self._shaping_half(tree, counts)
        return counts

    def row_weights(
        self, tree: int, y: NDArray[Any], out: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Each row's weight in shaping the tree."""
        counts = self.counts(tree, out)
        if self.is_honest:
            counts *= self._shaping_half(tree, counts)
        return self._weigh(tree, y, counts)

    def filling_weights(self, tree: int, y: NDArray[Any]) -> NDArray[np.float64]:
        """Each row's weight in the tree's leaves. Unless it is honest, these are `row_weights`."""
        return self._weigh(tree, y, self.filling_counts(tree))

    def _weigh(
        self, tree: int, y: NDArray[Any], weights: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Turn counts into weights, in place."""
        if self.balances_classes:
            counts = weights.copy()
            for codes in y.T:
                weights *= balancing_weights(codes, counts)
        if self.factors is not None:
            weights *= self.factors
            if not weights.any():
                raise ValueError(f"Tree {tree} drew only rows whose class_weight is zero.")
        return weights

    def drawn(self, tree: int) -> NDArray[np.int32]:
        """The tree's rows in rising order, each as often as it was drawn."""
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=np.int32)
        if not (self.repeats_rows or self.bag_size > 1) and self.weights is self.groups is None:
            # As `_draw_distinct`. NumPy draws a few of many rows without a pass over them all.
            chosen = self._generator(tree, ROWS).choice(self.n_rows, self.n_draws, False)
            return np.sort(chosen).astype(np.int32)
        counts = self.counts(tree)
        rows = np.empty(int(counts.sum()) + 8, np.int32)
        list_drawn(counts, rows)
        return rows[:-8]

    def on_drawn_rows(self, n_trees: int) -> tuple[NDArray[np.int32], "Sampling"]:
        """The rows that any of the first trees draws, and the same draws from a table of only them.

        Trees of a few rows each then grow in a time that does not depend on the table's size.
        """
        if self.n_draws is None or self.is_honest:
            return np.arange(self.n_rows, dtype=np.int32), self
        drawn = [self.drawn(tree) for tree in range(n_trees)]
        rows, places = np.unique(np.concatenate(drawn), return_inverse=True)
        by_row = {name: getattr(self, name) for name in BY_ROW}
        own = {field.name: getattr(self, field.name) for field in fields(Sampling)}
        own |= {name: array[rows] for name, array in by_row.items() if array is not None}
        own["n_rows"] = len(rows)
        listed = np.split(places.astype(np.int32), np.cumsum([*map(len, drawn[:-1])], dtype=int))
        return rows, _ListedSampling(**own, listed=tuple(listed))

    def left_out(self, tree: int) -> NDArray[np.int64]:
        """The rows that the tree never drew."""
        return (self.counts(tree) == 0).nonzero()[0]

    def member_seed(self, tree: int) -> int:
        """A `random_state` for one member, small enough for any library."""
        return derive_seed(self.seed, tree, MEMBER) >> 33

    def _generator(self, tree: int, use: int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, tree, use))

    def drawn_features(self, tree: int, n_features: int) -> NDArray[np.int32]:
        """The tree's columns in rising order, each as often as it was drawn."""
        if self.n_features is None:
            return np.arange(n_features, dtype=np.int32)
        generator = self._generator(tree, FEATURES)
        drawn = generator.choice(n_features, self.n_features, self.repeats_features)
        return np.sort(drawn).astype(np.int32)

    def features(self, tree: int, n_features: int) -> NDArray[np.int32]:
        """The columns that the tree may split on."""
        drawn = self.drawn_features(tree, n_features)
        return np.unique(drawn) if self.repeats_features else drawn


@dataclass(frozen=True, eq=False)
class _ListedSampling(Sampling):
    """Draws that were made beforehand."""

    listed: tuple[NDArray[np.int32], ...] = ()

    def drawn(self, tree: int) -> NDArray[np.int32]:
        return self.listed[tree]

    def counts(self, tree: int, out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        counts = np.empty(self.n_rows) if out is None else out
        counts[:] = 0.0
        np.add.at(counts, self.listed[tree], 1.0)
        return counts


def balancing_weights(codes: NDArray[Any], weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """A factor for each row that makes all classes with any weight weigh the same."""
    totals = np.bincount(codes, weights)
    factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    return factors[codes]
