"""From the arguments of `fit`, and the target's values, to an estimator."""

import ast
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import treeforge
from treeforge.cli.options import Algorithm, TaskName

MAX_NUMBERED_CLASSES = 20
"""A target with more distinct whole numbers than this is taken for a quantity."""

_FAMILIES = {
    Algorithm.RANDOM_FOREST: "RandomForest",
    Algorithm.EXTRA_TREES: "ExtraTrees",
    Algorithm.TUNED_FOREST: "TunedForest",
    Algorithm.BAGGING: "Bagging",
    Algorithm.CART: "DecisionTree",
    Algorithm.C45: "C45",
    Algorithm.ID3: "ID3",
    Algorithm.ISOLATION_FOREST: "IsolationForest",
}
_WORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Wish:
    """What the user asked to fit."""

    algorithm: Algorithm
    task: TaskName | None
    parameters: dict[str, Any]
    wants_score: bool
    event: str | None = None
    treatment: str | None = None

    def __post_init__(self) -> None:
        is_plain = self.algorithm is Algorithm.RANDOM_FOREST and not (self.task or self.event)
        if self.treatment is not None and not is_plain:
            raise ValueError(
                "--treatment fits a causal forest: leave out --algorithm, --task and --event."
            )
        if self.event is None and self.task is TaskName.SURVIVAL:
            raise ValueError("--task survival needs --event, the column that is 1 for an event.")
        is_survival = self.task in (None, TaskName.SURVIVAL)
        if self.event is not None and not (
            is_survival and self.algorithm is Algorithm.RANDOM_FOREST
        ):
            raise ValueError(
                "--event fits a random survival forest: leave out --algorithm and --task."
            )


def parameters(named: dict[str, Any], settings: list[str]) -> dict[str, Any]:
    """Estimator parameters from the flags that were given and from each `--set NAME=VALUE`."""
    chosen = {name: value for name, value in named.items() if value is not None}
    for setting in settings:
        name, has_value, text = setting.partition("=")
        name, text = name.strip().replace("-", "_"), text.strip()
        if not has_value:
            raise ValueError(
                f"--set takes NAME=VALUE, such as min_samples_leaf=5, not {setting!r}."
            )
        if name in chosen:
            raise ValueError(f"The parameter {name} is set twice.")
        try:
            chosen[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            chosen[name] = _WORDS.get(text.lower(), text)
    return chosen


def choose_task(wish: Wish, name: str, values: Any, n_rows: int) -> tuple[TaskName, str]:
    """The task, and the reason for it. `values` is an Arrow array of the target's values."""
    if wish.event is not None:
        return TaskName.SURVIVAL, f"its events are in {wish.event!r}"
    kind = values.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if wish.treatment is not None:
        return TaskName.REGRESSION, f"of the effect of {wish.treatment!r}"
    if wish.task is TaskName.REGRESSION and not (is_number or pa.types.is_boolean(kind)):
        raise ValueError(f"Regression needs numbers, but {name!r} holds {values[0].as_py()!r}.")
    if wish.task:
        return wish.task, "as asked"
    if pa.types.is_temporal(kind):
        raise ValueError(
            f"The target {name!r} holds dates or times. Store it as a number, or pass "
            "--task classification."
        )
    if not is_number:
        return TaskName.CLASSIFICATION, "it holds labels"
    distinct = values.unique().cast(pa.float64(), safe=False)
    if not pc.all(pc.equal(distinct, pc.floor(distinct))).as_py():
        return TaskName.REGRESSION, "it holds fractions"
    if len(distinct) <= max(2, min(MAX_NUMBERED_CLASSES, n_rows // 2)):
        return TaskName.CLASSIFICATION, "it holds few whole numbers; see --task"
    if wish.algorithm in (Algorithm.C45, Algorithm.ID3):
        return TaskName.CLASSIFICATION, f"{wish.algorithm} only classifies"
    return TaskName.REGRESSION, "it holds many whole numbers; see --task"


def make_estimator(wish: Wish, task: TaskName | None, jobs: int | None) -> Any:
    """The unfitted estimator. It scores itself out of bag if a score is wanted and it can."""
    role = "Classifier" if task is TaskName.CLASSIFICATION else "Regressor"
    name = "RandomSurvivalForest" if task is TaskName.SURVIVAL else _FAMILIES[wish.algorithm] + role
    name = name if wish.treatment is None else "CausalForest"
    name = _FAMILIES[wish.algorithm] if task is None else name
    if name not in treeforge.__all__:
        raise ValueError(f"{wish.algorithm} only classifies. For regression, use --algorithm cart.")
    estimator, chosen = getattr(treeforge, name)(), dict(wish.parameters)
    own = estimator.get_params(deep=False)
    if wish.algorithm is Algorithm.BAGGING and (passed_on := set(chosen) - set(own)):
        tree = getattr(treeforge, f"DecisionTree{role}")()
        chosen["estimator"] = _set(tree, {key: chosen.pop(key) for key in passed_on}, wish)
    _set(estimator, chosen, wish)
    has_bootstrap = "oob_score" in own and estimator.get_params(deep=False).get("bootstrap")
    if wish.wants_score and has_bootstrap and "oob_score" not in chosen:
        estimator.set_params(oob_score=True)
    return estimator.set_params(n_jobs=jobs) if jobs and "n_jobs" in own else estimator


def _set(estimator: Any, chosen: dict[str, Any], wish: Wish) -> Any:
    known = estimator.get_params(deep=False)
    for name in sorted(set(chosen).difference(known)):
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(known)}."
        kind = wish.algorithm if wish.event is None else "A survival forest"
        kind = kind if wish.treatment is None else "A causal forest"
        raise ValueError(f"{kind} has no parameter {name}. {hint}")
    return estimator.set_params(**chosen)
