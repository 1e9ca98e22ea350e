"""The compact form in which every model, one tree or many, is held and saved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.kernels.trees import TreeArrays
from treeforge.lazy import cached_property
from treeforge.model.narrowing import NarrowArrays

# Arrays that grow together, with their types, under the array that says where each tree starts.
ARRAY_GROUPS: dict[str, dict[str, type]] = {
    "node_start": {
        "feature": np.int32,
        "threshold": np.float64,
        "left": np.int32,
        "flags": np.uint8,
    },
    "level_start": {"levels": np.int32},
    "record_start": {
        "rows": np.int32,
        "weight": np.float64,
        "impurity": np.float64,
        "entry_count": np.uint16,
    },
    "entry_start": {"entry_column": np.uint16, "entry_value": np.float64},
}
MAX_WIDTH = 65_535
_SPARE_FACTOR = 1.08

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """Trees laid end to end; `treeforge.model.packing` converts to and from readable `Tree`s.

    Tree t owns `group[start[t]:start[t + 1]]` of each group in `ARRAY_GROUPS`, and indices count
    from there.

    - Nodes: `feature`, `threshold` and `left` as in `Tree`. `flags` holds the kind, `MISSING_RIGHT`
      for threshold nodes, and `RECORDED`. A categorical node's `threshold` is the position of its
      list in `levels`: the number of codes, the branch that missing values follow, then the codes.
    - Records: the statistics of the `RECORDED` nodes, in node order. Leaves and multiway nodes have
      one. Other nodes may go without, which halves a forest's size: their statistics are the sums
      of their children's, with impurity measured by `criterion`.
    - Entries: the non-zero columns of each record's value, `entry_count` of them in ascending
      order, so that a pure leaf is small however many classes there are.
    """

    arrays: Arrays
    n_features: int
    n_classes: tuple[int, ...]
    """The columns of values for each output: 1 in regression."""
    criterion: str
    """What `impurity` measures: gini, entropy, squared_error, poisson or absolute_error."""
    fractional: bool = False
    """Whether a missing value goes down every branch, as in C4.5. Every node is then recorded."""

    def __len__(self) -> int:
        return len(self.arrays["node_start"]) - 1

    def __repr__(self) -> str:
        return f"Forest(trees={len(self)}, nodes={self.node_count})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native"}

    @property
    def node_count(self) -> int:
        """The number of nodes in all trees."""
        return len(self.arrays["flags"])

    @property
    def width(self) -> int:
        """The number of columns in a node's value."""
        return sum(self.n_classes)

    @cached_property
    def native(self) -> TreeArrays:
        """The arrays as kernels take them."""
        return TreeArrays(**self.arrays)

    def shrink(self) -> None:
        """Hold the arrays in less memory until they are next read."""
        object.__setattr__(self, "arrays", NarrowArrays(self.arrays))
        vars(self).pop("native", None)

    def with_arrays(self, arrays: Arrays) -> "Forest":
        """Other trees for the same task."""
        return Forest(arrays, self.n_features, self.n_classes, self.criterion, self.fractional)

    def select(self, start: int, stop: int) -> "Forest":
        """Trees `start` to `stop`, sharing memory with this forest."""
        arrays = {}
        for start_name, group in ARRAY_GROUPS.items():
            starts = self.arrays[start_name][start : stop + 1]
            arrays[start_name] = starts - starts[0]
            arrays.update({name: self.arrays[name][starts[0] : starts[-1]] for name in group})
        return self.with_arrays(arrays)

    def each(self) -> Iterator["Forest"]:
        """Each tree as a forest of one."""
        return (self.select(tree, tree + 1) for tree in range(len(self)))


def join_arrays(parts: Iterable[Arrays], n_trees: int) -> Arrays:
    """The `n_trees` trees of all `parts` in order. Each is copied before the next is asked for.

    Room is reserved by the mean size of the trees so far, and resized in place. So the peak memory
    is about that of the result, not twice that.
    """
    joined: Arrays = {}
    filled: dict[str, int] = {}
    n_joined = 0
    for part in parts:
        n_joined += len(part["node_start"]) - 1
        factor = 1 + _SPARE_FACTOR * (n_trees - n_joined) / max(n_joined, 1)
        for name, array in part.items():
            if name not in joined:
                joined[name] = np.empty(ceil(len(array) * factor), array.dtype)
            whole, start = joined[name], filled.get(name, 0)
            if start and name in ARRAY_GROUPS:
                array = array[1:] + whole[start - 1]
            stop = filled[name] = start + len(array)
            if stop > len(whole):
                whole.resize(ceil(stop * factor), refcheck=False)
            whole[start:stop] = array
    for name, whole in joined.items():
        whole.resize(filled[name], refcheck=False)
    return joined


def join(forests: Iterable[Forest]) -> Forest:
    """One forest with the trees of all `forests`, which must be for the same task."""
    forests = list(forests)
    arrays = join_arrays([forest.arrays for forest in forests], sum(map(len, forests)))
    return forests[0].with_arrays(arrays)
