"""What leaves hold: the means of the rows that fill them. And the variance of a forest's mean."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from treeforge.data.source import Source
from treeforge.kernels.analysis.neighbours import NO_LEAF
from treeforge.kernels.leaves import fill_tree
from treeforge.kernels.trees import TreeArrays
from treeforge.learn.neighbours import Query
from treeforge.model.fitted import Model
from treeforge.model.forest import ARRAY_GROUPS, MAX_WIDTH, Arrays, Forest, join_arrays
from treeforge.model.nodes import empty_nodes, summarise
from treeforge.predict.predictor import Predictor
from treeforge.threads import ordered_map

Floats = NDArray[np.float64]

_TASK_CELLS = 1 << 20  # rows × trees, and nodes × columns
_FEWEST_TASK_TREES = 4  # so that a table's cells are read once for several trees
_FEWEST_PRIOR_ROWS, _LEAST_RATIO = 20, 0.02


def _fill(
    forest: Forest, source: Source, values: Floats, weights_of: Callable[[int], Floats], first: int
) -> Arrays:
    """`forest` holds the trees from number `first` on."""
    size, width = forest.node_count, values.shape[1]
    ends = np.ascontiguousarray(Predictor(forest).leaves(source, 1).T)
    nodes = empty_nodes(forest, width, width, zeroed=True)
    scratch = np.empty(max(size, source.n_rows), np.int32)
    # Lists of categories stay where they are, also those of splits that are pruned.
    arrays = {name: forest.arrays[name] for name in ("level_start", "levels")}
    sizes = {"node_start": size, "record_start": size, "entry_start": size * width}
    for start, room in sizes.items():
        arrays[start] = np.zeros(len(forest) + 1, np.int64)
        arrays |= {name: np.empty(room, dtype) for name, dtype in ARRAY_GROUPS[start].items()}
    filled = TreeArrays(**arrays)
    for tree in range(len(forest)):
        weights = np.ascontiguousarray(weights_of(first + tree), np.float64)
        if weights.shape != (source.n_rows,) or not weights.max() > 0:
            raise ValueError(f"Tree {first + tree} has no rows with weight to fill its leaves.")
        fill_tree(nodes, tree, ends[tree], weights, values, scratch, filled)
    return forest.with_arrays(arrays).select(0, len(forest)).arrays


def fill_leaves(
    forest: Forest,
    source: Source,
    values: Floats,
    weights_of: Callable[[int], Floats],
    n_threads: int = 1,
) -> Forest:
    """The trees with leaves that hold the weighted means of `values[row, :]`, as a regression's.

    `weights_of(tree)` gives each row's weight in that tree: 0 if it does not fill it. A split with
    no such row on one side gives way to its other side, so every leaf has rows. Only an empty
    branch of a multiway split stays, with its parent's means. Rows, weights and impurities (the
    columns' mean variance) become those of the filling rows.
    """
    values = np.ascontiguousarray(values, np.float64)
    n_trees, (n_rows, width) = len(forest), values.shape
    if n_rows != source.n_rows or not 0 < width <= MAX_WIDTH or not np.isfinite(values).all():
        raise ValueError(f"Each row needs from 1 to {MAX_WIDTH:,} finite values to fill a leaf.")
    tree_cells = n_rows + forest.node_count // n_trees * width
    size = min(max(_FEWEST_TASK_TREES, _TASK_CELLS // tree_cells), -(-n_trees // n_threads))

    def fill(first: int) -> Arrays:
        return _fill(forest.select(first, first + size), source, values, weights_of, first)

    arrays = join_arrays(ordered_map(fill, range(0, n_trees, size), n_threads), n_trees)
    return Forest(arrays, forest.n_features, (1,) * width, "squared_error")


def _spread_of_bags(
    model: Model, query: Query, bag_size: int, coefficients: Floats | None, n_threads: int
) -> Floats:
    """By row: the variance between bags, the part that chance within them explains, and the bags.

    Bags with a tree that the query leaves out are not counted.
    """
    forest = model.forest
    if bag_size < 2 or (n_trees := len(forest) // bag_size * bag_size) < 2 * bag_size:
        raise ValueError("A variance needs at least two little bags, each of two trees or more.")
    if "node_values" not in model.derived:
        model.derived["node_values"] = summarise(forest).value.reshape(-1, forest.width).copy()
    table, roots = model.derived["node_values"], forest.arrays["node_start"][:n_trees]
    factors = np.broadcast_to(
        1.0 if coefficients is None else coefficients, (query.n_rows, forest.width)
    )
    found = np.empty((3, query.n_rows))

    def work(rows: slice, leaves: NDArray[np.int32]) -> None:
        leaves = np.ascontiguousarray(leaves[:, :n_trees])
        outputs = (table.take(leaves + roots, axis=0) * factors[rows, None]).sum(axis=2)
        outputs[leaves == NO_LEAF] = np.nan
        bags = outputs.reshape(len(leaves), -1, bag_size)
        is_whole = ~np.isnan(means := bags.mean(axis=2))
        n_bags = is_whole.sum(axis=1, dtype=np.float64)
        n_bags[n_bags < 2] = np.nan
        centre = means.sum(axis=1, where=is_whole) / n_bags
        between = np.square(means - centre[:, None]).sum(axis=1, where=is_whole) / (n_bags - 1)
        within = np.square(bags - means[..., None]).sum(axis=2).sum(axis=1, where=is_whole)
        found[:, rows] = between, within / (n_bags * bag_size * (bag_size - 1)), n_bags

    query.run(work, len(forest) * forest.width, n_threads)
    return found


def typical_ratio(
    model: Model,
    query: Query,
    bag_size: int,
    coefficients: Floats | None = None,
    n_threads: int = 1,
) -> float:
    """The `prior` of `variance_of_mean`, from out-of-bag rows; infinite if they do not tell.

    It is the variance over training sets, in units of that which chance within bags explains.
    """
    between, noise, _ = _spread_of_bags(model, query, bag_size, coefficients, n_threads)
    between, noise = between[noise > 0], noise[noise > 0]
    if len(noise) < _FEWEST_PRIOR_ROWS:
        return np.inf
    return max(float(between.sum() / noise.sum()) - 1, _LEAST_RATIO)


def mean_above_zero(centre: Floats) -> Floats:
    """That of a unit normal about `centre`, given that it is positive. SciPy's bits vary by system.

    It is `centre` plus the inverse of Mills' ratio: by its power series, or in the lower tail by
    its continued fraction.
    """
    terms = [np.sqrt(np.pi / 2), 1.0]
    for power in range(2, 120):
        terms.append(terms[-2] / power)
    near, far = np.clip(centre, -2.0, 7.0), np.maximum(-centre, 2.0)
    tail = np.zeros_like(centre)
    for depth in range(60, 0, -1):
        tail = depth / (far + tail)
    return np.where(centre < -2, tail, centre + 1 / np.polyval(terms[::-1], near))


def variance_of_mean(
    model: Model,
    query: Query,
    bag_size: int,
    coefficients: Floats | None = None,
    n_threads: int = 1,
    prior: float = np.inf,
) -> Floats:
    """For each row, the variance of the trees' mean of `coefficients[row] · leaf's values`.

    This is the bootstrap of little bags (Athey, Tibshirani and Wager, 2019). Each `bag_size` trees
    drew from one half of the rows, so the variance between bags, less the part that the variance
    within them explains, is that over training sets. The Monte Carlo error of a finite forest is
    added. `coefficients` default to 1. A row with fewer than two whole bags gets NaN.

    The difference is noisy, and may be negative, so its posterior mean is taken. The prior is
    exponential, and its mean is `prior` times the explained part: see `typical_ratio`. A flat one,
    the default, gives too much.
    """
    between, noise, n_bags = _spread_of_bags(model, query, bag_size, coefficients, n_threads)
    scale = np.maximum(between, noise) * np.sqrt(2 / n_bags)
    # The prior's mean is at least half of the difference, which an unusual row may thus keep.
    with np.errstate(invalid="ignore", divide="ignore"):
        expected = np.fmax(prior * noise, (between - noise) / 2)
        centre = (between - noise) / scale - scale / expected
        estimate = scale * mean_above_zero(centre)
    return np.where(scale == 0, 0.0, estimate) + between / n_bags
