"""The `tree_` of an estimator: its arrays, and the calls that scikit-learn's has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import bind
from treeforge.estimators.base import as_configured
from treeforge.model.fitted import Model
from treeforge.model.tree import Tree
from treeforge.predict.paths import Paths
from treeforge.predict.predictor import predictor_of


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
