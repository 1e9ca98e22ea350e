"""CART trees."""

from typing import Any

from treeforge.estimators.base import TreeClassifier, TreeRegressor
from treeforge.estimators.tree_base import SingleTree
from treeforge.progress import Verbose


class DecisionTreeClassifier(SingleTree, TreeClassifier):
    """An exact CART classification tree.

    Each node takes the best of all splits of its features. `X` may hold text, dates and missing
    values as they are. `fit_pruned` also chooses the tree's size by cross-validation.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits reduce. "log_loss" is another name for "entropy". "gain_ratio"
        divides the gain in entropy by the entropy of the split itself.
    splitter : {"best", "random"}, default="best"
        Whether each feature offers its best split, or a random one as in extra trees.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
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
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A weight for each class, which multiplies `sample_weight`; a list for several outputs.
        "balanced" gives all classes the same total weight.
    decision_threshold : float or None, default=None
        The probability from which `predict` gives the positive class. None gives the likeliest
        class. It may be set after the fit.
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
    tree_ : Tree
        The nodes, as arrays such as `feature`, `threshold`, `children_left` and `value`.
    max_features_ : int
        The number of features that each node drew.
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
    >>> import pandas as pd
    >>> from treeforge import DecisionTreeClassifier
    >>> X = pd.DataFrame({"sky": ["sun", "rain", "sun", "sun"], "wind": [5, 10, None, 60]})
    >>> tree = DecisionTreeClassifier(max_depth=2).fit(X, ["walk", "stay", "walk", "stay"])
    >>> tree.predict(pd.DataFrame({"sky": ["sun"], "wind": [3]})).tolist()
    ['walk']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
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
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())


class DecisionTreeRegressor(SingleTree, TreeRegressor):
    """An exact CART regression tree.

    Each node takes the best of all splits of its features. `X` may hold text, dates and missing
    values as they are. `fit_pruned` also chooses the tree's size by cross-validation.

    Parameters
    ----------
    criterion : {"squared_error", "poisson", "gamma", "absolute_error"}, default="squared_error"
        The impurity that splits reduce. "poisson" suits counts, and "gamma" positive costs. With
        "absolute_error" the leaves hold medians. "friedman_mse" is taken as another name for
        "squared_error".
    splitter : {"best", "random"}, default="best"
        Whether each feature offers its best split, or a random one as in extra trees.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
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
    tree_ : Tree
        The nodes, as arrays such as `feature`, `threshold`, `children_left` and `value`.
    max_features_ : int
        The number of features that each node drew.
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
    >>> from treeforge import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 20, 70, 90])
    >>> tree.predict([[0], [10]]).tolist()
    [15.0, 80.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_split: str = "one_vs_rest",
        categorical_features: Any = "from_dtype",
        missing: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())
