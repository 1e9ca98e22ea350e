"""Nested Python values as strict JSON, with their arrays set aside as members of an archive."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treeforge.data.scalars import scalar_from_json, scalar_to_json
from treeforge.model.archive import ARRAY_KINDS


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
