"""Isolation trees: random splits of a few rows each, whose leaves hold path lengths.

A tree cannot set apart what its few rows do not hold, and would send a new category or an unusual
missing value along with the crowd. So missing values take the smaller branch where none were to be
expected, and *guards* are put in: extra splits that isolate the categories too rare for the tree's
rows. A guard adds nothing to the path of a row that passes it.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.logarithm import logs
from treeforge.data.blocks import ColumnSource, MatrixSource, Source, SparseSource
from treeforge.data.schema import Schema
from treeforge.kernels.trees import (
    KIND,
    LEAF,
    MISSING_RIGHT,
    NO_CHILD,
    NO_FEATURE,
    RECORDED,
    SUBSET,
    THRESHOLD,
)
from treeforge.learn.growing import grow_forest
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import MEMBER, Sampling, derive_seed
from treeforge.learn.training import Training
from treeforge.model.forest import Arrays, Forest
from treeforge.model.nodes import entries_of, summarise
from treeforge.progress import Verbose

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_GUARDED_CATEGORIES = 256  # each guard lists those that pass it


def depth_limit(n_rows: int) -> int:
    """The depth of a balanced tree of so many rows."""
    return (max(n_rows, 2) - 1).bit_length()


def usual_path_length(n_rows: NDArray[np.integer]) -> Floats:
    """The mean depth at which random splits isolate one of so many rows (Liu, Ting and Zhou)."""
    others = np.maximum(n_rows - 1.0, 1.0)
    lengths = 2 * (logs(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.where(n_rows > 2, lengths, n_rows == 2)


def _take(source: Source, rows: NDArray[np.int32]) -> Source:
    block = source.block(0, source.n_rows)
    if isinstance(block, list):
        return ColumnSource(len(rows), [column.take(rows) for column in block], {})
    return SparseSource(block[rows]) if source.is_sparse else MatrixSource(block[rows])


class _Nodes:
    """A forest's nodes as arrays that run through all its trees, with a record for each node."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.arrays = forest, dict(forest.arrays)
        starts, statistics = self.arrays["node_start"], summarise(forest)
        self.tree = np.arange(len(forest)).repeat(np.diff(starts))
        self.is_inner = self.arrays["flags"] & KIND != LEAF
        self.child = starts[self.tree] + self.arrays["left"]
        self.rows, self.weight = statistics.rows.astype(np.int32), statistics.weight.copy()
        self.depth, level = np.zeros(forest.node_count, np.int64), starts[:-1]
        while len(parents := level[self.is_inner[level]]):
            level = np.concatenate([self.child[parents], self.child[parents] + 1])
            self.depth[level] = self.depth[parents[0]] + 1
        self.length = self.depth + usual_path_length(np.arange(self.rows.max() + 1))[self.rows]

    def turn_missing_aside(self, missing_shares: Floats) -> None:
        """Where a cut's rows hold less than one missing value on average, choose the small side."""
        arrays, flags = self.arrays, self.arrays["flags"].copy()
        cuts = np.flatnonzero((flags & KIND == THRESHOLD) & (arrays["threshold"] < np.inf))
        cuts = cuts[self.rows[cuts] * missing_shares[arrays["feature"][cuts]] < 1]
        goes_right = self.rows[self.child[cuts] + 1] < self.rows[self.child[cuts]]
        flags[cuts] = THRESHOLD + MISSING_RIGHT * goes_right
        arrays["flags"] = flags

    def add_guards(self, features: Integers, lists: dict[tuple[int, int], Integers]) -> None:
        """Above each split, a guard of `features[tree, depth]` with its list, if that is not -1.

        The guard takes the split's place. Its children, the split and a new leaf, go in before the
        split's own.
        """
        arrays, at = self.arrays, np.flatnonzero(self.is_inner)
        at = at[features[self.tree[at], self.depth[at]] >= 0]
        if not len(at):
            return
        trees, depths = self.tree[at], self.depth[at]
        own = [lists[key] for key in zip(trees.tolist(), depths.tolist(), strict=True)]
        sizes = np.fromiter(map(len, own), np.int64, len(own))
        old, added = arrays["level_start"], np.append(0, sizes.cumsum())
        before = added[trees.searchsorted(np.arange(len(old)))]
        positions = np.diff(old)[trees] + added[:-1] - before[trees]
        places = old[trees + 1].repeat(sizes)
        arrays["levels"] = np.insert(arrays["levels"], places, np.concatenate(own))
        arrays["level_start"] = old + before

        places = self.child[at].repeat(2)
        moved = np.bincount(places, minlength=len(self.tree) + 1).cumsum()
        moved += np.arange(len(moved))

        def with_guards(values: NDArray, of_guard: object, of_leaf: object) -> NDArray:
            pairs, values = values[at].repeat(2), values.copy()
            values[at], pairs[1::2] = of_guard, of_leaf
            return np.insert(values, places, pairs)

        child = moved[self.child]
        self.child = with_guards(child, child[at] - 2, 0)
        self.tree = with_guards(self.tree, trees, trees)
        self.length = with_guards(self.length, 0, depths + 1)
        self.rows, self.weight = with_guards(self.rows, 0, 0), with_guards(self.weight, 0, 0)
        arrays["feature"] = with_guards(arrays["feature"], features[trees, depths], NO_FEATURE)
        arrays["threshold"] = with_guards(arrays["threshold"], positions, NO_FEATURE)
        arrays["flags"] = with_guards(arrays["flags"], SUBSET, LEAF | RECORDED)
        arrays["node_start"] = moved[arrays["node_start"]]
        self.is_inner = arrays["flags"] & KIND != LEAF

    def with_lengths(self, unit: float) -> Forest:
        """The trees, whose leaves hold their path lengths as multiples of `unit`."""
        starts, leaves = self.arrays["node_start"], np.flatnonzero(~self.is_inner)
        left = np.where(self.is_inner, self.child - starts[self.tree], NO_CHILD).astype(np.int32)
        lengths = self.length[leaves] / unit if unit else np.ones(len(leaves))
        records: Arrays = {
            "record_start": leaves.searchsorted(starts),
            "rows": self.rows[leaves],
            "weight": self.weight[leaves],
            "impurity": np.zeros(len(leaves)),
        }
        entries = entries_of(lengths[:, None], records["record_start"])
        return self.forest.with_arrays(self.arrays | {"left": left} | records | entries)


