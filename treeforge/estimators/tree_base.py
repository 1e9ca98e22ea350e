"""What all estimators of one tree share."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metadata_routing import UNUSED

from treeforge.data.source import bind
from treeforge.estimators.base import as_configured
from treeforge.estimators.parameters import resolve_seed
from treeforge.estimators.pruning import PrunableTree
from treeforge.estimators.record import FitRecord, recorded
from treeforge.estimators.sampling import row_weights
from treeforge.learn.growing import grow_tree
from treeforge.learn.monotonic import constrain_tree
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training, encode_like
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.model.tree import Tree
from treeforge.predict.paths import Paths
from treeforge.predict.predictor import predictor_of
from treeforge.predict.shapes import count_leaves, tree_depth


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree(Tree):
    """A `Tree` that knows its model, and so can take rows down."""

    model: Model

    def _leaves(self, X: Any) -> NDArray[np.int32]:
        return predictor_of(self.model).leaves(bind(self.model.schema, X))

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The node at which each row ends.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows as the estimator's `predict` takes them.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [5]], [0, 1]).tree_.apply([[0], [9]]).tolist()
        [1, 2]
        """
        return self._leaves(X)[:, 0].astype(np.intp)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The `value` of the node at which each row ends.

        Parameters
        ----------
        X
            As for `apply`.

        Returns
        -------
        ndarray of shape (rows, classes), or (rows, outputs, classes) for several outputs
            A regressor counts as having one class.

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[1], [5]], ["a", "b"]).tree_.predict([[9]]).tolist()
        [[0.0, 1.0]]
        """
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """The nodes that each row passes.

        Parameters
        ----------
        X
            As for `apply`.

        Returns
        -------
        sparse matrix of shape (rows, nodes)

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[1], [5]], [0, 1]).tree_
        >>> tree.decision_path([[4]]).toarray().tolist()
        [[1, 0, 1]]
        """
        return as_configured(Paths(self.model.forest).indicator(self._leaves(X)))


class SingleTree(PrunableTree):
    """An estimator whose model is one tree."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    max_features_ = recorded("max_features", "The number of features that each node drew.")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The features. A frame may hold text, dates and missing values.
        y : array-like of shape (rows,) or (rows, outputs)
            The labels or values.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        self

        Examples
        --------
        >>> import pandas as pd
        >>> from treeforge import DecisionTreeClassifier
        >>> X = pd.DataFrame({"sky": ["sun", "rain", "sun"]})
        >>> DecisionTreeClassifier().fit(X, ["walk", "stay", "walk"]).get_n_leaves()
        2
        """
        training = self.encode(X, y)
        recipe = self._recipe(training)
        weights = row_weights(training, sample_weight, getattr(self, "class_weight", None))
        forest = self._grow(training, recipe, weights)
        model = training.model(forest, weights, **self._decision(training))
        model = constrain_tree(model, recipe.monotonic_cst)
        return self.adopt(FitRecord(model, recipe.max_features))

    def fit_inputs(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[Training, Recipe, NDArray[np.float64]]:
        """What the fitted tree grew from, for code that repeats a part of its search.

        Parameters
        ----------
        X, y, sample_weight
            As they were given to `fit`.

        Returns
        -------
        training : Training
        recipe : Recipe
        weights : ndarray of shape (rows,)
            Each row's weight as the fit counted it.
        """
        training = encode_like(self.model_, X, y)
        weights = self._row_weights(training, sample_weight)
        return training, *self._as_grown(self._recipe(training), weights)

    def _as_grown(
        self, recipe: Recipe, weights: NDArray[np.float64]
    ) -> tuple[Recipe, NDArray[np.float64]]:
        return recipe, weights

    def _grow(
        self, training: Training, recipe: Recipe, weights: NDArray[np.float64] | None
    ) -> Forest:
        sampling = Sampling(resolve_seed(self.random_state), training.source.n_rows, None, weights)
        return grow_tree(training, recipe, sampling, self.verbose)

    @property
    def tree_(self) -> FittedTree:
        """The fitted tree's arrays."""
        return self._view("tree", lambda: FittedTree(**vars(self.model_.tree()), model=self.model_))

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.intp]:
        """The node at which each row ends.

        Parameters
        ----------
        X, check_input
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            Positions in the arrays of `tree_`.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [5]], [0, 1]).apply([[0], [9]]).tolist()
        [1, 2]
        """
        return self._leaves(X)[:, 0]

    def _picture(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted tree shows its picture."""
        if self._record is None:
            return super()._picture(**options)
        from treeforge.plot import tree_svg

        return {"text/plain": repr(self), "text/html": tree_svg(self)}

    def get_depth(self) -> int:
        """The number of edges between the root and the deepest leaf.

        Returns
        -------
        int

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [5]], [0, 1]).get_depth()
        1
        """
        return self._view("depth", lambda: tree_depth(self.model_.forest))

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [5]], [0, 1]).get_n_leaves()
        2
        """
        return self._view("n_leaves", lambda: count_leaves(self.model_.forest))
