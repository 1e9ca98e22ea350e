"""Plan, grow and judge a tuned forest."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.learn.metrics import Metric
from treeforge.learn.tuning.assembling import Assembly, assemble
from treeforge.learn.tuning.choosing import Choice
from treeforge.learn.tuning.grid import Floats
from treeforge.learn.tuning.planning import Plan, make_plan
from treeforge.learn.tuning.results import tabulate
from treeforge.learn.tuning.scoring import choose_threshold
from treeforge.learn.tuning.task import Task
from treeforge.model.fitted import Model
from treeforge.model.forest import Forest
from treeforge.predict.predictor import predictor_of


@dataclass(frozen=True, eq=False)
class Outcome:
    """A tuned forest, and estimates of it that allow for the choices made on the judging rows."""

    forest: Forest
    choices: list[Choice]
    results: dict[str, NDArray[Any]]
    """The columns of the table of what was tried."""
    means: Floats
    """The prediction for each judging row by trees that never saw it; NaN if there are none."""
    loss: float
    """The mean squared error, or scikit-learn's Brier score."""
    score: float
    threshold: float | None


def _out_of_bag_loss(task: Task, grown: Assembly) -> float:
    """The first forest's, less what it gains because only some of the trees judge each row."""
    first, judged = grown.choices[0], task.judged
    few = judged.mean(1 / np.where(grown.votes, grown.votes, np.nan))
    noise = first.variance * (few - 1 / first.n_trees)
    return float(np.maximum(judged.squared_error(grown.means) - noise, 0.0))


def _score(task: Task, plan: Plan, means: Floats, loss: float) -> tuple[float, float | None]:
    """The score, and any threshold chosen. `loss` is that of `means` with all trees voting."""
    table, weights = task.judged.table, task.judged.weights
    metric = task.metric or Metric(None, table.classes, task.positive)
    threshold, optimism = task.threshold, plan.score_optimism
    if task.chooses_threshold:
        threshold, optimism = choose_threshold(task, metric, means)
    elif table.classes is None:
        if loss < (error := task.judged.squared_error(means)):
            means = table.y + (means - table.y) * math.sqrt(loss / error)
        spread = task.judged.squared_error(np.average(table.y, axis=0, weights=weights))
        if task.metric is None and spread and np.ptp(table.y, axis=0).any():  # R²
            optimism = (max(loss - error, 0.0) + plan.loss_optimism) / spread
    try:
        score = metric(table.y, means, weights, threshold)
    except ValueError as refusal:  # such as a deviance of one negative prediction
        warnings.warn(f"oob_score_ is NaN, since {metric.name} failed: {refusal}", stacklevel=4)
        return np.nan, threshold if task.chooses_threshold else None
    if np.isnan(score):
        warnings.warn(
            f"oob_score_ is NaN: the judging rows do not define {metric.name}.", stacklevel=4
        )
    sign = 1 if metric.greater_is_better else -1
    if optimism:  # few rows can make it larger than the metric's whole range
        optimism = min(optimism, max(0.0, sign * score - metric.worst_gain(table.y, weights)))
    return score - sign * optimism, threshold if task.chooses_threshold else None


def _assemble(task: Task, plan: Plan) -> Assembly:
    """If the trees' size and number are both settled, as by `best_params_`, their number yields."""
    if not (task.max_nodes and task.n_trees) or "min_samples_split" in task.tuned:
        return assemble(task, plan.choices)
    grown = assemble(replace(task, max_nodes=None), plan.choices)
    if grown.forest.node_count > task.max_nodes:
        grown = assemble(replace(task, n_trees=None), plan.choices)
        warnings.warn(
            f"max_nodes={task.max_nodes} holds only {len(grown.forest)} of the "
            f"n_estimators={task.n_trees} trees on these rows.",
            stacklevel=4,
        )
    return grown


def search(task: Task) -> Outcome:
    """The best forest that the search finds. The same task always gives the same bits."""
    plan = make_plan(task)
    grown, table = _assemble(task, plan), task.judged.table
    if task.judged.is_validation:
        model = Model(table.schema, grown.forest, table.classes)
        means = predictor_of(model).answers(table.source, table.n_threads)
        loss = task.judged.squared_error(means)
    else:
        means = grown.means + plan.corrections
        loss = _out_of_bag_loss(task, grown) * plan.share_left
    score, threshold = _score(task, plan, means, loss)
    loss = (loss + plan.loss_optimism) / table.y.shape[1]
    results = tabulate(task, plan.tried, grown.choices)
    return Outcome(grown.forest, grown.choices, results, means, loss, score, threshold)
