"""A finish: the arithmetic that turns the mean of a model's trees into its answer.

It is data, a list of steps, so that files hold it and exports print it without the code that it was
traced from.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from treeforge._jit.logarithm import logs
from treeforge.kernels.predict import finish as kernels
from treeforge.kernels.predict.finish import ELEMENTWISE, PADDING, Program, finish_rows
from treeforge.lazy import cached_property

MAX_STEPS, MAX_NUMBERS = 1000, 1 << 22
_BLOCK_ROWS, _BLOCK_NUMBERS = 128, 1 << 14  # the scratch stays in the cache
_UNARY = ("exp", "log", "sqrt")
_ALLOWED = (
    "A finish may use + - * /, ** with a number on one side, indexing, .sum(), .max(), and NumPy's "
    "minimum, maximum, clip, abs, exp, log and sqrt"
)


class Step(NamedTuple):
    """One operation on vectors. Operand 0 is the mean, and operand k the result of the k-th step.

    | Operation | Result |
    |---|---|
    | one of `ELEMENTWISE` | as in NumPy; an operand of one number is repeated |
    | constant | `numbers` |
    | slice | its operand from `numbers[0]` up to `numbers[1]` |
    | join | its operands, end to end |
    | sum, max | one number, found from first to last |
    """

    operation: str
    operands: tuple[int, ...] = ()
    numbers: tuple[Any, ...] = ()


def _width_of(step: Step, widths: Sequence[int]) -> int:
    """The length of the step's result, given those of earlier ones. Refuses an unsound step."""
    if not all(type(k) is int and 0 <= k < len(widths) for k in step.operands):
        raise ValueError("A step of the finish reads a result that does not come before it.")
    own = [widths[operand] for operand in step.operands]
    match step.operation, own, step.numbers:
        case "constant", [], [_, *_] if all(type(n) is float and n == n for n in step.numbers):
            return len(step.numbers)
        case "slice", [width], [int(start), int(stop)] if 0 <= start < stop <= width:
            return stop - start
        case "join", [_, *_], []:
            return sum(own)
        case "sum" | "max", [_], []:
            return 1
        case name, _, [] if name in ELEMENTWISE and len(own) == (1 if name in _UNARY else 2):
            if min(own) in (1, max(own)):
                return max(own)
    raise ValueError(
        f"The finish cannot take the step {step.operation!r:.20} with vectors of lengths "
        f"{own!r:.40} and the numbers {step.numbers!r:.40}."
    )


