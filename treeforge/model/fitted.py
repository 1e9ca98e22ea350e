"""A fitted model: trees, the columns that they read, and the labels that they answer with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.data.schema import Schema
from treeforge.model.forest import Forest
from treeforge.model.packing import unpack
from treeforge.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Model:
    """All that prediction needs. A fitted estimator holds one as `model_`.

    Its answer for a row is the sum of its trees' answers, in tree order, divided by their number.
    """

    schema: Schema
    forest: Forest
    classes: tuple[NDArray[Any], ...] | None
    """The sorted labels of each output; None in regression."""
    hard_voting: bool = False
    """Whether a tree answers 1 for its first most likely class, in place of its shares."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "derived"}

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return len(self.forest.n_classes)

    @cached_property
    def derived(self) -> dict[str, Any]:
        """Room for what other packages derive from the trees, such as fast layouts."""
        return {}

    def tree(self, index: int = 0) -> Tree:
        """One tree as readable arrays, made anew on each call."""
        return unpack(self.forest, index)

    def by_output(self, means: NDArray[np.float64]) -> Any:
        """A classifier's mean answers as probabilities: a list of arrays for several outputs."""
        if self.n_outputs == 1:
            return means
        return np.split(means, np.cumsum(self.forest.n_classes[:-1]), axis=1)

    def decide(self, means: NDArray[np.float64]) -> NDArray[Any]:
        """The predictions that mean answers stand for. Ties go to the first class."""
        if self.classes is None:
            return means[:, 0] if self.n_outputs == 1 else means
        if self.n_outputs == 1:
            return self.classes[0].take(means.argmax(axis=1))
        outputs = zip(self.classes, self.by_output(means), strict=True)
        labels = [classes.take(shares.argmax(axis=1)) for classes, shares in outputs]
        is_mixed = len({classes.dtype.kind for classes in self.classes}) > 1
        return np.stack(labels, axis=1, dtype=object if is_mixed else None)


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
