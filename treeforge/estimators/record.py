"""All that a fit leaves behind, in one record, and the attributes that show its parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.learn.draws import Draws
from treeforge.model.fitted import Model

if TYPE_CHECKING:
    from treeforge.estimators.foreign_bag import ForeignBag

# What files and pickles call each field.
_SAVED_NAMES = {
    "max_features": "max_features_",
    "oob_score": "oob_score_",
    "oob_curve": "_oob_curve",
    "oob_rows": "oob_rows_",
    "member_features": "_features",
    "calibration": "_kept_targets",
    "sampling_rate": "sampling_rate_",
    "importances": "feature_importances_",
    "target_name": "target_name_",
    "chosen_threshold": "_chosen_threshold",
}


def _saved_names(predictor: "Model | ForeignBag") -> dict[str, str]:
    by_row = "oob_prediction_" if predictor.classes is None else "oob_decision_function_"
    return _SAVED_NAMES | {"oob_predictions": by_row}


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
    """The fitted state of an estimator. A field that does not apply is None."""

    model: "Model | ForeignBag"
    """What predicts: treeforge's trees, or the members of any other bag."""
    max_features: int | None = None
    """The features that a node of a single tree draws."""
    draws: Draws | None = None
    """How all members drew their rows, if one rule covers them."""
    member_features: list[list[int]] | None = None
    """The columns that each bagged tree drew."""
    calibration: Mapping[str, NDArray[Any]] | None = None
    """What quantiles are read from: `fit_quantiles`' arrays or, from 0.3.0, the targets by leaf."""
    oob_score: float | None = None
    oob_predictions: NDArray[np.float64] | None = None
    oob_curve: NDArray[np.float64] | None = None
    oob_rows: int | None = None
    """The rows behind `oob_score`, where Dask judged a sample of them."""
    sampling_rate: float | None = None
    """The share of a Dask frame's rows that a tree drew."""
    importances: NDArray[np.float64] | None = None
    """`feature_importances_`, where they do not follow from the model's own nodes."""
    target_name: Any = None
    chosen_threshold: float | None = None
    """The decision threshold that the fit chose. The estimator's parameter overrides it."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """A subclass's own results: dicts, lists, scalars and arrays, which a model file can hold."""

    def to_state(self, with_weights: bool = False) -> dict[str, Any]:
        """All but the model, as plain values. A file does without the rows' weights and groups."""
        state = {saved: getattr(self, name) for name, saved in _saved_names(self.model).items()}
        state["_draws"] = self.draws and self.draws.to_state(with_weights)
        return {**self.extras, **{name: part for name, part in state.items() if part is not None}}

    @classmethod
    def from_state(cls, model: "Model | ForeignBag", state: Mapping[str, Any]) -> "FitRecord":
        """The inverse of `to_state`."""
        extras = {**state}
        fields = {name: extras.pop(saved, None) for name, saved in _saved_names(model).items()}
        draws = Draws.from_state(extras.pop("_draws")) if "_draws" in extras else None
        return cls(model, draws=draws, extras=extras, **fields)


class FittedAttribute:
    """A property that is absent before the fit and while it is None. A script may assign to it."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read, self.__doc__ = read, read.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if (value := self._read(estimator)) is None:
            raise AttributeError(
                f"{type(estimator).__name__!r} object has no attribute {self.name!r}"
            )
        return value


def recorded(field_name: str, meaning: str) -> Any:
    """The attribute that shows a field of the estimator's record."""
    attribute = FittedAttribute(lambda estimator: getattr(estimator.fit_record_, field_name))
    attribute.__doc__ = meaning
    return attribute


def extra(meaning: str) -> Any:
    """The attribute that shows the entry of its own name in the record's `extras`."""
    attribute: FittedAttribute = FittedAttribute(
        lambda estimator: estimator.fit_record_.extras.get(attribute.name)
    )
    attribute.__doc__ = meaning
    return attribute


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
