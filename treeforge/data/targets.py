"""Check and encode the targets and the sample weights of a fit."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from treeforge.data.containers import as_column, is_frame, open_table
from treeforge.data.scalars import family, match_key, plain, sort_key

MAX_CLASSES = 10_000
"""The most classes that one output may have."""
MAX_RARE_CLASSES = 1_000
"""The most that it may have in a fit with under two rows for each class."""

_NATIVE_DTYPES = {bool: "?", int: "i8", float: "f8", datetime: "M8[us]", timedelta: "m8[us]"}
_TIME_NAME = re.compile("time|duration|tenure|^(t|days|weeks|months|years)$", re.IGNORECASE)
_EVENT_NAME = re.compile("e|event|status|death|dead|died|observed|cens|censor(ed)?", re.IGNORECASE)


def encode_classes(y: Any, n_rows: int | None = None) -> tuple[np.ndarray, list[np.ndarray]]:
    """Labels as C-ordered int32 codes of shape (n, n_outputs), and each output's sorted classes.

    Classes keep the dtype of a NumPy `y`. Otherwise numbers, booleans and times get their NumPy
    dtype and all else is `object`. If `n_rows` is given, `y` must have that many.
    """
    outputs = _outputs(y, n_rows)
    codes = np.empty((len(outputs[0]), len(outputs)), dtype=np.int32)
    classes = []
    for position, output in enumerate(outputs):
        is_native = type(output) is np.ndarray and output.dtype.kind in "biufMm"
        labels, codes[:, position] = (_native_classes if is_native else _other_classes)(output)
        classes.append(labels)
    return codes, classes


def find_labels(labels: Iterable[Any], classes: Iterable[Any]) -> np.ndarray:
    """The position of each label among `classes`, by value whatever its type; -1 if it has none."""
    position_of = {match_key(plain(label)): position for position, label in enumerate(classes)}
    return np.array([position_of.get(match_key(plain(label)), -1) for label in labels], np.intp)


def decode_bytes(labels: Any) -> Any:
    """Labels that scikit-learn's metrics accept: bytes, as in an ARFF file, become text."""
    array = np.asarray(labels)
    is_bytes = array.dtype.kind in "OS" and array.size and isinstance(array.flat[0], bytes)
    return np.char.decode(array.astype(bytes), "latin-1") if is_bytes else labels


