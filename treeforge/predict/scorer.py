"""Score one row at a time, in microseconds, without pandas or scikit-learn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.cpython import NULL
from treeforge.data.atomic import FilePath
from treeforge.data.scalars import plain
from treeforge.data.schema import Schema
from treeforge.kernels.predict.fractional import add_fractional_answers
from treeforge.kernels.predict.score import LABEL, MEANS, VALUE, Known, Plan, score_row
from treeforge.kernels.predict.walk import add_answers
from treeforge.kernels.trees import MISSING_RIGHT
from treeforge.model.file import read_model
from treeforge.model.fitted import model_of
from treeforge.predict.predictor import predictor_of

_NAMES_SHOWN = 5
_REHEARSALS = 16  # CPython specialises a function after its first few calls

_KNOWN = Known(
    none=id(None),
    float_type=id(float),
    numpy_float_type=id(np.float64),
    int_type=id(int),
    bool_type=id(bool),
    str_type=id(str),
    dict_type=id(dict),
    list_type=id(list),
    tuple_type=id(tuple),
    array_type=id(np.ndarray),
)


def _values_by_name(schema: Schema, row: dict[Any, Any]) -> list[Any]:
    absent = [repr(name) for name in schema.names if name not in row]
    if absent:
        more = f" and {len(absent) - _NAMES_SHOWN} more" if len(absent) > _NAMES_SHOWN else ""
        raise ValueError(
            f"The row has no key {', '.join(absent[:_NAMES_SHOWN])}{more}. "
            "Give None for a value that is missing."
        )
    return [row[name] for name in schema.names]


def _as_list(schema: Schema, row: Any) -> list[Any]:
    """The values of any kind of row, in the schema's order."""
    if isinstance(row, Mapping) or (schema.named and hasattr(row, "keys")):
        return _values_by_name(schema, dict(row))
    if schema.named and hasattr(row, "_asdict"):
        return _values_by_name(schema, row._asdict())
    if hasattr(row, "__array__"):
        row = np.asanyarray(row)
        if row.ndim != 1:
            raise ValueError(f"A row must be one-dimensional, not of shape {row.shape}.")
        values = row.tolist() if row.dtype.kind in "biuf" else list(row)
    elif isinstance(row, Sequence) and not isinstance(row, (str, bytes, bytearray)):
        values = list(row)
    else:
        raise TypeError(
            f"A row must be a mapping, a sequence or a 1-D array, not {type(row).__name__}."
        )
    if len(values) != len(schema.columns):
        raise ValueError(
            f"The row has {len(values)} values, but the model has {len(schema.columns)} columns."
        )
    return values


class Scorer:
    """Scores single rows, bit for bit as the model scores a batch. Threads may share one.

    A row is a mapping from column names to values, or a sequence or 1-D array in column order.
    None and NaN are gaps. `model` is a fitted estimator; refitting it leaves the scorer as it is.
    """

    def __init__(self, model: Any) -> None:
        self._model = model = model_of(model)
        self._labels = [[plain(label) for label in labels] for labels in model.classes or ()]
        self._kept: list[Any] = []
        self._plan = self._make_plan()
        self._address, self._score = self._plan.address, score_row.unchecked
        self._has_probabilities = len(self._labels) == 1
        self._prediction = MEANS if model.n_outputs > 1 else LABEL if self._labels else VALUE
        for _ in range(_REHEARSALS):
            self.predict_one(gaps := dict.fromkeys(model.schema.names))
            if self._labels:
                self.predict_proba_one(gaps)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """The scorer of a saved model, ready for its first request."""
        return cls(read_model(path).model)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    def __repr__(self) -> str:
        return f"Scorer(trees={len(self._model.forest)}, columns={len(self.feature_names)})"

    @property
    def feature_names(self) -> tuple[Any, ...]:
        """The keys that a mapping needs, in the order that a sequence has."""
        return self._model.schema.names

    @property
    def classes(self) -> list[Any] | None:
        """The labels in the order of the probabilities: a list for each of several outputs."""
        labels = [list(labels) for labels in self._labels]
        return labels[0] if len(labels) == 1 else labels or None

    def predict_one(self, row: Any) -> Any:
        """The label or value as a plain Python object; an array of them for several outputs."""
        answer = self._score(self._address, row, self._prediction)
        if answer is None:
            answer = self._score_any(row, self._prediction)
        return self._model.decide(answer[None])[0] if self._prediction == MEANS else answer

    def predict_proba_one(self, row: Any) -> Any:
        """The probability of each of `classes`, as an array; a list of them for several outputs."""
        means = self._score(self._address, row, MEANS)
        if means is None:
            means = self._score_any(row, MEANS)
        if self._has_probabilities:
            return means
        if not self._labels:
            raise TypeError("A regressor has no probabilities; use predict_one.")
        return [shares[0] for shares in self._model.by_output(means[None])]

    def _score_any(self, row: Any, wanted: int) -> Any:
        return self._score(self._address, _as_list(self._model.schema, row), wanted)

    def _addresses(self, objects: Iterable[Any]) -> NDArray[np.int64]:
        """Where `objects` lie, which they do for as long as this scorer lives. None is NULL."""
        self._kept.append(objects := list(objects))
        return np.array([NULL if item is None else id(item) for item in objects], np.int64)

    def _make_plan(self) -> Plan:
        schema, forest, predictor = (
            self._model.schema,
            self._model.forest,
            predictor_of(self._model),
        )
        columns = schema.columns
        new_array, array_size = self._addresses([np.empty, forest.width])
        plan = Plan(
            known=_KNOWN,
            names=np.array([id(name) for name in schema.names], np.int64),
            codes=self._addresses(column.codes if column.is_coded else None for column in columns),
            is_numeric=np.array([column.is_numeric for column in columns], np.int64),
            encoders=self._addresses(column.encode_value for column in columns),
            takes_arrays=schema.is_numeric,
            labels=self._addresses(self._labels[0] if self._labels else ()),
            new_array=new_array,
            array_size=array_size,
            lowered=predictor.lowered,
            outputs=predictor.outputs,
            scratch_size=2 * len(columns),
        )
        arrays = forest.arrays
        if predictor.fractional is not None:
            plan.is_fractional, plan.add_fractional = True, add_fractional_answers
            plan.fractional = predictor.fractional
            plan.scratch_size = 2 * int(np.diff(arrays["node_start"]).max()) + 2
        elif (arrays["flags"][arrays["threshold"] == np.inf] & MISSING_RIGHT).any():
            plan.asks_is_missing, plan.add_batch = True, add_answers
        return plan
