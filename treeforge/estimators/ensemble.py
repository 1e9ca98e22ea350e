"""Fitting many trees, and what a fitted ensemble offers."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin

from treeforge.estimators.draws import DrawingEstimator, record_draws
from treeforge.estimators.members import Members, has_same_classes, merge_members
from treeforge.estimators.parameters import resolve_draws, resolve_max_features, resolve_seed
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.estimators.weights import row_weights
from treeforge.learn.growing import grow_forest
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like, require_known_columns
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join


class Ensemble(MetaEstimatorMixin, DrawingEstimator):
    """A fit has three steps, so that the middle one, growing trees, can happen elsewhere."""

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on a frame, array or sparse matrix `X`."""
        training = self._encode(X, y)
        if self.warm_start and "model_" in vars(self):
            return self._extend(training, X, y, sample_weight)
        recipe, sampling = self._plan(training, sample_weight)
        forest = grow_forest(training, recipe, sampling, range(self.n_estimators), self.verbose)
        return self._complete(training, sampling, forest)

    def _plan(self, training: Training, sample_weight: Any) -> tuple[Recipe, Sampling]:
        raise NotImplementedError

    def _complete(
        self, training: Training, sampling: Sampling, forest: Forest, drawn_alike: bool = True
    ) -> Self:
        model = Model(training.schema, forest, training.classes, self._votes_hard())
        state = self._further_state(model, training, sampling)
        if drawn_alike:
            state["_draws"] = record_draws(training, sampling)
        if self.oob_score:
            *_, bag = add_up_trees(model, training, sampling)
            state.update(bag.attributes(self.oob_score))
        self._restore(model, state)
        self._weights = sampling.weights
        return self

    def _further_state(self, model: Model, training: Training, sampling: Sampling) -> Any:
        return {}

    def _votes_hard(self) -> bool:
        return vars(self).get("voting") == "hard"

    def _extend(self, training: Training, X: Any, y: Any, sample_weight: Any) -> Self:
        model = self.model_
        is_same_task = training.n_classes == model.forest.n_classes and has_same_classes(
            training, model
        )
        if training.schema != model.schema or not is_same_task:
            require_known_columns(training.schema, model.schema)
            training = encode_like(model, X, y, training.n_threads)
        recipe, sampling = self._plan(training, sample_weight)
        if recipe.impurity != model.forest.criterion:
            raise ValueError(
                f"warm_start cannot add {recipe.impurity} trees to {model.forest.criterion} trees."
            )
        numbers, sampling, drawn_alike = self._resume(len(model.forest), training, sampling)
        forest = model.forest
        if numbers:
            forest = join([forest, grow_forest(training, recipe, sampling, numbers, self.verbose)])
        return self._complete(training, sampling, forest, drawn_alike)

    def _resume(
        self, n_fitted: int, training: Training, sampling: Sampling
    ) -> tuple[range, Sampling, bool]:
        """The members that a warm start adds, their sampling, and whether the others share it."""
        if self.n_estimators < n_fitted:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_fitted} when warm_start==True."
            )
        if self.n_estimators == n_fitted:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=4)
        if "_draws" in vars(self) and not isinstance(self.random_state, int | np.integer):
            sampling = replace(sampling, seed=self._draws["seed"])
        drawn_alike = self._drew_from(training, sampling)
        if self.oob_score and not drawn_alike:
            raise ValueError(
                "oob_score with warm_start needs the rows, weights, max_samples and random_state "
                "of the earlier fit, to know which rows its members left out."
            )
        return range(n_fitted, self.n_estimators), sampling, drawn_alike

    def _member(self, number: int, model: Model) -> Any:
        member = self._new_tree()
        if "_draws" in vars(self):
            member.random_state = Sampling.from_record(self._draws).member_seed(number)
        per_node = member._tree_parameters()["max_features"]
        member._restore(
            model, {"max_features_": resolve_max_features(per_node, model.forest.n_features)}
        )
        return member

    def _new_tree(self) -> Any:
        raise NotImplementedError

    @property
    def estimator_(self) -> Any:
        """An unfitted estimator with the members' parameters."""
        self._require_fit()
        return self._new_tree()

    def _tree_models(self) -> list[Model]:
        model = self._fitted()
        return [Model(model.schema, tree, model.classes) for tree in model.forest.each()]

    def _trees(self) -> list[Any]:
        return [self._member(*numbered) for numbered in enumerate(self._tree_models())]

    def __len__(self) -> int:
        return self._n_members()

    def __bool__(self) -> bool:
        return True  # `__len__` would raise before the fit

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The node at which each row ends in each tree, of shape (rows, trees)."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> Any:  # type: ignore[override]
        """A sparse matrix of the nodes that each row passes, and each tree's first column in it."""
        return super().decision_path(X), self.model_.forest.arrays["node_start"].copy()


class ForestEstimator(Ensemble):
    """An ensemble whose own parameters describe its trees."""

    def _plan(self, training: Training, sample_weight: Any) -> tuple[Recipe, Sampling]:
        for name in ("oob_score", "max_samples"):
            if getattr(self, name) and not self.bootstrap:
                raise ValueError(f"{name} is only available with bootstrap=True.")
        if vars(self).get("quantiles") and training.y.shape[1] > 1:
            raise ValueError("quantiles=True needs a y with one output.")
        class_weight, n_rows = vars(self).get("class_weight"), training.source.n_rows
        by_tree = bool(self.bootstrap) and class_weight == "balanced_subsample"
        weights = row_weights(training, sample_weight, None if by_tree else class_weight, True)
        n_draws = resolve_draws(self.max_samples, n_rows, weights) if self.bootstrap else None
        sampling = Sampling(resolve_seed(self.random_state), n_rows, n_draws, weights, by_tree)
        return replace(self._recipe(training), in_ensemble=True), sampling

    def _new_tree(self) -> Any:
        tree = DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()
        own = self._tree_parameters() | {"class_weight": None}
        tree.__dict__.update({name: own[name] for name in vars(tree) if name in own})
        return tree

    @property
    def estimators_(self) -> list[Any]:
        """The trees as fitted estimators. Changing or replacing the list changes the forest."""
        return self._view("estimators", lambda: Members(self._trees(), self))

    @estimators_.setter
    def estimators_(self, members: Any) -> None:
        members = list(members)
        if members == vars(self).get("_views", {}).get("estimators"):
            return
        model = merge_members(members, self._votes_hard())
        if (model.classes is not None) != self._is_classifier:
            raise ValueError(f"{type(self).__name__} cannot hold a {type(members[0]).__name__}.")
        self._restore(model, {})
        self._views["estimators"] = Members(members, self)
