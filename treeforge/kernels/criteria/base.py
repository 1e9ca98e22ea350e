"""What a criterion supplies: its divergence on vectors of sums, and its impurity in NumPy."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import Kernel
from treeforge._jit.generic import generic
from treeforge._jit.simd import where
from treeforge.kernels.criteria import gains
from treeforge.kernels.split import sweep, totals
from treeforge.kernels.split.data import Targets
from treeforge.kernels.split.features import choose_by_gain
from treeforge.kernels.split.histogram import bucket_scorer
from treeforge.kernels.split.lanes import scanner
from treeforge.kernels.split.state import Extension

Floats = NDArray[np.float64]

CRITERIA: dict[str, "Criterion"] = {}
"""Each criterion, by its name and its aliases."""


@generic
def unit_curvature(mean: Any) -> Any:
    """That of the squared error."""
    return where(mean == mean, 1.0, mean)


@generic
def any_curvature(mean: Any) -> Any:
    """Rules out no cut."""
    return where(mean == mean, 1e250, mean)


class Criterion:
    """A measure of impurity. Subclass `ClassCriterion` or `NumberCriterion`."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    impurity_name: ClassVar[str]
    """The criterion that a fitted model names, if not this one."""

    divergence: ClassVar[Any] = None
    """`divergence(deviation, weight, mean)`, a `generic` function of vectors: what a side gains by
    predicting its own mean, if its sum exceeds `weight * mean` by `deviation`. It must be convex.
    None stands for `deviation² / weight`, which has quicker searches."""
    curvature: ClassVar[Any] = any_curvature
    """`curvature(mean)`, also `generic`: the divergence is at most this times that square."""
    needs_positive_sums: ClassVar[bool] = False
    """Whether no side may predict zero."""
    choose: ClassVar[Kernel] = choose_by_gain
    orders_categories: ClassVar[bool] = True
    """Whether the best subset is a cut of the categories by their mean, as for concave costs."""
    follows_samples: ClassVar[bool] = False
    """Whether its gain needs more than sums, so that every feature must be sorted."""
    has_plateaus: ClassVar[bool] = False
    """Whether splits of no gain are common, and so no sign of a pattern such as XOR."""
    is_summable: ClassVar[bool] = False
    """Whether a node's value and impurity follow from those of its children."""
    is_for_classes: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.impurity_name = vars(cls).get("impurity_name", cls.name)
            CRITERIA.update(dict.fromkeys((cls.name, *vars(cls).get("aliases", ())), cls()))

    def add_up(self, n_classes: tuple[int, ...]) -> Any:
        """The inline function that makes a node's sums."""
        raise NotImplementedError

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...], is_whole: bool) -> Targets:
        """`y` in the form that the kernels read. `is_whole` says whether all weights are."""
        return self._filled(Targets(), y, n_classes)

    def _filled(self, targets: Targets, y: NDArray[Any], n_classes: tuple[int, ...]) -> Targets:
        numbers = np.zeros(y.size + 8)
        numbers[: y.size] = y.ravel()
        targets.update({"n_outputs": y.shape[1], "numbers": numbers})
        if self.is_for_classes and len(n_classes) > 1:
            targets.classes = y + np.cumsum((0, *n_classes[:-1]), dtype=np.int32)
        return targets

    def state(self, n_rows: int, n_outputs: int) -> Extension:
        """One thread's working memory, if the criterion has any of its own."""
        return Extension()

    def kernels(self, n_classes: tuple[int, ...], dtype: type) -> dict[str, Any]:
        """The fields of `CriterionKernels`. Small nodes may be scanned in `dtype`."""
        divergence, for_classes = type(self).divergence, self.is_for_classes
        gain_of, measure = gains.vector_gain(divergence, for_classes), gains.keep_squared_error
        traits = for_classes, divergence is None, self.needs_positive_sums
        found = {"gain": gains.spread_gain, "sweep_responses": sweep.sweep_responses}
        if divergence:
            dtype, measure = np.float64, gains.cost_measure(divergence, for_classes)
            found["gain"] = gains.scalar_gain(divergence, for_classes, self.needs_positive_sums)
        elif for_classes:
            found["scan_classes"] = scanner(traits, gain_of, dtype, True)
        found["scan_responses"] = scanner(traits, gain_of, dtype, False)
        found["score_buckets"] = bucket_scorer(gain_of, divergence is None)
        found["sweep_components"] = sweep.sweep_classes if for_classes else sweep.sweep_outputs
        return found | self._node_kernels(n_classes, measure)

    def _node_kernels(self, n_classes: tuple[int, ...], measure: Any) -> dict[str, Kernel]:
        bound = gains.gain_bounder(type(self).curvature, self.is_for_classes)
        return gains.node_kernels(self.add_up(n_classes), measure, bound)


class ClassCriterion(Criterion):
    """A criterion for classes. Its divergence is summed over them, each with its share as mean."""

    is_for_classes = is_summable = True

    def impurity(self, shares: Floats) -> Floats:
        """A sum over the last axis, of a term for each class's share."""
        raise NotImplementedError

    def add_up(self, n_classes: tuple[int, ...]) -> Any:
        return totals.add_up_two_classes if n_classes in ((1,), (2,)) else totals.add_up_classes


class NumberCriterion(Criterion):
    """A criterion for regression. Its impurity is the weighted mean of `loss` about `centre`."""

    is_for_classes = False
    centre_name: ClassVar[str] = "mean"

    def centre(self, y: Floats, weights: Floats) -> Floats:
        """What a leaf of these rows predicts, for each column of `y`."""
        return np.average(y, axis=0, weights=weights)

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        """The loss of each value."""
        raise NotImplementedError

    def add_up(self, n_classes: tuple[int, ...]) -> Any:
        return totals.add_up_number if len(n_classes) == 1 else totals.add_up_numbers


def criterion_named(name: str) -> Any:
    """The criterion with this name or alias."""
    if name not in CRITERIA:
        raise ValueError(f"The criterion {name!r:.40} is unknown; there are {sorted(CRITERIA)}.")
    return CRITERIA[name]


def criterion_names(for_classes: bool) -> list[str]:
    """The names and aliases of the criteria for one kind of target."""
    return [name for name, known in CRITERIA.items() if known.is_for_classes == for_classes]
