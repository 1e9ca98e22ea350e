"""Check estimators' parameters, and resolve them against the data into a recipe."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np

from treeforge.data.names import refuse_other_order
from treeforge.data.schema import Schema
from treeforge.kernels.criteria import criterion_named, criterion_names
from treeforge.learn.recipe import NO_LIMIT, Recipe
from treeforge.learn.training import Training
from treeforge.model.decisions import positive_class

Rule = tuple[str, Callable[[Any], bool]]
"""What a parameter may be, in words and as a test."""

_FLAG_TYPES = (int, np.bool_, Real)
_GROUP_SIZES = {"no_interactions": 1, "pairwise": 2}


def _is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_float(value: Any) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, Integral))


def _is_metric(value: Any) -> bool:
    if not isinstance(value, str):
        return callable(value)
    from sklearn.metrics import get_scorer_names

    return value in get_scorer_names()


def one_of(*options: str) -> Rule:
    """One of these words."""
    return ", ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options


def integer(lowest: int) -> Rule:
    """An integer from `lowest` on."""
    return f"an integer from {lowest}", lambda value: _is_integer(value) and value >= lowest


def number(highest: float = math.inf) -> Rule:
    """A number from 0 to `highest`."""
    words = "a number from 0" + (f" to {highest}" if highest < math.inf else "")
    return words, lambda value: (_is_float(value) or _is_integer(value)) and 0 <= value <= highest


NONE: Rule = "None", lambda value: value is None
FLAG: Rule = "True or False", lambda value: isinstance(value, _FLAG_TYPES) and value in (0, 1)
SHARE: Rule = "a float above 0 and up to 1", lambda value: _is_float(value) and 0 < value <= 1
RATE: Rule = "a float above 0", lambda value: _is_float(value) and 0 < value < math.inf
METRIC: Rule = "a scikit-learn scorer's name, a scorer or a function", _is_metric
GENERATOR: Rule = "a RandomState", lambda value: isinstance(value, np.random.RandomState)
BY_CLASS: Rule = "a dict or a list of dicts", lambda value: isinstance(value, (Mapping, list))
LEARNER: Rule = (
    "an object with fit and predict",
    lambda value: hasattr(value, "fit") and hasattr(value, "predict"),
)

TREE_DEFAULTS: dict[str, Any] = {
    "criterion": "squared_error",
    "splitter": "best",
    "categorical_split": "one_vs_rest",
    "categorical_features": "from_dtype",
    "missing": "auto",
    "max_depth": None,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_weight_fraction_leaf": 0.0,
    "max_features": None,
    "max_leaf_nodes": None,
    "min_impurity": 0.0,
    "min_impurity_decrease": 0.0,
    "ccp_alpha": 0.0,
    "monotonic_cst": None,
}
"""How trees grow where an estimator has no parameter of that name."""

RULES: dict[str, tuple[Rule, ...]] = {
    "splitter": (one_of("best", "random"),),
    "categorical_split": (one_of("one_vs_rest", "subset", "multiway"),),
    "missing": (one_of("auto", "random", "learn"),),
    "max_depth": (NONE, integer(1)),
    "min_samples_split": (integer(2), SHARE),
    "min_samples_leaf": (integer(1), SHARE),
    "min_weight_fraction_leaf": (number(0.5),),
    "max_features": (NONE, one_of("sqrt", "log2"), integer(1), SHARE),
    "max_leaf_nodes": (NONE, integer(2)),
    "min_impurity": (number(),),
    "min_impurity_decrease": (number(),),
    "ccp_alpha": (number(),),
    "class_weight": (NONE, one_of("balanced"), BY_CLASS),
    "random_state": (integer(0), NONE, GENERATOR),
    "verbose": (one_of("auto"), FLAG, integer(0)),
    "n_estimators": (integer(1),),
    "bootstrap": (FLAG,),
    "oob_score": (FLAG, METRIC),
    "decision_threshold": (NONE, number(1)),
    "warm_start": (FLAG,),
    "max_samples": (NONE, integer(1), RATE),
    "quantiles": (FLAG,),
    "honest": (FLAG,),
    "voting": (one_of("soft", "hard"),),
}


def criterion(for_classes: bool) -> Rule:
    """A criterion's name. One that is defined later counts too."""
    words = one_of(*criterion_names(for_classes))[0]
    return words, lambda value: isinstance(value, str) and value in criterion_names(for_classes)


CLASSIFIER_RULES = RULES | {"criterion": (criterion(for_classes=True),)}
REGRESSOR_RULES = RULES | {"criterion": (criterion(for_classes=False),)}
FOREST_CLASSIFIER_RULES = CLASSIFIER_RULES | {
    "class_weight": (NONE, one_of("balanced", "balanced_subsample"), BY_CLASS)
}
BAGGING_RULES = RULES | {
    "estimator": (NONE, LEARNER),
    "max_features": (integer(1), SHARE),
    "bootstrap_features": (FLAG,),
}


