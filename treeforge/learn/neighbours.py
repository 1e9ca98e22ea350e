"""The weights that a forest gives its training rows: each tree shares 1 among a leaf's rows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.analysis.neighbours import (
    NO_LEAF,
    Members,
    Mixture,
    list_members,
)
from treeforge.learn.sampling import Sampling
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.predictor import predictor_of
from treeforge.threads import run_all

Kept = Mapping[str, NDArray[Any]]
"""What a model keeps of its training rows: `leaves[tree, row]`, the rows' `weights` (empty if all
are 1) and optionally `counts[tree, row]`, how often each fills its leaf."""

_TASK_CELLS = 1 << 17, 1 << 21
_N_RUNS, _RUN_ROWS = 32, 32
_NO_INTEGERS = np.empty(0, np.int32)


class Query(NamedTuple):
    """Rows whose neighbours are wanted."""

    n_rows: int
    leaves: Callable[[int, int], NDArray[np.int32]]
    """For rows `start` to `stop`, the leaves by row and tree; `NO_LEAF` leaves a tree out."""

    @classmethod
    def of(cls, model: Model, source: Source) -> "Query":
        """New rows, in all trees."""
        predictor = predictor_of(model)
        return cls(source.n_rows, lambda start, stop: predictor.leaves(source.part(start, stop), 1))

    @classmethod
    def out_of_bag(
        cls, leaves: NDArray[Any], sampling: Sampling, rows: NDArray[np.intp] | None = None
    ) -> "Query":
        """The training rows, or these `rows` of them, in the trees that did not draw them.

        `leaves[tree, row]` has only those rows.
        """
        chosen = slice(None) if rows is None else rows
        unseen = np.array(leaves, np.int32)
        for tree, own in enumerate(unseen):
            own[sampling.counts(tree)[chosen] > 0] = NO_LEAF
        return cls(unseen.shape[1], lambda start, stop: unseen[:, start:stop].T)

    @classmethod
    def some_out_of_bag(cls, model: Model, source: Source, sampling: Sampling) -> "Query":
        """`out_of_bag` for at most 1,024 training rows, in short runs that are spread evenly."""
        step, predictor = max(_RUN_ROWS, -(-source.n_rows // _N_RUNS)), predictor_of(model)
        runs = [(at, min(at + _RUN_ROWS, source.n_rows)) for at in range(0, source.n_rows, step)]
        leaves = np.concatenate([predictor.leaves(source.part(*run), 1) for run in runs])
        return cls.out_of_bag(leaves.T, sampling, np.concatenate([np.arange(*run) for run in runs]))

    def run(
        self, work: Callable[[slice, NDArray[np.int32]], None], n_trees: int, n_threads: int
    ) -> None:
        """Call `work(rows, their leaves)` on ranges of the rows."""
        fewest, most = (max(256, cells // n_trees) for cells in _TASK_CELLS)
        size = min(max(-(-self.n_rows // (2 * n_threads)), fewest), most)

        def work_from(start: int) -> None:
            stop = min(start + size, self.n_rows)
            work(slice(start, stop), self.leaves(start, stop))

        run_all(work_from, range(0, self.n_rows, size), n_threads)


def keep_filling_rows(
    model: Model, source: Source, sampling: Sampling, n_threads: int
) -> dict[str, NDArray[Any]]:
    """The rows that filled each tree's leaves. Their weights reproduce the forest's means."""
    leaves = predictor_of(model).leaves(source, n_threads).T
    weights = sampling.given_weights if sampling.n_draws is None else sampling.factors
    counts = np.empty(leaves.shape, np.int32)
    for tree, own in enumerate(counts):
        drawn = sampling.filling_counts(tree)
        own[:] = drawn > 0 if sampling.n_draws is None else drawn
    return {
        "leaves": leaves.astype(np.min_scalar_type(leaves.max())),
        "counts": counts.astype(np.min_scalar_type(counts.max())),
        "weights": np.empty(0) if weights is None else weights,
    }


def members_of(forest: Forest, kept: Kept, shares_weight: bool = True) -> Members:
    """The kept rows by leaf. They may come from a file, so they are checked.

    Without `shares_weight`, a tree gives 1 to every row of a leaf.
    """
    node_start, leaves, counts = forest.arrays["node_start"], kept["leaves"], kept.get("counts")
    weights = np.array(kept.get("weights", ()), np.float64)
    if not (
        leaves.ndim == 2
        and len(leaves) == len(forest)
        and leaves.dtype.kind in "iu"
        and leaves.min() >= 0
        and (leaves.max(axis=1) < np.diff(node_start)).all()
        and weights.shape in ((0,), leaves.shape[1:])
        and ((weights >= 0) & (weights < np.inf)).all()
        and (counts is None or counts.shape == leaves.shape)
    ):
        raise ValueError("The training rows that were kept do not belong to this model's trees.")
    size = leaves.size if counts is None else np.count_nonzero(counts)
    members = Members(
        node_start=node_start,
        start=np.zeros(forest.node_count + 2, np.int64),
        rows=np.empty(size, np.int32),
        counts=_NO_INTEGERS if counts is None else np.empty(size, np.int32),
        weights=weights,
        node_weight=np.zeros(forest.node_count + 1 if shares_weight else 0),
    )
    for tree in range(len(forest)):
        own = _NO_INTEGERS if counts is None else np.ascontiguousarray(counts[tree], np.int32)
        list_members(members, tree, np.ascontiguousarray(leaves[tree], np.int32), own)
    members.start[-1] = members.start[-2]
    return members


def new_mixture(n_trees: int, n_members: int) -> Mixture:
    """One thread's room for a row's weights on `n_members` rows."""
    mixture = Mixture(mass=np.zeros(n_members))
    by_tree = dict.fromkeys(("nodes", "first", "stop"), n_trees)
    mixture.allocate(by_tree | {"neighbours": n_members + 1})
    return mixture
