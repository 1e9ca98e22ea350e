"""A random forest for right-censored times."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treeforge.data.survival import encode_survival
from treeforge.data.targets import encode_weights
from treeforge.estimators.forest_base import BaseForest
from treeforge.estimators.parameters import FLAG, REGRESSOR_RULES, one_of
from treeforge.estimators.record import FitRecord, FittedAttribute, recorded
from treeforge.explain.checking import warn_if_broken
from treeforge.kernels.trees import RECORDED
from treeforge.learn import survival
from treeforge.learn.neighbours import Query, keep_filling_rows
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.forest import Forest
from treeforge.model.nodes import with_values
from treeforge.progress import Verbose, warn_caller
from treeforge.threads import thread_count

Floats = NDArray[np.float64]


def _check_times(times: Any, last: float) -> Floats:
    found = np.asarray(times)
    if found.dtype.kind not in "iuf" or found.ndim > 1 or not found.size:
        raise ValueError(f"times must be a number or a list of numbers, not {times!r:.80}.")
    if len(outside := found[~((found >= 0) & (found <= last))]):
        raise ValueError(
            f"times must lie from 0 to {last:.10g}, the longest time in the fit, but has "
            f"{outside[0]:.10g}."
        )
    return found.astype(np.float64)


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A curve that is `y[i]` from time `x[i]` on, and `start` before. Call it with times."""

    x: Floats
    y: Floats
    start: float

    @property
    def domain(self) -> tuple[float, float]:
        """The first and the last time that it takes."""
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        steps = self.x.searchsorted(_check_times(times, self.x[-1]), "right")
        return np.where(steps > 0, self.y[steps - 1], self.start)[()]


