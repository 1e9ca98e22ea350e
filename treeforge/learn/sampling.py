"""Which rows each tree of an ensemble sees. Tree number k's draw depends only on the seed and k."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.bootstrap import (
    LEFT_OUT_SHARE,
    draw_by_weight,
    draw_counts,
    draw_few_counts,
    draw_many_counts,
    list_drawn,
)
from treeforge.lazy import cached_property

ROWS, SPLITS, FEATURES, MEMBER = range(4)
"""The uses of a tree's seeds."""

_FEW_ROWS, _MANY_ROWS = 25_000, 300_000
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
    """Whether heavy rows sit out some trees. Without that they would never be out of bag."""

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
        """The number of rows or groups, and their chances. Groups with any weight are alike."""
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
        elif n_draws + size < _FEW_ROWS:
            draw_few_counts(seed, n_draws, counts)
        elif size < _MANY_ROWS:
            draw_counts(seed, n_draws, counts)
        else:
            draw_many_counts(seed, n_draws, np.zeros(size, np.uint8), counts)

    def _draw_distinct(self, tree: int, n_draws: int, counts: NDArray[np.float64]) -> None:
        (size, chances), generator = self._units, self._generator(tree, ROWS)
        if chances is not None and self.sets_aside:
            usable, chances = chances.nonzero()[0], chances.copy()
            n_aside = math.ceil(min((len(usable) - n_draws) / 2, LEFT_OUT_SHARE * len(usable)))
            chances[generator.choice(usable, n_aside, replace=False)] = 0.0
        chances = None if chances is None else chances / chances.sum()
        counts[:] = 0.0
        counts[generator.choice(size, n_draws, False, chances)] = 1.0

    def row_weights(
        self, tree: int, y: NDArray[Any], out: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Each row's weight in the tree."""
        weights = self.counts(tree, out)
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
        counts = self.counts(tree)
        rows = np.empty(int(counts.sum()) + 8, np.int32)
        list_drawn(counts, rows)
        return rows[:-8]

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


def balancing_weights(codes: NDArray[Any], weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """A factor for each row that makes all classes with any weight weigh the same."""
    totals = np.bincount(codes, weights)
    factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    return factors[codes]
