"""Compare scoring data with what a model remembers of its training data, batch by batch."""

from collections import Counter
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import FEWEST_JUDGED, Source
from treeforge.data.schema import UNSEEN, Schema
from treeforge.data.shift import is_off_scale
from treeforge.data.summary import FEWEST_FOR_DECILES, Summary, deciles_of, merge, summarize
from treeforge.kernels.predict.glimpse import Usual, next_doubtful

_MOST_CLOSED = 100  # in larger sets of categories, such as campaigns, new ones are normal
_MOST_RARE = 0.05
_MISSING_GROWTH = 5
_MOST_UNMERGED = 32  # merging many summaries at once costs much less for each
_VALUES_KEPT = 256
_EXAMPLES = 3
_COMPARED_CELLS = 1 << 18


class DataCheck:
    """Counts of each column's unseen, missing and out-of-range values in the rows added so far."""

    def __init__(self, schema: Schema) -> None:
        self.schema, n_columns = schema, len(schema.columns)
        self._summaries = [Summary(0, np.array([[nan], [nan], [0]]).repeat(n_columns, axis=1))]
        self._n_unseen, self._n_outside = np.zeros((2, n_columns))
        self._unseen: dict[int, Counter[Any]] = {}
        self._has_commonest = np.zeros(n_columns, bool)

    @property
    def _summary(self) -> Summary:
        if len(self._summaries) > 1:
            self._summaries = [merge(self._summaries)]
        return self._summaries[0]

    def _add_summary(self, summary: Summary) -> None:
        self._summaries.append(summary)
        if len(self._summaries) > _MOST_UNMERGED:
            self._summaries = [self._summary]

    @property
    def n_rows(self) -> int:
        """The number of rows added."""
        return self._summary.n_rows

    def add(self, source: Source) -> Source:
        """Count the rows of `source`. Returns them encoded, so that predicting need not redo it."""
        if not source.n_rows:
            return source
        encoded = source.encoded()
        found, block = summarize(encoded), encoded.block(0, source.n_rows)
        if source.n_rows < FEWEST_FOR_DECILES and not source.is_sparse:  # small batches add up
            found = Summary(found.n_rows, found.figures, deciles_of(encoded.dense()))
        for position, column in enumerate(self.schema.columns):
            if not column.is_coded:
                continue
            cells = block[position]
            if column.counts and not self._has_commonest[position]:
                self._has_commonest[position] = (cells == np.argmax(column.counts)).any()
            if found.low[position] == UNSEEN:
                self._add_unseen(position, source.cells(position), cells == UNSEEN)
            elif column.kind == "ordered" and found.n_missing[position]:
                unseen = self._add_unseen(position, source.cells(position), np.isnan(cells))
                found.n_missing[position] -= unseen
        if self.schema.summary:
            self._n_outside += _count_outside(self.schema, self.schema.summary, found, block)
        self._add_summary(found)
        return encoded

    def merge(self, other: "DataCheck") -> None:
        """Add the rows that another check of the same model has counted."""
        self._add_summary(other._summary)
        self._n_unseen += other._n_unseen
        self._n_outside += other._n_outside
        self._has_commonest |= other._has_commonest
        for position, values in other._unseen.items():
            self._keep(position, values)

    def records(self) -> list[dict[str, Any]]:
        """Each column's shares of the rows, and examples. Unknown shares are NaN."""
        n_rows, trained, records = self.n_rows or nan, self.schema.summary, []
        for position, column in enumerate(self.schema.columns):
            records.append(
                {
                    "column": column.name,
                    "unseen": float(self._n_unseen[position] / n_rows),
                    "training_unseen": _rare_share(self.schema, position),
                    "missing": float(self._summary.n_missing[position] / n_rows),
                    "training_missing": _missing_share(self.schema, position),
                    "out_of_range": float(self._n_outside[position] / n_rows) if trained else nan,
                    "examples": self._examples(position),
                }
            )
        return records

    def faults(self) -> dict[int, str]:
        """By position, a sentence on each faulty column, whether or not it matters."""
        faults: dict[int, str] = {}
        if self.n_rows < FEWEST_JUDGED:
            return faults
        for position, column in enumerate(self.schema.columns):
            if self._summary.n_missing[position] > self.n_rows * _missing_limit(
                self.schema, position
            ):
                share = _missing_share(self.schema, position)
                faults[position] = (
                    f"Column {column.name!r} is mostly missing, but in training it "
                    f"{f'was missing in {share:.2%} of rows' if share else 'never was'}."
                )
            elif self._is_recoded(position):
                known = [column.categories[k] for k in np.argsort(column.counts)[::-1][:_EXAMPLES]]
                faults[position] = (
                    f"Column {column.name!r} mostly holds values unseen in training, such as "
                    f"{_listed(self._examples(position))}; the model knows {_listed(known)}"
                    f"{' and more' * (len(column.categories) > _EXAMPLES)}."
                )
            elif self._is_off_scale(position):
                faults[position] = self._say_off_scale(position)
        return faults

    def _is_off_scale(self, position: int) -> bool:
        """Dates and times are left out, since later ones are to be expected."""
        trained, found = self.schema.summary, self._summary
        is_number = self.schema.columns[position].kind == "number"
        has_enough = self.n_rows - found.n_missing[position] >= FEWEST_JUDGED / 2
        return bool(trained and is_number and has_enough and is_off_scale(trained, found, position))

    def _say_off_scale(self, position: int) -> str:
        trained, deciles = self.schema.summary, self._summary.deciles
        assert trained is not None
        assert deciles is not None
        name, median = self.schema.names[position], deciles[0, 4, position]
        before = f"ran from {trained.low[position]:.6g} to {trained.high[position]:.6g}"
        if trained.deciles is not None:
            before += f", with a median of {trained.deciles[0, 4, position]:.6g}"
        return (
            f"Column {name!r} has a median of {median:.6g}, but in training it {before}. Is it in "
            "another unit, or filled with a default?"
        )

    def _is_recoded(self, position: int) -> bool:
        """A batch of one new store is no fault, but new names for the old stores are."""
        n_unseen = self._n_unseen[position]
        n_known = self.n_rows - self._summary.n_missing[position] - n_unseen
        if n_unseen <= max(n_known, FEWEST_JUDGED / 2) or not _is_closed(self.schema, position):
            return False
        shares = np.array(self.schema.columns[position].counts, np.float64)
        shares /= shares.sum()
        n_expected = (1 - (1 - shares) ** n_unseen).sum()  # distinct values in so many rows
        if len(self._unseen[position]) >= max(2, n_expected / 2):
            return True
        return not self._has_commonest[position] and (1 - shares.max()) ** n_known < 1e-3

    def _add_unseen(self, position: int, data: Any, is_suspect: NDArray[np.bool_]) -> int:
        from treeforge.data.cells import cells_of, factorize, to_list

        column, cells = self.schema.columns[position], factorize(cells_of(data))
        codes = cells.codes[is_suspect]
        rows = np.bincount(codes[codes >= 0], minlength=len(cells.distinct))
        if column.kind == "ordered":  # in which unseen and missing values have one code
            unordered = replace(column, kind="category")
            rows[[unordered.encode_value(v) != UNSEEN for v in to_list(cells.distinct)]] = 0
        commonest = np.argsort(-rows, kind="stable")[: min(_VALUES_KEPT, np.count_nonzero(rows))]
        values = map(column.plain, to_list(cells.distinct.take(commonest)))
        self._keep(position, Counter(dict(zip(values, rows[commonest].tolist(), strict=True))))
        self._n_unseen[position] += rows.sum()
        return int(rows.sum())

    def _keep(self, position: int, values: Counter[Any]) -> None:
        both = self._unseen.get(position, Counter()) + values
        self._unseen[position] = Counter(dict(both.most_common(_VALUES_KEPT)))

    def _examples(self, position: int) -> list[Any]:
        """The commonest unseen values, or the values farthest out of range."""
        column, trained = self.schema.columns[position], self.schema.summary
        if column.is_coded:
            counts = self._unseen.get(position, Counter())
            return sorted(counts, key=lambda value: (-counts[value], str(value)))[:_EXAMPLES]
        if not trained or not self._n_outside[position]:
            return []
        ends = self._summary.figures[:2, position].tolist()
        low, high = trained.figures[:2, position]
        return [column.decode_value(end) for end in dict.fromkeys(ends) if not low <= end <= high]


