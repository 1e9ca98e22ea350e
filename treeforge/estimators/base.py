"""What every estimator made of treeforge trees can do."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import column_or_1d

from treeforge._jit.logarithm import logs
from treeforge.data.atomic import FilePath
from treeforge.data.describing import columns_html, columns_table
from treeforge.data.scalars import plain
from treeforge.data.schema import Schema
from treeforge.data.source import Source, bind, encode_training
from treeforge.data.targets import decode_bytes, encode_classes, encode_numbers, refuse_identifiers
from treeforge.estimators.parameters import (
    CLASSIFIER_RULES,
    REGRESSOR_RULES,
    TREE_DEFAULTS,
    Rule,
    check_values,
    make_recipe,
)
from treeforge.estimators.record import (
    FitRecord,
    FittedAttribute,
    record_from_pickle,
    record_to_pickle,
    recorded,
)
from treeforge.explain.checking import warn_if_broken
from treeforge.learn.metrics import Metric
from treeforge.learn.recipe import Recipe
from treeforge.learn.training import Training
from treeforge.model.decisions import check_threshold, positive_class
from treeforge.model.fitted import Model
from treeforge.model.pickling import is_public, reduce_public
from treeforge.model.upgrading import take_old_state
from treeforge.predict.importances import feature_importances
from treeforge.predict.predictor import predict_source, predictor_of
from treeforge.progress import Verbose
from treeforge.threads import thread_count

if TYPE_CHECKING:
    from treeforge.predict.scorer import Scorer


class NotMadeOfTreesError(TypeError, AttributeError):
    """Raised by what only an estimator with a `model_` can do."""


class TreeEstimator(BaseEstimator):
    """A fit works on local values and ends in `adopt`, so a failed one changes nothing."""

    _rules: ClassVar[Mapping[str, tuple[Rule, ...]]] = REGRESSOR_RULES
    """What each parameter may be."""
    _fixed: ClassVar[Mapping[str, Any]] = {}
    """Tree parameters that the class sets itself. Those that it lacks are `TREE_DEFAULTS`."""
    _is_classifier: ClassVar = False
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    _record: FitRecord | None = None
    _views: dict[str, Any]
    random_state: Any
    n_jobs: int | None
    verbose: Verbose
    interaction_cst: Any = None  # also for older pickles, which lack it

    target_name_ = recorded("target_name", "The target's column, if the command line fitted it.")

    def _store(self, parameters: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        self.__dict__.update(parameters)
        del self.self
        self.__dict__.pop("__class__", None)

    def tree_parameters(self) -> dict[str, Any]:
        """The parameters by which its trees grow, with those that its class fixes.

        Returns
        -------
        dict
            By the names that `DecisionTreeClassifier` and `DecisionTreeRegressor` use.
        """
        parameters = {**TREE_DEFAULTS, **vars(self), **self._fixed}
        parameters.pop("_record", None)
        parameters.pop("_views", None)
        return parameters

    def check_parameters(self) -> None:
        """Raise a ValueError that names the first parameter whose value is not allowed."""
        check_values(vars(self), self._rules, type(self).__name__)

    def encode(self, X: Any, y: Any) -> Training:
        """The first step of a fit: check the parameters and the data, and encode the data.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        Training
            The rows, as any number of fits can use them.
        """
        self.check_parameters()
        parameters, n_threads = self.tree_parameters(), thread_count(self.n_jobs)
        keeps_declared = parameters["categorical_split"] == "multiway"
        table = encode_training(X, parameters["categorical_features"], keeps_declared, n_threads)
        return self._training(*table, y, n_threads)

    def _training(self, schema: Schema, source: Source, y: Any, n_threads: int = 1) -> Training:
        return Training(schema, source, self._targets(y, source.n_rows), None, n_threads)

    def _targets(self, y: Any, n_rows: int) -> NDArray[np.float64]:
        """`y`, checked, as a C-ordered array of shape (rows, columns)."""
        return encode_numbers(y, n_rows)

    def _decision(self, training: Training) -> dict[str, Any]:
        """The fields of a `Model` that tell how a classifier of these rows decides."""
        return {"decision_threshold": None, "positive_class": None}

    def _recipe(self, training: Training) -> Recipe:
        return make_recipe(self.tree_parameters(), training)

    def _fit_metric(self, scoring: Any, training: Training) -> Metric:
        return Metric(scoring, training.classes, self._decision(training)["positive_class"])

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

    def _bind(self, X: Any) -> Source:
        return bind(self.model_.schema, X, type(self).__name__)

    def _leaves(self, X: Any) -> NDArray[np.intp]:
        source = self._bind(X)
        return predictor_of(self.model_).leaves(source, self.n_jobs, self.verbose, np.intp)

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """The class or the value for each row.

        Parameters
        ----------
        X : frame, array or sparse matrix
            The columns of the fit. A frame's are matched by name.
        check_input : bool, default=True
            Accepted as in scikit-learn. The input is always checked.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[1], [5]], ["low", "high"]).predict([[4]]).tolist()
        ['high']
        """
        source, model = self._bind(X), self.model_
        predictions = predict_source(model, source, self.n_jobs, self.verbose)
        warn_if_broken(model, source)
        return predictions

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """The nodes that each row passes.

        Parameters
        ----------
        X, check_input
            As for `predict`.

        Returns
        -------
        sparse matrix of shape (rows, nodes)
            A 1 for each node on a row's path.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [5]], [0, 1]).decision_path([[4]]).toarray().tolist()
        [[1, 0, 1]]
        """
        from treeforge.predict.paths import Paths

        source = self._bind(X)
        leaves = predictor_of(self.model_).leaves(source, self.n_jobs, self.verbose)
        paths = self._view("paths", lambda: Paths(self.model_.forest))
        return as_configured(paths.indicator(leaves, thread_count(self.n_jobs)))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the impurity that splits remove, averaged over the trees."""
        forest, n_threads = self.model_.forest, thread_count(self.n_jobs)
        if (kept := self.fit_record_.importances) is not None:
            return kept.copy()
        return self._view("importances", lambda: feature_importances(forest, n_threads)).copy()

    def save(self, path: FilePath) -> None:
        """Write the fitted model to one file, which `treeforge.load` and `Scorer.load` read.

        Parameters
        ----------
        path : str or path
            Where to write. An earlier file is replaced whole or not at all.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from treeforge import DecisionTreeRegressor
        >>> with TemporaryDirectory() as folder:
        ...     DecisionTreeRegressor().fit([[1], [5]], [0, 1]).save(f"{folder}/model.tforge")
        """
        from treeforge.estimators.persistence import save_estimator

        save_estimator(self, path)

    def scorer(self) -> "Scorer":
        """An object that scores single rows in microseconds.

        Returns
        -------
        Scorer
            It keeps the trees and the decision threshold that the estimator has now.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [5]], [10, 50]).scorer().predict_one([4])
        50.0
        """
        from treeforge.predict.scorer import Scorer

        return Scorer(self.model_)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted estimator also shows its columns."""
        bundle = self._picture(**options)
        if "text/html" in bundle and hasattr(self, "model_"):
            bundle["text/html"] += columns_html(self.model_.schema)
        return bundle

    def _picture(self, **options: Any) -> dict[str, str]:
        return super()._repr_mimebundle_(**options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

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
            self.adopt(FitRecord.from_state(*take_old_state(state)))
        elif "_record" in state:
            self.adopt(record_from_pickle(*state.pop("_record")))
        self.__dict__.update(state)


def as_configured(array: Any) -> Any:
    """A sparse array as it is, or as the matrix that scikit-learn's configuration asks for."""
    from scipy.sparse import csr_matrix

    wants_array = get_config().get("sparse_interface") == "sparray"  # from scikit-learn 1.9
    return array if wants_array else csr_matrix(array)


