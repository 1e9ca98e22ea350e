"""Fitting a forest, and what a fitted one offers."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeClassifier, TreeEstimator, TreeRegressor
from treeforge.estimators.parameters import BY_CLASS, CLASSIFIER_RULES, NONE, one_of, resolve_seed
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.estimators.weights import row_weights
from treeforge.learn.growing import grow_forest
from treeforge.learn.out_of_bag import running_totals
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest


class ForestEstimator(TreeEstimator):
    """A fit has three steps, so that the middle one, growing trees, can happen elsewhere."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on a frame, array or sparse matrix `X`."""
        training = self._encode(X, y)
        recipe, sampling = self._plan(training, sample_weight)
        forest = grow_forest(training, recipe, sampling, range(self.n_estimators), self.verbose)
        return self._complete(training, sampling, forest)

    def _plan(self, training: Training, sample_weight: Any) -> tuple[Recipe, Sampling]:
        for name in ("oob_score", "max_samples"):
            if getattr(self, name) and not self.bootstrap:
                raise ValueError(f"{name} is only available with bootstrap=True.")
        class_weight, n_rows = vars(self).get("class_weight"), training.source.n_rows
        by_tree = self.bootstrap and class_weight == "balanced_subsample"
        weights = row_weights(training, sample_weight, None if by_tree else class_weight, True)
        n_draws = n_rows if self.max_samples is None else self.max_samples
        if not isinstance(n_draws, Integral):
            n_draws = max(1, int(n_draws * (n_rows if weights is None else weights.sum())))
        sampling = Sampling(
            resolve_seed(self.random_state),
            n_rows,
            int(n_draws) if self.bootstrap else None,
            weights,
            balances_classes=bool(by_tree),
        )
        return replace(self._recipe(training), in_ensemble=True), sampling

    def _complete(self, training: Training, sampling: Sampling, forest: Forest) -> Self:
        model = Model(training.schema, forest, training.classes, vars(self).get("voting") == "hard")
        self._restore(model, self._out_of_bag(model, training, sampling) if self.oob_score else {})
        return self

    def _out_of_bag(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        from sklearn.metrics import accuracy_score, r2_score

        *_, (totals, votes) = running_totals(model, training.source, sampling, training.n_threads)
        seen = votes > 0
        means = totals / np.where(seen, votes, np.nan)[:, None]
        if model.classes is None:
            score = r2_score(training.y[seen], means[seen]) if seen.sum() > 1 else np.nan
            return {"oob_score_": score, "oob_prediction_": model.decide(means)}
        score = accuracy_score(training.y[seen, 0], means[seen].argmax(1)) if seen.any() else np.nan
        return {"oob_score_": score, "oob_decision_function_": means}

    @property
    def estimators_(self) -> list[Any]:
        """The trees as fitted estimators, which share this one's arrays."""
        return self._view("estimators", lambda: list(map(self._member, self.model_.forest.each())))

    def _member(self, tree: Forest) -> Any:
        member = DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()
        own = self._tree_parameters()
        vars(member).update({name: own[name] for name in vars(member) if name != "class_weight"})
        member._restore(Model(self.model_.schema, tree, self.model_.classes), {})
        return member

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The node at which each row ends in each tree, of shape (rows, trees)."""
        return self._leaves(X)


class ForestClassifier(ForestEstimator, TreeClassifier):
    """A forest that votes."""

    _rules = CLASSIFIER_RULES | {
        "class_weight": (NONE, one_of("balanced", "balanced_subsample"), BY_CLASS)
    }


class ForestRegressor(ForestEstimator, TreeRegressor):
    """A forest that averages."""
