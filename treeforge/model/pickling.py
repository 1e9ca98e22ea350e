"""Pickles hold the model file's content and public names, so that other modules are free to move.

They name `make_model` and `make_public`, which must therefore stay here.
"""

import copyreg
from typing import Any

import treeforge
from treeforge.model.file import VERSION, model_from_header, model_header
from treeforge.model.fitted import Model
from treeforge.model.forest import Arrays


def _reduce_model(model: Model) -> tuple[Any, ...]:
    """The trees' arrays are neither narrowed nor zipped, which is quick."""
    members: dict[str, Any] = {}
    return make_model, (model_header(model, members), members, model.forest.arrays)


copyreg.pickle(Model, _reduce_model)


def make_model(header: dict[str, Any], members: dict[str, Any], trees: Arrays) -> Model:
    """The model that was pickled. A pickle is code, so checking its trees would guard nothing."""
    if header["version"] > VERSION:
        raise ValueError(
            f"This model was pickled by a newer treeforge, in format {header['version']}; this one "
            f"reads formats up to {VERSION}. Upgrade treeforge."
        )
    return model_from_header(header, trees, members.__getitem__)


def public_class(name: str) -> Any:
    """The class that treeforge exports under this name, or None."""
    found = getattr(treeforge, name) if name in treeforge.__all__ else None
    return found if isinstance(found, type) else None


def is_public(value: Any) -> bool:
    """Whether `value` is of a class that treeforge exports, and not of a subclass."""
    return public_class(type(value).__name__) is type(value)


def reduce_public(value: Any, *arguments: Any) -> tuple[Any, ...]:
    """The `__reduce__` that calls the class of `value`, by its public name if it has one."""
    if is_public(value):
        return make_public, (type(value).__name__, *arguments)
    return type(value), arguments


def make_public(name: str, *arguments: Any) -> Any:
    """An instance of the class that treeforge exports under this name."""
    return getattr(treeforge, name)(*arguments)
