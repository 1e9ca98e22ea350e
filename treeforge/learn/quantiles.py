"""Quantiles of the target, calibrated on predictions for rows that the trees did not see.

A small forest, grown on the errors of those predictions, gives each row five rough quantiles: its
*knots*. A target's *position* counts the knots below it, and the part of the way to the next. The
quantile at a share lies at the position that this share of the out-of-bag targets did not pass.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.blocks import ColumnSource, SparseSource
from treeforge.data.schema import Column, Schema
from treeforge.data.source import Source
from treeforge.kernels.trees import RECORDED
from treeforge.learn.growing import grow_forest
from treeforge.learn.leaf_quantiles import leaf_quantiles
from treeforge.learn.out_of_bag import add_up_trees
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import MEMBER, Sampling, derive_seed
from treeforge.learn.training import Training
from treeforge.model.fitted import Model
from treeforge.model.forest import ARRAY_GROUPS, Arrays, Forest
from treeforge.model.nodes import with_values
from treeforge.model.validation import validate
from treeforge.predict.predictor import Predictor, predictor_of

Floats = NDArray[np.float64]
Calibration = Mapping[str, NDArray[Any]]
"""What `fit_quantiles` gives: arrays, which a model file can hold."""

_KNOTS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_N_TREES, _MOST_DRAWS = 64, 10_000
_N_FOLDS, _FOLD_TREES = 5, 25
_N_SCALES = 8
_MOST_EXCESS = 0.25
_MOST_POSITIONS = 2_000
_LEAST_TAIL = 0.05  # of the mean distance between the outer knots
_ROUNDING = 1e-12  # of the largest target: what a mean of equal values may be off by


def interval_ends(coverage: float) -> Floats:
    """The shares whose quantiles bound a central interval."""
    return np.array([(1 - coverage) / 2, (1 + coverage) / 2])


def _units(sampling: Sampling, is_usable: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's group, or its own number, and those of these that have a usable row."""
    units = np.arange(sampling.n_rows) if sampling.groups is None else sampling.groups
    if len(usable := np.unique(units[is_usable])) < 2:
        kind = "rows" if sampling.groups is None else "groups"
        raise ValueError(
            f"quantiles=True needs at least 2 {kind} that have weight, to judge its intervals on "
            f"{kind} that the trees did not see, but n_samples={len(usable)}."
        )
    return units, usable


def _out_of_bag(
    model: Model, training: Training, sampling: Sampling, has_weight: NDArray[np.bool_]
) -> Floats:
    """Out-of-bag predictions, with errors as small as those of all the trees together would be.

    The mean error falls with one over the number of trees. Half of the forest tells how fast.
    """
    y, n_trees = training.y[:, 0], len(model.forest)
    for number, bag in enumerate(add_up_trees(model, training, sampling, finds_copies=True)):
        if number == (n_trees - 1) // 2:
            early, early_votes = bag.answers()[:, 0], bag.votes.copy()
    found, rows = bag.answers()[:, 0], np.flatnonzero(has_weight & (early_votes > 0))
    error, per_vote = np.abs(y - found)[rows].sum(), np.sum(1 / bag.votes[rows])
    step = np.sum(1 / early_votes[rows]) - per_vote
    if not (step > 0 and error > 0):
        return found
    slope = (np.abs(y - early)[rows].sum() - error) / step
    excess = slope * (per_vote - len(rows) / n_trees) / error
    return found + np.clip(excess, 0, _MOST_EXCESS) * (y - found)


