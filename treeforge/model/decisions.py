"""From the trees' mean predictions to probabilities, labels and values."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Classes = tuple[NDArray[Any], ...]
"""The sorted labels of each output."""


def split_outputs(means: NDArray[np.float64], classes: Classes) -> Any:
    """A classifier's means as probabilities: a list of arrays for several outputs."""
    if len(classes) == 1:
        return means
    return np.split(means, np.cumsum([len(labels) for labels in classes[:-1]]), axis=1)


def winners(shares: NDArray[np.float64], threshold: float | None = None) -> NDArray[np.intp]:
    """Each row's class position: 1 from `threshold` on, or without one the first likeliest."""
    if threshold is None:
        return shares.argmax(axis=1)
    return (shares[:, 1] >= threshold).astype(np.intp)


def decide(
    means: NDArray[np.float64], classes: Classes | None, threshold: float | None = None
) -> NDArray[Any]:
    """The labels or, without `classes`, the values that `means` stand for."""
    if classes is None:
        return means[:, 0] if means.shape[1] == 1 else means
    if len(classes) == 1:
        return classes[0].take(winners(means, threshold))
    outputs = zip(classes, split_outputs(means, classes), strict=True)
    labels = [labels.take(winners(shares)) for labels, shares in outputs]
    is_mixed = len({labels.dtype.kind for labels in classes}) > 1
    return np.stack(labels, axis=1, dtype=object if is_mixed else None)


def check_threshold(threshold: Any, classes: Classes | None) -> float | None:
    """`threshold` as a float or None. A ValueError says why it does not suit these classes."""
    if threshold is None:
        return None
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if not (is_number and 0 <= threshold <= 1):
        raise ValueError(
            f"decision_threshold must be None or a number from 0 to 1, not {threshold!r}."
        )
    if (sizes := [len(labels) for labels in classes or ()]) != [2]:
        found = f"{sizes[0]} class(es)" if len(sizes) == 1 else f"{len(sizes)} outputs"
        raise ValueError(
            "decision_threshold needs one output with two classes, but "
            f"{f'y has {found}' if sizes else 'this is a regressor'}."
        )
    return float(threshold)
