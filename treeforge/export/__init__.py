"""A model as text, rules, Graphviz, SQL or ONNX. Each exporter is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treeforge.export.dot import to_dot
    from treeforge.export.onnx import to_onnx
    from treeforge.export.onnx_columns import onnx_inputs
    from treeforge.export.rules import conditions_for, to_rules
    from treeforge.export.sql import to_sql
    from treeforge.export.text import to_text

__all__ = ["conditions_for", "onnx_inputs", "to_dot", "to_onnx", "to_rules", "to_sql", "to_text"]

_HOMES = {
    "conditions_for": "rules",
    "onnx_inputs": "onnx_columns",
    "to_dot": "dot",
    "to_onnx": "onnx",
    "to_rules": "rules",
    "to_sql": "sql",
    "to_text": "text",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
