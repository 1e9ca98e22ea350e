"""The one way in which predictions are judged: by scorer name, scorer or metric function."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from treeforge.data.targets import decode_bytes
from treeforge.model.decisions import Classes, decide, split_outputs

_PROBABILITY_PARAMETERS = {"y_score", "y_proba", "y_prob", "proba", "probabilities", "probas_pred"}
_PROBABILITY_METRICS = {
    "average_precision_score",
    "brier_score_loss",
    "d2_brier_score",
    "d2_log_loss_score",
    "log_loss",
    "precision_recall_curve",
    "roc_auc_score",
    "roc_curve",
    "top_k_accuracy_score",
}
_LOSS_ENDINGS = ("_loss", "_error", "_deviance")


class _Regressor(RegressorMixin, BaseEstimator):
    """What a scorer takes for a fitted estimator. Its X holds the mean predictions themselves."""

    def predict(self, means: NDArray[np.float64]) -> NDArray[Any]:
        return decide(means, None)


class _Classifier(ClassifierMixin, BaseEstimator):
    """The same for classes. It notes whether it was asked for labels."""

    def __init__(self, classes: Classes, threshold: float | None) -> None:
        self.classes, self.threshold, self.gave_labels = classes, threshold, False
        self.classes_ = classes[0] if len(classes) == 1 else list(classes)

    def predict(self, means: NDArray[np.float64]) -> NDArray[Any]:
        self.gave_labels = True
        return decide(means, self.classes, self.threshold)

    def predict_proba(self, means: NDArray[np.float64]) -> Any:
        return split_outputs(means, self.classes)


def _parameters(function: Any) -> dict[str, Parameter]:
    try:
        return dict(signature(function).parameters)
    except ValueError:  # a compiled function
        return {}


def _is_scorer(function: Any) -> bool:
    """Whether it takes (estimator, X, y), and not (y_true, y_pred)."""
    positional = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [each for each in _parameters(function).values() if each.kind in positional]
    is_named = bool(parameters) and parameters[0].name == "estimator"
    return is_named or sum(each.default is Parameter.empty for each in parameters) > 2


def _wants_probabilities(function: Any) -> bool:
    """By the name of its second parameter, or since it is, or calls, a metric of probabilities."""
    inner = function.func if isinstance(function, partial) else function
    called = getattr(getattr(inner, "__code__", None), "co_names", ())
    return not (
        _PROBABILITY_PARAMETERS.isdisjoint(list(_parameters(function))[1:2])
        and _PROBABILITY_METRICS.isdisjoint((getattr(inner, "__name__", ""), *called))
    )


def _name_of(scoring: Any) -> str:
    inner = getattr(scoring, "_score_func", scoring)
    name = getattr(inner.func if isinstance(inner, partial) else inner, "__name__", "")
    sign = "neg_" if getattr(scoring, "_sign", 1) < 0 else ""
    return sign + (name if name.isidentifier() else "score")


def _named_scorer(name: str, classes: Classes | None) -> Any:
    from sklearn import metrics

    if name not in metrics.get_scorer_names():
        raise ValueError(
            f"{name!r} is not a scorer's name. sklearn.metrics.get_scorer_names() lists them."
        )
    if name == "neg_log_loss" and classes and len(classes) == 1:  # some rows may lack a class
        return metrics.make_scorer(
            metrics.log_loss,
            greater_is_better=False,
            response_method="predict_proba",
            labels=classes[0],
        )
    return metrics.get_scorer(name)


def _accuracy(y_true: NDArray[Any], y_pred: NDArray[Any], sample_weight: Any = None) -> float:
    """scikit-learn's refuses several outputs of many classes. All of a row's must be right."""
    is_right = (y_true == y_pred).reshape(len(y_true), -1).all(axis=1)
    return float(np.average(is_right, weights=sample_weight))


def _has_label(labels: NDArray[Any], label: Any) -> bool:
    return label in labels.tolist()


class Metric:
    """Judges mean predictions against encoded targets.

    Parameters
    ----------
    scoring : str, callable or None
        A scikit-learn scorer's name, a scorer `(estimator, X, y)`, or a function
        `(y_true, y_pred)`. None and True stand for accuracy, or R² in regression.
    classes : tuple of arrays, or None
        The labels of each output, as `Model.classes` and `Training.classes` hold them.

    Notes
    -----
    Scorers and functions see the real labels. Of two classes, the positive one is the metric's
    `pos_label` if that is a label, and otherwise the second.

    Examples
    --------
    >>> import numpy as np
    >>> metric = Metric("roc_auc", (np.array(["no", "yes"]),))
    >>> metric(np.array([[0], [1]]), np.array([[0.9, 0.1], [0.6, 0.4]]))
    1.0
    """

    def __init__(self, scoring: Any, classes: Classes | None) -> None:
        if scoring is None or isinstance(scoring, Real | np.bool_):
            scoring = "r2" if classes is None else "accuracy"
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                f"A metric must be a scorer's name, a scorer or a function, not {scoring!r}."
            )
        self.name = scoring if isinstance(scoring, str) else _name_of(scoring)
        self._is_named = isinstance(scoring, str)
        if self._is_named and classes:
            # All that a named scorer knows of labels is that 1 is positive. Codes suit any labels.
            is_one_first = len(classes[0]) == 2 and _has_label(classes[0][:1], 1)
            classes = tuple(np.arange(len(labels)) + is_one_first for labels in classes)
        if self._is_named:
            is_accuracy = scoring == "accuracy" and classes
            scoring = _accuracy if is_accuracy else _named_scorer(scoring, classes)
        elif classes:
            classes = tuple(map(decode_bytes, classes))
        self._function: Callable[..., Any] = scoring
        self._classes, self._is_scorer = classes, _is_scorer(scoring)

    def __call__(
        self,
        y: NDArray[Any],
        means: NDArray[np.float64],
        weights: NDArray[np.float64] | None = None,
        decision_threshold: float | None = None,
    ) -> float:
        """The metric's own value, or NaN if there is no row to judge.

        `y` is as `Training.y`, and `means` as `Predictor.means`: (rows, `Forest.width`). Rows
        whose means are NaN are left out.
        """
        if not (is_known := ~np.isnan(means[:, 0])).all():
            y, means = y[is_known], means[is_known]
            weights = None if weights is None else weights[is_known]
        if not len(y):
            return np.nan
        if weights is not None and not self.takes_weights:
            raise ValueError(f"The rows have weights, but {self.name} takes no sample_weight.")
        keywords = {} if weights is None else {"sample_weight": weights}
        return self._judge(self._stand_in(decision_threshold), y, means, keywords)

    def gain(self, *arguments: Any, **keywords: Any) -> float:
        """The same as a call, with the sign at which higher is better."""
        value = self(*arguments, **keywords)
        return value if self.greater_is_better else -value

    @cached_property
    def takes_weights(self) -> bool:
        """Whether the rows may have weights."""
        parameters = _parameters(getattr(self._function, "_score_func", self._function))
        is_open = any(each.kind == Parameter.VAR_KEYWORD for each in parameters.values())
        return is_open or "sample_weight" in parameters

    @cached_property
    def judges_labels(self) -> bool:
        """Whether it sees predicted labels, so that a decision threshold changes it."""
        if self._classes is None or not self._is_scorer:
            return self._classes is not None and not _wants_probabilities(self._function)
        stand_in = self._stand_in(None)
        self._try_out(stand_in, is_right=True)
        return stand_in.gave_labels

    @cached_property
    def greater_is_better(self) -> bool:
        """True of every scorer. A function's name tells, or else its values on an example."""
        if self._is_scorer or self._is_named or self.name.endswith("_score"):
            return True
        if self.name.endswith(_LOSS_ENDINGS):
            return False
        right, wrong = (self._try_out(self._stand_in(None), is_right) for is_right in (True, False))
        return not right < wrong

    def _stand_in(self, threshold: float | None) -> Any:
        return _Regressor() if self._classes is None else _Classifier(self._classes, threshold)

    def _try_out(self, stand_in: Any, is_right: bool) -> float:
        """The value of a few right or wrong predictions, or NaN if it refuses them."""
        if self._classes is None:
            y = np.arange(1.0, 5.0)[:, None]
            means = y if is_right else y[::-1]
        else:
            sizes = list(map(len, self._classes))
            y = np.arange(2 * max(sizes))[:, None] % sizes
            chosen = (y + (not is_right)) % sizes
            means = np.hstack(
                [0.9 * (chosen[:, [k]] == np.arange(n)) + 0.1 / n for k, n in enumerate(sizes)]
            )
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, LookupError):
            return self._judge(stand_in, y, means, {})
        return np.nan

    def _judge(self, stand_in: Any, y: NDArray[Any], means: NDArray[Any], keywords: Any) -> float:
        classes = self._classes
        if classes is not None:
            y = np.stack([labels.take(y[:, k]) for k, labels in enumerate(classes)], axis=1)
        truth = y[:, 0] if y.shape[1] == 1 else y
        if self._is_scorer:
            return float(self._function(stand_in, means, truth, **keywords))
        keywords = self._label_keywords | keywords
        if classes is None or self.judges_labels:
            return float(self._function(truth, stand_in.predict(means), **keywords))
        if len(classes) > 1:  # each output is one of several labels that a row may have
            means = np.stack([shares[:, -1] for shares in split_outputs(means, classes)], axis=1)
        elif len(classes[0]) == 2:
            means = means[:, int(not _has_label(classes[0][:1], keywords.get("pos_label")))]
        return float(self._function(truth, means, **keywords))

    @cached_property
    def _label_keywords(self) -> dict[str, Any]:
        """What a function cannot tell from the rows: the positive class, and all classes."""
        if self._classes is None or len(self._classes) > 1:
            return {}
        (labels,), parameters, keywords = self._classes, _parameters(self._function), {}
        if "pos_label" in parameters and len(labels) == 2:
            given = parameters["pos_label"].default
            is_chosen = _has_label(labels, given) or given not in (1, None, Parameter.empty)
            keywords["pos_label"] = given if is_chosen else labels.tolist()[1]
        if "labels" in parameters and parameters["labels"].default is None:
            keywords |= {} if self.judges_labels else {"labels": labels}
        return keywords
