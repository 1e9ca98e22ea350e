"""What a scorer keeps of its model: enough to make, with the layout, one that predicts alike."""

from dataclasses import replace

import numpy as np

from treeforge.kernels.predict.lowered import FLAG_BITS, Lowered
from treeforge.kernels.trees import KIND, LEAF, NO_CHILD, NO_FEATURE, SUBSET
from treeforge.model.fitted import Model
from treeforge.model.forest import ARRAY_GROUPS
from treeforge.model.narrowing import NarrowArrays

_IN_LAYOUT = "feature", "threshold", "left"
_STAND_INS = {"rows": 1, "weight": 1, "impurity": 0}  # for statistics that no prediction reads


def strip(model: Model) -> Model:
    """`model` without the arrays that its layout repeats, and without its statistics."""
    arrays = model.forest.arrays
    kept = NarrowArrays(arrays, without=(*_IN_LAYOUT, *_STAND_INS))
    if len(arrays["levels"]):
        kept["list_positions"] = arrays["threshold"][arrays["flags"] & KIND >= SUBSET]
    return replace(model, forest=model.forest.with_arrays(kept))  # type: ignore[arg-type]


def restore(skeleton: Model, lowered: Lowered) -> Model:
    """A model that predicts as the one that was stripped. Every record has a weight of 1."""
    arrays = NarrowArrays(skeleton.forest.arrays).widened()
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
    return replace(skeleton, forest=skeleton.forest.with_arrays(arrays))
