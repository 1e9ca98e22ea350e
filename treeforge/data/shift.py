"""How the distribution of each column has moved since the fit."""

from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import Source
from treeforge.data.schema import Schema
from treeforge.data.summary import Summary

_MOST_CATEGORY_BINS = 20
_LEAST_SHARE = 1e-4
_LEAST_EXCESS = 0.25  # of the end of the range: next year is far beyond two years, but not by this
_NEXT_STEP = 0.05  # of the range
# The lowest rows of a column that starts at 0 are a scaled copy of it, so falls must be steeper.
_LEAST_RISE, _LEAST_FALL = 5, 30
# The largest ratio of deciles over the smallest, if one factor is to explain them.
_MOST_UNEVEN, _MOST_UNEVEN_COUNTER = 3, 1.5


class Shift:
    """Each column's population stability index, over the rows added so far.

    The bins are the training deciles, or the commonest categories and the rest. Missing values
    have their own.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema, self._n_rows = schema, 0
        self._bins = {
            position: bins
            for position in range(len(schema.columns))
            if (bins := _training_bins(schema, position)) is not None
        }
        self._counts = {at: np.zeros(len(shares)) for at, (_, shares) in self._bins.items()}

    def add(self, source: Source) -> None:
        """Count more rows, which are encoded."""
        self._n_rows += source.n_rows
        if not (self._bins and source.n_rows):
            return
        block = source.block(0, source.n_rows)
        for position, (rule, shares) in self._bins.items():
            cells = block[position] if isinstance(block, list) else block[:, [position]]
            cells = np.ravel(cells.toarray() if source.is_sparse else cells)
            present = cells[~np.isnan(cells)]
            if self._schema.columns[position].is_coded:
                bins = rule[present.astype(np.intp)]  # an unseen value has the code -1
            else:
                bins = rule.searchsorted(present)
            self._counts[position] += np.bincount(bins, minlength=len(shares))
            self._counts[position][-1] += len(cells) - len(present)

    def index(self, position: int) -> float:
        """NaN if there are no rows, or the model does not remember the column's distribution."""
        if position not in self._bins or not self._n_rows:
            return nan
        least = max(_LEAST_SHARE, 0.5 / self._n_rows)  # an empty bin counts as half a row
        expected = np.maximum(self._bins[position][1], least)
        found = np.maximum(self._counts[position] / self._n_rows, least)
        return float(((found - expected) * np.log(found / expected)).sum())


def _training_bins(schema: Schema, position: int) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The bins' upper edges, or each code's bin; and the training rows' share of each bin."""
    column, trained = schema.columns[position], schema.summary
    if trained is None:
        return None
    if column.is_coded:
        if not any(column.counts):
            return None
        counts = np.array([*column.counts, 0], np.float64)
        places = np.argsort(np.argsort(-counts, kind="stable"))
        rule = np.minimum(places, _MOST_CATEGORY_BINS - 1)
        shares = np.bincount(rule, counts) / counts.sum()
    elif trained.deciles is None or np.isnan(trained.deciles[0, 0, position]):
        return None
    else:
        rule, at_most = trained.deciles[:, :, position]
        if column.kind == "number":  # a value's float32 form stays in its bin
            with np.errstate(over="ignore"):
                rule = np.maximum(rule, rule.astype(np.float32))
        shares = np.diff(at_most, prepend=0.0, append=1.0)
    missing = trained.n_missing[position] / trained.n_rows
    return rule, np.append(shares * (1 - missing), missing)


def is_off_scale(trained: Summary, found: Summary, position: int) -> bool:
    """Whether a column of numbers has left its training range by far, or changed its unit."""
    if found.deciles is None:
        return False
    new = found.deciles[0, :, position]
    with np.errstate(all="ignore"):
        low, high = trained.figures[:2, position]
        step = found.low[position] - high
        counts_on = step == 1 or 0 <= step <= _NEXT_STEP * (high - low)  # as a number of days would
        if not counts_on and _is_far(low, high, new[len(new) // 2]):
            return True
        if trained.deciles is None:
            return False
        if found.low[position] == found.high[position] == 0:  # a default, where 0 was rare
            return bool(trained.deciles[0, 0, position] > 0)
        most_uneven = _MOST_UNEVEN_COUNTER if counts_on else _MOST_UNEVEN
        return _is_rescaled(trained.deciles[0, :, position], new, most_uneven)


def _is_far(low: float, high: float, median: float) -> bool:
    width = high - low
    below, above = (max(width, _LEAST_EXCESS * abs(end)) for end in (low, high))
    below = _LEAST_EXCESS * low if low > 0 else below  # on the way to 0, a ratio tells more
    above = _LEAST_EXCESS * -high if high < 0 else above
    return bool(median < low - below or median > high + above)


def _is_rescaled(old: NDArray[np.float64], new: NDArray[np.float64], most_uneven: float) -> bool:
    """Whether one large factor takes the old deciles to the new. A long tail hides it in range."""
    is_sized = np.abs(old) > np.abs(old).max() / 100  # the ratios of values near 0 are noise
    ratios = np.sort(new[is_sized] / old[is_sized])
    if len(ratios) > 4:
        ratios = ratios[1:-1]
    if len(np.unique(old[is_sized])) < 2 or not 0 < ratios[-1] <= most_uneven * ratios[0]:
        return False
    return not 1 / _LEAST_FALL < np.median(ratios) < _LEAST_RISE