@dataclass(frozen=True, repr=False)
class Finish:
    """Steps from a mean of `n_inputs` numbers to the answer, which is the last one's result."""

    n_inputs: int
    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        if not (self.n_inputs > 0 and self.steps):
            raise ValueError("A finish needs at least one input and one step.")
        if len(self.steps) > MAX_STEPS or sum(self.widths) > MAX_NUMBERS:
            raise ValueError(
                f"A finish may have {MAX_STEPS:,} steps and compute {MAX_NUMBERS:,} numbers for a "
                "row. Work on whole vectors, not in a loop over their numbers."
            )

    def __repr__(self) -> str:
        return f"Finish(n_inputs={self.n_inputs}, steps={len(self.steps)}, width={self.width})"

    def __getstate__(self) -> dict[str, Any]:
        return {"n_inputs": self.n_inputs, "steps": self.steps}  # `program` holds addresses

    @classmethod
    def trace(cls, function: Callable[[Any], Any], n_inputs: int) -> Self:
        """Record what `function` does with one row's mean.

        Parameters
        ----------
        function : callable
            Takes a vector of `n_inputs` numbers, and returns a number, a vector or a tuple of them.
            It may use arithmetic, indexing, `.sum()`, `.max()`, and NumPy's `minimum`, `maximum`,
            `clip`, `abs`, `exp`, `log` and `sqrt`. It cannot branch on the mean.
        n_inputs : int
            The numbers that a leaf holds.

        Returns
        -------
        Finish

        Examples
        --------
        >>> finish = Finish.trace(lambda mean: np.clip(mean[0] / mean[1], 0, 1), 2)
        >>> finish([[1, 4], [9, 2]]).tolist()
        [[0.25], [1.0]]
        """
        mean = _Traced([], [n_inputs], 0)
        result = function(mean)
        parts = result if isinstance(result, tuple | list) else [result]
        if not all(isinstance(part, _Traced) for part in parts):
            raise TypeError(f"A finish must compute its answer from the mean, not {result!r:.60}.")
        if len(parts) > 1 or not 0 < parts[0].number == len(mean.steps):
            mean.step("join", *parts)
        return cls(n_inputs, tuple(mean.steps))

    def to_lists(self) -> list[list[Any]]:
        """The steps as a file holds them."""
        return [[name, [*operands], [*numbers]] for name, operands, numbers in self.steps]

    @classmethod
    def from_lists(cls, n_inputs: int, steps: list[list[Any]]) -> Self:
        """The inverse of `to_lists`."""
        return cls(n_inputs, tuple(Step(name, tuple(a), tuple(b)) for name, a, b in steps))

    @cached_property
    def widths(self) -> list[int]:
        """The length of the mean, and of each step's result."""
        widths = [self.n_inputs]
        for step in self.steps:
            widths.append(_width_of(step, widths))
        return widths

    @property
    def width(self) -> int:
        """The numbers in an answer."""
        return self.widths[-1]

    def __call__(self, means: ArrayLike) -> NDArray[np.float64]:
        """The answers for means that lie along the last axis."""
        means, program = np.ascontiguousarray(means, np.float64), self.program
        if means.shape[-1] != self.n_inputs:
            raise ValueError(f"The finish takes {self.n_inputs} numbers, not {means.shape[-1]}.")
        answers, n_columns = np.empty((*means.shape[:-1], self.width)), program.n_columns
        block = max(1, min(means.size // self.n_inputs, _BLOCK_ROWS, _BLOCK_NUMBERS // n_columns))
        finish_rows(program, means, np.zeros(block * n_columns + PADDING), answers)
        return answers

    @cached_property
    def program(self) -> Program:
        """The steps as the kernel takes them."""
        instructions: list[int] = []
        constants: list[float] = []
        starts, n_columns = [0], self.n_inputs

        def emit(operation: int, count: int, first: int, second: int = 0) -> int:
            nonlocal n_columns
            start = n_columns
            instructions.extend((operation, start, count, first, second))
            n_columns += 1 if operation in (kernels.SUM, kernels.MAX) else count
            return start

        for (name, operands, numbers), width in zip(self.steps, self.widths[1:], strict=True):
            spans = [(self.widths[operand], starts[operand]) for operand in operands]
            if name == "constant":
                start = emit(kernels.CONSTANT, width, len(constants))
                constants += numbers
            elif name == "slice":
                start = starts[operands[0]] + numbers[0]
            elif name == "join":
                start = min(emit(kernels.COPY, *span) for span in spans)
            elif name in ("sum", "max"):
                start = emit(kernels.SUM if name == "sum" else kernels.MAX, *spans[0])
            else:
                full = [at if n == width else emit(kernels.REPEAT, width, at) for n, at in spans]
                start = emit(ELEMENTWISE.index(name), width, *full)
            starts.append(start)
        return Program(
            instructions=np.array(instructions, np.int64),
            constants=np.array(constants, np.float64),
            n_inputs=self.n_inputs,
            n_columns=n_columns,
            answer=starts[-1],
            width=self.width,
        )


class _Traced(NDArrayOperatorsMixin):
    """Stands for result `number` while a function is traced, and records what is done with it."""

    def __init__(self, steps: list[Step], widths: list[int], number: int) -> None:
        self.steps, self.widths, self.number = steps, widths, number

    def step(self, operation: str, *operands: Any, numbers: tuple[Any, ...] = ()) -> "_Traced":
        step = Step(operation, tuple(self._traced(value).number for value in operands), numbers)
        self.widths.append(_width_of(step, self.widths))
        self.steps.append(step)
        return _Traced(self.steps, self.widths, len(self.steps))

    def _traced(self, value: Any) -> "_Traced":
        if isinstance(value, _Traced):
            return value
        return self.step("constant", numbers=tuple(np.array(value, float, ndmin=1).tolist()))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        match (name, *inputs) if method == "__call__" and not options else ():
            case [name, *_] if name in ELEMENTWISE:
                return self.step(name, *inputs)
            case ["negative", x]:
                return x * -1.0
            case ["absolute", x]:
                return np.maximum(x, -x)
            case ["square", x]:
                return x * x
            case ["power", _Traced() as x, Real() as power] if power in range(-99, 100):
                product = math.prod([x] * abs(int(float(power))))  # also of negative numbers
                return product if float(power) >= 0 else 1 / product
            case ["power", base, power] if isinstance(base, _Traced) != isinstance(power, _Traced):
                if not isinstance(base, _Traced):
                    return np.exp(power * logs(base))
                if np.all(np.mod(power, 1)):  # then NumPy too has no power of a negative number
                    return np.exp(np.log(base) * power)
        raise TypeError(f"{_ALLOWED}; not {name}.")

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        if function in (np.clip, np.sum, np.max) and inputs[0] is self:
            return getattr(self, function.__name__)(*inputs[1:], **options)
        raise TypeError(f"{_ALLOWED}; not {function.__name__}.")

    def __bool__(self) -> bool:
        raise TypeError(f"{_ALLOWED}. It cannot branch on the mean, or pass it to `math`.")

    __float__ = __bool__
    # `x += y` makes a new result, since steps never change one.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__

    def __len__(self) -> int:
        return self.widths[self.number]

    def __getitem__(self, index: Any) -> "_Traced":
        places = np.atleast_1d(np.arange(len(self))[index]).tolist()
        if places and places == list(range(places[0], places[0] + len(places))):
            return self.step("slice", self, numbers=(places[0], places[-1] + 1))
        return self.step("join", *(self[place] for place in places))

    def clip(self, min: Any = None, max: Any = None) -> Any:
        raised: Any = self
        raised = raised if min is None else np.maximum(raised, min)
        return raised if max is None else np.minimum(raised, max)

    def sum(self) -> "_Traced":
        return self.step("sum", self)

    def max(self) -> "_Traced":
        return self.step("max", self)
