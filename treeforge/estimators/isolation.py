"""Find odd rows by how few random splits set them apart."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from treeforge.data.source import Source
from treeforge.estimators.ensemble import added_trees
from treeforge.estimators.forest_base import BaseForest
from treeforge.estimators.parameters import (
    RULES,
    SHARE,
    integer,
    one_of,
    resolve_max_features,
    resolve_seed,
)
from treeforge.estimators.record import FitRecord, extra
from treeforge.estimators.sampling import row_weights
from treeforge.estimators.trees import DecisionTreeRegressor
from treeforge.explain.checking import warn_if_broken
from treeforge.learn.isolation import depth_limit, grow_isolation_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, require_known_columns
from treeforge.model.finish import Finish
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join
from treeforge.predict.predictor import predictor_of
from treeforge.progress import Verbose, warn_caller

_AUTO_ROWS, _AUTO_OFFSET = 256, -0.5
_MINORITY = "a number above 0 and up to 0.5", lambda v: isinstance(v, Real) and 0 < float(v) <= 0.5


def _score(mean: Any) -> Any:
    return -(2.0 ** -mean[0])


class IsolationForest(OutlierMixin, BaseForest):
    """Find odd rows, with scikit-learn's parameters and scores.

    Each tree splits a few rows at random. A row that few splits set apart is odd: by its numbers
    or dates, by a rare or new category, or by a missing value where those are unusual.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        The rows that each tree draws; a float is a share. "auto" is 256, or all if there are fewer.
    contamination : "auto" or float, default="auto"
        The share of the training rows to call outliers, up to 0.5. With "auto", they are those
        that score below -0.5.
    max_features : int or float, default=1.0
        The columns that each tree draws; a float is a share.
    bootstrap : bool, default=False
        Whether rows are drawn with replacement.
    categorical_features : "from_dtype" or list, default="from_dtype"
        Further columns to treat as categories, by name, by position or as a boolean mask.
    n_jobs : int, optional
        The number of threads. By default, all available cores.
    random_state : int, RandomState or None, default=0
        The seed.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does so for long work on a terminal or in a notebook.
    warm_start : bool, default=False
        Whether `fit` adds trees to those of the last fit, up to `n_estimators`.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The rows that each tree drew.
    model_ : Model
        The trees. Its answer is the `decision_function`, and so is that of a `Scorer`, of SQL, of
        ONNX and of the command line.

    Examples
    --------
    >>> from treeforge import IsolationForest
    >>> IsolationForest().fit_predict([[10], [11], [10], [12], [11], [90]]).tolist()[-2:]
    [1, -1]
    """

    _rules = RULES | {
        "max_samples": (one_of("auto"), integer(1), SHARE),
        "contamination": (one_of("auto"), _MINORITY),
        "max_features": (integer(1), SHARE),
    }
    max_samples: Any
    contamination: Any
    max_features: float
    warm_start: bool

    offset_ = extra("The score below which a row is an outlier.")
    max_samples_ = extra("The rows that each tree drew.")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: Verbose = "auto",
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The rows. A frame may hold text, dates and missing values.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (rows,), optional
            Each row's chance of being drawn, and how much it counts towards `contamination`.

        Returns
        -------
        self

        Examples
        --------
        >>> from treeforge import IsolationForest
        >>> IsolationForest().fit([[1], [2], [9]]).max_samples_
        3
        """
        training = self.encode(X, None)
        if not self.warm_start or self._record is None:
            return self.adopt(self._fit_encoded(training, sample_weight, None))
        require_known_columns(training.schema, self.model_.schema)
        members = self._views.get("estimators")
        self.adopt(self._extend(self._encode_again(X, None, training.n_threads), sample_weight))
        if members:
            self.estimators_[: len(members)] = members
        return self

    def _extend(self, training: Training, sample_weight: Any) -> FitRecord:
        forest, draws = self.model_.forest, self.fit_record_.draws
        numbers = added_trees(len(forest), self.n_estimators)
        recipe, sampling = self.plan(training, sample_weight)
        if numbers:
            forest = join([forest, self._grow(training, recipe, sampling, numbers)])
        record = self.complete(training, sampling, forest)
        return record if draws and draws.fits(training, sampling) else replace(record, draws=None)

    def _targets(self, y: Any, n_rows: int) -> NDArray[np.float64]:
        return np.zeros((n_rows, 1))

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        n_rows, n_columns = training.source.n_rows, training.source.n_columns
        weights, size = row_weights(training, sample_weight, None), self.max_samples
        n_usable = n_rows if weights is None else int(np.count_nonzero(weights))
        if size == "auto":
            size = _AUTO_ROWS
        elif not isinstance(size, Integral):
            size = max(1, int(size * n_usable))
        elif int(size) > n_usable:
            warn_caller(  # scripts filter scikit-learn's warning by the last words
                f"max_samples={size} is more than the {n_usable} rows, so max_samples will be set "
                "to n_samples for estimation."
            )
        if (n_features := resolve_max_features(self.max_features, n_columns)) > n_columns:
            raise ValueError(f"max_features={n_features} is more than the {n_columns} columns.")
        return Sampling(
            resolve_seed(self.random_state),
            n_rows,
            min(int(size), n_usable),
            weights,
            repeats_rows=bool(self.bootstrap),
            n_features=n_features if n_features < n_columns else None,
            sets_aside=False,
        )

    def _grow(self, training: Training, recipe: Recipe, sampling: Sampling, trees: range) -> Forest:
        return grow_isolation_trees(training, sampling, trees, self.verbose)

    def _results(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        offset = _AUTO_OFFSET
        if self.contamination != "auto":
            scores, weights = self._scores(model, training.source), sampling.sample_weight
            method: Any = "linear" if weights is None else "inverted_cdf"
            offset = float(np.quantile(scores, self.contamination, method=method, weights=weights))
        return {"extras": {"offset_": offset, "max_samples_": sampling.n_draws}}

    def complete(self, training: Training, sampling: Sampling, forest: Forest) -> FitRecord:
        record = super().complete(training, sampling, forest)
        model: Any = record.model
        offset = record.extras["offset_"]
        return replace(record, model=model.with_finish(lambda mean: _score(mean) - offset))

    complete.__doc__ = BaseForest.complete.__doc__

    def _scores(self, model: Model, source: Source) -> NDArray[np.float64]:
        means = predictor_of(model).answers(source, self.n_jobs, self.verbose, finishes=False)
        return Finish.trace(_score, 1)(means)[:, 0]

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Each row's score, from -1 for the oddest to 0. An ordinary row has about -0.5 or more.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The columns of the fit. A frame's are matched by name.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from treeforge import IsolationForest
        >>> X = [[10], [11], [12], [90]]
        >>> IsolationForest().fit(X).score_samples(X).argmin().item()
        3
        """
        source, model = self._bind(X), self.model_
        scores = self._scores(model, source)
        warn_if_broken(model, source)
        return scores

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each row's score less `offset_`: negative for an outlier.

        Parameters
        ----------
        X
            As for `score_samples`.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from treeforge import IsolationForest
        >>> (IsolationForest().fit([[10], [11], [12], [90]]).decision_function([[99]]) < 0).item()
        True
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        """-1 for each outlier, and 1 for each other row.

        Parameters
        ----------
        X
            As for `score_samples`.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from treeforge import IsolationForest
        >>> IsolationForest().fit([[10], [11], [12], [90]]).predict([[11], [99]]).tolist()
        [1, -1]
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def estimators_(self) -> list[DecisionTreeRegressor]:
        """The trees. Each predicts a row's path length, as a multiple of the usual one."""

        def member(tree: Forest) -> DecisionTreeRegressor:
            depth, model = depth_limit(self.max_samples_), replace(self.model_, finish=None)
            blank = DecisionTreeRegressor(splitter="random", max_depth=depth, max_features=1)
            return blank.adopt(FitRecord(replace(model, forest=tree), max_features=1))

        return self._view("estimators", lambda: list(map(member, self.model_.forest.each())))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Absent, since the splits are drawn at random."""
        raise AttributeError(
            "An isolation forest draws its splits at random, so it has no feature_importances_. "
            "Use explain.top_reasons or explain.shap_values."
        )
