"""The pruning methods of single trees. docs/pruning.md is their guide."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Bunch

from treeforge.data.source import Source
from treeforge.estimators.base import TreeEstimator
from treeforge.estimators.parameters import resolve_seed
from treeforge.estimators.weights import row_weights
from treeforge.kernels.analysis.pruning import Losses
from treeforge.kernels.criteria.entropy import Entropy
from treeforge.learn.held_out import measure, reduce_errors, subtree_losses
from treeforge.learn.pruning import COSTS, Path, weakest_links
from treeforge.learn.training import Training, encode_targets
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.model.tree import Tree
from treeforge.model.truth import encode_truth
from treeforge.predict.predictor import predictor_of


class PrunableTree(TreeEstimator):
    """Pruning a fitted tree gives a new estimator, and leaves this one as it is."""

    def tree_cost(self) -> float:
        """The sum over the leaves of rows × entropy in bits; in regression, rows × impurity."""
        tree = self.model_.tree()
        rate = (
            Entropy().impurity(tree.answer) / tree.n_outputs
            if self._is_classifier
            else tree.impurity
        )
        return float((tree.weighted_n_node_samples * rate)[tree.is_leaf].sum())

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` and `impurities` of a tree grown on these rows, as in scikit-learn."""
        path = weakest_links(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_)
        return Bunch(ccp_alphas=path.alphas, impurities=path.costs)

    def pruning_path(
        self,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        cv: Any = None,
        cost: str = "impurity",
        standard_errors: float = 1.0,
    ) -> Any:
        """A DataFrame of the nested subtrees, from the whole tree to its root.

        `X` and `y` are a validation set or, with `cv`, the training data. The smallest subtree is
        chosen whose error is the least or, with `cv`, within `standard_errors` of the least.
        """
        import pandas as pd

        path = self._path(self.model_.tree(), cost)
        table = pd.DataFrame({"alpha": path.alphas, "n_leaves": path.n_leaves, "cost": path.costs})
        if X is None:
            if y is not None or cv is not None:
                raise ValueError("Pass both X and y to validate the subtrees.")
            return table
        if not standard_errors >= 0:
            raise ValueError(f"standard_errors must be 0 or more, not {standard_errors!r}.")
        if cv is None:
            losses = self._validate(path.tree, X, y, sample_weight)
            table["error"] = error = subtree_losses(path, losses)[0] / losses.weight.sum()
            margin = 0.0
        else:
            error, spread = self._cross_validate(path, cost, cv, X, y, sample_weight)
            table["error"], table["error_se"] = error, spread
            margin = standard_errors * spread[error.argmin()]
        is_good = error <= error.min() + margin + 1e-12 * error[-1]
        return table.assign(chosen=table.index == np.flatnonzero(is_good)[-1])

    def prune(
        self,
        X: Any = None,
        y: Any = None,
        *,
        alpha: float | None = None,
        cost: str = "impurity",
        **validation: Any,
    ) -> Self:
        """The subtree that is best at `alpha`, or else the one that `pruning_path` chooses."""
        if (alpha is None) == (X is None) or (alpha is not None and (validation or not alpha >= 0)):
            raise ValueError("prune needs either an alpha of 0 or more, or X and y.")
        path = self._path(self.model_.tree(), cost)
        if alpha is not None:
            return self._with_tree(path.subtree(path.best_at(alpha)))
        table = self.pruning_path(X, y, cost=cost, **validation)
        return self._with_tree(path.subtree(table["chosen"].argmax()))

    def prune_reduced_error(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The smallest of all subtrees with the least error on a validation set."""
        tree = self.model_.tree()
        return self._with_tree(reduce_errors(tree, self._validate(tree, X, y, sample_weight)))

    def fit_pruned(
        self, X: Any, y: Any, sample_weight: Any = None, *, cv: Any = 10, **options: Any
    ) -> Self:
        """Fit, and keep the subtree that cross-validation chooses. `options` go to `prune`."""
        grown = clone(self).fit(X, y, sample_weight)
        pruned = grown.prune(X, y, sample_weight=sample_weight, cv=cv, **options)
        return self.adopt(pruned.fit_record_)

    def _path(self, tree: Tree, cost: str) -> Path:
        allowed = COSTS if self._is_classifier else COSTS[:1]
        if cost not in allowed:
            raise ValueError(f"cost must be one of {allowed}, not {cost!r}.")
        return weakest_links(tree, cost).merged()

    def _with_tree(self, tree: Tree) -> Self:
        model = self.model_
        forest = pack([tree], model.forest.criterion, model.forest.fractional)
        return copy(self).adopt(replace(self.fit_record_, model=replace(model, forest=forest)))

    def _row_weights(self, rows: Training, sample_weight: Any) -> NDArray[np.float64]:
        weights = row_weights(rows, sample_weight, getattr(self, "class_weight", None))
        return np.ones(len(rows.y)) if weights is None else weights

    def _losses(
        self, model: Model, tree: Tree, source: Source, truth: NDArray, weights: NDArray
    ) -> Losses:
        power = 0 if self._is_classifier else 1 if model.forest.criterion == "absolute_error" else 2
        return measure(tree, predictor_of(model).leaves(source, self.n_jobs), truth, weights, power)

    def _validate(self, tree: Tree, X: Any, y: Any, sample_weight: Any) -> Losses:
        model, source = self.model_, self._bind(X)
        rows = Training(
            model.schema, source, *encode_targets(y, source.n_rows, self._is_classifier)
        )
        truth = encode_truth(model, y, source.n_rows)
        return self._losses(model, tree, source, truth, self._row_weights(rows, sample_weight))

    def _cross_validate(
        self, path: Path, cost: str, cv: Any, X: Any, y: Any, sample_weight: Any
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each subtree's error and its standard error. Folds differ only in weights."""
        from sklearn.model_selection import KFold, check_cv

        rows = self.encode(X, y)
        recipe, weights = self._recipe(rows), self._row_weights(rows, sample_weight)
        if isinstance(cv, int | np.integer):
            cv = KFold(cv, shuffle=True, random_state=resolve_seed(self.random_state) % 2**32)
        alphas = np.append(np.sqrt(path.alphas[:-1]) * np.sqrt(path.alphas[1:]), np.inf)
        sums, whole = np.zeros((2, len(alphas))), 0.0
        for fold in check_cv(cv).split(rows.y, y):
            train, test = (weights * np.bincount(part, minlength=len(weights)) for part in fold)
            if not train.any():
                raise ValueError("A fold of cv has no training row of positive weight.")
            model = Model(rows.schema, self._grow(rows, recipe, train), rows.classes)
            own = self._path(model.tree(), cost)
            losses = self._losses(model, own.tree, rows.source, rows.y, test)
            sums += subtree_losses(own, losses)[:, own.best_at(alphas)]
            whole += test.sum()
        error, squares = sums / whole
        count = max(weights.sum(), np.count_nonzero(weights))
        return error, np.sqrt(np.maximum(squares - error**2, 0) / count)
