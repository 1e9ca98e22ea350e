"""Honest regression forests, and the standard errors of their predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.quantiles import ForestRegressor
from treeforge.estimators.sampling import plan_little_bags, row_weights
from treeforge.learn.leaves import typical_ratio, variance_of_mean
from treeforge.learn.monotonic import make_monotonic
from treeforge.learn.neighbours import Query
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.threads import thread_count

_FEWEST_TREES = 4


class HonestRegressor(ForestRegressor):
    """With `honest=True`, one half of a tree's rows chooses its splits and the other fills it."""

    honest: bool = False

    def _recipe(self, training: Training) -> Recipe:
        recipe = super()._recipe(training)
        if not self.honest:
            return recipe
        if self.warm_start:
            raise ValueError(
                "honest=True cannot take warm_start=True: standard errors need all trees to draw "
                "from the same rows, in little bags whose size follows n_estimators."
            )
        if recipe.criterion == "absolute_error":
            raise ValueError(
                "honest=True fills leaves with means, but 'absolute_error' asks for medians."
            )
        if self.n_estimators < _FEWEST_TREES:
            raise ValueError(f"honest=True needs n_estimators >= {_FEWEST_TREES}: two little bags.")
        return replace(recipe, fits_monotonic_leaves=False)  # they are fitted once they are filled

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        if not self.honest:
            return super()._sampling(training, sample_weight, groups)
        weights = row_weights(training, sample_weight, None)
        # Larger bags give a less noisy variance, but fewer of them a noisier mean.
        bag_size = min(max(self.n_estimators // 20, 2), 10)
        return plan_little_bags(self, training.source.n_rows, weights, groups, bag_size)

    def _leaf_values(self, training: Training) -> NDArray[np.float64] | None:
        return training.y if self.honest else None

    def _fill(self, forest: Forest, training: Training, sampling: Sampling) -> Forest:
        filled = super()._fill(forest, training, sampling)
        directions = self._recipe(training).monotonic_cst if self.honest else ()
        return make_monotonic(filled, directions, n_threads=training.n_threads)

    def _results(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        results = super()._results(model, training, sampling)
        if self.honest:
            query = Query.some_out_of_bag(model, training.source, sampling)
            outputs = np.eye(model.forest.width)
            priors = [typical_ratio(model, query, sampling.bag_size, own) for own in outputs]
            results["extras"] = {"_variance_priors": np.array(priors)}
        return results

    def predict(self, X: Any, check_input: bool = True, *, return_std: bool = False) -> Any:
        """The value for each row and, if the forest is honest, its standard error.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The columns of the fit. A frame's are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.
        return_std : bool, default=False
            Whether to give standard errors too, which needs `honest=True`. They say how much a
            prediction would vary over training sets. For the range of a target, see
            `predict_interval`.

        Returns
        -------
        predictions : ndarray of shape (rows,) or (rows, outputs)
        standard_errors : ndarray of the same shape
            Only with `return_std`.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from treeforge import RandomForestRegressor
        >>> X, y = make_friedman1(300, random_state=0)
        >>> means, errors = RandomForestRegressor(honest=True).fit(X, y).predict(X, return_std=True)
        >>> bool(0 < errors.mean() < y.std())
        True
        """
        if not return_std:
            return super().predict(X)
        record, model = self.fit_record_, self.model_
        if not (record.draws and record.draws.sampling.is_honest) or model.finish is not None:
            raise ValueError(
                "return_std needs a forest as it was fitted with honest=True, with its own trees "
                "and no finish."
            )
        predictions, query = super().predict(X), Query.of(model, self._bind(X))
        bag_size, n_threads = record.draws.sampling.bag_size, thread_count(self.n_jobs)
        priors = zip(np.eye(model.forest.width), record.extras["_variance_priors"], strict=True)
        variances = [
            variance_of_mean(model, query, bag_size, own, n_threads, prior) for own, prior in priors
        ]
        return predictions, np.sqrt(variances).T.reshape(predictions.shape)