def warn_if_column(y: Any) -> None:
    """Give scikit-learn's warning for a column of labels where only one output is possible."""
    if getattr(y, "shape", ())[1:] == (1,):
        column_or_1d(np.empty((1, 1)), warn=True)


class TreeClassifier(ClassifierMixin, MultiOutputMixin, TreeEstimator):
    """A `TreeEstimator` whose leaves hold class shares."""

    _rules = CLASSIFIER_RULES
    _is_classifier = True
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    decision_threshold: float | None = None  # also for older pickles, which lack them
    pos_label: Any = None

    @FittedAttribute
    def classes_(self) -> Any:
        """The sorted labels; a list of them for several outputs."""
        classes = self.fit_record_.model.classes or ()
        return classes[0] if len(classes) == 1 else list(classes)

    @FittedAttribute
    def n_classes_(self) -> Any:
        """The number of classes; an array for several outputs."""
        sizes = [len(labels) for labels in self.fit_record_.model.classes or ()]
        return sizes[0] if len(sizes) == 1 else np.array(sizes)

    @property
    def decision_threshold_(self) -> float | None:
        """The probability from which `predict` gives `pos_label_`; None for the likeliest."""
        classes = self.fit_record_.model.classes
        return check_threshold(self._threshold(), classes, self._positive_class())

    @property
    def pos_label_(self) -> Any:
        """The positive one of two classes; None if nothing tells which it is."""
        classes, position = self.fit_record_.model.classes or (), self._positive_class()
        is_binary = [len(labels) for labels in classes] == [2]
        return plain(classes[0][position]) if is_binary and position is not None else None

    def _training(self, schema: Schema, source: Source, y: Any, n_threads: int = 1) -> Training:
        codes, classes = encode_classes(y, source.n_rows)
        refuse_identifiers(classes, source.n_rows)
        training = Training(schema, source, codes, tuple(classes), n_threads)
        self._decision(training)  # a wrong threshold or pos_label fails before any tree grows
        return training

    def _decision(self, training: Training) -> dict[str, Any]:
        positive = positive_class(self.pos_label, training.classes, training.y)
        threshold = check_threshold(self.decision_threshold, training.classes, positive)
        return {"decision_threshold": threshold, "positive_class": positive}

    def _positive_class(self) -> int | None:
        record = self.fit_record_
        if self.pos_label is None:
            return record.model.positive_class
        position = positive_class(self.pos_label, record.model.classes)
        if position != record.model.positive_class and record.chosen_threshold is not None:
            raise ValueError(
                f"The fit chose a decision threshold for the other class than {self.pos_label!r}. "
                "Fit again with this pos_label."
            )
        return position

    def _threshold(self) -> Any:
        given = self.decision_threshold
        return self.fit_record_.chosen_threshold if given is None else given

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's probability, in the order of `classes_`.

        Parameters
        ----------
        X, check_input
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes), or a list of them for several outputs

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[1], [1], [5]], [0, 1, 1]).predict_proba([[1]]).tolist()
        [[0.5, 0.5]]
        """
        source, model = self._bind(X), self.model_
        means = predictor_of(model).answers(source, self.n_jobs, self.verbose)
        warn_if_broken(model, source)
        return model.by_output(means)

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes), or a list of them for several outputs

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[1], [5]], [0, 1]).predict_log_proba([[1]]).tolist()
        [[0.0, -inf]]
        """
        shares = self.predict_proba(X)
        return list(map(logs, shares)) if isinstance(shares, list) else logs(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`.

        Parameters
        ----------
        X
            As for `predict`.
        y : array-like of shape (rows,) or (rows, outputs)
            The true labels.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.

        Returns
        -------
        float

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> DecisionTreeClassifier().fit([[1], [5]], ["a", "b"]).score([[0], [2]], ["a", "b"])
        0.5
        """
        from sklearn.metrics import accuracy_score

        predicted = decode_bytes(self.predict(X))
        return accuracy_score(decode_bytes(y), predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TreeRegressor(RegressorMixin, MultiOutputMixin, TreeEstimator):
    """A `TreeEstimator` that predicts the numbers in `y`."""
