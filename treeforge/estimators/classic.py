"""Quinlan's trees: ID3 and C4.5."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treeforge.estimators.base import TreeClassifier, warn_if_column
from treeforge.estimators.parameters import CLASSIFIER_RULES, FLAG, RATE, SHARE, integer
from treeforge.estimators.tree_base import SingleTree
from treeforge.learn.c45.growing import counted_weights
from treeforge.learn.c45.pruning import prune_grown
from treeforge.learn.growing import grow_tree
from treeforge.learn.pruning import prune_forest
from treeforge.learn.recipe import C45Rules, Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.forest import Forest
from treeforge.progress import Verbose


class ID3Classifier(SingleTree, TreeClassifier):
    """Quinlan's ID3: a tree by information gain, with a branch for each category.

    Numbers are split at a threshold. A row with an unseen category gets the prediction of the node
    that tests it.

    Parameters
    ----------
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that is split: a count, or a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf: a count, or a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf, from 0 to 0.5.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The split that removes most impurity is then made first.
    min_impurity : float, default=0.0
        A node whose impurity is below this becomes a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    ccp_alpha : float, default=0.0
        What each leaf adds to a tree's cost in minimal cost-complexity pruning. A larger value
        prunes more, and 0 prunes nothing.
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
    >>> from treeforge import ID3Classifier
    >>> X = pd.DataFrame({"sky": ["sun", "rain", "snow"] * 4})
    >>> tree = ID3Classifier().fit(X, ["walk", "stay", "ski"] * 4)
    >>> tree.get_depth(), tree.get_n_leaves()
    (1, 3)
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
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

    _fixed: ClassVar = {"criterion": "entropy", "categorical_split": "multiway"}


class C45Classifier(SingleTree, TreeClassifier):
    """Quinlan's C4.5: a pruned tree by gain ratio, with a branch for each category.

    A row with a missing value goes down every branch in fractions, in the fit and in prediction.

    Parameters
    ----------
    min_samples_branch : int or float, default=2
        The weight that at least two branches of a split need. Weights that average under 1 are
        scaled up.
    pruning : bool, default=True
        Whether to prune by a pessimistic estimate of each subtree's errors.
    confidence : float, default=0.25
        The confidence of that estimate, above 0 and up to 0.5. A lower one prunes more.
    subtree_raising : bool, default=True
        Whether pruning may put a node's largest branch in its place.
    extra_rules : bool, default=True
        Whether to apply the rules of Quinlan's program: the average-gain rule, the penalty and
        least size for numeric cuts, thresholds at training values, and collapsing. Turn this and
        `pruning` off for the textbook algorithm.
    max_depth : int or None, default=None
        The most splits between the root and a leaf. None sets no limit.
    ccp_alpha : float, default=0.0
        What each leaf adds to a tree's cost in minimal cost-complexity pruning. A larger value
        prunes more, and 0 prunes nothing.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Text and categorical columns are categories in any case. This adds others, by name, position
        or boolean mask.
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
    >>> from treeforge import C45Classifier
    >>> X = pd.DataFrame({"sky": ["sun", "rain", "snow"] * 4})
    >>> tree = C45Classifier().fit(X, ["walk", "stay", "walk"] * 4)
    >>> tree.predict_proba(pd.DataFrame({"sky": ["rain", None]})).round(2).tolist()
    [[1.0, 0.0], [0.33, 0.67]]
    """

    def __init__(
        self,
        *,
        min_samples_branch: float = 2,
        pruning: bool = True,
        confidence: float = 0.25,
        subtree_raising: bool = True,
        extra_rules: bool = True,
        max_depth: int | None = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        decision_threshold: float | None = None,
        pos_label: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store(locals())

    _fixed: ClassVar = {
        "criterion": "gain_ratio",
        "categorical_split": "multiway",
        "missing": "random",
    }
    _rules = CLASSIFIER_RULES | {
        **dict.fromkeys(("pruning", "subtree_raising", "extra_rules"), (FLAG,)),
        "min_samples_branch": (integer(1), RATE),
        "confidence": (("above 0 and up to 0.5", lambda x: SHARE[1](x) and x <= 0.5),),
    }

    def _c45_rules(self, weights: NDArray[np.float64]) -> C45Rules:
        return C45Rules(
            min_weight=float(self.min_samples_branch),
            has_extra_rules=bool(self.extra_rules),
            confidence=float(self.confidence) if self.pruning else None,
            raises_subtrees=bool(self.subtree_raising),
            training_weight=weights.sum(),
        )

    def _as_grown(
        self, recipe: Recipe, weights: NDArray[np.float64]
    ) -> tuple[Recipe, NDArray[np.float64]]:
        weights = counted_weights(weights, len(weights))
        return replace(recipe, c45=self._c45_rules(weights)), weights

    def encode(self, X: Any, y: Any) -> Training:
        warn_if_column(y)
        return super().encode(X, y)

    encode.__doc__ = SingleTree.encode.__doc__

    def _grow(
        self, training: Training, recipe: Recipe, weights: NDArray[np.float64] | None
    ) -> Forest:
        if len(training.n_classes) > 1:
            raise ValueError(f"C4.5 predicts one output, but y has {len(training.n_classes)}.")
        weights = counted_weights(weights, training.source.n_rows)
        rules = self._c45_rules(weights)
        sampling = Sampling(0, len(weights), None, weights)
        grown = grow_tree(training, replace(recipe, c45=rules, ccp_alpha=0), sampling, self.verbose)
        return prune_forest(prune_grown(grown, training, weights, rules), recipe.ccp_alpha)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
