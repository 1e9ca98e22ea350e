"""What a `Model` of release 0.2.0 did not record, worked out from what its estimator did."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treeforge.model.fitted import Model
from treeforge.model.weighting import Weighting

# The keys that each version of the format added to the header, as they were before it.
_ADDED_KEYS: dict[int, dict[str, Any]] = {
    2: {"decision_threshold": None, "weighting": None, "monotonic": False, "smoothed": False},
    3: {"finish": None, "positive_class": 1},
}


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    """The header of any version of the format, with today's keys."""
    for version, added in _ADDED_KEYS.items():
        if header["version"] < version:
            header = added | header
    return header


def upgrade(model: Model, parameters: Mapping[str, Any], state: Mapping[str, Any]) -> Model:
    """`model` with its `weighting` and `monotonic`, by tree parameters and fitted state."""
    forest = model.forest
    if "_draws" in state:
        has_row_weights = state["_draws"]["is_weighted"]
    else:
        is_plain_tree = len(forest) == 1 and not forest.fractional
        has_row_weights = is_plain_tree and (forest.arrays["weight"] != forest.arrays["rows"]).any()
    is_weighted = has_row_weights or parameters.get("class_weight") is not None
    directions = parameters.get("monotonic_cst")
    directions = list(directions.values()) if isinstance(directions, Mapping) else directions
    weighting = Weighting() if is_weighted else None
    return replace(model, weighting=weighting, monotonic=bool(np.any(directions)))


def upgrade_saved(model: Model, description: Any) -> Model:
    """The same by the description of the estimator in a file of version 1."""
    if description is None:
        return model
    parameters = description["parameters"]
    if "estimator" in parameters.get("estimator", ()):  # a bag's trees
        parameters = parameters["estimator"]["estimator"]["parameters"]
    values = {name: parameter.get("value") for name, parameter in parameters.items()}
    return upgrade(model, values, description["state"])
