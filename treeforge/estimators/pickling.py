"""An estimator's record in a pickle, today's or that of release 0.2.0."""

from dataclasses import replace
from typing import Any

from treeforge.data.schema import Schema
from treeforge.estimators.record import FitRecord
from treeforge.model.fitted import Model
from treeforge.model.upgrading import upgrade

_DERIVED_IN_0_2 = (
    "_views",
    "classes_",
    "feature_names_in_",
    "n_classes_",
    "n_features_in_",
    "n_outputs_",
)


def record_to_pickle(record: FitRecord) -> tuple[Any, dict[str, Any]]:
    """The record without a mention of any of our classes but `Model`, which has its own way."""
    model: Any = record.model
    if not isinstance(model, Model):
        model = vars(model) | {"schema": model.schema.to_json()}
    return model, record.to_state(with_weights=True)


def record_from_pickle(model: Any, state: dict[str, Any]) -> FitRecord:
    """The inverse of `record_to_pickle`."""
    if not isinstance(model, Model):
        from treeforge.estimators.foreign_bag import ForeignBag

        model = ForeignBag(**model | {"schema": Schema.from_json(model["schema"])})
    return FitRecord.from_state(model, state)


def take_old_record(attributes: dict[str, Any]) -> FitRecord:
    """Release 0.2.0 kept the fitted state among an estimator's attributes. Move it to a record."""
    state = {name: attributes.pop(name) for name in attributes.pop("_state_names")}
    weights = attributes.pop("_weights", None)
    if "_draws" in state:
        state["_draws"] = state["_draws"] | {"weights": weights}
    if "_bag" in state:
        classes = (attributes["classes_"],) if "classes_" in attributes else None
        model = replace(state.pop("_bag"), classes=classes, n_outputs=attributes["n_outputs_"])
    else:
        bagged = attributes.get("estimator")
        model = upgrade(attributes.pop("model_"), vars(bagged) if bagged else attributes, state)
    for name in _DERIVED_IN_0_2:
        attributes.pop(name, None)
    return FitRecord.from_state(model, state)
