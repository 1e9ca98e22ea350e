"""Fitting many trees, and what a fitted ensemble offers."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin

from treeforge.data.summary import merge, summarize
from treeforge.data.targets import encode_weights
from treeforge.estimators.draws import DrawingEstimator
from treeforge.estimators.members import has_same_classes, shared_traits
from treeforge.estimators.parameters import resolve_max_features
from treeforge.estimators.record import FitRecord
from treeforge.learn.draws import Draws
from treeforge.learn.growing import grow_forest
from treeforge.learn.metrics import Metric
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling, balancing_weights
from treeforge.learn.training import Training, encode_like, require_known_columns
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest, join


class Ensemble(MetaEstimatorMixin, DrawingEstimator):
    """A fit is `encode`, `plan`, growing the trees, `complete` and `adopt`.

    So the trees can grow elsewhere, and several fits can share the encoded rows.
    """

    # Groups that are routed to a splitter reach the fit only if it asks for them too.
    __metadata_request__fit: ClassVar = {"groups": False}

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The features. A frame may hold text, dates and missing values.
        y : array-like of shape (rows,) or (rows, outputs)
            The labels or values.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        groups : array-like of shape (rows,), optional
            A label for each row, such as its customer. Members then draw whole groups, so that
            out-of-bag results hold for new groups, and `max_samples` counts groups.

        Returns
        -------
        self

        Examples
        --------
        >>> from treeforge import RandomForestRegressor
        >>> X, y, customer = [[1], [2], [3], [4]], [10, 20, 30, 40], ["a", "a", "b", "b"]
        >>> forest = RandomForestRegressor(5, max_samples=1).fit(X, y, groups=customer)
        >>> forest.estimators_samples_[0].tolist() in ([0, 1], [2, 3])
        True
        """
        return self.adopt(self._fit_record(X, y, sample_weight, groups))

    def _fit_record(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FitRecord:
        training = self.encode(X, y)
        if self.warm_start and self._record is not None:
            return self._extend(training, X, y, sample_weight, groups)
        recipe, sampling = self.plan(training, sample_weight, groups)
        forest = grow_forest(training, recipe, sampling, range(self.n_estimators), self.verbose)
        return self.complete(training, sampling, forest)

    def plan(
        self, training: Training, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Recipe, Sampling]:
        """The second step of a fit: resolve the parameters against the data.

        Parameters
        ----------
        training : Training
            What `encode` gave.
        sample_weight, groups
            As for `fit`.

        Returns
        -------
        recipe : Recipe
            How each tree grows.
        sampling : Sampling
            The rows and columns that each tree gets.
        """
        recipe, sampling = self._plan(training, sample_weight, groups)
        return recipe, self._for_scoring(training, sampling, sample_weight)

    def _for_scoring(self, training: Training, sampling: Sampling, sample_weight: Any) -> Sampling:
        """`sampling` with the weights that scores count. A metric that will fail does so now."""
        weights = encode_weights(sample_weight, training.source.n_rows)
        if weights is not None and weights.min() == weights.max():
            weights = None
        if metric := self._oob_metric(training):
            metric.check_weights(weights)
        return sampling if weights is None else replace(sampling, sample_weight=weights)

    def _oob_metric(self, training: Training) -> Metric | None:
        has_metric = isinstance(self.oob_score, str) or callable(self.oob_score)
        return self._fit_metric(self.oob_score, training) if has_metric else None

    def _plan(self, training: Training, sample_weight: Any, groups: Any) -> tuple[Recipe, Sampling]:
        raise NotImplementedError

    def complete(self, training: Training, sampling: Sampling, forest: Forest) -> FitRecord:
        """The last step of a fit: add the out-of-bag results and all else that it leaves behind.

        Parameters
        ----------
        training : Training
            What `encode` gave.
        sampling : Sampling
            What `plan` gave.
        forest : Forest
            The trees that grew from those.

        Returns
        -------
        FitRecord
            For `adopt`. This estimator stays as it is.
        """
        weights = sampling.given_weights
        if sampling.balances_classes:
            factors = np.prod([balancing_weights(codes, weights) for codes in training.y.T], axis=0)
            weights = factors if weights is None else weights * factors
        is_constrained = self.tree_parameters()["monotonic_cst"] is not None
        model = training.model(
            forest,
            weights,
            hard_voting=self._votes_hard(),
            monotonic=is_constrained and bool(self._recipe(training).monotonic_cst),
            **self._decision(training),
        )
        fields = self._further_fields(model, training, sampling)
        if self.oob_score:
            *_, bag = add_up_trees(model, training, sampling)
            fields.update(bag.results(self._oob_metric(training)))
        return FitRecord(model, draws=Draws.of(training, sampling), **fields)

    def _further_fields(self, model: Model, training: Training, sampling: Sampling) -> Any:
        return {}

    def _votes_hard(self) -> bool:
        return getattr(self, "voting", None) == "hard"

    def _extend(
        self, training: Training, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> FitRecord:
        earlier = self.model_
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
            forest = join([forest, grow_forest(training, recipe, sampling, numbers, self.verbose)])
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
        if self.n_estimators < n_fitted:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_fitted} when warm_start==True."
            )
        if self.n_estimators == n_fitted:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=5)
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
        return range(n_fitted, self.n_estimators), sampling, drawn_alike

    def _member(self, number: int, model: Model) -> Any:
        member = self._new_tree()
        if draws := self.fit_record_.draws:
            member.random_state = draws.sampling.member_seed(number)
        per_node = member.tree_parameters()["max_features"]
        return member.adopt(
            FitRecord(model, resolve_max_features(per_node, model.forest.n_features))
        )

    def _new_tree(self) -> Any:
        raise NotImplementedError

    @property
    def estimator_(self) -> Any:
        """An unfitted estimator with the members' parameters."""
        _ = self.fit_record_
        return self._new_tree()

    def _tree_models(self) -> list[Model]:
        model = replace(self.model_, hard_voting=False, decision_threshold=None)
        return [replace(model, forest=tree) for tree in model.forest.each()]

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
        """The node at which each row ends in each tree.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, trees)

        Examples
        --------
        >>> from treeforge import RandomForestRegressor
        >>> RandomForestRegressor(3).fit([[1], [5]], [0, 1]).apply([[4]]).shape
        (1, 3)
        """
        return self._leaves(X)

    def decision_path(self, X: Any) -> Any:  # type: ignore[override]
        """The nodes that each row passes in each tree.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        indicator : sparse matrix of shape (rows, nodes of all trees)
            A 1 for each node on a row's paths.
        n_nodes_ptr : ndarray of shape (trees + 1,)
            Each tree's first column in it.

        Examples
        --------
        >>> from treeforge import ExtraTreesRegressor
        >>> ExtraTreesRegressor(2).fit([[1], [5]], [0, 1]).decision_path([[4]])[1].tolist()
        [0, 3, 6]
        """
        return super().decision_path(X), self.model_.forest.arrays["node_start"].copy()
