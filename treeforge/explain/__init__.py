"""Why a model answers as it does: SHAP values, candidate splits and permutation importance."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "ShapValues": "shapley",
    "oob_permutation_importance": "permutation",
    "shap_values": "shapley",
    "split_table": "splits",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
