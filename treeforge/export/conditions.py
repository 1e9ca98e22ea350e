"""Which values take which branch. Every text, picture and export is derived from this."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from treeforge.data.schema import Column
from treeforge.kernels.trees import LEAF, MULTIWAY, THRESHOLD
from treeforge.model.tree import Tree


class Interval(NamedTuple):
    """The values with `low < x <= high`, and NaN if `missing`. A `low` of None admits -inf."""

    column: Column
    missing: bool
    low: float | None = None
    high: float = inf

    def __and__(self, other: Any) -> "Interval":
        lows = [low for low in (self.low, other.low) if low is not None]
        missing = self.missing and other.missing
        return Interval(self.column, missing, max(lows, default=None), min(self.high, other.high))

    @property
    def admits_none(self) -> bool:
        """Whether no value passes, missing ones aside."""
        return self.low is not None and self.low >= self.high

    @property
    def admits_all(self) -> bool:
        """Whether every value passes, missing ones aside."""
        return self.low is None and self.high == inf


@dataclass(frozen=True, slots=True)
class Categories:
    """The categories in `codes`, or if `negated` all others, even unseen; NaN if `missing`."""

    column: Column
    missing: bool
    codes: frozenset[int]
    negated: bool = False

    def __and__(self, other: Any) -> "Categories":
        if self.negated:
            codes = self.codes | other.codes if other.negated else other.codes - self.codes
        else:
            codes = self.codes - other.codes if other.negated else self.codes & other.codes
        missing, negated = self.missing and other.missing, self.negated and other.negated
        return Categories(self.column, missing, codes, negated)

    @property
    def known(self) -> frozenset[int]:
        """The codes that pass, of the categories that the model knows."""
        if not self.negated:
            return self.codes
        return frozenset(range(len(self.column.categories))) - self.codes

    @property
    def admits_none(self) -> bool:
        """Whether no value passes, missing ones aside."""
        return not (self.known if self.column.kind == "ordered" else self.negated or self.codes)

    @property
    def admits_all(self) -> bool:
        """Whether every value passes, missing ones aside."""
        if self.column.kind == "ordered":
            return len(self.known) == len(self.column.categories)
        return self.negated and not self.codes


Condition = Interval | Categories


class Branch(NamedTuple):
    """Rows that meet `condition` go to `child`. If that is the node itself, they end there."""

    child: int
    condition: Condition


def branches_of(tree: Tree, node: int, column: Column, fractional: bool) -> list[Branch]:
    """The ways out of a node that tests `column`; every value takes exactly one.

    In a `fractional` tree no branch claims the missing values, which go down all of them.
    """
    kind, left = tree.kind.item(node), tree.left.item(node)
    if kind == LEAF:
        return []
    missing = -1 if fractional else tree.missing_child.item(node)
    if kind == THRESHOLD and not column.is_coded:
        cut = tree.threshold.item(node)
        return [
            Branch(left, Interval(column, missing == left, None, cut)),
            Branch(left + 1, Interval(column, missing == left + 1, cut)),
        ]
    if kind == THRESHOLD:
        above = np.flatnonzero(np.arange(len(column.categories)) > tree.threshold[node])
        codes = frozenset(above.tolist())
        sets = [(left, codes, True), (left + 1, codes, False)]
    else:
        listed = tree.levels_at(node).tolist()
        if kind == MULTIWAY:
            sets = [(left + i, frozenset([code]), False) for i, code in enumerate(listed)]
            sets.append((node, frozenset(listed), True))
        else:
            sets = [(left, frozenset(listed), False), (left + 1, frozenset(listed), True)]
    return [
        Branch(child, _settle_unseen(Categories(column, missing == child, codes, negated)))
        for child, codes, negated in sets
    ]


def _settle_unseen(test: Categories) -> Categories:
    """An ordered column reads an unseen category as missing, so the two must go the same way."""
    if test.column.kind != "ordered" or test.negated == test.missing:
        return test
    others = frozenset(range(len(test.column.categories))) - test.codes
    return replace(test, codes=others, negated=test.missing)
