"""Read what earlier releases saved: all that differs from today's files and pickles is here.

Release 0.2.0 wrote version 1 of the format, and 0.3.0 version 2. The pickles of 0.2.0 also need
`model.scorer`, where they look for `Scorer`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treeforge.model.weighting import Weighting

if TYPE_CHECKING:
    from treeforge.model.fitted import Model

# The keys that each version added to the header, with the values that they had before it.
_ADDED_KEYS: dict[int, dict[str, Any]] = {
    2: {"decision_threshold": None, "weighting": None, "monotonic": False, "smoothed": False},
    3: {"finish": None, "positive_class": 1, "directions": [], "observed": None},
}
# Before version 3, a file did not list the keys of its estimator's state. It had these.
_KEYS_OF_TUNED = [["best_params_"], ["oob_loss_"], ["_tuning_results"]]
_KEYS_OF_KEPT_TARGETS = [["_kept_targets", name] for name in ("targets", "weights", "leaves")]
_DERIVED_IN_0_2 = (
    "_views",
    "classes_",
    "feature_names_in_",
    "n_classes_",
    "n_features_in_",
    "n_outputs_",
)


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    """The header of any version of the format, with today's keys."""
    for version, added in _ADDED_KEYS.items():
        if header["version"] < version:
            header = added | header
    return header


def upgrade_saved(version: int, model: "Model", description: Any) -> tuple["Model", Any]:
    """A file's model and the description of its estimator, as today's version would hold them."""
    if description is None or version >= 3:
        return model, description
    parameters, state = description["parameters"], description["state"]
    if version == 1:
        if "estimator" in parameters.get("estimator", ()):  # a bag's trees
            parameters = parameters["estimator"]["estimator"]["parameters"]
        values = {name: parameter.get("value") for name, parameter in parameters.items()}
        model = _with_traits(model, values, state)
    keys = _KEYS_OF_TUNED * description["class"].startswith("Tuned")
    keys += _KEYS_OF_KEPT_TARGETS * ("_kept_targets" in state)
    return model, description | {"state_keys": keys}


def take_old_state(attributes: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Take the model and the fitted state out of the attributes that 0.2.0 pickled."""
    state = {name: attributes.pop(name) for name in attributes.pop("_state_names")}
    weights = attributes.pop("_weights", None)
    if "_draws" in state:
        state["_draws"] = state["_draws"] | {"weights": weights}
    if "_bag" in state:
        classes = (attributes["classes_"],) if "classes_" in attributes else None
        model = replace(state.pop("_bag"), classes=classes, n_outputs=attributes["n_outputs_"])
    else:
        bagged = attributes.get("estimator")
        model = _with_traits(
            attributes.pop("model_"), vars(bagged) if bagged else attributes, state
        )
    for name in _DERIVED_IN_0_2:
        attributes.pop(name, None)
    return model, state


def upgrade_tree(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a pickled `Tree`, under today's names."""
    return {"flat_value" if name == "answer" else name: value for name, value in fields.items()}


def _with_traits(
    model: "Model", parameters: Mapping[str, Any], state: Mapping[str, Any]
) -> "Model":
    """A model of 0.2.0 with `weighting` and `monotonic`, worked out from its estimator's state."""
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