def unseen_predictions(
    model: Model, training: Training, recipe: Recipe, sampling: Sampling, draws: Sampling | None
) -> Floats:
    """Each row's prediction by trees that saw neither it nor its group; NaN if there are none.

    These are out of bag if the trees' `draws` are known, and leave most rows out at times.
    Otherwise like trees are cross-validated, with the weights and groups of `sampling`.
    """
    given, n_rows = sampling.given_weights, sampling.n_rows
    weights = np.ones(n_rows) if given is None else given
    if draws is not None:
        found = _out_of_bag(model, training, draws, weights > 0)
        if np.isnan(found[weights > 0]).mean() < 0.5:
            return found
    units, usable = _units(sampling, weights > 0)
    folds, found = np.full(units.max() + 1, -1), np.full(n_rows, np.nan)
    folds[usable] = np.random.default_rng(sampling.seed).permutation(len(usable)) % _N_FOLDS
    # Trees that drew rows in any way draw a bootstrap sample of the other folds.
    counts_rows = sampling.repeats_rows and sampling.groups is None
    n_draws = sampling.n_draws and (sampling.n_draws if counts_rows else n_rows)
    for fold in range(folds.max() + 1):
        is_held_out = folds[units] == fold
        others = Sampling(sampling.seed, n_rows, n_draws, weights * ~is_held_out)
        forest = grow_forest(training, recipe, others, range(min(len(model.forest), _FOLD_TREES)))
        predictor = Predictor(forest, finish=model.finish)
        found[is_held_out] = predictor.answers(training.source, training.n_threads)[is_held_out, 0]
    return found


def _wider_schema(schema: Schema) -> Schema:
    return Schema((*schema.columns, Column("prediction", "number")), named=False)


def _wider_source(source: Source, predictions: Floats) -> Source:
    block = source.block(0, source.n_rows)
    if source.is_sparse:
        from scipy.sparse import csr_array, hstack

        return SparseSource(hstack([block, csr_array(predictions[:, None])], "csr"))
    columns = block if isinstance(block, list) else list(block.T)
    return ColumnSource(source.n_rows, [*columns, predictions], {})


def _blurred(predictions: Floats, errors: Floats, rows: NDArray[np.intp], seed: int) -> Floats:
    """The predictions of `rows`, with a little noise on the scale of like rows' errors.

    Among equal rows, a higher target has a lower out-of-bag prediction. Trees would learn that.
    """
    scales = np.zeros(len(predictions))
    order = rows[np.argsort(predictions[rows], kind="stable")]
    for alike in np.array_split(order, min(_N_SCALES, len(order))):
        scales[alike] = np.median(np.abs(errors[alike]))
    noise = np.random.default_rng([seed, 1]).random(len(predictions)) - 0.5
    return predictions + scales * noise


