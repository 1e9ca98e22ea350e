"""Import an optional library, or say how to install it."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, which comes with the given extra of this package."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}. In the treeforge source folder, run: "
            f"pip install '.[{extra}]'",
            name=error.name,
        ) from error
