"""One round of boosting an additive model: a smoothed Newton step for each column in turn.

The models of all folds are fitted at once, one in each lane of a vector.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I64s, Struct, U8s
from treeforge._jit.simd import load, splat, store

N_FOLDS, N_BINS = 4, 256
_TINY = 1e-100
_GRADIENT, _CURVATURE, _TOTAL, _STIFFNESS = range(0, 4 * N_FOLDS, N_FOLDS)
BIN_WORDS = 4 * N_FOLDS


class BinnedColumns(Struct):
    """A column's ordered bins come first. Those of categories and missing values follow."""

    bins: U8s  # [column, row]
    n_bins: I64s
    n_ordered: I64s
    sums: F64s  # scratch, `BIN_WORDS` for each bin


@inline
def _add(values: F64s, at: int, source: F64s, place: int) -> None:
    store(values, at, load(values, at, N_FOLDS) + load(source, place, N_FOLDS))


@inline
def _pull(sums: F64s, first: int, step: int, count: int, penalty: F64s) -> None:
    """Add to each of `count` ordered bins what those before it, in the order of `step`, say of it.

    Both orders together solve the tridiagonal system of a penalty on neighbours' differences.
    """
    total = stiffness = splat(0.0, N_FOLDS)
    link = load(penalty, 0, N_FOLDS)
    for position in range(count):
        at = (first + position * step) * BIN_WORDS
        store(sums, at + _TOTAL, load(sums, at + _TOTAL, N_FOLDS) + total)
        store(sums, at + _STIFFNESS, load(sums, at + _STIFFNESS, N_FOLDS) + stiffness)
        stiffness += load(sums, at + _CURVATURE, N_FOLDS)
        passed = link / (link + stiffness)
        total = (total + load(sums, at + _GRADIENT, N_FOLDS)) * passed
        stiffness *= passed


@inline
def _solve(sums: F64s, n_bins: int, n_ordered: int, smoothing: float) -> None:
    """Replace each bin's total by its step. Bins without an order are drawn towards no step."""
    gradient = curvature = splat(0.0, N_FOLDS)
    for at in range(0, n_bins * BIN_WORDS, BIN_WORDS):
        gradient += load(sums, at + _GRADIENT, N_FOLDS)
        curvature += load(sums, at + _CURVATURE, N_FOLDS)
    curvature += _TINY
    mean, ridge = gradient / curvature, curvature * (2 * smoothing)
    for at in range(0, n_bins * BIN_WORDS, BIN_WORDS):
        own = load(sums, at + _CURVATURE, N_FOLDS)
        centred = load(sums, at + _GRADIENT, N_FOLDS) - own * mean
        store(sums, at + _GRADIENT, centred)
        store(sums, at + _TOTAL, centred)
        store(sums, at + _STIFFNESS, own + ridge * (1e-9 + (at >= n_ordered * BIN_WORDS)))
    penalty = sums[n_bins * BIN_WORDS :]
    store(penalty, 0, curvature * (smoothing * n_ordered))
    _pull(sums, 0, 1, n_ordered, penalty)
    _pull(sums, n_ordered - 1, -1, n_ordered, penalty)
    for at in range(0, n_bins * BIN_WORDS, BIN_WORDS):
        step = load(sums, at + _TOTAL, N_FOLDS) / load(sums, at + _STIFFNESS, N_FOLDS)
        store(sums, at + _TOTAL, mean + step)


@kernel
def boost_columns(
    columns: BinnedColumns,
    smoothing: float,
    gradient: F64s,
    curvature: F64s,
    scores: F64s,
    effects: F64s,
) -> None:
    """Add a step for each column to `effects[column, bin, fold]` and `scores[row, fold]`.

    `gradient` and `curvature` are by row and fold, and 0 where a fold's model may not learn from a
    row.
    """
    sums, n_rows = columns.sums, len(scores) // N_FOLDS
    for column in range(len(columns.n_bins)):
        bins, n_bins = columns.bins[column * n_rows :], columns.n_bins[column]
        for at in range(n_bins * BIN_WORDS):
            sums[at] = 0.0
        for row in range(n_rows):
            at = int(bins[row]) * BIN_WORDS
            _add(sums, at + _GRADIENT, gradient, row * N_FOLDS)
            _add(sums, at + _CURVATURE, curvature, row * N_FOLDS)
        _solve(sums, n_bins, columns.n_ordered[column], smoothing)
        for number in range(n_bins):
            _add(effects, (column * N_BINS + number) * N_FOLDS, sums, number * BIN_WORDS + _TOTAL)
        for row in range(n_rows):
            at, step = row * N_FOLDS, load(sums, int(bins[row]) * BIN_WORDS + _TOTAL, N_FOLDS)
            store(scores, at, load(scores, at, N_FOLDS) + step)
            explained = load(curvature, at, N_FOLDS) * step
            store(gradient, at, load(gradient, at, N_FOLDS) - explained)
