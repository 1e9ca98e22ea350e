"""The memory that a grower needs for C4.5, and its limit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.c45.choose import C45Chooser
from treeforge.kernels.split.data import PADDING
from treeforge.learn.recipe import C45Rules, Recipe
from treeforge.learn.training import Training

MANY_CATEGORIES = 0.3
"""A column with this many categories for each training row stays out of the average gain."""
SPARE_FRACTIONS = 20_000_000
FRACTIONS_PER_ROW = 20


def averaged_features(n_categories: NDArray[np.int64], weight: float) -> NDArray[np.bool_]:
    """Which features count towards the average gain. Numeric ones have no categories."""
    has_few = n_categories < MANY_CATEGORIES * weight - 1e-6
    return has_few if has_few.any() else ~has_few


def make_chooser(training: Training, rules: C45Rules) -> C45Chooser:
    """One thread's chooser."""
    n_categories = np.array([len(column.categories) for column in training.schema.columns])
    n_ranks = int(training.columns.n_values.max()) + PADDING
    chooser = C45Chooser(
        min_weight=rules.min_weight,
        has_extra_rules=rules.has_extra_rules,
        n_classes=training.n_classes[0],
        is_averaged=averaged_features(n_categories, rules.training_weight).view(np.uint8),
        crowded_feature=-1,
    )
    chooser.allocate(dict.fromkeys(("gain", "ratio"), len(n_categories)) | {"rank_weight": n_ranks})
    return chooser


def splits_rows(training: Training) -> bool:
    """Whether C4.5 will divide rows into fractions."""
    return bool(training.columns.has_missing)


def row_room(training: Training, recipe: Recipe) -> int:
    """How many rows, or fractions of rows, may wait for their turn at once."""
    n_rows = training.source.n_rows
    if not (recipe.c45 and splits_rows(training)):
        return n_rows
    return min(SPARE_FRACTIONS, n_rows**3) + FRACTIONS_PER_ROW * n_rows


def check_room(training: Training, recipe: Recipe, chooser: Any) -> None:
    """Raise if the growing ended for lack of that room."""
    if chooser.crowded_feature >= 0:
        name = training.schema.names[chooser.crowded_feature]
        raise ValueError(
            f"C4.5 copies each row with a missing value in {name!r} "
            f"into every branch, which would hold over {row_room(training, recipe):,} copies at "
            "once. Drop the column if it is an identifier, merge its rare categories, or fill in "
            "its missing values."
        )


def counted_weights(weights: NDArray[np.float64] | None, n_rows: int) -> NDArray[np.float64]:
    """Weights as C4.5 counts them, in rows. Those that average less than 1 are scaled up to it."""
    if weights is None:
        return np.ones(n_rows)
    return weights * max(1.0, np.count_nonzero(weights) / weights.sum())
