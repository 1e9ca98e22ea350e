"""What random forests and extra trees share."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeClassifier, TreeRegressor
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.members import Members, has_same_classes, merge_members
from treeforge.estimators.parameters import BY_CLASS, CLASSIFIER_RULES, NONE, one_of
from treeforge.estimators.record import FitRecord
from treeforge.estimators.sampling import plan_sampling
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.estimators.weights import row_weights
from treeforge.explain.checking import warn_if_broken
from treeforge.learn.quantiles import interval_ends, keep_targets, predict_quantiles
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.threads import thread_count

_NOT_FOR_MEMBERS = {"class_weight": None, "decision_threshold": None}


class ForestEstimator(Ensemble):
    """An ensemble whose own parameters describe its trees."""

    def _plan(self, training: Training, sample_weight: Any, groups: Any) -> tuple[Recipe, Sampling]:
        class_weight, repeats = getattr(self, "class_weight", None), bool(self.bootstrap)
        by_tree = class_weight == "balanced_subsample" and (repeats or bool(self.max_samples))
        weights = row_weights(training, sample_weight, None if by_tree else class_weight, True)
        sampling = plan_sampling(
            self, training.source.n_rows, weights, groups, repeats, balances_classes=by_tree
        )
        return replace(self._recipe(training), in_ensemble=True), sampling

    def _new_tree(self) -> Any:
        tree = DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()
        own = self.tree_parameters() | _NOT_FOR_MEMBERS
        tree.__dict__.update({name: own[name] for name in vars(tree) if name in own})
        return tree

    @property
    def estimator(self) -> Any:
        """An unfitted tree with the members' parameters. Changing it does not change the forest."""
        return self._new_tree()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that the forest hands on to its trees."""
        shared = vars(self._new_tree()).keys() & self.get_params(deep=False).keys()
        return tuple(sorted(shared - _NOT_FOR_MEMBERS.keys()))

    @property
    def estimators_(self) -> list[Any]:
        """The trees as fitted estimators. Changing or replacing the list changes the forest."""
        return self._view("estimators", lambda: Members(self._trees(), self))

    @estimators_.setter
    def estimators_(self, members: Any) -> None:
        members, earlier = list(members), self._record
        if earlier is not None and members == self._views.get("estimators"):
            return
        model = merge_members(members, self._votes_hard())
        if (model.classes is not None) != self._is_classifier:
            raise ValueError(f"{type(self).__name__} cannot hold a {type(members[0]).__name__}.")
        record = FitRecord(model)
        if earlier is not None:  # a subclass may take its trees' parameters from its extras
            if has_same_classes(model, earlier.model):
                model = replace(model, positive_class=earlier.model.positive_class)
            threshold, extras = earlier.chosen_threshold, earlier.extras
            record = FitRecord(model, chosen_threshold=threshold, extras=extras)
        self.adopt(record)
        self._views["estimators"] = Members(members, self)


class ForestClassifier(ForestEstimator, TreeClassifier):
    """A forest that votes."""

    _rules = CLASSIFIER_RULES | {
        "class_weight": (NONE, one_of("balanced", "balanced_subsample"), BY_CLASS)
    }


class ForestRegressor(ForestEstimator, TreeRegressor):
    """A forest that averages."""

    quantiles: bool

    def _plan(self, training: Training, sample_weight: Any, groups: Any) -> tuple[Recipe, Sampling]:
        recipe, sampling = super()._plan(training, sample_weight, groups)
        if self.quantiles and training.y.shape[1] > 1:
            raise ValueError("quantiles=True needs a y with one output.")
        if self.quantiles and recipe.monotonic_cst:
            raise ValueError(
                "quantiles=True cannot keep monotonic_cst: it bounds the leaves' means, but "
                "quantiles come from the training targets. Fit one forest for each purpose."
            )
        return recipe, sampling

    def _further_fields(self, model: Model, training: Training, sampling: Sampling) -> Any:
        if not self.quantiles:
            return {}
        return {"kept_targets": keep_targets(model, training, sampling.given_weights)}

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
        >>> forest = RandomForestRegressor(5, quantiles=True).fit([[0]] * 5, [1, 2, 3, 4, 50])
        >>> forest.predict_quantiles([[0]], [0.5, 0.9]).tolist()
        [[3.0, 50.0]]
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
        >>> forest = RandomForestRegressor(5, quantiles=True).fit([[0]] * 5, [1, 2, 3, 4, 50])
        >>> forest.predict_interval([[0]], coverage=0.5).tolist()
        [[2.0, 4.0]]
        """
        if not 0 < coverage <= 1:
            raise ValueError(f"coverage must be above 0 and up to 1, not {coverage!r}.")
        return self._quantiles(X, interval_ends(coverage))

    def _quantiles(self, X: Any, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        source, model = self._bind(X), self.model_
        if (kept := self.fit_record_.kept_targets) is None:
            raise ValueError("Fit the forest with quantiles=True to predict quantiles.")
        found = predict_quantiles(model, kept, source, shares, thread_count(self.n_jobs))
        warn_if_broken(model, source, stacklevel=4)
        return found
