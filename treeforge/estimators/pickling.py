"""An estimator's record in a pickle, today's or that of release 0.2.0."""

from typing import Any

from treeforge.data.schema import Schema
from treeforge.estimators.record import FitRecord
from treeforge.model.fitted import Model
from treeforge.model.upgrading import take_old_state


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
    """The record that release 0.2.0 kept among an estimator's attributes."""
    return FitRecord.from_state(*take_old_state(attributes))
