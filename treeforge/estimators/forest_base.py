"""The fit of every forest. docs/extending.md builds a new kind on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treeforge.data.targets import encode_weights
from treeforge.estimators.base import TreeEstimator
from treeforge.estimators.record import FitRecord, recorded
from treeforge.estimators.sampling import plan_sampling, row_weights
from treeforge.learn.draws import Draws
from treeforge.learn.growing import grow_forest
from treeforge.learn.leaves import fill_leaves
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.progress import Verbose
from treeforge.threads import thread_count


class BaseForest(TreeEstimator):
    """A fit is `encode`, `plan`, growing the trees, `complete` and `adopt`.

    A kind of forest states what differs from a regression forest: its `_targets`, and its four
    choices `_sampling`, `_response`, `_leaf_values` and `_finish`.
    """

    # Groups that are routed to a splitter reach the fit only if it asks for them too.
    __metadata_request__fit: ClassVar = {"groups": False}

    n_estimators: int
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False

    oob_score_ = recorded("oob_score", "The `oob_score` of the fit: by default, accuracy or R².")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        max_samples: float | None = None,
        categorical_features: Any = "from_dtype",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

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
        return self.adopt(self._fit(X, y, sample_weight, groups))

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FitRecord:
        return self._fit_encoded(self.encode(X, y), sample_weight, groups)

    def _fit_encoded(self, training: Training, sample_weight: Any, groups: Any) -> FitRecord:
        recipe, sampling = self.plan(training, sample_weight, groups)
        forest = self._grow(training, recipe, sampling, range(self.n_estimators))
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
        sampling = self._sampling(training, sample_weight, groups)
        return self._recipe(training), self._for_scoring(training, sampling, sample_weight)

    def _grow(self, training: Training, recipe: Recipe, sampling: Sampling, trees: range) -> Forest:
        return grow_forest(self._response(training), recipe, sampling, trees, self.verbose)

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
        filled = self._fill(forest, training, sampling)
        model = self._model(filled, training, sampling)
        if self._finish is not None:
            model = model.with_finish(self._finish)
        return FitRecord(
            model,
            draws=Draws.of(training, sampling),
            importances=self._importances(forest),
            **self._results(model, training, sampling),
        )

    # The four choices.

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        """The rows that shape each tree, and those that fill its leaves."""
        weights, n_rows = row_weights(training, sample_weight, None), training.source.n_rows
        return plan_sampling(self, n_rows, weights, groups, draws_by_weight=bool(self.bootstrap))

    def _response(self, training: Training) -> Training:
        """The rows with what trees split on: another `y`, or a `Response` and one column as `y`."""
        return training

    def _leaf_values(self, training: Training) -> NDArray[np.float64] | None:
        """The (rows, columns) whose means a leaf holds. None keeps the leaves as they grew."""
        return None

    _finish: Callable[..., Any] | None = None
    """A method from one row's mean of the leaves to its answer. See `Model.with_finish`."""

    # What follows from the choices. A forest with further needs replaces these.

    def _recipe(self, training: Training) -> Recipe:
        return replace(super()._recipe(training), in_ensemble=True)

    def _for_scoring(self, training: Training, sampling: Sampling, sample_weight: Any) -> Sampling:
        """`sampling` with the weights by which scores count rows."""
        weights = encode_weights(sample_weight, training.source.n_rows)
        if weights is None or weights.min() == weights.max():
            return sampling
        return replace(sampling, sample_weight=weights)

    def _fill(self, forest: Forest, training: Training, sampling: Sampling) -> Forest:
        if (values := self._leaf_values(training)) is None:
            return forest
        weights_of = partial(sampling.filling_weights, y=training.y)
        return fill_leaves(forest, training.source, values, weights_of, training.n_threads)

    def _model(self, forest: Forest, training: Training, sampling: Sampling) -> Model:
        return training.model(forest, sampling.given_weights, **self._decision(training))

    def _importances(self, grown: Forest) -> NDArray[np.float64] | None:
        """From the trees before they were filled. None measures the model's, on first use."""
        return None

    def _results(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        """Further fields of the `FitRecord`, such as `oob_score` and `extras`."""
        return {}

    def _encode_again(self, X: Any, y: Any, n_threads: int) -> Training:
        return self._training(self.model_.schema, self._bind(X), y, n_threads)

    def _draws(self) -> Draws:
        draws = self.fit_record_.draws
        if draws is None:
            raise AttributeError(
                "The rows that each member drew are unknown: this ensemble was imported, edited, "
                "or warm-started with other rows or settings."
            )
        if draws.lacks:
            raise AttributeError(
                f"The rows that each member drew depend on the {draws.lacks} of the fit, which a "
                "model file does not hold. A pickle does."
            )
        return draws

    def drawn_rows(self, X: Any, y: Any, n_jobs: int | None = None) -> tuple[Training, Sampling]:
        """The rows of the fit and how the trees drew them, for code that works out of bag.

        Parameters
        ----------
        X, y
            The rows of the fit, in the same order. Other rows raise a ValueError.
        n_jobs : int, optional
            The threads for work on the result.

        Returns
        -------
        training : Training
        sampling : Sampling
        """
        training, draws = self._encode_again(X, y, thread_count(n_jobs)), self._draws()
        if draws.sampling.n_draws is None:
            raise ValueError("No rows are out of bag: this model was fitted with bootstrap=False.")
        if not draws.fits(training, draws.sampling):
            raise ValueError(
                f"X and y must be the {draws.sampling.n_rows:,} rows of the fit, in the same order."
            )
        return training, draws.sampling

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each member drew, in rising order, repeated as often as they were drawn."""
        sampling = self._draws().sampling
        return [sampling.drawn(member) for member in range(self._n_members())]

    def _n_members(self) -> int:
        return len(self.model_.forest)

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
