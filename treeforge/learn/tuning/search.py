"""Selection, grow and judge a tuned forest."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.metrics import Metric
from treeforge.learn.tuning.assembling import Assembly, assemble
from treeforge.learn.tuning.choosing import Choice
from treeforge.learn.tuning.finishing import calibrated, clipped, with_own_class
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.judging import with_one_present
from treeforge.learn.tuning.planning import MIN_ROWS, Selection, make_plan
from treeforge.learn.tuning.problem import BLOCKS, Problem, seed_for
from treeforge.learn.tuning.results import tabulate
from treeforge.learn.tuning.scoring import choose_threshold
from treeforge.learn.tuning.wild import cap_targets, cap_weights
from treeforge.model.finish import Finish
from treeforge.model.forest import Forest
from treeforge.progress import warn_caller

_MOST_ADDITIVE_COLUMNS = 200  # each adds a tree
_LEAST_EXPLAINED = 0.01  # of the loss
_ADDITIVE_SHARE = 0.25  # of max_nodes


@dataclass(frozen=True, eq=False)
class Outcome:
    """A tuned forest, and estimates of it that allow for the choices made on the judging rows."""

    forest: Forest
    finish: Finish | None
    additive: float
    choices: list[Choice]
    results: dict[str, NDArray[Any]]
    """The columns of the table of what was tried."""
    means: Floats
    """The prediction for each judging row by trees that never saw it; NaN if there are none."""
    loss: float
    """The mean squared error or deviance, or scikit-learn's Brier score."""
    score: float
    threshold: float | None


def _out_of_bag_loss(problem: Problem, grown: Assembly) -> float:
    """The first forest's, less what it gains because only some of the trees judge each row."""
    first, judged = grown.choices[0], problem.judged
    few = judged.mean(1 / np.where(grown.votes, grown.votes, np.nan))
    noise = first.variance * (few - 1 / first.n_trees)
    return float(np.maximum(judged.squared_error(grown.means + problem.offset) - noise, 0.0))


def _score(
    problem: Problem, plan: Selection, means: Floats, loss: float
) -> tuple[float, float | None]:
    """The score, and any threshold chosen. `loss` is that of `means` with all trees voting."""
    table, weights = problem.judged.table, problem.judged.weights
    metric = problem.metric or Metric(None, table.classes, problem.positive)
    threshold, optimism = problem.threshold, plan.score_optimism if problem.metric else 0.0
    if problem.chooses_threshold:
        threshold, optimism = choose_threshold(problem, metric, means)
    elif table.classes is None and not problem.deviance:
        if loss < (error := problem.judged.squared_error(means)):
            means = table.y + (means - table.y) * math.sqrt(loss / error)
        spread = problem.judged.squared_error(np.average(table.y, axis=0, weights=weights))
        if problem.metric is None and spread and np.ptp(table.y, axis=0).any():  # R²
            optimism = (max(loss - error, 0.0) + plan.loss_optimism) / spread
    try:
        score = metric(table.y, means, weights, threshold)
    except ValueError as refusal:  # such as a deviance of one negative prediction
        warn_caller(f"oob_score_ is NaN, since {metric.name} failed: {refusal}")
        return np.nan, threshold if problem.chooses_threshold else None
    if np.isnan(score):
        warn_caller(f"oob_score_ is NaN: the judging rows do not define {metric.name}.")
    sign = 1 if metric.greater_is_better else -1
    if optimism:  # few rows can make it larger than the metric's whole range
        optimism = min(optimism, max(0.0, sign * score - metric.worst_gain(table.y, weights)))
    return score - sign * optimism, threshold if problem.chooses_threshold else None


def _assemble(problem: Problem, plan: Selection) -> Assembly:
    """If the trees' size and number are both settled, as by `best_params_`, their number yields."""
    if not (problem.max_nodes and problem.n_trees) or "min_samples_split" in problem.tuned:
        return assemble(problem, plan.choices)
    grown = assemble(replace(problem, max_nodes=None), plan.choices)
    if round(sum(choice.nodes for choice in grown.choices)) > problem.forest_nodes:
        grown = assemble(replace(problem, n_trees=None), plan.choices)
        n_trees = sum(choice.n_trees for choice in grown.choices)
        warn_caller(
            f"max_nodes={problem.max_nodes} holds only {n_trees} of the "
            f"n_estimators={problem.n_trees} trees on these rows.",
        )
    return grown


