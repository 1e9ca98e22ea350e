"""A fitted model: trees, the columns that they read, and the labels that they predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.model import decisions
from treeforge.model.forest import Forest
from treeforge.model.packing import unpack
from treeforge.model.tree import Tree
from treeforge.model.weighting import Weighting


@dataclass(frozen=True, eq=False)
class Model:
    """All that prediction needs. A fitted estimator holds one as `model_`.

    A row's means are the sum of the trees' predictions, in tree order, divided by their number.
    """

    schema: Schema
    forest: Forest
    classes: tuple[NDArray[Any], ...] | None
    """The sorted labels of each output; None in regression."""
    hard_voting: bool = False
    """Whether a tree gives 1 to its first most likely class, in place of its shares."""
    decision_threshold: float | None = None
    """The second of two classes is predicted if its probability is at least this.

    With None the likeliest class is, and ties go to the first.
    """
    weighting: Weighting | None = None
    """How the rows of the fit were weighted; None if all weighed the same."""
    monotonic: bool = False
    """Whether monotonic constraints bounded the nodes' predictions."""
    smoothed: bool = False
    """Whether the nodes' predictions were shrunk or scaled, and so are not their rows' own."""

    def __post_init__(self) -> None:
        threshold = decisions.check_threshold(self.decision_threshold, self.classes)
        object.__setattr__(self, "decision_threshold", threshold)

    def __reduce__(self) -> tuple[Any, ...]:
        from treeforge.model.pickling import reduce_model

        return reduce_model(self)

    def __getstate__(self) -> dict[str, Any]:
        """For skops, which passes over `__reduce__`. What was derived holds addresses."""
        return {name: value for name, value in vars(self).items() if name != "derived"}

    def __deepcopy__(self, memo: Any) -> "Model":
        return self  # nothing changes it

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return len(self.forest.n_classes)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """Room for what other packages derive from the trees, such as fast layouts.

        Models that differ only in `decision_threshold` share it.
        """
        return {}

    def tree(self, index: int = 0) -> Tree:
        """One tree as readable arrays, made anew on each call."""
        return unpack(self.forest, index)

    def with_threshold(self, decision_threshold: float | None) -> "Model":
        """The same trees, and all that was derived from them, deciding by another threshold."""
        model = replace(self, decision_threshold=decision_threshold)
        vars(model)["derived"] = self.derived
        return model

    def by_output(self, means: NDArray[np.float64]) -> Any:
        """A classifier's means as probabilities: a list of arrays for several outputs."""
        return decisions.split_outputs(means, self.classes or ())

    def winners(self, means: NDArray[np.float64]) -> NDArray[np.intp]:
        """The position of each row's class, for a classifier of one output."""
        return decisions.winners(means, self.decision_threshold)

    def decide(self, means: NDArray[np.float64]) -> NDArray[Any]:
        """The labels or values that mean predictions stand for."""
        return decisions.decide(means, self.classes, self.decision_threshold)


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