def check_values(
    values: Mapping[str, Any], rules: Mapping[str, tuple[Rule, ...]], owner: str
) -> None:
    """Raise a ValueError that names the first of `owner`'s parameters to break its rules."""
    for name, value in values.items():
        if name in rules:
            for _, allows in rules[name]:
                if allows(value):
                    break
            else:
                allowed = ", or ".join(words for words, _ in rules[name])
                raise ValueError(
                    f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
                )


def resolve_seed(random_state: Any) -> int:
    """An integer stands for itself; None and a RandomState give a new seed on each call."""
    if _is_integer(random_state):
        return int(random_state)
    generator = np.random.mtrand._rand if random_state is None else random_state
    return int(generator.randint(2**31 - 1))


def _rows(size: Any, n_rows: int) -> int:
    return min(int(size), NO_LIMIT // 2) if _is_integer(size) else math.ceil(size * n_rows)


def resolve_max_features(max_features: Any, n_features: int) -> int:
    """The number of features that a node draws."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    return (
        int(max_features) if _is_integer(max_features) else max(1, int(max_features * n_features))
    )


def _directions(constraints: Any, schema: Schema, n_classes: tuple[int, ...]) -> tuple[int, ...]:
    if constraints is None:
        return ()
    if len(n_classes) > 1 or n_classes[0] > 2:
        task = "multiple outputs" if len(n_classes) > 1 else "multiclass classification"
        raise ValueError(f"monotonic_cst: monotonicity constraints are not supported with {task}.")
    if isinstance(constraints, Mapping):
        if unknown := [name for name in constraints if name not in schema.names]:
            raise ValueError(f"monotonic_cst names columns that X does not have: {unknown}.")
        constraints = [constraints.get(name, 0) for name in schema.names]
    refuse_other_order(constraints, schema.names, "monotonic_cst")
    if np.shape(constraints) != (len(schema.columns),):
        raise ValueError(
            f"monotonic_cst has shape {np.shape(constraints)} but the input data X has "
            f"{len(schema.columns)} features."
        )
    for column, direction in zip(schema.columns, constraints, strict=True):
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1; {column.name!r} has {direction!r}."
            )
        if direction and column.kind == "category":
            raise ValueError(
                f"monotonic_cst constrains {column.name!r}, whose categories have no order. Make "
                "it an ordered categorical, and do not use multiway splits."
            )
    return tuple(map(int, constraints)) if any(constraints) else ()


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _interactions(constraints: Any, schema: Schema) -> tuple[tuple[int, ...], ...]:
    """Groups of positions that cover all columns, or () if any columns may interact."""
    if constraints is None:
        return ()
    everything = range(len(schema.columns))
    if isinstance(constraints, str) and constraints in _GROUP_SIZES:
        size = _GROUP_SIZES[constraints]
        return tuple(combinations(everything, size)) if len(everything) > size else ()
    if not (_is_list(constraints) and all(map(_is_list, constraints))):
        raise ValueError(
            "interaction_cst must be None, 'pairwise', 'no_interactions', or a list of lists of "
            f"columns, not {constraints!r}."
        )
    by_name = dict(zip(schema.names, everything, strict=True)) if schema.named else {}

    def position(column: Any) -> int:
        if _is_integer(column) and column in everything:
            return int(column)
        if isinstance(column, str) and column in by_name:
            return by_name[column]
        raise ValueError(
            f"interaction_cst holds {column!r}, which is neither the name of a column of X nor a "
            f"position from 0 to {len(everything) - 1}."
        )

    groups = {frozenset(map(position, group)) for group in constraints}
    groups.add(frozenset(everything).difference(*groups))
    if frozenset(everything) in groups:
        return ()
    return tuple(sorted(tuple(sorted(group)) for group in groups if group))


def make_recipe(parameters: Mapping[str, Any], training: Training) -> Recipe:
    """The recipe that checked tree parameters stand for on these rows."""
    schema, n_rows = training.schema, training.source.n_rows
    directions = _directions(parameters["monotonic_cst"], schema, training.n_classes)
    label = parameters.get("pos_label")
    if directions and label is not None and positive_class(label, training.classes) == 0:
        directions = tuple(-direction for direction in directions)  # trees bound the second class
    limit = parameters["max_leaf_nodes"]
    return Recipe(
        criterion=criterion_named(parameters["criterion"]).name,
        splitter=parameters["splitter"],
        categorical_split=parameters["categorical_split"],
        missing=parameters["missing"],
        max_depth=min(int(parameters["max_depth"] or NO_LIMIT), NO_LIMIT),
        min_samples_split=max(2, _rows(parameters["min_samples_split"], n_rows)),
        min_samples_leaf=_rows(parameters["min_samples_leaf"], n_rows),
        min_weight_fraction_leaf=float(parameters["min_weight_fraction_leaf"]),
        max_features=resolve_max_features(parameters["max_features"], len(schema.columns)),
        max_leaf_nodes=None if limit is None else min(int(limit), NO_LIMIT),
        min_impurity=float(parameters["min_impurity"]),
        min_impurity_decrease=float(parameters["min_impurity_decrease"]),
        ccp_alpha=float(parameters["ccp_alpha"]),
        monotonic_cst=directions,
        interaction_cst=_interactions(parameters.get("interaction_cst"), schema),
    )
