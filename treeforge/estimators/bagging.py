"""Bagging of any estimator."""

from dataclasses import replace
from typing import Any, ClassVar, cast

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
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.foreign_bag import (
    ForeignBag,
    as_indexable,
    fit_members,
    member_features,
    member_targets,
)
from treeforge.estimators.members import has_same_classes, on_own_columns
from treeforge.estimators.parameters import BAGGING_RULES, resolve_max_features
from treeforge.estimators.record import FitRecord
from treeforge.estimators.sampling import plan_sampling, row_weights
from treeforge.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.learn.draws import Draws
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_targets
from treeforge.model.decisions import check_threshold, decide
from treeforge.model.fitted import Model
from treeforge.progress import Verbose

_GROWN_TOGETHER = (DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier)


class Bagging(Ensemble):
    """A bag of our CART or ID3 trees is a forest with a `model_`; any other is a `ForeignBag`."""

    _rules: ClassVar = BAGGING_RULES
    estimator: Any
    estimator_params = ()
    max_features: float
    bootstrap_features: bool

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return DecisionTreeClassifier() if self._is_classifier else DecisionTreeRegressor()

    def _grows_trees(self) -> bool:
        tree = self._template()
        return type(tree) in _GROWN_TOGETHER and tree._is_classifier == self._is_classifier

    def _foreign(self) -> ForeignBag | None:
        model = self.fit_record_.model
        return model if isinstance(model, ForeignBag) else None

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FitRecord:
        self.check_parameters()
        grows_trees = self._grows_trees()
        if self.warm_start and self._record and grows_trees == bool(self._foreign()):
            raise ValueError("warm_start cannot mix treeforge's trees with other estimators.")
        if self._is_classifier:
            warn_if_column(y)
        if grows_trees:
            self._template().check_parameters()
            return super()._fit(X, y, sample_weight, groups)
        return self._fit_foreign(as_indexable(X), y, sample_weight, groups)

    def tree_parameters(self) -> dict[str, Any]:
        if not self._grows_trees():
            raise self._not_trees(self._template())
        return self._template().tree_parameters()

    tree_parameters.__doc__ = Ensemble.tree_parameters.__doc__

    def _plan_draws(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        if self._is_classifier and training.y.shape[1] > 1:
            raise ValueError(f"y should be a 1d array, got an array of shape {training.y.shape}.")
        n_rows, n_columns = training.source.n_rows, training.source.n_columns
        n_features = resolve_max_features(self.max_features, n_columns)
        if n_features > n_columns:
            raise ValueError(f"max_features must be <= n_features, which is {n_columns}.")
        return plan_sampling(
            self,
            n_rows,
            row_weights(training, sample_weight, None),
            groups,
            draws_by_weight=True,
            n_features=n_features if self.bootstrap_features or n_features < n_columns else None,
            repeats_features=bool(self.bootstrap_features),
        )

    def _sampling(self, training: Training, sample_weight: Any, groups: Any) -> Sampling:
        sampling = self._plan_draws(training, sample_weight, groups)
        if (class_weight := self.tree_parameters().get("class_weight")) is None:
            return sampling
        return replace(sampling, factors=row_weights(training, sampling.factors, class_weight))

    def _recipe(self, training: Training) -> Recipe:
        n_drawn = resolve_max_features(self.max_features, training.source.n_columns)
        per_node = resolve_max_features(self.tree_parameters()["max_features"], n_drawn)
        return replace(super()._recipe(training), max_features=per_node)

    def _results(self, model: Model, training: Training, sampling: Sampling) -> dict[str, Any]:
        results = super()._results(model, training, sampling)
        warm = self._record if self.warm_start else None
        if sampling.n_features is None and not (warm and warm.member_features):
            return results
        earlier = self.estimators_features_ if warm else []
        numbers, n_columns = range(len(earlier), len(model.forest)), training.source.n_columns
        added = [sampling.drawn_features(number, n_columns) for number in numbers]
        return results | {"member_features": [drawn.tolist() for drawn in (*earlier, *added)]}

    def _fit_foreign(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FitRecord:
        schema, source = outline(X)
        training = Training(schema, source, *encode_targets(y, source.n_rows, self._is_classifier))
        sampling, template = self._plan_draws(training, sample_weight, groups), self._template()
        sampling = self._for_scoring(training, sampling, sample_weight)
        threshold, positive = self._decision(training).values()
        numbers, drawn_alike, members, features = range(self.n_estimators), True, [], []
        if self.warm_start and self._record and (earlier := self._foreign()):
            self._require_same_task(earlier, X, training)
            members, features = earlier.members, earlier.features
            numbers, sampling, drawn_alike = self._resume(len(members), training, sampling)
        targets, labels = member_targets(template, training)
        added = fit_members(template, sampling, numbers, X, targets, self.n_jobs, self.verbose)
        features = features + [member_features(template, sampling, k, X) for k in numbers]
        task = training.classes, training.y.shape[1], positive
        bag = ForeignBag(schema, members + added, features, labels, self._votes_hard(), *task)
        fields = {}
        if self.oob_score:
            estimate = bag.out_of_bag(training, sampling, X, threshold)
            fields = estimate.results(self._oob_metric(training))
        return FitRecord(bag, draws=Draws.of(training, sampling) if drawn_alike else None, **fields)

    def _require_same_task(self, earlier: ForeignBag, X: Any, training: Training) -> None:
        positions = match_columns(earlier.schema, open_table(X), type(self).__name__)
        if positions not in (None, list(range(X.shape[1]))):
            raise ValueError("warm_start needs the columns of the earlier fit, in their order.")
        if training.y.shape[1] != earlier.n_outputs or not has_same_classes(training, earlier):
            raise ValueError("warm_start needs the classes and outputs of the earlier fit.")

    def _n_members(self) -> int:
        return len(bag.members) if (bag := self._foreign()) else super()._n_members()

    def _new_tree(self) -> Any:
        return clone(self._template())

    def _tree_models(self) -> list[Model]:
        models = super()._tree_models()
        if self.fit_record_.member_features is None:
            return models
        return list(map(on_own_columns, models, self.estimators_features_))

    @property  # type: ignore[misc]
    def estimators_(self) -> list[Any]:
        """The fitted members. Each reads the columns in its entry of `estimators_features_`."""
        if bag := self._foreign():
            return bag.members
        return list(self._view("estimators", self._trees))

    @property
    def estimators_features_(self) -> list[NDArray[Any]]:
        """The positions of each member's columns."""
        if bag := self._foreign():
            return bag.features
        if (features := self.fit_record_.member_features) is not None:
            return list(map(np.array, features))
        return [np.arange(self.n_features_in_) for _ in range(self._n_members())]

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """The class or the value for each row, from the members' mean prediction.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The columns of the fit. A frame's are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)

        Examples
        --------
        >>> from treeforge import BaggingClassifier
        >>> BaggingClassifier().fit([[1], [5]] * 9, ["low", "high"] * 9).predict([[4]]).tolist()
        ['high']
        """
        if bag := self._foreign():
            positive = self._positive_class()
            threshold = check_threshold(self._threshold(), bag.classes, positive)
            return decide(bag.mean(bag.predictions, X, self), bag.classes, threshold, positive)
        return super().predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        if self._is_classifier:
            tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags


class BaggingClassifier(Bagging, TreeClassifier):
    """Classifiers fitted on random samples of the rows and columns, which vote.

    A bag of treeforge's CART or ID3 trees is a forest, which can be saved, exported and explained.
    Any other bag lacks what needs trees, such as `model_`, `columns_` and `feature_importances_`.

    Parameters
    ----------
    estimator : estimator or None, default=None
        What each member is a copy of. None is treeforge's decision tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=None
        The draws for each member: a count, or a share of the total weight. None is the number of
        rows. Without `bootstrap`, a count or share of distinct rows.
    max_features : int or float, default=1.0
        The columns that each member draws, once: a count or a share.
    bootstrap : bool, default=True
        Whether each member draws its rows with replacement. Weights then act as the chances of
        being drawn.
    bootstrap_features : bool, default=False
        Whether each member draws its columns with replacement.
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the members' probabilities. With "hard", or members that have none, each
        casts one vote.
    decision_threshold : float or None, default=None
        The probability from which `predict` gives the positive class. None gives the likeliest
        class. It may be set after the fit.
    pos_label : label or None, default=None
        The positive one of two classes, which a threshold and a metric such as F1 refer to. None is
        1 or True, or else the second class if that is the rarer. It may be set after the fit.
    oob_score : bool, str or callable, default=False
        Whether to score each row by the members that left it out. True measures accuracy or R². For
        another metric, give a scikit-learn scorer, its name such as "roc_auc", or a function
        `(y_true, y_pred)` or `(y_true, y_score)`. Rows count by their `sample_weight`.
    warm_start : bool, default=False
        Whether a further `fit` keeps the members, and adds others up to `n_estimators`.
    random_state : int, RandomState or None, default=0
        The seed. An integer gives the same model on any machine and any number of threads. None
        takes a new seed for each fit.
    n_jobs : int or None, default=None
        The number of threads. None uses the available cores, at most `OMP_NUM_THREADS`, and
        negative values count back from all cores. It never changes a result.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does so for long work on a terminal or in a notebook.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    estimator_ : estimator
        An unfitted estimator with the members' parameters.
    estimators_samples_ : list of ndarrays
        The rows that each member drew.
    estimators_features_ : list of ndarrays
        The columns that each member reads.
    oob_score_ : float
        With `oob_score`: the score of the out-of-bag predictions.
    oob_decision_function_ : ndarray of shape (rows, classes)
        With `oob_score`: each row's probabilities from the members that left it out, or NaN.
    classes_ : ndarray of shape (classes,)
        The sorted labels; a list of such arrays for several outputs.
    n_classes_ : int
        The number of classes; an array for several outputs.
    pos_label_ : label or None
        The positive class in force. None if there are not two classes, or nothing tells which it
        is.
    decision_threshold_ : float or None
        The decision threshold in force. None stands for the likeliest class.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the impurity that the splits remove.
    columns_ : DataFrame
        Each column's kind, categories, range and share of missing values in the fit.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if `X` was a frame and all are text.
    n_outputs_ : int
        The number of columns of `y`.
    model_ : Model
        The columns, classes and trees, without the estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from treeforge import BaggingClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> BaggingClassifier(GaussianNB(), 25, oob_score=True).fit(X, y).oob_score_ > 0.9
    True
    """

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
        decision_threshold: float | None = None,
        pos_label: Any = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The members' mean probabilities, or their shares of the votes if they have none.

        Parameters
        ----------
        X, check_input
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)

        Examples
        --------
        >>> from treeforge import BaggingClassifier
        >>> BaggingClassifier().fit([[1], [5]] * 9, [0, 1] * 9).predict_proba([[4]]).tolist()
        [[0.0, 1.0]]
        """
        bag = self._foreign()
        return bag.mean(bag.predictions, X, self) if bag else super().predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The mean decision function of the members that drew a row of every class.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows,) for two classes, and otherwise (rows, classes)

        Examples
        --------
        >>> from sklearn.svm import SVC
        >>> from treeforge import BaggingClassifier
        >>> bag = BaggingClassifier(SVC()).fit([[1], [5]] * 9, [0, 1] * 9)
        >>> (bag.decision_function([[1], [5]]) > 0).tolist()
        [False, True]
        """
        return cast(ForeignBag, self._foreign()).margins(X, self)


class BaggingRegressor(Bagging, TreeRegressor):
    """Regressors fitted on random samples of the rows and columns, and averaged.

    A bag of treeforge's trees is a forest, which can be saved, exported and explained. Any other
    bag lacks what needs trees, such as `model_`, `columns_` and `feature_importances_`.

    Parameters
    ----------
    estimator : estimator or None, default=None
        What each member is a copy of. None is treeforge's decision tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=None
        The draws for each member: a count, or a share of the total weight. None is the number of
        rows. Without `bootstrap`, a count or share of distinct rows.
    max_features : int or float, default=1.0
        The columns that each member draws, once: a count or a share.
    bootstrap : bool, default=True
        Whether each member draws its rows with replacement. Weights then act as the chances of
        being drawn.
    bootstrap_features : bool, default=False
        Whether each member draws its columns with replacement.
    oob_score : bool, str or callable, default=False
        Whether to score each row by the members that left it out. True measures accuracy or R². For
        another metric, give a scikit-learn scorer, its name such as "roc_auc", or a function
        `(y_true, y_pred)` or `(y_true, y_score)`. Rows count by their `sample_weight`.
    warm_start : bool, default=False
        Whether a further `fit` keeps the members, and adds others up to `n_estimators`.
    random_state : int, RandomState or None, default=0
        The seed. An integer gives the same model on any machine and any number of threads. None
        takes a new seed for each fit.
    n_jobs : int or None, default=None
        The number of threads. None uses the available cores, at most `OMP_NUM_THREADS`, and
        negative values count back from all cores. It never changes a result.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does so for long work on a terminal or in a notebook.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    estimator_ : estimator
        An unfitted estimator with the members' parameters.
    estimators_samples_ : list of ndarrays
        The rows that each member drew.
    estimators_features_ : list of ndarrays
        The columns that each member reads.
    oob_score_ : float
        With `oob_score`: the score of the out-of-bag predictions.
    oob_prediction_ : ndarray of shape (rows,) or (rows, outputs)
        With `oob_score`: each row's prediction from the members that left it out, or NaN.
    feature_importances_ : ndarray of shape (columns,)
        Each column's share of the impurity that the splits remove.
    columns_ : DataFrame
        Each column's kind, categories, range and share of missing values in the fit.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (columns,)
        Their names, if `X` was a frame and all are text.
    n_outputs_ : int
        The number of columns of `y`.
    model_ : Model
        The columns, classes and trees, without the estimator.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from treeforge import BaggingRegressor
    >>> X, y = make_friedman1(300, random_state=0)
    >>> bag = BaggingRegressor(n_estimators=3, max_features=0.5).fit(X, y)
    >>> [len(columns) for columns in bag.estimators_features_]
    [5, 5, 5]
    """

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
