"""The categorical splits of scikit-learn's trees, as lists of category codes.

There an unseen category follows the missing values. Here it always goes right, so where missing
values go left, the children change places and the other categories are listed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import is_missing
from treeforge.kernels.trees import LIST_HEADER
from treeforge.model.packing import runs
from treeforge.model.validation import require

MAX_LISTED = 2**28
"""Of categorical nodes times their columns' categories."""
_NUMERIC, _BITSET, _HASH = range(3)
_BITSET_SIZE = 256


def category_codes(estimator: Any) -> dict[int, list[Any]]:
    """For each categorical feature, the values in the order of their codes. None may come last."""
    mask = getattr(estimator, "is_categorical_", None)
    if mask is None:
        return {}
    encoder = estimator._categorical_encoder  # scikit-learn has no public way to the categories
    require(encoder is not None, "a forest's member has no categories; convert the whole forest")
    categories = {}
    for feature, values in zip(np.flatnonzero(mask).tolist(), encoder.categories_, strict=True):
        require(
            sum(map(is_missing, values)) < 2,
            f"feature {feature} had both None and NaN, which treeforge does not tell apart; "
            "fit it with NaN alone",
        )
        categories[feature] = [value for value in values if value is None or not is_missing(value)]
    return categories


def require_room(trees: list[Any], categories: dict[int, list[Any]]) -> None:
    """Refuse hashed splits on so many categories that their lists would not fit in memory."""
    size = sum(
        np.count_nonzero(tree.feature == feature) * len(values)
        for tree in trees
        for feature, values in categories.items()
    )
    require(
        size <= MAX_LISTED,
        f"its splits would list {size:,} categories, and the limit is {MAX_LISTED:,}; merge rare "
        "categories, or fit it with treeforge",
    )


def _goes_left(nodes: NDArray[Any], n_categories: int) -> NDArray[np.bool_]:
    """A row for each node, and a column for each category code."""
    codes, words = np.arange(n_categories, dtype=np.uint32), nodes["left_cat_bitset"]
    if (nodes["split_kind"] == _BITSET).all() and n_categories <= _BITSET_SIZE:
        return (words[:, codes // 32] >> codes % 32 & 1).astype(bool)
    require((nodes["split_kind"] == _HASH).all(), "it has a kind of split that is not known")
    mixed = words[:, :1] ^ codes  # Chris Wellons's lowbias32, of the node's seed and the code
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return ((mixed ^ mixed >> 16) & 1).astype(bool)


class CategoricalSplits:
    """A tree's `nodes` with their children in our order, and the `position` of each in `lists`."""

    def __init__(self, nodes: NDArray[Any], categories: dict[int, list[Any]]) -> None:
        self.nodes, self.position = nodes.copy(), np.full(len(nodes), -1)
        self.lists = np.empty(0, np.int32)
        is_other = nodes["left_child"] >= 0
        for feature, values in categories.items():
            at = np.flatnonzero(is_other & (nodes["feature"] == feature))
            is_other[at] = False
            if len(at):
                self._add(at, _goes_left(nodes[at], len(values)), values[-1] is None)
        if "split_kind" in (nodes.dtype.names or ()):
            is_known = (nodes["split_kind"][is_other] == _NUMERIC).all()
            require(is_known, "it has a kind of split that is not known")

    def _add(self, at: NDArray[np.intp], goes_left: NDArray[np.bool_], has_none: bool) -> None:
        nodes = self.nodes
        swaps = nodes["missing_go_to_left"][at].astype(bool)
        is_listed, missing_branch = goes_left ^ swaps[:, None], np.ones(len(at), np.int32)
        if has_none:  # a category to scikit-learn, and missing here
            is_listed, missing_branch = is_listed[:, :-1], 1 - is_listed[:, -1]
        sizes = is_listed.sum(axis=1)
        has_list = sizes > 0  # otherwise it sets None apart, which a threshold of infinity does
        nodes["threshold"][at], nodes["missing_go_to_left"][at] = np.inf, False
        swapped = at[swaps == has_list]
        left, right = nodes["left_child"], nodes["right_child"]
        left[swapped], right[swapped] = right[swapped], left[swapped]

        sizes = sizes[has_list]
        starts = np.cumsum(sizes + LIST_HEADER) - sizes - LIST_HEADER
        lists = np.empty((sizes + LIST_HEADER).sum(), np.int32)
        lists[starts], lists[starts + 1] = sizes, missing_branch[has_list]
        lists[runs(starts + LIST_HEADER, sizes)] = np.nonzero(is_listed)[1]
        self.position[at[has_list]] = len(self.lists) + starts
        self.lists = np.append(self.lists, lists)
