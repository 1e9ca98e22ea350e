"""Forests that choose their own settings while they are fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeClassifier
from treeforge.estimators.parameters import CLASSIFIER_RULES, REGRESSOR_RULES, one_of
from treeforge.estimators.quantiles import QuantileRegressor
from treeforge.estimators.record import FitRecord
from treeforge.estimators.tuned_base import TUNE, TunedForest, tuned_rules
from treeforge.learn.quantiles import fit_quantiles
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.learn.tuning.problem import DEVIANCES, Problem
from treeforge.learn.tuning.search import Outcome
from treeforge.progress import Verbose


class TunedForestClassifier(TunedForest, TreeClassifier):
    """A forest of classification trees that is tuned on its out-of-bag rows.

    `fit` chooses each parameter that is left at "tune", and respects the others. The result is an
    ordinary forest, which can be saved, exported and explained.

    Parameters
    ----------
    scoring : str, callable or None, default=None
        What to be good at: a scikit-learn scorer, its name, or a metric function. None is the Brier
        score. With two classes, a metric of labels such as "f1" makes the fit choose a decision
        threshold.
    max_nodes : int or None, default=None
        The most nodes that all trees together may have. The search finds the best forest within
        them.
    n_estimators : int or "tune", default="tune"
        The number of trees.
    additive : float or "tune", default="tune"
        What an additive model counts for; 0 for none. It is a step function of each column, stored
        as one tree for each, beyond `n_estimators`. It needs one numeric output or two classes.
    criterion : {"gini", "entropy", "log_loss"} or "tune", default="tune"
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    splitter : {"best", "random"} or "tune", default="tune"
        Whether each feature offers its best split, or a random one as in extra trees.
    max_features : int, float, {"sqrt", "log2"} or None or "tune", default="tune"
        The features that each node draws to choose from: a count, a share, the square root or the
        binary logarithm of their number, or None for all.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float or "tune", default="tune"
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float or "tune", default="tune"
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    shrinkage : float or "tune", default="tune"
        Draws each node's value towards its parent's. The step from a parent of w rows counts w / (w
        + shrinkage) of itself, so 0 changes nothing.
    categorical_split : {"one_vs_rest", "subset"} or "tune", default="tune"
        How a node splits on categories: one against all others, or into any two groups.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
    missing : {"auto", "random", "learn"} or "tune", default="tune"
        Where a split sends missing values. "learn" tries both sides, and "is missing" as a split of
        its own, as scikit-learn does. "random" spreads them over the children in the fit, and sends
        them to the heavier child in prediction. "auto" learns where being missing tells something
        about the target, and is "random" elsewhere.
    monotonic_cst : array-like, dict or None, default=None
        For each column, or by name in a dict: 1 if the prediction must not fall as the column
        rises, -1 if it must not rise, and otherwise 0. For one numeric output, or for the
        probability of `pos_label` if that is given, and else of the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Groups of columns, by name or position. The splits on a path from the root use columns of
        one group only, and columns that are not listed form one more group. "pairwise" allows any
        two columns on a path, and "no_interactions" one.
    decision_threshold : float or None, default=None
        The probability from which `predict` gives the positive class. It overrides one that the
        search chose, and may be set after the fit.
    pos_label : label or None, default=None
        The positive one of two classes, which a threshold and a metric such as F1 refer to. None is
        1 or True, or else the second class if that is the rarer. It may be set after the fit.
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
    best_params_ : dict
        The parameters that fit this model again: those that were chosen, and those that were set.
    tuning_results_ : DataFrame
        What was tried. `treeforge.plot.plot_tuning` draws it.
    estimators_ : list of estimators
        The fitted members.
    estimator_ : estimator
        An unfitted estimator with the members' parameters.
    estimators_samples_ : list of ndarrays
        The rows that each member drew.
    oob_score_ : float
        The `scoring`, or else the accuracy or R², to expect on new rows.
    oob_loss_ : float
        The Brier score to expect on new rows, as `sklearn.metrics.brier_score_loss` gives it.
    oob_decision_function_ : ndarray of shape (rows, classes)
        Each row's probabilities from the trees that left it out. Absent with `time` or
        `validation`.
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
    >>> from sklearn.datasets import load_breast_cancer
    >>> from treeforge import TunedForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = TunedForestClassifier(scoring="roc_auc", max_nodes=2_000).fit(X, y)
    >>> model.oob_score_ > 0.98, model.model_.forest.node_count <= 2_000
    (True, True)
    """

    _rules = tuned_rules(CLASSIFIER_RULES, "gini", "entropy", "log_loss")
    _criterion = "gini"

    def __init__(
        self,
        *,
        scoring: Any = None,
        max_nodes: int | None = None,
        n_estimators: int | str = TUNE,
        additive: float | str = TUNE,
        criterion: str = TUNE,
        splitter: str = TUNE,
        max_features: float | str | None = TUNE,
        max_depth: int | None = None,
        min_samples_split: float | str = TUNE,
        min_samples_leaf: float | str = TUNE,
        shrinkage: float | str = TUNE,
        categorical_split: str = TUNE,
        categorical_features: Any = "from_dtype",
        missing: str = TUNE,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        decision_threshold: float | None = None,
        pos_label: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class TunedForestRegressor(TunedForest, QuantileRegressor):
    """A tuned forest of regression trees, with forests on its residuals where they help.

    `fit` chooses each parameter that is left at "tune", and respects the others. The sum of the
    forests is stored as one ordinary forest, which can be saved, exported and explained.

    Parameters
    ----------
    scoring : str, callable or None, default=None
        What to be good at: a scikit-learn scorer, its name, or a metric function. None is the loss
        of `criterion`.
    max_nodes : int or None, default=None
        The most nodes that all trees together may have. The search finds the best forest within
        them.
    n_estimators : int or "tune", default="tune"
        The number of trees.
    max_forests : int, default=4
        The most forests in the sum. 1 allows none on the residuals, and tries no additive model.
    residual_forests : list of dicts or "tune", default="tune"
        The settings of each forest after the first, in the form that `best_params_` gives them.
    additive : float or "tune", default="tune"
        What an additive model counts for; 0 for none. It is a step function of each column, stored
        as one tree for each, beyond `n_estimators`. It needs one numeric output or two classes.
    criterion : {"squared_error", "poisson", "gamma"}, default="squared_error"
        The loss that splits reduce and that judges the candidates. "poisson" suits counts, and
        rates with their exposure as weight; "gamma" suits costs. With either, the model is a single
        forest.
    splitter : {"best", "random"} or "tune", default="tune"
        Whether each feature offers its best split, or a random one as in extra trees.
    max_features : int, float, {"sqrt", "log2"} or None or "tune", default="tune"
        The features that each node draws to choose from: a count, a share, the square root or the
        binary logarithm of their number, or None for all.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float or "tune", default="tune"
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float or "tune", default="tune"
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    shrinkage : float or "tune", default="tune"
        Draws each node's value towards its parent's. The step from a parent of w rows counts w / (w
        + shrinkage) of itself, so 0 changes nothing.
    categorical_split : {"one_vs_rest", "subset"} or "tune", default="tune"
        How a node splits on categories: one against all others, or into any two groups.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
    missing : {"auto", "random", "learn"} or "tune", default="tune"
        Where a split sends missing values. "learn" tries both sides, and "is missing" as a split of
        its own, as scikit-learn does. "random" spreads them over the children in the fit, and sends
        them to the heavier child in prediction. "auto" learns where being missing tells something
        about the target, and is "random" elsewhere.
    monotonic_cst : array-like, dict or None, default=None
        For each column, or by name in a dict: 1 if the prediction must not fall as the column
        rises, -1 if it must not rise, and otherwise 0. For one numeric output, or for the
        probability of `pos_label` if that is given, and else of the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Groups of columns, by name or position. The splits on a path from the root use columns of
        one group only, and columns that are not listed form one more group. "pairwise" allows any
        two columns on a path, and "no_interactions" one.
    quantiles : bool, default=False
        Whether to learn the spread of the targets from out-of-bag errors, which `predict_quantiles`
        and `predict_interval` need.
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
    best_params_ : dict
        The parameters that fit this model again: those that were chosen, and those that were set.
    tuning_results_ : DataFrame
        What was tried. `treeforge.plot.plot_tuning` draws it.
    estimators_ : list of estimators
        The fitted members.
    estimator_ : estimator
        An unfitted estimator with the members' parameters.
    estimators_samples_ : list of ndarrays
        The rows that each member drew.
    oob_score_ : float
        The `scoring`, or else the accuracy or R², to expect on new rows.
    oob_loss_ : float
        The mean squared error, or the deviance of `criterion`, to expect on new rows.
    oob_prediction_ : ndarray of shape (rows,) or (rows, outputs)
        Each row's prediction from trees that never saw it. Absent with `time` or `validation`.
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
    >>> from treeforge import TunedForestRegressor
    >>> X, y = make_friedman1(500, noise=1.0, random_state=0)
    >>> model = TunedForestRegressor().fit(X, y)
    >>> model.best_params_["additive"] > 0, model.oob_score_ > 0.8
    (True, True)
    """

    _rules = tuned_rules(REGRESSOR_RULES) | {"criterion": (one_of("squared_error", *DEVIANCES),)}
    criterion = _criterion = "squared_error"  # older pickles lack these two parameters
    residual_forests: Any = TUNE

    def __init__(
        self,
        *,
        scoring: Any = None,
        max_nodes: int | None = None,
        n_estimators: int | str = TUNE,
        max_forests: int = 4,
        residual_forests: Any = TUNE,
        additive: float | str = TUNE,
        criterion: str = "squared_error",
        splitter: str = TUNE,
        max_features: float | str | None = TUNE,
        max_depth: int | None = None,
        min_samples_split: float | str = TUNE,
        min_samples_leaf: float | str = TUNE,
        shrinkage: float | str = TUNE,
        categorical_split: str = TUNE,
        categorical_features: Any = "from_dtype",
        missing: str = TUNE,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        quantiles: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    def _recipe(self, training: Training) -> Recipe:
        recipe = super()._recipe(training)
        self._check_quantiles(training, recipe)
        return recipe

    def _record_of(self, problem: Problem, outcome: Outcome) -> FitRecord:
        record, judged = super()._record_of(problem, outcome), problem.judged
        if not self.quantiles:
            return record
        seed, unseen = problem.sampling.seed, outcome.means[:, 0]
        found = judged.squared_error(outcome.means)
        if found > outcome.loss and not problem.deviance:  # few trees judge a row, so they err more
            y = judged.table.y[:, 0]
            unseen = y + (unseen - y) * np.sqrt(max(outcome.loss / found, 0.5))
        rows = Sampling(seed, len(unseen), groups=judged.groups, sample_weight=judged.weights)
        calibration = fit_quantiles(judged.table, unseen, rows, problem.windows is not None)
        return replace(record, calibration=calibration)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the squared error that the splits of all the forests remove."""
        if len(sizes := self._forest_sizes()) == 1:
            return super().feature_importances_

        def derive() -> NDArray[np.float64]:
            # A forest of n trees is scaled by 1 / n, and so the sum of their gains by 1 / n too.
            total = np.zeros(self.n_features_in_)
            for tree, size in enumerate(np.repeat(sizes, sizes)):
                total += size * self.model_.tree(tree).compute_feature_importances(normalize=False)
            return total / total.sum() if total.any() else total

        return self._view("importances", derive).copy()
