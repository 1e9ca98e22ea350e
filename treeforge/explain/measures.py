"""The textbook measures of one split, computed from its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from treeforge.kernels.criteria.entropy import Entropy
from treeforge.learn.training import Training

Floats = NDArray[np.float64]
CLASS_MEASURES = (
    *("conditional_entropy", "gain", "split_information", "gain_ratio", "gini", "decrease"),
)
NUMBER_MEASURES = ("values", "impurity", "decrease")


def measure_split(
    training: Training,
    criterion: str,
    y: NDArray[Any],
    weights: Floats,
    branch: NDArray[np.int32],
    n_branches: int,
) -> dict[str, Any]:
    """One row of a split table. Rows with a negative `branch` take none, and dilute the gain.

    Measures are averaged over the outputs.
    """
    whole, is_placed = weights.sum(), branch >= 0
    y, weights, branch = y[is_placed], weights[is_placed], branch[is_placed]
    sizes = np.bincount(branch, weights, n_branches).astype(np.float64)
    placed = sizes.sum() / whole
    if training.classes is None:
        return _of_numbers(y, weights, branch, sizes, placed, criterion)
    counts = [np.zeros((n_branches, width)) for width in training.n_classes]
    for table, codes in zip(counts, y.T, strict=True):
        np.add.at(table, (branch, codes), weights)
    return _of_classes(counts, sizes, placed, criterion)


def _gini(shares: Floats) -> Floats:
    return 1 - np.square(shares).sum(axis=-1)


def _of_classes(
    counts: list[Floats], sizes: Floats, placed: float, criterion: str
) -> dict[str, Any]:
    def before_and_after(impurity: Any) -> tuple[float, float]:
        divisors = np.where(sizes > 0, sizes, 1)[:, None]
        before = np.mean([impurity(table.sum(axis=0) / sizes.sum()) for table in counts])
        after = np.mean([sizes @ impurity(table / divisors) for table in counts]) / sizes.sum()
        return float(before), float(after)

    entropy, conditional_entropy = before_and_after(Entropy().impurity)
    gini, remaining_gini = before_and_after(_gini)
    gain = placed * (entropy - conditional_entropy)
    information = Entropy().impurity(np.append(placed * sizes / sizes.sum(), 1 - placed))
    return {
        "counts": counts[0].tolist() if len(counts) == 1 else [part.tolist() for part in counts],
        "conditional_entropy": conditional_entropy,
        "gain": gain,
        "split_information": information,
        "gain_ratio": gain / information if information > 0 else 0.0,
        "gini": remaining_gini,
        "decrease": placed * (gini - remaining_gini) if criterion == "gini" else gain,
    }


def _centre(y: Floats, weights: Floats, criterion: str) -> Floats:
    """What a leaf of these rows predicts."""
    if criterion != "absolute_error":
        return np.average(y, axis=0, weights=weights)
    lower, upper = (
        sign * np.quantile(sign * y, 0.5, axis=0, weights=weights, method="inverted_cdf")
        for sign in (1, -1)
    )
    return (lower + upper) / 2


def _loss(y: Floats, centre: Floats, weights: Floats, criterion: str) -> float:
    if criterion == "poisson":
        losses = xlogy(y, y) - xlogy(y, centre) - y + centre
    else:
        losses = np.abs(y - centre) ** (1 if criterion == "absolute_error" else 2)
    return float(np.average(losses.mean(axis=1), weights=weights))


def _of_numbers(
    y: Floats, weights: Floats, branch: NDArray[Any], sizes: Floats, placed: float, criterion: str
) -> dict[str, Any]:
    centres = np.full((len(sizes), y.shape[1]), np.nan)
    for number, rows in enumerate(np.split(branch.argsort(), np.bincount(branch).cumsum()[:-1])):
        if len(rows):
            centres[number] = _centre(y[rows], weights[rows], criterion)
    before = _loss(y, _centre(y, weights, criterion), weights, criterion)
    after = _loss(y, centres[branch], weights, criterion)
    return {
        "counts": sizes.tolist(),
        "values": (centres[:, 0] if y.shape[1] == 1 else centres).tolist(),
        "impurity": after,
        "decrease": placed * (before - after),
    }