def _missing_counts(schema: Schema) -> tuple[Floats, int]:
    """Each column's missing cells in the fit, and the rows of that."""
    assert schema.summary is not None
    return schema.summary.figures[2], schema.summary.n_rows


def _plan_guards(
    training: Training, sampling: Sampling, trees: range, n_depths: int
) -> tuple[Integers, dict[tuple[int, int], Integers]]:
    """The column that each tree guards at each depth, or -1; and the lists of those guards.

    A column is drawn for each depth, as a split would draw it. Its guard lets those categories pass
    that are no rarer than all of the tree's rows are. A new category counts as seen once.
    """
    schema, features = training.schema, np.full((len(trees), n_depths), -1)
    lists: dict[tuple[int, int], Integers] = {}
    positions = [k for k, column in enumerate(schema.columns) if column.kind == "category"]
    if not positions:
        return features, lists
    generator = np.random.default_rng(derive_seed(sampling.seed, 0, MEMBER))
    allowed = np.array([sampling.features(tree, len(schema.columns)) for tree in trees])
    choices = generator.integers(allowed.shape[1], size=(trees.stop, n_depths))[trees.start :]
    drawn = np.take_along_axis(allowed, choices, axis=1)
    rows = np.array([sampling.drawn(tree) for tree in trees])
    block, n_missing = training.source.block(0, training.source.n_rows), _missing_counts(schema)[0]
    for feature in positions:
        counts = np.array([*schema.columns[feature].counts, n_missing[feature]])
        places = np.flatnonzero((drawn == feature).any(axis=1))
        depths = (drawn[places] == feature).argmax(axis=1)
        cells = np.nan_to_num(block[feature][rows[places]], nan=-1).astype(np.intp)
        rarest = counts[cells].min(axis=1)
        for least in np.unique(rarest[rarest > 1]):
            codes, alike = np.flatnonzero(counts[:-1] >= least), rarest == least
            if 0 < len(codes) <= MAX_GUARDED_CATEGORIES:
                features[places[alike], depths[alike]] = feature
                listed = np.concatenate([(len(codes), int(counts[-1] < least)), codes])
                lists |= dict.fromkeys(zip(places[alike], depths[alike], strict=True), listed)
    return features, lists


def grow_isolation_trees(
    training: Training, sampling: Sampling, trees: range, verbose: Verbose = False
) -> Forest:
    """Trees whose leaves hold path lengths, as multiples of the usual one."""
    schema, size = training.schema, sampling.n_draws or sampling.n_rows
    rows, sampling = sampling.on_drawn_rows(trees.stop)
    # Noise never makes a node pure, and lets chance choose the direction of missing values.
    noise = np.random.default_rng(sampling.seed).random((training.source.n_rows, 1))
    drawn = replace(training, source=_take(training.source, rows), y=noise[rows])
    recipe = Recipe(
        "squared_error",
        splitter="random",
        missing="learn",
        max_depth=depth_limit(size),
        max_features=1,
        in_ensemble=True,
    )
    nodes = _Nodes(grow_forest(drawn, recipe, sampling, trees, verbose))
    nodes.turn_missing_aside(np.divide(*_missing_counts(schema)))
    nodes.add_guards(*_plan_guards(drawn, sampling, trees, recipe.max_depth))
    return nodes.with_lengths(float(usual_path_length(np.array([size]))[0]))
