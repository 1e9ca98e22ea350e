"""One tree as flat parallel arrays that people can read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.trees import LEAF, node_depths
from treeforge.lazy import cached_property
from treeforge.model.upgrading import upgrade_tree


def parents_of(left: NDArray[np.int32], right: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each node's parent, given each node's first and last child; -1 for the root."""
    inner = np.flatnonzero(left >= 0)
    inner = inner[np.argsort(left[inner])]  # the runs of children follow one another from node 1
    return np.concatenate([[-1], np.repeat(inner, right[inner] - left[inner] + 1)]).astype(np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Arrays with one entry for each node. Node 0 is the root; children follow their parent.

    A node's children are adjacent: `left` is the first and `right` the last. By `kind`:

    - `LEAF`: no children; `left` and `right` are -1, `feature` and `threshold` -2.
    - `THRESHOLD`: `x <= threshold` goes left. At +inf, only missing values go right.
    - `SUBSET`: the category codes in `levels_at(node)` go left, all others right, unseen ones too.
      One-vs-rest lists one code.
    - `MULTIWAY`: code number i of `levels_at(node)` goes to `left + i`. Any other code ends here.

    A missing value goes to `missing_child`. Categorical nodes have a threshold of NaN.
    """

    feature: NDArray[np.int32]
    threshold: NDArray[np.float64]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    flat_value: NDArray[np.float64]
    """A row for each node: the class shares of each output side by side, or the outputs' values."""
    kind: NDArray[np.uint8]
    missing_child: NDArray[np.int32]
    level_start: NDArray[np.int64]
    """Node i lists `levels[level_start[i]:level_start[i + 1]]`, in ascending order."""
    levels: NDArray[np.int32]
    n_node_samples: NDArray[np.int32]
    weighted_n_node_samples: NDArray[np.float64]
    impurity: NDArray[np.float64]
    n_classes: NDArray[np.int64]
    """The columns of `flat_value` that belong to each output: 1 in regression."""
    n_features: int

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade_tree(state))

    def __repr__(self) -> str:
        return f"Tree(nodes={self.node_count}, leaves={self.n_leaves}, depth={self.max_depth})"

    def levels_at(self, node: int) -> NDArray[np.int32]:
        """The category codes that `node` lists.

        Parameters
        ----------
        node : int
            A position in the arrays.

        Returns
        -------
        ndarray
            Positions in the column's categories, as the estimator's `columns_` has them.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit({"sky": ["fog", "rain", "sun"]}, [0, 0, 1]).tree_
        >>> tree.levels_at(0).tolist()
        [2]
        """
        return self.levels[self.level_start[node] : self.level_start[node + 1]]

    def children_of(self, node: int) -> range:
        """The children of `node`; none for a leaf.

        Parameters
        ----------
        node : int
            A position in the arrays.

        Returns
        -------
        range

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[1], [5]], [0, 1]).tree_
        >>> list(tree.children_of(0))
        [1, 2]
        """
        return range(self.left[node], self.right[node] + 1) if self.left[node] >= 0 else range(0)

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.left)

    @cached_property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Which nodes are leaves."""
        return self.kind == LEAF

    @cached_property
    def parent(self) -> NDArray[np.int32]:
        """Each node's parent; -1 for the root."""
        return parents_of(self.left, self.right)

    @cached_property
    def depth(self) -> NDArray[np.int32]:
        """Each node's distance from the root."""
        depth = np.empty(self.node_count, np.int32)
        node_depths(self.parent, depth)
        return depth

    @cached_property
    def value(self) -> NDArray[np.float64]:
        """`flat_value` in scikit-learn's shape: (nodes, outputs, classes)."""
        if (self.n_classes == self.max_n_classes).all():
            return self.flat_value.reshape(self.node_count, self.n_outputs, -1)
        value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        value[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = self.flat_value
        return value

    def compute_feature_importances(self, normalize: bool = True) -> NDArray[np.float64]:
        """The weighted impurity that each feature's splits remove.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to give shares, which sum to 1.

        Returns
        -------
        ndarray of shape (features,)

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[1], [5]], [0, 1]).tree_
        >>> tree.compute_feature_importances(normalize=False).tolist()
        [0.25]
        """
        cost = self.weighted_n_node_samples * self.impurity
        removed = cost - np.bincount(self.parent[1:], cost[1:], self.node_count)
        inner = ~self.is_leaf
        importances = np.bincount(self.feature[inner], removed[inner], self.n_features)
        importances = np.maximum(importances, 0.0) / self.weighted_n_node_samples[0]
        return importances / importances.sum() if normalize and importances.any() else importances

    # The names that scripts written for scikit-learn read.

    @property
    def children_left(self) -> NDArray[np.int32]:
        """The same as `left`."""
        return self.left

    @property
    def children_right(self) -> NDArray[np.int32]:
        """The same as `right`."""
        return self.right

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """1 where missing values go to the first child."""
        return ((self.missing_child == self.left) & ~self.is_leaf).astype(np.uint8)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return int(self.is_leaf.sum())

    @property
    def max_depth(self) -> int:
        """The depth of the deepest leaf."""
        return int(self.depth.max())

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        """The most classes that any output has."""
        return int(self.n_classes.max())

    @property
    def capacity(self) -> int:
        """The same as `node_count`."""
        return self.node_count

    def compute_node_depths(self) -> NDArray[np.int32]:
        """Each node's depth, counting the root as 1.

        Returns
        -------
        ndarray of shape (nodes,)

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor().fit([[1], [5]], [0, 1]).tree_
        >>> tree.compute_node_depths().tolist()
        [1, 2, 2]
        """
        return self.depth + 1
