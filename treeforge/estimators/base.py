"""What every estimator made of treeforge trees can do once it is fitted."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import column_or_1d

from treeforge.data.atomic import FilePath
from treeforge.data.schema import Schema
from treeforge.data.source import Source, bind
from treeforge.estimators.parameters import (
    CLASSIFIER_RULES,
    REGRESSOR_RULES,
    Rule,
    check_parameters,
    make_recipe,
)
from treeforge.learn.recipe import Recipe
from treeforge.learn.training import Training, encode
from treeforge.model.fitted import Model
from treeforge.predict.predictor import predict_source, predictor_of
from treeforge.progress import Verbose
from treeforge.threads import thread_count

if TYPE_CHECKING:
    from treeforge.predict.scorer import Scorer


class TreeEstimator(MultiOutputMixin, BaseEstimator):
    """A fit works on local values and ends in `_restore`, so a failed one changes nothing."""

    _rules: ClassVar[Mapping[str, tuple[Rule, ...]]]
    _is_classifier: ClassVar[bool]
    _fixed: ClassVar[Mapping[str, Any]] = {}
    """Tree parameters that the class sets itself."""
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    model_: Model
    n_jobs: int | None
    verbose: Verbose

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        self.__dict__.update(parameters)
        del self.self
        self.__dict__.pop("__class__", None)

    def _tree_parameters(self) -> dict[str, Any]:
        return {**vars(self), **self._fixed}

    def _encode(self, X: Any, y: Any) -> Training:
        check_parameters(self, self._rules)
        parameters = self._tree_parameters()
        return encode(
            X,
            y,
            self._is_classifier,
            parameters["categorical_features"],
            declared_levels=parameters["categorical_split"] == "multiway",
            n_threads=thread_count(self.n_jobs),
        )

    def _recipe(self, training: Training) -> Recipe:
        n_rows, n_classes = training.source.n_rows, training.n_classes
        return make_recipe(self._tree_parameters(), training.schema, n_rows, n_classes)

    def _restore(self, model: Model, state: Mapping[str, Any]) -> None:
        """Become fitted. `state` holds the further attributes, as `_saved_state` gives them."""
        self._become_fitted(model.schema, model.classes, model.n_outputs, state)
        self.model_ = model

    def _become_fitted(
        self, schema: Schema, classes: Any, n_outputs: int, state: Mapping[str, Any]
    ) -> None:
        fitted = {**state, "_state_names": tuple(state), "_views": {}, "n_outputs_": n_outputs}
        fitted["n_features_in_"] = len(schema.columns)
        if schema.named and all(isinstance(name, str) for name in schema.names):
            fitted["feature_names_in_"] = np.array(schema.names, dtype=object)
        if classes is not None and n_outputs == 1:
            fitted.update(classes_=classes[0], n_classes_=len(classes[0]))
        elif classes is not None:
            fitted.update(classes_=list(classes), n_classes_=np.array(list(map(len, classes))))
        own = self.__dict__
        if "_state_names" in own:
            for name in (*own["_state_names"], "feature_names_in_", "model_", "_weights"):
                own.pop(name, None)
        own.update(fitted)

    def _saved_state(self) -> dict[str, Any]:
        """The fitted attributes that do not follow from the model: numbers, text and arrays."""
        return {name: vars(self)[name] for name in self._state_names}

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_views": {}} if "_views" in state else state

    def __sklearn_is_fitted__(self) -> bool:
        return "_state_names" in vars(self)

    def _require_fit(self) -> None:
        if "_state_names" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _fitted(self) -> Model:
        self._require_fit()
        return self.model_

    def _view(self, name: str, derive: Any) -> Any:
        """Something derived from the model, on first use."""
        self._fitted()
        if name not in self._views:
            self._views[name] = derive()
        return self._views[name]

    def _bind(self, X: Any) -> Source:
        return bind(self._fitted().schema, X, type(self).__name__)

    def _leaves(self, X: Any) -> NDArray[np.intp]:
        source = self._bind(X)
        return predictor_of(self.model_).leaves(source, self.n_jobs, self.verbose).astype(np.intp)

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """The class or the value for each row of `X`. Input is checked whatever `check_input`."""
        source = self._bind(X)
        return predict_source(self.model_, source, self.n_jobs, self.verbose)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix with a 1 for each node that each row passes."""
        from scipy.sparse import csr_matrix

        from treeforge.predict.paths import Paths

        source = self._bind(X)
        leaves = predictor_of(self.model_).leaves(source, self.n_jobs, self.verbose)
        paths = self._view("paths", lambda: Paths(self.model_.forest))
        indicator = paths.indicator(leaves, thread_count(self.n_jobs))
        return indicator if get_config()["sparse_interface"] == "sparray" else csr_matrix(indicator)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the impurity that splits remove, averaged over the trees."""

        def derive() -> NDArray[np.float64]:
            trees = map(self.model_.tree, range(len(self.model_.forest)))
            total = np.sum([tree.compute_feature_importances() for tree in trees], axis=0)
            return total / total.sum() if total.any() else total

        return self._view("importances", derive).copy()

    def save(self, path: FilePath) -> None:
        """Write the fitted model to one file, which `treeforge.load` and `Scorer.load` read."""
        from treeforge.estimators.persistence import save_estimator

        save_estimator(self, path)

    def scorer(self) -> "Scorer":
        """An object that scores single rows in microseconds."""
        from treeforge.predict.scorer import Scorer

        return Scorer(self._fitted())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def warn_if_column(y: Any) -> None:
    """Give scikit-learn's warning for a column of labels where only one output is possible."""
    if getattr(y, "shape", ())[1:] == (1,):
        column_or_1d(np.empty((1, 1)), warn=True)


class TreeClassifier(ClassifierMixin, TreeEstimator):
    """A `TreeEstimator` whose leaves hold class shares."""

    _rules = CLASSIFIER_RULES
    _is_classifier = True
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's probability, in the order of `classes_`; a list for several outputs."""
        source = self._bind(X)
        return self.model_.by_output(
            predictor_of(self.model_).means(source, self.n_jobs, self.verbose)
        )

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(part) for part in shares] if isinstance(shares, list) else np.log(shares)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, TreeEstimator):
    """A `TreeEstimator` whose leaves hold numbers."""

    _rules = REGRESSOR_RULES
    _is_classifier = False
