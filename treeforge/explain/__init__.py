"""Why a model predicts as it does: which columns matter, how, and for which rows."""

from typing import TYPE_CHECKING

from treeforge.lazy import lazy_names

if TYPE_CHECKING:
    from treeforge.explain.checking import check_data
    from treeforge.explain.dependence import partial_dependence
    from treeforge.explain.permutation import oob_permutation_importance
    from treeforge.explain.proximity import SimilarRows, similar_rows
    from treeforge.explain.reasons import top_reasons
    from treeforge.explain.shapley import ShapValues, shap_values
    from treeforge.explain.splits import split_table

_HOMES = {
    "ShapValues": "shapley",
    "SimilarRows": "proximity",
    "check_data": "checking",
    "oob_permutation_importance": "permutation",
    "partial_dependence": "dependence",
    "shap_values": "shapley",
    "similar_rows": "proximity",
    "split_table": "splits",
    "top_reasons": "reasons",
}

__all__ = [
    "ShapValues",
    "SimilarRows",
    "check_data",
    "oob_permutation_importance",
    "partial_dependence",
    "shap_values",
    "similar_rows",
    "split_table",
    "top_reasons",
]

if not TYPE_CHECKING:  # which would otherwise take any misspelt name for a lazy one
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
