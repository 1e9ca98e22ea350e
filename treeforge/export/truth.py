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


def encode_truth(model: Model, y: Any, n_rows: int) -> list[NDArray[Any]]:
    """For each output, the numbers, or each label's place among the classes: -1 if it has none."""
    if model.classes is None:
        numbers = encode_numbers(y, n_rows)
        _require_outputs(model, numbers.shape[1])
        return list(numbers.T)
    codes, found = encode_classes(y, n_rows)
    _require_outputs(model, len(found))
    outputs = zip(found, model.classes, codes.T, strict=True)
    return [_places(labels, classes)[own] for labels, classes, own in outputs]
