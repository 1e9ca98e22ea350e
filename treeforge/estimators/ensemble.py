"""Forests that classify or regress: class weights, out-of-bag scores, warm starts and members."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin

from treeforge.data.summary import merge, summarize
from treeforge.estimators.forest_base import BaseForest
from treeforge.estimators.members import MemberList, has_same_classes, merge_members, shared_traits
from treeforge.estimators.parameters import (
    resolve_max_features,
)
from treeforge.estimators.record import FitRecord, FittedAttribute, recorded
from treeforge.estimators.sampling import plan_sampling, row_weights
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.learn.metrics import Metric
from treeforge.learn.out_of_bag import OutOfBag, add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling, balancing_weights
from treeforge.learn.training import Training, encode_like, require_known_columns
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join
from treeforge.progress import warn_caller

_NOT_FOR_MEMBERS = {"class_weight": None, "decision_threshold": None}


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


def added_trees(n_fitted: int, n_estimators: int) -> range:
    """The numbers of the members that a warm start adds."""
    if n_estimators < n_fitted:
        raise ValueError(
            f"n_estimators={n_estimators} must be larger or equal to "
            f"len(estimators_)={n_fitted} when warm_start==True."
        )
    if n_estimators == n_fitted:
        warn_caller("Warm-start fitting without increasing n_estimators does not fit new trees.")
    return range(n_fitted, n_estimators)


class Ensemble(MetaEstimatorMixin, BaseForest):
    """A forest whose trees are classifiers or regressors themselves."""

    warm_start: bool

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

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FitRecord:
        is_warm = self.warm_start and self._record is not None
        return (self._extend if is_warm else super()._fit)(X, y, sample_weight, groups)

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        class_weight, repeats = getattr(self, "class_weight", None), bool(self.bootstrap)
        by_tree = class_weight == "balanced_subsample" and (repeats or bool(self.max_samples))
        weights = row_weights(training, sample_weight, None if by_tree else class_weight, True)
        return plan_sampling(
            self, training.source.n_rows, weights, groups, repeats, balances_classes=by_tree
        )

    def _recipe(self, training: Training) -> Recipe:
        return replace(super()._recipe(training), fits_monotonic_leaves=True)

    def _for_scoring(self, training: Training, sampling: Sampling, sample_weight: Any) -> Sampling:
        sampling = super()._for_scoring(training, sampling, sample_weight)
        if metric := self._oob_metric(training):  # one that will fail does so before trees grow
            metric.check_weights(sampling.sample_weight)
        return sampling

    def _oob_metric(self, training: Training) -> Metric | None:
        has_metric = isinstance(self.oob_score, str) or callable(self.oob_score)
        return self._fit_metric(self.oob_score, training) if has_metric else None

    def _model(self, forest: Forest, training: Training, sampling: Sampling) -> Model:
        weights = sampling.given_weights
        if sampling.balances_classes:
            factors = np.prod([balancing_weights(codes, weights) for codes in training.y.T], axis=0)
            weights = factors if weights is None else weights * factors
        is_constrained = self.tree_parameters()["monotonic_cst"] is not None
        directions = self._recipe(training).monotonic_cst if is_constrained else ()
        return training.model(
            forest,
            weights,
            hard_voting=self._votes_hard(),
            monotonic=bool(directions),
            directions=directions,
            **self._decision(training),
        )

    def _results(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        if not self.oob_score:
            return {}
        *_, bag = add_up_trees(model, training, sampling, finds_copies=True)
        return bag.results(self._oob_metric(training))

    def _encode_again(self, X: Any, y: Any, n_threads: int) -> Training:
        return encode_like(self.model_, X, y, n_threads)

    def _votes_hard(self) -> bool:
        return getattr(self, "voting", None) == "hard"

    def _extend(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FitRecord:
        training, earlier = self.encode(X, y), self.model_
        is_same_task = training.n_classes == earlier.forest.n_classes and has_same_classes(
            training, earlier
        )
        if training.schema != earlier.schema or earlier.schema.conventions or not is_same_task:
            require_known_columns(training.schema, earlier.schema)
            training = encode_like(earlier, X, y, training.n_threads)
        recipe, sampling = self.plan(training, sample_weight, groups)
        forest = earlier.forest
        if recipe.impurity != forest.criterion:
            raise ValueError(
                f"warm_start cannot add {recipe.impurity} trees to {forest.criterion} trees."
            )
        numbers, sampling, drawn_alike = self._resume(len(forest), training, sampling)
        if numbers:
            forest = join([forest, self._grow(training, recipe, sampling, numbers)])
        record = self.complete(training, sampling, forest)
        schema = earlier.schema
        if schema.summary and not drawn_alike:
            schema = replace(schema, summary=merge([schema.summary, summarize(training.source)]))
        model = replace(record.model, schema=schema, **shared_traits([earlier, record.model]))
        return replace(record, model=model, draws=record.draws if drawn_alike else None)

    def _resume(
        self, n_fitted: int, training: Training, sampling: Sampling
    ) -> tuple[range, Sampling, bool]:
        """The members that a warm start adds, their sampling, and whether the others share it."""
        numbers = added_trees(n_fitted, self.n_estimators)
        if draws := self.fit_record_.draws:
            is_fixed = isinstance(self.random_state, int | np.integer)
            seed = sampling.seed if is_fixed else draws.sampling.seed
            sampling = replace(sampling, seed=seed, sets_aside=draws.sampling.sets_aside)
        drawn_alike = draws is not None and draws.fits(training, sampling)
        if self.oob_score and not drawn_alike:
            raise ValueError(
                "oob_score with warm_start needs the rows, weights, groups, max_samples and "
                "random_state of the earlier fit, to know which rows its members left out."
            )
        return numbers, sampling, drawn_alike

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
        judge = Metric(metric, record.model.classes, self._positive_class())
        if X is not None:
            bags = add_up_trees(self.model_, *self.drawn_rows(X, y, self.n_jobs), finds_copies=True)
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

    def _new_tree(self) -> Any:
        tree = DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()
        own = self.tree_parameters() | _NOT_FOR_MEMBERS
        tree.__dict__.update({name: own[name] for name in vars(tree) if name in own})
        return tree

    def _member(self, number: int, model: Model) -> Any:
        member = self._new_tree()
        if draws := self.fit_record_.draws:
            member.random_state = draws.sampling.member_seed(number)
        per_node = member.tree_parameters()["max_features"]
        return member.adopt(
            FitRecord(model, resolve_max_features(per_node, model.forest.n_features))
        )

    def _tree_models(self) -> list[Model]:
        model = replace(self.model_, hard_voting=False, decision_threshold=None)
        return [replace(model, forest=tree) for tree in model.forest.each()]

    def _trees(self) -> list[Any]:
        return [self._member(*numbered) for numbered in enumerate(self._tree_models())]

    @FittedAttribute  # which, unlike a property, gives way to a bag's parameter of this name
    def estimator(self) -> Any:
        """An unfitted tree with the members' parameters. Changing it does not change the forest."""
        return self._new_tree()

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that the forest hands on to its trees."""
        shared = vars(self._new_tree()).keys() & self.get_params(deep=False).keys()
        return tuple(sorted(shared - _NOT_FOR_MEMBERS.keys()))

    @property
    def estimator_(self) -> Any:
        """An unfitted estimator with the members' parameters."""
        _ = self.fit_record_
        return self._new_tree()

    @property
    def estimators_(self) -> list[Any]:
        """The trees as fitted estimators. Changing or replacing the list changes the forest."""
        return self._view("estimators", lambda: MemberList(self._trees(), self))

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
        self._views["estimators"] = MemberList(members, self)

    def __len__(self) -> int:
        return self._n_members()

    def __bool__(self) -> bool:
        return True  # `__len__` would raise before the fit

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)
