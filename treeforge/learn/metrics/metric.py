"""Judge predictions by a scorer's name, a scorer or a metric function."""

import warnings
from contextlib import suppress
from copy import copy
from functools import partial
from inspect import Parameter
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.scalars import plain
from treeforge.data.targets import decode_bytes
from treeforge.lazy import cached_property
from treeforge.learn.metrics import callables
from treeforge.learn.metrics.totals import ClassTotals, ErrorTotals, Floats
from treeforge.model.decisions import Classes, decide, needs_pos_label, split_outputs, winners

# The scorers' names that `totals` serves, and its names for them.
_OF_NUMBERS = {
    "r2": "r2",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}
_OF_CLASSES = {"accuracy": "accuracy", "neg_log_loss": "log_loss"}
_OF_TWO_CLASSES = {"roc_auc": "auc", "neg_brier_score": "brier"}
_OF_ONE_CLASS = ("precision", "recall", "f1")
_LOSS_ENDINGS = ("_loss", "_error", "_deviance")
_TRIAL_ROWS, _RARE_TRIAL_ROWS = 100, 5


def _named_scorer(name: str) -> Any:
    from sklearn import metrics

    if name not in metrics.get_scorer_names():
        raise ValueError(
            f"{name!r} is not a scorer's name. sklearn.metrics.get_scorer_names() lists them."
        )
    return metrics.get_scorer(name)


def _with_keywords(function: Any, **keywords: Any) -> Any:
    if not hasattr(function, "_score_func"):
        return partial(function, **keywords)
    scorer = copy(function)
    scorer._kwargs = scorer._kwargs | keywords
    return scorer


