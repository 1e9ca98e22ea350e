"""Why C4.5's extra rules set a column's split aside, in terms that can be checked by hand."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Column, Schema
from treeforge.kernels.c45.choose import AVERAGE_SLACK, MAX_SIDE_WEIGHT, SIDE_SHARE
from treeforge.kernels.c45.tolerances import TIE
from treeforge.learn.c45.growing import averaged_features
from treeforge.learn.recipe import C45Rules


def rules_for_column(
    rules: C45Rules,
    column: Column,
    values: NDArray[np.float64],
    weights: NDArray[np.float64],
    n_classes: int,
) -> tuple[C45Rules, float]:
    """The rules for splitting a node on one column, and the bits that choosing a cut costs.

    The extra rules that compare columns are left to `rule_out`.
    """
    if not rules.has_extra_rules or column.kind == "category":
        return replace(rules, has_extra_rules=False), 0.0
    is_known = ~np.isnan(values)
    totals = np.bincount(np.unique(values[is_known], return_inverse=True)[1], weights[is_known])
    known, left = totals.sum(), totals.cumsum()[:-1]
    least = max(rules.min_weight, min(SIDE_SHARE * known / n_classes, MAX_SIDE_WEIGHT))
    n_cuts = np.count_nonzero(np.minimum(left, known - left) >= least - TIE)
    penalty = math.log2(int(n_cuts) or 1) / weights.sum()
    return replace(rules, min_weight=least, has_extra_rules=False), penalty


def rule_out(table: list[dict[str, Any]], schema: Schema, rules: C45Rules) -> None:
    """Give a reason to each row of a split table whose gain the extra rules find too small."""
    gains = np.array([row["gain"] - row["penalty"] for row in table])
    is_numeric = np.array([column.kind != "category" for column in schema.columns])
    is_unpaid = is_numeric & (gains < TIE)
    n_categories = np.array([len(column.categories) for column in schema.columns])
    counts = averaged_features(n_categories, rules.training_weight) & ~is_unpaid & ~np.isnan(gains)
    average = gains[counts].mean() if counts.any() else math.nan
    for row, gain, unpaid in zip(table, gains, is_unpaid, strict=True):
        if row["won"] or row["ruled_out"]:
            continue
        if unpaid:
            row["ruled_out"] = "its gain does not exceed the penalty for choosing a cut"
        elif gain < average - AVERAGE_SLACK:
            row["ruled_out"] = f"its gain, less any penalty, is below the average of {average:.4f}"
        elif not counts.any():
            row["ruled_out"] = "it has too many categories to count, and no other column counts"
