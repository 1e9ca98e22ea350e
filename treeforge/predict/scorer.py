"""Score one row at a time, in microseconds, without pandas or scikit-learn."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.cpython import NULL
from treeforge.data.atomic import FilePath
from treeforge.data.names import row_values
from treeforge.data.scalars import plain
from treeforge.kernels.predict.finish import PADDING, finish_rows
from treeforge.kernels.predict.fractional import add_fractional_values
from treeforge.kernels.predict.lowered import FLAG_BITS, Lowered
from treeforge.kernels.predict.score import ANSWER, LABEL, VALUE, Known, ScoringPlan, score_row
from treeforge.kernels.trees import KIND, LEAF, NO_CHILD, NO_FEATURE, SUBSET
from treeforge.model.file import read_model
from treeforge.model.fitted import Model, model_of
from treeforge.model.forest import ARRAY_GROUPS
from treeforge.model.narrowing import NarrowArrays, return_free_memory
from treeforge.model.pickling import reduce_public
from treeforge.predict.layouts import LARGE_FOREST
from treeforge.predict.predictor import predictor_of

_IN_LAYOUT = "feature", "threshold", "left"
_STAND_INS = {"rows": 1, "weight": 1, "impurity": 0}  # for statistics that no prediction reads
_WARM_UP_CALLS = 16  # CPython specialises a function after its first few calls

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


def _strip(model: Model) -> Model:
    """`model` without the arrays that its layout repeats, and without its statistics."""
    arrays = model.forest.arrays
    kept = NarrowArrays(arrays, without=(*_IN_LAYOUT, *_STAND_INS))
    if len(arrays["levels"]):
        kept["list_positions"] = arrays["threshold"][arrays["flags"] & KIND >= SUBSET]
    return replace(model, forest=model.forest.with_arrays(kept))  # type: ignore[arg-type]


def _restore(stripped: Model, lowered: Lowered) -> Model:
    """A model that predicts as the one that was stripped. Every record has a weight of 1."""
    arrays = NarrowArrays(stripped.forest.arrays).widened()
    kind, start = arrays["flags"] & KIND, lowered.start
    inner = np.flatnonzero(kind != LEAF)
    link = lowered.words[2 * inner + 1].view(np.uint32).astype(np.int64)
    child = inner + (link >> lowered.step_shift)
    in_links = link >> FLAG_BITS & lowered.feature_mask
    for name, at_leaves, values in [
        ("feature", NO_FEATURE, lowered.features[inner] if len(lowered.features) else in_links),
        ("threshold", NO_FEATURE, lowered.thresholds[child >> 1]),
        ("left", NO_CHILD, child - start[start.searchsorted(inner, "right") - 1]),
    ]:
        arrays[name] = np.full(len(kind), at_leaves, ARRAY_GROUPS["node_start"][name])
        arrays[name][inner] = values
    arrays["threshold"][kind >= SUBSET] = arrays.pop("list_positions", [])
    for name, value in _STAND_INS.items():
        arrays[name] = np.full(
            len(arrays["entry_count"]), value, ARRAY_GROUPS["record_start"][name]
        )
    return replace(stripped, forest=stripped.forest.with_arrays(arrays))


class Scorer:
    """Scores single rows in microseconds, bit for bit as the model scores a batch.

    A row is a mapping from column names to values, or a sequence or 1-D array in column order.
    None and NaN are missing values. Threads may share a scorer, and it can be pickled.

    Parameters
    ----------
    model : fitted estimator
        Any treeforge estimator made of trees. Refitting it leaves the scorer as it is.

    Attributes
    ----------
    classes : list or None
        The labels, in the order of the probabilities.
    feature_names : tuple
        The keys that a mapping needs, in the order that a sequence has.

    Examples
    --------
    >>> from treeforge import DecisionTreeClassifier, Scorer
    >>> scorer = Scorer(DecisionTreeClassifier().fit([[1.0], [3.0]], ["low", "high"]))
    >>> scorer.predict_one([2.5])
    'high'
    """

    def __init__(self, model: Any) -> None:
        model = model_of(model)
        self._labels = [[plain(label) for label in labels] for labels in model.classes or ()]
        self._kept: list[Any] = []
        self._plan = self._make_plan(model)
        self._model = model if model.forest.fractional else _strip(model)
        self._address, self._score = self._plan.address, score_row.unchecked
        self._has_probabilities = len(self._labels) == 1
        self._prediction = ANSWER if model.n_outputs > 1 else LABEL if self._labels else VALUE
        for _ in range(_WARM_UP_CALLS):
            self.predict_one(all_missing := dict.fromkeys(model.schema.names))
            if self._labels:
                self.predict_proba_one(all_missing)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a model file, without importing pandas or scikit-learn.

        Parameters
        ----------
        path : str or path
            A file that an estimator's `save` wrote.

        Returns
        -------
        Scorer
            Ready for its first request. It keeps only what predictions read.

        Examples
        --------
        >>> import tempfile
        >>> from treeforge import DecisionTreeRegressor, Scorer
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     DecisionTreeRegressor().fit([[1], [3]], [10, 30]).save(f"{folder}/model.tforge")
        ...     scorer = Scorer.load(f"{folder}/model.tforge")
        >>> scorer.predict_one([3])
        30.0
        """
        scorer = cls(read_model(path).model)
        if scorer._model.forest.node_count >= LARGE_FOREST:
            return_free_memory()
        return scorer

    def __reduce__(self) -> tuple[Any, ...]:
        is_whole = self._model.forest.fractional
        return reduce_public(
            self, self._model if is_whole else _restore(self._model, self._plan.lowered)
        )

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
        """Predict one row. A classifier's `decision_threshold` applies.

        Parameters
        ----------
        row : mapping, sequence or 1-D array
            A value for each of `feature_names`.

        Returns
        -------
        object
            The label or value as a plain Python object; an array of them for several outputs.

        Examples
        --------
        >>> from treeforge import DecisionTreeRegressor
        >>> DecisionTreeRegressor().fit([[1], [3]], [10, 30]).scorer().predict_one({"x0": 1})
        10.0
        """
        result = self._score(self._address, row, self._prediction)
        if result is None:
            result = self._score_any(row, self._prediction)
        return self._model.decide(result[None])[0] if self._prediction == ANSWER else result

    def predict_proba_one(self, row: Any) -> Any:
        """Give one row's class probabilities. A regressor raises a TypeError.

        Parameters
        ----------
        row : mapping, sequence or 1-D array
            A value for each of `feature_names`.

        Returns
        -------
        ndarray of shape (n_classes,)
            In the order of `classes`; a list of such arrays for several outputs.

        Examples
        --------
        >>> from treeforge import DecisionTreeClassifier
        >>> scorer = DecisionTreeClassifier().fit([[1], [1], [3]], ["a", "b", "b"]).scorer()
        >>> scorer.predict_proba_one([1])
        array([0.5, 0.5])
        """
        answer = self._score(self._address, row, ANSWER)
        if answer is None:
            answer = self._score_any(row, ANSWER)
        if self._has_probabilities:
            return answer
        if not self._labels:
            raise TypeError("A regressor has no probabilities; use predict_one.")
        return [shares[0] for shares in self._model.by_output(answer[None])]

    def _score_any(self, row: Any, wanted: int) -> Any:
        return self._score(self._address, row_values(self._model.schema, row), wanted)

    def _addresses(self, objects: Iterable[Any]) -> NDArray[np.int64]:
        """Where `objects` lie, which they do for as long as this scorer lives. None is NULL."""
        self._kept.append(objects := list(objects))
        return np.array([NULL if one is None else id(one) for one in objects], np.int64)

    def _make_plan(self, model: Model) -> ScoringPlan:
        schema, columns = model.schema, model.schema.columns
        new_array, array_size = self._addresses([np.empty, model.width])
        threshold = model.decision_threshold
        plan = ScoringPlan(
            known=_KNOWN,
            names=np.array([id(name) for name in schema.names], np.int64),
            codes=self._addresses(column.codes if column.is_coded else None for column in columns),
            is_plain=np.array([column.is_plain for column in columns], np.int64),
            encoders=self._addresses(column.encode_value for column in columns),
            takes_arrays=schema.is_plain,
            labels=self._addresses(self._labels[0] if self._labels else ()),
            new_array=new_array,
            array_size=array_size,
            width=model.width,
            threshold=np.nan if threshold is None else threshold,
            positive=model.positive_class or 0,
        )
        layouts = predictor_of(model).layouts
        if model.forest.fractional:
            walker = layouts.fractional
            plan.fractional, plan.add_fractional = walker.trees, add_fractional_values
            plan.outputs, plan.stack_size = walker.outputs, walker.stack_size
        else:
            plan.lowered, plan.outputs = layouts.lowered().lowered, layouts.lowered().outputs
        if model.finish is not None:
            plan.finish, plan.finish_rows = model.finish.program, finish_rows
            plan.finish_size = plan.finish.n_columns + PADDING
        return plan
