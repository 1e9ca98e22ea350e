"""Which rows each tree of an ensemble sees. Tree number k's draw depends only on the seed and k."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.bootstrap import draw_counts, draw_few_counts

ROWS, SPLITS, FEATURES, MEMBER = range(4)
"""The uses of a tree's seeds."""

_FEW_ROWS = 25_000
_WORD = 2**64
_RECORDED = ("seed", "n_rows", "n_draws", "repeats_rows")


def derive_seed(seed: int, number: int, use: int) -> int:
    """An independent 63-bit seed for one use in tree or subtree `number`."""
    state = (seed * 0xD1342543DE82EF95 + (4 * number + use + 1) * 0x9E3779B97F4A7C15) % _WORD
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % _WORD
    state = (state ^ state >> 27) * 0x94D049BB133111EB % _WORD
    return (state ^ state >> 31) >> 1


@dataclass(frozen=True, eq=False)
class Sampling:
    """With `n_draws`, a bootstrap in which `weights` are chances; otherwise all rows, weighted."""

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

    def record(self, y: NDArray[Any]) -> dict[str, Any]:
        """What repeats the draws of rows, without the weights; and a checksum of the targets."""
        record = {name: getattr(self, name) for name in _RECORDED}
        checksum = zlib.crc32(y.ravel().data)
        return record | {"is_weighted": self.weights is not None, "checksum": checksum}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], weights: Any = None) -> "Sampling":
        """The sampling that `record` describes."""
        sampling = cls(weights=weights, **{name: record[name] for name in _RECORDED})
        if sampling.n_rows < 1:  # a damaged file must not reach the kernel
            raise ValueError("The record of the rows that were drawn is damaged.")
        return sampling

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_chances"}

    @cached_property
    def _chances(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        if self.weights is None:
            return np.empty(0), np.empty(0, np.int64)
        running = self.weights.cumsum()
        running /= running[-1]
        size = 1 << self.n_rows.bit_length()  # a power of two, so that its fractions are exact
        return running, running.searchsorted(np.arange(size) / size, side="right")

    @property
    def has_whole_weights(self) -> bool:
        """Whether every tree's row weights are integers."""
        if self.factors is not None:
            return False
        if self.n_draws is not None or self.weights is None:
            return not self.balances_classes
        return bool((self.weights == np.floor(self.weights)).all())

    def counts(self, tree: int, out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """How often the tree draws each row; without a bootstrap, each row's weight."""
        counts = np.empty(self.n_rows) if out is None else out
        if self.n_draws is None:
            counts[:] = 1.0 if self.weights is None else self.weights
        elif self.repeats_rows:
            draw = draw_few_counts if self.n_draws + self.n_rows < _FEW_ROWS else draw_counts
            draw(derive_seed(self.seed, tree, ROWS), self.n_draws, *self._chances, counts)
        else:
            chances = None if self.weights is None else self.weights / self.weights.sum()
            rows = self._generator(tree, ROWS).choice(self.n_rows, self.n_draws, False, chances)
            counts[:] = np.bincount(rows, minlength=self.n_rows)
        return counts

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
        rows = np.arange(self.n_rows, dtype=np.int32)
        return rows if self.n_draws is None else rows.repeat(self.counts(tree).astype(np.intp))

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
