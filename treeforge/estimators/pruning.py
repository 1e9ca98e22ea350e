"""The pruning methods of single trees. docs/pruning.md is their guide."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Bunch

from treeforge.data.source import bind
from treeforge.data.targets import encode_weights
from treeforge.estimators.base import TreeEstimator
from treeforge.estimators.parameters import check_values, integer, resolve_seed
from treeforge.estimators.sampling import row_weights
from treeforge.kernels.criteria import criterion_named
from treeforge.learn.held_out import Loss, measure, reduce_errors
from treeforge.learn.metrics import Metric
from treeforge.learn.monotonic import constrain_tree, with_subtree
from treeforge.learn.pruning import COSTS, Path, weakest_links
from treeforge.learn.recipe import Recipe
from treeforge.learn.subtree_choice import Columns, HeldOut, choose_by_error, choose_by_score
from treeforge.learn.training import Training, encode_like, encode_targets
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.model.tree import Tree
from treeforge.model.truth import encode_truth
from treeforge.predict.predictor import predictor_of


class PrunableTree(TreeEstimator):
    """Pruning a fitted tree gives a new estimator, and leaves this one as it is."""

    def tree_cost(self) -> float:
        """The sum over the leaves of rows × entropy in bits; in regression, rows × impurity.

        Returns
        -------
        float

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[1], [1], [5]], [0, 1, 1]).tree_cost()
        2.0
        """
        tree = self.model_.tree()
        rate = (
            criterion_named("entropy").impurity(tree.flat_value) / tree.n_outputs
            if self._is_classifier
            else tree.impurity
        )
        return float((tree.weighted_n_node_samples * rate)[tree.is_leaf].sum())

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The subtrees of a tree grown on these rows, as scikit-learn gives them.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        Bunch
            `ccp_alphas`, from which each subtree is best, and their leaves' total `impurities`.

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().cost_complexity_pruning_path([[1], [5]], [0, 1]).ccp_alphas
        array([0. , 0.5])
        """
        path = weakest_links(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_)
        return Bunch(ccp_alphas=path.alphas, impurities=path.costs)

    def pruning_path(
        self,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        cv: Any = None,
        scoring: Any = None,
        cost: str = "impurity",
        standard_errors: float = 1.0,
    ) -> Any:
        """The nested subtrees, from the whole tree to its root, and which of them data chooses.

        Parameters
        ----------
        X, y, sample_weight : optional
            A validation set or, with `cv`, the training data.
        cv : int, splitter or iterable of splits, optional
            As in scikit-learn. An integer means shuffled folds.
        scoring : str or callable, optional
            A scikit-learn scorer's name, a scorer, or a function `(y_true, y_pred)`. The default
            is a regressor's own criterion, or the share of wrong classes. If that chooses the root,
            but a subtree clearly predicts the probabilities better, the Brier score decides.
        cost : {"impurity", "misclassification"}, default="impurity"
            What orders the subtrees.
        standard_errors : float, default=1.0
            With `cv`, the smallest subtree within this many of the best is chosen.

        Returns
        -------
        pandas.DataFrame
            Each subtree's `alpha`, `n_leaves` and `cost`. Data adds `error` or `score`, with `cv`
            its standard error, and `chosen`. At most 40 subtrees get a `score`.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [2], [3]], [0, 1, 9]).pruning_path().n_leaves.tolist()
        [3, 2, 1]
        """
        import pandas as pd

        path = self._path(cost)
        columns = {"alpha": path.alphas, "n_leaves": path.n_leaves, "cost": path.costs}
        if X is not None:
            columns |= self._choose(path, cost, X, y, sample_weight, cv, scoring, standard_errors)
        elif y is not None or cv is not None or scoring is not None:
            raise ValueError("Pass both X and y to validate the subtrees.")
        return pd.DataFrame(columns)

    def prune(
        self,
        X: Any = None,
        y: Any = None,
        *,
        alpha: float | None = None,
        n_leaves: int | None = None,
        sample_weight: Any = None,
        cv: Any = None,
        scoring: Any = None,
        cost: str = "impurity",
        standard_errors: float = 1.0,
    ) -> Self:
        """The subtree that is best at `alpha`, has `n_leaves`, or that `pruning_path` chooses.

        Parameters
        ----------
        X, y : optional
            As for `pruning_path`.
        alpha : float, optional
            What each leaf adds to a subtree's cost.
        n_leaves : int, optional
            The leaves to keep; fewer if the tree has fewer, or a split has many branches. Give one
            of this, `alpha` and data.
        sample_weight, cv, scoring, cost, standard_errors
            As for `pruning_path`.

        Returns
        -------
        estimator
            A pruned copy.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [2], [3]], [0, 1, 9]).prune(alpha=1).get_n_leaves()
        2
        """
        has_data = any(given is not None for given in (X, sample_weight, cv, scoring))
        n_ways = (alpha is not None) + (n_leaves is not None) + has_data
        if n_ways != 1 or (has_data and X is None) or (alpha is not None and not alpha >= 0):
            raise ValueError("prune needs either an alpha of 0 or more, or n_leaves, or X and y.")
        path = self._path(cost)
        if n_leaves is not None:
            check_values({"n_leaves": n_leaves}, {"n_leaves": (integer(1),)}, "prune")
            return self._with_tree(path.with_leaves(n_leaves))
        if alpha is not None:
            return self._with_tree(path.subtree(path.best_at(alpha)))
        columns = self._choose(path, cost, X, y, sample_weight, cv, scoring, standard_errors)
        return self._with_tree(path.subtree(int(columns["chosen"].argmax())))

    def prune_reduced_error(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The smallest of all subtrees, nested or not, with the least error on a validation set.

        Parameters
        ----------
        X, y, sample_weight
            The validation set.

        Returns
        -------
        estimator
            A pruned copy.

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> tree = DecisionTreeClassifier().fit([[1], [2], [3]], [0, 0, 1])
        >>> tree.prune_reduced_error([[3]], [0]).get_n_leaves()
        1
        """
        rows = validation_set(self, self._path("impurity"), X, y, sample_weight)
        losses = measure(rows.path.tree, rows.ends, rows.truth, rows.weights, self._loss())
        return self._with_tree(reduce_errors(rows.path.tree, losses))

    def fit_pruned(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        cv: Any = 10,
        scoring: Any = None,
        cost: str = "impurity",
        standard_errors: float = 1.0,
    ) -> Self:
        """Fit, and keep the subtree that cross-validation chooses.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        cv, scoring, cost, standard_errors
            As for `pruning_path`. To keep groups of rows together, give `cv` a list of splits.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_breast_cancer
        >>> from treeforge import DecisionTreeClassifier
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> DecisionTreeClassifier().fit_pruned(X, y, cv=5, scoring="roc_auc").get_n_leaves() < 15
        True
        """
        grown = clone(self).fit(X, y, sample_weight)
        options = {"cv": cv, "scoring": scoring, "cost": cost, "standard_errors": standard_errors}
        pruned = grown.prune(X, y, sample_weight=sample_weight, **options)
        return self.adopt(pruned.fit_record_)

    def _grow(
        self, training: Training, recipe: Recipe, weights: NDArray[np.float64] | None
    ) -> Forest:
        raise NotImplementedError

    def _path(self, cost: str) -> Path:
        tree, allowed = self.model_.tree(), COSTS if self._is_classifier else COSTS[:1]
        if cost not in allowed:
            raise ValueError(f"cost must be one of {allowed}, not {cost!r}.")
        return weakest_links(tree, cost).merged()

    def _loss(self) -> Loss | None:
        return None if self._is_classifier else criterion_named(self.model_.forest.criterion).loss

    def _choose(
        self,
        path: Path,
        cost: str,
        X: Any,
        y: Any,
        sample_weight: Any,
        cv: Any,
        scoring: Any,
        standard_errors: float,
    ) -> Columns:
        if not standard_errors >= 0:
            raise ValueError(f"standard_errors must be 0 or more, not {standard_errors!r}.")
        model, is_scored, margin = self.model_, scoring is not None, None
        folds: Callable[[], Iterable[HeldOut]]
        if cv is None:
            held_out = validation_set(self, path, X, y, sample_weight, is_scored)
            classes, folds = model.classes, lambda: [held_out]
        else:
            rows, folds = cross_validation(self, path, cost, cv, (X, y, sample_weight), is_scored)
            classes, margin = rows.classes, standard_errors
        if not is_scored:
            return choose_by_error(path, folds, self._loss(), margin)
        metric = Metric(scoring, classes, model.positive_class)
        return choose_by_score(path, folds(), metric, model.decision_threshold, margin)

    def _with_tree(self, tree: Tree) -> Self:
        return copy(self).adopt(replace(self.fit_record_, model=with_subtree(self.model_, tree)))

    def _row_weights(self, rows: Training, sample_weight: Any) -> NDArray[np.float64]:
        weights = row_weights(rows, sample_weight, getattr(self, "class_weight", None))
        return np.ones(len(rows.y)) if weights is None else weights


def _weighs_classes(tree: PrunableTree) -> bool:
    return getattr(tree, "class_weight", None) is not None


def validation_set(
    tree: PrunableTree, path: Path, X: Any, y: Any, sample_weight: Any, is_scored: bool = False
) -> HeldOut:
    """A label that the tree never saw is an error for every subtree. A metric refuses it."""
    model = tree.model_
    if is_scored:
        rows = encode_like(model, X, y)
        truth = rows.y
    else:
        source = bind(model.schema, X, type(tree).__name__)
        targets = encode_targets(y, source.n_rows, model.classes is not None)
        rows = Training(model.schema, source, *targets)
        truth = encode_truth(model, y, source.n_rows)
    ends = predictor_of(model).leaves(rows.source, tree.n_jobs)[:, 0]
    weights = tree._row_weights(rows, sample_weight), encode_weights(sample_weight, len(ends))
    return HeldOut(path, np.arange(len(path.alphas)), ends, truth, *weights, _weighs_classes(tree))


def _splitter(tree: PrunableTree, cv: Any, rows: Training, is_scored: bool) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold, check_cv

    if not isinstance(cv, int | np.integer):
        return check_cv(cv)
    # A metric is taken fold by fold, and may need every class in each.
    has_classes = is_scored and rows.classes is not None and len(rows.classes) == 1
    kind = StratifiedKFold if has_classes and np.bincount(rows.y[:, 0]).max() >= cv else KFold
    return kind(cv, shuffle=True, random_state=resolve_seed(tree.random_state) % 2**32)


def cross_validation(
    tree: PrunableTree,
    path: Path,
    cost: str,
    cv: Any,
    data: tuple[Any, Any, Any],
    is_scored: bool,
) -> tuple[Training, Callable[[], Iterator[HeldOut]]]:
    """The encoded rows, and what grows a tree for each fold in turn. Folds differ only in weights.

    `data` is X, y and the sample weights.
    """
    X, y, sample_weight = data
    rows = tree.encode(X, y)
    recipe, weights = tree._recipe(rows), tree._row_weights(rows, sample_weight)
    given = encode_weights(sample_weight, len(weights))
    splitter = _splitter(tree, cv, rows, is_scored)
    labels = rows.y if isinstance(cv, int | np.integer) else y
    alphas = np.append(np.sqrt(path.alphas[:-1]) * np.sqrt(path.alphas[1:]), np.inf)

    def folds() -> Iterator[HeldOut]:
        for train, test in splitter.split(rows.y, labels):
            trained = weights * np.bincount(train, minlength=len(weights))
            if not trained.any():
                raise ValueError("A fold of cv has no training row of positive weight.")
            if not weights[test].any():
                continue
            model = Model(rows.schema, tree._grow(rows, recipe, trained), rows.classes)
            model = constrain_tree(model, recipe.monotonic_cst)
            own = weakest_links(model.tree(), cost).merged()
            ends = predictor_of(model).leaves(rows.source, tree.n_jobs)[test, 0]
            held_out = rows.y[test], weights[test], None if given is None else given[test]
            yield HeldOut(own, own.best_at(alphas), ends, *held_out, _weighs_classes(tree))

    return rows, folds