class Metric:
    """Judges mean predictions against encoded targets, by the rule in docs/forests.md.

    Parameters
    ----------
    scoring : str, callable or None
        A scikit-learn scorer's name, a scorer `(estimator, X, y)`, or a function
        `(y_true, y_pred)`. None and True stand for accuracy, or R² in regression.
    classes : tuple of arrays, or None
        The labels of each output, as `Model.classes` and `Training.classes` hold them.
    positive : int or None, default=1
        As `Model.positive_class`. With None, a metric of one class needs its own `pos_label`.

    Examples
    --------
    >>> import numpy as np
    >>> metric = Metric("roc_auc", (np.array(["no", "yes"]),))
    >>> metric(np.array([[0], [1]]), np.array([[0.9, 0.1], [0.6, 0.4]]))
    1.0
    """

    def __init__(self, scoring: Any, classes: Classes | None, positive: int | None = 1) -> None:
        if scoring is None or isinstance(scoring, Real | np.bool_):
            scoring = "r2" if classes is None else "accuracy"
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                f"A metric must be a scorer's name, a scorer or a function, not {scoring!r}."
            )
        self._is_named, self._classes = isinstance(scoring, str), classes
        self._is_binary = [len(labels) for labels in classes or ()] == [2]
        self.name = self.title = scoring if self._is_named else callables.name_of(scoring)
        """The title also names the class, if the value depends on it."""
        self.positive = 1 if positive is None else positive
        """The class whose probability a decision threshold is compared with."""
        self._figure = self._own_figure() if self._is_named else None
        self._function: Any = _named_scorer(scoring) if self._is_named else scoring
        self._is_scorer = callables.is_scorer(self._function)
        self._takes_probabilities = bool(
            classes and not self._is_scorer and callables.wants_probabilities(scoring)
        )
        self._scored_class = 1
        if classes:
            # A named scorer gets the classes' positions, which suit labels of any type.
            as_seen = (lambda labels: np.arange(len(labels))) if self._is_named else decode_bytes
            self._classes = tuple(map(as_seen, classes))
            if self._is_binary:
                self._choose_class(classes[0], positive)
            self._tell_labels()

    def _own_figure(self) -> str | None:
        if self._classes is None:
            return _OF_NUMBERS.get(self.name)
        if self._is_binary and self.name in _OF_ONE_CLASS:
            return self.name
        known = _OF_CLASSES | _OF_TWO_CLASSES if self._is_binary else _OF_CLASSES
        return known.get(self.name) if len(self._classes) == 1 or self.name == "accuracy" else None

    def _choose_class(self, labels: NDArray[Any], positive: int | None) -> None:
        """Take the metric's own `pos_label` if it has set one, and else give it the model's."""
        assert self._classes is not None
        seen, function = self._classes[0].tolist(), self._function
        parameter = callables.parameters_of(function).get("pos_label")
        own = None if parameter is None or self._is_named else parameter.default
        if own not in (1, None, Parameter.empty):
            if own not in seen:
                raise ValueError(f"{self.name} has pos_label={own!r}, but the classes are {seen}.")
            self._scored_class = seen.index(own)
            self.positive = self._scored_class if positive is None else positive
        elif getattr(function, "_kwargs", getattr(function, "keywords", {})).get("pos_label") == 1:
            self._scored_class = int(seen[0] != 1)
        elif callables.is_of_one_class(function) or self.name.endswith("_likelihood_ratio"):
            if positive is None:
                raise needs_pos_label(f"The metric {self.name}", labels)
            self._scored_class = positive
            if not self._is_named:
                self._function = _with_keywords(function, pos_label=seen[positive])
        else:
            is_averaged = "average" in callables.parameters_of(function)
            if parameter is not None and not (self._is_named or is_averaged):
                self._function = _with_keywords(function, pos_label=seen[1])
            return
        self.title = f"{self.name} of {plain(labels[self._scored_class])!r}"

    def _tell_labels(self) -> None:
        """A metric of probabilities cannot tell all classes from rows that lack some."""
        assert self._classes is not None
        labels = callables.parameters_of(self._function).get("labels")
        is_open = labels is not None and labels.default is None
        if self._takes_probabilities and len(self._classes) == 1 and is_open:
            self._function = partial(self._function, labels=self._classes[0])

    def __call__(
        self,
        y: NDArray[Any],
        means: Floats,
        weights: Floats | None = None,
        decision_threshold: float | None = None,
    ) -> float:
        """The metric's own value, or NaN if there is no row to judge.

        `y` is as `Training.y`, and `means` as `Predictor.means`: (rows, `Forest.width`). Rows
        whose means are NaN are left out.
        """
        if not (is_known := ~np.isnan(means[:, 0])).all():
            y, means = y[is_known], means[is_known]
            weights = None if weights is None else weights[is_known]
        if not len(y) or (weights is not None and not weights.any()):
            return np.nan
        self.check_weights(weights)
        if self._figure is None:
            return self._call(y, self._stand_in(means, decision_threshold), weights)
        value = self._add_up(self._figure, y, means, weights, decision_threshold)
        return -value if self.name.startswith("neg_") else value

    def gain(self, *arguments: Any, **keywords: Any) -> float:
        """The same as a call, with the sign at which higher is better."""
        value = self(*arguments, **keywords)
        return value if self.greater_is_better else -value

    def worst_gain(self, y: NDArray[Any], weights: Floats | None) -> float:
        """The gain of being sure of a wrong class in every row. Numbers can always be worse."""
        if self._classes is not None:
            with suppress(ValueError, LookupError), warnings.catch_warnings(action="ignore"):
                return self.gain(y, self._shares(y + 1, 1.0), weights)
        return -np.inf

    def check_weights(self, weights: Floats | None) -> None:
        """Refuse weights that the metric would not count."""
        if weights is not None and not self._takes_weights:
            raise ValueError(f"The rows have weights, but {self.name} takes no sample_weight.")

    @cached_property
    def _takes_weights(self) -> bool:
        parameters = callables.parameters_of(self._function)
        is_open = any(each.kind == Parameter.VAR_KEYWORD for each in parameters.values())
        return is_open or "sample_weight" in parameters

    @cached_property
    def _needs_weights(self) -> bool:
        parameter = callables.parameters_of(self._function).get("sample_weight")
        return parameter is not None and parameter.default is Parameter.empty

    @cached_property
    def judges_labels(self) -> bool:
        """Whether it sees predicted labels, so that a decision threshold changes it."""
        if self._classes is None or not self._is_scorer:
            return self._classes is not None and not self._takes_probabilities
        y = self._trial_classes()
        stand_in = self._stand_in(self._shares(y), None)
        self._try_out(y, stand_in)
        return stand_in.gave_labels

    @cached_property
    def greater_is_better(self) -> bool:
        """True of every scorer. A function's name tells, or else its values on an example."""
        if self._is_scorer or self.name.endswith("_score"):
            return True
        if self.name.endswith(_LOSS_ENDINGS):
            return False
        if self._classes is None:
            y = np.arange(1.0, 5.0)[:, None]
            trials = y, y[::-1]
        else:
            y = self._trial_classes()
            trials = self._shares(y), self._shares(y + 1)
        right, wrong = (self._try_out(y, self._stand_in(means, None)) for means in trials)
        return not right < wrong

    @cached_property
    def ignores_some_errors(self) -> bool:
        """Whether a class can be given to all rows, or to just one, at no cost to the metric."""
        if self.name == "positive_likelihood_ratio":  # perfect predictions do not define it
            return True
        sign, rows = 1 if self.greater_is_better else -1, np.arange(_TRIAL_ROWS)[:, None]
        for rare in 0, 1:
            y, everywhere, once = (
                np.where(rows < n, rare, 1 - rare) for n in (_RARE_TRIAL_ROWS, _TRIAL_ROWS, 1)
            )
            perfect, *others = (
                sign * self._try_out(y, self._stand_in(self._shares(predicted), None))
                for predicted in (y, everywhere, once)
            )
            if any(other >= perfect for other in others):
                return True
        return False

    def _sizes(self) -> list[int]:
        return [len(labels) for labels in self._classes or ()]

    def _trial_classes(self) -> NDArray[Any]:
        return np.arange(2 * max(self._sizes()))[:, None] % self._sizes()

    def _shares(self, chosen: NDArray[Any], certainty: float = 0.9) -> Floats:
        """Means that favour the `chosen` classes, which are counted round past the last."""
        return np.hstack(
            [
                certainty * (chosen[:, [output]] % size == np.arange(size)) + (1 - certainty) / size
                for output, size in enumerate(self._sizes())
            ]
        )

    def _try_out(self, y: NDArray[Any], stand_in: callables.StandIn) -> float:
        """The value of a few made-up predictions, or NaN if it refuses them."""
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, LookupError):
            return self._call(y, stand_in, None)
        return np.nan

    def _add_up(
        self, figure: str, y: NDArray[Any], means: Floats, weights: Any, threshold: float | None
    ) -> float:
        if self._classes is None:
            by_output = [ErrorTotals() for _ in y.T]
            for output, errors in enumerate(by_output):
                errors.add(y[:, output], means[:, output], weights)
            return float(np.mean([errors.figures()[figure] for errors in by_output]))
        if len(self._classes) > 1:  # accuracy, for which all of a row's outputs must be right
            is_right = (decide(means, self._classes) == y).all(axis=1)
            return float(np.average(is_right, weights=weights))
        totals = ClassTotals(means.shape[1], ranks=figure == "auc", capacity=len(y))
        totals.add(y[:, 0], winners(means, threshold, self.positive), means, weights)
        if figure in _OF_ONE_CLASS:  # scikit-learn too gives 0 for a share of no rows
            return float(np.nan_to_num(totals.figures_of(self._scored_class)[figure]))
        return totals.figures()[figure]

    @property
    def _swaps_classes(self) -> bool:
        """All that a named scorer knows of labels is that 1 is positive."""
        return self._is_named and self._scored_class == 0

    def _stand_in(self, means: Floats, threshold: float | None) -> callables.StandIn:
        predictions = decide(means, self._classes, threshold, self.positive)
        if self._classes is None:
            return callables.StandIn(predictions)
        if self._swaps_classes:
            predictions, means = 1 - predictions, means[:, ::-1]
        return callables.StandIn(predictions, split_outputs(means, self._classes), self._classes)

    def _call(self, y: NDArray[Any], stand_in: callables.StandIn, weights: Floats | None) -> float:
        if weights is None and self._needs_weights:
            weights = np.ones(len(y))
        keywords = {} if weights is None else {"sample_weight": weights}
        if self._classes is not None:
            y = 1 - y if self._swaps_classes else y
            y = np.stack([labels.take(y[:, k]) for k, labels in enumerate(self._classes)], axis=1)
        truth, found = y[:, 0] if y.shape[1] == 1 else y, stand_in.predictions
        if self._is_scorer:
            return float(self._function(stand_in, callables.Withheld(len(y)), truth, **keywords))
        if self._takes_probabilities:
            found = stand_in.shares
            if isinstance(found, list):  # each output is one of several labels that a row may have
                found = np.stack([shares[:, -1] for shares in found], axis=1)
            elif self._is_binary:
                found = found[:, self._scored_class]
        return float(self._function(truth, found, **keywords))
