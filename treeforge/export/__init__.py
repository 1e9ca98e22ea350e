"""A model as text, rules, Graphviz, SQL or ONNX. Each exporter is imported on first use."""

from typing import TYPE_CHECKING

from treeforge.lazy import lazy_names

if TYPE_CHECKING:
    from treeforge.export.dot import to_dot
    from treeforge.export.onnx import to_onnx
    from treeforge.export.onnx_columns import onnx_inputs
    from treeforge.export.rules import conditions_for, to_rules
    from treeforge.export.sql import to_sql
    from treeforge.export.text import to_text

_HOMES = {
    "conditions_for": "rules",
    "onnx_inputs": "onnx_columns",
    "to_dot": "dot",
    "to_onnx": "onnx",
    "to_rules": "rules",
    "to_sql": "sql",
    "to_text": "text",
}

__all__ = [
    "conditions_for",
    "onnx_inputs",
    "to_dot",
    "to_onnx",
    "to_rules",
    "to_sql",
    "to_text",
]

if not TYPE_CHECKING:  # which would otherwise take any misspelt name for a lazy one
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
