"""Save an estimator to a model file, and make it again from one."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import treeforge
from treeforge.data.atomic import FilePath
from treeforge.model.file import read_model, reporting_damage, write_model
from treeforge.model.validation import require
from treeforge.model.values import value_to_json


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a parameter that was code. Prediction never needs it, and a new fit refuses it."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which a model file cannot hold: set it again>"


class _FromNewerRelease(Exception):
    """The file names an estimator or a parameter that this release lacks."""


def _public_class(name: str) -> Any:
    found = getattr(treeforge, name) if name in treeforge.__all__ else None
    return found if isinstance(found, type) and hasattr(found, "get_params") else None


def _is_public(value: Any) -> bool:
    return _public_class(type(value).__name__) is type(value)


def _describe_parameter(value: Any) -> dict[str, Any]:
    if _is_public(value):
        return {"estimator": _describe(value)}
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            return {"random_state": state}
    if isinstance(value, Unsaved):
        return {"unsaved": value.name}
    if isinstance(value, (Set, range)):
        value = sorted(value, key=repr) if isinstance(value, Set) else list(value)
    elif hasattr(value, "to_numpy"):  # such as a frame's columns
        value = value.to_numpy()
    try:
        value_to_json(value, {})
    except TypeError:
        return {"unsaved": getattr(value, "__name__", type(value).__name__)}
    return {"value": value}


def _describe(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False).items()
    return {
        "class": type(estimator).__name__,
        "parameters": {name: _describe_parameter(value) for name, value in parameters},
    }


def _make_parameter(description: Mapping[str, Any]) -> Any:
    match description:
        case {"estimator": estimator}:
            return _make(estimator)
        case {"random_state": state}:
            # NumPy takes the position in the key on trust.
            require(0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624, "a bad seed")
            generator = np.random.RandomState()
            generator.set_state(state)
            return generator
        case {"unsaved": str(name)}:
            return Unsaved(name)
    return description["value"]


def _make(description: Mapping[str, Any]) -> Any:
    name, parameters = description["class"], description["parameters"]
    if (estimator_class := _public_class(name)) is None:
        raise _FromNewerRelease(f"the estimator {name!r}")
    if unknown := set(parameters) - set(estimator_class().get_params(deep=False)):
        raise _FromNewerRelease(f"the parameter {min(unknown)!r} of {name}")
    return estimator_class(**{key: _make_parameter(value) for key, value in parameters.items()})


def save_estimator(estimator: Any, path: FilePath) -> None:
    """Write a fitted estimator to one file, whole or not at all."""
    check_is_fitted(estimator)
    name = type(estimator).__name__
    if getattr(estimator, "model_", None) is None:
        raise TypeError(
            f"This {name} is not made of treeforge trees, so a model file cannot hold it. "
            "Use joblib.dump."
        )
    if not _is_public(estimator):
        raise TypeError(f"A model file cannot hold the code of the class {name}. Use joblib.dump.")
    write_model(path, estimator.model_, _describe(estimator) | {"state": estimator._saved_state()})


def load(path: FilePath) -> Any:
    """The estimator that `save` wrote. A damaged, foreign or newer file raises a ValueError."""
    model, description = read_model(path)
    try:
        with reporting_damage(path):
            require(description is not None, "it describes no estimator")
            estimator, state = _make(description), description["state"]
            is_same_task = is_classifier(estimator) == (model.classes is not None)
            require(is_same_task, "its estimator does not match its trees")
            for name in state:
                is_taken = name in ("model_", *vars(estimator)) or hasattr(type(estimator), name)
                require(not is_taken, f"{name!r} is not fitted state")
            estimator._restore(model, state)
    except _FromNewerRelease as unknown:
        raise ValueError(
            f"{path} needs {unknown}, which this treeforge lacks. It may have been written by a "
            "newer treeforge."
        ) from None
    return estimator
