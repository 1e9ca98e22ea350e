"""From the trees' mean predictions to probabilities, labels and values."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import plain
from treeforge.data.targets import find_labels

Classes = tuple[NDArray[Any], ...]
"""The sorted labels of each output."""


def split_outputs(means: NDArray[np.float64], classes: Classes) -> Any:
    """A classifier's means as probabilities: a list of arrays for several outputs."""
    if len(classes) == 1:
        return means
    return np.split(means, np.cumsum([len(labels) for labels in classes[:-1]]), axis=1)


def winners(
    shares: NDArray[np.float64], threshold: float | None = None, positive: int | None = 1
) -> NDArray[np.intp]:
    """Each row's class position: `positive` from `threshold` on, or else the first likeliest."""
    if threshold is None:
        return shares.argmax(axis=1)
    return (shares[:, 1] >= threshold if positive else shares[:, 0] < threshold).astype(np.intp)


def decide(
    means: NDArray[np.float64],
    classes: Classes | None,
    threshold: float | None = None,
    positive: int | None = 1,
) -> NDArray[Any]:
    """The labels or, without `classes`, the values that `means` stand for."""
    if classes is None:
        return means[:, 0] if means.shape[1] == 1 else means
    if len(classes) == 1:
        return classes[0].take(winners(means, threshold, positive))
    outputs = zip(classes, split_outputs(means, classes), strict=True)
    labels = [labels.take(winners(shares)) for labels, shares in outputs]
    is_mixed = len({labels.dtype.kind for labels in classes}) > 1
    return np.stack(labels, axis=1, dtype=object if is_mixed else None)


def positive_class(pos_label: Any, classes: Classes | None, codes: Any = None) -> int | None:
    """The position of the positive one of two classes, or None if nothing tells which it is.

    It is `pos_label`, or else 1 or True, or else the second class if that is the rarer in `codes`.
    """
    if pos_label is not None:
        labels = _two_classes("pos_label", classes)
        position = int(find_labels([pos_label], labels)[0]) if np.ndim(pos_label) == 0 else -1
        if position < 0 and isinstance(pos_label, str):  # as the command line gives any label
            spelled = [str(plain(label)).lower().removesuffix(".0") for label in labels]
            wanted = pos_label.lower().removesuffix(".0")
            position = spelled.index(wanted) if spelled.count(wanted) == 1 else -1
        if position < 0:
            raise ValueError(f"pos_label is {pos_label!r}, but the classes are {_listed(labels)}.")
        return position
    if classes is None or len(classes) > 1 or len(classes[0]) != 2:
        return None
    if classes[0].dtype.kind not in "Mm" and 1 in (values := classes[0].tolist()):
        return values.index(1)
    return 1 if codes is not None and 2 * np.count_nonzero(codes) < len(codes) else None


def needs_pos_label(what: str, labels: NDArray[Any]) -> ValueError:
    """The error for something that depends on a positive class, where there is none."""
    return ValueError(
        f"{what} needs to know which of the classes {_listed(labels)} is the one to find. Name it "
        "with pos_label, or on the command line with --pos-label."
    )


def _listed(labels: NDArray[Any]) -> str:
    return " and ".join(repr(plain(label)) for label in labels)


def _two_classes(parameter: str, classes: Classes | None) -> NDArray[Any]:
    sizes = [len(labels) for labels in classes or ()]
    if classes is None or sizes != [2]:
        found = f"{sizes[0]} class(es)" if len(sizes) == 1 else f"{len(sizes)} outputs"
        raise ValueError(
            f"{parameter} needs one output with two classes, but "
            f"{f'y has {found}' if sizes else 'this is a regressor'}."
        )
    return classes[0]


def check_threshold(
    threshold: Any, classes: Classes | None, positive: int | None = 1
) -> float | None:
    """`threshold` as a float or None. A ValueError says why it does not suit these classes."""
    if threshold is None:
        return None
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if not (is_number and 0 <= threshold <= 1):
        raise ValueError(
            f"decision_threshold must be None or a number from 0 to 1, not {threshold!r}."
        )
    labels = _two_classes("decision_threshold", classes)
    if positive is None:
        raise needs_pos_label("A decision threshold", labels)
    return float(threshold)
