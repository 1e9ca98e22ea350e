"""Cap the few targets and weights that lie so far out that they would make every choice alone."""

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.growing import grow_forest
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model

Floats = NDArray[np.float64]

_GAP = 5
_ROWS_PER_WILD_ROW, _FEWEST_ROWS = 200, 20
_TRIAL_TREES = 16


def _cap(sizes: Floats) -> float:
    """The size that follows the few largest, if those are `_GAP` times as large; else infinity."""
    if len(sizes) < _FEWEST_ROWS:
        return np.inf
    count = max(1, len(sizes) // _ROWS_PER_WILD_ROW) + 1
    largest = np.sort(np.partition(sizes, -count)[-count:])
    below_gaps = largest[:-1][(largest[1:] > _GAP * largest[:-1]) & (largest[:-1] > 0)]
    return float(below_gaps.min(initial=np.inf))


def cap_weights(weights: Floats | None) -> Floats | None:
    """The weights, of which the wild ones are lowered to the next largest."""
    return None if weights is None else np.minimum(weights, _cap(weights[weights > 0]))


def _is_predictable(table: Training, excess: Floats, has_weight: Floats, seed: int) -> bool:
    """Whether far targets can be told from each other's columns, and so are rare but not wild."""
    sampling = Sampling(seed, len(excess), int(has_weight.sum()), has_weight)
    table, recipe = table.with_targets(excess), Recipe("squared_error", in_ensemble=True)
    forest = grow_forest(table, recipe, sampling, range(_TRIAL_TREES))
    *_, bag = add_up_trees(Model(table.schema, forest, None), table, sampling)
    errors = has_weight[:, None] * (excess - np.nan_to_num(bag.means()))
    return bool(np.square(errors).sum() < 0.8 * np.square(excess).sum())


def cap_targets(table: Training, weights: Floats | None, seed: int) -> Training:
    """The table with its wild targets drawn in as far as the next farthest; itself if it has none.

    Distances count by the root of the weight, since a rate over a short exposure is rightly large.
    """
    if table.classes is not None:
        return table
    roots = np.ones(len(table.y)) if weights is None else np.sqrt(weights)
    rows, excess = np.flatnonzero(roots), np.zeros_like(table.y)
    for output, y in enumerate(table.y[rows].T):
        deviations = y - np.median(y)
        limit = _cap(np.abs(deviations) * roots[rows]) / roots[rows]
        excess[rows, output] = deviations - deviations.clip(-limit, limit)
    n_wild = np.count_nonzero(excess.any(axis=1))
    if not n_wild or (n_wild > 1 and _is_predictable(table, excess, np.sign(roots), seed)):
        return table
    medians = np.median(table.y[rows], axis=0)
    capped = medians + (table.y - medians - excess)
    return table.with_targets(np.where(excess != 0, capped, table.y))
