"""Each row's weight, from `sample_weight` and `class_weight`."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import NUMBER_TYPES, plain
from treeforge.data.targets import encode_weights, find_labels
from treeforge.learn.sampling import balancing_weights
from treeforge.learn.training import Training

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
