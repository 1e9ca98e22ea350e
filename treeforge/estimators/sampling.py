"""From an ensemble's parameters, weights and groups to the rows that its members draw."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.containers import as_column
from treeforge.estimators.parameters import resolve_seed
from treeforge.learn.sampling import Sampling

_DRAWS_PER_ROW, _DRAWS_ALWAYS_ALLOWED = 100, 10**7


def encode_groups(groups: Any, n_rows: int) -> NDArray[np.int32] | None:
    """Number the groups in the order of their first rows, so that their labels do not matter."""
    if groups is None:
        return None
    import pandas as pd

    labels = as_column(groups, "groups")
    shape = getattr(labels, "shape", None)
    if (shape := (len(labels),) if shape is None else shape) != (n_rows,):
        raise ValueError(
            f"groups has the shape {shape}, but X has {n_rows} rows: give each a label."
        )
    codes, _ = pd.factorize(labels if hasattr(labels, "factorize") else np.asarray(labels))
    if codes.min() < 0:
        raise ValueError(
            f"groups has {(codes < 0).sum()} missing value(s), first in row {codes.argmin()}. Give "
            "such a row a group of its own."
        )
    return codes.astype(np.int32)


def resolve_draws(max_samples: Any, n_rows: int, weights: Any) -> int:
    """The rows that a member draws. A float is a share of the rows' total weight."""
    if max_samples is None:
        return n_rows
    is_share = not isinstance(max_samples, Integral)
    total = n_rows if weights is None else float(weights.sum())
    n_draws = max_samples * total if is_share else max_samples
    if n_draws > (limit := max(_DRAWS_PER_ROW * n_rows, _DRAWS_ALWAYS_ALLOWED)):
        raise ValueError(
            f"max_samples={max_samples} asks for more than {limit:,} draws from {n_rows:,} rows of "
            f"total weight {total:g}. Give the number of draws as a smaller integer."
        )
    if is_share and total < n_rows and n_draws < max(10, n_rows ** (1 / 3)):
        warnings.warn(
            f"max_samples={max_samples} is a share of the total weight, {total:g}, so each member "
            f"draws only {max(1, int(n_draws))} row(s). Give the number of draws as an integer.",
            stacklevel=5,
        )
    return max(1, int(n_draws))


def _count_usable(n_rows: int, weights: Any, groups: Any) -> tuple[int, str]:
    """How many rows or groups have any weight, and which of the two they are."""
    totals = weights if groups is None else np.bincount(groups, weights)
    count = n_rows if totals is None else int(np.count_nonzero(totals))
    return count, "rows" if groups is None else "groups"


def _as_equal_chances(weights: Any) -> NDArray[np.float64] | None:
    return None if weights is None or weights.all() else (weights > 0).astype(np.float64)


def _count_draws(ensemble: Any, n_rows: int, weights: Any, groups: Any) -> int | None:
    """None if every member gets all rows."""
    size = ensemble.max_samples
    if ensemble.bootstrap and groups is None:
        return resolve_draws(size, n_rows, weights)
    n_usable, units = _count_usable(n_rows, weights, groups)
    n_draws = resolve_draws(size, n_usable, None)
    if ensemble.bootstrap or n_draws < n_usable:
        return n_draws
    if n_draws > n_usable:
        raise ValueError(
            f"max_samples={size} must be <= the {n_usable} {units} that have weight, to sample "
            "without replacement."
        )
    return None


def plan_sampling(
    ensemble: Any, n_rows: int, weights: Any, groups: Any, draws_by_weight: bool, **fields: Any
) -> Sampling:
    """How the members draw rows. `fields` are further ones of `Sampling`.

    Weights are chances if `draws_by_weight` and there are no groups. Otherwise all rows or groups
    that have any weight are equally likely, and count by their weights once they are drawn.
    """
    groups = encode_groups(groups, n_rows)
    n_draws = _count_draws(ensemble, n_rows, weights, groups)
    if n_draws is None:
        if ensemble.oob_score:
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True, or if max_samples "
                "leaves rows out. Change either, or set oob_score=False."
            )
        groups = None
    elif weights is not None and not (draws_by_weight and groups is None):
        fields["factors"] = weights
        weights = _as_equal_chances(weights)
    seed, repeats = resolve_seed(ensemble.random_state), bool(ensemble.bootstrap)
    return Sampling(seed, n_rows, n_draws, weights, repeats_rows=repeats, groups=groups, **fields)


def plan_little_bags(
    ensemble: Any, n_rows: int, weights: Any, groups: Any, bag_size: int = 2
) -> Sampling:
    """How honest trees draw rows: `bag_size` at a time from one half of the rows or groups.

    Each draws `ensemble.max_samples` without replacement, by default the whole half. All rows or
    groups that have any weight are equally likely, and count by their weights once they are drawn.
    """
    groups, size = encode_groups(groups, n_rows), ensemble.max_samples
    n_usable, units = _count_usable(n_rows, weights, groups)
    if n_usable < 4:
        raise ValueError(
            f"Honest trees need at least 4 {units} that have weight, but n_samples={n_usable}."
        )
    half = n_usable // 2
    n_draws = half if size is None else resolve_draws(size, n_usable, None)
    if not 2 <= n_draws <= half:
        raise ValueError(
            f"max_samples={size} asks for {n_draws:,} {units}, but an honest tree draws from 2 to "
            f"{half:,}: at most half of those that have weight."
        )
    return Sampling(
        resolve_seed(ensemble.random_state),
        n_rows,
        n_draws,
        _as_equal_chances(weights),
        repeats_rows=False,
        factors=weights,
        groups=groups,
        is_honest=True,
        bag_size=bag_size,
        sample_weight=weights,
    )