def _without_wild_values(problem: Problem) -> Problem:
    sampling, judged = problem.sampling, problem.judged
    seed, weights = seed_for(BLOCKS, sampling.seed), cap_weights(judged.weights)
    training = table = cap_targets(problem.training, cap_weights(sampling.given_weights), seed)
    if training is not problem.training:
        rows, outputs = np.nonzero(training.y != problem.training.y)
        first = rows[0], outputs[0]
        warn_caller(
            f"y has {len(rows)} value(s) far beyond all others, such as "
            f"{problem.training.y[first]:g} in row {rows[0]}, which the trees take for "
            f"{training.y[first]:g}. The scores count them in full.",
        )
    if judged.is_validation:
        table = cap_targets(judged.table, weights, seed)
    return replace(problem, training=training, judged=replace(judged, table=table, weights=weights))


def _with_room_for_additive(problem: Problem) -> Problem:
    """Rule the additive model out where it does not apply, and else set its nodes aside."""
    training, is_asked = problem.training, bool(problem.additive)
    if problem.additive == 0:
        return problem
    applies = training.n_classes == ((1,) if training.classes is None else (2,))
    applies &= not (training.source.is_sparse or problem.deviance) and bool(problem.free_columns)
    for origin in problem.origins:
        weights = origin.sampling.given_weights
        y = training.y if weights is None else training.y[weights > 0]
        applies &= len(y) >= MIN_ROWS and y.min() < y.max()
    if is_asked and not applies:
        raise ValueError(
            "additive needs a dense X of at least 20 rows, with a column that is not in "
            "monotonic_cst; and a y of two classes, or of one number under the squared error."
        )
    if not (is_asked or (applies and len(problem.free_columns) <= _MOST_ADDITIVE_COLUMNS)):
        return replace(problem, additive=0.0)
    if not is_asked and problem.additive_model.share_left > 1 - _LEAST_EXPLAINED:
        return replace(problem, additive=0.0)
    if problem.max_nodes is None:
        return problem
    nodes = problem.additive_model.most_nodes
    if not is_asked and nodes > _ADDITIVE_SHARE * problem.max_nodes:
        return replace(problem, additive=0.0)
    if nodes + (problem.n_trees or 1) > problem.max_nodes:
        raise ValueError(f"max_nodes={problem.max_nodes} cannot hold additive's {nodes} nodes too.")
    return replace(problem, additive_nodes=nodes)


def _held_out(problem: Problem, plan: Selection, grown: Assembly) -> tuple[Floats, float]:
    """The judging rows' means, and by how much their loss exceeds that of all trees together."""
    if problem.judged.is_validation:

        def forest_of(origin: Problem) -> Forest:
            if origin.window is None:
                return grown.forest
            return assemble(replace(origin, max_nodes=None), grown.choices).forest

        return problem.predict_apart(forest_of), 0.0
    means = grown.means + problem.offset + plan.corrections
    loss = _out_of_bag_loss(problem, grown) * plan.share_left
    return means, problem.judged.squared_error(means) - loss


def search(given: Problem) -> Outcome:
    """The best forest that the search finds. The same problem always gives the same bits."""
    problem = given
    if given.times is not None:
        problem = replace(given, training=with_one_present(given.training, given.times))
    problem = _with_room_for_additive(_without_wild_values(problem))
    plan = make_plan(problem)
    problem, judged = replace(problem, additive=plan.additive), given.judged
    grown = _assemble(problem, plan)
    means, surplus = _held_out(problem, plan, grown)
    if judged.table.classes is None:
        is_sum = bool(problem.additive) or len(grown.choices) > 1
        model = clipped(problem, grown.forest, means, is_sum)
    else:
        shares = means if judged.is_validation else with_own_class(problem, means)
        model = calibrated(problem, judged, grown.forest, shares)
        # Akaike's allowance for the coefficients that were fitted to these rows.
        surplus -= judged.squared_error(means) * 2 * (2 + bool(model.additive)) / len(means)
    answers = np.where(np.isnan(means), np.nan, problem.for_judging(model.answers))
    loss = float(np.maximum(judged.squared_error(answers) - surplus, 0.0))
    score, threshold = _score(given, plan, answers, loss)
    loss = (loss + plan.loss_optimism) / judged.table.y.shape[1]
    if problem.deviance:
        loss = -problem.deviance(judged.table.y, answers, judged.weights)
        loss += 0.0 if problem.metric else plan.score_optimism
    results = tabulate(problem, plan.tried, grown.choices)
    return Outcome(*model[:3], grown.choices, results, answers, loss, score, threshold)
