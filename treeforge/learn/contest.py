"""The memory that a grower needs for C4.5, and its limit."""

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.c45.state import Contest
from treeforge.kernels.search.state import PADDING
from treeforge.learn.recipe import C45Rules, Recipe
from treeforge.learn.training import Training

MANY_LEVELS = 0.3
"""A column with this many levels for each training row stays out of the average gain."""
SPARE_FRACTIONS = 20_000_000
FRACTIONS_PER_ROW = 20


def averaged_features(n_levels: NDArray[np.int64], weight: float) -> NDArray[np.bool_]:
    """Which features count towards the average gain. Numeric ones have no levels."""
    has_few = n_levels < MANY_LEVELS * weight - 1e-6
    return has_few if has_few.any() else ~has_few


def make_contest(training: Training, rules: C45Rules) -> Contest:
    """One thread's `Contest`."""
    n_levels = np.array([len(column.categories) for column in training.schema.columns])
    n_keys = int(np.diff(training.columns.value_start).max()) + PADDING
    contest = Contest(
        min_weight=rules.min_weight,
        has_extra_rules=rules.has_extra_rules,
        n_classes=training.n_classes[0],
        is_averaged=averaged_features(n_levels, rules.training_weight).view(np.uint8),
        crowded_feature=-1,
        histogram=np.zeros(n_keys),
    )
    contest.allocate({"gain": len(n_levels), "ratio": len(n_levels), "key_weight": n_keys})
    return contest


def has_gaps(training: Training) -> bool:
    """Whether any cell is missing."""
    return bool(training.columns.gap_key.max() > 0)


def splits_rows(training: Training, recipe: Recipe) -> bool:
    """Whether rows will be divided into fractions."""
    return recipe.c45 is not None and has_gaps(training)


def row_room(training: Training, recipe: Recipe) -> int:
    """How many rows, or fractions of rows, may wait for their turn at once."""
    n_rows = training.source.n_rows
    if not splits_rows(training, recipe):
        return n_rows
    return min(SPARE_FRACTIONS, n_rows**3) + FRACTIONS_PER_ROW * n_rows


def check_room(training: Training, recipe: Recipe, contest: Contest) -> None:
    """Raise if the growing ended for lack of that room."""
    if contest.crowded_feature >= 0:
        name = training.schema.names[contest.crowded_feature]
        raise ValueError(
            f"C4.5 copies each row with a gap in {name!r} "
            f"into every branch, which would hold over {row_room(training, recipe):,} copies at "
            "once. Drop the column if it is an identifier, merge its rare levels, or fill its gaps."
        )


def counted_weights(weights: NDArray[np.float64] | None, n_rows: int) -> NDArray[np.float64]:
    """Weights as C4.5 counts them, in rows. Those that average less than 1 are scaled up to it."""
    if weights is None:
        return np.ones(n_rows)
    return weights * max(1.0, np.count_nonzero(weights) / weights.sum())
