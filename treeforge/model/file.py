"""The model file: a zip of JSON and .npy arrays, described in docs/model-file.md."""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from tokenize import TokenError
from typing import Any, NamedTuple
from zipfile import BadZipFile, is_zipfile

import numpy as np
from numpy.typing import NDArray

from treeforge.data.atomic import FilePath
from treeforge.data.scalars import scalar_from_json, scalar_to_json
from treeforge.data.schema import Schema
from treeforge.kernels.criteria import CRITERIA
from treeforge.kernels.trees import KIND, LEAF, NO_CHILD, NO_FEATURE
from treeforge.model.archive import ARRAY_KINDS, Archive, require, write_archive
from treeforge.model.finish import Finish
from treeforge.model.fitted import Model
from treeforge.model.forest import ARRAY_GROUPS, Arrays, Forest
from treeforge.model.narrowing import narrowest
from treeforge.model.packing import pack
from treeforge.model.upgrading import upgrade_header, upgrade_saved
from treeforge.model.validation import validate
from treeforge.model.weighting import Weighting

VERSION = 3
_HEADER = "treeforge.json"
_HEADER_OFFSET = 30  # where a zip names its first member
_PICKLE_START = b"\x80"
_PICKLE_ADVICE = " It looks like a pickle; treeforge.from_sklearn converts scikit-learn's forests."

_DTYPES: dict[str, type] = dict.fromkeys(ARRAY_GROUPS, np.int64) | {
    name: dtype for group in ARRAY_GROUPS.values() for name, dtype in group.items()
}
# The file holds these for inner nodes only.
_AT_LEAVES = {"feature": NO_FEATURE, "threshold": NO_FEATURE, "left": NO_CHILD}
_SWITCHES = ("fractional", "hard_voting", "monotonic", "smoothed")

# All that zipfile, json, NumPy's header parser and our own readers raise on wrong content.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    BadZipFile,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)


def value_to_json(value: Any, members: dict[str, Any]) -> Any:
    """`value` as JSON data; its arrays are added to `members`. TypeError if it has no such form."""
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        name = f"values/{len(members)}.npy"
        members[name] = value
        return {"array": name}
    if isinstance(value, np.ndarray):
        return {"objects": [scalar_to_json(cell) for cell in value.flat], "shape": [*value.shape]}
    if isinstance(value, Mapping):
        items = value.items()
        return {"dict": [[scalar_to_json(k), value_to_json(v, members)] for k, v in items]}
    if isinstance(value, (list, tuple)):
        parts = [value_to_json(part, members) for part in value]
        return parts if isinstance(value, list) else {"tuple": parts}
    if isinstance(value, (float, np.floating)) and value != value:
        return {"float": "nan"}
    return scalar_to_json(value)


def value_from_json(data: Any, array_of: Callable[[str], Any]) -> Any:
    """The inverse of `value_to_json`. NumPy's scalars come back as Python's."""
    match data:
        case {"array": str(name)}:
            return array_of(name).copy()
        case {"objects": list(cells), "shape": list(shape)}:
            return np.fromiter(map(scalar_from_json, cells), object, len(cells)).reshape(shape)
        case {"dict": list(items)}:
            return {scalar_from_json(k): value_from_json(v, array_of) for k, v in items}
        case {"tuple": list(parts)}:
            return tuple(value_from_json(part, array_of) for part in parts)
        case list(parts):
            return [value_from_json(part, array_of) for part in parts]
    return scalar_from_json(data)


class Saved(NamedTuple):
    """A file's content: the model, and what its estimator stored beside it, if anything."""

    model: Model
    estimator: Any

    @property
    def state(self) -> dict[str, Any]:
        """The estimator's fitted state, but for the model."""
        state = self.estimator.get("state") if isinstance(self.estimator, dict) else None
        return state if isinstance(state, dict) else {}

    @property
    def target_name(self) -> Any:
        """The name of the target's column, or None if the fit did not record it."""
        return self.state.get("target_name_")


def model_header(model: Model, members: dict[str, Any]) -> dict[str, Any]:
    """All of a model but its trees' arrays, as JSON data. Its other arrays join `members`."""
    forest = model.forest
    return {
        "version": VERSION,
        "schema": model.schema.to_json(),
        "criterion": forest.criterion,
        "n_classes": forest.n_classes,
        "fractional": bool(forest.fractional),
        "hard_voting": bool(model.hard_voting),
        "decision_threshold": model.decision_threshold,
        "positive_class": model.positive_class,
        "weighting": model.weighting and model.weighting._asdict(),
        "monotonic": bool(model.monotonic),
        "directions": list(model.directions),
        "observed": value_to_json(model.observed, members),
        "smoothed": bool(model.smoothed),
        "finish": model.finish and value_to_json(model.finish.to_lists(), members),
        "classes": value_to_json(model.classes and list(model.classes), members),
    }


