"""What a user's scorer or metric function asks for, which its signature alone tells."""

from dataclasses import dataclass
from functools import partial
from inspect import Parameter, signature
from typing import Any, NoReturn

from numpy.typing import NDArray

from treeforge.model.decisions import Classes

_PROBABILITY_WORDS, _LABEL_WORDS = ("prob", "score"), ("pred", "label", "hat")
_MISNAMED_IN_SKLEARN = ("log_loss", "d2_log_loss_score")  # some releases call them y_pred
_SAME_FOR_BOTH_CLASSES = ("brier_score_loss", "d2_brier_score")


def parameters_of(function: Any) -> dict[str, Parameter]:
    """Its parameters. Those of a scikit-learn scorer are its metric's, with what it has set."""
    if hasattr(function, "_score_func"):
        function = partial(function._score_func, **function._kwargs)
    try:
        return dict(signature(function).parameters)
    except ValueError:  # a compiled function
        return {}


def _innermost(function: Any) -> Any:
    function = getattr(function, "_score_func", function)
    return function.func if isinstance(function, partial) else function


def name_of(function: Any) -> str:
    """What to call it in messages."""
    name = getattr(_innermost(function), "__name__", "")
    sign = "neg_" if getattr(function, "_sign", 1) < 0 else ""
    return sign + (name if name.isidentifier() else "score")


def is_scorer(function: Any) -> bool:
    """Whether it takes (estimator, X, y), and not (y_true, y_pred)."""
    if hasattr(function, "_score_func"):
        return True
    positional = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [each for each in parameters_of(function).values() if each.kind in positional]
    is_named = bool(parameters) and parameters[0].name == "estimator"
    required = {each.name for each in parameters if each.default is Parameter.empty}
    return is_named or len(required - {"sample_weight"}) > 2


def wants_probabilities(function: Any) -> bool:
    """Whether a function of classes takes probabilities, by the name of its second parameter."""
    second = "".join(list(parameters_of(function))[1:2])
    is_sklearn = getattr(_innermost(function), "__module__", "").startswith("sklearn.")
    if any(word in second.lower() for word in _PROBABILITY_WORDS):
        return True
    if is_sklearn or any(word in second.lower() for word in _LABEL_WORDS):
        return is_sklearn and name_of(function) in _MISNAMED_IN_SKLEARN
    raise ValueError(
        f"A metric's second parameter tells what it gets, but {second!r} does not. Name it y_pred "
        "for labels, or y_score for probabilities."
    )


def is_of_one_class(function: Any) -> bool:
    """Whether its value, for two classes, depends on which of them is the positive one."""
    parameters, name = parameters_of(function), name_of(function).removeprefix("neg_")
    if "pos_label" not in parameters or name in _SAME_FOR_BOTH_CLASSES:
        return False
    is_averaged = "average" in parameters and parameters["average"].default != "binary"
    return name == "average_precision_score" or not is_averaged


class Withheld:
    """The X that a scorer gets. A row was predicted by trees that no estimator holds alone."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows

    def __len__(self) -> int:
        return self._n_rows

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "A scorer may only pass X on to predict or predict_proba here, since it judges "
            "predictions that were made without each row. Give each row's cost as sample_weight, "
            "or use the scorer with sklearn.model_selection.cross_val_score."
        )

    __getitem__ = __iter__ = __array__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


@dataclass
class StandIn:
    """What a scorer takes for a fitted estimator. It notes whether it was asked for labels."""

    predictions: NDArray[Any]
    shares: Any = None
    classes: Classes | None = None
    gave_labels: bool = False

    @property
    def classes_(self) -> Any:
        """As an estimator has them."""
        classes = self.classes or ()
        return classes[0] if len(classes) == 1 else list(classes)

    def predict(self, X: Any) -> NDArray[Any]:
        """The labels or values."""
        self.gave_labels = True
        return self.predictions

    def predict_proba(self, X: Any) -> Any:
        """The probabilities."""
        if self.shares is None:
            raise ValueError("A regressor has no probabilities.")
        return self.shares

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R²."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = r2_score if self.classes is None else accuracy_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "regressor" if self.classes is None else "classifier"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))
