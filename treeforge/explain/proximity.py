"""Similar rows, by the share of the trees in which two rows end in the same leaf (Breiman)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import bind
from treeforge.explain.arguments import require_count, threads_for
from treeforge.kernels.analysis.neighbours import LAST_ROW, ROW_BITS, Mixture, find_nearest
from treeforge.learn.neighbours import members_of, new_mixture
from treeforge.model.fitted import model_of
from treeforge.predict.predictor import predictor_of
from treeforge.progress import Verbose, run_on_rows
from treeforge.threads import Spares

_TASK_PAIRS = 1 << 24  # short enough for Ctrl-C and the progress bar
_TASK_ROWS = 4096


class SimilarRows(NamedTuple):
    """The result of `similar_rows`: a pair of arrays of shape (rows, k), most similar first.

    Attributes
    ----------
    rows : ndarray of int
        Positions in the reference table.
    shares : ndarray of float
        The share of the trees in which the two rows end in the same leaf.
    """

    rows: NDArray[np.intp]
    shares: NDArray[np.float64]


def similar_rows(
    model: Any,
    X: Any,
    reference: Any = None,
    k: int = 5,
    *,
    n_jobs: int | None = None,
    verbose: Verbose = "auto",
) -> SimilarRows:
    """For each row of `X`, the `k` reference rows that share the most leaves with it.

    These are Breiman's proximities. They need no scaling or encoding, and weigh each column by the
    use that the model makes of it. Memory grows with rows × trees, not with rows × rows.

    Parameters
    ----------
    model : estimator
        A fitted treeforge tree or forest.
    X : frame, array or sparse matrix
        The rows to find matches for, as for `predict`.
    reference : frame, array or sparse matrix, optional
        The rows to choose from, often those of the fit. By default, the other rows of `X`.
    k : int, default=5
        The number of matches for each row.
    n_jobs : int, optional
        The number of threads, by default the estimator's own. The result does not depend on it.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.

    Returns
    -------
    rows : ndarray of int, of shape (rows, k)
        Positions in `reference`, for `iloc`, most similar first. Ties go to the earlier row.
    shares : ndarray of float, of shape (rows, k)
        The share of the trees in which the two rows end in the same leaf. A share of 0 means that
        fewer than `k` rows have any leaf in common, and that this one only fills the place.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier
    >>> from treeforge.explain import similar_rows
    >>> known = [[1.0], [2.0], [8.0], [9.0]]
    >>> model = DecisionTreeClassifier().fit(known, ["low", "low", "high", "high"])
    >>> similar_rows(model, [[7.0]], known, k=2)
    SimilarRows(rows=array([[2, 3]]), shares=array([[1., 1.]]))
    """
    fitted, n_threads, owner = model_of(model), threads_for(model, n_jobs), type(model).__name__
    require_count(k, "k")
    source, is_own = bind(fitted.schema, X, owner), reference is None
    known = source if is_own else bind(fitted.schema, reference, owner)
    if k > known.n_rows - is_own:
        raise ValueError(
            f"k is {k:,}, but there are only {max(0, known.n_rows - is_own):,} rows to choose from."
        )
    predictor, n_trees = predictor_of(fitted), len(fitted.forest)
    leaves = predictor.leaves(known, n_threads)
    members = members_of(fitted.forest, {"leaves": leaves.T}, shares_weight=False)
    leaves = leaves if is_own else predictor.leaves(source, n_threads)

    sizes = np.diff(members.start).astype(np.float64)
    pairs_per_row = int(sizes @ sizes / known.n_rows)
    size = max(1, min(_TASK_ROWS, _TASK_PAIRS // pairs_per_row))
    matches, spares = np.full((source.n_rows, k), -1), Spares[Mixture]()

    def match(start: int, stop: int) -> None:
        own = np.ascontiguousarray(leaves[start:stop], np.int32)
        mixture = spares.take(new_mixture, n_trees, known.n_rows)
        find_nearest(members, mixture, own, start if is_own else -1, found := matches[start:stop])
        spares.give_back(mixture)
        found.sort(axis=1)

    run_on_rows(match, source.n_rows, size, n_threads, verbose)
    best_first = matches[:, ::-1]
    return SimilarRows(LAST_ROW - (best_first & LAST_ROW), (best_first >> ROW_BITS) / n_trees)
