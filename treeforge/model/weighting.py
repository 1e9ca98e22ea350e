"""What a model remembers of its row weights, so that no view passes weight off as rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Weighting(NamedTuple):
    """The rows of a fit had unequal weights, be it as factors or as chances of being drawn."""

    by_class: tuple[float, ...] | None = None
    """The weight of a row of each class, where it is positive and depends on the class alone."""


def weighting_of(
    weights: NDArray[np.float64] | None, y: NDArray[Any], classes: tuple[NDArray[Any], ...] | None
) -> Weighting | None:
    """The record of these row weights; None if all rows weigh the same. `y` is encoded."""
    if weights is None or weights.min() == weights.max():
        return None
    if classes is None or len(classes) > 1 or weights.min() == 0:
        return Weighting()
    by_class = np.ones(len(classes[0]))
    by_class[y[:, 0]] = weights
    return Weighting(tuple(by_class.tolist()) if (by_class[y[:, 0]] == weights).all() else None)