class RandomSurvivalForest(BaseForest):
    """A forest for times until an event, of which some are known only to exceed a given time.

    Its trees split by log-rank scores. The methods are those of scikit-survival's class.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int or None, default=None
        The greatest depth of a tree.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=10
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        The features that each node draws to choose from.
    categorical_split : {"one_vs_rest", "subset"}, default="one_vs_rest"
        How a node splits on categories: one against all others, or into any two groups.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Further columns to take as categories, by name, position or boolean mask.
    bootstrap : bool, default=True
        Whether a tree draws its rows with replacement.
    max_samples : int, float or None, default=None
        The rows or groups that a tree draws: a count, a share, or None for as many as there are.
    oob_score : bool, default=False
        Whether to score each row by the trees that left it out.
    random_state : int, RandomState or None, default=0
        The seed.
    n_jobs : int or None, default=None
        The number of threads; None for all cores. The results do not depend on it.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.

    Attributes
    ----------
    unique_times_ : ndarray
        The distinct times of the fit, rising.
    is_event_time_ : ndarray of bool
        Whether any event happened at each of them.
    oob_score_ : float
        With `oob_score`, the out-of-bag concordance.
    oob_prediction_ : ndarray of shape (rows,)
        With `oob_score`, each row's out-of-bag risk score; NaN if no tree left it out.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeforge import RandomSurvivalForest
    >>> X = pd.DataFrame({"stage": ["early", "late"] * 50})
    >>> y = pd.DataFrame({"months": [60, 12] * 50, "died": [False, True] * 50})
    >>> forest = RandomSurvivalForest().fit(X, y)
    >>> forest.predict_survival_function(X[:2], times=[6, 24]).round(2).tolist()
    [[1.0, 1.0], [1.0, 0.0]]
    """

    _rules: ClassVar = REGRESSOR_RULES | {
        "categorical_split": (one_of("one_vs_rest", "subset"),),
        "oob_score": (FLAG,),
    }
    # The rows of a leaf are found by prediction, so the fit must route missing values as that does.
    _fixed: ClassVar = {"missing": "learn"}

    oob_prediction_ = recorded("oob_predictions", "Each row's out-of-bag risk score.")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 10,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    @FittedAttribute
    def unique_times_(self) -> Floats:
        """The distinct times of the fit, rising."""
        return self.fit_record_.extras["unique_times_"].copy()

    @FittedAttribute
    def is_event_time_(self) -> NDArray[np.bool_]:
        """Whether any event happened at each of `unique_times_`."""
        return self.fit_record_.extras["is_event_time_"].copy()

    def _targets(self, y: Any, n_rows: int) -> Floats:
        return encode_survival(y, n_rows)

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        sampling = super()._sampling(training, sample_weight, groups)
        weights, events = sampling.given_weights, training.y[:, 1]
        if not (events if weights is None else events * weights).any():
            which = "row" if weights is None else "row that has weight"
            raise ValueError(f"y has no events: every {which} is censored. True or 1 is an event.")
        return sampling

    def _response(self, training: Training) -> Training:
        return survival.with_log_rank_scores(training)

    def complete(self, training: Training, sampling: Sampling, forest: Forest) -> FitRecord:
        """The last step of a fit: give the leaves their risks, and keep their rows for the curves.

        Parameters
        ----------
        training, sampling, forest
            What `encode` and `plan` gave, and the trees that grew from those.

        Returns
        -------
        FitRecord
        """
        y, weights, n_threads = training.y, sampling.given_weights, training.n_threads
        counted = y if weights is None else y[weights > 0]
        times, event_times = np.unique(counted[:, 0]), np.unique(counted[counted[:, 1] > 0, 0])
        is_event_time = np.zeros(len(times), bool)
        is_event_time[times.searchsorted(event_times)] = True
        kept = keep_filling_rows(training.model(forest, None), training.source, sampling, n_threads)
        kept["codes"] = survival.code_times(y, event_times)
        kept["given"] = np.empty(0) if weights is None else weights
        risks = survival.node_risks(forest, kept, len(event_times), n_threads)
        forest = with_values(forest, risks[forest.arrays["flags"] & RECORDED != 0, None])
        record = replace(
            super().complete(training, sampling, forest),
            extras={"unique_times_": times, "is_event_time_": is_event_time, "_rows": kept},
        )
        if not self.oob_score:
            return record
        unseen = survival.out_of_bag_risks(forest, kept, risks)
        if not (is_out := ~np.isnan(unseen)).all():
            warn_caller(
                f"Some inputs do not have OOB scores: {(~is_out).sum():,} of {len(y):,} rows were "
                "never out of bag. Raise n_estimators, or lower max_samples."
            )
        score = survival.concordance(y, unseen, is_out * (1.0 if weights is None else weights))[0]
        return replace(record, oob_score=score, oob_predictions=unseen)

    def predict(self, X: Any, check_input: bool = True) -> Floats:
        """The risk score: the trees' cumulative hazard, summed over the event times of the fit.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The columns of the fit. A frame's are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        ndarray of shape (rows,)
            The higher it is, the sooner the event is to be expected.

        Examples
        --------
        >>> from treeforge import RandomSurvivalForest
        >>> X, y = [[0], [1]] * 50, [(60, False), (12, True)] * 50
        >>> RandomSurvivalForest().fit(X, y).predict([[0], [1]]).tolist()
        [0.0, 1.0]
        """
        return super().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance: how often, of two rows, the riskier had its event first.

        Parameters
        ----------
        X, y
            As for `fit`.
        sample_weight : array-like of shape (rows,), optional
            A pair of rows counts by the product of their weights.

        Returns
        -------
        float
            0.5 by chance, and 1 at best.

        Examples
        --------
        >>> from treeforge import RandomSurvivalForest
        >>> X, y = [[0], [1]] * 50, [(60, False), (12, True)] * 50
        >>> RandomSurvivalForest().fit(X, y).score(X, y)
        1.0
        """
        risks = self.predict(X)
        truth, weights = encode_survival(y, len(risks)), encode_weights(sample_weight, len(risks))
        if np.isnan(score := survival.concordance(truth, risks, weights)[0]):
            raise ValueError("Concordance needs an event that another row outlasts; y has none.")
        return score

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Each row's chance of being without the event after a time.

        Parameters
        ----------
        X
            As for `predict`.
        return_array : bool, default=False
            Whether to give the values at `unique_times_`, in place of functions.
        times : float or sequence of floats, optional
            Give the values at these times, from 0 to the longest of the fit.

        Returns
        -------
        ndarray of shape (rows, times), or (rows,) for a single number
            Without `times` or `return_array`, a step function for each row: call it with times,
            or read its `x` and `y`.

        Examples
        --------
        >>> from treeforge import RandomSurvivalForest
        >>> X, y = [[0], [1]] * 50, [(60, False), (12, True)] * 50
        >>> (curve,) = RandomSurvivalForest().fit(X, y).predict_survival_function([[1]])
        >>> curve([11, 12]).round(2).tolist()
        [1.0, 0.0]
        """
        return self._curves(X, True, return_array, times)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Each row's hazard, added up to a time.

        Parameters
        ----------
        X, return_array, times
            As for `predict_survival_function`.

        Returns
        -------
        ndarray
            As `predict_survival_function` gives.

        Examples
        --------
        >>> from treeforge import RandomSurvivalForest
        >>> X, y = [[0], [1]] * 50, [(60, False), (12, True)] * 50
        >>> forest = RandomSurvivalForest().fit(X, y)
        >>> forest.predict_cumulative_hazard_function([[0], [1]], times=12).round(2).tolist()
        [0.0, 1.0]
        """
        return self._curves(X, False, return_array, times)

    def _curves(self, X: Any, is_survival: bool, return_array: Any, times: Any) -> NDArray[Any]:
        source, model, known = self._bind(X), self.model_, self.unique_times_
        if np.ndim(return_array) or return_array not in (True, False):
            raise ValueError("return_array must be True or False. Pass times by name: times=...")
        wanted = known if times is None else _check_times(times, known[-1])
        event_times, n_threads = known[self.is_event_time_], thread_count(self.n_jobs)
        made_of = model.forest, self.fit_record_.extras["_rows"], len(event_times), n_threads
        curves = self._view("curves", lambda: survival.Curves(*made_of))
        bins = event_times.searchsorted(wanted.ravel(), "right")
        values = curves.at(Query.of(model, source), bins, is_survival, n_threads)
        warn_if_broken(model, source)
        if return_array or times is not None:
            return values if wanted.ndim else values[:, 0]
        return np.array([StepFunction(known, row, float(is_survival)) for row in values], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