def refuse_identifiers(classes: Iterable[np.ndarray], n_rows: int) -> None:
    """Refuse a large target whose labels hardly repeat. All cuts tie on it, which takes hours."""
    for labels in classes:
        if len(labels) > max(MAX_RARE_CLASSES, n_rows // 2):
            raise ValueError(
                f"y has {len(labels):,} classes in {n_rows:,} rows, so it looks like an identifier "
                "or a quantity. Check the target column, or use a regressor."
            )


def encode_numbers(y: Any, n_rows: int | None = None) -> np.ndarray:
    """A regression target as a finite, C-ordered float64 array of shape (n, n_outputs)."""
    outputs = _outputs(y, n_rows)
    values = np.empty((len(outputs[0]), len(outputs)))
    for position, output in enumerate(outputs):
        values[:, position] = _numbers(output, "y", " To predict labels, use a classifier.")
    _require_finite(values, "y")
    return values


def encode_treatment(treatment: Any, n_rows: int) -> np.ndarray:
    """A fresh float64 array of each row's dose; True and False are 1 and 0."""
    if treatment is None or isinstance(treatment, str):
        raise ValueError("Pass each row's treatment, as in fit(X, y, treatment=table['treated']).")
    column = as_column(treatment, "treatment")
    if (shape := getattr(column, "shape", None)) is None:
        shape = (len(column),)
    if shape != (n_rows,):
        raise ValueError(f"treatment has the shape {shape}, but X has {n_rows} rows.")
    advice = " Say which rows were treated, as in treatment=(arm == 'new')."
    doses = np.array(_numbers(column, "treatment", advice), dtype=np.float64)
    _require_finite(doses, "treatment")
    dtype = getattr(treatment, "dtype", getattr(treatment, "type", None))
    if str(dtype).startswith(("category", "dictionary")) and len(np.unique(doses)) > 2:
        raise ValueError(
            "treatment is categorical, with over two arms. Fit each arm against the control, or "
            "pass numbers if they are doses."
        )
    return doses


def encode_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """A fresh float64 array of one weight for each row, or None if none were given."""
    if sample_weight is None:
        return None
    column = as_column(sample_weight, "sample_weight")
    shape = getattr(column, "shape", None)
    if shape == ():
        column = np.full(n_rows, column)
    elif (shape or (len(column),)) != (n_rows,):
        raise ValueError(
            f"sample_weight.shape == {shape or (len(column),)}, expected {(n_rows,)}: one weight "
            "for each row of X."
        )
    weights = np.array(_numbers(column, "sample_weight"), dtype=np.float64)
    _require_finite(weights, "sample_weight")
    if weights.min(initial=0) < 0:
        row = int(weights.argmin())
        raise ValueError(f"Negative values in sample_weight: row {row} has {weights[row]}.")
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")
    if total == np.inf:
        raise ValueError("The sum of sample_weight is too large for float64; scale it down.")
    return weights


def _refuse_survival(names: Any, outputs: list[Any], is_structured: bool) -> None:
    """A frame of two columns may well hold two targets, so only their names can tell."""
    for time, event in ((0, 1), (1, 0)) if len(names) == 2 else ():
        is_named = _TIME_NAME.search(str(names[time])) and _EVENT_NAME.fullmatch(str(names[event]))
        if (is_structured or is_named) and set(np.asarray(outputs[event]).tolist()) <= {0, 1}:
            raise ValueError(
                f"y holds the times {names[time]!r} and the events {names[event]!r}, but this "
                "takes labels or numbers. RandomSurvivalForest fits and scores censored times. If "
                "these are two separate targets, pass them as a plain array."
            )


def _outputs(y: Any, n_rows: int | None) -> list[Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray and is_frame(y):
        table = open_table(y)
        outputs = [table.column(position) for position in range(table.shape[1])]
        _refuse_survival(table.names, outputs, False)
    else:
        y = as_column(y, "y")
        if isinstance(y, np.ndarray) and y.ndim == 1 and (names := y.dtype.names):
            _refuse_survival(names, [y[name] for name in names], True)
        n_dimensions = getattr(y, "ndim", 1)
        if n_dimensions not in (1, 2):
            raise ValueError(f"y should be a 1d array, or 2d for several outputs; got {y.shape}.")
        outputs = [y] if n_dimensions == 1 else list(y.T)
    if not outputs or not len(outputs[0]):
        raise ValueError("y is empty, while a minimum of 1 sample and 1 output is required.")
    if n_rows is not None and len(outputs[0]) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, y has {len(outputs[0])}."
        )
    return outputs


def _numbers(column: Any, name: str, advice: str = "") -> np.ndarray:
    if type(column) is np.ndarray and column.dtype.kind in "biuf":
        return column
    from treeforge.data.cells import cells_of, distinct_values, factorize
    from treeforge.data.encoding import encode_cells
    from treeforge.data.schema import Column

    cells = cells_of(column)
    try:
        return encode_cells(Column(name, "number"), cells)
    except ValueError:
        for value in distinct_values(factorize(cells), name):
            if value is not None and family(value) != "number":
                message = f"{name} must hold numbers, but holds the {family(value)} {value!r}."
                raise ValueError(message + advice) from None
        raise


def _require_finite(values: np.ndarray, name: str) -> None:
    if not np.isfinite(values).all():
        _refuse_missing(np.isnan(values), name)
        row = np.argwhere(np.isinf(values))[0, 0]
        raise ValueError(f"Input {name} contains infinity, first in row {row}.")


def _refuse_missing(is_missing: np.ndarray, name: str) -> None:
    if is_missing.any():
        raise ValueError(
            f"Input {name} contains NaN: {is_missing.sum()} missing value(s), first in row "
            f"{np.argwhere(is_missing)[0, 0]}. Drop those rows or fill them."
        )


def _refuse_continuous(example: Any) -> None:
    raise ValueError(
        f"Unknown label type: continuous. y holds {example}, but a classifier needs classes. "
        "To predict a quantity, use a regressor."
    )


def _limit_classes(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes; the limit is {MAX_CLASSES:,}. If it is a quantity, use "
            "a regressor."
        )


def _native_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "Mm":
        _refuse_missing(np.isnat(labels), "y")
    else:
        if labels.dtype.kind == "f":
            _require_finite(labels, "y")
            is_fraction = labels != np.floor(labels)
            if is_fraction.any():
                _refuse_continuous(labels[is_fraction.argmax()])
        low, high = int(labels.min()), int(labels.max())
        if high - low < MAX_CLASSES and abs(low) < 2**52:  # counting beats sorting
            offsets = labels.astype(np.intp)
            offsets -= low
            is_present = np.bincount(offsets) > 0
            classes = (is_present.nonzero()[0] + low).astype(labels.dtype)
            is_full = len(classes) == len(is_present)
            return classes, offsets if is_full else (is_present.cumsum() - 1)[offsets]
    classes = np.unique(labels)
    _limit_classes(len(classes))
    return classes, np.searchsorted(classes, labels)


def _other_classes(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    from treeforge.data.cells import cells_of, distinct_values, factorize, objects

    coded = factorize(cells_of(labels))
    values = distinct_values(coded, "Unknown label type in y")
    if None in values or coded.codes.min() < 0:
        _refuse_missing(np.array([value is None for value in values] + [True])[coded.codes], "y")
    distinct = list({match_key(value): value for value in values}.values())
    families = set(map(family, distinct))
    if families == {"number"}:
        for value in distinct:
            if abs(value) == np.inf:
                raise ValueError("Input y contains infinity.")
            if value != int(value) and not coded.declared:
                _refuse_continuous(value)
    _limit_classes(len(distinct))
    distinct.sort(key=sort_key)
    code_of = {match_key(label): code for code, label in enumerate(distinct)}
    codes = np.array([code_of[match_key(value)] for value in values], np.int32).take(coded.codes)
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "US":
        return np.array(distinct, dtype=labels.dtype), codes
    types = set(map(type, distinct))
    dtype = _NATIVE_DTYPES.get(types.pop()) if len(types) == 1 else None
    if dtype is None or "zoned datetime" in families or _overflows(distinct):
        return objects(distinct), codes
    return np.array(distinct, dtype=dtype), codes


def _overflows(labels: list[Any]) -> bool:
    return type(labels[0]) is int and not -(2**63) <= labels[0] <= labels[-1] < 2**63
