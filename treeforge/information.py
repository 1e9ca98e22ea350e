"""Measures of information and impurity, in bits unless `base` says otherwise.

Positional arguments are always columns of values, one for each row. A distribution is always
given by keyword, as `probabilities=` or `counts=`. So `entropy([0.5, 0.5])` is 0, the entropy of
two equal values, and `entropy(probabilities=[0.5, 0.5])` is 1.

In a column, missing values together count as one more value. A table of joint probabilities or
counts has a row for each value of the feature `x`, and a column for each value of the target `y`.
"""

import math
from typing import Any

import numpy as np

from treeforge.data.cells import cells_of, distinct_values, factorize
from treeforge.data.containers import as_column
from treeforge.data.scalars import match_key

__all__ = [
    "conditional_entropy",
    "cross_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "information_gain",
    "joint_entropy",
    "kl_divergence",
    "mutual_information",
]

_SUM_TOLERANCE = 1e-6


def entropy(
    values: Any = None, *, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """H = −Σ p log p, of a column of values or of a distribution.

    Parameters
    ----------
    values : array-like, optional
        A column, with one value for each row. `[0.5, 0.5]` is two equal values, not two shares.
    probabilities, counts : array-like or mapping, optional
        A distribution in place of the column. Probabilities must sum to 1.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> entropy(["yes", "no"])
    1.0
    >>> round(entropy(counts=[9, 5]), 4)
    0.9403
    """
    shares, _ = _joint([values], probabilities, counts)
    return _in_base(_entropy(shares), base)


def gini(values: Any = None, *, probabilities: Any = None, counts: Any = None) -> float:
    """Gini impurity, 1 − Σ p²: the chance that two draws differ.

    Parameters
    ----------
    values : array-like, optional
        A column, with one value for each row. `[0.5, 0.5]` is two equal values, not two shares.
    probabilities, counts : array-like or mapping, optional
        A distribution in place of the column. Probabilities must sum to 1.

    Returns
    -------
    float
        From 0, for a single value, to below 1.

    Examples
    --------
    >>> gini(probabilities=[0.25, 0.75])
    0.375
    """
    shares, _ = _joint([values], probabilities, counts)
    return float(shares @ (1 - shares))


def joint_entropy(
    *columns: Any, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """H(X, Y, ...), the entropy of several variables taken together.

    Parameters
    ----------
    *columns : array-like
        Any number of columns of the same length.
    probabilities, counts : array-like, optional
        A table with one axis for each variable, in place of the columns.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> joint_entropy([0, 0, 1, 1], ["a", "b", "a", "b"])
    2.0
    """
    n_axes = len(columns) or np.ndim(counts if probabilities is None else probabilities) or 1
    shares, _ = _joint(list(columns) or [None] * n_axes, probabilities, counts)
    return _in_base(_entropy(shares), base)


def conditional_entropy(
    y: Any = None, x: Any = None, *, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """H(Y | X): the entropy of `y` left once `x` is known.

    Parameters
    ----------
    y, x : array-like, optional
        The target and the feature, with one value for each row.
    probabilities, counts : 2-D array-like, optional
        Their joint table in place of the columns: a row for each value of `x`.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> conditional_entropy([0, 0, 0, 1], ["a", "a", "b", "b"])
    0.5
    """
    shares, (of_x, _) = _joint([x, y], probabilities, counts)
    return _in_base(shares @ np.log(_margin(shares, of_x) / shares), base)


def mutual_information(
    y: Any = None, x: Any = None, *, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """I(X; Y) = H(Y) − H(Y | X), which is symmetric in its two variables.

    Parameters
    ----------
    y, x : array-like, optional
        The target and the feature, with one value for each row.
    probabilities, counts : 2-D array-like, optional
        Their joint table in place of the columns: a row for each value of `x`.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> mutual_information([0, 0, 1, 1], ["a", "a", "b", "b"])
    1.0
    """
    return _in_base(_mutual_information(*_joint([x, y], probabilities, counts)), base)


def information_gain(
    y: Any = None, x: Any = None, *, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """The entropy of `y` removed by one branch for each value of `x`: their mutual information.

    Parameters
    ----------
    y, x : array-like, optional
        The target and the feature, with one value for each row.
    probabilities, counts : 2-D array-like, optional
        Their joint table in place of the columns: a row for each value of `x`.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> round(information_gain(counts=[[2, 3], [4, 0], [3, 2]]), 4)
    0.2467
    """
    return mutual_information(y, x, probabilities=probabilities, counts=counts, base=base)


def gain_ratio(
    y: Any = None, x: Any = None, *, probabilities: Any = None, counts: Any = None
) -> float:
    """The information gain over the entropy of `x` itself.

    Parameters
    ----------
    y, x : array-like, optional
        The target and the feature, with one value for each row.
    probabilities, counts : 2-D array-like, optional
        Their joint table in place of the columns: a row for each value of `x`.

    Returns
    -------
    float
        From 0 to 1; 0 if `x` is constant.

    Examples
    --------
    >>> round(gain_ratio(counts=[[2, 3], [4, 0], [3, 2]]), 4)
    0.1564
    """
    shares, axes = _joint([x, y], probabilities, counts)
    margin = np.bincount(axes[0], shares)
    split_information = _entropy(margin[margin > 0] / margin.sum())
    if split_information <= 0:
        return 0.0
    return min(1.0, _mutual_information(shares, axes) / split_information)


def cross_entropy(
    p: Any = None, q: Any = None, *, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """H(P, Q) = −Σ p log q; infinite if Q rules out a value that P has.

    Parameters
    ----------
    p, q : array-like, optional
        Two columns of any lengths, matched by value.
    probabilities, counts : pair, optional
        Two distributions in place of the columns. Series and mappings match by label, others by
        position.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> cross_entropy(probabilities=([1, 0], [0.25, 0.75]))
    2.0
    """
    p, q = _pair(p, q, probabilities, counts)
    return _in_base(-(p @ np.log(q)) if q.all() else math.inf, base)


def kl_divergence(
    p: Any = None, q: Any = None, *, probabilities: Any = None, counts: Any = None, base: float = 2
) -> float:
    """D(P ‖ Q) = Σ p log(p / q), or H(P, Q) − H(P).

    Parameters
    ----------
    p, q : array-like, optional
        Two columns of any lengths, matched by value.
    probabilities, counts : pair, optional
        Two distributions in place of the columns. Series and mappings match by label, others by
        position.
    base : float, default 2
        The base of the logarithm.

    Returns
    -------
    float
        The measure, in bits or the unit that `base` sets.

    Examples
    --------
    >>> kl_divergence(["a", "a"], ["a", "b"])
    1.0
    """
    p, q = _pair(p, q, probabilities, counts)
    return _in_base(p @ (np.log(p) - np.log(q)) if q.all() else math.inf, base)


def _entropy(shares: np.ndarray) -> float:
    return float(-(shares @ np.log(shares)))


def _margin(shares: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each cell, the total share of the cells with its code."""
    return np.bincount(codes, shares)[codes]


def _mutual_information(shares: np.ndarray, axes: list[np.ndarray]) -> float:
    of_x, of_y = (_margin(shares, codes) for codes in axes)
    return max(0.0, float(shares @ (np.log(shares / of_x) - np.log(of_y))))


def _in_base(nats: float, base: float) -> float:
    if not 1 < base < math.inf:
        raise ValueError(f"base must be a finite number above 1, got {base!r}.")
    return max(0.0, float(nats)) / math.log(base)  # rounding can leave a hair below zero


def _distribution_given(columns: list[Any], probabilities: Any, counts: Any) -> Any:
    """The probabilities or counts, or None if the caller gave columns."""
    n_columns = sum(column is not None for column in columns)
    n_forms = (n_columns > 0) + (probabilities is not None) + (counts is not None)
    if n_forms != 1 or 0 < n_columns < len(columns):
        raise TypeError(
            f"Give exactly one of: {len(columns)} column(s) of values, probabilities= or counts=."
        )
    return counts if probabilities is None else probabilities


def _joint(
    columns: list[Any], probabilities: Any, counts: Any
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The share of each occupied cell of the joint table, and its code along each axis."""
    table = _distribution_given(columns, probabilities, counts)
    if table is not None:
        shares = _shares(table, len(columns), probabilities is not None)
        return shares[shares > 0], list(np.nonzero(shares))
    axes = [_codes(column)[0] for column in columns]
    if len(set(map(len, axes))) > 1:
        raise ValueError(f"The columns differ in length: {[len(codes) for codes in axes]}.")
    cells = axes[0]
    for codes in axes[1:]:  # number the occupied cells only: the full table may be vast
        cells = factorize(cells * (codes.max() + 1) + codes).codes.astype(np.int64)
    sizes = np.bincount(cells)
    a_row = np.empty(len(sizes), dtype=np.intp)
    a_row[cells] = np.arange(len(cells))
    return sizes / len(cells), [codes[a_row] for codes in axes]


def _pair(p: Any, q: Any, probabilities: Any, counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """The shares under P and under Q of the values that P has."""
    pair = _distribution_given([p, q], probabilities, counts)
    if pair is None:
        pair = [
            dict(zip(keys, np.bincount(codes), strict=True)) for codes, keys in map(_codes, (p, q))
        ]
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError("Give a pair of distributions, as in probabilities=(p, q).")
    if all(hasattr(side, "keys") for side in pair):
        labels = dict.fromkeys([*pair[0].keys(), *pair[1].keys()])
        pair = [[side.get(label, 0) for label in labels] for side in pair]
    p, q = (_shares(side, 1, probabilities is not None) for side in pair)
    if len(p) != len(q):
        raise ValueError(f"The distributions differ in length: {len(p)} and {len(q)}.")
    return p[p > 0], q[p > 0]


def _shares(table: Any, n_axes: int, are_probabilities: bool) -> np.ndarray:
    name = "probabilities" if are_probabilities else "counts"
    weights = np.asarray(list(table.values()) if isinstance(table, dict) else table, dtype=float)
    if weights.ndim != n_axes:
        raise ValueError(f"{name} must have {n_axes} dimension(s), got shape {weights.shape}.")
    total = weights.sum()
    if not (0 < total < math.inf and weights.min() >= 0):
        raise ValueError(f"{name} must be finite, not negative, and not all zero.")
    if are_probabilities and abs(total - 1) > _SUM_TOLERANCE:
        raise ValueError(f"probabilities sum to {total}, not 1. To have them scaled, use counts=.")
    return weights / total


def _codes(values: Any) -> tuple[np.ndarray, list[Any]]:
    """A column as codes from 0 up, all in use, and the value of each code."""
    column = as_column(values, "values")
    if getattr(column, "ndim", 1) != 1 or not len(column):
        raise ValueError("A column of values must be one-dimensional and not empty.")
    coded = factorize(cells_of(column))
    keys = [match_key(value) for value in distinct_values(coded, "A column of values")]
    if coded.codes.min() < 0:
        keys.append(None)
    code_of = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    return np.array([code_of[key] for key in keys], dtype=np.int64)[coded.codes], list(code_of)
