"""Fitting many trees, and what a fitted ensemble offers."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin

from treeforge.estimators.base import TreeClassifier, TreeEstimator, TreeRegressor
from treeforge.estimators.members import Members, has_same_classes, merge_members
from treeforge.estimators.parameters import (
    BY_CLASS,
    CLASSIFIER_RULES,
    NONE,
    one_of,
    resolve_draws,
    resolve_max_features,
    resolve_seed,
)
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.estimators.weights import row_weights
from treeforge.learn.growing import grow_forest
from treeforge.learn.out_of_bag import Metric, add_up_trees
from treeforge.learn.quantiles import index_targets, keep_targets, predict_quantiles
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like, require_known_columns
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join
from treeforge.threads import thread_count


class Ensemble(MetaEstimatorMixin, TreeEstimator):
    """A fit has three steps, so that the middle one, growing trees, can happen elsewhere.

    `_draws` records how all members' rows were drawn, and is absent if no one rule covers them.
    Their `_weights` are kept beside it, but stay out of the model file.
    """

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    warm_start: bool
    _draws: dict[str, Any]
    _oob_curve: NDArray[np.float64]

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
            state["_draws"] = sampling.record(training.y)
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
        earlier, weights = vars(self).get("_draws"), vars(self).get("_weights")
        if earlier and not isinstance(self.random_state, int | np.integer):
            sampling = replace(sampling, seed=earlier["seed"])
        drawn_alike = earlier == sampling.record(training.y) and (
            weights is None or np.array_equal(weights, np.asarray(sampling.weights))
        )
        if self.oob_score and not drawn_alike:
            raise ValueError(
                "oob_score with warm_start needs the rows, weights, max_samples and random_state "
                "of the earlier fit, to know which rows its members left out."
            )
        return range(n_fitted, self.n_estimators), sampling, drawn_alike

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

    def _own_training(self, X: Any, y: Any, n_jobs: int | None = None) -> tuple[Training, Sampling]:
        """The rows of the fit, given again by the caller, and how the trees drew from them."""
        training = encode_like(self._fitted(), X, y, thread_count(n_jobs))
        sampling = self._sampling()
        if sampling.n_draws is None:
            raise ValueError("No rows are out of bag: this model was fitted with bootstrap=False.")
        if training.source.n_rows != sampling.n_rows or sampling.record(training.y) != self._draws:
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


class ForestClassifier(ForestEstimator, TreeClassifier):
    """A forest that votes."""

    _rules = CLASSIFIER_RULES | {
        "class_weight": (NONE, one_of("balanced", "balanced_subsample"), BY_CLASS)
    }


class ForestRegressor(ForestEstimator, TreeRegressor):
    """A forest that averages."""

    quantiles: bool
    _kept_targets: Mapping[str, NDArray[Any]]

    def _further_state(self, model: Model, training: Training, sampling: Sampling) -> Any:
        if not self.quantiles:
            return {}
        return {"_kept_targets": keep_targets(model, training, sampling.weights)}

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> NDArray[np.float64]:
        """Quantiles of y for each row: a column for each, or a vector for a single number."""
        source, levels = self._bind(X), np.asarray(quantiles, np.float64)
        if "_kept_targets" not in vars(self):
            raise ValueError("Fit the forest with quantiles=True to predict quantiles.")
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        model, n_threads = self.model_, thread_count(self.n_jobs)
        neighbours = self._view("neighbours", lambda: index_targets(model, self._kept_targets))
        found = predict_quantiles(model, neighbours, source, levels.ravel(), n_threads)
        return found if levels.ndim else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """The low and the high end of a central range that holds y with chance `coverage`."""
        if not 0 < coverage <= 1:
            raise ValueError(f"coverage must be above 0 and up to 1, not {coverage!r}.")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])
