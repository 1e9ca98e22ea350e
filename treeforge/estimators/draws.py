"""Which rows the members of a fitted ensemble drew, and its score on the others."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeEstimator
from treeforge.estimators.record import FittedAttribute, recorded
from treeforge.learn.draws import Draws
from treeforge.learn.metrics import Metric
from treeforge.learn.out_of_bag import OutOfBag, add_up_trees
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like
from treeforge.threads import thread_count


def _scores(bags: Iterable[OutOfBag], metric: Metric) -> list[float]:
    """NaN while the few rows left out so far do not suit the metric. At the end they must."""
    scores = []
    for bag in bags:
        try:
            with warnings.catch_warnings(action="ignore"):
                scores.append(bag.score(metric))
        except ValueError:
            if bag.votes.all():
                raise
            scores.append(np.nan)
    return [*scores[:-1], bag.score(metric)]


class DrawingEstimator(TreeEstimator):
    """Its members draw rows, by a rule that the record's `draws` can repeat."""

    oob_score_ = recorded("oob_score", "The `oob_score` of the fit: by default, accuracy or R².")
    oob_rows_ = recorded("oob_rows", "The rows behind `oob_score_`, where Dask judged a sample.")
    sampling_rate_ = recorded("sampling_rate", "The share of a Dask frame that each tree drew.")

    @FittedAttribute
    def oob_prediction_(self) -> Any:
        """A regressor's out-of-bag prediction for each row; NaN if no member left it out."""
        return None if self._is_classifier else self.fit_record_.oob_predictions

    @FittedAttribute
    def oob_decision_function_(self) -> Any:
        """A classifier's out-of-bag probabilities for each row; NaN if no member left it out."""
        return self.fit_record_.oob_predictions if self._is_classifier else None

    def _draws(self) -> Draws:
        draws = self.fit_record_.draws
        if draws is None:
            raise AttributeError(
                "The rows that each member drew are unknown: this ensemble was imported, edited, "
                "or warm-started with other rows or settings."
            )
        if draws.lacks:
            raise AttributeError(
                f"The rows that each member drew depend on the {draws.lacks} of the fit, which a "
                "model file does not hold. A pickle does."
            )
        return draws

    def drawn_rows(self, X: Any, y: Any, n_jobs: int | None = None) -> tuple[Training, Sampling]:
        """The rows of the fit and how the trees drew them, for code that works out of bag.

        Parameters
        ----------
        X, y
            The rows of the fit, in the same order. Other rows raise a ValueError.
        n_jobs : int, optional
            The threads for work on the result.

        Returns
        -------
        training : Training
        sampling : Sampling
        """
        training, draws = encode_like(self.model_, X, y, thread_count(n_jobs)), self._draws()
        if draws.sampling.n_draws is None:
            raise ValueError("No rows are out of bag: this model was fitted with bootstrap=False.")
        if not draws.fits(training, draws.sampling):
            raise ValueError(
                f"X and y must be the {draws.sampling.n_rows:,} rows of the fit, in the same order."
            )
        return training, draws.sampling

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each member drew, in rising order, repeated as often as they were drawn."""
        sampling = self._draws().sampling
        return [sampling.drawn(member) for member in range(self._n_members())]

    def _n_members(self) -> int:
        return len(self.model_.forest)

    def oob_curve(self, X: Any = None, y: Any = None, metric: Any = None) -> Any:
        """The out-of-bag score of the first 1, 2, ... members.

        Parameters
        ----------
        X, y : optional
            The rows of the fit, in the same order. A fit with `oob_score` records the curve of
            accuracy or R², which then needs neither.
        metric : str or callable, optional
            A scikit-learn scorer's name, a scorer, or a function `(y_true, y_pred)`. The default
            is accuracy or R².

        Returns
        -------
        pandas.Series
            Named for the metric, and indexed by the number of members.

        Examples
        --------
        >>> from sklearn.datasets import load_breast_cancer
        >>> from treeforge import RandomForestClassifier
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> curve = RandomForestClassifier(20).fit(X, y).oob_curve(X, y, "roc_auc")
        >>> bool(curve[20] > curve[1])
        True
        """
        import pandas as pd

        record = self.fit_record_
        judge = self._metric(metric)
        if X is not None:
            bags = add_up_trees(self.model_, *self.drawn_rows(X, y, self.n_jobs))
            scores = [bag.curve[-1] for bag in bags] if metric is None else _scores(bags, judge)
        elif metric is None and record.oob_curve is not None:
            scores = record.oob_curve.tolist()
        else:
            raise ValueError(
                "oob_curve needs the X and y of the fit, unless the model was fitted with "
                "oob_score=True and no metric is given."
            )
        index = pd.RangeIndex(1, len(scores) + 1, name="n_estimators")
        return pd.Series(scores, index, name=judge.title)
