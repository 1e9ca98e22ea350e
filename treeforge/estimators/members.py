"""An ensemble's trees as `estimators_`, a list that scripts edit to merge or thin out forests."""

import weakref
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge.model.fitted import Model, model_of
from treeforge.model.forest import join
from treeforge.model.weighting import Weighting


def _reporting(name: str) -> Any:
    def change(self: "MemberList", *args: Any, **keywords: Any) -> Any:
        changed = list(self)
        result = getattr(changed, name)(*args, **keywords)
        owner = self.owner()
        if owner is not None and owner._views.get("estimators") is self:
            owner.estimators_ = changed  # may refuse, and then nothing has changed
            owner._views["estimators"] = self
        list.__setitem__(self, slice(None), changed)
        return self if result is changed else result

    return change


class MemberList(list[Any]):
    """A list that assigns itself to its owner's `estimators_` whenever it is changed."""

    def __init__(self, members: Iterable[Any], owner: Any) -> None:
        super().__init__(members)
        self.owner = weakref.ref(owner)

    def __reduce__(self) -> Any:
        return list, (list(self),)

    append, extend, insert = map(_reporting, ("append", "extend", "insert"))
    pop, remove, clear = map(_reporting, ("pop", "remove", "clear"))
    sort, reverse = map(_reporting, ("sort", "reverse"))
    __setitem__, __delitem__ = map(_reporting, ("__setitem__", "__delitem__"))
    __iadd__, __imul__ = map(_reporting, ("__iadd__", "__imul__"))


def has_same_classes(first: Any, second: Any) -> bool:
    """Whether two models, or a model and training data, have the same outputs and labels."""
    if first.classes is None or second.classes is None:
        return first.classes is second.classes
    return len(first.classes) == len(second.classes) and all(
        map(np.array_equal, first.classes, second.classes)
    )


def shared_traits(models: list[Any]) -> dict[str, Any]:
    """The fields of a `Model` that are true of the trees of all `models` together."""
    weightings = {model.weighting for model in models}
    directions = {model.directions for model in models}
    if any(model.finish != models[0].finish for model in models):
        raise ValueError("Trees whose means are finished in different ways cannot be joined.")
    return {
        "finish": models[0].finish,
        "weighting": weightings.pop() if len(weightings) == 1 else Weighting(),
        "monotonic": any(model.monotonic for model in models),
        "directions": directions.pop() if len(directions) == 1 else (),
        "smoothed": any(model.smoothed for model in models),
    }


def merge_members(members: list[Any], hard_voting: bool) -> Model:
    """One model of the trees of `members`, which must all be for the same task."""
    if not members:
        raise ValueError("estimators_ needs at least one tree.")
    first, *others = models = list(map(model_of, members))
    for position, model in enumerate(models):
        if len(model.forest) > 1 or model.forest.fractional:
            raise ValueError(f"estimators_[{position}] is not a single CART or ID3 tree.")
    for position, model in enumerate(others, 1):
        agrees = {
            "columns or categories": model.schema == first.schema,
            "classes or outputs": has_same_classes(model, first)
            and model.n_outputs == first.n_outputs,
            "criterion": model.forest.criterion == first.forest.criterion,
        }
        for what, is_same in agrees.items():
            if not is_same:
                raise ValueError(
                    f"estimators_[{position}] differs from estimators_[0] in its {what}, so they "
                    "cannot be in one forest."
                )
    forest = join(model.forest for model in models)
    positives = {model.positive_class for model in models}
    positive = positives.pop() if len(positives) == 1 else None
    traits: dict[str, Any] = shared_traits(models) | {"positive_class": positive}
    return Model(first.schema, forest, first.classes, hard_voting, **traits)


def on_own_columns(model: Model, features: NDArray[Any]) -> Model:
    """A tree as if it had been fitted on `features` alone, which are in rising order."""
    schema = model.schema.select(features.tolist())
    used = model.forest.arrays["feature"]
    if not np.isin(used[used >= 0], features).all() or (np.diff(features) < 0).any():
        raise ValueError("The recorded features do not belong to this model's trees.")
    renumbered = np.where(used >= 0, features.searchsorted(used), used).astype(np.int32)
    arrays = model.forest.arrays | {"feature": renumbered}
    forest = replace(model.forest, arrays=arrays, n_features=len(features))
    directions = model.directions and tuple(model.directions[at] for at in features)
    return replace(model, schema=schema, forest=forest, directions=directions)