def _self_contained(model: Model) -> Model:
    """`model` with a record for every node, if a user's own criterion would have to derive some."""
    forest = model.forest
    is_ours = type(CRITERIA.get(forest.criterion)).__module__.startswith("treeforge.")
    if is_ours or len(forest.arrays["entry_count"]) == forest.node_count:
        return model
    trees = map(model.tree, range(len(forest)))
    return replace(model, forest=pack(trees, forest.criterion, forest.fractional))


def write_model(path: FilePath, model: Model, estimator: Any = None) -> None:
    """Write the file whole or not at all. `estimator` may nest dicts, lists, scalars and arrays."""
    try:
        validate(model := _self_contained(model))
    except ValueError as error:
        raise ValueError(f"This model cannot be saved: {error}.") from None
    forest = model.forest
    members: dict[str, Any] = {}
    header = model_header(model, members) | {"estimator": value_to_json(estimator, members)}
    inner = np.flatnonzero(forest.arrays["flags"] & KIND != LEAF)
    for name in _DTYPES:
        array = forest.arrays[name]
        # Narrowing is quicker than deflating the padding.
        members[f"trees/{name}.npy"] = narrowest(array[inner] if name in _AT_LEAVES else array)
    write_archive(path, {_HEADER: json.dumps(header, allow_nan=False).encode(), **members})


def _read_arrays(archive: Archive) -> Arrays:
    arrays = {}
    for name, dtype in _DTYPES.items():
        stored = archive.array(f"trees/{name}.npy")
        require(stored.ndim == 1 and np.can_cast(stored.dtype, dtype), f"{name} has the wrong type")
        arrays[name] = stored if name in _AT_LEAVES else np.require(stored, dtype, "A")
    inner = np.flatnonzero(arrays["flags"] & KIND != LEAF)
    for name, at_leaves in _AT_LEAVES.items():
        require(len(arrays[name]) == len(inner), f"{name} has the wrong length")
        whole: NDArray[Any] = np.full(len(arrays["flags"]), at_leaves, _DTYPES[name])
        whole[inner] = arrays[name]
        arrays[name] = whole
    return arrays


def model_from_header(
    header: dict[str, Any], trees: Arrays, array_of: Callable[[str], Any]
) -> Model:
    """The inverse of `model_header`. The trees' arrays are not checked."""
    header = upgrade_header(header)
    schema = Schema.from_json(header["schema"])
    switches = {name: header[name] for name in _SWITCHES}
    require(set(map(type, switches.values())) == {bool}, "a switch is neither true nor false")
    fractional = switches.pop("fractional")
    task = len(schema.columns), tuple(header["n_classes"]), header["criterion"], fractional
    forest, classes = Forest(trees, *task), value_from_json(header["classes"], array_of)
    steps = value_from_json(header["finish"], array_of)
    return Model(
        schema,
        forest,
        None if classes is None else tuple(classes),
        decision_threshold=header["decision_threshold"],
        positive_class=header["positive_class"],
        weighting=_read_weighting(header["weighting"], classes),
        finish=None if steps is None else Finish.from_lists(forest.width, steps),
        directions=tuple(header["directions"]),
        observed=value_from_json(header["observed"], array_of),
        **switches,
    )


def _read_content(header: dict[str, Any], archive: Archive) -> Saved:
    model = model_from_header(header, _read_arrays(archive), archive.array)
    validate(model)
    estimator = value_from_json(header["estimator"], archive.array)
    return Saved(*upgrade_saved(header["version"], model, estimator))


def _read_weighting(data: Any, classes: Any) -> Weighting | None:
    if data is None:
        return None
    if data["by_class"] is None:
        return Weighting()
    by_class = tuple(map(float, data["by_class"]))
    is_sound = all(0 < weight < np.inf for weight in by_class)
    require(is_sound and len(by_class) == len(classes[0]), "the class weights are wrong")
    return Weighting(by_class)


@contextmanager
def reporting_damage(path: FilePath) -> Iterator[None]:
    """Turn whatever wrong content causes into one ValueError that names the file."""
    try:
        yield
    except _DAMAGE as error:
        cause = f"{error} is absent" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged: {cause or 'it ends early'}.") from None


def read_model(path: FilePath) -> Saved:
    """Read and check a file. A damaged, foreign or newer one raises a ValueError that says so."""
    with open(os.fspath(path), "rb") as file:
        start = file.read(_HEADER_OFFSET + len(_HEADER))
        if start[_HEADER_OFFSET:] != _HEADER.encode():
            advice = _PICKLE_ADVICE if start.startswith(_PICKLE_START) else ""
            raise ValueError(f"{path} is not a treeforge model file.{advice}")
        with reporting_damage(path):
            require(is_zipfile(file), "its end is cut off or altered")
            archive = Archive(file)
            header = json.loads(archive.read(_HEADER))
            version = header["version"]
            require(type(version) is int and version > 0, "its version is not a version")
            if version <= VERSION:
                return _read_content(header, archive)
    raise ValueError(
        f"{path} was written by a newer treeforge, in format {version}; this one reads formats up "
        f"to {VERSION}. Upgrade treeforge."
    )