class Watch:
    """Tells from a few rows, in about a microsecond, which columns are worth a `DataCheck`."""

    def __init__(self, schema: Schema, used: NDArray[np.bool_]) -> None:
        trained, self._positions = schema.summary, np.flatnonzero(used).tolist()
        is_filled, is_closed = np.zeros((2, len(self._positions)), np.uint8)
        ends = np.full((2, len(self._positions)), nan)
        for k, at in enumerate(self._positions):
            kind, has_few = schema.columns[at].kind, _is_closed(schema, at)
            # In an ordered column, an unseen value is encoded as missing.
            is_filled[k] = _missing_limit(schema, at) < 1 or (has_few and kind == "ordered")
            is_closed[k] = has_few
            if trained and kind == "number":
                deciles = trained.deciles
                ends[:, k] = trained.figures[:2, at] if deciles is None else deciles[0, [0, -1], at]
        self._usual = Usual(
            position=np.array(self._positions, np.int64),
            is_filled=is_filled,
            is_closed=is_closed,
            low=ends[0],
            high=ends[1],
        )

    def doubtful(self, source: Source) -> list[int]:
        """The positions of those columns of a source that has been read."""
        cells, found, k = source.glimpse(), [], -1
        if cells is not None:
            while (k := next_doubtful.unchecked(self._usual, cells, cells.shape[1], k + 1)) >= 0:
                found.append(self._positions[k])
        return found


