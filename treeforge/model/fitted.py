"""A fitted model: trees, the columns that they read, and the labels that they predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.lazy import cached_property
from treeforge.model import decisions
from treeforge.model.finish import Finish
from treeforge.model.forest import Forest
from treeforge.model.packing import unpack
from treeforge.model.tree import Tree
from treeforge.model.weighting import Weighting


@dataclass(frozen=True, eq=False)
class Model:
    """All that prediction needs. A fitted estimator holds one as `model_`.

    A row's mean is the sum of the trees' leaves, in tree order, divided by their number. Its answer
    is that mean after the `finish`: values, or the probabilities of classes.
    """

    schema: Schema
    forest: Forest
    classes: tuple[NDArray[Any], ...] | None
    """The sorted labels of each output; None in regression."""
    hard_voting: bool = False
    """Whether a tree gives 1 to its first most likely class, in place of its shares."""
    decision_threshold: float | None = None
    """The positive class is predicted if its probability is at least this.

    With None the likeliest class is, and ties go to the first.
    """
    weighting: Weighting | None = None
    """How the rows of the fit were weighted; None if all weighed the same."""
    monotonic: bool = False
    """Whether monotonic constraints bounded the nodes' predictions."""
    directions: tuple[int, ...] = ()
    """Those constraints, by column, if a tree that is pruned must be fitted to them again."""
    observed: NDArray[np.float64] | None = None
    """In a single monotonic tree, each node's own value, or own share of the second class."""
    smoothed: bool = False
    """Whether the nodes' predictions were shrunk or scaled, and so are not their rows' own."""
    finish: Finish | None = None
    """From the mean of the trees to the answer; None if the mean is the answer."""
    positive_class: int | None = 1
    """The position of the positive one of two classes; None if that is not known."""

    def __post_init__(self) -> None:
        if self.finish is not None:
            leaf, answer = self.forest.width, self.finish.width
            if (self.finish.n_inputs, answer) != (leaf, self.width):
                raise ValueError(
                    f"The finish turns {self.finish.n_inputs} number(s) into {answer}, but a leaf "
                    f"holds {leaf} and an answer needs {self.width}."
                )
        positive = self.positive_class
        if positive not in (None, 0, 1):
            raise ValueError(f"positive_class must be None, 0 or 1, not {positive!r:.20}.")
        object.__setattr__(self, "positive_class", None if positive is None else int(positive))
        threshold = decisions.check_threshold(self.decision_threshold, self.classes, positive)
        object.__setattr__(self, "decision_threshold", threshold)

    def __getstate__(self) -> dict[str, Any]:
        """For skops; pickles go through `model.pickling`. What was derived holds addresses."""
        return {name: value for name, value in vars(self).items() if name != "derived"}

    def __deepcopy__(self, memo: Any) -> "Model":
        return self  # nothing changes it

    @property
    def output_widths(self) -> tuple[int, ...]:
        """The columns that each output has in an answer: its classes, or else 1."""
        if self.classes is not None:
            return tuple(map(len, self.classes))
        return (1,) * (self.finish or self.forest).width

    @property
    def width(self) -> int:
        """The columns of an answer. Those of a leaf are `forest.width`."""
        return sum(self.output_widths)

    @property
    def n_outputs(self) -> int:
        """The number of outputs, as a rule one for each target."""
        return (self.finish or self.forest).width if self.classes is None else len(self.classes)

    @property
    def shown_class(self) -> int:
        """The position of the one of two classes that stands for both: the positive, if known."""
        return 1 if self.positive_class is None else self.positive_class

    @cached_property
    def derived(self) -> dict[str, Any]:
        """Room for what other packages derive from the trees, such as fast layouts.

        Models that differ only in how they decide share it.
        """
        return {}

    def tree(self, index: int = 0) -> Tree:
        """One tree as readable arrays, made anew on each call."""
        return unpack(self.forest, index)

    def with_decision(self, threshold: float | None, positive_class: int | None) -> "Model":
        """The same trees, and all that was derived from them, deciding in another way."""
        model = replace(self, decision_threshold=threshold, positive_class=positive_class)
        vars(model)["derived"] = self.derived
        return model

    def with_finish(self, function: Callable[[Any], Any]) -> "Model":
        """The same trees, finished by `function` of one row's mean. See `Finish.trace`."""
        return replace(self, finish=Finish.trace(function, self.forest.width))

    def finished(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """The answers for means of the trees, which lie along the last axis."""
        return means if self.finish is None else self.finish(means)

    def by_output(self, answers: NDArray[np.float64]) -> Any:
        """A classifier's answers as probabilities: a list of arrays for several outputs."""
        return decisions.split_outputs(answers, self.classes or ())

    def winners(self, answers: NDArray[np.float64]) -> NDArray[np.intp]:
        """The position of each row's class, for a classifier of one output."""
        return decisions.winners(answers, self.decision_threshold, self.positive_class)

    def decide(self, answers: NDArray[np.float64]) -> NDArray[Any]:
        """The labels or values that answers stand for."""
        return decisions.decide(answers, self.classes, self.decision_threshold, self.positive_class)


def model_of(fitted: Any) -> Model:
    """The `Model` of a fitted estimator; a `Model` stands for itself."""
    model = fitted if isinstance(fitted, Model) else getattr(fitted, "model_", None)
    if isinstance(model, Model):
        return model
    name = type(fitted).__name__
    if not type(fitted).__module__.startswith("treeforge."):
        raise TypeError(
            f"Expected a fitted treeforge model, not {name}. Of a search, pass best_estimator_; "
            "of a pipeline, its last step. "
            "treeforge.from_sklearn converts scikit-learn's trees and forests."
        )
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(fitted)
    raise TypeError(f"This {name} is not made of treeforge trees.")
