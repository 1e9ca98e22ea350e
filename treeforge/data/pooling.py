"""One schema's counts and summary from those of a table's partitions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treeforge.data.containers import open_table
from treeforge.data.inference import learn_column, reread_text
from treeforge.data.names import training_names
from treeforge.data.scalars import match_key
from treeforge.data.schema import Column, Schema
from treeforge.data.source import open_source
from treeforge.data.summary import deciles_of, merge, summarize

_SAMPLED_ROWS = 4096


def learn_part(X: Any, chosen: Collection[Any], declared: bool) -> Schema:
    """The schema of a partition that has rows. `chosen` names further columns of categories."""
    table = open_table(X)
    learned = [
        learn_column(name, table.column(position), name in chosen, declared)
        for position, name in enumerate(training_names(table))
    ]
    columns = tuple(column for column, _ in learned)
    encoded = {at: values for at, (_, values) in enumerate(learned) if values is not None}
    return Schema(columns, True, summarize(open_source(columns, table, None, encoded)))


def pool(schema: Schema, parts: Sequence[Schema], settled: Collection[Any]) -> Schema:
    """`schema` as a fit on all `parts` at once would have it.

    `settled` names the columns that are categories by the user's word or by their dtype.
    """
    summary = merge([part.summary for part in parts if part.summary])
    columns = list(schema.columns)
    for position, column in enumerate(columns):
        if column.categories:
            counts = _counts(column, [part.columns[position] for part in parts])
            columns[position] = replace(column, counts=tuple(counts))
            present = np.flatnonzero(counts)  # each partition had codes of its own
            summary.figures[:2, position] = present[[0, -1]] if len(present) else np.nan
    undeclared = {k: c for k, c in enumerate(columns) if c.is_coded and c.name not in settled}
    for position, (column, values) in reread_text(undeclared).items():
        rows = np.array(columns[position].counts)
        summary.figures[:2, position] = np.fmin.reduce(values), np.fmax.reduce(values)
        summary.figures[2, position] += rows[np.isnan(values)].sum()
        if summary.deciles is not None:
            spaced = np.linspace(0, rows.sum(), _SAMPLED_ROWS, endpoint=False)
            order = np.argsort(values)
            sample = values[order[np.searchsorted(rows[order].cumsum(), spaced, side="right")]]
            summary.deciles[:, :, position] = deciles_of(sample[:, None])[:, :, 0]
        columns[position] = column
    return replace(schema, columns=tuple(columns), summary=summary)


def _counts(column: Column, parts: list[Column]) -> list[int]:
    counts = [0] * len(column.categories)
    for part in parts:
        for value, count in zip(part.categories, part.counts, strict=True):
            if count:
                counts[int(column.codes[match_key(value)])] += count
    return counts
