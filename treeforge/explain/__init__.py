"""Why a model answers as it does: SHAP values, candidate splits and permutation importance."""

from typing import TYPE_CHECKING

from treeforge.lazy import lazy_names

if TYPE_CHECKING:
    from treeforge.explain.permutation import oob_permutation_importance
    from treeforge.explain.shapley import ShapValues, shap_values
    from treeforge.explain.splits import split_table

_HOMES = {
    "ShapValues": "shapley",
    "oob_permutation_importance": "permutation",
    "shap_values": "shapley",
    "split_table": "splits",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
