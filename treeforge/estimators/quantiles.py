"""The quantiles and intervals of a regression forest."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeRegressor
from treeforge.estimators.ensemble import Ensemble
from treeforge.explain.checking import warn_if_broken
from treeforge.learn.quantiles import (
    fit_quantiles,
    interval_ends,
    predict_quantiles,
    unseen_predictions,
)
from treeforge.learn.recipe import Recipe
from treeforge.learn.resemblance import find_copies
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.threads import thread_count


class QuantileRegressor(TreeRegressor):
    """A regressor whose fit, with `quantiles=True`, records what `fit_quantiles` gives."""

    quantiles: bool = False

    def _check_quantiles(self, training: Training, recipe: Recipe) -> None:
        if self.quantiles and training.y.shape[1] > 1:
            raise ValueError("quantiles=True needs a y with one output.")
        if self.quantiles and recipe.monotonic_cst:
            raise ValueError(
                "quantiles=True cannot keep monotonic_cst: it binds the predictions, but not the "
                "spread of the targets around them. Fit one forest for each purpose."
            )

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> NDArray[np.float64]:
        """Quantiles of the target for each row. The forest needs `quantiles=True`.

        Parameters
        ----------
        X
            As for `predict`.
        quantiles : float or sequence of floats, default=(0.05, 0.5, 0.95)
            Each from 0 to 1.

        Returns
        -------
        ndarray of shape (rows, quantiles), or (rows,) for a single number

        Examples
        --------
        >>> from treeforge import RandomForestRegressor
        >>> forest = RandomForestRegressor(quantiles=True).fit([[0]] * 300, [1, 2, 9] * 100)
        >>> forest.predict_quantiles([[0]], [0.5, 0.9]).tolist()
        [[2.0, 9.0]]
        """
        shares = np.asarray(quantiles, np.float64)
        if shares.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        found = self._quantiles(X, shares.ravel())
        return found if shares.ndim else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """A central range of the target for each row. The forest needs `quantiles=True`.

        Parameters
        ----------
        X
            As for `predict`.
        coverage : float, default=0.9
            The chance with which the range is to hold the target.

        Returns
        -------
        ndarray of shape (rows, 2)
            The low and the high end.

        Examples
        --------
        >>> from treeforge import RandomForestRegressor
        >>> forest = RandomForestRegressor(quantiles=True).fit([[0]] * 300, [1, 2, 9] * 100)
        >>> forest.predict_interval([[0]], coverage=0.8).tolist()
        [[1.0, 9.0]]
        """
        if not 0 < coverage <= 1:
            raise ValueError(f"coverage must be above 0 and up to 1, not {coverage!r}.")
        return self._quantiles(X, interval_ends(coverage))

    def _quantiles(self, X: Any, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        source, model = self._bind(X), self.model_
        if (calibration := self.fit_record_.calibration) is None:
            raise ValueError("Fit the forest with quantiles=True to predict quantiles.")
        found = predict_quantiles(model, calibration, source, shares, thread_count(self.n_jobs))
        warn_if_broken(model, source)
        return found


class ForestRegressor(Ensemble, QuantileRegressor):
    """A forest that averages, and may calibrate quantiles on its out-of-bag rows."""

    def _recipe(self, training: Training) -> Recipe:
        self._check_quantiles(training, recipe := super()._recipe(training))
        return recipe

    def _results(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        results = super()._results(model, training, sampling)
        if self.quantiles:
            earlier = self._record if self.warm_start else None
            is_known = not earlier or (earlier.draws and earlier.draws.fits(training, sampling))
            draws = sampling if is_known and sampling.n_draws else None
            if sampling.groups is None and (copies := find_copies(training)) is not None:
                sampling = replace(sampling, groups=copies.astype(np.int32))
            unseen = unseen_predictions(model, training, self._recipe(training), sampling, draws)
            results["calibration"] = fit_quantiles(training, unseen, sampling)
        return results
