"""Random forests and extremely randomised trees."""

from typing import Any, ClassVar

from treeforge.estimators.base import TreeClassifier
from treeforge.estimators.ensemble import Ensemble
from treeforge.estimators.honesty import HonestRegressor
from treeforge.estimators.parameters import FOREST_CLASSIFIER_RULES
from treeforge.estimators.quantiles import ForestRegressor
from treeforge.progress import Verbose


class RandomForestClassifier(Ensemble, TreeClassifier):
    """A random forest of exact classification trees.

    Each tree grows on a bootstrap sample of the rows, and each node chooses among features that it
    draws. `X` may hold text, dates and missing values as they are. `TunedForestClassifier` chooses
    its own parameters.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy". "gain_ratio"
        divides the gain in entropy by the entropy of the split itself.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        The features that each node draws to choose from: a count, a share, the square root or the
        binary logarithm of their number, or None for all.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The split that removes most impurity is then made first.
    min_impurity : float, default=0.0
        A node whose impurity is below this becomes a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float, default=0.0
        What each leaf adds to a tree's cost in minimal cost-complexity pruning. A larger value
        prunes more, and 0 prunes nothing.
    monotonic_cst : array-like, dict or None, default=None
        For each column, or by name in a dict: 1 if the prediction must not fall as the column
        rises, -1 if it must not rise, and otherwise 0. For one numeric output, or for the
        probability of `pos_label` if that is given, and else of the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Groups of columns, by name or position. The splits on a path from the root use columns of
        one group only, and columns that are not listed form one more group. "pairwise" allows any
        two columns on a path, and "no_interactions" one.
    categorical_split : {"one_vs_rest", "subset", "multiway"}, default="one_vs_rest"
        How a node splits on categories: one against all others, into any two groups, or into a
        branch for each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
    missing : {"auto", "random", "learn"}, default="auto"
        Where a split sends missing values. "learn" tries both sides, and "is missing" as a split of
        its own, as scikit-learn does. "random" spreads them over the children in the fit, and sends
        them to the heavier child in prediction. "auto" learns where being missing tells something
        about the target, and is "random" elsewhere.
    class_weight : dict, list of dicts, {"balanced", "balanced_subsample"} or None, default=None
        A weight for each class, which multiplies `sample_weight`; a list for several outputs.
        "balanced" gives all classes the same total weight, and "balanced_subsample" does so within
        each tree's sample.
    decision_threshold : float or None, default=None
        The probability from which `predict` gives the positive class. None gives the likeliest
        class. It may be set after the fit.
    pos_label : label or None, default=None
        The positive one of two classes, which a threshold and a metric such as F1 refer to. None is
        1 or True, or else the second class if that is the rarer. It may be set after the fit.
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the members' probabilities. With "hard", or members that have none, each
        casts one vote.
    bootstrap : bool, default=True
        Whether each member draws its rows with replacement. Weights then act as the chances of
        being drawn.
    max_samples : int, float or None, default=None
        The draws for each member: a count, or a share of the total weight. None is the number of
        rows. Without `bootstrap`, a count or share of distinct rows.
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
    >>> from treeforge import RandomForestClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> forest = RandomForestClassifier(oob_score=True).fit(X, y)
    >>> forest.oob_score_ > 0.95
    True
    >>> forest.predict_proba(X.head(2)).shape
    (2, 3)
    """

    _rules = FOREST_CLASSIFIER_RULES

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        pos_label: Any = None,
        voting: str = "soft",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class RandomForestRegressor(HonestRegressor):
    """A random forest of exact regression trees.

    Each tree grows on a bootstrap sample of the rows, and their predictions are averaged. `X` may
    hold text, dates and missing values as they are. `TunedForestRegressor` chooses its own
    parameters.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "poisson", "gamma", "absolute_error"}, default="squared_error"
        The impurity that splits reduce. "poisson" suits counts, and "gamma" positive costs. With
        "absolute_error" the leaves hold medians. "friedman_mse" is taken as another name for
        "squared_error".
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The features that each node draws to choose from: a count, a share, the square root or the
        binary logarithm of their number, or None for all.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The split that removes most impurity is then made first.
    min_impurity : float, default=0.0
        A node whose impurity is below this becomes a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float, default=0.0
        What each leaf adds to a tree's cost in minimal cost-complexity pruning. A larger value
        prunes more, and 0 prunes nothing.
    monotonic_cst : array-like, dict or None, default=None
        For each column, or by name in a dict: 1 if the prediction must not fall as the column
        rises, -1 if it must not rise, and otherwise 0. For one numeric output, or for the
        probability of `pos_label` if that is given, and else of the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Groups of columns, by name or position. The splits on a path from the root use columns of
        one group only, and columns that are not listed form one more group. "pairwise" allows any
        two columns on a path, and "no_interactions" one.
    categorical_split : {"one_vs_rest", "subset", "multiway"}, default="one_vs_rest"
        How a node splits on categories: one against all others, into any two groups, or into a
        branch for each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
    missing : {"auto", "random", "learn"}, default="auto"
        Where a split sends missing values. "learn" tries both sides, and "is missing" as a split of
        its own, as scikit-learn does. "random" spreads them over the children in the fit, and sends
        them to the heavier child in prediction. "auto" learns where being missing tells something
        about the target, and is "random" elsewhere.
    quantiles : bool, default=False
        Whether to learn the spread of the targets from out-of-bag errors, which `predict_quantiles`
        and `predict_interval` need.
    honest : bool, default=False
        Whether a tree's splits and its leaves' values come from different rows, which `predict`
        needs for `return_std`. Each tree then draws at most half of the rows, without replacement,
        whatever `bootstrap` says.
    bootstrap : bool, default=True
        Whether each member draws its rows with replacement. Weights then act as the chances of
        being drawn.
    max_samples : int, float or None, default=None
        The draws for each member: a count, or a share of the total weight. None is the number of
        rows. Without `bootstrap`, a count or share of distinct rows.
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
    >>> from treeforge import RandomForestRegressor
    >>> X, y = make_friedman1(300, random_state=0)
    >>> forest = RandomForestRegressor(oob_score=True).fit(X, y)
    >>> forest.oob_score_ > 0.7
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        quantiles: bool = False,
        honest: bool = False,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesClassifier(Ensemble, TreeClassifier):
    """A forest of extremely randomised classification trees.

    Each node draws features and one random split for each, and takes the best of those. By default
    every tree grows on all rows. `X` may hold text, dates and missing values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy". "gain_ratio"
        divides the gain in entropy by the entropy of the split itself.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        The features that each node draws to choose from: a count, a share, the square root or the
        binary logarithm of their number, or None for all.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The split that removes most impurity is then made first.
    min_impurity : float, default=0.0
        A node whose impurity is below this becomes a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float, default=0.0
        What each leaf adds to a tree's cost in minimal cost-complexity pruning. A larger value
        prunes more, and 0 prunes nothing.
    monotonic_cst : array-like, dict or None, default=None
        For each column, or by name in a dict: 1 if the prediction must not fall as the column
        rises, -1 if it must not rise, and otherwise 0. For one numeric output, or for the
        probability of `pos_label` if that is given, and else of the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Groups of columns, by name or position. The splits on a path from the root use columns of
        one group only, and columns that are not listed form one more group. "pairwise" allows any
        two columns on a path, and "no_interactions" one.
    categorical_split : {"one_vs_rest", "subset", "multiway"}, default="one_vs_rest"
        How a node splits on categories: one against all others, into any two groups, or into a
        branch for each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
    missing : {"auto", "random", "learn"}, default="auto"
        Where a split sends missing values. "learn" tries both sides, and "is missing" as a split of
        its own, as scikit-learn does. "random" spreads them over the children in the fit, and sends
        them to the heavier child in prediction. "auto" learns where being missing tells something
        about the target, and is "random" elsewhere.
    class_weight : dict, list of dicts, {"balanced", "balanced_subsample"} or None, default=None
        A weight for each class, which multiplies `sample_weight`; a list for several outputs.
        "balanced" gives all classes the same total weight, and "balanced_subsample" does so within
        each tree's sample.
    decision_threshold : float or None, default=None
        The probability from which `predict` gives the positive class. None gives the likeliest
        class. It may be set after the fit.
    pos_label : label or None, default=None
        The positive one of two classes, which a threshold and a metric such as F1 refer to. None is
        1 or True, or else the second class if that is the rarer. It may be set after the fit.
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the members' probabilities. With "hard", or members that have none, each
        casts one vote.
    bootstrap : bool, default=False
        Whether each member draws its rows with replacement. Weights then act as the chances of
        being drawn.
    max_samples : int, float or None, default=None
        The draws for each member: a count, or a share of the total weight. None is the number of
        rows. Without `bootstrap`, a count or share of distinct rows.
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
    >>> from treeforge import ExtraTreesClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> ExtraTreesClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _rules = FOREST_CLASSIFIER_RULES
    _fixed: ClassVar = {"splitter": "random"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        pos_label: Any = None,
        voting: str = "soft",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesRegressor(ForestRegressor):
    """A forest of extremely randomised regression trees.

    Each node draws one random split for each feature, and takes the best of those. By default every
    tree grows on all rows. `X` may hold text, dates and missing values as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "poisson", "gamma", "absolute_error"}, default="squared_error"
        The impurity that splits reduce. "poisson" suits counts, and "gamma" positive costs. With
        "absolute_error" the leaves hold medians. "friedman_mse" is taken as another name for
        "squared_error".
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The features that each node draws to choose from: a count, a share, the square root or the
        binary logarithm of their number, or None for all.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The split that removes most impurity is then made first.
    min_impurity : float, default=0.0
        A node whose impurity is below this becomes a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float, default=0.0
        What each leaf adds to a tree's cost in minimal cost-complexity pruning. A larger value
        prunes more, and 0 prunes nothing.
    monotonic_cst : array-like, dict or None, default=None
        For each column, or by name in a dict: 1 if the prediction must not fall as the column
        rises, -1 if it must not rise, and otherwise 0. For one numeric output, or for the
        probability of `pos_label` if that is given, and else of the second of two classes.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Groups of columns, by name or position. The splits on a path from the root use columns of
        one group only, and columns that are not listed form one more group. "pairwise" allows any
        two columns on a path, and "no_interactions" one.
    categorical_split : {"one_vs_rest", "subset", "multiway"}, default="one_vs_rest"
        How a node splits on categories: one against all others, into any two groups, or into a
        branch for each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
    missing : {"auto", "random", "learn"}, default="auto"
        Where a split sends missing values. "learn" tries both sides, and "is missing" as a split of
        its own, as scikit-learn does. "random" spreads them over the children in the fit, and sends
        them to the heavier child in prediction. "auto" learns where being missing tells something
        about the target, and is "random" elsewhere.
    quantiles : bool, default=False
        Whether to learn the spread of the targets from out-of-bag errors, which `predict_quantiles`
        and `predict_interval` need.
    bootstrap : bool, default=False
        Whether each member draws its rows with replacement. Weights then act as the chances of
        being drawn.
    max_samples : int, float or None, default=None
        The draws for each member: a count, or a share of the total weight. None is the number of
        rows. Without `bootstrap`, a count or share of distinct rows.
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
    >>> from treeforge import ExtraTreesRegressor
    >>> X, y = make_friedman1(300, random_state=0)
    >>> ExtraTreesRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.7
    True
    """

    _fixed: ClassVar = {"splitter": "random"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        quantiles: bool = False,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())
