"""Which rows the members of a fitted ensemble drew, and its score on the others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeEstimator
from treeforge.learn.out_of_bag import Metric, add_up_trees
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like
from treeforge.threads import thread_count


def record_draws(training: Training, sampling: Sampling) -> dict[str, Any]:
    """What repeats the draws, and checksums by which to know the same X and y again."""
    return sampling.record(training.y) | {"features_checksum": training.source.checksum()}


class DrawingEstimator(TreeEstimator):
    """`_draws` records how all members' rows were drawn, and is absent if no one rule covers them.

    Their `_weights` are kept beside it, but stay out of the model file.
    """

    _draws: dict[str, Any]
    _oob_curve: NDArray[np.float64]

    def _sampling(self) -> Sampling:
        self._require_fit()
        if "_draws" not in vars(self):
            raise AttributeError(
                "The rows that each member drew are unknown: this ensemble was imported, edited, "
                "or warm-started with other rows or settings."
            )
        if self._draws["is_weighted"] and vars(self).get("_weights") is None:
            raise AttributeError(
                "The rows that each member drew depend on the weights of the fit, which a model "
                "file does not hold."
            )
        return Sampling.from_record(self._draws, vars(self).get("_weights"))

    def _drew_from(self, training: Training, sampling: Sampling) -> bool:
        """Whether the members drew from these rows, by this rule, as far as the record tells."""
        if "_draws" not in vars(self) or training.source.n_rows != sampling.n_rows:
            return False
        weights = vars(self).get("_weights")
        return self._draws.items() <= record_draws(training, sampling).items() and (
            weights is None or np.array_equal(weights, np.asarray(sampling.weights))
        )

    def _own_training(self, X: Any, y: Any, n_jobs: int | None = None) -> tuple[Training, Sampling]:
        """The rows of the fit, given again by the caller, and how the trees drew from them."""
        training = encode_like(self._fitted(), X, y, thread_count(n_jobs))
        sampling = self._sampling()
        if sampling.n_draws is None:
            raise ValueError("No rows are out of bag: this model was fitted with bootstrap=False.")
        if not self._drew_from(training, sampling):
            raise ValueError(
                f"X and y must be the {sampling.n_rows:,} rows of the fit, in the same order."
            )
        return training, sampling

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each member drew, in rising order, repeated as often as they were drawn."""
        sampling = self._sampling()
        return [sampling.drawn(member) for member in range(self._n_members())]

    def _n_members(self) -> int:
        return len(self._fitted().forest)

    def oob_curve(self, X: Any = None, y: Any = None, metric: Metric | None = None) -> Any:
        """The out-of-bag accuracy or R² of the first 1, 2, ... members, as a pandas Series.

        A fit with `oob_score` records it. Otherwise, or for another `metric(truth, prediction)`,
        pass the rows of the fit.
        """
        import pandas as pd

        self._require_fit()
        if X is not None:
            bags = add_up_trees(self._fitted(), *self._own_training(X, y, self.n_jobs))
            scores = [bag.score(metric) if metric else bag.curve[-1] for bag in bags]
        elif metric is None and "_oob_curve" in vars(self):
            scores = self._oob_curve.tolist()
        else:
            raise ValueError(
                "oob_curve needs the X and y of the fit, unless the model was fitted with "
                "oob_score=True and no metric is given."
            )
        name = "accuracy" if self._is_classifier else "r2"
        index = pd.RangeIndex(1, len(scores) + 1, name="n_estimators")
        return pd.Series(
            scores, index, name=getattr(metric, "__name__", "score") if metric else name
        )