def _missing_share(schema: Schema, position: int) -> float:
    trained = schema.summary
    return float(trained.n_missing[position] / trained.n_rows) if trained else nan


def _missing_limit(schema: Schema, position: int) -> float:
    """Half the rows if none was missing in training, and all if a tenth was."""
    return 0.5 + _MISSING_GROWTH * _missing_share(schema, position)


def _rare_share(schema: Schema, position: int) -> float:
    """The share of training rows whose category no other row had: the unseen share to expect."""
    trained = schema.summary
    return schema.columns[position].counts.count(1) / trained.n_rows if trained else nan


def _is_closed(schema: Schema, position: int) -> bool:
    counts = schema.columns[position].counts
    return 0 < len(counts) <= _MOST_CLOSED and counts.count(1) < _MOST_RARE * sum(counts)


def _listed(values: list[Any]) -> str:
    return ", ".join(repr(value)[:60] for value in values)


def _count_outside(schema: Schema, trained: Summary, found: Summary, block: Any) -> NDArray[Any]:
    """Each column's values beyond the training range, which is widened to its float32 form."""
    with np.errstate(over="ignore"):
        narrow = trained.figures[:2].astype(np.float32)
    is_number = [column.kind == "number" for column in schema.columns]
    low = np.where(is_number, np.minimum(trained.low, narrow[0]), trained.low)
    high = np.where(is_number, np.maximum(trained.high, narrow[1]), trained.high)
    is_ranged = np.array([not column.is_coded for column in schema.columns])
    beyond = np.flatnonzero(is_ranged & ((found.low < low) | (found.high > high)))
    counts = np.zeros(len(low))
    if isinstance(block, list):
        for at in beyond:
            counts[at] = np.count_nonzero((block[at] < low[at]) | (block[at] > high[at]))
    elif not isinstance(block, np.ndarray):
        at, n_columns = block.indices, len(low)
        n_zeros = block.shape[0] - np.bincount(at, minlength=n_columns)
        counts += np.bincount(at, (block.data < low[at]) | (block.data > high[at]), n_columns)
        counts += n_zeros * ((low > 0) | (high < 0))
    elif len(beyond):
        step = max(1, _COMPARED_CELLS // len(low))
        for start in range(0, len(block), step):
            rows = block[start : start + step]
            counts += np.count_nonzero((rows < low) | (rows > high), axis=0)
    return counts
