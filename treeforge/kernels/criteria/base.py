"""What a criterion supplies: its sums, its kernels and its impurity in NumPy."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import Kernel, kernel
from treeforge.kernels.split import moments, sweep
from treeforge.kernels.split.block import BlockSums
from treeforge.kernels.split.data import PADDING, Targets, Totals
from treeforge.kernels.split.features import choose_by_gain
from treeforge.kernels.split.state import CriterionKernels, Splitter

Floats = NDArray[np.float64]
Step = Callable[[Splitter], None]

CRITERIA: dict[str, "Criterion"] = {}
"""Each criterion, by its name and its aliases."""


class Task(NamedTuple):
    """What a criterion's kernels depend on."""

    n_classes: tuple[int, ...]
    """The columns that each output has in a node's value: 1 in regression."""
    has_whole_weights: bool

    @property
    def has_components(self) -> bool:
        """Whether the target needs more than one number for each row."""
        return self.n_classes not in ((1,), (2,))


@functools.cache
def _summariser(add_up: Step, measure: Step) -> Kernel:
    @kernel
    def summarise(splitter: Splitter) -> None:
        add_up(splitter)
        if not splitter.totals.is_pure:
            measure(splitter)

    return summarise


class Criterion:
    """A measure of impurity. Subclass `ClassCriterion` or `NumberCriterion`."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    impurity_name: ClassVar[str]
    """The criterion that a fitted model names, if not this one."""

    measure: ClassVar[Any]
    """An inline function that sets `totals.cost` from the sums; and `scale`, if that bounds."""
    gain: ClassVar[Kernel]
    """`gain(splitter, sides)`: the fall in cost on the left side (1), or on both sides (2)."""
    scaled_spread: ClassVar[Literal["is the gain", "bounds the gain", "says nothing"]]
    """See `Totals`. The more it says, the quicker are the searches that apply."""
    choose: ClassVar[Kernel] = choose_by_gain
    orders_categories: ClassVar[bool] = True
    """Whether the best subset is a cut of the categories by their mean, as for concave costs."""
    has_plateaus: ClassVar[bool] = False
    """Whether splits of no gain are common, and so no sign of a pattern such as XOR."""
    is_summable: ClassVar[bool] = False
    """Whether a node's value and impurity follow from those of its children."""
    is_for_classes: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.impurity_name = vars(cls).get("impurity_name", cls.name)
            CRITERIA.update(dict.fromkeys((cls.name, *vars(cls).get("aliases", ())), cls()))

    def add_up(self, task: Task) -> Step:
        """The inline function that makes the sums."""
        raise NotImplementedError

    def targets(self, y: NDArray[Any], task: Task) -> Targets:
        """`y` in the form that the kernels read."""
        return self.fill_targets(Targets(), y, task)

    def fill_targets(self, targets: Targets, y: NDArray[Any], task: Task) -> Targets:
        """Set the fields that `add_up` reads."""
        raise NotImplementedError

    def totals(self, n_rows: int, task: Task) -> Totals:
        """Room for the sums of a node."""
        return self.fill_totals(Totals(), task)

    def fill_totals(self, totals: Totals, task: Task) -> Totals:
        """Allocate the fields that `add_up` sets."""
        names = ("value_column", "value", "component_total", "component_mean", "component_factor")
        totals.allocate(dict.fromkeys(names, sum(task.n_classes)), padding=PADDING)
        return totals

    def summariser(self, task: Task) -> Kernel:
        """The kernel that sets a node's totals."""
        return _summariser(self.add_up(task), type(self).measure)

    def kernels(self, task: Task) -> CriterionKernels:
        """What the split search calls."""
        return CriterionKernels(
            summarise=self.summariser(task),
            gain=self.gain,
            is_bounded=self.scaled_spread != "says nothing",
            orders_categories=self.orders_categories,
        )

    def block_sums(self, task: Task) -> BlockSums | None:
        """Sums in integers, if there are any, with which small subtrees grow much faster."""
        return None

    def sweeps(self, task: Task) -> tuple[Kernel, Kernel]:
        """The sweeps for totals without components, and with them."""
        if self.scaled_spread == "says nothing":
            return sweep.sweep_every_cut, sweep.sweep_every_cut
        return (
            sweep.sweep_moments,
            sweep.sweep_components if self.is_for_classes else sweep.sweep_outputs,
        )


class ClassCriterion(Criterion):
    """A criterion for classes. `totals.component_total` holds the weight of each that is there."""

    is_for_classes = is_summable = True

    def impurity(self, shares: Floats) -> Floats:
        """A sum over the last axis, of a term for each class's share."""
        raise NotImplementedError

    def add_up(self, task: Task) -> Step:
        return moments.add_up_classes if task.has_components else moments.add_up_two_classes

    def fill_targets(self, targets: Targets, y: NDArray[Any], task: Task) -> Targets:
        targets.update({"n_outputs": y.shape[1], "has_whole_weights": task.has_whole_weights})
        if task.has_components:
            targets.classes = y + np.cumsum((0, *task.n_classes[:-1]), dtype=np.int32)
        else:
            targets.labels = np.zeros(len(y) + 3, np.uint8)
            targets.labels[: len(y)] = y[:, 0]
        return targets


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

    def add_up(self, task: Task) -> Step:
        return moments.add_up_numbers if task.has_components else moments.add_up_number

    def fill_targets(self, targets: Targets, y: NDArray[Any], task: Task) -> Targets:
        numbers = np.append(y, np.zeros(8)) if task.has_components else np.ascontiguousarray(y)
        targets.update({"n_outputs": y.shape[1], "numbers": numbers})
        return targets


def criterion_named(name: str) -> Any:
    """The criterion with this name or alias."""
    if name not in CRITERIA:
        raise ValueError(f"The criterion {name!r:.40} is unknown; there are {sorted(CRITERIA)}.")
    return CRITERIA[name]


def criterion_names(for_classes: bool) -> list[str]:
    """The names and aliases of the criteria for one kind of target."""
    return [name for name, known in CRITERIA.items() if known.is_for_classes == for_classes]
