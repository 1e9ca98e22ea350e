"""Save an estimator to a model file, and make it again from one."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import reduce
from inspect import signature
from operator import getitem
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from treeforge.data.atomic import FilePath
from treeforge.data.schema import Schema
from treeforge.estimators.record import FitRecord
from treeforge.model.archive import require
from treeforge.model.file import read_model, reporting_damage, value_to_json, write_model
from treeforge.model.pickling import is_public, public_class


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a parameter that was code. Prediction never needs it, and a new fit refuses it."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which a model file cannot hold: set it again>"


class _FromNewerRelease(Exception):
    """The file names an estimator or a parameter that this release lacks."""


def _estimator_class(name: str) -> Any:
    found = public_class(name)
    return found if hasattr(found, "get_params") else None


def _describe_parameter(value: Any) -> dict[str, Any]:
    if is_public(value) and hasattr(value, "get_params"):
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


def _make(description: Mapping[str, Any], own_class: type | None = None) -> Any:
    name, parameters = description["class"], description["parameters"]
    if (estimator_class := own_class or _estimator_class(name)) is None:
        raise _FromNewerRelease(f"the estimator {name!r}")
    if unknown := set(parameters) - set(signature(estimator_class).parameters):
        raise _FromNewerRelease(f"the parameter {min(unknown)!r} of {name}")
    return estimator_class(**{key: _make_parameter(value) for key, value in parameters.items()})


def _keys_of(state: Mapping[str, Any]) -> list[list[Any]]:
    """The way to each entry of the state, and to each entry of its dicts."""
    dicts = {name: part for name, part in state.items() if isinstance(part, Mapping)}
    return [[name] for name in state] + [[name, key] for name in dicts for key in dicts[name]]


def _predicts_by_own_code(estimator: Any) -> bool:
    """Whether a subclass has replaced a method that the model alone stands for in a file."""
    methods = {"predict", "predict_proba"}
    classes = (kind for kind in type(estimator).__mro__ if methods & vars(kind).keys())
    return any(not kind.__module__.startswith(("treeforge.", "sklearn.")) for kind in classes)


def save_estimator(estimator: Any, path: FilePath) -> None:
    """Write a fitted estimator to one file, whole or not at all."""
    check_is_fitted(estimator)
    name = type(estimator).__name__
    if not hasattr(estimator, "model_"):
        raise TypeError(
            f"This {name} is not made of treeforge trees, so a model file cannot hold it. "
            "Use joblib.dump."
        )
    state = estimator.fit_record_.to_state()
    description = _describe(estimator) | {"state": state, "state_keys": _keys_of(state)}
    if not is_public(estimator):
        if _predicts_by_own_code(estimator):
            raise TypeError(
                f"A model file cannot hold the code of the class {name}, which predicts in its "
                "own way. Give its model a finish instead, or use joblib.dump."
            )
        description["is_users_class"] = True
    write_model(path, estimator.model_, description)


def prepare_to_ship(estimator: Any, target_name: Any, schema: Schema | None = None) -> None:
    """Forget the out-of-bag results of single rows, and record the target's name.

    `schema`, for the same columns, takes the place of the model's.
    """
    model = estimator.model_ if schema is None else replace(estimator.model_, schema=schema)
    record = replace(estimator.fit_record_, model=model, target_name=target_name)
    extras = {name: part for name, part in record.extras.items() if name != "_scored_rows"}
    estimator.adopt(replace(record, oob_predictions=None, extras=extras))


def load(path: FilePath, estimator_class: type | None = None) -> Any:
    """Read the estimator that `save` wrote, with this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The model file. It holds no code, and is checked before it is used.
    estimator_class : type, optional
        Your own subclass, if one of its instances wrote the file.

    Returns
    -------
    estimator
        It predicts the same bits as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or comes from a newer treeforge.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from treeforge import DecisionTreeRegressor, load
    >>> with TemporaryDirectory() as folder:
    ...     DecisionTreeRegressor().fit([[1], [5]], [10, 50]).save(f"{folder}/model.tforge")
    ...     load(f"{folder}/model.tforge").predict([[4]]).tolist()
    [50.0]
    """
    model, description = read_model(path)
    with reporting_damage(path):
        require(description is not None, "it describes no estimator")
        name, is_users = description["class"], description.get("is_users_class", False)
    if estimator_class is None and is_users:
        raise ValueError(
            f"{path} was saved by your own class {name}: pass that as estimator_class. "
            "Scorer.load and the command line score and export the file without it."
        )
    if estimator_class is not None and estimator_class.__name__ != name:
        raise ValueError(f"{path} holds a {name}, not a {estimator_class.__name__}.")
    try:
        with reporting_damage(path):
            estimator, state = _make(description, estimator_class), description["state"]
            is_same_task = is_classifier(estimator) == (model.classes is not None)
            require(is_same_task, "its estimator does not match its trees")
            # A pickle's record has these, and kernels take them on trust.
            by_row = {"weights", "factors", "groups"}.intersection(state.get("_draws", ()))
            require(not by_row, "its record of the rows that were drawn is wrong")
            for keys in description["state_keys"]:
                reduce(getitem, keys, state)  # a KeyError names what is absent
            estimator.adopt(FitRecord.from_state(model, state))
    except _FromNewerRelease as unknown:
        raise ValueError(
            f"{path} needs {unknown}, which this treeforge lacks. It may have been written by a "
            "newer treeforge."
        ) from None
    return estimator