def _draws_for_errors(fit: Sampling, weights: Floats) -> Sampling:
    """Each tree draws half of the rows or groups that have weight, up to a limit."""
    n_usable, n_units = int(np.count_nonzero(weights)), len(_units(fit, weights > 0)[1])
    return Sampling(
        derive_seed(fit.seed, 0, MEMBER),
        fit.n_rows,
        max(1, min(n_units // 2, n_units * _MOST_DRAWS // n_usable)),
        None if weights.all() else (weights > 0).astype(np.float64),
        repeats_rows=False,
        factors=weights,
        groups=fit.groups,
        sets_aside=False,
    )


def _grow_on_errors(table: Training, draws: Sampling, n_usable: int) -> Forest:
    """Trees that part rows by how far their targets lie above, and below, their predictions."""
    recipe = Recipe(
        "squared_error",
        missing="learn",  # so that each row that shaped a leaf is routed to it
        min_samples_leaf=min(max(isqrt(n_usable) // 3, 5), 15),
        max_features=max(1, table.source.n_columns // 3),
        in_ensemble=True,
    )
    return grow_forest(table, recipe, draws, range(_N_TREES))


def _knots_by_node(leaves: NDArray[Any], values: Floats, weights: Floats, n_nodes: int) -> Floats:
    order = np.lexsort((values, leaves))
    running = np.append(0.0, weights[order].cumsum())
    starts = leaves[order].searchsorted(np.arange(n_nodes + 1))[:, None]
    first, stop = starts[:-1], starts[1:]
    places = running.searchsorted(running[first] + (running[stop] - running[first]) * _KNOTS) - 1
    return values[order][np.clip(places, first, stop - 1)]


def _fill_with_knots(
    forest: Forest, table: Training, sampling: Sampling, values: Floats, weights: Floats
) -> tuple[Forest, Floats]:
    """The trees with the knots of `values` in their leaves, and each row's out-of-bag knots."""
    leaves = Predictor(forest).leaves(table.source, table.n_threads).T
    totals, votes, by_tree = np.zeros((len(values), len(_KNOTS))), np.zeros((len(values), 1)), []
    for tree, (ends, n_nodes) in enumerate(
        zip(leaves, np.diff(forest.arrays["node_start"]), strict=True)
    ):
        is_drawn = sampling.counts(tree) > 0
        rows = np.flatnonzero(is_drawn & (weights > 0))
        by_tree.append(_knots_by_node(ends[rows], values[rows], weights[rows], n_nodes))
        totals += by_tree[-1][ends] * ~is_drawn[:, None]
        votes += ~is_drawn[:, None]
    knots = np.concatenate(by_tree)[forest.arrays["flags"] & RECORDED != 0]
    filled = with_values(replace(forest, n_classes=(1,) * len(_KNOTS)), knots)
    return filled, totals / np.where(votes, votes, np.nan)


def _with_tails(knots: Floats, least_tail: Any) -> Floats:
    """One more knot at each end, which sets the scale of the positions beyond the others."""
    low, middle, high = knots[:, 0], knots[:, len(_KNOTS) // 2], knots[:, -1]
    return np.c_[low - (middle - low) - least_tail, knots, high + (high - middle) + least_tail]


def _positions(knots: Floats, y: Floats, tolerance: float, seed: int) -> Floats:
    """Where each target lies among its knots. One that equals some lies anywhere around them."""
    n_below = np.count_nonzero(knots < y[:, None] - tolerance, axis=1)
    n_equal = np.count_nonzero(knots <= y[:, None] + tolerance, axis=1) - n_below
    step = np.clip(n_below - 1, 0, knots.shape[1] - 2)
    low, high = knots[np.arange(len(y)), step], knots[np.arange(len(y)), step + 1]
    between = step + (y - low) / np.where(high > low, high - low, np.inf)
    among = n_below - 0.5 + n_equal * np.random.default_rng(seed).random(len(y))
    return np.where(n_equal > 0, among, between)


def _read_off(knots: Floats, calibration: Calibration, shares: Floats) -> Floats:
    """The quantiles at `shares`, from knots with their tails."""
    places = calibration["shares"].searchsorted(shares)
    positions = calibration["positions"].take(places - (shares < 0.5) * (places > 0), mode="clip")
    step = np.clip(positions, 0, knots.shape[1] - 2).astype(np.intp)
    found = knots[:, step] + (positions - step) * (knots[:, step + 1] - knots[:, step])
    if len(atoms := calibration["atoms"]):
        nearest = atoms[((atoms[:-1] + atoms[1:]) / 2).searchsorted(found)]
        found = np.where(np.abs(nearest - found) <= calibration["reach"], nearest, found)
    return np.clip(found, *calibration["bounds"])


def _support(y: Floats, tolerance: float, is_forecast: bool) -> dict[str, NDArray[Any]]:
    """The `bounds` of quantiles, and the common targets, or `atoms`, that draw them in `reach`."""
    values, counts = np.unique(y, return_counts=True)
    is_discrete = 20 * len(values) <= len(y) and not is_forecast
    open_ended = [0.0 if values[0] >= 0 else -np.inf, np.inf]
    return {
        "bounds": np.array(open_ended) if is_forecast else values[[0, -1]],
        "atoms": values if is_discrete else values[counts > max(1, len(y) // 100)],
        "reach": np.array([np.inf if is_discrete else tolerance]),
    }


def _distribution(positions: Floats, weights: Floats) -> dict[str, NDArray[Any]]:
    """Rising positions, and the chance that a new row, of average weight, does not pass each."""
    order = np.argsort(positions, kind="stable")
    shares = (running := weights[order].cumsum()) / (running[-1] + weights.mean())
    n_kept = min(len(order), _MOST_POSITIONS)
    kept = np.arange(n_kept) * (len(order) - 1) // max(n_kept - 1, 1)
    return {"positions": positions[order[kept]], "shares": shares[kept]}


def fit_quantiles(
    training: Training, predictions: Floats, sampling: Sampling, is_forecast: bool = False
) -> dict[str, NDArray[Any]]:
    """What `predict_quantiles` needs, from `predictions` by trees that did not see their rows.

    Rows whose prediction is NaN are left out. `sampling` gives the seed, the groups and the
    `sample_weight`. In a forecast, quantiles may leave the range of the training targets.
    """
    y, given = training.y[:, 0], sampling.sample_weight
    weights = np.ones(len(y)) if given is None else given / given.max()
    tolerance = _ROUNDING * np.abs(y[weights > 0]).max()
    support = _support(y[weights > 0], tolerance, is_forecast)
    # One row must not decide what all others are promised.
    weights = np.minimum(weights, 10 * np.quantile(weights[weights > 0], 0.99, method="lower"))
    weights = weights / weights.max() * ~np.isnan(predictions)
    predictions, draws = np.nan_to_num(predictions), _draws_for_errors(sampling, weights)
    errors = np.where(weights > 0, y - predictions, 0.0)
    sizes = np.sqrt(np.maximum(np.c_[errors, -errors], 0))
    blurred = _blurred(predictions, errors, np.flatnonzero(weights), sampling.seed)
    schema, source = _wider_schema(training.schema), _wider_source(training.source, blurred)
    table = Training(schema, source, sizes, None, training.n_threads)
    forest = _grow_on_errors(table, draws, int(np.count_nonzero(weights)))

    def calibrate(follows: bool) -> tuple[float, dict[str, NDArray[Any]]]:
        filled, knots = _fill_with_knots(forest, table, draws, errors if follows else y, weights)
        rows = np.flatnonzero((weights > 0) & ~np.isnan(knots[:, 0]))
        knots = knots[rows] + follows * predictions[rows, None]
        least_tail = _LEAST_TAIL * np.mean(knots[:, -1] - knots[:, 0]) or np.abs(errors).mean()
        knots = _with_tails(knots, least_tail)
        found = support | _distribution(
            _positions(knots, y[rows], tolerance, draws.seed), weights[rows]
        )
        misses = y[rows, None] - _read_off(knots, found, _KNOTS)
        pinball = np.maximum(_KNOTS * misses, (_KNOTS - 1) * misses) * weights[rows, None]
        found |= {"least_tail": np.array([least_tail]), "follows": np.array([follows])}
        return pinball.sum(), found | filled.arrays

    # Knots of the errors follow the prediction closely. Those of the targets keep their ties.
    return min(map(calibrate, (True, False)), key=lambda tried: tried[0])[1]


def _knot_model(model: Model, calibration: Calibration) -> Model:
    """The trees that give the knots. They may come from a file, so they are checked."""
    if "knot_model" not in model.derived:
        types: dict[str, type] = dict.fromkeys(ARRAY_GROUPS, np.int64)
        types |= {name: kind for group in ARRAY_GROUPS.values() for name, kind in group.items()}
        arrays: Arrays = {name: np.array(calibration[name], kind) for name, kind in types.items()}
        forest = Forest(arrays, model.forest.n_features + 1, (1,) * len(_KNOTS), "squared_error")
        validate(own := Model(_wider_schema(model.schema), forest, None))
        model.derived["knot_model"] = own
    return model.derived["knot_model"]


def predict_quantiles(
    model: Model, calibration: Calibration, source: Source, shares: Floats, n_threads: int
) -> Floats:
    """A column for each of `shares`. `calibration` is what `fit_quantiles` gave for this model."""
    if "leaves" in calibration:
        return leaf_quantiles(model, calibration, source, shares, n_threads)
    source = source.encoded()
    predictions = predictor_of(model).answers(source, n_threads)
    wider = _wider_source(source, predictions[:, 0])
    knots = predictor_of(_knot_model(model, calibration)).answers(wider, n_threads)
    knots += calibration["follows"] * predictions
    return _read_off(_with_tails(knots, calibration["least_tail"]), calibration, shares)
