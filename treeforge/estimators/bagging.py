"""Bagging of any estimator. docs/forests.md describes it."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from treeforge.data.containers import open_table
from treeforge.data.names import match_columns
from treeforge.data.source import outline
from treeforge.estimators.base import TreeClassifier, TreeRegressor, warn_if_column
from treeforge.estimators.classic import ID3Classifier
from treeforge.estimators.draws import record_draws
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.foreign_bag import (
    ForeignBag,
    as_indexable,
    fit_members,
    member_features,
    member_targets,
)
from treeforge.estimators.members import on_own_columns
from treeforge.estimators.parameters import (
    BAGGING_RULES,
    check_parameters,
    resolve_draws,
    resolve_max_features,
    resolve_seed,
)
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.estimators.weights import row_weights
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_targets
from treeforge.model.fitted import Model
from treeforge.progress import Verbose
from treeforge.threads import thread_count

_GROWN_TOGETHER = (DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier)


class NotMadeOfTreesError(TypeError, AttributeError):
    """Raised by what only a bag with a `model_` can do."""


class Bagging(Ensemble):
    """A bag of our CART or ID3 trees is a forest with a `model_`; any other holds a `_bag`."""

    _rules: ClassVar = BAGGING_RULES
    estimator: Any
    max_features: float
    bootstrap_features: bool
    _bag: ForeignBag

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()

    def _grows_trees(self) -> bool:
        tree = self._template()
        return type(tree) in _GROWN_TOGETHER and tree._is_classifier == self._is_classifier

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members on a frame, array or sparse matrix `X`."""
        check_parameters(self, self._rules)
        grows_trees = self._grows_trees()
        if self.warm_start and ("_bag" if grows_trees else "model_") in vars(self):
            raise ValueError("warm_start cannot mix treeforge's trees with other estimators.")
        if self._is_classifier:
            warn_if_column(y)
        if grows_trees:
            return super().fit(X, y, sample_weight)
        return self._fit_foreign(as_indexable(X), y, sample_weight)

    def _tree_parameters(self) -> dict[str, Any]:
        return self._template()._tree_parameters()

    def _encode(self, X: Any, y: Any) -> Training:
        check_parameters(self, self._rules)
        if not self._grows_trees():
            raise self._not_trees()
        return replace(self._template()._encode(X, y), n_threads=thread_count(self.n_jobs))

    def _plan_draws(self, training: Training, sample_weight: Any) -> Sampling:
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score is only available with bootstrap=True.")
        if self._is_classifier and training.y.shape[1] > 1:
            raise ValueError(f"y should be a 1d array, got an array of shape {training.y.shape}.")
        n_rows, n_columns = training.source.n_rows, training.source.n_columns
        n_features = resolve_max_features(self.max_features, n_columns)
        if n_features > n_columns:
            raise ValueError(f"max_features must be <= n_features, which is {n_columns}.")
        weights = row_weights(training, sample_weight, None)
        if self.bootstrap:
            n_draws: int | None = resolve_draws(self.max_samples, n_rows, weights)
        else:
            n_usable = n_rows if weights is None else int(np.count_nonzero(weights))
            n_draws = resolve_draws(self.max_samples, n_usable, None)
            if n_draws > n_usable:
                raise ValueError(
                    f"max_samples={n_draws} must be <= the {n_usable} rows that have weight, to "
                    "sample without replacement."
                )
            n_draws = None if n_draws == n_usable else n_draws
        return Sampling(
            resolve_seed(self.random_state),
            n_rows,
            n_draws,
            weights,
            repeats_rows=bool(self.bootstrap),
            n_features=n_features if self.bootstrap_features or n_features < n_columns else None,
            repeats_features=bool(self.bootstrap_features),
        )

    def _plan(self, training: Training, sample_weight: Any) -> tuple[Recipe, Sampling]:
        sampling, tree = self._plan_draws(training, sample_weight), self._template()
        parameters, n_features = tree._tree_parameters(), training.source.n_columns
        per_node = resolve_max_features(
            parameters["max_features"], sampling.n_features or n_features
        )
        recipe = replace(tree._recipe(training), max_features=per_node, in_ensemble=True)
        factors = row_weights(training, None, parameters.get("class_weight"))
        return recipe, replace(sampling, factors=factors)

    def _further_state(self, model: Model, training: Training, sampling: Sampling) -> Any:
        is_warm = self.warm_start and "model_" in vars(self)
        if sampling.n_features is None and not (is_warm and "_features" in vars(self)):
            return {}
        earlier = self.estimators_features_ if is_warm else []
        numbers, n_columns = range(len(earlier), len(model.forest)), training.source.n_columns
        added = [sampling.drawn_features(number, n_columns) for number in numbers]
        return {"_features": [np.asarray(features).tolist() for features in (*earlier, *added)]}

    def _fit_foreign(self, X: Any, y: Any, sample_weight: Any) -> Self:
        schema, source = outline(X)
        training = Training(schema, source, *encode_targets(y, source.n_rows, self._is_classifier))
        sampling, template = self._plan_draws(training, sample_weight), self._template()
        numbers, drawn_alike, members, features = range(self.n_estimators), True, [], []
        if self.warm_start and "_bag" in vars(self):
            self._require_same_task(X, training)
            members, features = self._bag.members, self._bag.features
            numbers, sampling, drawn_alike = self._resume(len(members), training, sampling)
        targets, labels = member_targets(template, training)
        added = fit_members(template, sampling, numbers, X, targets, self.n_jobs, self.verbose)
        features = features + [member_features(sampling, number, X) for number in numbers]
        bag = ForeignBag(schema, members + added, features, labels, self._votes_hard())
        state: dict[str, Any] = {"_bag": bag}
        if drawn_alike:
            state["_draws"] = record_draws(training, sampling)
        if self.oob_score:
            state.update(bag.out_of_bag(training, sampling, X).attributes(self.oob_score))
        self._become_fitted(schema, training.classes, training.y.shape[1], state)
        self._weights = sampling.weights
        return self

    def _require_same_task(self, X: Any, training: Training) -> None:
        positions = match_columns(self._bag.schema, open_table(X), type(self).__name__)
        if positions not in (None, list(range(X.shape[1]))):
            raise ValueError("warm_start needs the columns of the earlier fit, in their order.")
        if training.y.shape[1] != self.n_outputs_ or (
            training.classes and not np.array_equal(training.classes[0], self.classes_)
        ):
            raise ValueError("warm_start needs the classes and outputs of the earlier fit.")

    def _not_trees(self) -> NotMadeOfTreesError:
        return NotMadeOfTreesError(
            f"This needs a bag of treeforge's CART or ID3 trees, but this one holds "
            f"{type(self._template()).__name__}. Use its estimators_, and pickle to store it."
        )

    def _fitted(self) -> Model:
        if "_bag" in vars(self):
            raise self._not_trees()
        return super()._fitted()

    def _n_members(self) -> int:
        return len(self._bag.members) if "_bag" in vars(self) else super()._n_members()

    def _new_tree(self) -> Any:
        return clone(self._template())

    def _tree_models(self) -> list[Model]:
        models = super()._tree_models()
        if "_features" not in vars(self):
            return models
        return list(map(on_own_columns, models, self.estimators_features_))

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. Each reads the columns in its entry of `estimators_features_`."""
        if "_bag" in vars(self):
            return self._bag.members
        return list(self._view("estimators", self._trees))

    @property
    def estimators_features_(self) -> list[NDArray[Any]]:
        """The positions of each member's columns."""
        if "_bag" in vars(self):
            return self._bag.features
        if "_features" in vars(self):
            return list(map(np.array, vars(self)["_features"]))
        return [np.arange(self.n_features_in_) for _ in range(self._n_members())]

    def _mean_answers(self, X: Any) -> NDArray[np.float64]:
        return self._bag.mean(self._bag.answers, X, self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        if self._is_classifier:
            tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags


class BaggingClassifier(Bagging, TreeClassifier):
    """Classifiers fitted on random samples of the rows and columns, which vote."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        voting: str = "soft",
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    def predict(self, X: Any) -> NDArray[Any]:  # type: ignore[override]
        """The class of each row of `X`."""
        if "_bag" not in vars(self):
            return super().predict(X)
        return self.classes_.take(self._mean_answers(X).argmax(axis=1))

    def predict_proba(self, X: Any) -> Any:  # type: ignore[override]
        """The members' mean probabilities, or their shares of the votes if they have none."""
        return self._mean_answers(X) if "_bag" in vars(self) else super().predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The mean of the members' decision functions."""
        self._require_fit()
        return self._bag.mean(self._bag.margins, X, self)


class BaggingRegressor(Bagging, TreeRegressor):
    """Regressors fitted on random samples of the rows and columns, and averaged."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    def predict(self, X: Any) -> NDArray[Any]:  # type: ignore[override]
        """The members' mean prediction for each row of `X`."""
        if "_bag" not in vars(self):
            return super().predict(X)
        means = self._mean_answers(X)
        return means[:, 0] if self.n_outputs_ == 1 else means
