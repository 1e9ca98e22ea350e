"""The textbook measures of one split, computed from its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.criteria import ClassCriterion, NumberCriterion, criterion_named

Floats = NDArray[np.float64]
CLASS_MEASURES = (
    *("conditional_entropy", "gain", "split_information", "gain_ratio", "gini", "decrease"),
)
NUMBER_MEASURES = ("values", "impurity", "decrease")


def measure_split(
    criterion_name: str,
    n_classes: tuple[int, ...],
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
    criterion = criterion_named(criterion_name)
    if isinstance(criterion, NumberCriterion):
        return _of_numbers(y, weights, branch, sizes, placed, criterion)
    assert isinstance(criterion, ClassCriterion)
    counts = [np.zeros((n_branches, width)) for width in n_classes]
    for table, codes in zip(counts, y.T, strict=True):
        np.add.at(table, (branch, codes), weights)
    return _of_classes(counts, sizes, placed, criterion)


def _of_classes(
    counts: list[Floats], sizes: Floats, placed: float, criterion: ClassCriterion
) -> dict[str, Any]:
    def before_and_after(impurity: Any) -> tuple[float, float]:
        divisors = np.where(sizes > 0, sizes, 1)[:, None]
        before = np.mean([impurity(table.sum(axis=0) / sizes.sum()) for table in counts])
        after = np.mean([sizes @ impurity(table / divisors) for table in counts]) / sizes.sum()
        return float(before), float(after)

    entropy, conditional_entropy = before_and_after(criterion_named("entropy").impurity)
    before, after = before_and_after(criterion.impurity)
    gain = placed * (entropy - conditional_entropy)
    information = criterion_named("entropy").impurity(
        np.append(placed * sizes / sizes.sum(), 1 - placed)
    )
    return {
        "counts": counts[0].tolist() if len(counts) == 1 else [part.tolist() for part in counts],
        "conditional_entropy": conditional_entropy,
        "gain": gain,
        "split_information": information,
        "gain_ratio": gain / information if information > 0 else 0.0,
        "gini": before_and_after(criterion_named("gini").impurity)[1],
        "decrease": placed * (before - after),
    }


def _of_numbers(
    y: Floats,
    weights: Floats,
    branch: NDArray[Any],
    sizes: Floats,
    placed: float,
    criterion: NumberCriterion,
) -> dict[str, Any]:
    def impurity(predictions: Floats) -> float:
        return float(np.average(criterion.loss(y, predictions).mean(axis=1), weights=weights))

    centres = np.full((len(sizes), y.shape[1]), np.nan)
    for number, rows in enumerate(np.split(branch.argsort(), np.bincount(branch).cumsum()[:-1])):
        if len(rows):
            centres[number] = criterion.centre(y[rows], weights[rows])
    before, after = impurity(criterion.centre(y, weights)), impurity(centres[branch])
    return {
        "counts": sizes.tolist(),
        "values": (centres[:, 0] if y.shape[1] == 1 else centres).tolist(),
        "impurity": after,
        "decrease": placed * (before - after),
    }
