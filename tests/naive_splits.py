"""Split search from the definitions: try every candidate, and measure each side from scratch."""

from itertools import combinations

import numpy as np


def cost(criterion, y, weights):
    """Weight times impurity, averaged over the columns of `y`."""
    return np.mean([_column_cost(criterion, column, weights) for column in y.T])


def _column_cost(criterion, y, weights):
    whole = weights.sum()
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y.astype(int), weights) / whole
        shares = shares[shares > 0]
        return whole * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))
    mean = weights @ y / whole
    if criterion == "squared_error":
        return weights @ (y - mean) ** 2
    if criterion == "poisson":
        return weights @ (y * np.log(np.where(y > 0, y / mean, 1))) if mean > 0 else np.inf
    if criterion == "gamma":
        return weights @ np.log(mean / y)
    order = np.argsort(y)
    median = y[order][np.searchsorted(weights[order].cumsum(), whole / 2)]
    return weights @ np.abs(y - median)


def gain(criterion, y, weights, branch):
    """The fall in cost over the rows that have a branch; -1 is none."""
    placed = branch >= 0
    sides = [branch == side for side in np.unique(branch[placed])]
    after = sum(cost(criterion, y[side], weights[side]) for side in sides)
    return -np.inf if np.isinf(after) else cost(criterion, y[placed], weights[placed]) - after


def _splits_of_known(x, style):
    values = np.unique(x[~np.isnan(x)])
    if len(values) < 2:
        return
    if style == "threshold":
        yield from ((x > value).astype(int) for value in values[:-1])
    elif style == "multiway":
        yield np.searchsorted(values, x)
    else:
        for size in range(1, 2 if style == "one_vs_rest" else len(values) // 2 + 1):
            yield from (np.isin(x, group).astype(int) for group in combinations(values, size))


def candidates(x, style, missing):
    """Each way to split on a column, as a branch for each row."""
    is_missing = np.isnan(x)
    for branch in _splits_of_known(x, style):
        for side in (
            np.unique(branch[~is_missing]) if missing == "learn" and is_missing.any() else [-1]
        ):
            yield np.where(is_missing, side, branch)
    if missing == "learn" and is_missing.any() and not is_missing.all():
        yield is_missing.astype(int)


def best_gain(criterion, X, y, weights, styles, missing, min_rows=1, min_weight=0.0):
    """The highest gain of any allowed split, or -inf."""
    best = -np.inf
    for x, style in zip(X.T, styles, strict=True):
        for branch in candidates(x, style, missing):
            placed = branch >= 0
            rows, weight = np.bincount(branch[placed]), np.bincount(branch[placed], weights[placed])
            if rows.min() >= min_rows and weight.min() >= min_weight:
                best = max(best, gain(criterion, y, weights, branch))
    return best
