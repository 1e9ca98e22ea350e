"""How an estimator holds its fitted state, and the attributes that follow from it."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from treeforge.data.describing import columns_table
from treeforge.estimators.display import columns_html
from treeforge.estimators.pickling import record_from_pickle, record_to_pickle, take_old_record
from treeforge.estimators.record import FitRecord, FittedAttribute, recorded
from treeforge.model.fitted import Model
from treeforge.model.pickling import is_public, reduce_public


class NotMadeOfTreesError(TypeError, AttributeError):
    """Raised by what only an estimator with a `model_` can do."""


class RecordKeeper(BaseEstimator):
    """A fit works on local values and ends in `adopt`, so a failed one changes nothing."""

    _record: FitRecord | None = None
    _views: dict[str, Any]

    def adopt(self, record: FitRecord) -> Self:
        """Become fitted, with `record` in place of any earlier fit. For code that extends a fit.

        Parameters
        ----------
        record : FitRecord
            From `complete`, or from the `fit_record_` of another estimator.

        Returns
        -------
        self
        """
        own, kind = self.__dict__, type(self)
        for name in [name for name in own if name[-1] == "_"]:
            if isinstance(getattr(kind, name, None), FittedAttribute):
                del own[name]
        self._record, self._views = record, {}
        return self

    @property
    def fit_record_(self) -> FitRecord:
        """All fitted state, as one immutable record. For code that extends treeforge."""
        if self._record is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._record

    @property
    def model_(self) -> Model:
        """The trees, their columns and classes, and the rule for deciding now in force."""
        model = self.fit_record_.model
        if not isinstance(model, Model):
            raise self._not_trees(model.members[0])
        threshold, positive = self._threshold(), self._positive_class()
        if threshold is model.decision_threshold and positive == model.positive_class:
            return model
        cached = self._views.get("model")
        is_current = self._views.get("threshold") is threshold
        if cached is None or not is_current or cached.positive_class != positive:
            self._views.update(model=model.with_decision(threshold, positive), threshold=threshold)
        return self._views["model"]

    @FittedAttribute
    def n_features_in_(self) -> int:
        """The number of columns in the fit."""
        return len(self.fit_record_.model.schema.columns)

    @FittedAttribute
    def feature_names_in_(self) -> Any:
        """The names of the columns, if they were a frame's and are all text."""
        schema = self.fit_record_.model.schema
        is_named = schema.named and all(isinstance(name, str) for name in schema.names)
        return self._view("names", lambda: np.array(schema.names, object)) if is_named else None

    @FittedAttribute
    def n_outputs_(self) -> int:
        """The number of targets."""
        return self.fit_record_.model.n_outputs

    @property
    def columns_(self) -> Any:
        """A DataFrame of each column's `kind`, `categories`, `low`, `high` and `missing` share."""
        return columns_table(self.model_.schema)

    target_name_ = recorded("target_name", "The target's column, if the command line fitted it.")

    def _threshold(self) -> Any:
        return None

    def _positive_class(self) -> int | None:
        return self.fit_record_.model.positive_class

    def _not_trees(self, member: Any) -> NotMadeOfTreesError:
        return NotMadeOfTreesError(
            f"This needs a bag of treeforge's CART or ID3 trees, but this one holds "
            f"{type(member).__name__}. Use its estimators_, and pickle to store it."
        )

    def _view(self, name: str, derive: Callable[[], Any]) -> Any:
        """Something derived from the record, on first use."""
        _ = self.fit_record_
        if name not in self._views:
            self._views[name] = derive()
        return self._views[name]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted estimator also shows its columns."""
        bundle = self._picture(**options)
        if "text/html" in bundle and hasattr(self, "model_"):
            bundle["text/html"] += columns_html(self.model_.schema)
        return bundle

    def _picture(self, **options: Any) -> dict[str, str]:
        return super()._repr_mimebundle_(**options)

    def __sklearn_is_fitted__(self) -> bool:
        return self._record is not None

    def __reduce_ex__(self, protocol: Any) -> Any:
        if is_public(self):
            return *reduce_public(self), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_views"}
        if self._record is not None:
            state["_record"] = record_to_pickle(self._record)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_state_names" in state:
            self.adopt(take_old_record(state))
        elif "_record" in state:
            self.adopt(record_from_pickle(*state.pop("_record")))
        self.__dict__.update(state)
