"""The true targets of some rows, in the terms of a fitted model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import plain
from treeforge.data.targets import encode_classes, encode_numbers, find_labels
from treeforge.model.fitted import Model


def _require_outputs(model: Model, n_outputs: int) -> None:
    if n_outputs != model.n_outputs:
        raise ValueError(f"y has {n_outputs} output(s), but the model has {model.n_outputs}.")


def _places(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    places = find_labels(labels, classes)
    if (places < 0).all():
        raise ValueError(
            f"y holds labels such as {plain(labels[0])!r}, and none of the model's classes, "
            f"such as {plain(classes[0])!r}."
        )
    return places


def encode_truth(model: Model, y: Any, n_rows: int) -> NDArray[Any]:
    """A column for each output: the numbers, or each label's place among the classes.

    A label that is none of the classes gets -1, and an output with only such labels is refused.
    """
    if model.classes is None:
        numbers = encode_numbers(y, n_rows)
        _require_outputs(model, numbers.shape[1])
        return numbers
    codes, found = encode_classes(y, n_rows)
    _require_outputs(model, len(found))
    for own, labels, classes in zip(codes.T, found, model.classes, strict=True):
        own[:] = _places(labels, classes)[own]
    return codes
