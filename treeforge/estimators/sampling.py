"""From `sample_weight`, `class_weight` and `groups` to the rows' weights and the trees' draws."""

from collections.abc import Mapping
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.containers import as_column
from treeforge.data.scalars import NUMBER_TYPES, plain
from treeforge.data.targets import encode_weights, find_labels
from treeforge.estimators.parameters import resolve_seed
from treeforge.learn.sampling import Sampling, balancing_weights
from treeforge.learn.training import Training
from treeforge.progress import warn_caller

_MAX_WEIGHT = 1e40  # squares of sums of weight * target must stay within float64


def _class_factors(by_class: Any, classes: NDArray[Any]) -> NDArray[np.float64]:
    if not isinstance(by_class, Mapping):
        raise ValueError(f"class_weight must hold a dict for each output, not {by_class!r}.")
    positions = find_labels(by_class, classes)
    is_known = positions >= 0
    # A fold of a cross-validation may lack a class; a misspelt class leaves one without a weight.
    if not is_known.all() and is_known.sum() < len(classes):
        unknown, labels = list(compress(by_class, ~is_known)), list(map(plain, classes[:20]))
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    if not all(isinstance(x, NUMBER_TYPES) and 0 <= x < np.inf for x in by_class.values()):
        raise ValueError(f"class_weight must be finite and not negative, but is {by_class}.")
    factors = np.ones(len(classes))
    factors[positions[is_known]] = list(compress(by_class.values(), is_known))
    return factors


@np.errstate(over="ignore", invalid="ignore")  # the range is checked at the end
def row_weights(
    training: Training, sample_weight: Any, class_weight: Any, balances_weights: bool = False
) -> NDArray[np.float64] | None:
    """The product of both weights, or None if neither is given.

    "balanced" evens out the classes' rows or, with `balances_weights`, their sample weights.
    """
    given = weights = encode_weights(sample_weight, training.source.n_rows)
    if class_weight is not None and training.classes is not None:
        by_output = class_weight if isinstance(class_weight, list) else [class_weight]
        if not isinstance(class_weight, str) and len(by_output) != len(training.classes):
            raise ValueError(
                f"class_weight needs one dict for each of {len(training.classes)} outputs."
            )
        for output, (codes, classes) in enumerate(zip(training.y.T, training.classes, strict=True)):
            if isinstance(class_weight, str):
                factors = balancing_weights(codes, given if balances_weights else None)
            else:
                factors = _class_factors(by_output[output], classes)[codes]
            weights = factors if weights is None else weights * factors
    if weights is not None and not 1 / _MAX_WEIGHT <= weights.max() <= _MAX_WEIGHT:
        raise ValueError(
            f"The largest weight from sample_weight and class_weight is {weights.max():g}; it must "
            f"be non-zero, between {1 / _MAX_WEIGHT:g} and {_MAX_WEIGHT:g}."
        )
    return weights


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
        warn_caller(
            f"max_samples={max_samples} is a share of the total weight, {total:g}, so each member "
            f"draws only {max(1, int(n_draws))} row(s). Give the number of draws as an integer."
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
        if not getattr(ensemble, "quantiles", False):  # whose folds keep groups together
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
