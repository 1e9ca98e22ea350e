"""The data of one fit, encoded once for all its trees."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import Kernel
from treeforge.data.scalars import match_key, plain
from treeforge.data.schema import Schema
from treeforge.data.source import Source, bind
from treeforge.data.targets import encode_classes, encode_numbers
from treeforge.kernels.split.data import Columns
from treeforge.kernels.split.state import Extension
from treeforge.lazy import cached_property
from treeforge.learn.columns import rank_columns
from treeforge.model.fitted import Model
from treeforge.model.forest import MAX_WIDTH, Forest
from treeforge.model.truth import encode_truth
from treeforge.model.weighting import weighting_of

MAX_ROWS = 2**29  # the key of a sample has its rank, and three bits or more for its number
_MAX_TARGET = 1e100  # squares of sums of weight * target must stay within float64


class Response(NamedTuple):
    """What a regression tree is to split on in place of `y`, made afresh in each node."""

    respond: Kernel
    """`respond(samples: Samples, state: Extension)` sets `samples.response[:samples.count]`."""
    make_state: Callable[[], Extension]
    """Gives one thread its data and working memory, in a subclass that `respond` downcasts to."""


@dataclass(frozen=True, eq=False)
class Training:
    """Features and targets. `y` has a column for each output: class codes, or numbers."""

    schema: Schema
    source: Source
    y: NDArray[Any]
    classes: tuple[NDArray[Any], ...] | None
    n_threads: int = 1
    response: Response | None = None

    def __post_init__(self) -> None:
        if self.source.n_rows > MAX_ROWS:
            raise ValueError(f"X has {self.source.n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        if sum(self.n_classes) > MAX_WIDTH:
            raise ValueError(
                f"y has {sum(self.n_classes):,} outputs and classes in all; "
                f"the limit is {MAX_WIDTH:,}."
            )
        if self.classes is None:
            size = np.abs(self.y).max()
            if size and not 1 / _MAX_TARGET <= size <= _MAX_TARGET:
                raise ValueError(
                    f"The largest magnitude in y is {size:g}, outside the range from "
                    f"{1 / _MAX_TARGET:g} to {_MAX_TARGET:g}. Rescale y."
                )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "columns"}

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The columns of a prediction that each output has."""
        return (1,) * self.y.shape[1] if self.classes is None else tuple(map(len, self.classes))

    @cached_property
    def columns(self) -> Columns:
        """The features as ranks."""
        return rank_columns(self.schema, self.source, self.n_threads)

    def with_targets(self, y: NDArray[Any]) -> "Training":
        """The same rows and ranks with other targets, such as residuals, which go unchecked."""
        return self._with(y=y)

    def with_response(self, response: Response) -> "Training":
        """The same rows and ranks. Their trees' leaves must be filled after growing."""
        return self._with(response=response)

    def with_threads(self, n_threads: int) -> "Training":
        """The same rows and ranks, for a fit on so many threads."""
        return self._with(n_threads=n_threads)

    def _with(self, **fields: Any) -> "Training":
        other = copy(self)
        vars(other).update(fields, columns=self.columns)
        return other

    def model(self, forest: Forest, weights: NDArray[np.float64] | None, **traits: Any) -> Model:
        """The model of trees grown on these rows. `traits` are further fields of `Model`."""
        weighting = weighting_of(weights, self.y, self.classes)
        return Model(self.schema, forest, self.classes, weighting=weighting, **traits)


def encode_targets(
    y: Any, n_rows: int, is_classification: bool
) -> tuple[NDArray[Any], tuple[NDArray[Any], ...] | None]:
    """`y` and its classes, as `Training` holds them."""
    if not is_classification:
        return encode_numbers(y, n_rows), None
    codes, classes = encode_classes(y, n_rows)
    return codes, tuple(classes)


def encode_like(model: Model, X: Any, y: Any, n_threads: int = 1) -> Training:
    """Encode rows by the columns, categories and classes of a fitted model."""
    source = bind(model.schema, X)
    targets = encode_truth(model, y, source.n_rows)
    if model.classes is not None and targets.min() < 0:
        row, output = np.argwhere(targets < 0)[0]
        codes, found = encode_classes(y)
        raise ValueError(
            "y holds classes that the fitted model does not have, such as "
            f"{plain(found[output][codes[row, output]])!r} in row {row}."
        )
    return Training(model.schema, source, targets, model.classes, n_threads)


def require_known_columns(found: Schema, known: Schema) -> None:
    """Refuse columns and categories that trees added to a fitted model could not refer to."""
    by_name = dict(zip(known.names, known.columns, strict=True))
    for position, column in enumerate(found.columns):
        if found.named and known.named:
            earlier = by_name.get(column.name)
        else:
            earlier = known.columns[position] if position < len(known.columns) else None
        if earlier is None:
            raise ValueError(f"warm_start cannot add the column {column.name!r} to a fitted model.")
        if earlier.is_coded and column.is_coded:
            new = [value for value in column.categories if match_key(value) not in earlier.codes]
            if new:
                raise ValueError(
                    f"warm_start cannot add the categories {new[:10]} to column {column.name!r}."
                )
